"""Real packages, downloaded once from this machine's archive and served on loopback, beside apt-get."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import web
from harness import Bench, BenchError, Row, archiving, bundling, need, run

# Taken in order, until they and their dependencies are enough.
WANTED = [
    "socat",
    "git",
    "nginx",
    "postgresql",
    "ffmpeg",
    "graphviz",
    "imagemagick",
    "xfce4",
    "gimp",
    "inkscape",
    "vlc",
    "python3-sphinx",
    "libcatalyst-perl",
    "npm",
    "gnome-shell",
    "nautilus",
    "evince",
    "okular",
    "dolphin",
    "plasma-desktop",
]
INSTALL = ["install", "--yes", "--download-only", "--no-install-recommends"]
SIGN = """
export GNUPGHOME=$1
trap 'gpgconf --kill gpg-agent' EXIT
index=dists/stable/main/binary-$2
mkdir -p "$index"
apt-ftparchive packages pool | xz >"$index/Packages.xz"
xz -dk "$index/Packages.xz"
field=APT::FTPArchive::Release
apt-ftparchive -o $field::Suite=stable -o $field::Components=main -o "$field::Architectures=$2" \\
  release dists/stable >Release
gpg --batch --passphrase '' --quick-generate-key 'Benchmark archive' rsa3072 sign never
gpg --batch --clearsign --output dists/stable/InRelease Release
gpg --export >key.gpg
"""


def architecture() -> str:
    return run("dpkg", "--print-architecture").strip()


def build(folder: Path, count: int) -> None:
    pool = folder / "pool"
    (pool / "partial").mkdir(parents=True)
    empty_system = [
        "apt-get",
        "-qq",
        "-oDir::State::status=/dev/null",
        "-oDebug::NoLocking=1",
        f"-oDir::Cache={folder}",
    ]
    empty_system.append(f"-oDir::Cache::archives={pool}")
    for taken in range(1, len(WANTED) + 1):
        if len(run(*empty_system, *INSTALL, "--print-uris", *WANTED[:taken]).splitlines()) >= count:
            break
    else:
        raise BenchError(f"the packages that are listed need fewer than {count} others")
    run(*empty_system, *INSTALL, *WANTED[:taken])
    # apt escapes a version's epoch in the file's name, and archives do not.
    for package in list(pool.glob("*%*")):
        package.rename(pool / package.name.replace("%3a", "."))
    with tempfile.TemporaryDirectory() as keys:
        run("bash", "-e", "-o", "pipefail", "-c", SIGN, "sign", keys, architecture(), cwd=folder)
    (folder / "names.json").write_text(json.dumps(WANTED[:taken]))


def shape(bench: Bench) -> Iterator[Row]:
    """About 1,000 real packages: bundle, cold and warm. It needs Debian, after `apt-get update`."""
    need("apt-get", "apt-ftparchive", "gpg", "xz", "zstd")
    count = bench.scaled(1000)
    folder = bench.kept(f"packages-{count}", lambda empty: build(empty, count))
    names = json.loads((folder / "names.json").read_text())
    url = bench.enter_context(web.publish(folder))
    bench.shell("mkdir apt")
    (bench.scratch / "key.gpg").write_bytes((folder / "key.gpg").read_bytes())
    bench.write("apt/sources.list", f"deb [signed-by={bench.scratch}/key.gpg] {url} stable main")
    bench.document("versions.yaml", "packages:", f"  unnamed: {json.dumps(names)}")
    settings = {
        "Dir::Etc": bench.scratch / "apt",
        "Dir::State": bench.scratch / "peer",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": bench.scratch / "peer",
        "Dir::Cache::pkgcache": "",
        "Dir::Cache::srcpkgcache": "",
        "Debug::NoLocking": "1",
        "APT::Sandbox::User": "root",
    }
    bench.write("apt.conf", *(f'{key} "{value}";' for key, value in settings.items()))
    bench.environment["APT_CONFIG"] = str(bench.scratch / "apt.conf")
    fetch = "mkdir -p peer/{lists,archives}/partial; apt-get -qq update --error-on=any"
    fetch += f"; apt-get -qq {' '.join([*INSTALL, *names])}"
    ours = bundling(f"--apt-sources apt/sources.list --arch {architecture()}")
    # A first run makes the signing key, which a user does only once.
    bench.shell(ours.script)
    job = f"`bundle`, {len(list(folder.glob('pool/*.deb'))):,} packages"
    yield from bench.cold_and_warm(job, ours, archiving("apt-get", fetch))
