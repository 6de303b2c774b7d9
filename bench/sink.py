"""Somewhere to forward to."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager

from client import Client
from gateway import Gateway
from system import BENCH, LOOPBACK, Child, require, unused_ports

SIGNING_SECRET = "whsec_" + base64.b64encode(b"the benchmark's signing secret").decode()
DEFAULT_TENANT = "/v1/tenants/default"


def target_at(port: int) -> dict[str, object]:
    return {"url": f"http://{LOOPBACK}:{port}/hooks", "allow_private": True, "secret": SIGNING_SECRET}


def connect(gateway: Gateway, name: str, target: dict[str, object], **route: object) -> None:
    """Gives the default tenant a target, and a route to it."""
    gateway.api.put(f"{DEFAULT_TENANT}/targets/{name}", target)
    gateway.api.put(f"{DEFAULT_TENANT}/routes/{name}", {"targets": [name], **route})


class Sink:
    def __init__(self, port: int) -> None:
        self._client = Client(port)
        self.target = target_at(port)

    def wait_for(self, count: int) -> int:
        return int(self._client.get(f"/{count}"))

    def must_have(self, count: int) -> None:
        received = self.wait_for(0)
        require(received >= count, f"{count} deliveries were processed, but the target has {received}")


@contextmanager
def listening() -> Iterator[Sink]:
    [port] = unused_ports(1)
    with Child(["node", BENCH / "sink.js", str(port)]) as node:
        sink = Sink(port)
        node.wait_until_ready(lambda: sink.wait_for(0) == 0)
        yield sink
