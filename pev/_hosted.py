"""The same stages for a host that runs the tool itself, between `begin` and `finish`."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from pev._call import Pipeline, failed_after_tool, only_given, tool_context, verify_and_record
from pev._policy.judgement import Judgement
from pev._policy.proposal import ProposedCall, propose, redactor_for
from pev._policy.registry import NameOrFunction, ToolRegistry
from pev._run.admit import admit, park
from pev._run.checks import KnownCall, as_it_ran, redactor_on_record
from pev._run.engine import Engine
from pev._run.execute import ToolResult, note_result
from pev._run.identity import identify
from pev._run.pending import Hosting, PendingCall
from pev._run.records import RunRecords
from pev._run.repeats import latest_attempt
from pev._run.replies import objection, reply
from pev._run.steps.execution import awaits_capture
from pev._run.workspace import IN_BACKGROUND
from pev._runtime.tracing import tool_span
from pev._tools.context import Context, current, using
from pev._tools.declaration import Tool
from pev.errors import InvalidTransition
from pev.evidence.errors import InvalidInput, StoreError
from pev.evidence.intake import check_name
from pev.evidence.records.approvals import Edit
from pev.evidence.records.runs import Run
from pev.evidence.redaction import MASK
from pev.verifiers.call import Call, RecordedCall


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
    edit: Edit | None = None
    """What an approver has changed. `args` has the new values; tell the model with `str(edit)`."""
    _call: ProposedCall | None = field(default=None, repr=False)
    _context: Context | None = field(default=None, repr=False)

    def covering(self) -> AbstractContextManager[None]:
        """Run the tool inside this, so that its own decorator does not open a second run."""
        return using(self._context) if self._context else nullcontext()


async def begin(
    pipeline: Pipeline,
    tool: NameOrFunction,
    args: Any,
    options: Mapping[str, Any],
    tentative: bool,
    prompt: str | None,
) -> Ticket:
    tools, lifecycle, given = pipeline.tools, pipeline.lifecycle, only_given(args)
    policy = tools.policy_for_host(tool, options)
    judgement = await pipeline.decide(policy, tools.with_defaults(tool, args))
    if not isinstance(judgement, Judgement):
        return Ticket(None, given(judgement))
    asks = prompt is not None
    hosting = Hosting(tentative or asks, check_name(prompt, "prompt") if asks else None)
    async with lifecycle.engine() as engine, engine.claims.new() as claim:
        pending = PendingCall(engine, claim, judgement, lifecycle.approver(), hosting)
        admitted = await admit(pending)
    call = pending.call
    if isinstance(admitted, Run):
        values = given(call.arguments.copy())
        return Ticket(admitted.id, values, True, reply(admitted, None), edit=admitted.edit)
    run = admitted.run
    context = tool_context(call, run, claim, tools.get(tool))
    with using(context):
        values = given(call.arguments.copy())
    ask = run.prompt and run.approval_reason
    return Ticket(run.id, values, ask=ask, edit=run.edit, _call=call, _context=context)


async def finish(pipeline: Pipeline, ticket: Ticket, result: ToolResult, args: Any) -> Run | None:
    if ticket.run_id is None:
        return None
    try:
        async with pipeline.lifecycle.engine() as engine:
            records = await engine.repository.load(ticket.run_id)
            run = records.run
            if ticket.replayed:
                return run
            call = ticket._call or _call_of(engine, pipeline.tools, run, args)
            tool = call.tool if call else pipeline.tools.known(run.tool_name)
            with tool_span(run.tool_name, run) as span:
                ended = span.run = await _record(engine, records, tool, call, result)
    except StoreError as failure:
        raise failed_after_tool(failure, f"of run {ticket.run_id}") from failure
    if result.error is None and (found := objection(ended, result.value)):
        raise found
    return ended


async def find(pipeline: Pipeline, tool: NameOrFunction, args: Any) -> Run | None:
    tools = pipeline.tools
    call = _readable(tools.policy(tool, {}).tool, tools.with_defaults(tool, args))
    async with pipeline.lifecycle.engine() as engine:
        digest, key = identify(call, engine.store.salt)
        related = await engine.store.related_runs(key, digest, "")
    retried = next((run for run in related if run.retry_key == key), None)
    return retried or latest_attempt(related, key)


async def request(
    pipeline: Pipeline, tool: NameOrFunction, args: Any, options: Mapping[str, Any]
) -> Run | None:
    tools = pipeline.tools
    with using(replace(current.get(), wait=False)):
        judgement = await pipeline.decide(
            tools.policy_for_host(tool, options), tools.with_defaults(tool, args)
        )
    if not isinstance(judgement, Judgement):
        return None
    async with pipeline.lifecycle.engine() as engine, engine.claims.new() as claim:
        return await park(PendingCall(engine, claim, judgement))


async def _record(
    engine: Engine, records: RunRecords, tool: Tool, call: ProposedCall | None, result: ToolResult
) -> Run:
    run = records.run
    lease = None if run.outcome else run.lease
    if lease is not None and lease.process is not None:
        raise InvalidTransition(f"Run {run.id} is held by its caller; only `begin` needs `finish`.")
    async with engine.claims.on(run.id) as claim:
        claim.snapshot = run.snapshot if lease or awaits_capture(run) else None
        claim.redactor = redactor_on_record(run)
        if call is not None:
            masked = tuple(name for name, shown in run.arguments.items() if shown == MASK)
            claim.redactor = redactor_for(
                replace(tool, secret=tool.secret + masked), call.arguments
            )
        began = run.tool_started_at_utc or run.updated_at_utc
        result = note_result(engine.store, claim, tool, result, began)
        if claim.outcome is None and lease is not None:
            claim.id = lease.claim  # the host cannot tell what happened, so its lease is given up

        if result.in_background:
            await claim.capture_effects()
            if effects := claim.effects:
                claim.effects = replace(effects, notes=[*effects.notes, IN_BACKGROUND])

        def make_call() -> Call:
            value = result.value
            made = call.as_call(value, run=run) if call else RecordedCall(run).with_result(value)
            made.error = claim.outcome.error if claim.outcome else None
            return made

        known = KnownCall(tool, make_call, claim.redactor)
        return await verify_and_record(engine, claim, records, known)


def _readable(tool: Tool, args: Any) -> ProposedCall:
    call = propose(tool, args, current.get())
    if call.problem is not None:
        raise InvalidInput(f"args: {call.problem.reason}")
    return call


def _call_of(engine: Engine, tools: ToolRegistry, run: Run, args: Any) -> ProposedCall | None:
    """The call of a run that another process began, if its true arguments are given."""
    if args is None:
        return None
    call = _readable(tools.known(run.tool_name), tools.with_defaults(run.tool_name, args))
    if identify(call, engine.store.salt).digest != (run.edited_digest or run.argument_digest):
        raise InvalidInput(f"args: These are not the arguments that run {run.id} began with.")
    return as_it_ran(replace(call, directory=""), run)
