"""Load from wrk. Every run is bounded in both time and count."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from payloads import Payload
from system import BENCH, LOOPBACK, Child, require, temporary_folder

CONNECTIONS = 64
BEYOND_ANY_RATE = 1_000_000


@dataclass(frozen=True)
class Outcome:
    answered: int
    refused: int
    broken: int
    seconds: float
    fastest_ms: float
    p50_ms: float
    p99_ms: float


class Running:
    def __init__(self, wrk: Child) -> None:
        self._wrk = wrk

    def has_ended(self) -> bool:
        return self._wrk.process.poll() is not None

    def _outcome(self) -> Outcome:
        outcome = Outcome(**json.loads(self._wrk.finish().splitlines()[-1]))
        require(outcome.answered, "no request was answered")
        require(not outcome.broken, f"{outcome.broken} requests broke off or timed out")
        return outcome

    def accepted(self) -> Outcome:
        outcome = self._outcome()
        require(not outcome.refused, f"{outcome.refused} of {outcome.answered} requests were refused")
        return outcome

    def refused(self) -> Outcome:
        outcome = self._outcome()
        require(outcome.refused == outcome.answered, "requests were accepted that should not have been")
        return outcome


def _prepared(payload: Payload) -> bytes:
    headers = {"Host": LOOPBACK, "Content-Length": len(payload.body), "X-GitHub-Delivery": "{id}", **payload.headers}
    lines = [f"POST {payload.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode() + payload.body + b"\0"


@dataclass(frozen=True)
class Load:
    payloads: Sequence[Payload]
    seconds: int
    connections: int = CONNECTIONS
    limit: int | None = None
    repeats_ids: bool = False

    @contextmanager
    def started(self, port: int) -> Iterator[Running]:
        with temporary_folder() as folder:
            requests = folder / "requests"
            requests.write_bytes(b"".join(map(_prepared, self.payloads)))
            options = ["--threads=1", f"--connections={self.connections}", f"--duration={self.seconds}", "--timeout=30"]
            limit = self.limit or self.seconds * BEYOND_ANY_RATE
            arguments = [str(requests), secrets.token_hex(6), str(limit), "repeated" if self.repeats_ids else "fresh"]
            script = f"--script={BENCH / 'load.lua'}"
            with Child(["wrk", *options, script, f"http://{LOOPBACK}:{port}", "--", *arguments]) as wrk:
                yield Running(wrk)

    def send(self, port: int) -> Outcome:
        with self.started(port) as running:
            return running.accepted()
