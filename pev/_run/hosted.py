"""Runs whose tool the host calls itself, between `Harness.begin` and `Harness.finish`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pev._calls.arguments import Arguments, BadArguments
from pev._calls.request import argument_digest, redactor_for
from pev._calls.tool import Tool
from pev._run import checking
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev.errors import InvalidTransition
from pev.evidence.errors import InvalidInput
from pev.evidence.records.runs import Run
from pev.evidence.redaction import MASK, Redactor, Withholder, redact
from pev.verifiers.call import Call, RecordedCall
from pev.verifiers.runner import CheckFunction


@dataclass(frozen=True, slots=True)
class Ticket:
    """What `Harness.begin` gives.

    If `replayed`, the call has run before: use `result`, and do not call the tool. Otherwise
    call it with `args`, which are the ones approved. `run_id` is None for an ungoverned call.
    """

    run_id: str | None
    args: Any = field(repr=False)
    replayed: bool = False
    result: Any = field(default=None, repr=False)
    _known: tuple[Tool, Arguments] | None = field(default=None, repr=False)


def true_arguments(desk: Desk, run: Run, given: Any) -> Arguments:
    try:
        arguments = Arguments(given)
    except BadArguments as error:
        raise InvalidInput(f"args: {error}") from None
    if argument_digest(desk.store.salt, run.tool_name, arguments) != run.argument_digest:
        raise InvalidInput(f"args: These are not the arguments that run {run.id} began with.")
    return arguments


async def finish(
    desk: Desk,
    dossier: Dossier,
    tool: Tool,
    arguments: Arguments | None,
    verifiers: Sequence[CheckFunction],
    result: Any,
    error: BaseException | str | None,
) -> Run:
    run = dossier.run
    if run.lease is not None and run.lease.process is not None and run.outcome is None:
        raise InvalidTransition(f"Run {run.id} is held by its caller; only `begin` needs `finish`.")
    redactor = _redactor(run, tool, arguments)
    outcome = checking.describe_outcome(
        result, error, redactor, run.updated_at_utc, desk.store.now()
    )

    def make_call() -> Call:
        call = (
            RecordedCall(run).with_result(result)
            if arguments is None
            else Call(
                run.tool_name,
                arguments.copy(),
                result=result,
                session_id=run.source_session_id,
                actor_id=run.actor_id,
            )
        )
        call.error = outcome.error
        return call

    async with desk.holding(run.id) as hold:
        if run.tool_ran == "unknown":
            hold.outcome = outcome
        checks = checking.Checks(tool, verifiers, make_call, redactor)
        return await checking.report(desk, hold, dossier, outcome, checks)


def _redactor(run: Run, tool: Tool, arguments: Arguments | None) -> Redactor:
    if arguments is not None:
        masked = tuple(name for name, value in run.arguments.items() if value == MASK)
        return redactor_for(dataclasses.replace(tool, secret=tool.secret + masked), arguments)
    had_secrets = any(note.form == "redacted" for note in run.argument_fidelity.values())
    return Withholder() if had_secrets else redact
