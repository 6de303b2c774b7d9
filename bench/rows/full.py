"""A ledger with millions of deliveries."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import Any

import payloads
from gateway import Gateway
from ledger import RARE_EVENT, seconds_to_recover
from load import Load
from plan import Figures, Plan
from report import Result, amount, at_most, faster, percentile
from rows.ingest import of_gateway
from system import require, seconds_for, wait_until

# Each is filled in from a delivery picked anywhere in the ledger.
QUERIES = {
    "one delivery": "/v1/deliveries/{id}",
    "a filtered page": "/v1/deliveries?source=github&status=processed&event_type={event_type}",
    "a page of a rare event type": f"/v1/deliveries?event_type={RARE_EVENT}",
    "by `external_id`": "/v1/deliveries?external_id={external_id}",
    "stats": "/v1/stats",
}


def rate(plan: Plan) -> Iterator[Result]:
    """rate and memory with a full ledger"""
    load, peaks = Load(payloads.varied(), plan.sizes.seconds), [plan.full_ledger.peak_mib_while_filling]

    def of_full() -> Figures:
        with plan.full_gateway() as gateway:
            per_second = gateway.throughput(load).per_second
            peaks.append(gateway.peak_mib())
        return {"rate": per_second}

    full, empty = plan.alternate(of_full, lambda: of_gateway(plan, load))
    stored = f"{plan.sizes.fill:,} stored"
    yield faster(f"{stored}: accepted and processed", 0.8, full["rate"], empty["rate"], "when empty")
    yield at_most(f"{stored}: peak memory, filling and under ingest", 150, max(peaks), "MiB")


def _pick_deliveries(gateway: Gateway, count: int) -> list[Any]:
    [newest] = gateway.api.get("/v1/deliveries?limit=1")["items"]
    positions = random.Random(count).choices(range(newest["position"] // 50, newest["position"]), k=count)
    return [item for at in positions for item in gateway.api.get(f"/v1/deliveries?limit=1&as_of={at}")["items"]]


def _query_p99s(gateway: Gateway, deliveries: list[Any], is_over: Callable[[int], bool]) -> Figures:
    milliseconds = defaultdict(list)
    for turn, delivery in enumerate(cycle(deliveries), 1):
        for name, path in QUERIES.items():
            began = time.perf_counter()
            answer = gateway.api.fetch("GET", path.format_map(delivery))
            milliseconds[name].append(1000 * (time.perf_counter() - began))
            require(json.loads(answer).get("items") != [], f"the query for {name} found nothing")
        if is_over(turn):
            break
    return {name: percentile(times, 99) for name, times in milliseconds.items()}


def queries(plan: Plan) -> Iterator[Result]:
    """p99 of queries on the full ledger, idle and under ingest"""
    samples = plan.sizes.samples
    # Picked before a restart, so that the picking warms no cache of the gateway's.
    with plan.full_gateway() as gateway:
        deliveries = _pick_deliveries(gateway, 4 * samples)
    with plan.full_gateway() as gateway:
        idle, before = _query_p99s(gateway, deliveries, lambda turn: turn == samples), gateway.count()
        with Load(payloads.varied(), 2 * plan.sizes.seconds).started(gateway.ingress.port) as load:
            wait_until("the load arrives", lambda: load.has_ended() or gateway.count() > before)
            loaded = _query_p99s(gateway, deliveries[samples:], lambda _: load.has_ended())
            gateway.settle(before + load.accepted().answered)
        peak_mib = gateway.peak_mib()
    stored = f"{plan.sizes.fill:,} stored"
    for state, goal, p99s in (("idle", 10, idle), ("under full ingest", 50, loaded)):
        for name, p99 in p99s.items():
            yield at_most(f"{stored}, {state}: {name}, p99", goal, p99, "ms")
    yield at_most(f"{stored}: peak memory, queries and ingest together", 150, peak_mib, "MiB")


def crash(plan: Plan) -> Iterator[Result]:
    """time to be ready after kill -9 under load, a tenth full and full"""
    measure = "{:,} stored: ready after a crash under load".format
    if (early := plan.full_ledger.ready_seconds_at_a_tenth) is None:
        yield Result(measure(plan.sizes.fill // 10), "≤ 1 s", "measured only while a ledger is filled")
    else:
        yield at_most(measure(plan.sizes.fill // 10), 1, early, "s")
    with plan.full_gateway() as gateway:
        slowest = max(seconds_to_recover(gateway, plan.sizes.seconds) for _ in range(plan.sizes.rounds))
    yield at_most(f"{measure(plan.sizes.fill)}, slowest of {plan.sizes.rounds}", 2, slowest, "s")


def rebuild(plan: Plan) -> Iterator[Result]:
    """events a second when the full ledger's projections are folded again"""
    with plan.full_gateway() as gateway:
        before = gateway.stats()
        gateway.stop()
        per_second = before["head"] / seconds_for(lambda: gateway.command("rebuild"))
        gateway.start()
        require(gateway.stats()["deliveries"] == before["deliveries"], "the counts differ after the rebuild")
    measure, goal = f"Folding the projections again, {before['head']:,} events", 100_000
    yield Result(measure, f"≥ {amount(goal, '/s')}", amount(per_second, "/s"), is_met=per_second >= goal)
