"""What a viewer saw and did. Each event takes its id and time when it is made, so sending it again counts once."""

from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

from msgspec import Struct, field

Action = Literal["like", "share", "comment", "click", "dwell", "hide"]


class Device(Struct, omit_defaults=True):
    """Where the events happened. `country` is two letters."""

    platform: str | None = None
    version: str | None = None
    country: str | None = None


class _Event(Struct, rename="camel", tag_field="type", kw_only=True, omit_defaults=True):
    event_id: str = field(default_factory=lambda: uuid4().hex)
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    viewer_id: str | int | None = None  # for a service token, which may report for anyone


class Impression(_Event, tag="impression"):
    post_id: str
    visible_ms: float
    visible_fraction: float | None = None
    served_id: str | None = None


class Engagement(_Event, tag="engagement"):
    post_id: str
    action: Action
    served_id: str | None = None


class Session(_Event, tag="session"):
    duration_ms: float


Event = Impression | Engagement | Session
