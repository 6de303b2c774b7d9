"""Every HMAC provider beside GitHub, on the same bodies."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import payloads
from load import Load
from payloads import Payload
from plan import Figures, Plan
from report import Result, faster
from system import LOOPBACK, output_of

# Text, hex and base64 at once, so that it suits any provider.
SECRET = "00112233445566778899aabbccddeeff"
GOAL = 0.8
MOST_BODIES = 200
LEFT_TO_THE_LOAD = ("host", "content-length", "x-github-delivery")


@contextmanager
def _capturing(captured: list[Payload]) -> Iterator[str]:
    """A URL that keeps what is posted to it."""

    class Keeper(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            payload = Payload("", self.rfile.read(int(self.headers["Content-Length"])))
            payload.path = self.path
            payload.headers = {name: value for name, value in self.headers.items() if name not in LEFT_TO_THE_LOAD}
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
        # Where the id is signed the load cannot vary it, so every id is forgotten at once. Only new deliveries count.
        source = {"provider": provider, "secret": SECRET, "public_url": url, "tolerance": "1d", "dedup_window": "1ms"}
        gateway.api.put("/v1/sources/measured", source)
        outcome = Load(requests, plan.sizes.seconds).send(gateway.ingress.port)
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
