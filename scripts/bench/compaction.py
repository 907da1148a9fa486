"""`--compact` on images of real software that share little, half from Go's gzip and half from pgzip."""

import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import images
import offline
import servers
import transfers
from harness import Bench, Row, Step, bundling, need, run

# No package's own install script is run, except by micromamba.
INSTALLERS = {
    "conda": ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"],
    "pip": [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--target"],
    "npm": ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"],
}
# One image each. The encoders take turns, so each gets two images from each installer.
SOFTWARE = [
    ("npm", "typescript eslint webpack"),
    ("pip", "botocore django"),
    ("conda", "etcd"),
    ("npm", "next"),
    ("pip", "scipy"),
    ("conda", "postgresql"),
    ("npm", "aws-cdk-lib"),
    ("pip", "pyarrow"),
    ("conda", "nodejs"),
    ("npm", "monaco-editor mermaid"),
    ("pip", "ansible"),
    ("conda", "traefik"),
]


def name(packages: str) -> str:
    return f"software/{packages.split()[0]}"


def build(bench: Bench, count: int, folder: Path) -> None:
    need("micromamba", "npm", "go", "skopeo")
    encoder = bench.scratch / "go-gzip"
    run("go", "build", "-o", encoder, Path(__file__).with_name("gzip.go"))
    with servers.registry(bench, folder) as registry:
        for number, (installer, packages) in enumerate(SOFTWARE[:count]):
            with tempfile.TemporaryDirectory(dir=bench.scratch) as place:
                run(*INSTALLERS[installer], f"{place}/app", *packages.split())
                run(
                    "tar",
                    "--sort=name",
                    "--owner=0",
                    "--group=0",
                    "-cf",
                    bench.scratch / "layer",
                    "app",
                    cwd=Path(place),
                )
            # skopeo keeps a compressed layer as it is, and compresses a plain one with pgzip.
            if number % 2 == 0:
                bench.shell("./go-gzip <layer >layer.gz; mv layer.gz layer")
            target = f"docker://{registry.address}/{name(packages)}:{images.TAG}"
            bench.shell(
                f"skopeo --insecure-policy copy --dest-tls-verify=false tarball:layer {target}; rm layer"
            )


def shape(bench: Bench) -> Iterator[Row]:
    """12 images of real software, 700 MB, with and without --compact. It also needs npm and pip."""
    count = min(len(SOFTWARE), max(2, math.ceil(len(SOFTWARE) * bench.scale)))
    storage = bench.kept(f"software-{count}", partial(build, bench, count))
    source = bench.enter_context(servers.registry(bench, storage)).address
    images.describe(bench, source, [name(packages) for _, packages in SOFTWARE[:count]])
    plain = bench.race(f"`bundle`, {count} images", bundling(), transfers.crane(bench))
    yield plain
    script = "stowage bundle versions.yaml --compact -o compact.tar.zst"
    compact = bench.measure(
        Step("stowage", script, "rm -rf cache compact*", "rm -r cache", "compact.tar.zst")
    )
    share = (bench.scratch / "compact.tar.zst").stat().st_size / (
        bench.scratch / "out.tar.zst"
    ).stat().st_size
    yield Row("`bundle --compact`", replace(compact, note=f"{share:.3f} of the plain size"), plain.peers)
    loaded = bench.race("`load`, plain", offline.load("out.tar.zst"), offline.UNPACK)
    yield loaded
    yield Row("`load`, compact", bench.measure(offline.load("compact.tar.zst")), loaded.peers)
