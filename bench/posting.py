"""Fan-out. It runs after all else on a graph, since it floods the feeds, and the quicker system's far more."""

from collections.abc import Iterator

from . import wrk
from .datasets import TEXT
from .registry import Figure, measurement
from .systems import System
from .timing import timed

_FOLLOWERS, _AUTHORS, _BATCH = 200, 50, 100


@measurement("feeds", "deliveries/s")
def fanout_single(system: System, seconds: int) -> Iterator[Figure]:
    authors, service = system.dataset.authors_with(_FOLLOWERS, _AUTHORS), system.headers(role="service")
    requests = [
        wrk.request("POST", "/v1/posts", service | {"Rayfeed-Account": str(author)}, {"text": TEXT})
        for author in authors
    ]
    return _fan_out(system, requests, [[author] for author in authors], seconds)


@measurement("feeds", "deliveries/s")
def fanout_batch(system: System, seconds: int) -> Iterator[Figure]:
    authors = system.dataset.authors_with(_FOLLOWERS, _AUTHORS) * (_BATCH // _AUTHORS)
    batch = {"posts": [{"authorId": str(author), "text": TEXT} for author in authors]}
    request = wrk.request("POST", "/v1/posts/batch", system.headers(role="service"), batch)
    return _fan_out(system, [request], [authors], seconds)


def _fan_out(system: System, requests: list[bytes], authors: list[list[int]], seconds: int) -> Iterator[Figure]:
    """From the first post until the last is visible. `authors` are those of each request's posts."""
    audiences = {author: [author, *system.dataset.followers[author]] for each in authors for author in each}
    system.activate(viewer for audience in audiences.values() for viewer in audience)
    reach = [sum(len(audiences[author]) for author in each) for each in authors]

    def run(seconds: int) -> Figure:
        before = system.deliveries()
        load = wrk.run(system, requests, seconds, settle=True)
        elapsed = load.seconds + timed(system.drain)
        counted, due = system.deliveries() - before, sum(reach[place % len(reach)] for place in load.sent)
        return Figure(min(counted, due) / elapsed, load.faults | {"miscounted": abs(due - counted)})

    run(max(1, seconds // 2))
    while True:
        yield run(seconds)
