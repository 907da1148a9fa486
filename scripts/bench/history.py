"""A chart repository with a long history, beside git itself."""

import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

import servers
import web
from harness import Bench, Row, Step, archiving, bundling, need, run

CHARTS, TEMPLATES, LINES, EDITED = 50, 20, 120, 6
# A commit adds itself, three trees and the edited files.
OBJECTS_PER_COMMIT = 4 + EDITED


def commits(count: int) -> Iterator[str]:
    """A `git fast-import` stream, in which each commit changes a few lines in one chart."""
    generator = random.Random(0)
    files: dict[str, list[str]] = {}

    def line() -> str:
        return f"setting{generator.randrange(500)}: {generator.getrandbits(48):x}\n"

    def data(text: str) -> str:
        return f"data {len(text)}\n{text}\n"

    for number in range(count):
        chart = f"chart{number % CHARTS}"
        yield "commit refs/heads/main\n"
        yield f"committer Bench <bench@git.example> {1_600_000_000 + number * 600} +0000\n"
        yield data(f"Change {chart}")
        if number < CHARTS:
            yield f"M 644 inline {chart}/Chart.yaml\n" + data(
                f"apiVersion: v2\nname: {chart}\nversion: 1.0.0\n"
            )
        for template in generator.sample(range(TEMPLATES), EDITED):
            path = f"{chart}/templates/part{template}.yaml"
            if path not in files:
                files[path] = [line() for _ in range(LINES)]
            for place in generator.sample(range(LINES), 3):
                files[path][place] = line()
            yield f"M 644 inline {path}\n" + data("".join(files[path]))


def build(folder: Path, objects: int) -> None:
    repository = folder / "charts.git"
    run("git", "init", "--bare", "--initial-branch=main", repository)
    stream = "".join(commits(max(1, objects // OBJECTS_PER_COMMIT)))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repository, input=stream, text=True, check=True)
    # As a git host keeps it: one pack, with a bitmap.
    run("git", "repack", "-adfb", cwd=repository)


def shape(bench: Bench) -> Iterator[Row]:
    """A git repository of 100,000 objects: bundle, cold and warm, and a clone from serve."""
    need("git", "zstd")
    objects = bench.scaled(100_000)
    folder = bench.kept(f"git-{objects}", lambda empty: build(empty, objects))
    url = f"{bench.enter_context(web.publish(folder))}/charts.git"
    bench.document(
        "versions.yaml",
        "charts:",
        f"  app: {{type: git, location: '{url}', subpath: chart0, reference: main}}",
    )
    fetch = (
        f"if test -d peer/git; then git -C peer/git fetch -q; else git clone -q --mirror {url} peer/git; fi"
    )
    yield from bench.cold_and_warm(f"`bundle`, {objects:,} objects", bundling(), archiving("git", fetch))

    served = bench.enter_context(servers.serve(bench)).address
    bench.shell(f"stowage rewrite out.tar.zst -o served --registry {served}")
    mirrored = (bench.scratch / "served/versions.yaml").read_text().split("'")[1]
    yield bench.race(
        "`git clone` from `serve` (costs are the client's)",
        Step("stowage", f"git clone -q --bare {mirrored} clone", "rm -rf clone"),
        Step("git http-backend", f"git clone -q --bare {url} clone", "rm -rf clone"),
    )
