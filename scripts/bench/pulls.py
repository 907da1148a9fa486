"""`serve` beside docker-registry. Each run starts the server anew, and the clock starts with it."""

import time
from collections.abc import Iterator, Sequence

import images
import servers
from harness import Bench, Result, Row, bundling, loopback_bytes, median, need

CLIENTS = 200
# One curl uses one core, so two share the connections.
CURLS = 2

Request = tuple[str, int]


def requests(image: images.Image) -> list[Request]:
    """The path and the size of all that a pull fetches, starting with the manifest."""
    blobs = [(f"{image['name']}/blobs/{blob['digest']}", blob["size"]) for blob in image["blobs"]]
    return [(f"{image['name']}/manifests/{images.TAG}", image["manifest"]["size"]), *blobs]


def load(bench: Bench, server: servers.Server, prefix: str, wanted: Sequence[Request]) -> Result:
    """Makes the requests, and counts those that do not bring back a whole body."""
    traffic = loopback_bytes()
    curl = (
        f"curl --silent --parallel --parallel-immediate --parallel-max {CLIENTS // CURLS} --max-time 300"
        f" --header 'Accept: {images.OCI}.manifest.v1+json' --config -"
        " --write-out '%{exitcode} %{http_code} %{size_download} %{url}\\n'"
    )
    base = f"http://{server.address}/v2/{prefix}"
    each = [
        f"sed 's|@|{base}|' urls-{number} | {curl} >answers-{number} &"
        for number in range(min(CURLS, len(wanted)))
    ]
    bench.shell("\n".join([*each, "wait"]), "time", "--format=%U %S", "--output=usage")
    seconds, traffic = time.perf_counter() - server.started, loopback_bytes() - traffic
    whole = {f"0 200 {size} {base}{path}" for path, size in wanted}
    answers = [line for file in bench.scratch.glob("answers-*") for line in file.read_text().splitlines()]
    errors = len(wanted) - sum(answer in whole for answer in answers)
    client = sum(map(float, (bench.scratch / "usage").read_text().split()))
    note = f"{errors} errors, and curl took {client:.1f} CPU s"
    return Result(server.tool, seconds, server.cpu_seconds(), server.peak_memory(), traffic, note=note)


def race(bench: Bench, job: str, held: images.ImageSet, source: str, wanted: Sequence[Request]) -> Row:
    """out.tar.zst must hold the set, as fetched from `source`."""
    need("curl")
    bench.shell("rm -f answers-*")
    for number in range(CURLS):
        bench.write(
            f"urls-{number}", *(f'url = "@{path}"\noutput = /dev/null' for path, _ in wanted[number::CURLS])
        )
    ours, theirs = [], []
    for _ in range(bench.runs):
        with servers.serve(bench) as server:
            ours.append(load(bench, server, f"{source.replace(':', '-')}/", wanted))
        with servers.registry(bench, held.storage) as server:
            theirs.append(load(bench, server, "", wanted))
    return Row(job, median(ours), [median(theirs)])


def start_up(bench: Bench, held: images.ImageSet, source: str) -> Row:
    return race(bench, "`serve`, start to first manifest", held, source, requests(held.images[-1])[:1])


def shape(bench: Bench) -> Iterator[Row]:
    """200 pulls at once from a server that has just started, then 20,000 small requests."""
    held = images.usual(bench)
    source = held.publish(bench)
    bench.once(bundling())
    pulled = [requests(held.images[number % len(held.images)]) for number in range(bench.scaled(CLIENTS))]
    # Clients that start together all ask for a manifest, then for a config, then for each layer.
    in_step = [request for stage in zip(*pulled, strict=True) for request in stage]
    yield race(bench, f"`serve`, {len(pulled)} pulls at once", held, source, in_step)
    small = [request for pull in pulled for request in pull[:2]] * 50
    yield race(bench, f"`serve`, {len(small):,} manifests and configs", held, source, small)
