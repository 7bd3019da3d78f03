"""Handlers whose replies are streamed: the journal's events, and the trajectory export."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

import anyio
import msgspec
from aiohttp import web

from pev.evidence.decoding import decode
from pev.evidence.errors import InvalidInput, StoreError
from pev.server._auth import still_admitted
from pev.server._http import log
from pev.server._route import Ask
from pev.server._state import STATE

EVENTS = "text/event-stream"
LINES = "application/x-ndjson"
HEARTBEAT_SECONDS = 5.0

_RESUME = "Last-Event-ID"


async def export_trajectory(ask: Ask[None]) -> web.StreamResponse:
    """Export calls and their results, one JSON object a line.

    Each run has a `tool_call` line, oldest first, and a `tool_result` line once it has ended.
    `includeEvidence` adds `evidence_bundle` lines, and `includeGovernance` adds
    `governance_ledger_entry` lines. If the store fails midway, the connection is cut, so that a
    partial export never looks whole.

    `anonymize` swaps names, session ids, the run's host, home folders, telephone numbers, and
    e-mail and IP addresses for stable pseudonyms. Other personal data in free text stays.
    """
    response = web.StreamResponse(
        headers={
            "Content-Type": LINES,
            "Content-Disposition": 'attachment; filename="trajectory.jsonl"',
        }
    )
    async with aclosing(ask.harness.export(**ask.filters)) as lines:
        line = await anext(lines, None)  # first, while an error can still be the reply
        with suppress(ConnectionError):
            await response.prepare(ask.request)
            while line is not None:
                await response.write(msgspec.json.encode(line) + b"\n")
                line = await anext(lines, None)
    return response


async def follow_events(ask: Ask[None]) -> web.StreamResponse:
    """Follow the journal of every process, as server-sent events.

    Each event's `id` is its place in the journal. The stream starts at the present, with a frame
    that has only an `id`. To resume without a gap, send the last id as `Last-Event-ID` or `after`;
    `after=0` replays everything. The stream ends when its token is revoked, and within five seconds
    of its session's end.
    """
    start = await _start(ask)
    response = web.StreamResponse(headers={"Content-Type": EVENTS, "X-Accel-Buffering": "no"})
    writing = anyio.Lock()

    async def send(frame: bytes) -> None:
        async with writing:
            await response.write(frame + b"\n\n")

    async def relay() -> None:
        async with aclosing(ask.harness.follow(start)) as entries:
            async for entry in entries:
                if entry.event.kind == "token_revoked" and not await still_admitted(ask):
                    return
                await send(b"id: %d\ndata: %b" % (entry.seq, msgspec.json.encode(entry)))

    async def beat() -> None:
        # This keeps proxies from timing out, and finds a reader that has left or signed out.
        while await still_admitted(ask):
            await send(b": alive")
            await anyio.sleep(HEARTBEAT_SECONDS)

    async def then_end(work: Callable[[], Awaitable[None]]) -> None:
        try:
            with suppress(ConnectionError):
                await work()
        except StoreError as error:
            log.error("An event stream ended: %s", error)
        tasks.cancel_scope.cancel()

    streams = ask.request.app[STATE].streams
    async with anyio.create_task_group() as tasks:
        streams.add(tasks.cancel_scope)
        with suppress(ConnectionError):
            await response.prepare(ask.request)
            # An id with no data gives a client somewhere to resume from before any event.
            await send(b"retry: 1000\nid: %d" % start)
        tasks.start_soon(then_end, relay)
        tasks.start_soon(then_end, beat)
    return response


async def end_all(app: web.Application) -> None:
    """aiohttp waits for its handlers when it shuts down, and an event stream never returns."""
    for scope in list(app[STATE].streams):
        scope.cancel()


async def _start(ask: Ask[None]) -> int:
    header = ask.request.headers.get(_RESUME)
    after: int | None = decode(header, int, path=_RESUME) if header else ask.filters["after"]
    if after is not None and after < 0:
        raise InvalidInput(f"{_RESUME if header else 'after'}: Give the id of an event, or 0.")
    size = await ask.harness.journal_size()
    return size if after is None else min(after, size)
