"""Bulk loading, before any timeline exists."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np
from msgspec import json

from ..datasets import Dataset, Pairs, grouped
from .layout import BLOCKED, FOLLOWS, MUTES, PULL_ABOVE, TIE, encode_body, pack_facts, pack_id
from .stores import Store, Stores


def load_follows(stores: Stores, follows: Pairs, pull_above: int = PULL_ABOVE) -> None:
    following, followers = grouped(follows), grouped(follows[:, ::-1])
    accounts = following.keys() | followers.keys()
    _send(stores.record, (("SADD", f"following:{a}", *others) for a, others in following.items()))
    _send(stores.cache, (("SADD", f"following:{a}", a, *following.get(a, ())) for a in accounts))
    _send(stores.cache, (("SADD", f"followers:{a}", a, *followers.get(a, ())) for a in accounts))
    _send(stores.cache, (("SADD", "pulled", a) for a, fans in followers.items() if len(fans) > pull_above))


def load_activity(stores: Stores, dataset: Dataset) -> None:
    """The posts, likes, blocks and mutes."""
    posts, likes = dataset.posts, Counter(dataset.likes[:, 1].tolist())
    _send(stores.record, (("RPUSH", "posts", json.encode((p.at, p.author, p.text))) for p in posts))
    facts = (("HSET", "facts", pack_id(p.id), pack_facts(*p, likes[p.id])) for p in posts)
    bodies = (("HSET", "bodies", pack_id(p.id), encode_body(*p, str(p.id))) for p in posts)
    by_author = (("ZADD", f"posts:{p.author}", p.at, pack_id(p.id)) for p in posts)
    liked = (("SADD", f"liked:{a}", *map(pack_id, ids)) for a, ids in grouped(dataset.likes).items())
    ties = (("SET", f"ties:{a}", packed) for a, packed in _ties(dataset).items())
    for commands in (facts, bodies, by_author, liked, ties):
        _send(stores.cache, commands)


def _ties(dataset: Dataset) -> dict[int, bytes]:
    flags: defaultdict[int, Counter[int]] = defaultdict(Counter)
    blocked = np.concatenate([dataset.blocks, dataset.blocks[:, ::-1]])
    for pairs, flag in ((dataset.follows, FOLLOWS), (blocked, BLOCKED), (dataset.mutes, MUTES)):
        for account, other in pairs.tolist():
            flags[account][other] |= flag
    affinity = Counter((account, dataset.posts[post - 1].author) for account, post in dataset.likes.tolist())
    return {
        account: np.array([(o, affinity[account, o], 0, others[o]) for o in sorted(others)], TIE).tobytes()
        for account, others in flags.items()
    }


def _send(store: Store, commands: Iterable[tuple[str | bytes | int, ...]]) -> None:
    remaining = iter(commands)
    while chunk := list(islice(remaining, 10_000)):
        pipeline = store.client.pipeline(transaction=False)
        for command in chunk:
            pipeline.execute_command(*command)
        pipeline.execute()
