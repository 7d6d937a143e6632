"""Feed pages."""

import secrets
import time
from typing import Any, NamedTuple

import numpy as np
from msgspec import json
from redis.asyncio import Redis
from starlette.exceptions import HTTPException

from .layout import BLOCKED, CANDIDATES, DELETED, FACTS, FEED_LENGTH, MUTES, TIE, Table
from .ranking import Ranker

MODEL = "bench"

_SNAPSHOT_TTL_S = 1_800
_SPARE = 4  # posts fetched beyond a page, so that a hidden one seldom costs another round trip
_ITEM = b'%b,"reason":%b,"counts":{"likes":%d,"reposts":%d,"replies":%d},"viewer":{"liked":%b,"reposted":%b}}'
_BOOLEAN = (b"false", b"true")
_NO_TIE = np.array([(2**31 - 1, 0, 0, 0)], TIE).tobytes()  # sorts last


class Contents(NamedTuple):
    bodies: list[bytes]
    liked: list[int]
    reposted: list[int]


class Feed:
    def __init__(self, cache: Redis, ranker: Ranker) -> None:
        self._cache = cache
        self._ranker = ranker

    async def page(self, viewer: int, cursor: str | None, limit: int, ranked: bool) -> bytes:
        match cursor and cursor.split("."):
            case None if ranked:
                return await self._first(viewer, limit)
            case None:
                return await self._chronological(viewer, 2**53, 0, limit)
            case ["r", snapshot, start] if start.isdecimal():
                return await self._later(viewer, snapshot, int(start), limit)
            case ["c", at, post] if at.isdecimal() and post.isdecimal():
                return await self._chronological(viewer, int(at), int(post), limit)
        raise HTTPException(400, "The cursor is malformed.")

    async def _first(self, viewer: int, limit: int) -> bytes:
        posts, ties, shown = _unpack(*await self._call("candidates", viewer, FEED_LENGTH, "+inf", CANDIDATES))
        rows = np.flatnonzero(shown)
        if len(rows) > CANDIDATES:
            rows = rows[np.argpartition(-posts["at"][rows], CANDIDATES)[:CANDIDATES]]
        # `take` copies whole rows, where indexing would copy a field at a time.
        order = self._ranker.order(viewer, time.time_ns() // 1000, posts.take(rows), ties.take(rows))
        rows, snapshot = rows[order], secrets.token_hex(8)
        packed = posts["id"][rows].tobytes()
        contents = Contents(*await self._call("save_snapshot", viewer, snapshot, packed, _SNAPSHOT_TTL_S, limit))
        page = posts.take(rows[:limit])
        cursor = f"r.{snapshot}.{limit}" if len(rows) > limit else None
        return _render(viewer, page, contents, list(range(len(page))), cursor, MODEL)

    async def _later(self, viewer: int, snapshot: str, start: int, limit: int) -> bytes:
        count = limit + _SPARE
        while True:
            packed, contents = await self._call("read_snapshot", viewer, snapshot, start, count)
            posts, _, shown = _unpack(*packed)
            if not len(posts):
                raise HTTPException(400, "The cursor has expired.")
            rows = np.flatnonzero(shown).tolist()
            if len(rows) > limit or len(posts) < count:
                cursor = f"r.{snapshot}.{start + rows[limit]}" if len(rows) > limit else None
                return _render(viewer, posts, Contents(*contents), rows[:limit], cursor, MODEL)
            count *= 2

    async def _chronological(self, viewer: int, at: int, post: int, limit: int) -> bytes:
        count = limit + _SPARE
        while True:
            packed, contents = await self._call("chronological", viewer, FEED_LENGTH, at, count)
            posts, _, shown = _unpack(*packed)
            times, ids = posts["at"], posts["id"]
            newest = np.lexsort((ids, times))[::-1][:count]  # beyond `count`, the sources have gaps
            rows = newest[(shown & ((times < at) | (ids < post)))[newest]].tolist()
            if len(rows) > limit or len(posts) < count:
                cursor = f"c.{times[rows[limit - 1]]}.{ids[rows[limit - 1]]}" if len(rows) > limit else None
                return _render(viewer, posts, Contents(*contents), rows[:limit], cursor, None)
            count *= 2

    async def _call(self, function: str, *arguments: str | bytes | int) -> Any:
        return await self._cache.execute_command("FCALL", function, 0, *arguments)


def _unpack(packed_facts: bytes, packed_ties: bytes) -> tuple[Table, Table, Table]:
    """The posts, the viewer's tie to each one's author, and whether each may be shown."""
    posts, known = np.frombuffer(packed_facts, FACTS), np.frombuffer(packed_ties + _NO_TIE, TIE)
    places = known["other"].searchsorted(posts["author"])
    places[known["other"][places] != posts["author"]] = -1
    ties = known.take(places)
    return posts, ties, (posts["flags"] & DELETED) | (ties["flags"] & (BLOCKED | MUTES)) == 0


def _render(
    viewer: int, posts: Table, contents: Contents, rows: list[int], cursor: str | None, model: str | None
) -> bytes:
    facts, (bodies, liked, reposted) = posts.tolist(), contents
    items = []
    for row in rows:
        _, _, author, likes, reposts, replies, _, _, _ = facts[row]
        reason = b'"own"' if author == viewer else b'"followed"'
        marks = _BOOLEAN[liked[row]], _BOOLEAN[reposted[row]]
        items.append(_ITEM % (bodies[row], reason, likes, reposts, replies, *marks))
    rest = {
        "nextCursor": cursor,
        "since": str(time.time_ns()),
        "servedId": secrets.token_hex(12),
        "model": model,
    }
    return b'{"items":[%b],%b' % (b",".join(items), json.encode(rest)[1:])
