"""What operators decide about a run. Each decision is an event that its machine may refuse."""

import getpass
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from pev._policy.registry import ToolRegistry
from pev._run.checks import KnownCall, redactor_on_record
from pev._run.engine import Engine
from pev._run.machine import Machine
from pev._run.reconcile import reconcile
from pev._run.record import record
from pev._run.records import RunRecords
from pev._run.steps import approval, execution, verdict
from pev._run.verify import Findings, check
from pev._scopes import members
from pev._scopes.review import conclude, review
from pev._services import queries
from pev._tools.declaration import Tool
from pev.errors import InvalidTransition
from pev.evidence.decoding import decode
from pev.evidence.errors import InvalidInput
from pev.evidence.intake import check_name, check_reason
from pev.evidence.records.runs import Run
from pev.evidence.redaction import redact
from pev.verifiers.call import RecordedCall


def decider(by: str | None) -> str:
    """Whom a decision is recorded under: by default, the user that this process runs as."""
    if by is not None:
        return check_name(by, "by")
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "operator"


class Signoff(Struct, frozen=True):
    """Who decides and why, as the caller gave it."""

    by: str | None = None
    reason: str | None = None
    claimed_by: str | None = None

    def checked(self) -> tuple[str, str | None, str | None]:
        """The three as they are stored. Raises `InvalidInput`."""
        claimed_by = self.claimed_by and redact(check_name(self.claimed_by, "decidedBy"))
        return decider(self.by), check_reason(self.reason), claimed_by


async def approve(engine: Engine, id: str, signoff: Signoff) -> Run:
    seconds = engine.settings.approvals.timeout_seconds
    return await _decide(engine, id, signoff, partial(approval.approve, seconds=seconds))


async def reject(engine: Engine, id: str, signoff: Signoff) -> Run:
    return await _decide(engine, id, signoff, approval.decline)


async def cancel(engine: Engine, id: str, signoff: Signoff) -> Run:
    def step(records: RunRecords, by: str, reason: str | None) -> None:
        if Machine().allows(records.run, "stop"):
            verdict.resolve(records, "failed", by, reason, "stop")
        else:
            execution.cancel(records, by, reason)

    run = await _decide(engine, id, signoff, step)
    for member in await engine.repository.members(id) if run.holds_runs else ():
        with suppress(InvalidTransition):  # it has ended
            await _decide(engine, member.id, signoff, step)
    return run


async def withdraw(engine: Engine, id: str) -> Run:
    def step(records: RunRecords, by: str, reason: str | None) -> None:
        if records.run.status == "awaiting_approval":
            execution.withdraw(records)

    run = await _decide(engine, id, Signoff(), step)
    return await withdraw(engine, run.replaced_by) if run.replaced_by else run


async def resolve(engine: Engine, id: str, outcome: Any, signoff: Signoff) -> Run:
    if outcome is None:
        raise InvalidInput("outcome: Give verified or failed.")
    found = decode(outcome, Literal["verified", "failed"], path="outcome")  # type: ignore[arg-type, var-annotated]
    return await _decide(
        engine, id, signoff, lambda records, by, reason: verdict.resolve(records, found, by, reason)
    )


async def verify(engine: Engine, tools: ToolRegistry, id: str, by: str | None) -> Run:
    name = decider(by)
    run = await queries.run(engine, id)
    if run.unresolved and (tool := tools.known(run.tool_name)).reconcile:
        settled = await reconcile(engine, run, tool)
        if (settled.reconciled, settled.verification) != (run.reconciled, run.verification):
            return settled
    async with engine.claims.on(id) as claim:
        records = await engine.repository.amend(
            id, lambda r: verdict.recheck(r, claim.lease(), name)
        )
        run = records.run
        call = KnownCall(
            Tool(run.tool_name) if run.holds_runs else tools.known(run.tool_name),
            lambda: RecordedCall(run, elsewhere=engine.files.is_elsewhere(run.host)),
            redactor_on_record(run),
        )
        if run.kind == "task":
            found = await review(engine, claim, records, call, by_operator=True)
            return await conclude(engine, claim, id, found)
        if run.kind == "plan":
            runs = await engine.repository.members(id)
            findings = Findings(records, members.checks(records.contract.planned_actions, runs))
        else:
            findings = await check(engine, claim, records, call)
        return (await record(engine, claim, findings, by_operator=True)).run


async def _decide(
    engine: Engine,
    id: str,
    signoff: Signoff,
    decision: Callable[[RunRecords, str, str | None], None],
) -> Run:
    by, reason, claimed_by = signoff.checked()

    def step(records: RunRecords) -> None:
        records.claimed_by = claimed_by
        decision(records, by, reason)

    await engine.recovery.sweep()
    return (await engine.repository.amend(queries.check_id(id, "run"), step)).run
