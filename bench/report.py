"""Figures against their goals, as Markdown."""

import math
import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from baseline import postgres_program
from plan import Plan
from system import output_of


@dataclass(frozen=True)
class Result:
    measure: str
    goal: str
    hookledger: str
    baseline: str = ""
    # None when it was not measured.
    is_met: bool | None = None


@dataclass(frozen=True)
class Timing:
    feature: str
    figure: str


@dataclass(frozen=True)
class Comparison:
    feature: str
    by_store: Mapping[str, str]


Line = Result | Timing | Comparison


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def amount(value: float, unit: str) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}{'' if unit == '/s' else ' '}{unit}"


def at_most(measure: str, goal: float, value: float, unit: str) -> Result:
    return Result(measure, f"≤ {goal:g} {unit}", amount(value, unit), is_met=value <= goal)


def faster(measure: str, goal: float, ours: float, theirs: float, against: str = "") -> Result:
    """`against` names the other rate when it is hookledger's own."""
    shown, other = f"{amount(ours, '/s')} ({ours / theirs:.2f}x)", f"{amount(theirs, '/s')} {against}".strip()
    return Result(measure, f"≥ {goal:g}x", shown, other, ours >= goal * theirs)


def sooner(measure: str, goal: float, ours_ms: float, theirs_ms: float) -> Result:
    shown = f"{amount(ours_ms, 'ms')} ({ours_ms / theirs_ms:.2f}x)"
    return Result(measure, f"≤ {goal:.3g}x", shown, amount(theirs_ms, "ms"), ours_ms <= goal * theirs_ms)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, ["---"] * len(heading), *rows)]
    return "\n".join(lines) if len(lines) > 2 else ""


def _setting(plan: Plan) -> str:
    def version(*command: str | Path) -> str:
        return str(re.findall(r"\d+(?:\.\d+)+", output_of([*command, "--version"]))[0])

    models = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    file_system = output_of(["df", "--output=fstype", plan.scratch]).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores ({models[0] if models else platform.machine()}) shared with wrk, "
        f"{gibibytes:.0f} GiB, Linux {platform.release()}, {file_system}. hookledger {version(plan.binary)}, "
        f"Node {version('node')}, PostgreSQL {version(postgres_program('postgres'))}. "
        f"Rates are medians of {plan.sizes.rounds} x {plan.sizes.seconds} s, in alternating rounds."
    )


def render(plan: Plan, lines: Sequence[Line]) -> str:
    verdicts = {True: "yes", False: "**no**", None: ""}
    results = [
        (line.measure, line.goal, line.hookledger, line.baseline, verdicts[line.is_met])
        for line in lines
        if isinstance(line, Result)
    ]
    timings = [(line.feature, line.figure) for line in lines if isinstance(line, Timing)]
    goals = _table(("Measure", "Goal", "hookledger", "Baseline", "Met"), results)
    compared = [line for line in lines if isinstance(line, Comparison)]
    heading = ["Milliseconds, small / large", *(compared[0].by_store if compared else ())]
    stores = _table(heading, ((line.feature, *line.by_store.values()) for line in compared))
    return "\n\n".join(filter(None, (goals, _table(("Feature", "hookledger"), timings), stores, _setting(plan))))
