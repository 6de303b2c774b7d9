"""Every HMAC provider beside GitHub, on the same bodies."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import payloads
from load import CONNECTIONS, Load
from payloads import Payload
from plan import Figures, Plan
from report import Result, faster
from system import LOOPBACK, output_of

# Text, hex and base64 at once, so that it suits any provider.
SECRET = "00112233445566778899aabbccddeeff"
GOAL = 0.8
MOST_BODIES = 200
# Requests in flight must differ, or they would be duplicates of each other.
BODIES_PER_CONNECTION = 3


@contextmanager
def _capturing(captured: list[Payload]) -> Iterator[str]:
    """A URL that keeps what is posted to it."""

    class Keeper(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            payload = Payload("", self.rfile.read(int(self.headers["Content-Length"])))
            payload.path = self.path
            own = {name.title().replace("Github", "GitHub"): value for name, value in self.headers.items()}
            payload.headers = {"X-GitHub-Delivery": "", **own, "X-Load": "{id}"}
            captured.append(payload)
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer((LOOPBACK, 0), Keeper) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/webhook/measured"
        finally:
            server.shutdown()


def _signed(plan: Plan, provider: str) -> tuple[str, list[Payload]]:
    """The URL that they are signed for, and requests as `hookledger send` makes them."""
    captured: list[Payload] = []
    file = plan.scratch / "body.json"
    with _capturing(captured) as url:
        for payload in payloads.varied()[: min(plan.sizes.samples, MOST_BODIES)]:
            file.write_bytes(payload.body)
            output_of([plan.binary, "send", url, "--provider", provider, "--secret", SECRET, "--file", file])
    return url, captured


def _rate(plan: Plan, provider: str, url: str, requests: Sequence[Payload]) -> Figures:
    with plan.empty_gateway() as gateway:
        # The load cannot vary a signed id, so all ids repeat, GitHub's too, and are forgotten at once.
        source = {"provider": provider, "secret": SECRET, "public_url": url, "tolerance": "1d", "dedup_window": "1ms"}
        gateway.api.put("/v1/sources/measured", source)
        connections = min(CONNECTIONS, len(requests) // BODIES_PER_CONNECTION)
        outcome = Load(requests, plan.sizes.seconds, connections).send(gateway.ingress.port)
        return {"rate": gateway.count() / outcome.seconds}


def rates(plan: Plan) -> Iterator[Result]:
    """each HMAC provider's rate against GitHub's"""
    listed = json.loads(output_of([plan.binary, "providers", "--json"]))
    signed = [row for row in listed if row["trust_mode"] == "signed" and row["verify_detail"].startswith("hmac")]
    names = [row["name"] for row in signed if row["proof"] and row["name"] != "github"]
    names = ["github", *names[: plan.sizes.providers]]
    github, *others = plan.alternate(*(partial(_rate, plan, name, *_signed(plan, name)) for name in names))
    for name, figures in zip(names[1:], others, strict=True):
        yield faster(f"Accepted as `{name}`, GitHub-like bodies", GOAL, figures["rate"], github["rate"], "as `github`")
