"""Asks the host's own approval flow."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from pev._calls.context import nested
from pev._calls.request import Refusal, Request
from pev._run import gate
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev.errors import InvalidTransition
from pev.evidence.intake import check_name, check_reason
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


async def consult(desk: Desk, approver: Approver, request: Request, run: Run) -> None:
    """Enter the approver's decision, unless an operator's came first. Its failure is a no."""
    try:
        with nested(request.context):
            answer = await approver(copy.deepcopy(run))
        decision = Decision(answer) if isinstance(answer, bool) else answer
        if not isinstance(decision, Decision) or not isinstance(decision.approved, bool):
            raise TypeError(f"it must return a bool or a pev.Decision, not {type(answer).__name__}")
        by = check_name(decision.by, "by")
        reason = check_reason(decision.reason and request.redactor(decision.reason))
    except Exception as error:
        problem = f"The host's approver failed: {record_error(error, request.redactor)}"

        def step(dossier: Dossier) -> None:
            if gate.is_undecided(dossier.run):
                gate.refuse(dossier, Refusal("gate_error", problem))
    else:

        def step(dossier: Dossier) -> None:
            if decision.approved:
                gate.approve(dossier, by, reason, desk.settings.approvals.timeout_seconds)
            else:
                gate.reject(dossier, by, reason)

    with suppress(InvalidTransition):
        await desk.amend(run.id, step)
