"""What processing takes and gives. The API imports this module, so it loads no codec."""

from pathlib import Path
from typing import Literal, NamedTuple

ContentType = Literal[
    "image/jpeg",
    "image/png",
    "image/webp",
    "image/avif",
    "image/gif",
    "image/heic",
    "image/heif",
    "video/mp4",
    "video/quicktime",
    "video/webm",
]


class Rendition(NamedTuple):
    path: Path
    content_type: str
    width: int
    height: int


class Processed(NamedTuple):
    kind: Literal["image", "video"]
    main: Rendition  # An image's largest WebP, or a video's H.264 MP4.
    others: list[Rendition]  # An image's other WebP and AVIF sizes.
    poster: Rendition | None  # Video only.
    duration_ms: int | None  # Video only.
