"""An estimate of the least time that a registry needs for a job.

A client makes only the requests that the job cannot do without, and the registry's processor time is divided
among the cores. No signature is looked for, and nothing is asked before it is sent.
"""

import http.client
from collections.abc import Callable

import images
from harness import CORES, BenchError
from servers import Server

MANIFEST = f"{images.OCI}.manifest.v1+json"


class Client:
    def __init__(self, server: Server) -> None:
        self.connection = http.client.HTTPConnection(server.address)

    def ask(self, method: str, path: str, body: bytes | None = None) -> str:
        """Gives the answer's `Location`."""
        self.connection.request(method, path, body, {"Accept": MANIFEST, "Content-Type": MANIFEST})
        answer = self.connection.getresponse()
        answer.read()
        if answer.status >= 300:
            raise BenchError(f"{method} {path} gave {answer.status}")
        return answer.getheader("Location", "")


def pull(client: Client, held: images.ImageSet) -> None:
    seen = set()
    for image in held.images:
        client.ask("GET", f"/v2/{image['name']}/manifests/{images.TAG}")
        for blob in image["blobs"]:
            if blob["digest"] not in seen:
                seen.add(blob["digest"])
                client.ask("GET", f"/v2/{image['name']}/blobs/{blob['digest']}")


def push(client: Client, held: images.ImageSet) -> None:
    holders: dict[str, str] = {}
    for image in held.images:
        name = f"floor/{image['name']}"
        for blob in image["blobs"]:
            digest, uploads = blob["digest"], f"/v2/{name}/blobs/uploads/"
            if digest in holders:
                client.ask("POST", f"{uploads}?mount={digest}&from={holders[digest]}")
            else:
                holders[digest] = name
                client.ask(
                    "PUT", f"{client.ask('POST', uploads)}&digest={digest}", held.path(blob).read_bytes()
                )
        client.ask("PUT", f"/v2/{name}/manifests/{images.TAG}", held.path(image["manifest"]).read_bytes())


def seconds(server: Server, job: Callable[[Client, images.ImageSet], None], held: images.ImageSet) -> float:
    before = server.cpu_seconds()
    job(Client(server), held)
    return (server.cpu_seconds() - before) / CORES
