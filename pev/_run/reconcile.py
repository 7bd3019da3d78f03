"""Settles a run whose outcome is in doubt, by asking its tool's `reconcile` function."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from msgspec import Struct

from pev._policy.edits import with_edit
from pev._policy.proposal import ProposedCall
from pev._run.checks import KnownCall, as_it_ran, redactor_on_record
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.execute import ToolResult, note_result
from pev._run.identity import Identity
from pev._run.machine import Machine
from pev._run.record import record
from pev._run.recovery import POLL_SECONDS
from pev._run.steps import reconciling
from pev._run.verify import check
from pev._tools.context import current, inside_run, using
from pev._tools.declaration import Tool
from pev.errors import InvalidTransition
from pev.evidence.records.runs import Run
from pev.evidence.redaction import Redactor
from pev.evidence.values import record_error
from pev.verifiers.call import Call, RecordedCall
from pev.verifiers.callbacks import call_back

log = logging.getLogger("pev")


class Found(Struct, frozen=True):
    """A `reconcile` function's answer that the call happened. `result` stands for the tool's."""

    result: Any = None


async def reconcile(engine: Engine, run: Run, tool: Tool, call: ProposedCall | None = None) -> Run:
    """The run afterwards. Without `call`, which has the true arguments, the record's are used.

    Asking changes nothing, so any number of processes may ask at once. The first answer stands.
    """
    machine, redactor = Machine(), call.redactor if call else redactor_on_record(run)

    def make_call(run: Run, found: Found | None) -> Call:
        if call is None:
            recorded = RecordedCall(run, elsewhere=engine.files.is_elsewhere(run.host))
            return recorded.with_result(found.result) if found else recorded
        outcome = run.outcome
        result = found.result if found else outcome and outcome.result
        return call.as_call(result, outcome.error if outcome else None, run)

    async def judge(step: Callable[..., None], found: Found | None) -> Run:
        records = await engine.repository.amend(run.id, partial(step, lease=claim.lease()))
        if not records.is_held_by(claim.id):
            return records.run
        known = KnownCall(tool, partial(make_call, records.run, found), redactor)
        findings = await check(engine, claim, records, known)
        return (await record(engine, claim, findings, by_operator=True)).run

    async with engine.claims.on(run.id) as claim:
        with suppress(InvalidTransition):  # someone else has settled it
            if machine.allows(run, "resume_checks"):
                run = await judge(reconciling.resume_checks, None)
            if not machine.allows(run, "find_done"):
                return run
            answer = await _ask(engine, claim, tool, make_call(run, None), redactor)
            if isinstance(answer, Found):
                claim.redactor, began = redactor, run.tool_started_at_utc or run.updated_at_utc
                note_result(engine.store, claim, tool, ToolResult(answer.result), began)
                outcome, claim.outcome = claim.outcome, None  # the tool did not report it
                if outcome is not None and outcome.error is None:
                    return await judge(partial(reconciling.done, outcome=outcome), answer)
                answer = "gave a result that is not finished"
            step = partial(reconciling.undecided, why=answer) if answer else reconciling.not_done
            return (await engine.repository.amend(run.id, step)).run
    return (await engine.repository.load(run.id)).run


async def _ask(
    engine: Engine, claim: Claim, tool: Tool, call: Call, redactor: Redactor
) -> Found | str | None:
    """`Found`, or None if the call did not happen, or else why that is still not known."""
    assert tool.reconcile is not None
    seconds = engine.settings.timeouts.check_seconds
    context = inside_run(current.get(), call.run_id or "", claim.id)
    answer: Any = None
    problem = "could not tell"
    with anyio.move_on_after(seconds) as scope, using(context):
        try:
            answer = await call_back(tool.reconcile, call)
        except Exception as error:
            problem = f"raised {type(error).__name__}"
            log.warning("Run %s is not reconciled. %s", call.run_id, record_error(error, redactor))
    if isinstance(call, RecordedCall) and call.missed:
        return f"needs a value that only a repeat of the call has ({call.missed})"
    if scope.cancelled_caught:
        return f"gave no answer in {seconds:g} s"
    if answer is False:
        return None
    if isinstance(answer, Found):
        return answer
    return problem if answer is None else "must return pev.Found(result), False or None"


async def settle_alike(
    engine: Engine, runs: Sequence[Run], call: ProposedCall, identity: Identity
) -> None:
    """Before a call is admitted: settle the runs in doubt that it would repeat."""
    for run in runs:
        while run.unresolved and run.status == "verifying":  # another caller is settling it
            if not await engine.recovery.recover_if_dead(run):
                await anyio.sleep(POLL_SECONDS)
            run = (await engine.repository.load(run.id)).run
        if run.unresolved:
            edit = run.edit if run.argument_digest == identity.digest else None
            made = as_it_ran(with_edit(call, edit) if edit else call, run)
            await reconcile(engine, run, call.tool, made)
