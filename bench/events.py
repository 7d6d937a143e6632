"""Simulated events, for the analytics topic."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .datasets import Dataset, of_follows

Numbers = NDArray[np.int64]

VIEWERS = range(20_000)
AUTHORS = range(20_000, 20_200)

_MIX = {"impression": 0.9, "like": 0.04, "click": 0.03, "share": 0.005, "comment": 0.005, "session": 0.02}
KINDS = tuple(_MIX)
IMPRESSION, SESSION = 0, len(KINDS) - 1


class Events(NamedTuple):
    ids: NDArray[np.bytes_]
    viewers: Numbers  # counted from 0, as are the posts
    posts: Numbers  # of no meaning for a session
    kinds: Numbers  # places in `KINDS`
    milliseconds: Numbers

    @property
    def is_view(self) -> NDArray[np.bool_]:
        return (self.kinds == IMPRESSION) & (self.milliseconds >= 1_000)

    @property
    def is_engagement(self) -> NDArray[np.bool_]:
        return (self.kinds != IMPRESSION) & (self.kinds != SESSION)


def dataset(scratch: Path, scale: float) -> Dataset:
    """Only so that the accounts exist. Posts are made through the API, which gives their ids."""
    follows = np.array([(viewer, AUTHORS[viewer % len(AUTHORS)]) for viewer in VIEWERS])
    return of_follows("events", follows, scratch, scale)


def simulate(random: np.random.Generator, count: int, viewers: int, posts: int) -> Events:
    """Posts follow a power law, and a fifth of the impressions are too brief to be views.

    The keenest viewer is ten times as active as the least. That is under three times the mean, so with 20,000
    viewers it takes 100 million events in an hour to make a bot of anyone.
    """
    zeal, appeal = np.geomspace(10, 1, viewers), np.arange(10, posts + 10) ** -0.9
    return Events(
        np.frombuffer(random.bytes(16 * count).hex().encode(), "S32"),
        random.choice(viewers, count, p=zeal / zeal.sum()),
        random.choice(posts, count, p=appeal / appeal.sum()),
        random.choice(len(KINDS), count, p=list(_MIX.values())),
        random.lognormal(7.6, 0.8, count).astype(np.int64),
    )
