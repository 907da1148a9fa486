"""Signed rpm packages in a distribution of the usual size, beside dnf. All of it is generated."""

import gzip
import hashlib
import random
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import web
from harness import Bench, Row, Step, archiving, need, run

FILES_EACH, PAYLOAD = 50, 200_000
NAMESPACES = "http://linux.duke.edu/metadata"
BUILD = """
export GNUPGHOME=$1
trap 'gpgconf --kill gpg-agent' EXIT
gpg --batch --passphrase '' --quick-generate-key 'Benchmark vendor' rsa2048 sign never
gpg --armor --export >key.asc
rpmbuild --quiet -bb -D "_rpmdir $PWD/real" -D "_topdir $1/work" -D "_dbpath $1/db" \\
  -D '__os_install_post %nil' -D '_binary_payload w0.ufdio' app.spec
rpmsign --addsign -D "__gpg $(type -P gpg)" -D '_gpg_name Benchmark vendor' real/*/*.rpm
createrepo_c --quiet --no-database real
"""


def spec(count: int) -> str:
    """`app` needs `part0`, and each part two more. One of those is asked for by a path."""
    about = "Summary: generated\nAutoReqProv: no\n"
    text = f"Name: app\nVersion: 1\nRelease: 1\nLicense: none\nBuildArch: noarch\n{about}"
    text += "Requires: part0\n%description\n%files\n"
    for number in range(count):
        left, right = 2 * number + 1, 2 * number + 2
        text += f"%package -n part{number}\n{about}"
        text += f"Requires: part{left} >= 1\n" if left < count else ""
        text += f"Requires: /usr/share/part{right}\n" if right < count else ""
        text += f"%description -n part{number}\n%files -n part{number}\n/usr/share/part{number}\n"
    fill = f"head -c {PAYLOAD} /dev/urandom >%{{buildroot}}/usr/share/part$n"
    return (
        text
        + f"%install\nmkdir -p %{{buildroot}}/usr/share\nfor n in $(seq 0 {count - 1}); do {fill}; done\n"
    )


def primary_records(count: int) -> Iterator[str]:
    generator = random.Random(0)
    for number in range(count):
        libraries = (f"lib{generator.randrange(count)}.so.1()(64bit)" for _ in range(15))
        requires = "".join(f'<rpm:entry name="{name}"/>\n' for name in libraries)
        words = " ".join(f"word{generator.randrange(5000)}" for _ in range(60))
        yield f"""<package type="rpm"><name>other{number}</name><arch>x86_64</arch>
<version epoch="0" ver="1" rel="1"/><checksum type="sha256" pkgid="YES">{number:064x}</checksum>
<summary>generated</summary><description>{words}</description><time file="1" build="1"/>
<size package="1000" installed="1000"/><location href="other{number}.rpm"/><format>
<rpm:provides><rpm:entry name="other{number}" flags="EQ" epoch="0" ver="1" rel="1"/>
<rpm:entry name="lib{number}.so.1()(64bit)"/></rpm:provides>
<rpm:requires>{requires}</rpm:requires><file>/usr/bin/other{number}</file></format></package>
"""


def file_lists(count: int) -> Iterator[str]:
    for number in range(count):
        paths = [f"/usr/share/other{number}/folder{file % 7}/file-{file}.dat" for file in range(FILES_EACH)]
        files = "".join(f"<file>{path}</file>\n" for path in [f"/usr/bin/other{number}", *paths])
        yield f"""<package pkgid="{number:064x}" name="other{number}" arch="x86_64">
<version epoch="0" ver="1" rel="1"/>{files}</package>
"""


def write_index(folder: Path, kind: str, root: str, namespace: str, records: Iterable[str]) -> str:
    """Gives its entry in repomd.xml."""
    path = folder / f"repodata/{kind}.xml.gz"
    with gzip.open(path, "wt", compresslevel=4) as out:
        out.write(f'<{root} xmlns="{NAMESPACES}/{namespace}" xmlns:rpm="{NAMESPACES}/rpm">\n')
        out.writelines(records)
        out.write(f"</{root}>\n")
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    return f"""<data type="{kind}"><checksum type="sha256">{checksum}</checksum><timestamp>1</timestamp>
<location href="repodata/{path.name}"/><size>{path.stat().st_size}</size></data>"""


def build(folder: Path, taken: int, others: int) -> None:
    """The repository `real` holds the packages that are taken. `listed` has only the others' records."""
    (folder / "app.spec").write_text(spec(taken))
    with tempfile.TemporaryDirectory() as keys:
        run("bash", "-e", "-o", "pipefail", "-c", BUILD, "build", keys, cwd=folder)
    listed = folder / "listed"
    (listed / "repodata").mkdir(parents=True)
    entries = write_index(listed, "primary", "metadata", "common", primary_records(others))
    entries += write_index(listed, "filelists", "filelists", "filelists", file_lists(others))
    (listed / "repodata/repomd.xml").write_text(f'<repomd xmlns="{NAMESPACES}/repo">{entries}</repomd>')


def shape(bench: Bench) -> Iterator[Row]:
    """500 signed rpm packages, chosen among 70,000: bundle, cold and warm."""
    need("dnf", "rpmbuild", "rpmsign", "createrepo_c", "gpg", "unshare", "zstd")
    taken, others = bench.scaled(500), bench.scaled(70_000)
    folder = bench.kept(f"rpm-{taken}-{others}", lambda empty: build(empty, taken, others))
    url = bench.enter_context(web.publish(folder))
    bench.shell("mkdir repos")
    sections = (
        f"[{name}]\nbaseurl={url}/{name}\ngpgcheck=1\ngpgkey={url}/key.asc" for name in ("real", "listed")
    )
    bench.write("repos/site.repo", *sections)
    bench.write("stowage.yaml", "stowage: 1", "rpm: {sources: [repos/site.repo], packages: [app]}")
    bench.write("dnf.conf", "[main]")
    # dnf insists on being root, which a user namespace lets anyone be.
    fetch = "unshare -r dnf -qy --noplugins -c dnf.conf --installroot $PWD/peer --releasever 9"
    fetch += " --setopt reposdir=$PWD/repos --refresh install --downloadonly --downloaddir $PWD/peer/rpms app"
    peer = archiving("dnf", fetch)
    # dnf's copies of the indexes are several times the size of the packages, and no site needs them.
    script = peer.script.replace("-C peer .", "-C peer rpms")
    peer = Step(peer.tool, script, peer.reset, peer.tidy, peer.output)
    bundle = "stowage bundle stowage.yaml -o out.tar.zst"
    ours = Step("stowage", bundle, "rm -rf cache out out.tar.zst", "rm -r cache", "out.tar.zst")
    # A first run makes the signing key, which a user does only once.
    bench.shell(ours.script)
    yield from bench.cold_and_warm(f"`bundle`, {taken + 1:,} of {others:,} packages", ours, peer)
