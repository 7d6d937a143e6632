"""What both systems are loaded with: a real or a simulated follow graph, and simulated activity on it."""

import math
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.csv
from numpy.typing import NDArray

from .reference.layout import CANDIDATES, HOUR

Pairs = NDArray[np.int64]  # two columns: who acts, and on whom or what

GITHUB = "github-follows.csv.gz"
TEXT = "Late opening starts on Monday. The reading room and the garden stay open until nine, all summer."

_POSTS, _LIKES, _MUTES, _BLOCKS = 200_000, 100_000, 2_000, 2_000
_HOURS = 72
_MOST_VIEWERS = 3_000
_WORDS = "the library opens late on monday and we made a new map of every garden trail in our town".split()  # noqa: SIM905


class Post(NamedTuple):
    id: int  # its place in the list, counted from 1
    author: int
    at: int  # microseconds
    text: str


class FollowsFile(NamedTuple):
    path: Path
    mutual: bool

    def read(self) -> Pairs:
        pairs = np.column_stack([column.to_numpy() for column in pyarrow.csv.read_csv(self.path).columns])
        return np.concatenate([pairs, pairs[:, ::-1]]) if self.mutual else pairs


def _no_pairs() -> Pairs:
    return np.empty((0, 2), np.int64)


@dataclass
class Dataset:
    name: str
    file: FollowsFile
    follows: Pairs
    posts: list[Post] = field(default_factory=list)
    likes: Pairs = field(default_factory=_no_pairs)
    mutes: Pairs = field(default_factory=_no_pairs)
    blocks: Pairs = field(default_factory=_no_pairs)
    scale: float = 1

    def scaled(self, size: float) -> int:
        return math.ceil(size * self.scale)

    @cached_property
    def followers(self) -> dict[int, list[int]]:
        return grouped(self.follows[:, ::-1])

    @cached_property
    def sources(self) -> dict[int, set[int]]:
        """The authors that each account's feed may show."""
        muted = grouped(self.mutes)
        return {a: {a, *others} - {*muted.get(a, ())} for a, others in grouped(self.follows).items()}

    @cached_property
    def viewers(self) -> list[int]:
        """Accounts whose feeds fill the candidates."""
        written = np.bincount([post.author for post in self.posts], minlength=self.follows.max() + 1)
        full = [a for a, authors in self.sources.items() if written[list(authors)].sum() >= CANDIDATES]
        return full[:_MOST_VIEWERS]

    def authors_with(self, followers: int, count: int) -> list[int]:
        """Those whose numbers of followers are nearest to this.

        Nobody mutes them, so that a system which skips such followers has as many deliveries to make.
        """
        unmuted = self.followers.keys() - set(self.mutes[:, 1].tolist())
        return sorted(unmuted, key=lambda a: abs(len(self.followers[a]) - followers))[:count]


def grouped(pairs: Pairs) -> dict[int, list[int]]:
    """The second column by the first."""
    pairs = pairs[pairs[:, 0].argsort(kind="stable")]
    keys, starts = np.unique(pairs[:, 0], return_index=True)
    groups = np.split(pairs[:, 1], starts)[1:]
    return {key: group.tolist() for key, group in zip(keys.tolist(), groups, strict=True)}


def write_pairs(path: Path, header: str, pairs: Pairs) -> Path:
    np.savetxt(path, pairs, "%d", ",", header=header, comments="")
    return path


def of_follows(name: str, follows: Pairs, scratch: Path, scale: float) -> Dataset:
    path = write_pairs(scratch / f"{name}.csv", "follower,followee", follows)
    return Dataset(name, FollowsFile(path, mutual=False), follows, scale=scale)


def simulated_posts(random: np.random.Generator, authors: list[int]) -> list[Post]:
    """One for each of `authors`, over the last three days."""
    count = len(authors)
    times = np.sort(time.time_ns() // 1000 - random.integers(_HOURS * HOUR, size=count)).tolist()
    words = random.integers(len(_WORDS), size=(count, 36)).tolist()
    lengths = random.integers(4, 37, count).tolist()
    texts = (" ".join(_WORDS[w] for w in some[:n]) for some, n in zip(words, lengths, strict=True))
    return [Post(i, *row) for i, row in enumerate(zip(authors, times, texts, strict=True), 1)]


def github(folder: Path) -> Dataset:
    return _with_activity("github", FollowsFile(folder / GITHUB, mutual=True))


def simulated(scratch: Path) -> Dataset:
    """3,000 viewers follow about 200 of 16,000 accounts each, by a power law. Five are pull authors."""
    random = np.random.default_rng(1)
    accounts, viewers, stars = 16_000, 3_000, 5
    appeal = random.permutation(np.arange(10, accounts + 10) ** -0.9)
    followees = random.choice(accounts, viewers * 215, p=appeal / appeal.sum())
    ordinary = np.column_stack([random.integers(viewers, size=len(followees)), followees])
    fans = np.argwhere(random.random((accounts, stars)) < 0.8)
    fans[:, 1] += viewers
    pairs = np.unique(np.concatenate([ordinary, fans]), axis=0)
    path = write_pairs(scratch / "follows.csv", "follower,followee", pairs[pairs[:, 0] != pairs[:, 1]])
    return _with_activity("simulated", FollowsFile(path, mutual=False))


def _with_activity(name: str, file: FollowsFile) -> Dataset:
    random, follows = np.random.default_rng(2), file.read()
    accounts = np.unique(follows)
    zeal = random.lognormal(0, 1, len(accounts))
    posts = simulated_posts(random, random.choice(accounts, _POSTS, p=zeal / zeal.sum()).tolist())

    written = grouped(np.array([(post.author, post.id) for post in posts]))
    likes = {
        (fan, written[author][int(luck**2 * len(written[author]))])
        for (fan, author), luck in zip(random.choice(follows, _LIKES).tolist(), random.random(_LIKES), strict=True)
        if author in written
    }
    # Only strangers block each other, since a block would also end a follow.
    tied = {frozenset(pair) for pair in follows.tolist()}
    strangers = random.choice(accounts, (_BLOCKS, 2)).tolist()
    blocks = [(a, b) for a, b in strangers if a != b and frozenset((a, b)) not in tied]
    mutes = random.choice(follows, _MUTES, replace=False)
    return Dataset(name, file, follows, posts, np.array(sorted(likes)), mutes, np.array(blocks))
