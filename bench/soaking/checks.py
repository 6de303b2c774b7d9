"""What must hold when the load has ended."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from gateway import Gateway
from soaking.target import FlakyTarget
from system import require, wait_until

Acknowledged = Sequence[tuple[str, str]]
# The field of the statistics that counts each kind of answer.
COUNTED = {"duplicates": "duplicate", "rejections": "refused"}


class Delivery(NamedTuple):
    external_id: str
    id: str
    received: float
    is_erased: bool


def counts_are_within_what_was_sent(stats: Any, answers: Counter[str]) -> None:
    """A kill loses the counts of a flood's open window, and may cut off the answer to what has been counted."""
    for field, answer in COUNTED.items():
        most = answers[answer] + answers["lost"]
        require(stats[field] <= most, f"{stats[field]} {field} are on record, but {most} at most were sent")


def counts_rose_exactly(before: Any, after: Any, answers: Counter[str]) -> None:
    rises = {answer: after[field] - before[field] for field, answer in COUNTED.items()}
    rises["new"] = after["deliveries"]["total"] - before["deliveries"]["total"]
    require(answers["new"] and Counter(rises) == answers, f"the answers were {answers}, but the counts rose by {rises}")


def _listed(gateway: Gateway) -> Iterator[Delivery]:
    cursor = ""
    while cursor is not None:
        page = gateway.api.get(f"/v1/deliveries?limit=1000&cursor={cursor}")
        for item in page["items"]:
            received = datetime.fromisoformat(item["received_at"]).timestamp()
            yield Delivery(item["external_id"], item["id"], received, item["payload_state"] == "erased")
        cursor = page["next_cursor"]


def each_is_there_once(gateway: Gateway, acknowledged: Acknowledged) -> list[Delivery]:
    deliveries = list(_listed(gateway))
    stored, expected = Counter((own.external_id, own.id) for own in deliveries), Counter(acknowledged)
    require(
        stored == expected, f"lost: {list(expected - stored)[:5]}; never acknowledged: {list(stored - expected)[:5]}"
    )
    require(gateway.count() == len(deliveries), f"{len(deliveries)} are listed, and {gateway.count()} counted")
    return deliveries


def each_reached_the_target(acknowledged: Acknowledged, target: FlakyTarget) -> None:
    require(not target.wrong, f"the target got other bytes, or a second id, for {target.wrong[:5]}")
    astray = set(acknowledged) ^ target.taken.items()
    require(not astray, f"acknowledged or taken by the target, but not both: {list(astray)[:5]}")


def retention_kept_its_word(gateway: Gateway, deliveries: Sequence[Delivery], life_seconds: int) -> None:
    cutoff = time.time() - life_seconds
    early = [own.id for own in deliveries if own.is_erased and own.received > cutoff]
    require(not early, f"erased before their time: {early[:5]}")
    due = [own.id for own in deliveries if not own.is_erased and own.received < cutoff]

    def has_caught_up() -> bool:
        while due and gateway.api.get(f"/v1/deliveries/{due[-1]}")["payload_state"] == "erased":
            due.pop()
        return not due

    wait_until("retention has erased what is due", has_caught_up, pause=0.2)
