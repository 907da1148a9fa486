"""Sets of generated images, written straight into docker-registry's storage, which is quicker than pushing.

Their layers are valid tar.gz files of random bytes: like real layers, they do not compress again.
"""

import hashlib
import json
import random
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import servers
from harness import Bench

OCI = "application/vnd.oci.image"
TAG = "1"
KB, MB = 10**3, 10**6


class Descriptor(TypedDict):
    mediaType: str
    digest: str
    size: int


class Image(TypedDict):
    name: str
    manifest: Descriptor
    blobs: list[Descriptor]


@dataclass(frozen=True)
class ImageSet:
    storage: Path
    images: list[Image]

    def __str__(self) -> str:
        sizes = {blob["digest"]: blob["size"] for image in self.images for blob in image["blobs"]}
        count, size = len(self.images), sum(sizes.values())
        amount = f"{size / MB:,.0f} MB" if size >= MB else f"{size / KB:.0f} kB"
        return f"{count:,} image{'s' * (count > 1)}, {amount}"

    def path(self, blob: Descriptor) -> Path:
        name = blob["digest"].removeprefix("sha256:")
        return self.storage / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def publish(self, bench: Bench, *, tls: bool = False) -> str:
        """Starts a registry that holds the set, and gives its address."""
        address = bench.enter_context(servers.registry(bench, self.storage, tls=tls)).address
        describe(bench, address, [image["name"] for image in self.images])
        return address


def describe(bench: Bench, address: str, names: Sequence[str]) -> None:
    """Names the images in versions.yaml for Stowage, and in references.txt for the peers."""
    references = [f"{address}/{name}:{TAG}" for name in names]
    entries = (f"  image{number}: {reference}" for number, reference in enumerate(references))
    bench.document("versions.yaml", "images:", *entries)
    bench.write("references.txt", *references)


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder, self.root = folder, folder / "docker/registry/v2"

    def blob(self, media_type: str, chunks: Iterable[bytes]) -> Descriptor:
        incoming, digest = self.folder / "incoming", hashlib.sha256()
        with incoming.open("wb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
        name, size = digest.hexdigest(), incoming.stat().st_size
        home = self.root / "blobs/sha256" / name[:2] / name
        home.mkdir(parents=True, exist_ok=True)
        incoming.rename(home / "data")
        return {"mediaType": f"{OCI}.{media_type}", "digest": f"sha256:{name}", "size": size}

    def layer(self, seed: str, size: int) -> tuple[Descriptor, str]:
        """Gives the layer, and the digest of its tar."""
        unpacked = hashlib.sha256()

        def chunks() -> Iterator[bytes]:
            encoder = zlib.compressobj(level=0, wbits=31)
            for chunk in random_tar(seed, size):
                unpacked.update(chunk)
                yield encoder.compress(chunk)
            yield encoder.flush()

        return self.blob("layer.v1.tar+gzip", chunks()), f"sha256:{unpacked.hexdigest()}"

    def image(self, name: str, layers: Sequence[tuple[Descriptor, str]]) -> Image:
        blobs = [blob for blob, _ in layers]
        rootfs = {"type": "layers", "diff_ids": [unpacked for _, unpacked in layers]}
        settings = {"architecture": "amd64", "os": "linux", "rootfs": rootfs}
        config = self.blob("config.v1+json", [json.dumps(settings).encode()])
        body = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": blobs}
        manifest = self.blob("manifest.v1+json", [json.dumps(body).encode()])
        links = {f"_layers/{blob['digest']}": blob for blob in (config, *blobs)}
        links[f"_manifests/revisions/{manifest['digest']}"] = links[f"_manifests/tags/{TAG}/current"] = (
            manifest
        )
        for path, target in links.items():
            folder = self.root / "repositories" / name / path.replace(":", "/")
            folder.mkdir(parents=True)
            (folder / "link").write_text(target["digest"])
        return {"name": name, "manifest": manifest, "blobs": [config, *blobs]}


def random_tar(seed: str, size: int) -> Iterator[bytes]:
    header, generator = tarfile.TarInfo(seed), random.Random(seed)
    header.size = size
    yield header.tobuf()
    for offset in range(0, size, MB):
        yield generator.randbytes(min(MB, size - offset))
    yield bytes(-size % tarfile.BLOCKSIZE + 2 * tarfile.BLOCKSIZE)


def generate(folder: Path, count: int, own: Sequence[int], base: int = 0) -> ImageSet:
    """Each image has layers of the sizes in `own`, on a layer of size `base` that ten images share."""
    storage, shared = Storage(folder), []
    images = []
    for number in range(count):
        if base and number % 10 == 0:
            shared = [storage.layer(f"base-{number}", base)]
        layers = [storage.layer(f"layer-{number}-{size}", size) for size in own]
        images.append(storage.image(f"bench/app{number}", shared + layers))
    (folder / "images.json").write_text(json.dumps(images))
    return ImageSet(folder, images)


def kept(bench: Bench, count: int, own: Sequence[int], base: int = 0) -> ImageSet:
    name = "-".join(map(str, ["images", count, base, *own]))
    folder = bench.kept(name, lambda empty: generate(empty, count, own, base))
    return ImageSet(folder, json.loads((folder / "images.json").read_text()))


def usual(bench: Bench, times: int = 1) -> ImageSet:
    return kept(bench, bench.scaled(40 * times), [6 * MB, 500 * KB, 2 * KB], base=30 * MB)


def many(bench: Bench) -> ImageSet:
    return kept(bench, bench.scaled(2000), [20 * KB], base=100 * KB)
