"""Reading a large Airship site, and checking a large fleet file against its schema. Both are generated."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Row, Step, need

FLEET_SCHEMA = Path(__file__).resolve().parents[2] / "bundles/examples/fleet/schema.yaml"
IMAGES_OF_A_CHART = 10
VERSIONS = "schema: pegleg/SoftwareVersions/v1, name: versions"


def versions(names: list[str]) -> Iterator[str]:
    yield "schema: pegleg/SoftwareVersions/v1"
    yield "metadata: {schema: metadata/Document/v1, name: versions, layeringDefinition: {layer: global}}"
    yield "data:\n  charts:"
    for name in names:
        yield f"    {name}:\n      type: git\n      location: https://git.example/{name}"
        yield "      subpath: chart\n      reference: v1.0.0"
    yield "  images:"
    for name in names:
        yield f"    {name}:"
        for part in range(IMAGES_OF_A_CHART):
            yield f"      part{part}: registry.example/{name}/part{part}:1"


def chart(name: str) -> str:
    """It gets its source and its images from the versions document."""
    settings = "\n".join(f"      setting{number}: value {number}" for number in range(16))
    return f"""---
schema: armada/Chart/v1
metadata:
  schema: metadata/Document/v1
  name: {name}
  layeringDefinition:
    layer: global
  substitutions:
    - src: {{{VERSIONS}, path: .charts.{name}}}
      dest: {{path: .source}}
    - src: {{{VERSIONS}, path: .images.{name}}}
      dest: {{path: .values.images.tags}}
data:
  chart_name: {name}
  release: {name}
  namespace: {name}
  values:
    conf:
{settings}"""


def site(bench: Bench, charts: int) -> Row:
    names = [f"service{number}" for number in range(charts)]
    bench.write("versions.yaml", *versions(names))
    bench.write("charts.yaml", *map(chart, names))
    job = f"`plan`, {charts:,} Armada charts with {charts * IMAGES_OF_A_CHART:,} images"
    return bench.race(job, Step("stowage", "stowage plan versions.yaml charts.yaml"))


def group(number: int) -> str:
    return f"  group{number}:\n    count: {number % 50}\n    flavor: c16.m64\n    start: 2026-03-02"


def fleet(bench: Bench, groups: int) -> Row:
    need("pykwalify")
    shutil.copy(FLEET_SCHEMA, bench.scratch)
    bench.write("fleet.yaml", "images: {default: worker}", "deployment:", *map(group, range(groups)))
    return bench.race(
        f"`validate`, a fleet of {groups:,} groups",
        Step("stowage", "stowage validate fleet.yaml --schema schema.yaml"),
        Step("pykwalify", "pykwalify -d fleet.yaml -s schema.yaml"),
    )


def shape(bench: Bench) -> Iterator[Row]:
    """An Airship site of 1,000 charts and a fleet of 15,000 groups, then ten times as much of each."""
    for times in (1, 10):
        yield site(bench, bench.scaled(1000 * times))
        yield fleet(bench, bench.scaled(15_000 * times))
