"""Simulated events as requests, and the totals that they must come to."""

import math
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from typing import Any
from uuid import uuid4

import numpy as np
from msgspec import Raw
from pyroaring import BitMap64

from . import wrk
from .events import AUTHORS, IMPRESSION, KINDS, SESSION, VIEWERS, Events, simulate
from .systems import Failure, System

APP_BATCH, SERVICE_BATCH = 50, 1_000

_POSTS = 10_000
_MOST_EVENTS = 4_000_000  # at a time: within the backlog that Rayfeed accepts
_CLIENT = {"platform": "web", "version": "1.4.0", "country": "NL"}
_TOTALS = ("views", "impressions", "engagements")


class Traffic:
    def __init__(self, system: System) -> None:
        self._system = system
        self._random = np.random.default_rng(7)
        self._posts = system.publish(AUTHORS[n % len(AUTHORS)] for n in range(system.dataset.scaled(_POSTS)))
        self._tokens = [system.headers(viewer) for viewer in VIEWERS]
        self._due = Counter[str]()
        self._once_a_day = {"impressions": BitMap64(), "engagements": BitMap64()}

    def requests(self, count: float, batch: int, hot: float) -> list[bytes]:
        """About `count` new events, which must all be sent. The `hot` share of them go to one post.

        An app's batch has one viewer's events, under their token. A service's names each event's viewer.
        """
        batches = math.ceil(min(count, _MOST_EVENTS) / batch)
        events, now = simulate(self._random, batches * batch, len(VIEWERS), len(self._posts)), datetime.now(UTC)
        events.posts[self._random.random(len(events.posts)) < hot] = 0
        if from_apps := batch == APP_BATCH:
            events.viewers[:] = events.viewers[::batch].repeat(batch)
        self._expect(events, now.toordinal())
        encoded, service = self._encode(events, now, name_viewers=not from_apps), self._system.headers(role="service")
        return [
            wrk.request(
                "POST",
                "/v1/events",
                self._tokens[events.viewers[start]] if from_apps else service,
                {"client": _CLIENT, "events": Raw(f"[{','.join(encoded[start : start + batch])}]")},
            )
            for start in range(0, len(encoded), batch)
        ]

    def check(self) -> None:
        """The authors' figures must add up to all that has been sent."""
        figures = self._system.read({author: f"/v1/analytics/accounts/{author}" for author in AUTHORS})
        counted = Counter({name: sum(each["totals"][name] for each in figures.values()) for name in _TOTALS})
        if counted != self._due:
            raise Failure(f"{self._system.name} counted {dict(counted)}, but was sent {dict(self._due)}.")

    def _expect(self, events: Events, day: int) -> None:
        keys = ((day * len(VIEWERS) + events.viewers) * len(self._posts) + events.posts) * len(KINDS) + events.kinds
        self._due["views"] += int(events.is_view.sum())
        for name, counted in (("impressions", events.is_view), ("engagements", events.is_engagement)):
            self._once_a_day[name].update(keys[counted].tolist())
            self._due[name] = len(self._once_a_day[name])

    def _encode(self, events: Events, now: datetime, name_viewers: bool) -> list[str]:
        at, encoded = now.isoformat(timespec="milliseconds"), []
        for event_id, viewer, post, kind, ms in zip(*(column.tolist() for column in events), strict=True):
            if kind == SESSION:
                rest = f'"session","durationMs":{30 * ms}'
            elif kind == IMPRESSION:
                rest = f'"impression","postId":"{self._posts[post]}","visibleMs":{ms},"visibleFraction":0.8'
            else:
                rest = f'"engagement","postId":"{self._posts[post]}","action":"{KINDS[kind]}"'
            named = f',"viewerId":"{viewer}"' if name_viewers else ""
            encoded.append(f'{{"eventId":"{event_id.decode()}","at":"{at}","type":{rest}{named}}}')
        return encoded


@cache
def traffic_to(system: System) -> Traffic:
    return Traffic(system)


def one_view(post: str) -> dict[str, Any]:
    """A body for `/v1/events`."""
    event = {"eventId": uuid4(), "type": "impression", "postId": post, "at": datetime.now(UTC), "visibleMs": 2_000}
    return {"events": [event]}
