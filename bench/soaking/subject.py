"""The gateway that is soaked, and which failures its kills excuse."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from gateway import Gateway
from soaking.levels import CACHED_FILE, Sample
from system import Child, require

ALARMING = ('"level":"ERROR"', "discarding the projections")


class Subject(Gateway):
    def __init__(self, binary: Path, home: Path) -> None:
        super().__init__(binary, home, {})
        self.kills = 0
        # Held from a kill until the next process is ready.
        self._restarting = threading.Lock()
        # A rotation that finds no gateway opens the log itself, and a start is refused until it is done.
        self.rotating = threading.Lock()

    def __enter__(self) -> "Subject":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def life(self) -> int:
        """Waits out a restart. Work may fail only if this number differs before and after it."""
        with self._restarting:
            return self.kills

    def crash(self, again_after: float | None) -> None:
        """`kill -9`, and a new start. With `again_after`, a first start is killed after that many seconds."""
        with self._restarting:
            self._end(self._server)
            self.kill()
            with self.rotating:
                if again_after is not None:
                    with Child([self.binary, "serve"], cwd=self.home, env=self.environment) as starting:
                        time.sleep(again_after)
                        self._end(starting)
                self.start()

    def stop(self) -> None:
        self._server.process.terminate()
        _require_calm(self._server.finish())
        self.kill()

    def _end(self, server: Child) -> None:
        status = server.process.poll()
        self.kills += 1
        server.process.kill()
        server.process.wait()
        require(status is None, f"the gateway ended by itself with status {status}: {server.printed()[-1000:]}")
        _require_calm(server.printed())

    def sample(self) -> Sample:
        process, names = Path(f"/proc/{self._server.process.pid}"), []
        for descriptor in (process / "fd").iterdir():
            with suppress(FileNotFoundError):
                names.append(str(descriptor.readlink()))
        sockets = sum(name.startswith("socket:") for name in names)
        # A file that has been deleted has " (deleted)" after its name, and so counts among the others.
        cached = sum(bool(CACHED_FILE.fullmatch(name)) for name in names)
        threads = len(list((process / "task").iterdir()))
        # Pages of the program's own file come and go as the kernel likes.
        return Sample(self._server.memory_mib("RssAnon"), cached, len(names) - cached - sockets, sockets, threads)


def _require_calm(log: str) -> None:
    alarms = [line for line in log.splitlines() if any(word in line for word in ALARMING)]
    require(not alarms, f"the gateway logged: {alarms[:3]}")
