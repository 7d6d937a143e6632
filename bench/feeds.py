"""Reading feeds, in running order."""

import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import psutil

from . import memory, scoring, wrk
from .model import all_actions, model_text, simulated_rows
from .reference.layout import CANDIDATES
from .registry import Figure, measurement
from .systems import Failure, Rayfeed, Reference, System
from .timing import timed

_PAGE, _CHECKED = 20, 25
_LONGEST_WARM_UP_S = 600


@measurement("feeds", "µs", needs="nothing")
def score_500(system: System, _: int) -> Iterator[Figure]:
    while True:
        both = scoring.measure(model_text(), simulated_rows(CANDIDATES))
        yield Figure(both.rayfeed_us if isinstance(system, Rayfeed) else both.lightgbm_us)


@measurement("feeds", "bytes", needs="nothing")
def timeline_entry(system: System, _: int) -> Iterator[Figure]:
    yield _entry_size(system, compact=False)


@measurement("feeds", "bytes", needs="nothing")
def timeline_entry_listpack(system: System, _: int) -> Iterator[Figure]:
    """Against a Redis that is set up for memory instead of for fan-out."""
    yield _entry_size(system, compact=True)


@measurement("feeds", "s", needs="dataset")
def import_follows(system: System, _: int) -> Iterator[Figure]:
    while True:
        with TemporaryDirectory(dir=system.folder) as empty:
            seconds = timed(type(system)(system.dataset, Path(empty)).import_follows)
        yield Figure(seconds)


@measurement("feeds", "s")
def second_start(system: System, _: int) -> Iterator[Figure]:
    while True:
        system.down()
        yield Figure(timed(system.up))


@measurement("feeds", "bytes")
def viewer_memory(system: System, _: int) -> Iterator[Figure]:
    """Without the posts, which the reference holds whether or not anybody reads them."""
    viewers = system.dataset.viewers
    if isinstance(system, Reference):
        before = system.timeline_memory()
        system.activate(viewers)
        yield Figure((system.timeline_memory() - before) / len(viewers))
    elif isinstance(system, Rayfeed):
        yield Figure(memory.of_viewers(system.settings, viewers))


@measurement("feeds", "% of a core", alone=True)
def idle(system: Rayfeed, seconds: int) -> Iterator[Figure]:
    """Our actors, replicas and Redis servers, with the threads that Ray runs in them.

    It is one long run, to take in the jobs that come each minute, after a wait for the first round of those.
    """
    status = system.call("GET", "/v1/admin/status", system.headers(role="admin"))
    processes = [psutil.Process(each["pid"]) for each in status["components"]]
    time.sleep(6 * seconds)
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(10 * seconds)
    yield Figure(10 * (sum(sum(process.cpu_times()[:2]) for process in processes) - before) / seconds)


@measurement("feeds", "pages/s")
def ranked_first(system: System, seconds: int) -> Iterator[Figure]:
    for load in _read(system, dict.fromkeys(system.dataset.viewers, "/v1/feed"), seconds):
        yield Figure(load.rate, load.faults)


@measurement("feeds", "pages/s")
def ranked_later(system: System, seconds: int) -> Iterator[Figure]:
    first = system.read(dict.fromkeys(system.dataset.viewers, "/v1/feed"))
    paths = {viewer: f"/v1/feed?cursor={quote(page['nextCursor'])}" for viewer, page in first.items()}
    for load in _read(system, paths, seconds):
        yield Figure(load.rate, load.faults)


@measurement("feeds", "pages/s")
def chronological(system: System, seconds: int) -> Iterator[Figure]:
    for load in _read(system, dict.fromkeys(system.dataset.viewers, "/v1/feed?order=chronological"), seconds):
        yield Figure(load.rate, load.faults)


@measurement("feeds", "ms")
def ranked_latency(system: System, seconds: int) -> Iterator[Figure]:
    """The median first page, with one client."""
    for load in _read(system, dict.fromkeys(system.dataset.viewers, "/v1/feed"), seconds, connections=1):
        assert load.median_ms is not None
        yield Figure(load.median_ms, load.faults)


@measurement("feeds", "pages/s")
def ranked_all_actions(system: System, seconds: int) -> Iterator[Figure]:
    def restart_with(models: dict[str, str]) -> None:
        system.down()
        system.rank_with(models)
        system.up()

    restart_with(all_actions())
    try:
        yield from ranked_first(system, seconds)
    finally:
        restart_with({"like": model_text()})


def _read(
    system: System, paths: dict[int, str], seconds: int, connections: int = wrk.CONNECTIONS
) -> Iterator[wrk.Load]:
    """Runs of each viewer's GET in rotation, after a warm-up, and each followed by a check of some pages."""
    system.activate(paths)
    requests = [wrk.request("GET", path, system.headers(viewer)) for viewer, path in paths.items()]
    sample = dict(list(paths.items())[:: max(1, len(paths) // _CHECKED)])
    warm_up = max(1, seconds // 2)
    while wrk.run(system, requests, warm_up).answered < len(requests):  # until every page has been asked for
        warm_up *= 2
        if warm_up > _LONGEST_WARM_UP_S:
            raise Failure(f"{system.name} is too slow to warm up.")
    while True:
        load = wrk.run(system, requests, seconds, connections)
        for viewer, page in system.read(sample).items():
            _check(system, viewer, page)
        yield load


def _check(system: System, viewer: int, page: dict) -> None:
    items = page["items"]
    authors = [int(item["author"]["id"]) for item in items]
    longest_run = max((len(list(run)) for _, run in groupby(authors)), default=0)
    times = [item["createdAt"][:19] for item in items]
    for fault, found in {
        f"is not {_PAGE} distinct posts": not len(items) == len({item["postId"] for item in items}) == _PAGE,
        "has a muted author or a stranger": not system.dataset.sources[viewer].issuperset(authors),
        "has three posts in a row by one author": page["model"] and longest_run > 2,
        "is not in time order": not page["model"] and times != sorted(times, reverse=True),
    }.items():
        if found:
            raise Failure(f"{system.name}'s page for {viewer} {fault}.")


def _entry_size(system: System, compact: bool) -> Figure:
    if isinstance(system, Rayfeed):
        return Figure(memory.of_rings())
    with TemporaryDirectory(dir=system.folder) as empty:
        return Figure(memory.of_sorted_sets(Path(empty), compact))
