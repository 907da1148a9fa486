"""The results as Markdown."""

import re
from collections.abc import Callable
from pathlib import Path

from harness import CORES, Result, Row, run

COLUMNS = ["Shape", "Job", "Stowage, s", "Best peer", "Peer, s", "Ratio", "CPU, s"]
COLUMNS += ["Servers' CPU, s", "Memory, MB", "Traffic, MB", "Output, MB", "Notes"]
LEGEND = """
Ratio is Stowage's time over the best peer's. Pairs are Stowage / peer. Memory is the peak of the largest
single process, which understates a peer that runs twelve. Traffic is all that crossed the loopback interface.
Inputs are in the page cache where they fit; cold and warm refer to each tool's own cache or destination."""


def cells(values: list[str]) -> str:
    return f"| {' | '.join(values)} |"


def heading(stowage: Path, scale: float, runs: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = int(Path("/proc/meminfo").read_text().split()[1]) / 2**20
    machine = f"{CORES} cores of {model[1] if model else 'an unnamed processor'} with {memory:.0f} GiB"
    summary = f"{run(stowage, '--version').strip()} on {machine}. Scale {scale:g}, median of {runs}."
    return "\n".join([summary, "", cells(COLUMNS), cells(["---"] * len(COLUMNS))])


def figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"


def line(shape: str, row: Row) -> str:
    peers = sorted(row.peers, key=lambda peer: peer.seconds)
    shown = [row.ours, *peers[:1]]

    def pair(field: Callable[[Result], float | None], unit: float = 1e6) -> str:
        values = [field(result) for result in shown]
        return (
            " / ".join("-" if value is None else figure(value / unit) for value in values)
            if any(values)
            else ""
        )

    versus = ["none", "", ""]
    if peers:
        versus = [peers[0].tool, figure(peers[0].seconds), figure(row.ours.seconds / peers[0].seconds)]
    notes = [f"{result.tool}: {result.note}" for result in shown if result.note]
    notes += [f"{peer.tool}: {figure(peer.seconds)} s" for peer in peers[1:]]
    notes += [row.note] if row.note else []
    costs = [
        pair(lambda result: result.cpu_seconds, unit=1),
        pair(lambda result: result.server_cpu_seconds, unit=1),
        pair(lambda result: result.memory),
        pair(lambda result: result.traffic),
        pair(lambda result: result.output),
    ]
    return cells([shape, row.job, figure(row.ours.seconds), *versus, *costs, "; ".join(notes)])
