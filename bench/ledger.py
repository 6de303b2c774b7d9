"""The full ledger that several rows share, and crashing it."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import payloads
from gateway import Gateway
from load import Load
from system import require, seconds_for, wait_until

RARE_EVENT = "security_advisory"


@dataclass(frozen=True)
class FullLedger:
    home: Path
    peak_mib_while_filling: float
    # None for a ledger that an earlier run had filled past that point.
    ready_seconds_at_a_tenth: float | None


def seconds_to_recover(gateway: Gateway, load_seconds: int) -> float:
    """Kills the gateway under full load, and times its next start up to the answer to a query."""
    before = gateway.count()
    with Load(payloads.varied(), load_seconds + 60).started(gateway.ingress.port):
        wait_until("the load arrives", lambda: gateway.count() > before)
        time.sleep(load_seconds)
        recorded = gateway.count()
        gateway.kill()

    def recover() -> None:
        gateway.start()
        require(gateway.count() >= recorded, "deliveries were lost in the crash")

    seconds = seconds_for(recover)
    gateway.settle(recorded)
    return seconds


def _fill_to(gateway: Gateway, total: int) -> float:
    """Returns the peak memory."""
    for stored in gateway.filling(payloads.tiny(), total):
        gateway.deliver(payloads.Payload(RARE_EVENT, payloads.tiny()[0].body))
        print(f"  filled {stored:,} of {total:,}", file=sys.stderr)
    gateway.settle(total)
    return gateway.peak_mib()


def fill(gateway: Gateway, total: int, crash_after_seconds: int) -> FullLedger:
    early_peak, ready_seconds = 0.0, None
    if gateway.count() < total // 10:
        early_peak = _fill_to(gateway, total // 10)
        ready_seconds = seconds_to_recover(gateway, crash_after_seconds)
    peak = max(early_peak, _fill_to(gateway, total))
    gateway.stop()
    return FullLedger(gateway.home, peak, ready_seconds)
