"""Builds the application from the table of routes, and serves it."""

from collections.abc import AsyncIterator, Callable
from functools import partial

import anyio
from aiohttp import web

from pev import Harness
from pev.server import _auth, _console, _http, _streams
from pev.server._replies import Done
from pev.server._route import Ask, Route
from pev.server._routes import ROUTES
from pev.server._state import STATE, Identify, State

_SHUTDOWN_SECONDS = 2


def create_app(harness: Harness, identify: Identify | None = None) -> web.Application:
    """The admin application, which opens `harness` when it starts and closes it when it stops.

    Run it alone, or mount it in your own with `app.add_subapp(prefix, ...)`. `identify` is
    your own sign-in: an async function of the request that gives `(name, role)`, or None for a
    stranger, who may still use a token.
    """

    async def keep_open(_: web.Application) -> AsyncIterator[None]:
        async with harness:
            yield

    app = web.Application(middlewares=[_http.errors_as_json])
    app[STATE] = State(harness, identify)
    app.cleanup_ctx.append(keep_open)
    app.on_shutdown.append(_streams.end_all)
    app.on_response_prepare.append(_http.add_safety_headers)
    for route in ROUTES:
        # aiohttp's own pattern leaves out braces, which a posted id may hold.
        path = route.path.replace("{id}", "{id:[^/]+}")
        app.router.add_route(route.method, path, partial(_answer, route), name=route.name)
    _console.add_routes(app)
    return app


async def serve(
    harness: Harness, host: str, port: int, on_ready: Callable[[str], object] | None = None
) -> None:
    """Serve until cancelled. Port 0 takes any free one; `on_ready` is given the real URL.

    Raises `OSError` if it cannot listen there.
    """
    runner = web.AppRunner(create_app(harness), shutdown_timeout=_SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OverflowError, ValueError) as error:
            raise OSError(f"{host!r}, port {port} is not an address: {error}") from None
        if on_ready is not None:
            on_ready(_url(*runner.addresses[0][:2]))
        await anyio.sleep_forever()
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()


def _url(address: str, port: int) -> str:
    # A browser cannot open the address that stands for every interface.
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


async def _answer(route: Route, request: web.Request) -> web.StreamResponse:
    caller = await _auth.admit(request, route.role) if route.role else None
    filters = _http.read_filters(request, route.filters) if route.filters else {}
    body, warnings = await _http.read_body(request, route) if route.body else (None, [])
    reply = await route.handler(Ask(request, caller, filters, body))
    if warnings and isinstance(reply, Done):
        reply = reply.with_warnings(warnings)
    return reply if isinstance(reply, web.StreamResponse) else _http.as_json(reply, route.status)
