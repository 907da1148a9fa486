"""`--compact` and `--compact --since` on real software."""

import hashlib
import math
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import images
import offline
import servers
import transfers
import web
from harness import Bench, Result, Row, Step, bundling, need, run

# No package's own install script is run, except by micromamba.
INSTALLERS = {
    "conda": ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"],
    "pip": [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--target"],
    "npm": ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"],
}
TAR = ["tar", "--sort=name", "--owner=0", "--group=0", "-cf"]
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


@dataclass(frozen=True)
class Program:
    installer: str
    package: str
    old: str
    new: str
    encoder: str = "Go"


POSTGRESQL = Program("conda", "postgresql", "17.5", "17.6")
PROGRAMS = [
    POSTGRESQL,
    Program("conda", "kubernetes-client", "1.33.2", "1.33.4"),
    Program("conda", "kubernetes-helm", "4.0.4", "4.0.5", "Go, level 1"),
    Program("conda", "nodejs", "24.4.0", "24.4.1"),
    Program("conda", "maven", "3.9.10", "3.9.11"),
    Program("pip", "scipy", "1.16.1", "1.16.2", "pgzip"),
]
# The last of them moved from GCC 10 to GCC 14.
WHEELS = [
    Program("pip", "numpy", "2.3.3", "2.3.4"),
    Program("pip", "django", "5.2.6", "5.2.7"),
    Program("pip", "pandas", "2.3.1", "2.3.2"),
    Program("pip", "pandas", "2.3.2", "2.3.3"),
]
WHEEL_TAGS = ["--python-version=3.12", "--platform=manylinux_2_28_x86_64", "--platform=manylinux2014_x86_64"]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def by_skopeo(compression: str) -> str:
    """The layer is the largest blob of the image."""
    return (
        f"skopeo --insecure-policy copy --dest-compress-format {compression} tarball:layer.tar oci:oci\n"
        'mv "$(ls -S oci/blobs/sha256/* | sed -n 1p)" layer; rm -r oci'
    )


# Each script compresses layer.tar into layer.
ENCODERS = {
    "Go": "./go-gzip <layer.tar >layer",
    "Go, level 1": "./go-gzip -level 1 <layer.tar >layer",
    "pgzip": by_skopeo("gzip"),
    "GNU gzip": "gzip -n <layer.tar >layer",
    "GNU gzip -9": "gzip -n -9 <layer.tar >layer",
    "GNU gzip -2": "gzip -n -2 <layer.tar >layer",
    "skopeo zstd": by_skopeo("zstd"),
    "skopeo zstd:chunked": by_skopeo("zstd:chunked"),
    "libzstd": "zstd <layer.tar >layer",
}


def name(packages: str) -> str:
    return f"software/{packages.split()[0]}"


def build_go_gzip(bench: Bench) -> None:
    run("go", "build", "-o", bench.scratch / "go-gzip", Path(__file__).with_name("gzip.go"))


def build(bench: Bench, count: int, folder: Path) -> None:
    need("micromamba", "npm", "go", "skopeo")
    build_go_gzip(bench)
    with servers.registry(bench, folder) as registry:
        for number, (installer, packages) in enumerate(SOFTWARE[:count]):
            with tempfile.TemporaryDirectory(dir=bench.scratch) as place:
                run(*INSTALLERS[installer], f"{place}/app", *packages.split())
                run(*TAR, bench.scratch / "layer", "app", cwd=Path(place))
            # skopeo keeps a compressed layer as it is, and compresses a plain one with pgzip.
            if number % 2 == 0:
                bench.shell("./go-gzip <layer >layer.gz; mv layer.gz layer")
            target = f"docker://{registry.address}/{name(packages)}:{images.TAG}"
            bench.shell(
                f"skopeo --insecure-policy copy --dest-tls-verify=false tarball:layer {target}; rm layer"
            )


def compacted(bench: Bench, document: str, plain: str, output: str, flags: str = "") -> Result:
    """Makes a compact bundle with an empty cache, and notes its share of the `plain` one."""
    script = f"stowage bundle {document} --compact {flags} -o {output}.tar.zst"
    step = Step(
        "stowage", script, f"rm -rf cache {output} {output}.tar.zst", "rm -r cache", f"{output}.tar.zst"
    )
    result = bench.measure(step)
    whole = (bench.scratch / f"{plain}.tar.zst").stat().st_size
    return replace(result, note=f"{(result.output or 0) / whole:.3f} of the plain {whole / images.MB:.1f} MB")


def shape(bench: Bench) -> Iterator[Row]:
    """12 images of real software, 700 MB, with and without --compact. It also needs npm and pip."""
    count = min(len(SOFTWARE), max(2, math.ceil(len(SOFTWARE) * bench.scale)))
    storage = bench.kept(f"software-{count}", partial(build, bench, count))
    source = bench.enter_context(servers.registry(bench, storage)).address
    images.describe(bench, source, [name(packages) for _, packages in SOFTWARE[:count]])
    plain = bench.race(f"`bundle`, {count} images", bundling(), transfers.crane(bench))
    yield plain
    yield Row("`bundle --compact`", compacted(bench, "versions.yaml", "out", "compact"), plain.peers)
    loaded = bench.race("`load`, plain", offline.load("out.tar.zst"), offline.UNPACK)
    yield loaded
    yield Row("`load`, compact", bench.measure(offline.load("compact.tar.zst")), loaded.peers)


def install(bench: Bench, program: Program, version: str, folder: Path) -> None:
    """Writes the package alone into layer.tar. As in a rebuilt image, each release has its own dates."""
    prefix = bench.scratch / "app"
    run(*INSTALLERS[program.installer], prefix, "--no-deps", f"{program.package}=={version}")
    date = "2025-01-01" if version == program.old else "2025-02-01"
    leave_out = ["--exclude=conda-meta", "--exclude=__pycache__"]
    run(*TAR, folder / "layer.tar", f"--mtime={date}", *leave_out, "app", cwd=bench.scratch)
    shutil.rmtree(prefix)


def build_releases(bench: Bench, programs: Sequence[Program], folder: Path) -> None:
    """Stores each program as the images old/NUMBER and new/NUMBER, of one layer each."""
    need("micromamba", "go", "skopeo", "zstd")
    build_go_gzip(bench)
    storage = images.Storage(folder)
    for number, program in enumerate(programs):
        for release, version in ("old", program.old), ("new", program.new):
            installed = bench.kept(f"{program.package}-{version}", partial(install, bench, program, version))
            shutil.copy(installed / "layer.tar", bench.scratch)
            bench.shell(ENCODERS[program.encoder])
            kind = "zstd" if "zstd" in program.encoder else "gzip"
            layer = storage.blob(f"layer.v1.tar+{kind}", [(bench.scratch / "layer").read_bytes()])
            unpacked = hashlib.sha256((bench.scratch / "layer.tar").read_bytes()).hexdigest()
            storage.image(f"{release}/{number}", [(layer, f"sha256:{unpacked}")])


def serve_releases(bench: Bench, name: str, programs: Sequence[Program]) -> str:
    storage = bench.kept(name, partial(build_releases, bench, programs))
    return bench.enter_context(servers.registry(bench, storage)).address


def bundle_plainly(bench: Bench, old: Sequence[str], new: Sequence[str], key: str = "images") -> None:
    """Writes old.yaml and new.yaml, and their plain bundles."""
    for release, items in ("old", old), ("new", new):
        bench.write(f"{release}.yaml", "stowage: 1", f"{key}:", *(f"  - {item}" for item in items))
        bench.shell(f"rm -rf {release} {release}.tar.zst; stowage bundle {release}.yaml -o {release}.tar.zst")


def choose_images(bench: Bench, source: str, numbers: Sequence[int]) -> None:
    old, new = ([f"{source}/{release}/{n}:{images.TAG}" for n in numbers] for release in ("old", "new"))
    bundle_plainly(bench, old, new)


def compact(bench: Bench, flags: str = "") -> Result:
    return compacted(bench, "old.yaml", "old", "compact", flags)


def update(bench: Bench, flags: str = "") -> Result:
    return compacted(bench, "new.yaml", "new", "update", f"--since old.tar.zst {flags}")


def load_update(bench: Bench) -> Result:
    """`load` checks each rebuilt blob against its digest."""
    reset = "rm -rf site; stowage load old.tar.zst --into site"
    return bench.measure(replace(offline.load("update.tar.zst"), reset=reset))


def updates(bench: Bench) -> Iterator[Row]:
    """Images of six real programs at two patch releases: --compact, the update, and their loads."""
    source = serve_releases(bench, "releases", PROGRAMS)
    choose_images(bench, source, range(len(PROGRAMS)))
    yield Row("`bundle --compact`", compact(bench), [])
    yield Row("`load`, compact", bench.measure(offline.load("compact.tar.zst")), [])
    yield Row("`bundle --compact --since`", update(bench), [])
    yield Row("`load`, update", load_update(bench), [])
    yield Row("`bundle --compact --since --memory 256MB`", update(bench, "--memory 256MB"), [])
    for number, program in enumerate(PROGRAMS):
        choose_images(bench, source, [number])
        yield Row(f"Update of {program.package} {program.old} to {program.new}", update(bench), [])


def encoders(bench: Bench) -> Iterator[Row]:
    """One real layer and its patch release, as each of nine encoders writes them."""
    source = serve_releases(bench, "encoders", [replace(POSTGRESQL, encoder=name) for name in ENCODERS])
    for number, encoder in enumerate(ENCODERS):
        choose_images(bench, source, [number])
        yield Row(f"{encoder}: `bundle --compact`", compact(bench), [])
        yield Row(f"{encoder}: `bundle --compact --since`", update(bench), [])
        yield Row(f"{encoder}: `load`, update", load_update(bench), [])


def levels(bench: Bench) -> Iterator[Row]:
    """One real layer at each --level."""
    choose_images(bench, serve_releases(bench, "releases", PROGRAMS), [PROGRAMS.index(POSTGRESQL)])
    for level in range(1, 10):
        yield Row(f"`bundle --compact --level {level}`", compact(bench, f"--level {level}"), [])


def download_files(folder: Path) -> None:
    need("hf")
    run("hf", "download", MODEL, "model.safetensors", "--local-dir", folder)
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", *WHEEL_TAGS]
    for wheel in WHEELS:
        for version in wheel.old, wheel.new:
            run(*download, "--dest", folder, f"{wheel.package}=={version}")


def files(bench: Bench) -> Iterator[Row]:
    """The patch releases of real wheels, and a real model's weights."""
    folder = bench.kept("compaction-files", download_files)
    address = bench.enter_context(web.publish(folder))

    def wanted(pattern: str) -> list[str]:
        return [f"url: {address}/{path.name}" for path in folder.glob(pattern)]

    for wheel in WHEELS:
        old, new = (wanted(f"{wheel.package}-{version}-*") for version in (wheel.old, wheel.new))
        bundle_plainly(bench, old, new, "files")
        yield Row(f"Update of {wheel.package} {wheel.old} to {wheel.new}", update(bench), [])
        yield Row("`load`, update", load_update(bench), [])
    bundle_plainly(bench, wanted("*.safetensors"), wanted("*.safetensors"), "files")
    yield Row(f"`bundle --compact`, the weights of {MODEL}", compact(bench), [])
