"""Asks the host's own approval flow."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct

from pev._policy.proposal import ProposedCall, Refusal
from pev._run.engine import Engine
from pev._run.machine import NotAnApprover
from pev._run.records import RunRecords
from pev._run.repository import Step
from pev._run.steps import approval
from pev._tools.context import for_callback, using
from pev.errors import InvalidTransition
from pev.evidence.intake import check_name, check_reason
from pev.evidence.records.approvals import lacks_name
from pev.evidence.records.runs import Run
from pev.evidence.values import record_error
from pev.verifiers.callbacks import call_back


class Decision(Struct, frozen=True):
    """An approver's answer, with the name of whoever gave it."""

    approved: bool
    by: str = "approver"
    reason: str | None = None


Approver = Callable[[Run], Awaitable[Decision | bool]]


def on_loop(approver: Approver, home: asyncio.AbstractEventLoop | None) -> Approver:
    """Keep the approver on the loop that opened the harness, where its connections live."""

    async def ask(run: Run) -> Any:
        if home is None or not home.is_running() or home is asyncio.get_running_loop():
            return await call_back(approver, run)
        answer = asyncio.run_coroutine_threadsafe(call_back(approver, run), home)
        return await asyncio.wrap_future(answer)

    return ask


async def consult(engine: Engine, approver: Approver, call: ProposedCall, run: Run) -> None:
    """Enter the approver's decision, unless an operator's came first. Its failure is a no."""
    step: Step
    try:
        with using(for_callback(call.context)):
            answer = await approver(copy.deepcopy(run))
        decision = Decision(answer) if isinstance(answer, bool) else answer
        if not isinstance(decision, Decision) or not isinstance(decision.approved, bool):
            raise TypeError(f"it must return a bool or a pev.Decision, not {type(answer).__name__}")
        by = check_name(decision.by, "by")
        reason = check_reason(decision.reason and call.redactor(decision.reason))
        step = partial(approval.decline, by=by, reason=reason)
        if decision.approved:
            seconds = engine.settings.approvals.timeout_seconds
            step = partial(_vote, by, reason, seconds)
    except Exception as error:
        step = partial(_fail, f"The host's approver failed: {record_error(error, call.redactor)}")
    with suppress(InvalidTransition):
        await engine.repository.amend(run.id, step)


def _vote(by: str, reason: str | None, seconds: float, records: RunRecords) -> None:
    try:
        if why := lacks_name(records.run.quorum, by):
            raise NotAnApprover(why)
        approval.approve(records, by, reason, seconds)
    except NotAnApprover as error:  # the request stays open for those who may
        records.warn(f"The host's approver said yes, which did not count. {error}")
        records.journal("annotated")


def _fail(problem: str, records: RunRecords) -> None:
    if records.run.is_undecided:
        approval.refuse(records, Refusal("gate_error", problem))
