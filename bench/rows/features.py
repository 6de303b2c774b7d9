"""Every other feature, through the API and the command line. These have no goals."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from statistics import median

import payloads
from gateway import Gateway
from load import Load
from plan import Plan
from report import Timing, amount
from rows.forwarding import forwarded
from sink import DEFAULT_TENANT, connect, listening
from system import require, seconds_for, wait_until

REPEATS_PER_ROUND = 3
ROUTES_IN_FILE = 1_000
# Both hold for every payload, and both need its body.
CONDITIONS = {"match": {"repo": "*/*"}, "when": "body.sender.id > 0 && body.sender.login != ''"}
TEMPLATE = '{"text": "{{ body.sender.login }}: {{ event }} in {{ body.repository.full_name }}", "id": {{ id }}}'


def _duration(plan: Plan, feature: str, work: Callable[[], object]) -> Timing:
    seconds = median(seconds_for(work) for _ in range(REPEATS_PER_ROUND * plan.sizes.rounds))
    return Timing(feature, amount(1000 * seconds, "ms"))


def _rate(feature: str, items: int, work: Callable[[], object]) -> Timing:
    return Timing(f"{feature} ({items:,})", amount(items / seconds_for(work), "/s"))


def _reading(plan: Plan, gateway: Gateway, stored: int) -> Iterator[Timing]:
    head = gateway.stats()["head"]
    for feature, path in {
        "Page of 50 deliveries": "/v1/deliveries",
        "Page of 1,000 deliveries": "/v1/deliveries?limit=1000",
        "Page of 1,000 events": f"/v1/events?limit=1000&after={head // 2}",
        "Page of 50 deliveries `as_of` a position": f"/v1/deliveries?status=processed&as_of={head // 2}",
        "Stats `as_of` a position": f"/v1/stats?as_of={head // 2}",
        "`contains`, a page of 50 with a common word": "/v1/deliveries?contains=timeout",
    }.items():
        yield _duration(plan, feature, partial(gateway.api.fetch, "GET", path))

    def search_all() -> None:
        page = gateway.api.get("/v1/deliveries?contains=in-no-payload")
        require(page == {"items": [], "next_cursor": None}, "the search did not go through every payload")

    def catch_up() -> None:
        with gateway.api.open("GET", "/v1/events/stream?after=0", Connection="close") as stream:
            last, tail = f"id: {head}\n".encode(), b""
            while last not in tail:
                chunk = stream.read1(1 << 20)
                require(chunk, "the stream ended early")
                tail = tail[-len(last) :] + chunk

    yield _rate("`contains` with no match, payloads", stored, search_all)
    yield _rate("SSE catch-up, events", head, catch_up)


def _configuring(plan: Plan, gateway: Gateway) -> Iterator[Timing]:
    numbers = count()

    def create(collection: str, settings: object) -> None:
        gateway.api.put(f"{collection}/new-{next(numbers)}", settings)

    gateway.api.put(f"{DEFAULT_TENANT}/targets/spare", {"kind": "pull"})
    route = {"targets": ["spare"], "template": TEMPLATE, **CONDITIONS}
    for limit in (50, 1000):
        test = partial(gateway.api.post, f"{DEFAULT_TENANT}/routes/draft/test?limit={limit}", route)
        require(all(item["sends"] for item in test()["items"]), "the route under test did not match")
        yield _duration(plan, f"Route test on {limit:,} deliveries", test)
    for kind, collection, settings in (
        ("source", "/v1/sources", {"provider": "github", "secret": payloads.SECRET}),
        ("target", f"{DEFAULT_TENANT}/targets", {"kind": "pull"}),
        ("route", f"{DEFAULT_TENANT}/routes", {**route, "match": {"event": "never_sent"}}),
    ):
        yield _duration(plan, f"PUT of a {kind}", partial(create, collection, settings))


def _replaying(plan: Plan, gateway: Gateway, stored: int) -> Iterator[Timing]:
    everything = {"filter": {"source": "github"}}

    def dry_run() -> None:
        total = gateway.api.post("/v1/replays", {**everything, "dry_run": True})["total"]
        require(total == stored, f"the dry run counted {total} of {stored}")

    def replay() -> None:
        path = "/v1/replays/" + gateway.api.post("/v1/replays", {**everything, "targets": ["sink"]})["id"]
        wait_until("the replay has finished", lambda: gateway.api.get(path)["state"] == "finished")
        sink.must_have(gateway.settle(stored))

    yield _duration(plan, f"Dry run of a replay of {stored:,}", dry_run)
    with listening() as sink:
        gateway.api.put(f"{DEFAULT_TENANT}/targets/sink", sink.target)
        yield _rate("Replay of a filter to a target, deliveries", stored, replay)


def _downloading(plan: Plan, gateway: Gateway) -> Iterator[Timing]:
    megabytes = plan.sizes.large_megabytes
    for size, payload in (("1 KB", payloads.small()[0]), (f"{megabytes} MB", payloads.large_json(megabytes * 10**6))):
        download = partial(gateway.api.fetch, "GET", f"/v1/deliveries/{gateway.deliver(payload)}/payload")
        require(download() == payload.body, "a body came back changed")
        yield _duration(plan, f"Payload download, {size}", download)


def _commands(plan: Plan, gateway: Gateway) -> Iterator[Timing]:
    route = '[routes.r{0}]\nmatch = {{ repo = "team-{0}/*" }}\nwhen = "body.sender.id > {0}"\ntargets = ["app"]\n'
    routes = "".join(map(route.format, range(ROUTES_IN_FILE)))
    (gateway.home / "routes.toml").write_text(f'[targets.app]\nkind = "pull"\n{routes}')
    delivery = gateway.deliver(payloads.varied()[0])
    for shown, arguments in {
        f"`check` of {ROUTES_IN_FILE:,} routes": ["check", "--config", "routes.toml"],
        "`deliveries --limit 10000 --json`": ["deliveries", "--limit", "10000", "--json"],
        "`show`": ["show", delivery],
        "`status`": ["status"],
        "`send`": ["send", "github"],
    }.items():
        yield _duration(plan, f"Command {shown}", partial(gateway.command, *arguments))


def _pulling(plan: Plan, limit: int) -> Timing:
    target = f"{DEFAULT_TENANT}/targets/queue"
    with plan.empty_gateway() as gateway:
        connect(gateway, "queue", {"kind": "pull"})
        stored = gateway.fill(payloads.varied(), min(plan.sizes.history, 200 * limit))

        def drain() -> None:
            taken = 0
            while taken < stored:
                leased = gateway.api.post(f"{target}/pull", {"limit": limit, "wait": "30s"})["items"]
                require(leased, f"only {taken} of {stored} could be pulled")
                taken += gateway.api.post(f"{target}/ack", {"receipts": [each["receipt"] for each in leased]})[
                    "settled"
                ]
            gateway.settle(stored)

        return _rate(f"Pull and ack, up to {limit:,} at a time, deliveries", stored, drain)


def _ordered(plan: Plan, keys: str, order_by: str, total: int) -> Timing:
    """Times a backlog of known size: with one key, what a few seconds of ingest bring could take minutes to send."""
    target = f"{DEFAULT_TENANT}/targets/sink"
    with listening() as sink, plan.empty_gateway() as gateway:
        connect(gateway, "sink", {**sink.target, "order_by": order_by})
        gateway.api.post(f"{target}/pause", {})
        stored = gateway.fill(payloads.varied(), total)

        def drain() -> None:
            gateway.api.post(f"{target}/resume", {})
            sink.must_have(gateway.settle(stored))

        return _rate(f"Sending a backlog with `order_by` on {keys}, deliveries", stored, drain)


def _duplicates(plan: Plan) -> Timing:
    with plan.empty_gateway() as gateway:
        outcome = Load(payloads.varied(), plan.sizes.seconds, repeats_ids=True).send(gateway.ingress.port)
        require(gateway.settle(1) <= payloads.VARIETY, "duplicates were stored as new deliveries")
    return Timing("Duplicates acknowledged", amount(outcome.answered / outcome.seconds, "/s"))


def timings(plan: Plan) -> Iterator[Timing]:
    """a second table: reading, searching, replaying, pulling, routing, configuring and the commands"""
    yield _duplicates(plan)
    yield Timing(
        "Accepted and forwarded by a `repo` and `when` route", amount(forwarded(plan, **CONDITIONS)["rate"], "/s")
    )
    yield Timing("Accepted and forwarded through a template", amount(forwarded(plan, template=TEMPLATE)["rate"], "/s"))
    yield _ordered(plan, "one key", "source", plan.sizes.history // 20)
    yield _ordered(plan, f"{payloads.VARIETY} keys", "repo", plan.sizes.history)
    yield _pulling(plan, 10)
    yield _pulling(plan, 1000)
    with plan.empty_gateway() as gateway:
        stored = gateway.settle(gateway.fill(payloads.varied(), plan.sizes.history))
        yield from _reading(plan, gateway, stored)
        yield from _replaying(plan, gateway, stored)
        yield from _configuring(plan, gateway)
        yield from _downloading(plan, gateway)
        yield from _commands(plan, gateway)
