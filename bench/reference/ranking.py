"""Features, scores and author diversity, by the same formulas as Rayfeed's."""

import math
from collections import deque

import numpy as np
from lightgbm import Booster
from numpy.typing import NDArray

from .layout import FOLLOWS, HOUR, QUOTE, REPLY, REPOST, Table

_WEIGHTS = {"like": 1, "share": 2, "comment": 3, "click": 0.3, "dwell": 0.5, "hide": -10}
_HALF_LIFE_HOURS = 6
_OWN_FIRST_HOURS = 5 / 60
_LONGEST_RUN = 2


class Ranker:
    def __init__(self, models: dict[str, str]) -> None:
        """By action. They all have the same features, and those that this design lacks cost it nothing."""
        self._boosters = [Booster(model_str=text) for text in models.values()]
        self._names = self._boosters[0].feature_name()
        self._weights = np.array([_WEIGHTS[action] for action in models])

    def order(self, viewer: int, now: int, posts: Table, ties: Table) -> list[int]:
        """Row numbers, best first. `ties` has a row for each post."""
        if not len(posts):
            return []
        columns = features(viewer, now, posts, ties)
        matrix = np.zeros((len(posts), len(self._names)), np.float32)
        for i, name in enumerate(self._names):
            if name in columns:
                matrix[:, i] = columns[name]
        chances = np.array([booster.predict(matrix, num_threads=1) for booster in self._boosters])
        hours = columns["age_hours"]
        scores = (
            np.log(self._weights.clip(min=0) @ chances / (1 - self._weights.clip(max=0) @ chances))
            - hours * (math.log(2) / _HALF_LIFE_HOURS)
            + math.log(1.25) / (1 + np.square(hours / 0.25))
            + math.log(1 / 3) * np.minimum(ties["dislikes"], 4)
        )
        scores[columns["is_own"] & (hours < _OWN_FIRST_HOURS)] = np.inf
        return _spread(np.argsort(-scores, kind="stable").tolist(), posts["author"].tolist())


def features(viewer: int, now: int, posts: Table, ties: Table) -> dict[str, NDArray]:
    hours, flags = np.maximum(now - posts["at"], 0) / HOUR, posts["flags"]
    return {
        "age_hours": hours,
        "author_affinity": ties["affinity"],
        "author_dislikes": ties["dislikes"],
        "engagement_velocity": (posts["likes"] + posts["reposts"] + posts["replies"]) / (hours + 1),
        "likes": posts["likes"],
        "reposts": posts["reposts"],
        "replies": posts["replies"],
        "media_type": posts["media"],
        "text_length": posts["length"],
        "is_own": posts["author"] == viewer,
        "is_reply": flags & REPLY != 0,
        "is_quote": flags & QUOTE != 0,
        "is_repost": flags & REPOST != 0,
        "follows_author": ties["flags"] & FOLLOWS,
    }


def _spread(order: list[int], authors: list[int]) -> list[int]:
    """Holds back a post that would make too long a run, until another author has had a turn."""
    spread: list[int] = []
    held: deque[int] = deque()  # all by the author of the latest run
    last, run = -1, 0
    for row in order:
        author = authors[row]
        if author == last and run == _LONGEST_RUN:
            held.append(row)
            continue
        spread.append(row)
        last, run = author, run + 1 if author == last else 1
        if held:
            last, run = authors[held[0]], min(len(held), _LONGEST_RUN)
            spread.extend(held.popleft() for _ in range(run))
    return [*spread, *held]
