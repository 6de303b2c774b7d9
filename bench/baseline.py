"""The peer: Fastify on a PostgreSQL that is tuned for writes and still durable."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from client import Client
from gateway import Throughput
from load import Load
from payloads import SECRET
from system import BENCH, LOOPBACK, Child, Environment, output_of, require, temporary_folder, unused_ports

SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "1GB",
    "max_wal_size": "4GB",
    "default_toast_compression": "lz4",
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
}


def postgres_program(name: str) -> Path:
    """From the newest version in Debian's layout."""
    versions = [int(found.parents[1].name) for found in Path("/usr/lib/postgresql").glob("*/bin/postgres")]
    require(versions, "PostgreSQL is not installed in /usr/lib/postgresql")
    return Path(f"/usr/lib/postgresql/{max(versions)}/bin/{name}")


def install(folder: Path) -> None:
    for name in ("baseline.js", "pages.js", "package.json", ".npmrc"):
        shutil.copy(BENCH / name, folder)
    output_of(["npm", "install", "--omit=dev", "--ignore-scripts", "--no-audit", "--prefer-offline"], cwd=folder)


@contextmanager
def postgres(port: int, environment: Environment) -> Iterator[None]:
    with temporary_folder() as folder:
        # It refuses to run as root.
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        layout = ["--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8"]
        output_of([postgres_program("initdb"), *layout], cwd=folder, user=user)
        settings = [f"--{name}={value}" for name, value in {**SETTINGS, "port": port}.items()]
        command = [str(postgres_program("postgres")), "-D", "data", *settings]
        probe = [str(postgres_program("pg_isready")), "--quiet", f"--host={LOOPBACK}", f"--port={port}"]
        # SIGQUIT takes its workers with it, and writes no checkpoint.
        with Child(command, signal.SIGQUIT, cwd=folder, user=user, env={**os.environ, **environment}) as server:
            server.wait_until_ready(lambda: subprocess.run(probe, check=False).returncode == 0)
            yield


class Baseline:
    def __init__(self, port: int) -> None:
        self.ingress = Client(port)

    def throughput(self, load: Load) -> Throughput:
        # Not counted: a second in which Node compiles its hot paths and opens its pool.
        warming = replace(load, seconds=1).send(self.ingress.port)
        outcome = load.send(self.ingress.port)
        acknowledged, stored = warming.answered + outcome.answered, Client(self.ingress.port).get("/stored")
        require(stored >= acknowledged, f"the baseline acknowledged {acknowledged}, but stored {stored}")
        return Throughput(outcome, outcome.answered / outcome.seconds)


@contextmanager
def serving(installed: Path, postgres_environment: Environment) -> Iterator[Baseline]:
    port, database_port = unused_ports(2)
    command = ["node", "baseline.js", str(port), str(database_port), SECRET]
    with postgres(database_port, postgres_environment), Child(command, cwd=installed) as node:
        node.wait_until_ready(lambda: Client(port).get("/stored") == 0)
        yield Baseline(port)
