"""What the console's pages ask of the gateway."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

import payloads
from gateway import Gateway
from load import Load
from plan import Figures, Plan
from report import Result, at_most, faster
from system import require, seconds_for

GOAL_MILLISECONDS = 100
SAMPLES = 9
POLL_SECONDS = 2
VIEWERS = 5
FRAME = ("/v1/session", "/v1/tenants?limit=100", "/v1/retention")
# `{newest}` is a delivery's id. The finest range is asked for, since its steps end where the ledger is busy.
PAGES = {
    "overview": ("/v1/stats", "/v1/stats", "/v1/stats/series?step=2m&steps=30", "/v1/overview"),
    "deliveries": ("/v1/deliveries",),
    "filtered deliveries": ("/v1/deliveries?status=processed&source=github&trust_mode=signed",),
    "one delivery": tuple(
        f"/v1/deliveries/{{newest}}{part}" for part in ("", "/events", "/events", "/routes", "/proof", "/payload")
    ),
    "rejections": ("/v1/rejections",),
    "sources": ("/v1/providers?limit=1000", "/v1/sources"),
    "log": ("/v1/events/recent",),
    "evidence": ("/v1/checkpoint", "/v1/checkpoint/key", "/v1/checkpoints"),
    "system": ("/v1/actors?limit=1000", "/v1/nodes", "/v1/events/recent?type=ActorRestarted&limit=10"),
}
POLLED = ("/v1/deliveries", "/v1/stats", "/v1/stats/series?step=2m&steps=2", "/v1/overview")


def _ask(gateway: Gateway, paths: Sequence[str]) -> None:
    for path in paths:
        gateway.api.fetch("GET", path)


def pages(plan: Plan) -> Iterator[Result]:
    """each console page's requests, one after another, with a full ledger"""
    with plan.full_gateway() as gateway:
        [newest] = gateway.api.get("/v1/deliveries?limit=1")["items"]
        for name, paths in PAGES.items():
            load_page = partial(_ask, gateway, [path.format(newest=newest["id"]) for path in (*FRAME, *paths)])
            seconds = median(seconds_for(load_page) for _ in range(SAMPLES))
            yield at_most(f"{plan.sizes.fill:,} stored: console, {name}", GOAL_MILLISECONDS, 1000 * seconds, "ms")


def live_views(plan: Plan) -> Iterator[Result]:
    """rate while the console's overview and list of deliveries are open"""

    def with_viewers(viewers: int) -> Figures:
        with plan.empty_gateway() as gateway:
            done, rounds = threading.Event(), []

            def watch() -> None:
                while not done.wait(POLL_SECONDS / viewers):
                    rounds.append(seconds_for(partial(_ask, gateway, POLLED)))

            watcher = threading.Thread(target=watch if viewers else None)
            watcher.start()
            try:
                rate = gateway.throughput(Load(payloads.varied(), plan.sizes.seconds)).per_second
            finally:
                done.set()
                watcher.join()
            require(rounds or not viewers, "no view was answered")
        return {"rate": rate}

    watched, alone = plan.alternate(partial(with_viewers, VIEWERS), partial(with_viewers, 0))
    yield faster(
        f"Accepted and processed, {2 * VIEWERS} live views open", 0.95, watched["rate"], alone["rate"], "with none"
    )
