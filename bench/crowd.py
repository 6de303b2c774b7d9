"""A ledger unlike the other rows': many tenants taking turns, bodies that are not GitHub's, and a backlog."""

import base64
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from urllib.parse import urlencode

from gateway import API_CLIENTS, Gateway
from payloads import Author, Payload, encode
from system import wait_until

BODIES = 3_000
# One tenant's target takes nothing, so its deliveries stay pending.
WAITING = "tenant-1"


@dataclass(frozen=True)
class Crowd:
    secrets: dict[str, str]

    def payload(self, tenant: str, event: str, body: bytes) -> Payload:
        payload = Payload(event, body, self.secrets[tenant])
        payload.path = f"/webhook/{tenant}"
        return payload

    def payloads(self) -> Iterator[Payload]:
        author = Author(11)
        for number, tenant in zip(range(BODIES), cycle(self.secrets)):
            kind, body = _body(author)
            yield self.payload(tenant, f"{kind}.{number % 97}", body)


def _body(author: Author) -> tuple[str, bytes]:
    """4 KB on average."""
    [kind] = author.choices(["message", "readings", "mail"], [60, 35, 5])
    if kind == "message":
        return kind, urlencode({"from": f"{author.name()}@example.com", "text": author.prose(30)}).encode()
    if kind == "readings":
        return kind, encode([[author.random() for _ in range(8)] for _ in range(author.randint(1, 40))])
    attachment = base64.b64encode(author.randbytes(author.randint(10_000, 70_000))).decode()
    return kind, encode({"subject": author.prose(8), "attachment": attachment})


def _add_tenant(gateway: Gateway, tenant: str) -> str:
    path = f"/v1/tenants/{tenant}"
    gateway.api.put(path, {"quotas": {"rate": "1000000/s"}})
    gateway.api.put(f"{path}/targets/queue", {"kind": "pull"})
    gateway.api.put(f"{path}/routes/all", {"enabled": tenant == WAITING, "targets": ["queue"]})
    gateway.api.post("/v1/tokens", {"name": tenant, "role": "viewer", "tenant": tenant})
    return str(gateway.api.post(f"{path}/secret", {})["secret"])


def gather(gateway: Gateway, tenants: int) -> Crowd:
    names = [f"tenant-{number}" for number in range(tenants)]
    with ThreadPoolExecutor(API_CLIENTS) as clients:
        return Crowd(dict(zip(names, clients.map(partial(_add_tenant, gateway), names), strict=True)))


def fill(gateway: Gateway, bodies: Sequence[Payload], total: int) -> None:
    """A few are sent one by one, since wrk runs for a whole second."""
    if total > len(bodies):
        gateway.fill(bodies, total)
    else:
        for payload in bodies[:total]:
            gateway.deliver(payload, payload.path)

    def is_settled() -> bool:
        return bool(gateway.count("pending") == gateway.api.get(f"/v1/stats?tenant={WAITING}")["deliveries"]["total"])

    wait_until("only the waiting tenant's deliveries are pending", is_settled)
