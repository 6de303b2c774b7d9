"""Nodes on PostgreSQL. Every round has a new server, of the same version and settings as the baseline's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import payloads
import stores
from gateway import Gateway
from load import CONNECTIONS, Load
from plan import Figures, Plan
from report import Result, at_most, faster
from rows.ingest import of_baseline
from system import seconds_for, wait_until

NODES = 3


@contextmanager
def _nodes(plan: Plan, count: int) -> Iterator[list[Gateway]]:
    """The first is on duty."""
    with stores.postgres() as store, plan.empty_gateway(store) as first, ExitStack() as others:
        joining = {**store, "HOOKLEDGER_KEYS": str(first.home / "hookledger-keys")}
        yield [first, *(others.enter_context(plan.empty_gateway(joining)) for _ in range(count - 1))]


def _of_nodes(plan: Plan, load: Load, count: int) -> Figures:
    """The connections are divided among the nodes, and the clock runs on until each shows nothing pending."""
    with _nodes(plan, count) as nodes:
        shares = [replace(load, connections=len(range(index, CONNECTIONS, count))) for index in range(count)]
        with ExitStack() as loads:
            started = [share.started(node.ingress.port) for share, node in zip(shares, nodes, strict=True)]
            outcomes = [running.accepted() for running in list(map(loads.enter_context, started))]
        answered = sum(outcome.answered for outcome in outcomes)
        catching_up = seconds_for(lambda: [node.settle(answered) for node in nodes])
    return {"rate": answered / (max(outcome.seconds for outcome in outcomes) + catching_up)}


def rates(plan: Plan) -> Iterator[Result]:
    """rate of one node on PostgreSQL, and of three"""
    load = Load(payloads.varied(), plan.sizes.seconds)
    one, several, theirs = plan.alternate(
        lambda: _of_nodes(plan, load, 1), lambda: _of_nodes(plan, load, NODES), lambda: of_baseline(plan, load)
    )
    yield faster("Accepted and processed, one node on PostgreSQL", 1.5, one["rate"], theirs["rate"])
    yield faster("Accepted and processed, three nodes on PostgreSQL", 0.6, several["rate"], one["rate"], "(one node)")


def takeover(plan: Plan) -> Iterator[Result]:
    """time until a survivor takes over from a killed node"""
    with _nodes(plan, 2) as (holder, survivor):
        holder.kill()

        def process_one() -> None:
            survivor.deliver(payloads.tiny()[0])
            wait_until("the survivor has processed it", lambda: survivor.count("processed") == 1, pause=0.05)

        yield at_most("From a node's death until a survivor sends", 15, seconds_for(process_one), "s")
