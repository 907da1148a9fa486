"""A registry, a Python index and a model hub, behind a link with long round trips."""

import contextlib
import hashlib
import http.server
import json
import threading
import time
import urllib.parse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import images
from web import Listener

COMMIT = "1" * 40
LFS_FROM = 1 << 20
ROUND_TRIP = 0.05


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    sha256: str
    git_id: str

    @staticmethod
    def of(path: Path) -> "File":
        size = path.stat().st_size
        with path.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        # For a large file, git holds only a pointer.
        kept = path.read_bytes() if size < LFS_FROM else sha256.encode()
        return File(path, size, sha256, hashlib.sha1(b"blob %d\0%b" % (len(kept), kept)).hexdigest())


@dataclass(frozen=True)
class Route:
    body: bytes | File
    headers: Mapping[str, str]


def registry_routes(held: images.ImageSet) -> dict[str, Route]:
    routes = {"/v2/": Route(b"{}", {"Content-Type": "application/json"})}
    for image in held.images:
        base, manifest = f"/v2/{image['name']}", image["manifest"]
        headers = {"Content-Type": manifest["mediaType"], "Docker-Content-Digest": manifest["digest"]}
        for reference in (images.TAG, manifest["digest"]):
            routes[f"{base}/manifests/{reference}"] = Route(held.path(manifest).read_bytes(), headers)
        routes[f"{base}/tags/list"] = Route(json.dumps({"tags": [images.TAG]}).encode(), {})
        for blob in image["blobs"]:
            file = File(held.path(blob), blob["size"], blob["digest"].removeprefix("sha256:"), "")
            routes[f"{base}/blobs/{blob['digest']}"] = Route(file, {})
    return routes


def index_routes(wheels: Path) -> dict[str, Route]:
    """The simple index at /simple, in HTML."""
    routes, pages = {}, dict[str, str]()
    for file in map(File.of, sorted(wheels.iterdir())):
        name = file.path.name
        project = name.split("-")[0].lower().replace("_", "-").replace(".", "-")
        pages[project] = f'{pages.get(project, "")}<a href="/files/{name}#sha256={file.sha256}">{name}</a>\n'
        routes[f"/files/{name}"] = Route(file, {"ETag": f'"{file.sha256}"'})
    for project, page in pages.items():
        routes[f"/simple/{project}/"] = Route(page.encode(), {"Content-Type": "text/html"})
    return routes


def model_routes(name: str, folder: Path) -> dict[str, Route]:
    """One model, whose `main` holds the folder's files."""
    files = {str(path.relative_to(folder)): File.of(path) for path in folder.rglob("*") if path.is_file()}
    about = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}
    tree = []
    routes = {}
    for path, file in files.items():
        is_large = file.size >= LFS_FROM
        lfs = {"lfs": {"oid": file.sha256, "size": file.size, "pointerSize": 130}} if is_large else {}
        tree.append({"type": "file", "path": path, "size": file.size, "oid": file.git_id, **lfs})
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{file.sha256 if is_large else file.git_id}"'}
        for revision in ("main", COMMIT):
            routes[f"/{name}/resolve/{revision}/{path}"] = Route(file, headers)
    for revision in ("main", COMMIT):
        for route, answer in (("revision", about), ("tree", tree)):
            body = json.dumps(answer).encode()
            routes[f"/api/models/{name}/{route}/{revision}"] = Route(
                body, {"Content-Type": "application/json"}
            )
    return routes


@contextlib.contextmanager
def serve(routes: Mapping[str, Route], window: int | None = None) -> Iterator[str]:
    """Gives the server's URL. Each connection and each request waits one round trip.

    With a `window`, a connection carries that many bytes in each round trip, and no more.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_: object, **__: object) -> None:
            """Keeps requests out of the report."""

        def handle(self) -> None:
            time.sleep(ROUND_TRIP)
            # A client hangs up on a large file to ask for it in ranges.
            with contextlib.suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            time.sleep(ROUND_TRIP)
            route = routes.get(urllib.parse.unquote(self.path.partition("?")[0]))
            if route is None:
                # `send_error` would hang up, which no real server does.
                self.send_response(404)
                self.send_header("Content-Length", "0")
                self.end_headers()
                return
            size = route.body.size if isinstance(route.body, File) else len(route.body)
            first, dash, last = self.headers.get("Range", "").removeprefix("bytes=").partition("-")
            start, end = int(first or 0), int(last) + 1 if first and last else size
            if dash and not first:
                start = max(0, size - int(last))
            self.send_response(206 if dash else 200)
            if dash:
                self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
            for name, value in {
                **route.headers,
                "Content-Length": str(end - start),
                "Accept-Ranges": "bytes",
            }.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "HEAD" or start == end:
                return
            if isinstance(route.body, File):
                with route.body.path.open("rb") as content:
                    step = window or end
                    for offset in range(start, end, step):
                        time.sleep(ROUND_TRIP if offset > start else 0)
                        self.connection.sendfile(content, offset, min(step, end - offset))
            else:
                self.wfile.write(route.body[start:end])

        do_HEAD = do_GET

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()
