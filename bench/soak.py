"""Runs a gateway under a paced load with duplicates, refused requests, queries, retention, a flaky target, key
rotation and backups. For the first part it is killed at random; for the rest one process has to last.

The exit status is 1 unless its memory and descriptors level off, the counts add up, every acknowledged delivery is
there once and has reached the target, and `verify` passes on the ledger and on each backup. It needs Linux.
"""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from main import ENDINGS, build_release, positive, unwind
from sink import connect
from soaking import checks, levels
from soaking.chores import Chores
from soaking.crew import Crew
from soaking.subject import Subject
from soaking.target import FlakyTarget, flaky_target
from soaking.traffic import Traffic
from system import BenchError, require, temporary_folder

# Shares of the whole run. The pauses between kills, backups and so on are random, with these as their means.
KILLING = 0.35
BETWEEN_KILLS = 1 / 60
BETWEEN_BACKUPS = 1 / 10
BETWEEN_ROTATIONS = 1 / 30
BETWEEN_OUTAGES = 1 / 20
PAYLOAD_LIFE = 1 / 30
SHORTEST_PAUSE_SECONDS = 2
SAMPLES = 120


class Soak:
    def __init__(self, subject: Subject, target: FlakyTarget, seconds: float, rate: int, seed: int) -> None:
        self.subject, self.target, self.seconds = subject, target, seconds
        self.dice = random.Random(seed)
        self.traffic, self.chores = Traffic(subject, rate, seed), Chores(subject)
        self.payload_life = round(self.share(PAYLOAD_LIFE))

    def share(self, part: float) -> float:
        return max(self.seconds * part, SHORTEST_PAUSE_SECONDS)

    @contextmanager
    def churn(self) -> Iterator[Crew]:
        with Crew(self.dice) as crew:
            self.traffic.start(crew)
            crew.repeat(self.chores.back_up, self.share(BETWEEN_BACKUPS))
            crew.repeat(self.chores.rotate_keys, self.share(BETWEEN_ROTATIONS))
            crew.repeat(self.target.go_down, self.share(BETWEEN_OUTAGES))
            yield crew
        # A stop records the duplicates and rejections that were only counted so far.
        self.subject.stop()
        self.subject.start()

    def kill_at_random(self) -> None:
        end = time.monotonic() + self.seconds * KILLING
        with self.churn() as crew:
            while time.monotonic() < end:
                crew.watch(self.dice.uniform(0, 2 * self.share(BETWEEN_KILLS)))
                self.subject.crash(again_after=self.dice.choice([None, self.dice.uniform(0, 0.3)]))
        checks.counts_are_within_what_was_sent(self.subject.stats(), self.traffic.answers)
        print(f"Killed {self.subject.kills} times, with {len(self.traffic.acknowledged):,} deliveries so far.")

    def last(self) -> list[levels.Sample]:
        stats, answers, samples = self.subject.stats(), self.traffic.answers.copy(), []
        with self.churn() as crew:
            for _ in range(SAMPLES):
                crew.watch(self.seconds * (1 - KILLING) / SAMPLES)
                samples.append(self.subject.sample())
        checks.counts_rose_exactly(stats, self.subject.stats(), self.traffic.answers - answers)
        return samples

    def run(self) -> None:
        (self.subject.home / "hookledger.toml").write_text(f'[retention]\npayloads = "{self.payload_life}s"\n')
        self.subject.start()
        connect(self.subject, "flaky", self.target.settings)
        self.kill_at_random()
        samples = self.last()
        print(levels.table(samples))

        acknowledged, answers = self.traffic.acknowledged, self.traffic.answers
        self.subject.settle(len(acknowledged))
        deliveries = checks.each_is_there_once(self.subject, acknowledged)
        checks.each_reached_the_target(acknowledged, self.target)
        checks.retention_kept_its_word(self.subject, deliveries, self.payload_life)
        require(not self.subject.api.get("/v1/events?type=ActorRestarted")["items"], "an actor crashed")
        self.chores.rotate_keys()
        self.chores.back_up()
        self.subject.stop()
        verified = self.chores.verify("hookledger-data")
        print(
            f"{len(acknowledged):,} deliveries, {answers['duplicate']:,} duplicates, {answers['refused']:,} refusals, "
            f"{answers['lost']:,} requests cut off by a kill.\n"
            f"The target failed {self.target.failures:,} tries, and took {self.target.repeats:,} a second time.\n"
            f"{self.chores.rotations} rotations and {self.chores.backups} verified backups.\n"
            f"The ledger verifies: {verified['events']:,} events, {verified['erased']:,} payloads erased."
        )
        levels.require_level(samples)


def main() -> None:
    parser = argparse.ArgumentParser(
        "bench/soak", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=20, metavar="N", help="how long (default: 20)")
    parser.add_argument("--rate", type=positive, default=250, metavar="N", help="requests a second (default: 250)")
    parser.add_argument("--binary", type=Path, metavar="FILE", help="run this instead of building a release")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), metavar="N", help="for all the dice")
    arguments = parser.parse_args()
    if not arguments.minutes >= 0.25:
        parser.error("--minutes must be 0.25 or more")
    for ending in ENDINGS:
        signal.signal(ending, unwind)
    binary = (arguments.binary or build_release()).resolve()
    print(f"Soaking for {arguments.minutes:g} minutes at {arguments.rate}/s, with --seed {arguments.seed}.", flush=True)
    with temporary_folder() as home, flaky_target(arguments.seed) as target, Subject(binary, home) as subject:
        Soak(subject, target, arguments.minutes * 60, arguments.rate, arguments.seed).run()
    print("Passed.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, HTTPException, subprocess.TimeoutExpired) as error:
        sys.exit(f"bench/soak: {error}")
