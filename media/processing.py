"""One uploaded file in, the files that we serve out. No byte of an upload is served as it came."""

from pathlib import Path

from . import images, video
from .renditions import ContentType, Processed


def process(source: Path, content_type: ContentType, folder: Path) -> Processed:
    """Writes the renditions into `folder`. Raises `Invalid` when the fault is the file's."""
    convert = video.convert if content_type.startswith("video/") else images.convert
    return convert(source, content_type, folder)
