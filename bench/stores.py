"""Each store, new and empty, as the variables that point a gateway at it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import baseline
from system import LOOPBACK, Child, Environment, require, temporary_folder, unused_ports

STAND_IN = "kurrentdb-stand-in"


@contextmanager
def postgres() -> Iterator[Environment]:
    [port] = unused_ports(1)
    with baseline.postgres(port, {}):
        yield {"HOOKLEDGER_STORE": f"postgres://postgres@{LOOPBACK}:{port}/postgres"}


@contextmanager
def kurrentdb_stand_in(program: Path) -> Iterator[Environment]:
    require(program.is_file(), f"{program} is missing: build it with `cargo build --workspace`")
    with Child([program]) as server, temporary_folder() as sealed:
        server.wait_until_ready(lambda: server.printed().endswith("\n"))
        yield {"HOOKLEDGER_STORE": server.printed().strip(), "HOOKLEDGER_SEALED": str(sealed)}


def each(binary: Path) -> dict[str, AbstractContextManager[Environment]]:
    """The stand-in is looked for beside hookledger."""
    return {
        "Embedded": nullcontext({}),
        "PostgreSQL": postgres(),
        "KurrentDB's stand-in": kurrentdb_stand_in(binary.with_name(STAND_IN)),
    }
