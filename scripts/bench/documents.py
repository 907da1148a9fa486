"""Reading large documents, and rendering what they deploy. Every input is generated."""

import hashlib
import io
import itertools
import json
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

import images
import web
from harness import CORES, Bench, Row, Step, need
from images import KB, MB

LISTS: dict[str, Callable[[int], str]] = {
    "tiny scalars": lambda _: "- a\n",
    "tiny scalars in brackets": lambda number: f"- [{','.join(str(number % 10) * 1000)}]\n",
    "distinct scalars": lambda number: f"- {number}\n",
    "maps of one key": lambda number: f"- {{a: {number % 10}}}\n",
    "maps of two keys": lambda number: f"- a: {number % 10}\n  b: 2\n",
    "records": lambda number: f"- name: host{number}\n  port: {number % 60000}\n  enabled: true\n",
}
VERSIONS_OF_A_CHART = 200
CLUSTERS = ["staging", "production"]


def put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def repeated(piece: Callable[[int], str], size: int) -> str:
    """Numbered pieces, until they make `size` bytes."""
    text = io.StringIO()
    for number in itertools.count():
        if text.tell() >= size:
            break
        text.write(piece(number))
    return text.getvalue()


def manifest(version: str, kind: str, name: str, spec: object) -> str:
    return f"---\napiVersion: {version}\nkind: {kind}\nmetadata:\n  name: {name}\nspec: {json.dumps(spec)}\n"


def deployment(name: str, image: str) -> str:
    variables = "".join(f"            - {{name: SETTING_{n}, value: 'value {n}'}}\n" for n in range(10))
    return f"""---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  selector:
    matchLabels:
      app: {name}
  template:
    metadata:
      labels:
        app: {name}
    spec:
      containers:
        - name: main
          image: "{image}"
          env:
{variables}"""


def chart_files(name: str, repository: str) -> dict[str, str]:
    """Five workloads, which take their image from the values."""
    image = "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
    return {
        "Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n",
        "values.yaml": f"image:\n  repository: {repository}\n  tag: '{images.TAG}'\n",
        **{f"templates/part{part}.yaml": deployment(f"{name}-{part}", image) for part in range(5)},
    }


def package(folder: Path, name: str, repository: str) -> str:
    """Writes a chart's archive, and gives its entry for an index."""
    path = folder / f"{name}-1.0.0.tgz"
    with tarfile.open(path, "w:gz") as archive:
        for inside, text in chart_files(name, repository).items():
            header = tarfile.TarInfo(f"{name}/{inside}")
            header.size = len(text)
            archive.addfile(header, io.BytesIO(text.encode()))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return f"  {name}:\n  - {{name: {name}, version: 1.0.0, digest: '{digest}', urls: [{path.name}]}}\n"


def lists(bench: Bench, times: int) -> Iterator[Row]:
    """A document has a limit of 64 MiB, so ten times the size is ten files."""
    size = bench.scaled(8 * MB)
    names = [f"values{number}.yaml" for number in range(times)]
    for shape, item in LISTS.items():
        text = f"image: registry.example/app:1\nitems:\n{repeated(item, size)}"
        for name in names:
            put(bench.scratch / name, text)
        job = f"`plan`, {times * size / MB:g} MB of {shape}"
        yield bench.race(job, Step("stowage", f"stowage plan {' '.join(names)}"))


def listed_version(number: int) -> str:
    chart, version = divmod(number, VERSIONS_OF_A_CHART)
    heading = "" if version else f"  other{chart}:\n"
    return f"""{heading}  - apiVersion: v2
    name: other{chart}
    version: 1.{version}.0
    description: {"words " * 30}
    annotations:
      images: |
        - name: app
          image: registry.example/app:{version}
    keywords: [a, b, c]
    maintainers:
    - name: maintainers
      url: https://charts.example
    digest: {hashlib.sha256(str(number).encode()).hexdigest()}
    urls:
    - other{chart}-1.{version}.0.tgz
"""


def index(bench: Bench, times: int) -> Row:
    """An index has a limit of 512 MiB, so ten times the size is ten repositories."""
    need("helm")
    folder, size = bench.scratch / "large", bench.scaled(57 * MB)
    folder.mkdir()
    entries = repeated(listed_version, size) + package(folder, "shop", "registry.example/app")
    put(folder / "index.yaml", f"apiVersion: v1\nentries:\n{entries}")
    urls = [bench.enter_context(web.publish(folder)) for _ in range(times)]
    wanted = (
        f"  - {{repository: '{url}', name: shop, release: shop{number}}}" for number, url in enumerate(urls)
    )
    bench.write("charts.yaml", "stowage: 1", "charts:", *wanted)
    clear = "rm -rf cache .cache stowage.lock shop-*.tgz"
    return bench.race(
        f"`lock`, {times * size / MB:g} MB of Helm index",
        Step("stowage", "stowage lock charts.yaml --only charts", clear, clear),
        Step("helm pull", "\n".join(f"helm pull shop --repo {url}" for url in urls), clear, clear),
    )


def add_application(top: Path, name: str, number: int) -> None:
    """A base with an overlay for each cluster, applied by Flux or Argo CD. One in three has a release."""
    image = f"registry.example/team/{name}"
    resources = deployment(name, f"{image}:1") + manifest("v1", "Service", name, {"ports": [{"port": 80}]})
    if number % 3 == 0:
        source = {"kind": "HelmRepository", "name": name}
        release = {"chart": {"spec": {"chart": name, "version": "1.0.0", "sourceRef": source}}}
        repository = {"url": f"https://charts.example/{name}"}
        resources += manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", name, repository)
        resources += manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, release)
    put(top / f"apps/{name}/base/resources.yaml", resources)
    put(top / f"apps/{name}/base/kustomization.yaml", "resources: [resources.yaml]\n")
    for cluster in CLUSTERS:
        path = f"apps/{name}/{cluster}"
        change = f"images:\n  - name: {image}\n    newTag: {cluster}\n"
        put(
            top / path / "kustomization.yaml",
            f"resources: [../base]\npatches: [{{path: more.yaml}}]\n{change}",
        )
        put(top / path / "more.yaml", manifest("apps/v1", "Deployment", name, {"replicas": 3}))
        if number % 2:
            deployer = application(name, path)
        else:
            spec = {"path": path, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
            deployer = manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec)
        put(top / f"clusters/{cluster}/{name}.yaml", deployer)


def add_local_chart(top: Path, name: str) -> None:
    for inside, text in chart_files(name, f"registry.example/team/{name}").items():
        put(top / "charts" / name / inside, text)
    put(top / f"clusters/{CLUSTERS[0]}/{name}.yaml", application(name, f"charts/{name}"))


def application(name: str, path: str) -> str:
    source = {"repoURL": "https://git.example/team/fleet", "path": path}
    return manifest("argoproj.io/v1alpha1", "Application", name, {"project": "team", "source": source})


def write_checkout(top: Path, count: int) -> None:
    for cluster in CLUSTERS:
        own = {"url": "https://git.example/team/fleet", "ref": {"branch": "main"}}
        sync = {"path": f"clusters/{cluster}", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
        project = {"sourceRepos": ["https://git.example/team/*", "https://charts.example/*"]}
        objects = [
            manifest("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system", own),
            manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system", sync),
            manifest("argoproj.io/v1alpha1", "AppProject", "team", project),
        ]
        put(top / f"clusters/{cluster}/system.yaml", "".join(objects))
    for number in range(count):
        add_application(top, f"app{number}", number)
        if number % 10 == 0:
            add_local_chart(top, f"tool{number}")


def checkout(bench: Bench, times: int) -> Iterator[Row]:
    need("kustomize", "helm")
    count = bench.scaled(100 * times)
    write_checkout(bench.scratch / "fleet", count)
    job = f"`plan`, a checkout of {count:,} applications"
    yield bench.race(f"{job}, `--no-render`", Step("stowage", "stowage plan fleet --no-render"))
    overlays = " ".join(f"fleet/apps/*/{cluster}" for cluster in CLUSTERS)
    yield from bench.cold_and_warm(
        job,
        Step("stowage", "stowage plan fleet", "rm -rf cache", "rm -r cache"),
        Step("kustomize build", f"ls -d {overlays} | xargs -P {CORES} -n 1 kustomize build"),
    )


def charts(bench: Bench, times: int) -> list[Row]:
    """The peer renders each chart once. Stowage also finds and proves the values that move its image."""
    need("helm")
    held = images.kept(bench, bench.scaled(20 * times), [2 * KB])
    registry, folder = held.publish(bench), bench.scratch / "charts"
    folder.mkdir()
    repositories = {f"shop{number}": f"{registry}/{it['name']}" for number, it in enumerate(held.images)}
    entries = "".join(package(folder, name, repository) for name, repository in repositories.items())
    put(folder / "index.yaml", f"apiVersion: v1\nentries:\n{entries}")
    url = bench.enter_context(web.publish(folder))
    wanted = (f"  - {{repository: '{url}', name: {name}, version: 1.0.0}}" for name in repositories)
    bench.write("stowage.yaml", "stowage: 1", "charts:", *wanted)
    return bench.cold_and_warm(
        f"`lock`, {len(repositories)} charts rendered",
        Step("stowage", "stowage lock stowage.yaml", "rm -rf cache stowage.lock", "rm -r cache"),
        Step("helm template", f"ls charts/*.tgz | xargs -P {CORES} -n 1 helm template"),
    )


def jobs(bench: Bench, times: int) -> Iterator[Row]:
    yield from lists(bench, times)
    yield index(bench, times)
    yield from checkout(bench, times)
    yield from charts(bench, times)


def usual(bench: Bench) -> Iterator[Row]:
    """YAML lists of 8 MB, a Helm index of 57 MB, a checkout of 100 applications, and 20 charts."""
    return jobs(bench, 1)


def tenfold(bench: Bench) -> Iterator[Row]:
    """Ten times as much of each."""
    return jobs(bench, 10)
