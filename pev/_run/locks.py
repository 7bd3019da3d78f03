"""Locks on paths, so that no run records another's change as its own.

They are kept in the store, which calls them turns, and so hold across processes.
"""

import hmac
import os
import random
import threading
from collections import deque
from collections.abc import AsyncIterator, Hashable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import anyio
from msgspec.structs import replace

from pev._policy.proposal import Refusal
from pev._run.claims import Claim, Claims
from pev._run.recovery import Recovery
from pev._runtime.threads import waits_for_threads
from pev._runtime.watchers import Watcher
from pev._tools.context import current
from pev.evidence.errors import Conflict
from pev.evidence.files.manifests import roots_of
from pev.evidence.store.interface import Turn

_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 3.0
"""How long a caller waits before it suspects that the holder is waiting for it."""


class PathLocks:
    def __init__(self, claims: Claims, recovery: Recovery, wait_seconds: float) -> None:
        self._claims = claims
        self._store = claims.store
        self._recovery = recovery
        self._wait_seconds = wait_seconds
        self._salt = claims.store.salt + claims.files.host_key.encode()
        self._queues: dict[Hashable, deque[Watcher]] = {}
        self._lock = threading.Lock()

    @asynccontextmanager
    async def taking(
        self, claim: Claim, paths: Sequence[str], *, workspace: bool = False
    ) -> AsyncIterator[None]:
        """Lock the paths for a block that gives the claim a lease, and until that lease ends.

        If the block raises `Conflict` or `Refusal`, they are unlocked at once. A run that captures
        the `workspace` gets a key that keeps nobody out, and only shows that it is at work.
        """
        try:
            if keys := self._keys(paths) | ({"workspace": False} if workspace else {}):
                claim.has_lock = True
                await self._acquire(claim, keys)
            yield
        except (Conflict, Refusal):
            await claim.unlock()
            raise

    def _keys(self, paths: Sequence[str]) -> dict[str, bool]:
        """An exclusive lock (True) on each path, and a shared one on each folder above it."""
        wanted: dict[str, bool] = {}
        for path in roots_of(paths):
            wanted[path] = True
            while (parent := os.path.dirname(path)) != path:
                wanted.setdefault(path := parent, False)
        return {
            hmac.digest(self._salt, os.fsencode(os.path.normcase(path)), "sha256").hex()[:32]: whole
            for path, whole in wanted.items()
        }

    async def _acquire(self, claim: Claim, keys: dict[str, bool]) -> None:
        assert claim.run_id is not None
        enclosing, began = current.get().enclosing_claims, anyio.current_time()
        with self._queued((frozenset(keys.items()), enclosing)) as (queue, waiter):
            while True:
                if queue[0] is not waiter and not claim.is_observed:
                    await waiter.wait(min(_PATIENCE_SECONDS, self._wait_seconds))
                turn = Turn(claim.run_id, claim.lease())
                if (holder := await self._store.take_turn(turn, keys, enclosing)) is None:
                    return
                if await self._recovery.free_if_abandoned(holder, or_tentative=True):
                    continue
                if claim.is_observed:
                    raise Refusal("gate_error", f"run {holder.run_id} was writing the same path")
                self._refuse_if_stuck(claim, holder, anyio.current_time() - began)
                if enclosing:
                    await self._wait_unless_deadlocked(claim, holder, enclosing)
                elif queue[0] is waiter:
                    self._claims.watchers.watch(waiter, holder.run_id)
                    await waiter.wait(_POLL_SECONDS)

    @contextmanager
    def _queued(self, key: Hashable) -> Iterator[tuple[deque[Watcher], Watcher]]:
        """Of the callers here that want the same paths, only the first keeps asking the store."""
        with self._lock:
            (queue := self._queues.setdefault(key, deque())).append(waiter := Watcher())
        try:
            yield queue, waiter
        finally:
            self._claims.watchers.watch(waiter, None)
            with self._lock:
                queue.remove(waiter)
                if queue:
                    queue[0].notify()
                else:
                    del self._queues[key]

    def _refuse_if_stuck(self, claim: Claim, holder: Turn, waited: float) -> None:
        if waited > self._wait_seconds:
            raise Refusal(
                "gate_error",
                f"Run {holder.run_id} has held one of its paths for more than "
                f"{self._wait_seconds:g} s (timeouts.turnSeconds).",
            )
        local = self._claims.holder(holder.run_id, holder.lease)
        if (
            waited > _PATIENCE_SECONDS
            and local is not None
            and claim.caller_thread not in (threading.main_thread().ident, local.caller_thread)
            and waits_for_threads(local.running_tool)
        ):
            raise Refusal(
                "gate_error",
                f"Run {holder.run_id} holds one of its paths while it waits for a thread, likely "
                "this one. A thread does not inherit its tool's locks unless it is given the "
                "tool's context, as in pool.submit(contextvars.copy_context().run, function).",
            )

    async def _wait_unless_deadlocked(
        self, claim: Claim, holder: Turn, enclosing: Sequence[str]
    ) -> None:
        """A call inside a tool waits while that tool holds locks, so the waits may form a cycle.

        For one poll, each enclosing claim gets an entry in the store that names the claim which
        it waits for. Any process can follow those entries.
        """
        waiting = replace(claim.lease(), claim=f"{claim.id}.waiting")
        entries = {f"waits:{outer}": False for outer in enclosing}
        try:
            await self._store.take_turn(Turn(holder.lease.claim, waiting), entries, ())
            # The jitter lets one of two deadlocked calls give way, so that the other goes on.
            await anyio.sleep(_POLL_SECONDS * random.uniform(0.5, 1))
            blocker, seen = holder.lease.claim, set()
            while blocker not in seen and blocker not in enclosing:
                seen.add(blocker)
                entry = await self._store.take_turn(
                    Turn("", waiting), {f"waits:{blocker}": True}, ()
                )
                blocker = entry.run_id if entry else blocker
        finally:
            with anyio.CancelScope(shield=True):
                await self._store.drop_turn(waiting.claim)
        if blocker in enclosing:
            raise Refusal(
                "gate_error",
                f"Deadlock: run {holder.run_id} holds one of its paths, and waits for a path of "
                "the tool that made this call. Declare both paths in the outer tool's writes.",
            )
