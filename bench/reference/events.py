"""Analytics: each event is counted as it arrives, by `events.lua`."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, json, msgpack
from redis.asyncio import Redis
from starlette.exceptions import HTTPException

from .layout import FACTS, pack_id

_ENGAGING = ("like", "share", "comment", "click")


class Event(Struct, rename="camel", omit_defaults=True, gc=False):
    event_id: str
    type: Literal["impression", "engagement", "session"]
    at: datetime
    post_id: Annotated[int, Meta(ge=0)] = 0
    viewer_id: int | None = None
    action: Literal["like", "share", "comment", "click", "dwell", "hide"] | None = None
    visible_ms: int = 0
    visible_fraction: float = 1
    duration_ms: int = 0
    served_id: str | None = None


class Upload(Struct):
    events: Annotated[list[Event], Meta(max_length=1_000)]
    client: dict[str, str] = {}


class Events:
    def __init__(self, record: Redis, cache: Redis) -> None:
        self._record: Any = record  # redis-py types each reply as perhaps not awaitable
        self._cache: Any = cache
        self._authors: dict[int, str] = {}  # by post

    async def collect(self, caller: int, trusted: bool, upload: Upload) -> bytes:
        """The receipt, once the events are counted and on disk."""
        await self._learn_authors({event.post_id for event in upload.events if event.post_id})
        rows, rejected = [], []
        for index, event in enumerate(upload.events):
            viewer = caller if event.viewer_id is None else event.viewer_id
            author = self._authors.get(event.post_id)
            if viewer != caller and not trusted:
                rejected.append({"index": index, "reason": "Only a service can name another viewer."})
            elif author is None and event.type != "session":
                rejected.append({"index": index, "reason": "There is no such post."})
            else:
                # All are strings, since Lua is slow to format a number.
                row = str(viewer), event.event_id, json.encode(event).decode()
                if measure := _measure(event):
                    hour = int(event.at.timestamp()) // 3_600
                    row += measure, str(event.post_id), author, str(hour // 24), str(hour)
                rows.append(row)
        await self._record.fcall("count_events", 0, json.encode(upload.client), msgpack.encode(rows))
        return json.encode({"accepted": len(rows), "rejected": rejected})

    async def figures(self, caller: int, post: int | None = None, account: int | None = None) -> bytes:
        """The totals of a post or of an account, for its author."""
        if post is not None:
            await self._learn_authors({post})
        if str(caller) != (str(account) if post is None else self._authors.get(post)):
            raise HTTPException(403)
        subject, counts, days = f"a:{account}" if post is None else f"p:{post}", Counter[str](), set[int]()
        for field, count in (await self._record.hgetall(f"counts:{subject}")).items():
            hour, measure = field.decode().split(":")
            counts[measure] += int(count)
            days.add(int(hour) // 24)
        totals = {
            "views": counts["views"],
            "impressions": counts["impressions"],
            "reach": await self._record.pfcount(*(f"reach:{day}:{subject}" for day in days)) if days else 0,
            "engagements": sum(counts[action] for action in _ENGAGING),
        }
        return json.encode({"totals": totals})

    async def _learn_authors(self, posts: set[int]) -> None:
        if new := [pack_id(post) for post in posts if post not in self._authors]:
            facts = np.frombuffer(b"".join(filter(None, await self._cache.hmget("facts", new))), FACTS)
            self._authors.update(zip(facts["id"].tolist(), map(str, facts["author"].tolist()), strict=True))


def _measure(event: Event) -> str | None:
    """What it counts towards, once a day."""
    if event.type == "impression":
        return "impressions" if event.visible_ms >= 1_000 and event.visible_fraction >= 0.5 else None
    return event.action if event.type == "engagement" and event.action in _ENGAGING else None
