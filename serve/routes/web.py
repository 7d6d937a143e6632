"""The web app and the API's manual. Both load nothing from any other host."""

import asyncio
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from ...media import uploads
from ..services import Services

router = APIRouter(include_in_schema=False)

_ROOT = Path(__file__).parents[2]
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """Checked for changes on each use, so that no browser mixes the modules of two releases."""
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS | {"Content-Security-Policy": _POLICY})
        return response


# The URLs mirror the repository, so that the app imports the client by one relative path in both.
FOLDERS = {
    "/static/serve/web": _Files(directory=_ROOT / "serve/web"),
    "/static/clients/javascript/src": _Files(directory=_ROOT / "clients/javascript/src"),
    "/static/swagger": _Files(packages=[("fastapi_swagger", "resources")]),
}


@router.get("/")
async def open_app(request: Request) -> Response:
    services: Services = request.app.state.services
    media = _origin(services.settings.media_url or services.settings.public_url)
    bucket = _origin(await asyncio.to_thread(services.objects.upload_url, uploads.upload_key("any"), timedelta(1)))
    return _page(
        "index.html",
        f"img-src 'self' blob: {media}; media-src 'self' blob: {media}; connect-src 'self' {bucket}; "
        "require-trusted-types-for 'script'; trusted-types 'none'",
    )


@router.get("/docs")
async def open_manual() -> Response:
    return _page("docs.html", "img-src 'self' data: blob:; connect-src 'self'")


def _page(name: str, sources: str) -> Response:
    headers = _HEADERS | {"Content-Security-Policy": f"{_POLICY}; {sources}"}
    return FileResponse(_ROOT / "serve/web" / name, headers=headers)


def _origin(url: str | None) -> str:
    parts = urlsplit(url or "")
    return f"{parts.scheme}://{parts.netloc}" if url else ""
