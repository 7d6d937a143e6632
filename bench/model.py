"""The models that both systems rank with, trained on simulated rows."""

from functools import cache

import lightgbm
import numpy as np
from numpy.typing import NDArray

from ..models.features import NAMES
from ..settings import DEFAULT_WEIGHTS

# Named here, so that the model stays the same when Rayfeed gains features.
FEATURES = (
    "age_hours",
    "author_affinity",
    "author_dislikes",
    "engagement_velocity",
    "likes",
    "reposts",
    "replies",
    "media_type",
    "text_length",
    "is_own",
    "is_reply",
    "is_quote",
    "is_repost",
    "follows_author",
)


def simulated_rows(count: int) -> NDArray[np.float32]:
    """A row for each of `FEATURES`, and `count` columns."""
    random = np.random.default_rng(3)
    hours = random.exponential(20, count)
    affinity, dislikes, likes, reposts, replies = (random.geometric(p, count) - 1 for p in (0.7, 0.95, 0.4, 0.8, 0.8))
    velocity = (likes + reposts + replies) / (hours + 1)
    media, length = random.choice(3, count, p=(0.7, 0.2, 0.1)), random.integers(10, 200, count)
    flags = (random.random(count) < p for p in (0.02, 0.1, 0.05, 0.1, 0.9))
    return np.array([hours, affinity, dislikes, velocity, likes, reposts, replies, media, length, *flags], "f4")


@cache
def model_text() -> str:
    """100 full trees of 31 leaves."""
    return _booster(simulated_rows(30_000), FEATURES, trees=100, seed=4)


@cache
def all_actions() -> dict[str, str]:
    """The largest that `rayfeed train` makes: 150 trees of 31 leaves for each action, on every feature."""
    others = [name for name in NAMES if name not in FEATURES]
    rows = np.vstack([simulated_rows(10_000), np.random.default_rng(5).exponential(0.1, (len(others), 10_000))])
    return {action: _booster(rows, (*FEATURES, *others), 150, seed) for seed, action in enumerate(DEFAULT_WEIGHTS)}


def _booster(rows: NDArray[np.floating], features: tuple[str, ...], trees: int, seed: int) -> str:
    random = np.random.default_rng(seed)
    scaled = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    odds = random.normal(0, 0.5, len(rows)) @ np.tanh(scaled) + 0.3 * scaled[1] * scaled[4] - 1
    acted = random.logistic(size=len(odds)) < odds
    table = lightgbm.Dataset(rows.T, acted, feature_name=list(features), categorical_feature=["media_type"])
    settings = {"objective": "binary", "num_leaves": 31, "num_threads": 1, "seed": seed, "verbose": -1}
    return lightgbm.train(settings, table, num_boost_round=trees).model_to_string()
