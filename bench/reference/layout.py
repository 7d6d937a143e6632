"""How things are packed in Redis. `cache.lua` lists the keys."""

import struct
from datetime import UTC, datetime
from typing import Any

import numpy as np
from msgspec import json
from numpy.typing import NDArray

FEED_LENGTH = 800
CANDIDATES = 500
PULL_ABOVE = 10_000
HOUR = 3_600_000_000  # times are microseconds

# Ids are big-endian, so that Redis orders posts of the same time by id.
POST_ID = np.dtype(">u8")
FACTS = np.dtype(
    [
        ("id", POST_ID),
        ("at", "<i8"),
        ("author", "<i4"),
        ("likes", "<i4"),
        ("reposts", "<i4"),
        ("replies", "<i4"),
        ("length", "<i4"),
        ("media", "<i2"),
        ("flags", "<i2"),
    ]
)
DELETED, REPLY, QUOTE, REPOST = 1, 2, 4, 8

# A viewer's ties are sorted by `other`.
TIE = np.dtype([("other", "<i4"), ("affinity", "<i2"), ("dislikes", "i1"), ("flags", "i1")])
FOLLOWS, BLOCKED, MUTES = 1, 2, 4

Table = NDArray[Any]

_COLUMNS = struct.Struct("<q5i2h")


def pack_id(post: int) -> bytes:
    return post.to_bytes(POST_ID.itemsize)


def pack_facts(post: int, author: int, at: int, text: str, likes: int = 0) -> bytes:
    return pack_id(post) + _COLUMNS.pack(at, author, likes, 0, 0, len(text), 0, 0)


def encode_body(post: int, author: int, at: int, text: str, external_id: str | None = None) -> bytes:
    """An item's JSON as far as it is the same for every viewer, with no closing brace."""
    fields = {
        "postId": str(post),
        "text": text,
        "createdAt": datetime.fromtimestamp(at / 1e6, UTC),
        "editedAt": None,
        "audience": "public",
        "state": "published",
        "replyTo": None,
        "isQuote": False,
        "topics": (),
        "externalId": external_id,
        "custom": {},
        "media": (),
        "author": {"id": str(author), "name": None, "username": None, "avatarUrl": None},
        "repostedBy": None,
        "quoted": None,
        "seen": False,
    }
    return json.encode(fields)[:-1]
