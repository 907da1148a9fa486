"""Moving images: `bundle`, `push` and `mirror` beside twelve crane or skopeo processes."""

import json
import math
import shutil
from collections.abc import Iterator
from dataclasses import replace

import distant
import floor
import images
import offline
import servers
from harness import Bench, BenchError, Row, Step, archiving, bundling, need

WORKERS = 12
# With 50 ms round trips, this lets one connection carry 200 Mbit/s.
WINDOW = 1_250_000
PARALLEL = f"xargs -P {WORKERS}"
EMPTY = "rm -rf destination cache"
CERTIFICATES = """
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
openssl req -x509 $key -subj /CN=registry -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \\
  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false
"""


def share_out(bench: Bench) -> None:
    """Cuts references.txt into a list for each worker, so that no peer starts a process for each image."""
    references = (bench.scratch / "references.txt").read_text().split()
    # Neighbours share a base layer, which one worker then fetches only once.
    size = math.ceil(len(references) / WORKERS)
    for start in range(0, len(references), size):
        bench.write(f"share-{start}", *references[start : start + size])


def crane(bench: Bench) -> Step:
    """Each worker has a layout of its own, and all share one folder of blobs."""
    need("crane", "zstd")
    share_out(bench)
    pull = "mkdir -p peer/$0; ln -sfn ../blobs peer/$0/blobs; crane pull --format=oci $(cat $0) peer/$0"
    return archiving("crane", f"mkdir -p peer/blobs; ls share-* | {PARALLEL} -n 1 sh -ec '{pull}'")


def skopeo_sync(bench: Bench, source: str, destination: str, *, tls: bool) -> Step:
    need("skopeo")
    for share in bench.scratch.glob("share-*"):
        names = [reference.partition("/")[2].partition(":")[0] for reference in share.read_text().split()]
        listing = {source: {"tls-verify": tls, "images": {name: [images.TAG] for name in names}}}
        bench.write(f"sync-{share.name}.yaml", json.dumps(listing))
    sync = (
        f"skopeo --insecure-policy sync --preserve-digests --src yaml --dest docker --dest-tls-verify={tls}"
    )
    return Step("skopeo sync", f"ls sync-* | {PARALLEL} -I@ {sync} @ {destination}/bench", EMPTY, EMPTY)


def trust(bench: Bench, *addresses: str) -> None:
    bench.environment["SSL_CERT_FILE"] = str(bench.scratch / "ca.pem")
    bench.environment["STOWAGE_CONFIG"] = "tls.toml"
    bench.write("tls.toml", *(f'[hosts."{host}"]\nca = "ca.pem"\nplain-http = false' for host in addresses))


def transfer(bench: Bench, held: images.ImageSet, *, tls: bool = False) -> Iterator[Row]:
    source = held.publish(bench, tls=tls)
    empty = servers.registry(bench, bench.scratch / "destination", tls=tls, cached=False)
    destination = bench.enter_context(empty).address
    if tls:
        trust(bench, source, destination)
    least = floor.Floor(bench, held, source, destination, tls)

    cold, warm = bench.cold_and_warm(f"`bundle`, {held}", bundling(), crane(bench))
    pulling = least.seconds(least.pull)
    yield floor.noted(cold, pulling)
    yield warm

    mirror = f"stowage mirror versions.yaml --registry {destination}"
    copy = f"cut -d/ -f2- references.txt | {PARALLEL} -I@ crane copy {source}/@ {destination}/@"
    cold, warm = bench.cold_and_warm(
        "`mirror`",
        Step("stowage", mirror, EMPTY, EMPTY),
        Step("crane copy", copy, EMPTY, EMPTY),
        skopeo_sync(bench, source, destination, tls=tls),
    )
    pushing = least.seconds(least.upload, least.tag, reset=EMPTY)
    checking = least.seconds(least.check)
    yield floor.noted(cold, pulling + pushing)
    yield floor.noted(warm, checking)

    # `crane push` takes a layout that holds one image.
    one_each = (
        "mkdir peer/${0##*/}; ln -s ../blobs peer/${0##*/}/blobs; crane pull --format=oci $0 peer/${0##*/}"
    )
    bench.shell(
        archiving("crane", f"mkdir -p peer/blobs; {PARALLEL} -n 1 sh -ec '{one_each}' <references.txt").script
    )
    push = f"cut -d/ -f3 references.txt | {PARALLEL} -I@ crane push peer/@ {destination}/bench/@"
    pushed = bench.race(
        "`push`",
        Step("stowage", f"stowage push out.tar.zst --registry {destination}", EMPTY),
        Step("tar, crane push", f"tar --zstd -xf peer.tar.zst -C peer\n{push}", f"{EMPTY} peer; mkdir peer"),
    )
    yield floor.noted(pushed, pushing)


def tiny(bench: Bench) -> Iterator[Row]:
    """One image of 2 kB: bundle and mirror, cold and warm, and push."""
    return transfer(bench, images.kept(bench, 1, [1]))


def usual(bench: Bench) -> Iterator[Row]:
    """The same for 40 images, 380 MB."""
    return transfer(bench, images.usual(bench))


def tls(bench: Bench) -> Iterator[Row]:
    """The same 40 images, with both registries behind TLS."""
    need("openssl")
    bench.shell(CERTIFICATES)
    return transfer(bench, images.usual(bench), tls=True)


def many(bench: Bench) -> Iterator[Row]:
    """The same for 2,000 small images."""
    return transfer(bench, images.many(bench))


def far(bench: Bench) -> Iterator[Row]:
    """A bundle of the 40 images, with 50 ms round trips and 200 Mbit/s for one connection."""
    held = images.usual(bench)
    source = bench.enter_context(distant.serve(distant.registry_routes(held), WINDOW))
    images.describe(bench, source.removeprefix("http://"), [image["name"] for image in held.images])
    yield bench.race(f"`bundle`, {held}, cold", bundling(), crane(bench))


def disk(bench: Bench) -> Iterator[Row]:
    """A bundle of 400 images, 3.8 GB, beside `dd` writing and syncing the same bytes."""
    held = images.usual(bench, times=10)
    held.publish(bench)
    ours = bench.measure(replace(bundling(), tidy="du -scm cache out.tar.zst >room; rm -r cache"))
    mebibytes = int((bench.scratch / "room").read_text().split()[-2])
    # Reading the bundle first puts it in the page cache, where the registry's blobs are too.
    clear = "rm -f copy; cat out.tar.zst >/dev/null"
    peer = bench.measure(Step("dd", "dd if=out.tar.zst of=copy bs=4M conv=fsync", clear, "rm copy", "copy"))
    note = f"the bundle and the cache take {mebibytes * 2**20 / images.MB:,.0f} MB"
    yield Row(f"`bundle`, {held}, cold", ours, [peer], note)


def huge(bench: Bench) -> Iterator[Row]:
    """One 10 GB layer: bundle, verify, inspect and mirror. It needs 32 GB of disk, and keeps none."""
    size = bench.scaled(10_000 * images.MB)
    if shutil.disk_usage(bench.scratch).free < 3.2 * size:
        raise BenchError(f"it needs {3.2 * size / 1e9:.0f} GB free in {bench.work}")
    (bench.scratch / "source").mkdir()
    held = images.generate(bench.scratch / "source", 1, [size])
    source = held.publish(bench)
    # The peer goes first, so that its two copies are gone before Stowage's bundle is kept.
    peer = bench.measure(crane(bench))
    yield Row(f"`bundle`, {held}, cold", bench.measure(bundling()), [peer])
    yield offline.verify(bench, held)
    yield offline.inspect(bench)
    bench.shell("rm out.tar.zst")
    destination = bench.enter_context(
        servers.registry(bench, bench.scratch / "destination", cached=False)
    ).address
    name = f"{held.images[0]['name']}:{images.TAG}"
    yield bench.race(
        "`mirror`, cold",
        Step("stowage", f"stowage mirror versions.yaml --registry {destination}", EMPTY, EMPTY),
        Step("crane copy", f"crane copy {source}/{name} {destination}/{name}", EMPTY, EMPTY),
    )
