"""Takes a call through its five stages: decide, admit, execute, verify and record."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import anyio.to_thread

from pev._policy.judge import judge
from pev._policy.judgement import Judgement, OpenTask
from pev._policy.proposal import ProposedCall, ask_policy_functions, propose
from pev._policy.registry import DeclaredTool, NameOrFunction, ToolRegistry
from pev._policy.tool_policy import ToolPolicy
from pev._run.admit import admit
from pev._run.checks import KnownCall
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.execute import Execution, ToolResult, Where
from pev._run.lifecycle import Lifecycle
from pev._run.pending import PendingCall
from pev._run.record import record
from pev._run.records import RunRecords
from pev._run.replies import reply
from pev._run.verify import verify
from pev._runtime.threads import BlockingCaller, loop_is_running
from pev._runtime.tracing import ToolSpan, tool_span
from pev._scopes.plan import PlanScope
from pev._tools.arguments import BadArguments, as_mapping
from pev._tools.context import Context, current, for_callback, inside_run, using
from pev._tools.decorator import AdmittedCall, Invoke
from pev._undo.runs import finish_automatic_undo
from pev.evidence.errors import PevError, StoreError
from pev.evidence.records.runs import Run
from pev.verifiers.callbacks import is_async


class OnEventLoop(PevError, RuntimeError):
    """A governed call of a sync tool would block the event loop of its thread."""


class Pipeline:
    def __init__(self, tools: ToolRegistry, lifecycle: Lifecycle) -> None:
        self.tools = tools
        self.lifecycle = lifecycle

    async def call(
        self,
        policy: ToolPolicy,
        args: Any,
        invoke: Invoke,
        in_thread: bool,
        declared: DeclaredTool | None = None,
    ) -> Any:
        """With `declared`, `invoke` may call that decorated tool without opening a second run."""
        judgement = await self.decide(policy, args)
        if not isinstance(judgement, Judgement):
            with using(for_callback(current.get())):
                call = partial(invoke, judgement)
                result = await anyio.to_thread.run_sync(call) if in_thread else call()
                return await result if inspect.isawaitable(result) else result
        with tool_span(policy.tool.name) as span:
            where: Where = "worker" if in_thread else "loop"
            return reply(*await self._run(judgement, invoke, where, span, declared))

    async def execute(
        self,
        tool: NameOrFunction,
        args: Any,
        function: Callable[..., Any],
        options: Mapping[str, Any],
    ) -> Any:
        tools, given = self.tools, only_given(args)
        return await self.call(
            tools.policy_for_function(tool, options, function, args),
            tools.with_defaults(tool, args),
            lambda values: function(**given(values)),
            not is_async(function),
            tools.get(tool),
        )

    def call_sync(self, policy: ToolPolicy, args: Any, invoke: Invoke) -> Any:
        """`call` for blocking code. The tool runs on this thread, unless it has a timeout."""
        caller, context = BlockingCaller(), current.get()
        if context.plan is not None:  # first, or a refused call would use up a step of the plan
            _require_no_loop(policy.tool.name)
        if context.plan is not None or policy.tool.has_policy_functions:
            judgement = caller.wait_for(self.decide, policy, args)
        else:
            judgement = _or_arguments(self._judge(propose(policy.tool, args, context), policy))
        if not isinstance(judgement, Judgement):
            with using(for_callback(context)):
                return invoke(judgement)
        _require_no_loop(policy.tool.name)
        with tool_span(policy.tool.name) as span:
            return reply(*caller.wait_for(self._run, judgement, invoke, caller, span))

    async def decide(self, policy: ToolPolicy, args: Any) -> Judgement | Mapping[str, Any]:
        """The judgement of a governed call, or else the arguments to just call the tool with."""
        context = current.get()
        plan: PlanScope | None = context.plan
        plan = plan if plan is not None and plan.owner is self.tools else None
        expected = plan is not None and plan.expects(policy.tool.name)
        may_write = context.task is not None and not policy.tool.only_reads
        if not (expected or may_write) and policy.exempt(context.tool_call_count):
            try:
                return as_mapping(args)
            except BadArguments:
                pass  # it gets a run, which is refused
        judgement = await self.judge(policy, args, in_scope=expected)
        return _or_arguments(await plan.place(judgement) if plan else judgement)

    async def judge(self, policy: ToolPolicy, args: Any, *, in_scope: bool = False) -> Judgement:
        call = propose(policy.tool, args, current.get())
        if policy.tool.has_policy_functions:
            call = await ask_policy_functions(call, policy.settings.timeouts.policy_seconds)
        return self._judge(call, policy, in_scope)

    async def _run(
        self,
        judgement: Judgement,
        invoke: Invoke,
        where: Where,
        span: ToolSpan,
        declared: DeclaredTool | None = None,
    ) -> tuple[Run, ToolResult | None]:
        """Stages 2 to 5. Gives the run, and the tool's result if this caller has one."""
        async with self.lifecycle.engine() as engine, engine.claims.new() as claim:
            if isinstance(where, BlockingCaller):
                claim.caller_thread = where.thread_id
            pending = PendingCall(engine, claim, judgement, self.lifecycle.approver())
            records = await admit(pending)
            if isinstance(records, Run):
                span.run = records
                return records, None
            span.run, judgement = records.run, pending.judgement
            call = judgement.call
            context = tool_context(call, records.run, claim, declared)
            finish = partial(self.finish, engine, judgement, records)
            result = await Execution(engine, claim, call, invoke, context, finish).run(where)
            span.run = await finish(claim, result)
        return span.run, result

    async def finish(
        self,
        engine: Engine,
        judgement: Judgement,
        records: RunRecords,
        claim: Claim,
        result: ToolResult | None,
    ) -> Run:
        call, value, outcome = judgement.call, result and result.value, claim.outcome
        known = KnownCall(
            call.tool,
            partial(call.as_call, value, outcome.error if outcome else None, records.run),
            call.redactor,
        )
        if judgement.membership and outcome:
            call.context.plan.known_calls[records.run.id] = known
        if judgement.task and outcome and call.tool.rollback:
            judgement.task.known_calls[records.run.id] = known
        try:
            return await verify_and_record(engine, claim, records, known)
        except StoreError as error:
            raise failed_after_tool(error, call.tool.name) from error

    def in_open_task(self, judgement: Judgement) -> Judgement:
        """Another harness's task does not count."""
        task: OpenTask | None = judgement.call.context.task
        return judgement.within(task) if task and task.owner is self.tools else judgement

    def _judge(self, call: ProposedCall, policy: ToolPolicy, in_scope: bool = False) -> Judgement:
        host_checks = len(self.lifecycle.host_checks)
        return self.in_open_task(judge(call, policy, host_checks, in_scope=in_scope))


async def verify_and_record(
    engine: Engine, claim: Claim, records: RunRecords, call: KnownCall
) -> Run:
    """Stages 4 and 5 for the outcome on `claim`. With none, the run is recorded as interrupted."""
    if claim.outcome is None:
        return await claim.settle() or records.run
    records = await record(engine, claim, await verify(engine, claim, records, call))
    if records.run.is_being_undone and records.is_held_by(claim.id):
        return await finish_automatic_undo(engine, claim, records, call)
    return records.run


def tool_context(
    call: ProposedCall, run: Run, claim: Claim, declared: DeclaredTool | None
) -> Context:
    admitted = declared and AdmittedCall(declared, call.arguments.values)
    return inside_run(call.context, run.id, claim.id, admitted, (call, run))


def failed_after_tool(error: StoreError, tool_name: str) -> StoreError:
    told = StoreError(
        f"The tool {tool_name} ran, but its outcome or verdict could not be recorded. "
        f"Do not repeat the call. {error}"
    )
    told.tool_ran = True
    return told


def only_given(args: Any) -> Callable[[Mapping[str, Any]], Mapping[str, Any]]:
    """A function that drops the defaults that were added to `args` for policy's sake.

    In the context of the tool, it keeps those that an approver has changed.
    """
    try:
        names = list(as_mapping(args))
    except BadArguments:  # such a call is refused, and its tool never gets any
        names = []

    def given(values: Mapping[str, Any]) -> Mapping[str, Any]:
        running = current.get().running
        changed = running[0].edit.after if running and running[0].edit else ()
        return {name: values[name] for name in (*names, *changed) if name in values}

    return given


def _or_arguments(judgement: Judgement) -> Judgement | Mapping[str, Any]:
    return judgement if judgement.governed else judgement.call.arguments.values


def _require_no_loop(name: str) -> None:
    if loop_is_running():
        raise OnEventLoop(
            f"{name} is a sync tool, and a governed call of it would block this event loop. "
            f"It did not run. Use `await {name}.aio(...)`."
        )
