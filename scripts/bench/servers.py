"""Registries and `stowage serve`, as processes on free loopback ports."""

import contextlib
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, BenchError, need

START_SECONDS = 60


@dataclass(frozen=True)
class Server:
    tool: str
    address: str
    pid: int
    started: float

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(bench: Bench, port: int, *command: str) -> Iterator[Server]:
    log = bench.scratch / f"server-{port}.log"
    with log.open("w") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=bench.scratch, env=bench.environment, stdout=output, stderr=output
        )
    try:
        while not listening(port):
            if process.poll() is not None or time.perf_counter() > started + START_SECONDS:
                raise BenchError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.001)
        server = Server(command[0], f"127.0.0.1:{port}", process.pid, started)
        bench.server_clocks.append(server.cpu_seconds)
        yield server
        bench.server_clocks.remove(server.cpu_seconds)
    finally:
        process.terminate()
        process.wait()


def registry(
    bench: Bench, storage: Path, *, tls: bool = False, cached: bool = True
) -> contextlib.AbstractContextManager[Server]:
    """`tls` uses server.pem and server.key. One that is emptied while it runs must not be `cached`."""
    need("docker-registry")
    port = free_port()
    secure = {"tls": {"certificate": "server.pem", "key": "server.key"}} if tls else {}
    cache = {"cache": {"blobdescriptor": "inmemory"}} if cached else {}
    settings = {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(storage)}, **cache},
        "http": {"addr": f"127.0.0.1:{port}", **secure},
    }
    bench.write(f"registry-{port}.yml", json.dumps(settings))
    return running(bench, port, "docker-registry", "serve", f"registry-{port}.yml")


def serve(bench: Bench) -> contextlib.AbstractContextManager[Server]:
    """Serves out.tar.zst."""
    port = free_port()
    return running(bench, port, "stowage", "serve", "out.tar.zst", "--listen", f"127.0.0.1:{port}")
