"""Threads that repeat their work until told to end. The first failure ends the run."""

import random
import threading
from collections.abc import Callable


class Crew:
    def __init__(self, dice: random.Random) -> None:
        self._dice = dice
        self._ending = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failures: list[Exception] = []

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._ending.set()
        for thread in self._threads:
            thread.join()
        if kind is None:
            self.watch(0)

    def repeat(self, work: Callable[[], object], mean_pause: float) -> None:
        dice = random.Random(self._dice.random())

        def loop() -> None:
            try:
                while not self._ending.wait(dice.uniform(0, 2 * mean_pause)):
                    work()
            except Exception as failure:
                self._failures.append(failure)
                self._ending.set()

        self._threads.append(threading.Thread(target=loop))
        self._threads[-1].start()

    def watch(self, seconds: float) -> None:
        """Sleeps, but raises a thread's failure at once."""
        self._ending.wait(seconds)
        if self._failures:
            raise self._failures[0]
