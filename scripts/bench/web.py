"""A web server for an apt archive's files and for git's own `http-backend`."""

import contextlib
import http.client
import http.server
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object, **__: object) -> None:
        """Keeps requests out of the report."""

    def copyfile(self, source: Any, _: object) -> None:
        self.connection.sendfile(source)

    def handle(self) -> None:
        """A client that asked for a range hangs up when it sees that this server sends the whole file."""
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        if ".git/" in self.path:
            self.do_POST()
        else:
            super().do_GET()

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        with tempfile.TemporaryFile() as request:
            request.write(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            request.seek(0)
            backend = subprocess.Popen(
                ["git", "http-backend"], env=variables, stdin=request, stdout=subprocess.PIPE
            )
        with backend:
            reply: Any = backend.stdout
            headers = http.client.parse_headers(reply)
            self.send_response(int(headers.get("Status", "200").split()[0]))
            self.send_header("Content-Type", headers.get("Content-Type", "text/plain"))
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            while chunk := reply.read1(1 << 20):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")


class Listener(http.server.ThreadingHTTPServer):
    # The default of five drops connections that arrive together, and each then waits a second.
    request_queue_size = 256


@contextlib.contextmanager
def publish(folder: Path) -> Iterator[str]:
    """Gives the folder's URL."""
    with Listener(("127.0.0.1", 0), partial(Handler, directory=str(folder))) as listener:
        threading.Thread(target=listener.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()
