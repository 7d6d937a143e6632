"""Simulated media files, and what a client does to upload one."""

import time
from functools import cache
from io import BytesIO
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image

from .client import Client
from .systems import Failure

_POLL_S = 0.02


class File(NamedTuple):
    content_type: str
    content: bytes


@cache
def photo() -> File:
    """A JPEG of 3 megapixels."""
    _scene(2_000, 1_500).save(file := BytesIO(), "JPEG", quality=85)
    return File("image/jpeg", file.getvalue())


@cache
def video(seconds: int) -> File:
    """A pan across a scene, in 720p at 30 frames a second."""
    scene = _scene(1_280 + 30 * seconds, 720)
    with av.open(file := BytesIO(), "w", "mp4") as output:
        track: Any = output.add_stream("libx264", 30, {"preset": "ultrafast"}, width=1_280, height=720)
        for left in range(30 * seconds):
            output.mux(track.encode(av.VideoFrame.from_image(scene.crop((left, 0, left + 1_280, 720)))))
        output.mux(track.encode(None))
    return File("video/mp4", file.getvalue())


def begin(client: Client, file: File) -> dict[str, Any]:
    return client.call("POST", "/v1/media", {"contentType": file.content_type, "size": len(file.content)})


def send(client: Client, file: File) -> str:
    """Gives the upload's path, which is still to complete."""
    begun = begin(client, file)
    client.call("PUT", begun["upload"]["url"], file.content)
    return f"/v1/media/{begun['mediaId']}"


def upload(client: Client, file: File) -> dict[str, Any]:
    """Gives the upload's state, once that is ready."""
    path = send(client, file)
    state = client.call("POST", f"{path}/complete")
    while state["state"] == "processing":
        time.sleep(_POLL_S)
        state = client.get(path)
    if state["state"] != "ready":
        raise Failure(f"An upload failed: {state['error']}")
    return state


def _scene(width: int, height: int) -> Image.Image:
    """Blurred noise, since a flat picture would cost an encoder nothing."""
    pixels = np.random.default_rng(5).integers(256, size=(height // 24, width // 24, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC)
