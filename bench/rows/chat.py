"""Chat targets, against a stand-in for Slack on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import payloads
from gateway import Gateway
from payloads import Payload
from plan import Plan
from report import Result, at_most
from sink import DEFAULT_TENANT, connect
from system import LOOPBACK, require, seconds_for

LARGE_BYTES = 25_000_000


@contextmanager
def _slack() -> Iterator[tuple[dict[str, object], list[int]]]:
    """A target's settings, and the size of each message that it has been sent."""
    sizes: list[int] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            sizes.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"kind": "slack", "url": f"http://{LOOPBACK}:{server.server_port}/hook", "allow_private": True}, sizes
        finally:
            server.shutdown()


def _seconds_to_post(gateway: Gateway, bodies: list[Payload]) -> float:
    """The deliveries are stored first, so that the clock runs only for opening, rendering and sending them."""
    target, before = f"{DEFAULT_TENANT}/targets/chat", gateway.count()
    gateway.api.post(f"{target}/pause", {})
    for body in bodies:
        gateway.deliver(body)

    def post() -> None:
        gateway.api.post(f"{target}/resume", {})
        gateway.settle(before + len(bodies))

    return seconds_for(post)


def messages(plan: Plan) -> Iterator[Result]:
    """time to make a chat message, of an ordinary payload and of a huge one"""
    ordinary = list(payloads.varied())
    huge = Payload("issues", json.dumps({"action": "opened", "issue": {"body": "*" * LARGE_BYTES}}).encode())
    with _slack() as (target, sizes), plan.empty_gateway() as gateway:
        connect(gateway, "chat", target)
        each_ms = 1000 * _seconds_to_post(gateway, ordinary) / len(ordinary)
        huge_ms = 1000 * _seconds_to_post(gateway, [huge])
        peak_mib = gateway.peak_mib()
        require(len(sizes) == len(ordinary) + 1, f"{len(ordinary) + 1} deliveries made {len(sizes)} messages")
    yield at_most("A chat message, one at a time", 2, each_ms, "ms")
    yield at_most("A chat message of a 25 MB payload", 1000, huge_ms, "ms")
    yield at_most("A chat message of a 25 MB payload: peak memory", 250, peak_mib, "MiB")
