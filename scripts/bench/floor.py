"""The registries' own limit: the least time in which they could do their part of a job.

Clients make only the requests that the job cannot do without, and the registries' processor time is divided
among the cores. No signature is looked for, and nothing is asked before it is sent.
"""

import http.client
import math
import ssl
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import images
from harness import CORES, Bench, BenchError, Row
from report import figure

CLIENTS = 12
MANIFEST = f"{images.OCI}.manifest.v1+json"


class Client:
    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self.connection = connection

    def ask(self, method: str, path: str, body: bytes | None = None) -> str:
        """Gives the answer's `Location`."""
        self.connection.request(method, path, body, {"Accept": MANIFEST, "Content-Type": MANIFEST})
        answer = self.connection.getresponse()
        answer.read()
        if answer.status >= 300:
            raise BenchError(f"{method} {path} gave {answer.status}")
        return answer.getheader("Location", "")


Share = Sequence[images.Image]


@dataclass(frozen=True)
class Floor:
    bench: Bench
    held: images.ImageSet
    source: str
    destination: str
    tls: bool

    def connect(self, address: str) -> Client:
        if not self.tls:
            return Client(http.client.HTTPConnection(address))
        trust = ssl.create_default_context(cafile=self.bench.scratch / "ca.pem")
        # The authority is made for one run, and has no key usage.
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return Client(http.client.HTTPSConnection(address, context=trust))

    def pull(self, share: Share) -> None:
        client, seen = self.connect(self.source), set()
        for image in share:
            client.ask("GET", f"/v2/{image['name']}/manifests/{images.TAG}")
            for blob in image["blobs"]:
                if blob["digest"] not in seen:
                    seen.add(blob["digest"])
                    client.ask("GET", f"/v2/{image['name']}/blobs/{blob['digest']}")

    def push(self, share: Share) -> None:
        client = self.connect(self.destination)
        holders: dict[str, str] = {}
        for image in share:
            name = image["name"]
            for blob in image["blobs"]:
                digest, uploads = blob["digest"], f"/v2/{name}/blobs/uploads/"
                if digest in holders:
                    client.ask("POST", f"{uploads}?mount={digest}&from={holders[digest]}")
                else:
                    holders[digest] = name
                    location = client.ask("POST", uploads)
                    client.ask("PUT", f"{location}&digest={digest}", self.held.path(blob).read_bytes())
            manifest = self.held.path(image["manifest"]).read_bytes()
            client.ask("PUT", f"/v2/{name}/manifests/{images.TAG}", manifest)

    def check(self, share: Share) -> None:
        """Compares the tags, and makes sure that the destination still has each blob."""
        source, destination = self.connect(self.source), self.connect(self.destination)
        for image in share:
            for client in (source, destination):
                client.ask("HEAD", f"/v2/{image['name']}/manifests/{images.TAG}")
            for blob in image["blobs"]:
                destination.ask("HEAD", f"/v2/{image['name']}/blobs/{blob['digest']}")

    def once(self, job: Callable[[Share], None], reset: str) -> float:
        self.bench.shell(f"{reset}\nsync -f .")
        size = math.ceil(len(self.held.images) / CLIENTS)
        shares = [self.held.images[start : start + size] for start in range(0, len(self.held.images), size)]
        before = self.bench.server_cpu_seconds()
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(job, shares))
        return (self.bench.server_cpu_seconds() - before) / CORES

    def seconds(self, job: Callable[[Share], None], reset: str = "") -> float:
        return statistics.median(self.once(job, reset) for _ in range(self.bench.runs))


def noted(row: Row, seconds: float) -> Row:
    share = seconds / min(peer.seconds for peer in row.peers)
    return replace(row, note=f"the registries' limit is {figure(seconds)} s, a ratio of {figure(share)}")
