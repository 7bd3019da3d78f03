"""Runs whose tool the host calls itself, between `Harness.begin` and `Harness.finish`."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec.structs import replace

from pev._calls.arguments import Arguments, BadArguments, as_mapping
from pev._calls.context import Context
from pev._calls.policy import Profile
from pev._calls.request import Request, argument_digest, redactor_for
from pev._calls.tool import Tool
from pev._run import checking
from pev._run.attempt import Attempt
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev.errors import InvalidTransition, OutcomeUnknown
from pev.evidence.errors import InvalidInput
from pev.evidence.records.runs import Run
from pev.evidence.redaction import MASK, Redactor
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
    ask: str | None = None
    """With `prompt=`: why the host must ask a person before it runs the tool."""
    _attempt: Attempt | None = field(default=None, repr=False)

    def covering(self) -> AbstractContextManager[None]:
        """Run the tool inside this, so that its own decorator does not open a second run."""
        return self._attempt.inside() if self._attempt else nullcontext()


class HasDefaults(Protocol):
    def complete(self, args: Mapping[str, Any]) -> dict[str, Any]: ...


def true_arguments(desk: Desk, run: Run, given: Any, declared: HasDefaults | None) -> Arguments:
    try:
        arguments = Arguments(declared.complete(as_mapping(given)) if declared else given)
    except BadArguments as error:
        raise InvalidInput(f"args: {error}") from None
    if argument_digest(desk.store.salt, run.tool_name, arguments) != run.argument_digest:
        raise InvalidInput(f"args: These are not the arguments that run {run.id} began with.")
    return arguments


async def find(desk: Desk, profile: Profile, args: Any, context: Context) -> Run | None:
    try:
        request = Request(profile, context, profile.least_risk, (), Arguments(args))
    except BadArguments as error:
        raise InvalidInput(f"args: {error}") from None
    digest, key = request.identity(desk.store.salt)
    same = [run for run in await desk.store.related_runs(key, digest, "") if run.call_key == key]
    return max(same, key=lambda run: (run.attempt, run.started_at_utc), default=None)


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
        result,
        error,
        redactor,
        run.tool_started_at_utc or run.updated_at_utc,
        desk.store.now(),
        tool.to_json,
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
                directory=None if MASK in (run.directory or "") else run.directory,
            )
        )
        call.error = outcome.error
        return call

    async with desk.holding(run.id) as hold:
        if isinstance(error, OutcomeUnknown) and run.lease is not None and run.outcome is None:
            await checking.capture(desk, hold, run, redactor)
            hold.claim, hold.interruption = run.lease.claim, "outcome_unknown"
            return await desk.settle(hold) or run
        if run.tool_ran == "unknown":
            hold.outcome = outcome
        checks = checking.Checks(tool, verifiers, make_call, redactor)
        return await checking.report(desk, hold, dossier, outcome, checks)


def _redactor(run: Run, tool: Tool, arguments: Arguments | None) -> Redactor:
    if arguments is not None:
        masked = tuple(name for name, value in run.arguments.items() if value == MASK)
        return redactor_for(replace(tool, secret=tool.secret + masked), arguments)
    return checking.redactor_on_record(run)
