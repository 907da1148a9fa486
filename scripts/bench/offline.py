"""The commands that download no layers, beside the nearest thing that stock tools can do."""

from collections.abc import Iterator

import images
import pulls
from harness import CORES, Bench, Row, Step, bundling, need

UNPACK = Step(
    "tar, zstd", "tar --zstd -xf out.tar.zst -C peer; sync -f peer", "rm -rf peer; mkdir peer", "rm -r peer"
)


def verify(bench: Bench, held: images.ImageSet) -> Row:
    """The peers hash the same blobs as loose files, on every core."""
    need("openssl")
    blobs = sorted(
        held.storage.glob("docker/registry/v2/blobs/*/*/*/data"), key=lambda blob: blob.stat().st_size
    )
    # Dealing them out by size gives each core the same work.
    for core in range(min(CORES, len(blobs))):
        bench.write(f"hash-{core}", *map(str, blobs[core::CORES]))
    each = f"ls hash-* | xargs -P {CORES} -I@ xargs -d '\\n' -a @"
    return bench.race(
        "`verify`",
        Step("stowage", "stowage verify out.tar.zst"),
        Step("openssl dgst", f"{each} openssl dgst -sha256"),
    )


def inspect(bench: Bench) -> Row:
    need("zstd")
    listing = Step("tar -t", "tar --zstd -tvf out.tar.zst")
    return bench.race("`inspect`", Step("stowage", "stowage inspect out.tar.zst"), listing)


def load(bundle: str) -> Step:
    return Step("stowage", f"stowage load {bundle} --into site", "rm -rf site", "rm -r site")


def commands(bench: Bench, held: images.ImageSet) -> Iterator[Row]:
    need("crane")
    source = held.publish(bench)
    yield bench.race(f"`plan`, {held}", Step("stowage", "stowage plan versions.yaml"))
    yield bench.race(
        "`lock`, cold",
        Step("stowage", "stowage lock versions.yaml -o before.lock", "rm -rf cache before.lock"),
        Step("crane digest", "xargs -P 12 -n 1 crane digest <references.txt"),
    )
    bench.once(bundling())
    yield verify(bench, held)
    yield inspect(bench)
    yield bench.race(
        "`rewrite`",
        Step(
            "stowage", "stowage rewrite out.tar.zst -o rewritten --registry site.example", "rm -rf rewritten"
        ),
        Step("sed", f"sed 's|{source}|site.example|' versions.yaml >by-sed.yaml"),
    )
    yield bench.race("`load`", load("out.tar.zst"), UNPACK)
    yield pulls.start_up(bench, held, source)
    # The later lock lacks the images whose number ends in 1, a tenth of them.
    bench.shell("grep -v '1:1$' versions.yaml >later.yaml; stowage lock later.yaml -o after.lock")
    yield bench.race(
        "`diff` of two locks",
        Step("stowage", "stowage diff before.lock after.lock"),
        Step("diff", "diff before.lock after.lock || test $? = 1"),
    )


def usual(bench: Bench) -> Iterator[Row]:
    """plan, lock, verify, inspect, rewrite, load, serve's start and diff, for 40 images, 380 MB."""
    return commands(bench, images.usual(bench))


def tenfold(bench: Bench) -> Iterator[Row]:
    """The same for 400 images, 3.8 GB."""
    return commands(bench, images.usual(bench, times=10))


def many(bench: Bench) -> Iterator[Row]:
    """The same for 2,000 small images."""
    return commands(bench, images.many(bench))
