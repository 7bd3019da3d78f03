"""A task that no process holds, for a host whose every event starts a new one."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal
from pev._run.checks import KnownCall
from pev._run.engine import Engine
from pev._run.identity import identify
from pev._run.records import RunRecords
from pev._run.repeats import latest_attempt
from pev._run.steps import execution, task
from pev._run.steps.opening import new_records, record_all_arguments
from pev._run.strays import refusal_by_area
from pev._scopes.review import (
    conclude,
    fingerprint,
    is_unsettled,
    may_have_changed_files,
    review,
    settled_members,
)
from pev._tools.context import current, using
from pev.evidence.errors import Conflict
from pev.evidence.records.runs import RUNNING, Lease, Run
from pev.evidence.values import record_text

_HOST = "host"
"""Stands for the claim in the lease of a task that is at work."""


class HostedTask:
    """The Claude Code hook's task. The session and the terms say which task it is.

    Its run opens with the first call that may change something. Such a call after a verdict
    reopens it, and it is then `verifying` until its next one.
    """

    def __init__(
        self,
        judgement: Judgement,
        engine: Callable[[], AbstractAsyncContextManager[Engine]],
        owner: object,
    ) -> None:
        self._judgement = judgement
        self._open_engine = engine
        self._owner = owner

    @asynccontextmanager
    async def calls(self) -> AsyncIterator[None]:
        """The calls that begin in this block are the task's."""
        async with self._open_engine() as engine:
            with using(replace(current.get(), task=self._on(engine))):
                yield

    async def check(self, *, revisions: int, said: str | None = None) -> Run | None:
        """Give the task a verdict, now that the agent has stopped and `said` this.

        The checks run only if files have changed since they last did. A failure leaves the task
        `failed`, for the agent to revise, so many times in a row; after that it is escalated.
        None means that there is nothing new to say.
        """
        return await self._end_turn(revisions, said)

    async def pause(self) -> None:
        """The agent was cut short. If it left work unchecked, the task is escalated."""
        await self._end_turn(None, None)

    def _on(self, engine: Engine) -> "_OpenHostedTask":
        return _OpenHostedTask(engine, self._judgement, self._owner)

    async def _end_turn(self, revisions: int | None, said: str | None) -> Run | None:
        """`revisions` is None if the agent was cut short."""
        async with self._open_engine() as engine:
            await engine.recovery.sweep()
            run = await self._on(engine).latest()
            if run is not None and run.status == "cancelled" and _is_at_work(run):
                await engine.repository.amend(run.id, _interrupt)
            if run is None or run.status == "cancelled" or _is_closed(run) or run.is_being_undone:
                return None
            runs = await settled_members(engine, run.id)
            if any(member.status in RUNNING for member in runs) and revisions is not None:
                return None  # work goes on in the background, and the host will stop again
            is_idle = not any(may_have_changed_files(r) or is_unsettled(r) for r in runs)
            if run.status == "executing" and is_idle:
                await engine.repository.amend(run.id, _withdraw)
                return None
            last = run.verification
            is_same = last is not None and last.fingerprint == await fingerprint(engine, runs)
            if revisions is None and not (is_same and _is_at_work(run)):
                await engine.repository.amend(run.id, _interrupt)
                return None
            if is_same and not _awaits_verdict(run, any(map(is_unsettled, runs))):
                return None
            return await self._verdict(engine, run.id, revisions, said)

    async def _verdict(
        self, engine: Engine, id: str, revisions: int | None, said: str | None
    ) -> Run:
        call, repository = self._judgement.call, engine.repository
        async with engine.claims.on(id) as claim:

            def report(records: RunRecords) -> None:
                task.reopen(records, claim.lease())
                task.report(records, claim.lease(), said and record_text(said), None)

            records = await repository.amend(id, report)
            known = KnownCall(call.tool, call.as_call, call.redactor)
            found = await review(engine, claim, records, known, hosted=True)
            may_revise = revisions is None or _failures(records.run) < revisions
            return await conclude(engine, claim, id, found, may_revise=may_revise)


class _OpenHostedTask:
    """The `OpenTask` that the calls of a hosted task find in their context."""

    def __init__(self, engine: Engine, judgement: Judgement, owner: object) -> None:
        self.owner = owner
        self.area = judgement.area
        self.known_calls: dict[str, KnownCall] = {}
        self._engine = engine
        self._judgement = judgement
        self._identity = identify(judgement.call, engine.store.salt)

    async def latest(self) -> Run | None:
        digest, key = self._identity
        return latest_attempt(await self._engine.store.related_runs(key, digest, ""), key)

    async def join(self, judgement: Judgement) -> tuple[Run | None, Refusal | None]:
        """As `TaskScope.join`, but a call that may change something puts the task to work."""
        while True:
            run = await self.latest()
            if judgement.only_reads:
                return None if run is None or _is_closed(run) else run, None
            if run is not None and run.reason_code == "cancelled_by_operator":
                why = f"{run.decided_by} cancelled the task {run.id}. Stop working on it."
                return run, Refusal("outside_task", why)
            with suppress(Conflict):  # with the process of another call
                run = await (self._open(run) if not run or _is_closed(run) else self._go_on(run))
                return run, await refusal_by_area(self._engine, run.id, judgement)

    async def _open(self, previous: Run | None) -> Run:
        engine, judgement = self._engine, self._judgement
        recorded, _ = record_all_arguments(judgement, engine.store.salt)
        now = engine.store.now()
        records = new_records(judgement, recorded, now, identity=self._identity, previous=previous)
        start = partial(execution.start, lease=self._lease(), snapshot=None)
        await engine.repository.commit(records, start)
        return records.run

    async def _go_on(self, run: Run) -> Run:
        """Take or renew the lease. A check that is under way loses it, and gives no verdict."""
        lease = self._lease()
        spare = timedelta(seconds=self._engine.settings.timeouts.hosted_seconds)
        if _is_at_work(run) and run.lease and run.lease.until_utc > lease.until_utc - spare:
            return run

        def step(records: RunRecords) -> None:
            if records.run.revision != run.revision:
                raise Conflict("The task has changed.")
            task.reopen(records, lease)

        return (await self._engine.repository.amend(run.id, step)).run

    def _lease(self) -> Lease:
        """Twice a hosted call's, and renewed at half time, so that it outlasts every call."""
        seconds = 2 * self._engine.settings.timeouts.hosted_seconds
        until = self._engine.store.now() + timedelta(seconds=seconds)
        return Lease(claim=_HOST, process=None, until_utc=until)


def _is_at_work(run: Run) -> bool:
    return run.lease is not None and run.lease.claim == _HOST


def _is_closed(run: Run) -> bool:
    """Further work in the session is a new task."""
    ended = run.status == "rolled_back" or run.reason_code == "withdrawn"
    return ended or run.resolution is not None or run.pruned_at_utc is not None


def _awaits_verdict(run: Run, has_open_calls: bool) -> bool:
    """Whether it needs a new verdict, although no file has changed since its last check."""
    if run.reason_code == "calls_open":
        return not has_open_calls
    return run.status in (*RUNNING, "failed") or run.unresolved


def _failures(run: Run) -> int:
    """How many of its checks in a row have failed."""
    rounds = filter(None, [run.verification, *reversed(run.earlier_verifications)])
    return sum(1 for _ in takewhile(lambda found: found.status == "failed", rounds))


def _interrupt(records: RunRecords) -> None:
    if _is_at_work(records.run):
        execution.release(records, "task_interrupted")


def _withdraw(records: RunRecords) -> None:
    if records.run.status == "executing":
        execution.withdraw(records, "It changed no file, so there was nothing to check.")
