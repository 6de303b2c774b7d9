"""Each feature through each interface, on each store, with a small ledger and a large one."""

import json
import subprocess
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from statistics import median

import crowd
import payloads
import stores
from crowd import WAITING, Crowd
from gateway import ADMIN_TOKEN, Gateway
from plan import Plan
from report import Comparison, amount
from rows import mcp
from system import Environment, output_of, require, seconds_for

SMALL_TENANTS, SMALL_DELIVERIES = 5, 100
HISTORIES = 5
DELIVERIES_PER_TENANT = 100
TENANT = "tenant-0"
REPEATS_PER_ROUND = 2

Work = dict[str, Callable[[], object]]
Seconds = Iterator[tuple[str, float]]


def _middle(gateway: Gateway) -> tuple[int, str]:
    """The position half way along the log, and a delivery from about there."""
    first = gateway.api.get("/v1/events?type=DeliveryReceived&limit=1")["items"][0]["position"]
    position = (first + gateway.stats()["head"]) // 2
    return position, gateway.api.get(f"/v1/deliveries?tenant={TENANT}&limit=1&as_of={position}")["items"][0]["id"]


def _ingress(gateway: Gateway, tenants: Crowd) -> Work:
    small, large = (tenants.payload("tenant-2", "push", payloads.incompressible(size).body) for size in (300, 10**6))
    forged = payloads.Payload("push", small.body, "another secret")
    repeated = {"X-GitHub-Delivery": str(uuid.uuid4()), **small.headers}

    def refuse() -> None:
        require(gateway.ingress.status("POST", small.path, small.body, **forged.headers) == 401, "it was not refused")

    return {
        "300 bytes": partial(gateway.deliver, small, small.path),
        "1 MB": partial(gateway.deliver, large, large.path),
        "a duplicate": partial(gateway.ingress.fetch, "POST", small.path, small.body, **repeated),
        "a forgery": refuse,
    }


def _reads(gateway: Gateway, position: int, delivery: str) -> Work:
    paths = {
        "1,000 deliveries": "/v1/deliveries?limit=1000",
        "a tenant's deliveries": f"/v1/deliveries?tenant={TENANT}",
        "pending deliveries `as_of`": f"/v1/deliveries?status=pending&as_of={position}",
        "a delivery": f"/v1/deliveries/{delivery}",
        "its payload": f"/v1/deliveries/{delivery}/payload",
        "its history": f"/v1/deliveries/{delivery}/events",
        "its proof": f"/v1/deliveries/{delivery}/proof",
        "a consistency proof": f"/v1/consistency?from={position}",
        "1,000 events": f"/v1/events?limit=1000&after={position}",
        "a tenant's events": f"/v1/events?limit=1000&tenant={TENANT}",
        "`contains`, in a tenant": f"/v1/deliveries?tenant={TENANT}&contains=in-no-payload",
        "stats `as_of`": f"/v1/stats?as_of={position}",
        "tenants": "/v1/tenants?limit=1000",
        "sources": "/v1/sources?limit=1000",
        "sources `as_of`": "/v1/sources?limit=1000&as_of=" + str(SMALL_TENANTS * 4),
        "tokens": "/v1/tokens?limit=1000",
        "keys": "/v1/keys",
        "metrics": "/metrics",
    }
    return {name: partial(gateway.api.fetch, "GET", path) for name, path in paths.items()}


def _changes(gateway: Gateway) -> Work:
    api, numbers = gateway.api, count()
    erasable = iter(api.get("/v1/deliveries?tenant=tenant-3")["items"])
    queue = f"/v1/tenants/{WAITING}/targets/queue"

    def pull() -> None:
        [leased] = api.post(f"{queue}/pull", {"limit": 1, "wait": "30s"})["items"]
        api.post(f"{queue}/ack", {"receipts": [leased["receipt"]]})

    def hold() -> None:
        placed = api.post("/v1/holds", {"reason": "timing", "filter": {"tenant": TENANT}})
        api.fetch("DELETE", f"/v1/holds/{placed['id']}")

    return {
        "a new route": lambda: api.put(f"/v1/tenants/tenant-3/routes/r{next(numbers)}", {"targets": []}),
        "a route test": partial(api.post, f"/v1/tenants/{TENANT}/routes/draft/test", {"targets": ["queue"]}),
        "a new secret": partial(api.post, "/v1/tenants/tenant-3/secret", {}),
        "pull and ack": pull,
        "a hold and its release": hold,
        "erasing a payload": lambda: api.fetch("DELETE", f"/v1/deliveries/{next(erasable)['id']}/payload?reason=r"),
    }


def _tools(gateway: Gateway, delivery: str) -> Work:
    calls: dict[str, dict[str, object]] = {
        "list_webhook_events": {"limit": 200},
        "get_webhook_event": {"id": delivery},
        "list_providers": {},
        "get_stats": {},
        "list_rejections": {},
        "list_actors": {},
    }
    return {f"`{tool}`": partial(mcp.call, gateway, tool, arguments) for tool, arguments in calls.items()}


def _pages(plan: Plan, gateway: Gateway, delivery: str) -> Seconds:
    sections = "deliveries rejections sources targets tenants tokens log evidence retention system"
    pages = {"overview": "/", "a delivery": f"/deliveries/{delivery}", **{own: f"/{own}" for own in sections.split()}}
    arguments = [gateway.environment["HOOKLEDGER_URL"], ADMIN_TOKEN, str(plan.sizes.rounds), *pages.values()]
    seconds = json.loads(output_of(["node", "pages.js", *arguments], cwd=plan.node_scripts))
    return ((f"Console: {name}", median(seconds[path])) for name, path in pages.items())


def _commands(gateway: Gateway, delivery: str) -> Seconds:
    def timed(words: str, shown: str = "") -> tuple[str, float]:
        command = [str(gateway.binary), *words.split()]
        quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        run = partial(subprocess.run, command, cwd=gateway.home, env=gateway.environment, check=True, **quietly)
        return f"Command `{shown or words}`", seconds_for(run)

    yield timed("status")
    yield timed(f"show {delivery}", "show")
    yield timed("deliveries --all --json")
    yield timed("deliveries --csv")
    yield timed("deliveries --all --contains in-no-payload", "deliveries --contains")
    yield timed("export")
    yield timed(f"bundle --payloads --tenant {TENANT}", "bundle --payloads --tenant")
    yield timed(f"replay --tenant {TENANT}", "replay --tenant")
    yield timed("erase --reason timing --tenant tenant-4", "erase --tenant")
    yield timed("backup copy", "backup")
    yield timed("keys rotate")
    gateway.stop()
    yield timed("verify")
    yield timed("rebuild")
    yield "A start", seconds_for(gateway.start)


def _on_ledger(plan: Plan, store: Environment, tenant_count: int, deliveries: int) -> Seconds:
    with plan.empty_gateway(store) as gateway:
        tenants = crowd.gather(gateway, tenant_count)
        filling = partial(crowd.fill, gateway, list(tenants.payloads()), deliveries)
        yield "Ingress: filling the ledger", seconds_for(filling)
        # So that nothing is answered from what the filling left in memory.
        gateway.stop()
        gateway.start()
        position, delivery = _middle(gateway)
        for interface, work in (
            ("Ingress", _ingress(gateway, tenants)),
            ("API", _reads(gateway, position, delivery) | _changes(gateway)),
            ("MCP", _tools(gateway, delivery)),
        ):
            for name, do in work.items():
                yield (
                    f"{interface}: {name}",
                    median(seconds_for(do) for _ in range(REPEATS_PER_ROUND * plan.sizes.rounds)),
                )
        yield from _pages(plan, gateway, delivery)
        yield from _commands(gateway, delivery)


def timings(plan: Plan) -> Iterator[Comparison]:
    """a table of ingress, API, MCP, console and commands on each store, with a small and a large ledger"""
    large = HISTORIES * plan.sizes.history
    ledgers = [(SMALL_TENANTS, SMALL_DELIVERIES), (max(SMALL_TENANTS, large // DELIVERIES_PER_TENANT), large)]
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for tenants, deliveries in ledgers:
        for name, store in stores.each(plan.binary).items():
            print(f"  {name}, {deliveries:,} deliveries", file=sys.stderr)
            with store as environment:
                for feature, seconds in _on_ledger(plan, environment, tenants, deliveries):
                    cells[feature][name].append(amount(1000 * seconds, "").strip())
    for feature, by_store in cells.items():
        yield Comparison(feature, {store: " / ".join(figures) for store, figures in by_store.items()})
