"""Searching payloads, and asking about the past."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import payloads
from gateway import Gateway
from plan import Plan
from report import Result, Timing, amount, at_most
from system import require, seconds_for

GOAL_MEGABYTES = 500
# In no payload but the one that is planted, and escaped there.
ADDRESS = "jane.doe%40example.com"
PLANTED = payloads.Payload("push", rb'{"pusher":{"email":"Jane.Doe\u0040example.com"}}')
HISTORIES = 5


def _search_all(gateway: Gateway, planted: str) -> None:
    found: list[str] = []
    cursor: str | None = ""
    while cursor is not None:
        page = gateway.api.get(f"/v1/deliveries?contains={ADDRESS}&cursor={cursor}")
        require("unreadable" not in page, "some payloads could not be searched")
        found += [item["id"] for item in page["items"]]
        cursor = page["next_cursor"]
    require(found == [planted], f"the search found {found}")


def _stored_megabytes(gateway: Gateway) -> float:
    heading, *rows = (line.split(",") for line in gateway.command("deliveries", "--csv").splitlines())
    column = heading.index("payload_size")
    return sum(int(row[column]) for row in rows) / 1e6


def contains(plan: Plan) -> Iterator[Result | Timing]:
    """payload searched a second for an address, and deliveries written as CSV"""
    with plan.empty_gateway() as gateway:
        planted = gateway.deliver(PLANTED)
        stored = gateway.settle(gateway.fill(payloads.varied(), HISTORIES * plan.sizes.history))
        megabytes = _stored_megabytes(gateway)
        # The peak of a new process is the search's own.
        gateway.stop()
        gateway.start()
        seconds = median(seconds_for(partial(_search_all, gateway, planted)) for _ in range(plan.sizes.rounds))
        peak_mib = gateway.peak_mib()
        csv_seconds = seconds_for(partial(gateway.api.fetch, "GET", "/v1/deliveries.csv"))
    measure, rate = f"`contains` through {megabytes:,.0f} MB of payloads", megabytes / seconds
    yield Result(measure, f"≥ {GOAL_MEGABYTES} MB/s", amount(rate, "MB/s"), is_met=rate >= GOAL_MEGABYTES)
    yield at_most(f"{measure}: peak memory", 150, peak_mib, "MiB")
    yield Timing(f"Deliveries as CSV ({stored:,})", amount(stored / csv_seconds, "/s"))


def as_of(plan: Plan) -> Iterator[Timing]:
    """configuration as of an earlier position of the full ledger"""
    with plan.full_gateway() as gateway:
        route, head = "/v1/tenants/default/routes/later", gateway.stats()["head"]
        gateway.api.put(route, {"targets": []})
        gateway.api.fetch("DELETE", route)
        ask = partial(gateway.api.get, f"/v1/sources?as_of={head}")
        require(ask()["items"], "no source was listed")
        seconds = median(seconds_for(ask) for _ in range(plan.sizes.samples))
    yield Timing(f"Sources `as_of` a position, {plan.sizes.fill:,} stored", amount(1000 * seconds, "ms"))
