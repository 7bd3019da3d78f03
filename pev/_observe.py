"""Observe mode: each call runs as if PEV were off, while a task beside it keeps its record.

The caller waits for that task before and after its tool, but never hears of its errors, and stops
waiting if the store does not answer. The tool gets the caller's own arguments, and not copies.
"""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import anyio.to_thread
from msgspec import Struct

from pev import _hosted
from pev._call import Pipeline, tool_context
from pev._hosted import Ticket
from pev._policy.judgement import Judgement
from pev._policy.registry import DeclaredTool, NameOrFunction
from pev._policy.tool_policy import ToolPolicy
from pev._run.admit import admit
from pev._run.execute import ToolResult, await_tool, call_tool, note_result
from pev._run.pending import PendingCall
from pev._run.records import RunRecords
from pev._run.steps import observation
from pev._runtime.threads import BlockingCaller
from pev._runtime.tracing import ToolSpan, tool_span
from pev._tools.context import Context, current, for_callback, using
from pev._tools.decorator import Invoke
from pev.errors import OutcomeUnknown, RunError
from pev.evidence.errors import PevError
from pev.evidence.records.runs import Run
from pev.verifiers.callbacks import is_async

log = logging.getLogger("pev")

T = TypeVar("T")

# Waits are counted in ticks, so that a tool which blocks the event loop uses up only one.
_TICK_SECONDS = 0.1
_TICKS_BEFORE_PROBE = 5
_TICKS_FOR_PROBE = 15


class _Handover(Struct):
    """What a caller and the task that records its call tell each other."""

    context: "asyncio.Future[Context]"
    result: "asyncio.Future[ToolResult]"
    span: ToolSpan
    is_late: bool = False
    """The tool started before its run was on record."""


class Observer:
    """Stands in for `Pipeline` and `_hosted`, and never holds up, refuses or fails a call."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._tasks: set[asyncio.Task[Any]] = set()
        self._store_is_stalled = False

    async def open(self) -> None:
        async def open_store() -> None:
            async with self._pipeline.lifecycle.engine():
                pass

        await self._result_of(open_store(), None)

    async def call(
        self,
        policy: ToolPolicy,
        args: Any,
        invoke: Invoke,
        in_thread: bool,
        declared: DeclaredTool | None = None,
    ) -> Any:
        async def run(context: Context) -> ToolResult:
            job = partial(call_tool, context, invoke, args)
            result = await anyio.to_thread.run_sync(job) if in_thread else job()
            is_pending = inspect.isawaitable(result.value)
            return await await_tool(context, result.value) if is_pending else result

        if _is_exempt(policy):
            return _returned(await run(for_callback(current.get())))
        with tool_span(policy.tool.name) as span:
            return _returned(await self._run_recorded(run, policy, args, declared, span))

    async def execute(
        self,
        tool: NameOrFunction,
        args: Any,
        function: Callable[..., Any],
        options: Mapping[str, Any],
    ) -> Any:
        tools = self._pipeline.tools
        try:
            policy = tools.policy_for_function(tool, options, function, args)
        except (PevError, TypeError, ValueError) as error:
            log.error("pev could not observe a call, and let it go on: %s", error)
            result = function(**args)
            return await result if inspect.isawaitable(result) else result
        judged, in_thread = tools.with_defaults(tool, args), not is_async(function)
        return await self.call(
            policy, judged, lambda _: function(**args), in_thread, tools.get(tool)
        )

    def call_sync(self, policy: ToolPolicy, args: Any, invoke: Invoke) -> Any:
        caller = BlockingCaller()

        async def run(context: Context) -> ToolResult:
            return await caller.run(partial(call_tool, context, invoke, args), new_thread=False)

        with tool_span(policy.tool.name) as span:
            return _returned(caller.wait_for(self._run_recorded, run, policy, args, None, span))

    async def begin(
        self,
        tool: NameOrFunction,
        args: Mapping[str, Any],
        options: Mapping[str, Any],
        tentative: bool,
    ) -> Ticket:
        begun = _hosted.begin(self._pipeline, tool, args, options, tentative, None)
        ticket = await self._result_of(begun, Ticket(None, args))
        return Ticket(ticket.run_id, args, _call=ticket._call, _context=ticket._context)

    async def finish(self, ticket: Ticket, result: ToolResult, args: Any) -> Run | None:
        async def finish() -> Run | None:
            try:
                return await _hosted.finish(self._pipeline, ticket, _left_intact(result), args)
            except RunError as objection:
                return objection.run

        return await self._result_of(finish(), None)

    @asynccontextmanager
    async def scope(
        self, manager: AbstractAsyncContextManager[T], unrecorded: T
    ) -> AsyncIterator[T]:
        """Enter a plan or a task. If it cannot be recorded, the block runs with `unrecorded`."""
        entered, left = asyncio.Future[tuple[T, Context]](), asyncio.Future[Exception | None]()

        async def hold() -> None:
            try:
                async with manager as handle:
                    entered.set_result((handle, current.get()))
                    if error := await left:
                        raise error
            except Exception as error:
                if not (isinstance(error, RunError) or (left.done() and error is left.result())):
                    raise

        task = self._start(hold())
        try:
            await self._wait(entered, task)
            if not entered.done():
                task.cancel()
            handle, context = entered.result() if entered.done() else (unrecorded, current.get())
            with using(context):
                yield handle
        except Exception as error:
            await self._conclude(task, left, error)
            raise
        except BaseException:
            task.cancel()
            raise
        await self._conclude(task, left, None)

    async def _run_recorded(
        self,
        run: Callable[[Context], Awaitable[ToolResult]],
        policy: ToolPolicy,
        args: Any,
        declared: DeclaredTool | None,
        span: ToolSpan,
    ) -> ToolResult:
        shared = _Handover(asyncio.Future(), asyncio.Future(), span)
        task = self._start(self._record(policy, args, declared, shared))
        try:
            await self._wait(shared.context, task)
            shared.is_late = not shared.context.done()
            context = for_callback(current.get()) if shared.is_late else shared.context.result()
            result = await run(context)
            await self._conclude(task, shared.result, result)
        except BaseException:
            task.cancel()
            raise
        return result

    async def _record(
        self, policy: ToolPolicy, args: Any, declared: DeclaredTool | None, shared: _Handover
    ) -> None:
        pipeline = self._pipeline
        judgement = await pipeline.decide(policy, args)
        if not isinstance(judgement, Judgement):
            return
        async with pipeline.lifecycle.engine() as engine, engine.claims.new() as claim:
            records = await admit(PendingCall(engine, claim, judgement))
            assert isinstance(records, RunRecords)
            shared.span.run, began = records.run, engine.store.now()
            shared.context.set_result(tool_context(judgement.call, records.run, claim, declared))
            if shared.is_late:
                claim.snapshot = None  # it may show the files as the tool left them
            result = _left_intact(await shared.result)
            result = note_result(engine.store, claim, judgement.call.tool, result, began)
            if shared.is_late:
                await engine.repository.amend(records, observation.note_late_start)
                await claim.settle()
            else:
                shared.span.run = await pipeline.finish(engine, judgement, records, claim, result)

    async def _conclude(self, task: "asyncio.Task[None]", end: "asyncio.Future[T]", how: T) -> None:
        """Tell the recording task how the work ended, and wait for it."""
        if not end.done():
            end.set_result(how)
        await self._wait(task)

    async def _result_of(self, work: Coroutine[Any, Any, T], otherwise: T) -> T:
        """`otherwise` if the work fails, or the store does not answer."""
        task = self._start(work)
        try:
            await self._wait(task)
        except BaseException:
            task.cancel()
            raise
        return task.result() if task.done() and task.exception() is None else otherwise

    def _start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(_log_failure)
        return task

    async def _wait(self, *wanted: "asyncio.Future[Any]") -> None:
        """Until one of them is done, or the store fails to answer. Checks may take their time."""
        while not await _any_done(wanted, 0 if self._store_is_stalled else _TICKS_BEFORE_PROBE):
            probe = self._start(self._probe())
            ticks = 1 if self._store_is_stalled else _TICKS_FOR_PROBE
            if not await _any_done([*wanted, probe], ticks):
                log.error("The store does not answer, so an observed call goes on without it.")
                self._store_is_stalled = True
                return
            self._store_is_stalled = False

    async def _probe(self) -> None:
        with suppress(PevError):  # the work that is waited for will meet the same error
            async with self._pipeline.lifecycle.engine() as engine:
                await engine.claims.renew_leases()  # the smallest write there is


async def _any_done(futures: "Sequence[asyncio.Future[Any]]", ticks: int) -> bool:
    for _ in range(ticks):
        await asyncio.wait(futures, timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if any(future.done() for future in futures):
            return True
    return any(future.done() for future in futures)


def _log_failure(task: "asyncio.Task[Any]") -> None:
    if not task.cancelled() and (error := task.exception()) is not None:
        detail = error if isinstance(error, PevError) else type(error).__name__
        log.error("pev could not record what it observed, and let it go on: %s", detail)


def _is_exempt(policy: ToolPolicy) -> bool:
    context = current.get()
    return context.plan is None and context.task is None and policy.exempt(context.tool_call_count)


def _left_intact(result: ToolResult) -> ToolResult:
    """Recording a coroutine would close it, and the caller may yet await it."""
    if inspect.iscoroutine(result.value):
        return ToolResult(error=OutcomeUnknown("The tool returned a coroutine."))
    return result


def _returned(result: ToolResult) -> Any:
    if isinstance(result.error, BaseException):
        raise result.error
    return result.value
