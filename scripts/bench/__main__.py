"""Times Stowage beside the tools that do the same jobs, on loopback, and prints a Markdown table.

  cargo build --release && python3 scripts/bench [SHAPE...]

It needs Linux, Python 3.11 and an otherwise idle machine, and for most shapes:

  apt-get install docker-registry git curl openssl zstd time apt-utils gnupg xz-utils dnf rpm createrepo-c
  micromamba create -p ~/peers -c conda-forge crane skopeo kubernetes-helm kustomize go uv pip \\
    huggingface_hub pykwalify
  PATH=$PATH:~/peers/bin

Inputs are built on first use and kept. Only the shapes of real software and models download theirs.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import airship
import compaction
import documents
import history
import offline
import packages
import pulls
import report
import rpms
import transfers
import wheels
from harness import Bench, BenchError, Shape

ROOT = Path(__file__).resolve().parents[2]
SHAPES: dict[str, Shape] = {
    "tiny": transfers.tiny,
    "usual": transfers.usual,
    "tls": transfers.tls,
    "many": transfers.many,
    "far": transfers.far,
    "disk": transfers.disk,
    "huge": transfers.huge,
    "git": history.shape,
    "packages": packages.shape,
    "rpm": rpms.shape,
    "python": wheels.python,
    "model": wheels.model,
    "model-large": wheels.large_model,
    "pulls": pulls.shape,
    "commands": offline.usual,
    "commands-x10": offline.tenfold,
    "commands-many": offline.many,
    "documents": documents.usual,
    "documents-x10": documents.tenfold,
    "airship": airship.shape,
    "compaction": compaction.shape,
    "updates": compaction.updates,
    "update-files": compaction.files,
    "encoders": compaction.encoders,
    "levels": compaction.levels,
}


def arguments() -> argparse.Namespace:
    shapes = "\n".join(f"  {name:<15}{shape.__doc__}" for name, shape in SHAPES.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog=f"shapes:\n{shapes}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("shapes", nargs="*", metavar="SHAPE", help="what to run (default: all)")
    add(
        "--stowage",
        default=os.environ.get("STOWAGE", ROOT / "target/release/stowage"),
        help="the binary (default: $STOWAGE, or the release build)",
    )
    add(
        "--work",
        type=Path,
        default=ROOT / "target/bench",
        help="where inputs are kept (default: target/bench)",
    )
    add("--scale", type=float, default=1.0, help="multiplies every input's size (default: 1)")
    add("--runs", type=int, default=3, help="report the median of this many runs (default: 3)")
    options = parser.parse_args()
    if unknown := [name for name in options.shapes if name not in SHAPES]:
        parser.error(f"no such shape: {', '.join(unknown)}")
    if options.scale <= 0 or options.runs < 1:
        parser.error("--scale and --runs must be above zero")
    if not shutil.which(options.stowage):
        parser.error(f"{options.stowage} is not a program; run `cargo build --release`")
    return options


def main() -> int:
    options = arguments()
    # Unwinding stops the servers and frees the scratch space.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stowage, work = Path(shutil.which(options.stowage) or "").absolute(), options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    print(report.heading(stowage, options.scale, options.runs), flush=True)
    failed = []
    for name in options.shapes or SHAPES:
        with tempfile.TemporaryDirectory(dir=work, prefix="scratch-") as scratch:
            try:
                with Bench(stowage, work, Path(scratch), options.scale, options.runs) as bench:
                    for row in SHAPES[name](bench):
                        print(report.line(name, row), flush=True)
            except (BenchError, OSError, subprocess.CalledProcessError) as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed.append(name)
    print(report.LEGEND)
    if failed:
        print(f"\nThese shapes did not finish: {', '.join(failed)}.")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
