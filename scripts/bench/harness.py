"""Where a shape works, and how one command is measured."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
# Stowage syncs its bundle, so the peers sync theirs.
ARCHIVE = 'tar -I "zstd -T0" -cf peer.tar.zst -C peer . && sync peer.tar.zst'


class BenchError(Exception):
    """A shape cannot go on."""


@dataclass(frozen=True)
class Step:
    """A bash script to time. `reset` runs untimed before each run, and `tidy` after the last."""

    tool: str
    script: str
    reset: str = ""
    tidy: str = ""
    output: str | None = None


@dataclass(frozen=True)
class Result:
    tool: str
    seconds: float
    cpu_seconds: float
    memory: int
    traffic: int
    output: int | None = None
    note: str = ""
    server_cpu_seconds: float = 0


@dataclass(frozen=True)
class Row:
    job: str
    ours: Result
    peers: Sequence[Result]
    note: str = ""


def need(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise BenchError(f"install {', '.join(missing)}")


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Runs a program that builds an input, in the user's own environment, and gives what it printed."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text())


def median(results: Sequence[Result]) -> Result:
    return sorted(results, key=lambda result: result.seconds)[len(results) // 2]


class Bench(contextlib.ExitStack):
    """One shape's run. Servers are entered into it, and stop when it ends."""

    def __init__(self, stowage: Path, work: Path, scratch: Path, scale: float, runs: int) -> None:
        super().__init__()
        self.work, self.scratch, self.scale, self.runs = work, scratch, scale, runs
        self.server_clocks: list[Callable[[], float]] = []
        (scratch / "bin").mkdir()
        (scratch / "bin/stowage").symlink_to(stowage)
        # No tool sees the user's settings, caches, keys or proxy. The apt key is made once, as a user's is.
        self.environment = {
            "PATH": f"{scratch / 'bin'}:{os.environ['PATH']}",
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "XDG_DATA_HOME": str(scratch / "data"),
            "STOWAGE_CACHE": str(scratch / "cache"),
        }

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))

    def kept(self, name: str, build: Callable[[Path], object]) -> Path:
        """The folder that `build` fills, which later runs reuse."""
        folder = self.work / name
        if not folder.exists():
            print(f"building {name}", file=sys.stderr)
            unfinished = self.scratch / f"building-{name}"
            unfinished.mkdir()
            build(unfinished)
            unfinished.rename(folder)
        return folder

    def write(self, name: str, *lines: str) -> None:
        (self.scratch / name).write_text("".join(f"{line}\n" for line in lines))

    def document(self, name: str, *data: str) -> None:
        """Writes a versions document, given the lines under its `data`."""
        head = [
            "schema: pegleg/SoftwareVersions/v1",
            "metadata: {schema: metadata/Document/v1, name: versions}",
        ]
        self.write(name, *head, "data:", *(f"  {line}" for line in data))

    def shell(self, script: str, *wrapper: str) -> None:
        log = self.scratch / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*wrapper, "bash", "-e", "-o", "pipefail", "-c", script],
                cwd=self.scratch,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        try:
            status = process.wait()
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
        if status:
            raise BenchError(f"`{script}` exited with {status}:\n{log.read_text(errors='replace')[-2000:]}")

    def server_cpu_seconds(self) -> float:
        return sum(clock() for clock in self.server_clocks)

    def once(self, step: Step) -> Result:
        self.shell(step.reset)
        # What an earlier step left unwritten must not be charged to this one.
        self.shell("sync -f .")
        served = self.server_cpu_seconds()
        traffic, start = loopback_bytes(), time.perf_counter()
        # A child of this process would inherit its peak memory, so GNU time stands between them.
        self.shell(step.script, "time", "--format=%M %U %S", "--output=usage")
        seconds, traffic = time.perf_counter() - start, loopback_bytes() - traffic
        kibibytes, user, system = (self.scratch / "usage").read_text().split()
        output = (self.scratch / step.output).stat().st_size if step.output else None
        cpu_seconds, served = float(user) + float(system), self.server_cpu_seconds() - served
        memory = int(kibibytes) * 1024
        return Result(step.tool, seconds, cpu_seconds, memory, traffic, output, server_cpu_seconds=served)

    def measure(self, step: Step) -> Result:
        result = median([self.once(step) for _ in range(self.runs)])
        self.shell(step.tidy)
        return result

    def race(self, job: str, ours: Step, *peers: Step) -> Row:
        return Row(job, self.measure(ours), [self.measure(peer) for peer in peers])

    def cold_and_warm(self, job: str, ours: Step, *peers: Step) -> list[Row]:
        """Races the steps from nothing, and again on what that left. One tool's files exist at a time."""
        cold, warm = [], []
        for step in (ours, *peers):
            cold.append(median([self.once(step) for _ in range(self.runs)]))
            again = f"rm -f {step.output}" if step.output else ""
            warm.append(self.measure(Step(step.tool, step.script, again, step.tidy, step.output)))
        return [Row(f"{job}, cold", cold[0], cold[1:]), Row(f"{job}, warm", warm[0], warm[1:])]


def bundling(flags: str = "") -> Step:
    """Stowage's side of every `bundle` race. It leaves out.tar.zst."""
    script = f"stowage bundle versions.yaml -o out.tar.zst {flags}"
    return Step("stowage", script, "rm -rf cache out out.tar.zst", "rm -r cache", "out.tar.zst")


def archiving(tool: str, fetch: str) -> Step:
    """A peer's side, given the script that fills the folder `peer`."""
    clear = "rm -rf peer peer.tar.zst"
    return Step(f"{tool}, tar, zstd", f"{fetch}\n{ARCHIVE}", f"{clear}; mkdir peer", clear, "peer.tar.zst")


Shape = Callable[[Bench], Iterator[Row]]
