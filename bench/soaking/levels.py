"""Whether what one process holds levels off."""

import math
import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from system import require

PERIODS = 6


class Sample(NamedTuple):
    memory_mib: float
    cached_files: float
    other_files: float
    sockets: float
    threads: float


# How far each may rise from the middle third of the process's life to the last. The first third is for warming up.
# Connections to the target come and go with its outages.
MOST_RISE = Sample(memory_mib=8, cached_files=math.inf, other_files=6, sockets=24, threads=8)
# Closed segments and the dedup index's tables are kept open as they come, until their caches of 64 and 256 are full.
MOST_CACHED_FILES = 64 + 256
CACHED_FILE = re.compile(r".*/(log/\d+\.(events|parts|segment)|tables/\d+)")


def _medians(samples: Sequence[Sample], periods: int) -> list[Sample]:
    length = len(samples) // periods
    parts = (samples[length * period : length * (period + 1)] for period in range(periods))
    return [Sample(*map(median, zip(*part, strict=True))) for part in parts]


def table(samples: Sequence[Sample]) -> str:
    columns = [*_medians(samples, PERIODS), Sample(*map(max, zip(*samples, strict=True)))]
    lines = [["One process, by sixths", *(str(period + 1) for period in range(PERIODS)), "Most"]]
    lines.append(["---"] * len(lines[0]))
    for name, *values in zip(
        ("Memory, MiB", "Cached files", "Other files", "Sockets", "Threads"), *columns, strict=True
    ):
        lines.append([name, *(f"{value:.0f}" for value in values)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def require_level(samples: Sequence[Sample]) -> None:
    cached = max(sample.cached_files for sample in samples)
    require(cached <= MOST_CACHED_FILES, f"{cached} files of the log and the index were open at once")
    _, middle, last = _medians(samples, 3)
    for name, before, after, most in zip(Sample._fields, middle, last, MOST_RISE, strict=True):
        require(after - before <= most, f"{name} did not level off: it rose from {before:.0f} to {after:.0f}")
