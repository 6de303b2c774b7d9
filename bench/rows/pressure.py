"""What ordinary requests get beside huge ones and forged ones."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import payloads
from load import CONNECTIONS, Load
from payloads import Payload
from plan import Figures, Plan
from report import Result, at_most, faster
from rows.ingest import of_gateway
from system import require, seconds_for

LARGE_CLIENTS = 20
SMALL_REQUEST_PAUSE_SECONDS = 0.005


def _upload_together(plan: Plan, large: Payload) -> tuple[float, float]:
    """The peak memory, and the longest that a small request took meanwhile, in ms."""
    small, small_seconds = payloads.small()[0], list[float]()
    # The gateway ends first, so that no client is left waiting for it.
    with ThreadPoolExecutor(LARGE_CLIENTS) as clients, plan.empty_gateway() as gateway:
        uploads = [clients.submit(gateway.deliver, large) for _ in range(LARGE_CLIENTS)]
        while not (small_seconds and all(upload.done() for upload in uploads)):
            small_seconds.append(seconds_for(lambda: gateway.deliver(small)))
            time.sleep(SMALL_REQUEST_PAUSE_SECONDS)
        ids = [upload.result() for upload in uploads]
        gateway.settle(len(ids) + len(small_seconds))
        peak_mib = gateway.peak_mib()
        require(gateway.api.fetch("GET", f"/v1/deliveries/{ids[-1]}/payload") == large.body, "a body came back changed")
    return peak_mib, 1000 * max(small_seconds)


def large_bodies(plan: Plan) -> Iterator[Result]:
    """memory, and the wait of small requests, while 20 clients send 25 MB each"""
    megabytes = plan.sizes.large_megabytes
    for kind, make in (("incompressible", payloads.incompressible), ("JSON", payloads.large_json)):
        large = make(megabytes * 1_000_000)
        peaks, waits = zip(*(_upload_together(plan, large) for _ in range(plan.sizes.rounds)), strict=True)
        measure = f"{LARGE_CLIENTS} {kind} bodies of {megabytes} MB at once, all accepted"
        yield at_most(f"{measure}: peak memory", 512, max(peaks), "MiB")
        yield at_most(f"{measure}: slowest small request", 100, max(waits), "ms")


def forged_flood(plan: Plan) -> Iterator[Result]:
    """the honest rate while half the connections send forged requests"""
    calm = Load(payloads.varied(), plan.sizes.seconds)
    honest = replace(calm, connections=CONNECTIONS // 2)
    forged = replace(honest, payloads=[Payload(each.event, each.body, "not the secret") for each in honest.payloads])

    def flooded() -> Figures:
        with plan.empty_gateway() as gateway, forged.started(gateway.ingress.port) as flood:
            rate, refusals = gateway.throughput(honest).per_second, flood.refused()
            reasons = {rejection["reason"] for rejection in gateway.api.get("/v1/rejections")["items"]}
            require(any("signature" in reason for reason in reasons), f"the flood was refused for {reasons}")
        return {"rate": rate, "forged_rate": refusals.answered / refusals.seconds}

    during, without = plan.alternate(flooded, lambda: of_gateway(plan, calm))
    measure = f"{honest.connections} honest connections beside {forged.connections} forged"
    yield faster(measure, 0.5, during["rate"], without["rate"], f"on {calm.connections} with no flood")
