"""Reads, posts and events together: the top rate, and then latency and freshness at the reference's top rate."""

import random
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from urllib.parse import quote

import numpy as np

from . import wrk
from .client import connect
from .datasets import TEXT
from .registry import Figure, measurement
from .systems import Failure, Reference, System
from .timing import meanwhile

_SHARES = {"ranked": 50, "chronological": 15, "later": 15, "events": 15, "post": 5}
_REQUESTS, _CONNECTIONS = 20_000, 256
_NEVER_S = 60
_reference_rates: dict[str, float] = {}  # by data set; the reference is measured first


@measurement("feeds", "requests/s")
def mixed_rate(system: System, seconds: int) -> Iterator[Figure]:
    requests = _mix(system)
    while True:
        load = wrk.run(system, requests, seconds)
        yield Figure(load.rate, load.faults)


@measurement("feeds", "ms")
def mixed_p99(system: System, seconds: int) -> Iterator[Figure]:
    requests = _mix(system)
    rate = _reference_rate(system, requests, seconds)
    while True:
        load = wrk.at_rate(system, requests, seconds, rate, _CONNECTIONS)
        assert load.p99_ms is not None
        yield Figure(load.p99_ms, load.faults)


@measurement("feeds", "ms")
def mixed_freshness_p95(system: System, seconds: int) -> Iterator[Figure]:
    requests, viewer = _mix(system), system.dataset.viewers[0]
    rate, author = _reference_rate(system, requests, seconds), max(system.dataset.sources[viewer] - {viewer})
    while True:
        yield freshness_p95(system, author, viewer, lambda: wrk.at_rate(system, requests, seconds, rate, _CONNECTIONS))


def freshness_p95(system: System, author: int, viewer: int, run: Callable[[], wrk.Load]) -> Figure:
    """Milliseconds from sending a post until a follower's first page in time order has it, during the run."""
    with connect(system, viewer) as reader:

        def probe() -> float:
            began, [post] = time.perf_counter(), system.publish([author])
            while post not in [item["postId"] for item in reader.get("/v1/feed?order=chronological")["items"]]:
                if time.perf_counter() - began > _NEVER_S:
                    raise Failure(f"{system.name} never showed the post {post}.")
                time.sleep(0.005)
            return 1000 * (time.perf_counter() - began)

        with meanwhile(probe, pause_s=0.1) as waits:
            load = run()
    return Figure(float(np.percentile(waits, 95)), load.faults)


def _reference_rate(system: System, requests: list[bytes], seconds: int) -> float:
    if isinstance(system, Reference) and system.dataset.name not in _reference_rates:
        _reference_rates[system.dataset.name] = wrk.run(system, requests, seconds).rate
    return _reference_rates[system.dataset.name]


def _mix(system: System) -> list[bytes]:
    """After a warm-up with it."""
    chance, viewers, now = random.Random(5), system.dataset.viewers, datetime.now(UTC).isoformat()
    pages = system.read(dict.fromkeys(viewers, "/v1/feed?order=chronological"))
    headers, service = {viewer: system.headers(viewer) for viewer in viewers}, system.headers(role="service")

    def request(kind: str, viewer: int) -> bytes:
        if kind == "post":
            return wrk.request("POST", "/v1/posts", service | {"Rayfeed-Account": str(viewer)}, {"text": TEXT})
        if kind == "events":
            view = {"type": "impression", "at": now, "visibleMs": 2_000}
            posts = [item["postId"] for item in pages[viewer]["items"][:10]]
            events = [view | {"eventId": f"{random.getrandbits(128):032x}", "postId": post} for post in posts]
            return wrk.request("POST", "/v1/events", headers[viewer], {"events": events})
        query = f"cursor={quote(pages[viewer]['nextCursor'])}" if kind == "later" else f"order={kind}"
        return wrk.request("GET", f"/v1/feed?{query}", headers[viewer])

    kinds = chance.choices(list(_SHARES), list(_SHARES.values()), k=_REQUESTS)
    requests = [request(kind, chance.choice(viewers)) for kind in kinds]
    wrk.run(system, requests, 3)
    return requests
