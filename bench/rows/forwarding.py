"""Sending on: its rate, a backlog, and tenants that send nothing."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import payloads
from gateway import API_CLIENTS, Gateway
from load import Load
from payloads import Payload
from plan import Figures, Plan
from report import Result, amount, at_most, faster, percentile
from rows.ingest import of_baseline
from sink import Sink, connect, listening, target_at
from system import closed_port, require, wait_until

LIVE_EVENT = "for_the_live_target"
UNNOTICED_DELAY_MS = 1


def forwarded(plan: Plan, **route: object) -> Figures:
    """A delivery is pending until the sink has taken it, so the clock runs until the sink has all."""
    with listening() as sink, plan.empty_gateway() as gateway:
        connect(gateway, "sink", sink.target, **route)
        per_second = gateway.throughput(Load(payloads.varied(), plan.sizes.seconds)).per_second
        sink.must_have(gateway.count("processed"))
        return {"rate": per_second}


def rate(plan: Plan) -> Iterator[Result]:
    """rate of accepting and forwarding, beside a baseline that only stores"""
    load = Load(payloads.varied(), plan.sizes.seconds)
    ours, theirs = plan.alternate(lambda: forwarded(plan), lambda: of_baseline(plan, load))
    yield faster("Accepted and forwarded; the baseline only stores", 0.8, ours["rate"], theirs["rate"])


def _delays_ms(gateway: Gateway, sink: Sink, count: int) -> list[float]:
    """From the start of a request until the live target has it."""
    payload, received, delays = Payload(LIVE_EVENT, payloads.small()[0].body), sink.wait_for(0), []
    for _ in range(count):
        began = time.perf_counter()
        gateway.deliver(payload)
        received = sink.wait_for(received + 1)
        delays.append(1000 * (time.perf_counter() - began))
    return delays


def dead_target(plan: Plan) -> Iterator[Result]:
    """memory, and the delay to a live target, while a dead one has a backlog"""
    backlog, samples = plan.sizes.backlog, plan.sizes.samples
    with closed_port() as dead_port, listening() as sink, plan.empty_gateway() as gateway:
        connect(gateway, "live", sink.target, match={"event": LIVE_EVENT})
        connect(gateway, "dead", target_at(dead_port), exclude={"event": LIVE_EVENT})
        without = _delays_ms(gateway, sink, samples)
        gateway.fill(payloads.small(), samples + backlog)
        # Routing is in order, so once this one is through the backlog waits for the target and no longer for a route.
        _delays_ms(gateway, sink, 1)
        beside = _delays_ms(gateway, sink, samples)
        require(gateway.count("pending") >= backlog, f"the backlog did not stay: {gateway.stats()}")
        peak_mib = gateway.peak_mib()

    def shown(delays: list[float]) -> str:
        return f"{amount(percentile(delays, 50), 'ms')} (p99 {amount(percentile(delays, 99), 'ms')})"

    measure = f"A dead target with {backlog:,} waiting"
    yield at_most(f"{measure}: peak memory", 200, peak_mib, "MiB")
    yield Result(
        f"{measure}: median delay to a live target",
        f"≤ {UNNOTICED_DELAY_MS} ms more",
        shown(beside),
        f"{shown(without)} with no backlog",
        percentile(beside, 50) <= percentile(without, 50) + UNNOTICED_DELAY_MS,
    )


def _add_tenant(gateway: Gateway, sink: Sink, number: int) -> None:
    tenant = f"/v1/tenants/tenant-{number}"
    gateway.api.put(tenant, {})
    secret = gateway.api.post(f"{tenant}/secret", {})["secret"]
    gateway.api.put(f"{tenant}/targets/app", sink.target)
    gateway.api.put(f"{tenant}/routes/pushes", {"match": {"event": "push"}, "targets": ["app"]})
    gateway.deliver(Payload("push", payloads.small()[0].body, secret), f"/webhook/tenant-{number}")


def _idle_mib(gateway: Gateway, rest_seconds: int) -> float:
    def is_idle() -> bool:
        actors = gateway.api.get("/v1/actors")["items"]
        return all(actor["state"] == "idle" for actor in actors if actor["name"].startswith("tenant."))

    wait_until("every tenant's actor has stopped", is_idle, pause=0.5)
    time.sleep(rest_seconds)
    return gateway.resident_mib()


def idle_tenants(plan: Plan) -> Iterator[Result]:
    """memory that idle tenants add"""
    count, rest = plan.sizes.tenants, plan.sizes.seconds
    with ThreadPoolExecutor(API_CLIENTS) as clients, listening() as sink, plan.empty_gateway() as gateway:
        without = _idle_mib(gateway, rest)
        list(clients.map(partial(_add_tenant, gateway, sink), range(count)))
        sink.must_have(gateway.settle(count))
        idle = _idle_mib(gateway, rest)
        gateway.stop()
        gateway.start()
        restarted = _idle_mib(gateway, rest)
    yield at_most(f"{count:,} idle tenants: added memory", 50, idle - without, "MiB")
    yield at_most(f"{count:,} idle tenants: added memory after a restart", 50, restarted - without, "MiB")
