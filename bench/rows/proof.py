"""Exports, proofs, bundles and `verify`."""

import json
import random
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import payloads
from gateway import Gateway
from plan import Plan
from report import Result, Timing, amount, at_most, percentile
from system import require, seconds_for, temporary_folder

EVENTS_PER_SECOND = 300_000
MEGABYTES_PER_SECOND = 500
MEMORY_MIB = 150
# Enough payloads for the start of the process not to count.
HISTORIES_OF_PAYLOADS = 10
KEY = "hookledger-keys/checkpoint.pub"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float


def _run(gateway: Gateway, output: Path, *arguments: str | Path) -> Run:
    began, peaks_kib = time.perf_counter(), [0]
    command = [gateway.binary, *arguments]
    with (
        output.open("wb") as file,
        subprocess.Popen(command, stdout=file, cwd=gateway.home, env=gateway.environment) as process,
    ):
        # Watched while it runs, since the peak that its exit reports starts from this script's own.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks_kib.extend(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))
            time.sleep(0.005)
    require(process.returncode == 0, f"hookledger {arguments[0]} failed")
    return Run(time.perf_counter() - began, max(peaks_kib) / 1024)


def _verify(gateway: Gateway, folder: Path, *arguments: str | Path) -> tuple[Run, Any]:
    run = _run(gateway, folder / "report", "verify", "--json", "--key", KEY, *arguments)
    return run, json.loads((folder / "report").read_text())


def _at_least(measure: str, goal: float, value: float, unit: str) -> Result:
    return Result(measure, f"≥ {amount(goal, unit)}", amount(value, unit), is_met=value >= goal)


def exports(plan: Plan) -> Iterator[Result]:
    """events a second through `export` and `verify`, on the full ledger"""
    with plan.full_gateway() as gateway, temporary_folder() as folder:
        export, checkpoint, head = folder / "export", folder / "checkpoint", gateway.stats()["head"]
        runs = {"`export` from a running gateway": _run(gateway, export, "export", "--checkpoint", checkpoint)}
        gateway_mib = gateway.peak_mib()
        gateway.stop()
        runs["`verify --export`"], of_export = _verify(gateway, folder, "--export", export, "--checkpoint", checkpoint)
        runs["`export --data`"] = _run(gateway, export, "export", "--data", "hookledger-data")
        runs["`verify --data`, with its small payloads"], of_ledger = _verify(gateway, folder)
        require(min(of_export["covered"], of_ledger["covered"]) >= head, "not every event was checked")
        gateway.start()
    for name, run in runs.items():
        yield _at_least(f"{head:,} events: {name}", EVENTS_PER_SECOND, head / run.seconds, "/s")
    peak_mib = max(gateway_mib, *(run.peak_mib for run in runs.values()))
    yield at_most(f"{head:,} events: peak memory of any of those", MEMORY_MIB, peak_mib, "MiB")


def proofs(plan: Plan) -> Iterator[Result]:
    """p99 of proofs on the full ledger"""
    # Picked before a restart, so that the picking warms no cache of the gateway's.
    with plan.full_gateway() as gateway:
        head = gateway.stats()["head"]
        sizes = random.Random(head).choices(range(head // 50, head), k=plan.sizes.samples)
        picked = [item for size in sizes for item in gateway.api.get(f"/v1/deliveries?limit=1&as_of={size}")["items"]]
    requests = {
        "an inclusion proof": [f"/v1/deliveries/{delivery['id']}/proof" for delivery in picked],
        "a consistency proof": [f"/v1/consistency?from={size}" for size in sizes],
        "a checkpoint": ["/v1/checkpoint"] * len(sizes),
    }
    with plan.full_gateway() as gateway:

        def milliseconds(path: str) -> float:
            return 1000 * seconds_for(lambda: gateway.api.fetch("GET", path))

        p99s = {name: percentile([milliseconds(path) for path in paths], 99) for name, paths in requests.items()}
    for name, p99 in p99s.items():
        yield at_most(f"{plan.sizes.fill:,} stored: {name}, p99", 10, p99, "ms")


def payload_checks(plan: Plan) -> Iterator[Result | Timing]:
    """`verify` and bundles over payloads of ordinary size"""
    with plan.empty_gateway() as gateway, temporary_folder() as folder:
        stored = gateway.settle(gateway.fill(payloads.varied(), HISTORIES_OF_PAYLOADS * plan.sizes.history))
        writing = _run(gateway, folder / "bundle", "bundle", "--tenant", "default", "--payloads")
        gateway.stop()
        reading, of_bundle = _verify(gateway, folder, "--bundle", folder / "bundle")
        checking, of_ledger = _verify(gateway, folder)
    require(of_bundle["payloads"] == of_ledger["payloads"] == stored, "not every payload was checked")
    megabytes = of_ledger["payload_bytes"] / 1e6
    yield _at_least(f"`verify --data`, {stored:,} payloads", MEGABYTES_PER_SECOND, megabytes / checking.seconds, "MB/s")
    yield at_most(f"`verify --data`, {stored:,} payloads: peak memory", MEMORY_MIB, checking.peak_mib, "MiB")
    yield Timing(f"`bundle --payloads` ({stored:,})", amount(megabytes / writing.seconds, "MB/s"))
    yield Timing(f"`verify --bundle` ({stored:,})", amount(megabytes / reading.seconds, "MB/s"))
