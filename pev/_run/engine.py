"""An open store, with the parts that work on its runs and their periodic tasks."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial

import anyio

from pev._run.claims import Claims
from pev._run.files import FileTracker
from pev._run.identity import Identity
from pev._run.locks import PathLocks
from pev._run.recovery import POLL_SECONDS, Recovery
from pev._run.repository import Repository
from pev._runtime.background import BackgroundLoop, repeat
from pev._runtime.outbox import Outbox
from pev._runtime.signing import Signer
from pev._runtime.watchers import Watchers
from pev._runtime.webhook_sender import WebhookSender
from pev.evidence.errors import StoreError
from pev.evidence.records.runs import Run
from pev.evidence.store import Store, open_store
from pev.settings.live import LiveSettings
from pev.verifiers.runner import CheckFunction

_IDLE_SECONDS = 2.0
_WEBHOOK_SECONDS = 0.5
_LAST_WEBHOOKS_SECONDS = 2.0
_SEAL_SECONDS = 1.0


class Engine:
    def __init__(
        self,
        store: Store,
        live: LiveSettings,
        host_checks: Sequence[CheckFunction],
        background: "BackgroundLoop[Engine]",
    ) -> None:
        self.store = store
        self.live = live
        self.settings = settings = live.current()
        """As they were at the start. Only the rules change, and `live` has those."""
        self.host_checks = host_checks
        self.background = background
        self.concerns = settings.posture().concerns()
        self.watchers = Watchers()
        self.files = FileTracker(settings, store)
        self.outbox = Outbox(settings)
        self.repository = Repository(store, self.outbox, self.watchers)
        self.claims = Claims(
            store, self.repository, self.watchers, self.files, settings.store.lease_seconds
        )
        self.recovery = Recovery(self.claims)
        self.locks = PathLocks(self.claims, self.recovery, settings.timeouts.turn_seconds)
        self._rules = settings.rules

    def signer(self) -> Signer:
        return Signer(self.store, self.settings, self.outbox)

    async def related_runs(self, identity: Identity) -> list[Run]:
        """The call's own runs, and those of alike calls that are in doubt or in other processes."""
        return await self.store.related_runs(identity.key, identity.digest, self.claims.process)

    async def heartbeat(self) -> None:
        if self.watchers:
            await self.claims.renew_leases()
            if (rules := self.live.current().rules) is not self._rules:
                self._rules = rules
                self.watchers.notify_all()

    async def follow_journal(self, cursor: int) -> None:
        """Pass other processes' events to the watchers: often while there are any, else seldom."""
        last_needed = 0.0
        while True:
            await anyio.sleep(POLL_SECONDS)
            if self.watchers:
                last_needed = time.monotonic()
            elif time.monotonic() > last_needed + _IDLE_SECONDS:
                await self.watchers.activity.wait(_IDLE_SECONDS)
            with suppress(StoreError):  # the sweep reports it
                for seq, subject, kind in await self.store.changes(cursor):
                    cursor = max(cursor, seq)
                    self.watchers.notify(subject, kind)


@asynccontextmanager
async def open_engine(
    live: LiveSettings,
    host_checks: Sequence[CheckFunction],
    clock: Callable[[], datetime] | None,
    reconcile: Callable[[Engine], Awaitable[None]],
    background: BackgroundLoop[Engine],
) -> AsyncIterator[Engine]:
    settings = live.current()
    store = await open_store(settings.store_location())
    if clock is not None:
        store.now = clock  # type: ignore[method-assign]
    try:
        engine = Engine(store, live, host_checks, background)
        background.on_stop = engine.watchers.notify_all
        senders = [WebhookSender(store, hook, n) for n, hook in enumerate(settings.webhooks)]
        signer, recovery = engine.signer(), engine.recovery
        lease, signing = settings.store.lease_seconds, settings.audit.checkpoint_seconds
        beat = min(1.0, lease / 4)
        size_at_start = await store.journal_size()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(repeat, beat, "renew its leases", engine.heartbeat)
            tasks.start_soon(repeat, beat, "recover overdue runs", recovery.sweep)
            tasks.start_soon(repeat, lease, "recover runs", recovery.sweep_future_runs)
            tasks.start_soon(repeat, beat, "reconcile runs", partial(reconcile, engine))
            tasks.start_soon(engine.follow_journal, size_at_start)
            tasks.start_soon(repeat, _SEAL_SECONDS, "seal the journal", signer.seal)
            tasks.start_soon(repeat, signing, "sign checkpoints", signer.checkpoint_if_grown)
            for sender in senders:
                tasks.start_soon(repeat, _WEBHOOK_SECONDS, "send webhooks", sender.deliver)
            yield engine
            with suppress(StoreError):
                await engine.claims.settle_leftovers()
            # A process that parks a call and exits should still get its request announced.
            with anyio.move_on_after(_LAST_WEBHOOKS_SECONDS), suppress(StoreError):
                for sender in senders if engine.outbox.has_messages else ():
                    await sender.deliver()
            tasks.cancel_scope.cancel()
    finally:
        await store.close()
