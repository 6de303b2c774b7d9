"""Senders and a reader at a steady pace. Each answer must be the right one, unless a kill cut it off."""

import itertools
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from http.client import HTTPException
from typing import TypeVar

import payloads
from client import Client
from gateway import ADMIN_TOKEN
from payloads import Payload
from soaking.crew import Crew
from soaking.subject import Subject
from system import require

SENDERS = 8
KINDS = {"new": 85, "recent duplicate": 5, "old duplicate": 3, "forged": 5, "misdirected": 2}
RECENT = 50
# The share of requests that end their connection.
CLOSING = 0.02
BETWEEN_READS_SECONDS = 0.2
QUERIES = ("/metrics", "/v1/deliveries?status=pending", "/v1/deliveries?event_type=push", "/v1/rejections")

Answer = TypeVar("Answer")


def payload_of(external_id: str) -> Payload:
    return payloads.varied()[int(external_id) % payloads.VARIETY]


class Traffic:
    def __init__(self, subject: Subject, rate: int, seed: int) -> None:
        self._subject, self._interval, self._dice = subject, SENDERS / rate, random.Random(seed)
        self._numbers, self._lock, self._own = itertools.count(), threading.Lock(), threading.local()
        # The sender's id and ours, in the order of their acknowledgement.
        self.acknowledged: list[tuple[str, str]] = []
        self.answers: Counter[str] = Counter()
        payloads.varied()

    def start(self, crew: Crew) -> None:
        for _ in range(SENDERS):
            crew.repeat(self._send_one, 0)
        crew.repeat(self._read, BETWEEN_READS_SECONDS)

    def _count(self, answer: str) -> None:
        with self._lock:
            self.answers[answer] += 1

    def _insist(self, port: int, exchange: Callable[[Client], Answer]) -> tuple[Answer, bool]:
        """Repeats an exchange that a kill cuts off, and says whether it had to. A thread keeps to one port."""
        for attempt in itertools.count():
            life = self._subject.life()
            if getattr(self._own, "life", None) != life:
                self._own.life, self._own.client = life, Client(port)
            try:
                return exchange(self._own.client), attempt > 0
            except (OSError, HTTPException):
                if self._subject.life() == life:
                    raise
                self._count("lost")
        raise AssertionError("the attempts do not run out")

    def _post(self, external_id: str, path: str = "/webhook", **changes: str) -> tuple[int, str, bool]:
        payload = payload_of(external_id)
        headers = {"X-GitHub-Delivery": external_id, **payload.headers, **changes}
        if self._dice.random() < CLOSING:
            headers["Connection"] = "close"

        def exchange(client: Client) -> tuple[int, str]:
            response = client.open("POST", path, payload.body, **headers)
            response.read()
            return response.status, response.getheader("Hookledger-Id", "")

        (status, own_id), was_repeated = self._insist(self._subject.ingress.port, exchange)
        self._count({200: "duplicate", 202: "new"}.get(status, "refused"))
        return status, own_id, was_repeated

    def _send_one(self) -> None:
        due = time.monotonic() + self._dice.uniform(0, 2 * self._interval)
        [kind] = self._dice.choices(list(KINDS), list(KINDS.values())) if self.acknowledged else ["new"]
        if kind.endswith("duplicate"):
            among = self.acknowledged[-RECENT:] if kind == "recent duplicate" else self.acknowledged
            external_id, first = self._dice.choice(among)
            status, own_id, _ = self._post(external_id)
            is_right = (status, own_id) == (200, first)
        else:
            external_id = str(next(self._numbers))
            if kind == "new":
                status, own_id, was_repeated = self._post(external_id)
                is_right = status == 202 or (status == 200 and was_repeated)
                self.acknowledged.append((external_id, own_id))
            elif kind == "forged":
                status, *_ = self._post(external_id, "/webhook", **{"X-Hub-Signature-256": "sha256=" + "0" * 64})
                is_right = status == 401
            else:
                status, *_ = self._post(external_id, f"/webhook/none-{external_id}")
                is_right = status == 404
        require(is_right, f"the {kind} request {external_id} got the wrong answer, with status {status}")
        time.sleep(max(due - time.monotonic(), 0))

    def _get(self, path: str) -> tuple[int, bytes]:
        def exchange(client: Client) -> tuple[int, bytes]:
            response = client.open("GET", path, Authorization=f"Bearer {ADMIN_TOKEN}")
            return response.status, response.read()

        return self._insist(self._subject.api.port, exchange)[0]

    def _read(self) -> None:
        least = len(self.acknowledged)
        counts = json.loads(self._get("/v1/stats")[1])["deliveries"]
        total = counts.pop("total")
        require(least <= total == sum(counts.values()), f"{least} acknowledged, {total} in all, but {counts}")
        query = self._dice.choice(QUERIES)
        require(self._get(query)[0] == 200, f"{query} failed")
        if least:
            external_id, own_id = self._dice.choice(self._dice.choice([self.acknowledged[-RECENT:], self.acknowledged]))
            status, body = self._get(f"/v1/deliveries/{own_id}/payload")
            require(status == 410 or body == payload_of(external_id).body, f"{own_id} reads as {status} {body[:200]!r}")
