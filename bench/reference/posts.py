"""Writing posts: to the record, which syncs once for all its waiting clients, and then to the timelines."""

import time
from collections.abc import Sequence

import numpy as np
from msgspec import json
from redis.asyncio import Redis
from starlette.exceptions import HTTPException

from .layout import DELETED, FACTS, FEED_LENGTH, encode_body, pack_facts, pack_id

_NEW = b'%b,"reason":"own","counts":{"likes":0,"reposts":0,"replies":0},"viewer":{"liked":false,"reposted":false}}'


class Posts:
    def __init__(self, record: Redis, cache: Redis) -> None:
        self._record = record
        self._cache = cache

    async def create(self, author: int, text: str) -> bytes:
        """The new post's item."""
        [(_, body)] = await self.create_all([(author, text)])
        return _NEW % body

    async def create_all(self, drafts: Sequence[tuple[int, str]]) -> list[tuple[int, bytes]]:
        """Each post's id and body, once it is on disk and in its followers' timelines."""
        at = time.time_ns() // 1000
        # A post's id is its place in the record's list, counted from 1.
        last = await self._record.rpush("posts", *(json.encode((at, *draft)) for draft in drafts))
        made, arguments = [], []
        for post, (author, text) in enumerate(drafts, last - len(drafts) + 1):
            body = encode_body(post, author, at, text)
            made.append((post, body))
            arguments += (author, at, pack_facts(post, author, at, text), body)
        await self._cache.execute_command("FCALL", "publish", 0, FEED_LENGTH, *arguments)
        return made

    async def delete(self, author: int, post: int) -> None:
        """Timelines and snapshots keep the id, and reads filter it out."""
        packed = await self._cache.execute_command("HGET", "facts", pack_id(post))
        facts = np.frombuffer(bytearray(packed or b""), FACTS)
        if facts["author"].tolist() != [author]:
            raise HTTPException(404, "You have no such post.")
        facts["flags"] |= DELETED
        await self._record.sadd("deleted", post)
        await self._cache.execute_command("HSET", "facts", pack_id(post), facts.tobytes())
