"""Serves the console's files. They hold no data, so they need no credential."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable

from aiohttp import web

# Spelled out, because `mimetypes` follows the system, which may call a script text/plain.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def add_routes(app: web.Application) -> None:
    """Each file gets a route of its own, so no request is ever turned into a file's path."""
    for path, file in _walk(files("pev.server") / "console", "/console"):
        if media_type := _TYPES.get(path.rpartition(".")[2]):
            address = "/" if file.name == "index.html" else path
            app.router.add_get(address, partial(_send, file.read_bytes(), media_type))
    app.router.add_get("", _add_slash)


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, Traversable]]:
    for child in folder.iterdir():
        path = f"{prefix}/{child.name}"
        yield from _walk(child, path) if child.is_dir() else [(path, child)]


async def _send(content: bytes, media_type: str, _: web.Request) -> web.Response:
    return web.Response(body=content, content_type=media_type, charset="utf-8")


async def _add_slash(request: web.Request) -> web.Response:
    """Under a prefix, the page's relative addresses work only from behind its slash."""
    raise web.HTTPTemporaryRedirect(f"./{request.rel_url.raw_name}/")
