"""The simulated community of the routes topic: ordinary accounts, and a few at the extremes."""

import math
import random
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from . import media
from .client import connect
from .datasets import Dataset, of_follows, simulated_posts
from .systems import Failure, Rayfeed

FOLLOWS, MANY_FOLLOWS = 200, 5_000
AUTHOR = 10_000  # the first of those whom viewers follow, with ten posts each
STAR = 20_000  # has 100,000 followers and 10,000 posts
FUSSY = 20_001  # an ordinary viewer, but for 1,000 each of muted words, mutes and blocks
PRIVATE = 20_002  # has 100 follow requests
VIRAL = "ext:1"  # has 100,000 likes and 10,000 replies
QUIET = "ext:2"  # has 5 of each

_FAN, _NEWCOMER = 100_000, 1_000_000  # the first of each


def dataset(scratch: Path, scale: float) -> Dataset:
    """2,000 viewers follow 200 each of 5,000 authors. Smaller scales keep enough for the rate limits."""
    generator = np.random.default_rng(6)
    viewers, authors = max(200, round(2_000 * scale)), AUTHOR + np.arange(max(FOLLOWS, round(MANY_FOLLOWS * scale)))
    fans = (_FAN + np.arange(math.ceil(100_000 * scale))).tolist()
    follows = [(v, a) for v in range(viewers) for a in generator.choice(authors, FOLLOWS, replace=False).tolist()]
    made = of_follows("extremes", np.array(follows + [(fan, STAR) for fan in fans]), scratch, scale)
    made.posts = simulated_posts(generator, [STAR, *generator.permutation(authors.repeat(10)).tolist()])
    made.likes = np.array([(fan, 1) for fan in fans] + [(fan, 2) for fan in fans[:5]])
    made.mutes, made.blocks = np.array([(FUSSY, fan) for fan in fans[: made.scaled(2_000) // 2 * 2]]).reshape(2, -1, 2)
    return made


class Extremes:
    """What cannot be imported from files."""

    def __init__(self, system: Rayfeed) -> None:
        self._system, scaled = system, system.dataset.scaled
        self._newcomers = count(_NEWCOMER)
        self._authors = sorted({post.author for post in system.dataset.posts} - {STAR})
        system.publish(range(_FAN, _FAN + scaled(10_000)), replyTo=VIRAL)
        system.publish(range(_FAN, _FAN + 5), replyTo=QUIET)
        system.publish([STAR] * scaled(10_000))
        self._follow(FUSSY, FOLLOWS)
        with connect(system, FUSSY) as client:
            # Few of them occur in any post, so every text is searched to its end.
            for phrase in ["garden%20trail", *(f"word{n}" for n in range(1, scaled(1_000)))]:
                client.call("PUT", f"/v1/muted-words/{phrase}")
            client.become(PRIVATE).call("PUT", f"/v1/accounts/{PRIVATE}", {"private": True})
            for fan in range(_FAN, _FAN + 100):
                client.become(fan).call("PUT", f"/v1/follows/{PRIVATE}")
        self.avid = self.newcomer(MANY_FOLLOWS)
        system.activate([*system.dataset.viewers, FUSSY, self.avid])

    @cached_property
    def photo(self) -> dict[str, Any]:
        """The state of an upload in a public post of `AUTHOR`'s."""
        with connect(self._system, AUTHOR) as client:
            state = media.upload(client, media.photo())
            client.call("POST", "/v1/posts", {"mediaIds": [state["mediaId"]]})
        return state

    def newcomer(self, follows: int, posts: int = 0) -> int:
        """An account that has never read its feed."""
        account = next(self._newcomers)
        self._follow(account, follows)
        self._system.publish([account] * self._system.dataset.scaled(posts))
        self._system.drain()
        return account

    def _follow(self, account: int, follows: int) -> None:
        authors = random.sample(self._authors, min(follows, len(self._authors)))
        rows = [{"accountId": str(account), "targetId": str(author)} for author in authors]
        admin = self._system.headers(role="admin")
        if self._system.call("POST", "/v1/admin/imports/follows", admin, {"rows": rows})["loaded"] != len(rows):
            raise Failure(f"{self._system.name} did not import the follows of {account}.")


@cache
def extremes_of(system: Rayfeed) -> Extremes:
    return Extremes(system)
