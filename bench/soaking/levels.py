"""Whether what one process holds levels off."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from system import require

PERIODS = 6


class Sample(NamedTuple):
    memory_mib: float
    files: float
    sockets: float
    threads: float


# How far each may rise from the middle third of the process's life to the last. The first third is for warming up.
# Connections to the target come and go with its outages.
MOST_RISE = Sample(memory_mib=8, files=12, sockets=24, threads=8)


def _medians(samples: Sequence[Sample], periods: int) -> list[Sample]:
    length = len(samples) // periods
    parts = (samples[length * period : length * (period + 1)] for period in range(periods))
    return [Sample(*map(median, zip(*part, strict=True))) for part in parts]


def table(samples: Sequence[Sample]) -> str:
    columns = [*_medians(samples, PERIODS), Sample(*map(max, zip(*samples, strict=True)))]
    lines = [["One process, by sixths", *(str(period + 1) for period in range(PERIODS)), "Most"]]
    lines.append(["---"] * len(lines[0]))
    for name, *values in zip(("Memory, MiB", "Open files", "Sockets", "Threads"), *columns, strict=True):
        lines.append([name, *(f"{value:.0f}" for value in values)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def require_level(samples: Sequence[Sample]) -> None:
    _, middle, last = _medians(samples, 3)
    for name, before, after, most in zip(Sample._fields, middle, last, MOST_RISE, strict=True):
        require(after - before <= most, f"{name} did not level off: it rose from {before:.0f} to {after:.0f}")
