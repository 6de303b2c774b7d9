"""Backups, restoring and repair, and the disk space that retention gives back."""

import json
import shutil
from collections.abc import Iterator

import payloads
from gateway import Gateway
from load import Load
from plan import Plan
from report import Result, Timing, amount, at_most
from system import require, seconds_for, wait_until

LIFETIME_SECONDS = 2
BURSTS = 6
# Of the second half's peak to the first half's. Without retention it would be 2.
MOST_GROWTH = 1.5


def _payload_mib(gateway: Gateway) -> float:
    log = gateway.home / "hookledger-data/log"
    while True:
        try:
            return sum(file.stat().st_size for file in log.iterdir() if file.suffix in (".segment", ".parts")) / 2**20
        except FileNotFoundError:
            continue


def retention(plan: Plan) -> Iterator[Result | Timing]:
    """disk use by payloads under steady load with short retention"""
    with plan.empty_gateway() as gateway:
        gateway.stop()
        (gateway.home / "hookledger.toml").write_text(f'[retention]\npayloads = "{LIFETIME_SECONDS}s"\n')
        gateway.start()
        sizes, seconds, answered = [], 0.0, 0
        for _ in range(BURSTS):
            outcome = Load(payloads.varied(), max(plan.sizes.seconds, LIFETIME_SECONDS)).send(gateway.ingress.port)
            sizes.append(_payload_mib(gateway))
            seconds, answered = seconds + outcome.seconds, answered + outcome.answered
        gateway.settle(answered)
        wait_until("the space is given back", lambda: _payload_mib(gateway) < max(sizes) / 2)
    early, late = max(sizes[: BURSTS // 2]), max(sizes[BURSTS // 2 :])
    yield at_most(f"Payloads on disk under load, kept {LIFETIME_SECONDS} s", MOST_GROWTH * early, late, "MiB")
    yield Timing("Deliveries accepted while as many expire", amount(answered / seconds, "/s"))


def copies(plan: Plan) -> Iterator[Timing]:
    """`backup`, `restore` and `repair`"""
    with plan.empty_gateway() as gateway:
        stored = gateway.settle(gateway.fill(payloads.varied(), plan.sizes.history))
        seconds = {"`backup` while serving": seconds_for(lambda: gateway.command("backup", "copy"))}
        gateway.stop()
        shutil.rmtree(gateway.home / "hookledger-data")
        seconds["`restore`"] = seconds_for(lambda: gateway.command("restore", "copy"))
        segment = max((gateway.home / "hookledger-data/log").glob("*.segment"))
        segment.unlink()
        seconds["`repair` of a lost segment"] = seconds_for(lambda: gateway.command("repair"))
        require(json.loads(gateway.command("verify", "--json"))["events_lost"] > 0, "the repair recorded no loss")
        gateway.start()
    for name, taken in seconds.items():
        yield Timing(f"{name} ({stored:,} deliveries)", amount(stored / taken, "/s"))
