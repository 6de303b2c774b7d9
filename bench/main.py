"""Measures hookledger beside a Node and PostgreSQL receiver, and prints Markdown.

Needs Linux, wrk, Node, PostgreSQL, Chromium and a C compiler. Data goes under TMPDIR, which must be on a real disk.
The exit status is 1 if a request failed or a delivery went missing, but not for a goal that was missed.
"""

import argparse
import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path

import report
import stores
from plan import QUICK, Plan, Sizes
from rows import (
    chat,
    console,
    everywhere,
    features,
    forwarding,
    full,
    ingest,
    mcp,
    postgres,
    pressure,
    proof,
    providers,
    queues,
    recovery,
    search,
)
from system import BENCH, BenchError, output_of, require, temporary_folder

ROWS: dict[str, Callable[[Plan], Iterator[report.Line]]] = {
    "ingest": ingest.varied_bodies,
    "small": ingest.small_bodies,
    "slow-sync": ingest.slow_syncs,
    "single": ingest.one_connection,
    "providers": providers.rates,
    "full": full.rate,
    "queries": full.queries,
    "crash": full.crash,
    "rebuild": full.rebuild,
    "large": pressure.large_bodies,
    "flood": pressure.forged_flood,
    "forward": forwarding.rate,
    "backlog": forwarding.dead_target,
    "tenants": forwarding.idle_tenants,
    "chat": chat.messages,
    "postgres": postgres.rates,
    "takeover": postgres.takeover,
    "export": proof.exports,
    "proofs": proof.proofs,
    "payloads": proof.payload_checks,
    "search": search.contains,
    "as-of": search.as_of,
    "retention": recovery.retention,
    "recovery": recovery.copies,
    "redis": queues.redis_stream,
    "brokers": queues.other_brokers,
    "mcp": mcp.tools,
    "console": console.pages,
    "live-views": console.live_views,
    "features": features.timings,
    "everywhere": everywhere.timings,
}
ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
ADJUSTABLE = {
    "rounds": "rounds of each comparison",
    "seconds": "length of one round",
    "fill": "deliveries in the full ledger",
    "backlog": "deliveries waiting for the dead target",
    "tenants": "idle tenants",
    "providers": "providers compared with GitHub",
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    rows = "\n".join(f"  {name:10} {row.__doc__}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        "bench/run", description=__doc__, epilog=f"rows:\n{rows}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="what to measure (default: all)")
    parser.add_argument("--binary", type=Path, metavar="FILE", help="measure this instead of building a release")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the full ledger here, and use it again")
    parser.add_argument("--quick", action="store_true", help="only check that it works: the figures mean nothing")
    for name, meaning in ADJUSTABLE.items():
        parser.add_argument(
            f"--{name}", type=positive, metavar="N", help=f"{meaning} (default: {getattr(Sizes, name):,})"
        )
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {', '.join(ROWS)}")
    if arguments.binary and not arguments.binary.is_file():
        parser.error(f"{arguments.binary} is not a file")
    return arguments


def build_release() -> Path:
    programs = ["--workspace", "--bin", "hookledger", "--bin", stores.STAND_IN]
    built = subprocess.run(["cargo", "build", "--release", *programs], cwd=BENCH.parent, check=False)
    require(built.returncode == 0, "the build failed")
    workspace = json.loads(output_of(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=BENCH.parent))
    return Path(workspace["target_directory"], "release", "hookledger")


def measure(plan: Plan, names: list[str]) -> list[str]:
    """Prints the report and returns the rows that failed, which do not stop the others."""
    lines: list[report.Line] = []
    failed = []
    for name in names:
        print(f"{name}:", file=sys.stderr)
        began = time.monotonic()
        try:
            for line in ROWS[name](plan):
                lines.append(line)
        except (BenchError, OSError, HTTPException, subprocess.SubprocessError) as error:
            print(f"  FAILED: {error}", file=sys.stderr)
            lines.append(report.Result(f"`{name}`", "", "failed", is_met=False))
            failed.append(name)
        print(f"  took {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(report.render(plan, lines))
    return failed


def unwind(number: int, _: object) -> None:
    """Leaves every `with`, which ends the processes and removes the folders. A second signal must not stop that."""
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> None:
    arguments = parse_arguments()
    for ending in ENDINGS:
        signal.signal(ending, unwind)
    given = {name: value for name in ADJUSTABLE if (value := getattr(arguments, name))}
    sizes = replace(QUICK if arguments.quick else Sizes(), **given)
    binary = (arguments.binary or build_release()).resolve()
    with temporary_folder() as scratch:
        failed = measure(Plan(binary, sizes, scratch, arguments.keep), arguments.rows or list(ROWS))
    require(not failed, f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench/run: {error}")
