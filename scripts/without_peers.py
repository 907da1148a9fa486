"""Runs a test program for `cargo test`, on a machine that lacks the peers in MISSING_PEERS.

Each test runs in a process of its own, with a stand-in for each missing peer on its PATH. A stand-in records
that it was called, and fails. A test that calls one counts as not run, whatever its result, and is added to
the file NOT_RUN_LIST. So no list of which test needs which peer has to be kept up to date.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Outcome:
    name: str
    passed: bool
    output: str
    needs: list[str]


def list_tests(program: str, arguments: list[str]) -> list[str]:
    listing = subprocess.check_output([program, *arguments, "--list"], text=True)
    return [line.removesuffix(": test") for line in listing.splitlines() if line.endswith(": test")]


def write_stand_ins(folder: Path) -> Path:
    """Gives the file in which they record their calls."""
    calls = folder / "calls"
    calls.touch()
    for peer in os.environ["MISSING_PEERS"].split():
        (folder / peer).write_text(f"#!/bin/sh\necho {peer} >>{shlex.quote(str(calls))}\nexit 127\n")
        (folder / peer).chmod(0o755)
    return calls


def run_test(program: str, name: str) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        calls = write_stand_ins(Path(folder))
        run = subprocess.run(
            [program, "--exact", name, "--include-ignored"],
            env={**os.environ, "PATH": f"{os.environ['PATH']}:{folder}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        return Outcome(name, run.returncode == 0, run.stdout, sorted(set(calls.read_text().split())))


def main(program: str, arguments: list[str]) -> int:
    names = list_tests(program, arguments)
    wants_ignored = "--ignored" in arguments or "--include-ignored" in arguments
    ignored = [] if wants_ignored else list_tests(program, [*arguments, "--ignored"])
    for name in ignored:
        print(f"test {name} ... ignored")
    chosen = [name for name in names if name not in ignored]

    passed, failed, not_run = 0, 0, 0
    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        Path(os.environ["NOT_RUN_LIST"]).open("a") as not_run_list,
    ):
        for outcome in pool.map(lambda name: run_test(program, name), chosen):
            if outcome.needs:
                not_run += 1
                result = f"not run, needs {', '.join(outcome.needs)}"
                print(f"  {outcome.name} ({', '.join(outcome.needs)})", file=not_run_list)
            elif outcome.passed:
                passed += 1
                result = "ok"
            else:
                failed += 1
                result = f"FAILED\n{outcome.output}"
            print(f"test {outcome.name} ... {result}", flush=True)
    print(f"\n{passed} passed; {failed} failed; {not_run} not run; {len(ignored)} ignored\n")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
