"""How much to measure, and what the rows of one run share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import baseline
import gateway
import ledger
from system import Environment, temporary_folder

Figures = dict[str, float]


@dataclass(frozen=True)
class Sizes:
    rounds: int = 3
    seconds: int = 5
    fill: int = 10_000_000
    backlog: int = 1_000_000
    tenants: int = 10_000
    history: int = 20_000
    large_megabytes: int = 25
    samples: int = 500
    providers: int = 1_000


QUICK = Sizes(
    rounds=1, seconds=1, fill=2_000, backlog=500, tenants=20, history=300, large_megabytes=1, samples=10, providers=3
)


@dataclass
class Plan:
    binary: Path
    sizes: Sizes
    scratch: Path
    kept: Path | None

    @contextmanager
    def empty_gateway(self, environment: Environment | None = None) -> Iterator[gateway.Gateway]:
        with temporary_folder() as home, gateway.serving(self.binary, home, environment or {}) as running:
            yield running

    @contextmanager
    def full_gateway(self) -> Iterator[gateway.Gateway]:
        with gateway.serving(self.binary, self.full_ledger.home, {}) as running:
            yield running
            running.stop()

    @cached_property
    def full_ledger(self) -> ledger.FullLedger:
        home = self.kept or self.scratch / "ledger"
        home.mkdir(parents=True, exist_ok=True)
        with gateway.serving(self.binary, home, {}) as running:
            return ledger.fill(running, self.sizes.fill, self.sizes.seconds)

    @cached_property
    def node_scripts(self) -> Path:
        """The folder in which they are installed with their packages."""
        baseline.install(self.scratch)
        return self.scratch

    def empty_baseline(self, environment: Environment | None = None) -> AbstractContextManager[baseline.Baseline]:
        return baseline.serving(self.node_scripts, environment or {})

    def alternate(self, *contenders: Callable[[], Figures]) -> list[Figures]:
        """Runs each in turn, round after round, so that a noisy spell hits all alike. Returns the medians of each."""
        rounds = []
        for number in range(1, self.sizes.rounds + 1):
            rounds.append([contender() for contender in contenders])
            shown = (" ".join(f"{name}={value:.2f}" for name, value in figures.items()) for figures in rounds[-1])
            print(f"  round {number}:", " | ".join(shown), file=sys.stderr)
        return [{name: median(run[name] for run in runs) for name in runs[0]} for runs in zip(*rounds, strict=True)]
