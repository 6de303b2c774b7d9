"""Child processes, loopback ports, waiting and timing."""

import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 600

Command = Sequence[str | Path]
Environment = Mapping[str, str]


class BenchError(Exception):
    """Something went wrong that makes a figure worthless."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BenchError(otherwise)


def output_of(command: Command, **how: Any) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3600, **how)
    require(done.returncode == 0, f"{' '.join(map(str, command))} failed: {done.stderr[-1000:]}")
    return str(done.stdout)


class Child:
    """A process that ends with its `with` block."""

    def __init__(self, command: Command, last_signal: int = signal.SIGKILL, **how: Any) -> None:
        self.name = Path(command[0]).name
        self._last_signal = last_signal
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, **how)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(self._last_signal)
        self.process.wait()
        self._log.close()

    def printed(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def finish(self) -> str:
        status = self.process.wait(PATIENCE_SECONDS)
        require(status == 0, f"{self.name} ended with status {status}: {self.printed()[-1000:]}")
        return self.printed()

    def wait_until_ready(self, is_ready: Callable[[], object]) -> None:
        def check() -> object:
            if self.process.poll() is not None:
                raise BenchError(f"{self.name} did not start: {self.printed()[-1000:]}")
            try:
                return is_ready()
            except ConnectionError:
                return False

        wait_until(f"{self.name} is ready", check)

    def memory_mib(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        require(f"{field}:" in status, f"{self.name} has ended")
        return int(status.split(f"{field}:")[1].split()[0]) / 1024


def wait_until(what: str, holds: Callable[[], object], pause: float = 0.005) -> None:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        require(time.monotonic() < give_up, f"gave up waiting until {what}")
        time.sleep(pause)


def seconds_for(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextmanager
def closed_port() -> Iterator[int]:
    """A port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as holder:
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


def unused_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(closed_port()) for _ in range(count)]


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hookledger-bench-") as name:
        # PostgreSQL may run as another user.
        Path(name).chmod(0o755)
        yield Path(name)
