"""What an operator does beside the load, with the command line."""

import json
import shutil
from typing import Any

from soaking.subject import Subject
from system import BenchError, require

BACKUP = "backup"


class Chores:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._backed_up_through = 0
        self.rotations = self.backups = 0

    def rotate_keys(self) -> None:
        """One that a kill interrupts is left for the next to finish."""
        life = self._subject.life()
        try:
            with self._subject.rotating:
                self._subject.command("keys", "rotate", "--url", self._subject.environment["HOOKLEDGER_URL"])
            self.rotations += 1
        except BenchError:
            if self._subject.life() == life:
                raise

    def back_up(self) -> None:
        """A kill is no excuse here: a backup does not go through the gateway."""
        self._subject.command("backup", BACKUP)
        events = self.verify(BACKUP)["events"]
        require(events >= self._backed_up_through, f"a backup has {events} events, fewer than the one before")
        shutil.rmtree(self._subject.home / BACKUP)
        self._backed_up_through = events
        self.backups += 1

    def verify(self, folder: str) -> Any:
        return json.loads(self._subject.command("verify", "--data", folder, "--json"))
