"""A target that fails, hangs up, dawdles and goes down, and remembers what it has taken."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sink import target_at
from soaking.traffic import payload_of
from system import LOOPBACK

FATES = {"takes": 950, "fails": 30, "hangs up": 10, "takes and hangs up": 5, "dawdles": 5}
DAWDLE_SECONDS = 0.2
LONGEST_OUTAGE_SECONDS = 1.5


class FlakyTarget(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, seed: int) -> None:
        super().__init__((LOOPBACK, 0), Handler)
        self.settings = {**target_at(self.server_port), "retry": ["200ms"] * 100}
        # Our id by the sender's.
        self.taken: dict[str, str] = {}
        self.wrong: list[str] = []
        self.failures = self.repeats = 0
        self._dice, self._down_until, self._lock = random.Random(seed), 0.0, threading.Lock()

    def go_down(self) -> None:
        self._down_until = time.monotonic() + self._dice.uniform(0, LONGEST_OUTAGE_SECONDS)

    def judge(self, external_id: str, own_id: str, body: bytes) -> str:
        with self._lock:
            [fate] = self._dice.choices(list(FATES), list(FATES.values()))
            if time.monotonic() < self._down_until:
                fate = "fails"
            if body != payload_of(external_id).body or self.taken.get(external_id, own_id) != own_id:
                self.wrong.append(external_id)
            if fate in ("fails", "hangs up"):
                self.failures += 1
            else:
                self.repeats += external_id in self.taken
                self.taken[external_id] = own_id
            return fate


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: FlakyTarget

    def handle(self) -> None:
        # The gateway may be killed at any moment.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", -1))
        body = self.rfile.read(max(length, 0))
        if len(body) != length or not body:
            self.close_connection = True
            return
        fate = self.server.judge(self.headers["Hookledger-External-Id"], self.headers["webhook-id"], body)
        if fate == "dawdles":
            time.sleep(DAWDLE_SECONDS)
        self.close_connection = fate.endswith("hangs up")
        if not self.close_connection:
            self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % (503 if fate == "fails" else 200))


@contextmanager
def flaky_target(seed: int) -> Iterator[FlakyTarget]:
    with FlakyTarget(seed) as target:
        threading.Thread(target=target.serve_forever).start()
        try:
            yield target
        finally:
            target.shutdown()
