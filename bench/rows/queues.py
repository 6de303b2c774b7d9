"""Draining a backlog of 1 KB messages from each broker, which runs on the same cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import brokers
import payloads
from load import Load
from plan import Figures, Plan
from report import Result, Timing, amount, faster
from rows.ingest import of_gateway
from system import require, seconds_for, temporary_folder, wait_until

Broker = Callable[[Path, Sequence[bytes]], AbstractContextManager[brokers.Source]]


def _drain(plan: Plan, broker: Broker, count: int) -> Figures:
    """The clock runs from the source's making until every message is stored and processed."""
    bodies = [payload.body for payload in islice(cycle(payloads.small()), count)]
    with temporary_folder() as home, broker(home, bodies) as source, plan.empty_gateway(brokers.AWS) as gateway:

        def drain() -> None:
            gateway.api.put("/v1/sources/jobs", source)
            wait_until("every message is stored", lambda: gateway.count() >= count, pause=0.02)
            stored = gateway.settle(count)
            require(stored == count, f"{count} sent, but {stored} stored")

        return {"rate": count / seconds_for(drain), "peak_mib": gateway.peak_mib()}


def redis_stream(plan: Plan) -> Iterator[Result]:
    """a Redis stream of 1 KB messages, against HTTP"""
    stream, http = plan.alternate(
        lambda: _drain(plan, partial(brokers.redis, kind="stream"), plan.sizes.backlog // 4),
        lambda: of_gateway(plan, Load(payloads.small(), plan.sizes.seconds)),
    )
    yield faster("Drained and processed, a Redis stream of 1 KB messages", 1, stream["rate"], http["rate"], "over HTTP")


def other_brokers(plan: Plan) -> Iterator[Timing]:
    """rates of a Redis list, NATS, AMQP and moto's SQS"""
    others: list[tuple[str, Broker, int]] = [
        ("a Redis list", partial(brokers.redis, kind="list"), 5),
        ("NATS JetStream", brokers.nats, 5),
        ("RabbitMQ", brokers.rabbitmq, 10),
        ("moto, which stands in for SQS and sets the pace", brokers.moto, 1000),
    ]
    for name, broker, share in others:
        figures = _drain(plan, broker, max(plan.sizes.backlog // share, 20))
        shown = f"{amount(figures['rate'], '/s')}, in {amount(figures['peak_mib'], 'MiB')}"
        yield Timing(f"Draining 1 KB messages from {name}", shown)
