"""The URLs of media. Posts store paths, so the base URL may change, and a post may stop being public."""

import hashlib
import hmac
import time
from functools import lru_cache
from typing import Any, Literal

from msgspec import json

from ..settings import Settings

Purpose = Literal["upload", "download"]


class MediaUrls:
    def __init__(self, settings: Settings) -> None:
        self._api = (settings.public_url or "").rstrip("/")
        self._base = (settings.media_url or f"{self._api}/media").rstrip("/")
        self._step = max(1, settings.media_url_ttl_s // 2)
        self._keys = [hashlib.blake2b(secret.encode(), person=b"media").digest() for secret in settings.secrets]
        self._shown = lru_cache(maxsize=8192)(self._show)

    def show(self, stored: str, restricted: bool) -> bytes:
        """A post's media as JSON. Signed URLs stay the same for a while, so that browsers can cache them."""
        return self._shown(stored, (int(time.time()) // self._step + 2) * self._step if restricted else None)

    def upload_url(self, media_id: str, lifetime_s: int) -> str:
        return f"{self._api}/uploads/{media_id}?{self._query('upload', media_id, int(time.time()) + lifetime_s)}"

    def is_signed(self, purpose: Purpose, media_id: str, expires: int, signature: str) -> bool:
        return expires > time.time() and any(
            hmac.compare_digest(signature.encode(), _sign(key, purpose, media_id, expires).encode())
            for key in self._keys
        )

    def _query(self, purpose: Purpose, media_id: str, expires: int) -> str:
        return f"expires={expires}&signature={_sign(self._keys[0], purpose, media_id, expires)}"

    def _show(self, stored: str, expires: int | None) -> bytes:
        def locate(file: dict[str, Any]) -> None:
            path = file.pop("path")
            query = f"?{self._query('download', path.partition('/')[0], expires)}" if expires else ""
            file["url"] = f"{self._base}/{path}{query}"

        items = json.decode(stored)
        for item in items:
            if "path" in item:  # not hosted by the app itself
                for file in filter(None, (item, item["poster"], *item["variants"])):
                    locate(file)
        return json.encode(items)


def _sign(key: bytes, purpose: Purpose, media_id: str, expires: int) -> str:
    return hashlib.blake2b(f"{purpose} {expires} {media_id}".encode(), key=key, digest_size=16).hexdigest()
