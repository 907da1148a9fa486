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
from functools import cached_property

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
Job = Callable[[Share], None]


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

    @cached_property
    def holders(self) -> dict[str, str]:
        """By digest, the one image through which each blob is moved."""
        return {blob["digest"]: image["name"] for image in self.held.images for blob in image["blobs"]}

    def own_blobs(self, image: images.Image) -> list[images.Descriptor]:
        return [blob for blob in image["blobs"] if self.holders[blob["digest"]] == image["name"]]

    def pull(self, share: Share) -> None:
        client = self.connect(self.source)
        for image in share:
            client.ask("GET", f"/v2/{image['name']}/manifests/{images.TAG}")
            for blob in self.own_blobs(image):
                client.ask("GET", f"/v2/{image['name']}/blobs/{blob['digest']}")

    def upload(self, share: Share) -> None:
        client = self.connect(self.destination)
        for image in share:
            for blob in self.own_blobs(image):
                location = client.ask("POST", f"/v2/{image['name']}/blobs/uploads/")
                client.ask("PUT", f"{location}&digest={blob['digest']}", self.held.path(blob).read_bytes())

    def tag(self, share: Share) -> None:
        """Mounts the blobs that were uploaded through other images, and stores the manifests."""
        client = self.connect(self.destination)
        for image in share:
            name = image["name"]
            for digest in (blob["digest"] for blob in image["blobs"]):
                if self.holders[digest] != name:
                    client.ask(
                        "POST", f"/v2/{name}/blobs/uploads/?mount={digest}&from={self.holders[digest]}"
                    )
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

    def once(self, jobs: Sequence[Job], reset: str) -> float:
        self.bench.shell(f"{reset}\nsync -f .")
        size = math.ceil(len(self.held.images) / CLIENTS)
        shares = [self.held.images[start : start + size] for start in range(0, len(self.held.images), size)]
        before = self.bench.server_cpu_seconds()
        with ThreadPoolExecutor(CLIENTS) as clients:
            for job in jobs:
                list(clients.map(job, shares))
        return (self.bench.server_cpu_seconds() - before) / CORES

    def seconds(self, *jobs: Job, reset: str = "") -> float:
        return statistics.median(self.once(jobs, reset) for _ in range(self.bench.runs))


def noted(row: Row, seconds: float) -> Row:
    share = seconds / min(peer.seconds for peer in row.peers)
    return replace(row, note=f"the registries' limit is {figure(seconds)} s, a ratio of {figure(share)}")
