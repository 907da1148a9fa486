"""Python packages and models, on a link with 50 ms round trips."""

from collections.abc import Iterator
from pathlib import Path

import distant
from harness import Bench, Row, Step, need, run

PROJECT = ["jupyterlab", "ansible-core", "pandas", "fastapi[standard]", "netaddr", "jmespath", "sqlalchemy"]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SHARDS = 8


def bundling(document: str, flags: str) -> Step:
    script = f"stowage bundle {document} -o out.tar.zst {flags}"
    return Step("stowage", script, "rm -rf cache out out.tar.zst", "rm -r cache", "out.tar.zst")


def python(bench: Bench) -> Iterator[Row]:
    """The real wheels of a project with JupyterLab, Ansible, pandas and FastAPI."""
    need("pip", "uv")
    wheels = bench.kept(
        "wheels", lambda folder: run("pip", "download", "--only-binary=:all:", "-d", folder, *PROJECT)
    )
    index = f"{bench.enter_context(distant.serve(distant.index_routes(wheels)))}/simple"
    version = run("python3", "-c", "import platform; print(platform.python_version())").strip()
    bench.write(
        "pyproject.toml",
        f"[project]\nname = 'tools'\nversion = '1'\nrequires-python = '=={version}'",
        f"dependencies = {PROJECT}",
        "[tool.uv]\nenvironments = [\"sys_platform == 'linux' and implementation_name == 'cpython'\"]",
    )
    bench.shell(f"uv export --default-index {index} -o requirements.txt")
    job = f"{len(list(wheels.iterdir()))} wheels"
    clear = "rm -rf peer .venv .cache"
    flags = f"--index-url {index} -r requirements.txt"
    yield bench.race(
        f"{job}, requirements.txt",
        bundling("requirements.txt", f"--python-index {index}"),
        Step("pip download", f"pip download --disable-pip-version-check -d peer {flags}", clear, clear),
        Step("uv pip install", f"uv pip install --target peer {flags}", clear, clear),
    )
    yield bench.race(
        f"{job}, uv.lock", bundling("uv.lock", ""), Step("uv sync", "uv sync --frozen", clear, clear)
    )


def model(bench: Bench) -> Iterator[Row]:
    """A real model of 91 MB."""
    need("hf")

    def download(folder: Path) -> None:
        include = [
            word for glob in ("*.json", "*.txt", "*.md", "model.safetensors") for word in ("--include", glob)
        ]
        run("hf", "download", MODEL, "--local-dir", folder, *include)
        run("rm", "-r", folder / ".cache")

    hub = bench.enter_context(
        distant.serve(distant.model_routes(MODEL, bench.kept("model", download)))
    )
    bench.write("stowage.yaml", "stowage: 1", f"models: [{{name: {MODEL}}}]")
    clear = "rm -rf .cache"
    peer = Step("hf download", f"HF_ENDPOINT={hub} HF_HUB_DISABLE_XET=1 hf download {MODEL}", clear, clear)
    yield bench.race("one model", bundling("stowage.yaml", f"--model-endpoint {hub}"), peer)


def large_model(bench: Bench) -> Iterator[Row]:
    """A generated model of 20 GB, for its memory. It needs that much disk."""
    folder = bench.scratch / "large"
    folder.mkdir()
    for shard in range(SHARDS):
        with (folder / f"model-{shard}.safetensors").open("wb") as file:
            file.write(b"shard %d" % shard)
            file.truncate(bench.scaled(20_000_000_000 // SHARDS))
    hub = bench.enter_context(distant.serve(distant.model_routes("org/large", folder)))
    bench.write("stowage.yaml", "stowage: 1", "models: [{name: org/large}]")
    yield bench.race(
        f"a model of {20 * bench.scale:g} GB", bundling("stowage.yaml", f"--model-endpoint {hub}")
    )
