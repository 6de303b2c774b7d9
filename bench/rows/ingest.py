"""An empty gateway beside an empty baseline."""

from collections.abc import Iterator
from statistics import mean

import payloads
from gateway import Throughput
from load import Load
from plan import Figures, Plan
from report import Result, at_most, faster, sooner
from system import BENCH, Environment, output_of, require

SYNC_DELAY_MS = 2


def _figures(throughput: Throughput) -> Figures:
    return {"rate": throughput.per_second, "p50": throughput.outcome.p50_ms, "p99": throughput.outcome.p99_ms}


def of_gateway(plan: Plan, load: Load, environment: Environment | None = None) -> Figures:
    with plan.empty_gateway(environment) as gateway:
        figures = _figures(gateway.throughput(load))
        peak_mib, body_bytes = gateway.peak_mib(), gateway.count() * mean(len(each.body) for each in load.payloads)
        gateway.stop()
        return {**figures, "peak_mib": peak_mib, "disk_percent": 100 * gateway.disk_bytes() / body_bytes}


def of_baseline(plan: Plan, load: Load, environment: Environment | None = None) -> Figures:
    with plan.empty_baseline(environment) as baseline:
        return _figures(baseline.throughput(load))


def _compare(plan: Plan, load: Load, environment: Environment | None = None) -> list[Figures]:
    return plan.alternate(lambda: of_gateway(plan, load, environment), lambda: of_baseline(plan, load, environment))


def varied_bodies(plan: Plan) -> Iterator[Result]:
    """rate, p99, memory and disk with GitHub-like bodies"""
    ours, theirs = _compare(plan, Load(payloads.varied(), plan.sizes.seconds))
    yield faster("Accepted and processed, GitHub-like bodies, 64 connections", 3, ours["rate"], theirs["rate"])
    yield sooner("p99 at 64 connections", 1 / 3, ours["p99"], theirs["p99"])
    yield at_most("Peak memory", 150, ours["peak_mib"], "MiB")
    yield at_most("Disk per delivery, log and projections included", 50, ours["disk_percent"], "% of the body")


def small_bodies(plan: Plan) -> Iterator[Result]:
    """rate with 1 KB bodies"""
    ours, theirs = _compare(plan, Load(payloads.small(), plan.sizes.seconds))
    yield faster("Accepted and processed, 1 KB bodies", 3, ours["rate"], theirs["rate"])


def _require_slowed(plan: Plan, environment: Environment) -> None:
    """A server that synced by a raw system call, or after it answered, would escape the delay."""
    for name, server in (("hookledger", plan.empty_gateway), ("PostgreSQL", plan.empty_baseline)):
        with server(environment) as running:
            fastest = Load(payloads.tiny(), seconds=1, connections=1).send(running.ingress.port).fastest_ms
        require(fastest >= SYNC_DELAY_MS, f"the delay has no effect on {name}: a request took {fastest} ms")


def slow_syncs(plan: Plan) -> Iterator[Result]:
    """rate with 2 ms added to every sync"""
    library = plan.scratch / "slow_sync.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", f"-DDELAY_MS={SYNC_DELAY_MS}"]
    output_of(["cc", *flags, "-o", library, BENCH / "slow_sync.c"])
    environment = {"LD_PRELOAD": str(library)}
    _require_slowed(plan, environment)
    for connections, goal in ((64, 1.5), (512, 3)):
        ours, theirs = _compare(plan, Load(payloads.varied(), plan.sizes.seconds, connections), environment)
        measure = f"With {SYNC_DELAY_MS} ms added to every sync, {connections} connections"
        yield faster(measure, goal, ours["rate"], theirs["rate"])


def one_connection(plan: Plan) -> Iterator[Result]:
    """p50 on one connection"""
    ours, theirs = _compare(plan, Load(payloads.varied(), plan.sizes.seconds, connections=1))
    yield sooner("p50 on one connection", 1.25, ours["p50"], theirs["p50"])
