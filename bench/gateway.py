"""A hookledger on loopback with its defaults, driven from outside."""

import json
import math
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from client import Client
from load import CONNECTIONS, Load, Outcome
from payloads import SECRET, Payload
from system import LOOPBACK, Child, Environment, output_of, require, seconds_for, unused_ports, wait_until

ADMIN_TOKEN = "the-benchmarks-admin-token-which-guards-nothing"
LONGEST_BURST_SECONDS = 5
API_CLIENTS = 8


@dataclass(frozen=True)
class Throughput:
    outcome: Outcome
    per_second: float


class Gateway:
    def __init__(self, binary: Path, home: Path, environment: Environment) -> None:
        self.binary, self.home = binary, home
        self._ports = unused_ports(2)
        ingress, admin = (f"{LOOPBACK}:{port}" for port in self._ports)
        self.environment = {
            "PATH": os.environ["PATH"],
            "GITHUB_WEBHOOK_SECRET": SECRET,
            "HOOKLEDGER_ADMIN_TOKEN": ADMIN_TOKEN,
            "HOOKLEDGER_INGRESS": ingress,
            "HOOKLEDGER_ADMIN": admin,
            "HOOKLEDGER_URL": f"http://{admin}",
            "HOOKLEDGER_DRAIN_DELAY": "0s",
            **environment,
        }
        self._life = ExitStack()

    def start(self) -> None:
        self.ingress = Client(self._ports[0])
        self.api = Client(
            self._ports[1], {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": "application/json"}
        )
        self._server = self._life.enter_context(Child([self.binary, "serve"], cwd=self.home, env=self.environment))
        self._server.wait_until_ready(lambda: self.ingress.status("GET", "/readyz") == 200)

    def stop(self) -> None:
        self._server.process.terminate()
        self._server.finish()
        self.kill()

    def kill(self) -> None:
        self._life.close()

    def command(self, *arguments: str) -> str:
        return output_of([self.binary, *arguments], cwd=self.home, env=self.environment)

    def peak_mib(self) -> float:
        return self._server.memory_mib("VmHWM")

    def resident_mib(self) -> float:
        return self._server.memory_mib("VmRSS")

    def disk_bytes(self) -> int:
        return sum(file.stat().st_blocks for file in (self.home / "hookledger-data").rglob("*")) * 512

    def stats(self) -> Any:
        return self.api.get("/v1/stats")

    def count(self, status: str = "total") -> int:
        return int(self.stats()["deliveries"][status])

    def deliver(self, payload: Payload, path: str = "/webhook") -> str:
        headers = {"X-GitHub-Delivery": str(uuid.uuid4()), **payload.headers}
        return str(json.loads(self.ingress.fetch("POST", path, payload.body, **headers))["id"])

    def settle(self, acknowledged: int) -> int:
        """Waits until nothing is pending, checks that all went well, and returns how many deliveries there are."""
        counts: dict[str, int] = {}

        def is_settled() -> bool:
            counts.update(self.stats()["deliveries"])
            return counts["pending"] == 0

        wait_until("nothing is pending", is_settled)
        require(counts["processed"] == counts["total"] >= acknowledged, f"{acknowledged} acknowledged, but {counts}")
        return counts["total"]

    def throughput(self, load: Load) -> Throughput:
        """Deliveries accepted and processed: the clock runs on until nothing is pending."""
        before = self.count()
        outcome = load.send(self.ingress.port)
        catching_up = seconds_for(lambda: self.settle(before + outcome.answered))
        return Throughput(outcome, outcome.answered / (outcome.seconds + catching_up))

    def filling(self, payloads: Sequence[Payload], total: int) -> Iterator[int]:
        """Sends bursts until the ledger holds `total`, or a few more, and yields its size after each."""
        stored, seconds = self.count(), 1
        while stored < total:
            began = time.monotonic()
            burst = Load(payloads, seconds, limit=total - stored + CONNECTIONS).send(self.ingress.port)
            acknowledged, stored = stored + burst.answered, self.count()
            require(stored >= acknowledged, f"{acknowledged} acknowledged, but {stored} stored")
            seconds_left = (total - stored) * (time.monotonic() - began) / burst.answered
            seconds = min(math.ceil(seconds_left), LONGEST_BURST_SECONDS)
            yield stored

    def fill(self, payloads: Sequence[Payload], total: int) -> int:
        return max(self.filling(payloads, total), default=total)


@contextmanager
def serving(binary: Path, home: Path, environment: Environment) -> Iterator[Gateway]:
    gateway = Gateway(binary, home, environment)
    try:
        gateway.start()
        yield gateway
    finally:
        gateway.kill()
