"""Runs that write the same path take turns, so that none records another's change as its own."""

import hmac
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import anyio

from pev._calls.context import current
from pev._calls.request import Refusal
from pev._run.desk import Desk
from pev._run.holds import Hold
from pev.evidence.files.manifests import roots_of
from pev.evidence.records.runs import Run
from pev.evidence.store.interface import Turn

_RECHECK_SECONDS = 0.2


@asynccontextmanager
async def turn(desk: Desk, hold: Hold, paths: Sequence[str]) -> AsyncIterator[None]:
    """Have the paths to oneself. If `hold.keeps_turn` is set, that lasts as long as the lease."""
    if not paths:
        yield
        return
    hold.has_turn = True  # from here on, whoever settles the hold gives the turn back
    await _take(desk, hold, _keys(desk.store.salt + desk.targets.host_key.encode(), paths))
    try:
        yield
    finally:
        if not hold.keeps_turn:
            with anyio.CancelScope(shield=True):
                await desk.store.drop_turn(hold.claim)
            hold.has_turn = False


def _keys(salt: bytes, paths: Sequence[str]) -> dict[str, bool]:
    """Each path is wanted whole, and the folders above it only against being taken whole."""
    wanted: dict[str, bool] = {}
    for path in roots_of(paths):
        wanted[path] = True
        while (parent := os.path.dirname(path)) != path:
            wanted.setdefault(path := parent, False)
    return {
        hmac.digest(salt, os.fsencode(os.path.normcase(path)), "sha256").hex()[:32]: whole
        for path, whole in wanted.items()
    }


async def _take(desk: Desk, hold: Hold, keys: dict[str, bool]) -> None:
    assert hold.run_id is not None
    seconds = desk.settings.timeouts.turn_seconds
    deadline = anyio.current_time() + seconds
    # A tool that calls another tool on its own path must not wait for itself.
    outer = current.get().turns
    while other := await desk.store.take_turn(Turn(hold.run_id, desk.lease(hold)), keys, outer):
        if await _has_left(desk, other):
            continue
        if anyio.current_time() > deadline:
            raise Refusal(
                "gate_error",
                f"Run {other.run_id} has held one of its paths for more than {seconds:g} s "
                "(timeouts.turnSeconds).",
            )
        watcher = Hold(desk.process, parks=False)
        desk.holds.watch(watcher, other.run_id)
        try:
            await watcher.change(_RECHECK_SECONDS)
        finally:
            desk.holds.watch(watcher, None)


async def _has_left(desk: Desk, other: Turn) -> bool:
    run = await desk.store.get(Run, other.run_id)
    if run is not None and run.snapshot is not None and run.lease is not None:
        if not run.lease.tentative:
            return await desk.reap(run)
        await desk.bury(run, run.lease)
        return True
    if dead := await desk.lease_is_dead(other.lease, other.run_id):
        await desk.store.drop_turn(other.lease.claim)
    return dead
