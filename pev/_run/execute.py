"""Stage 3, execute: call the tool once, under its timeout and an operator's cancel."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncContextDecorator, ContextDecorator, nullcontext, suppress
from datetime import datetime
from functools import partial
from itertools import chain, islice, starmap
from types import AsyncGeneratorType, GeneratorType
from typing import Any, Literal

from msgspec import Struct

from pev._policy.proposal import ProposedCall
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.steps.execution import Effects
from pev._runtime.threads import BlockingCaller, ThreadPool, fill, in_thread
from pev._tools.context import Context, using
from pev._tools.declaration import Tool
from pev._tools.decorator import Invoke
from pev.errors import NeverStarted, OutcomeUnknown
from pev.evidence.errors import StoreError
from pev.evidence.exit_codes import first_exit_code
from pev.evidence.records.runs import Outcome
from pev.evidence.store import Store
from pev.evidence.values import record_error, record_result

log = logging.getLogger("pev")

_THREADS = ThreadPool("pev.tools", 64)
_LAZY = (
    *(GeneratorType, AsyncGeneratorType, ContextDecorator, AsyncContextDecorator),
    *(map, filter, zip, enumerate, chain, islice, starmap),
)

Where = Literal["loop", "worker"] | BlockingCaller
"""Where a tool runs: on its caller's event loop, on a worker thread, or on its caller's thread."""


class ToolResult(Struct, frozen=True):
    value: Any = None
    error: BaseException | str | None = None
    exit_code: int | None = None
    """As a host gives it. Otherwise the value or the error may hold one."""
    in_background: bool = False


class Execution:
    """One call of a tool. If its thread outlives the caller, that thread calls `complete_late`."""

    def __init__(
        self,
        engine: Engine,
        claim: Claim,
        call: ProposedCall,
        invoke: Invoke,
        context: Context,
        complete_late: Callable[[Claim, ToolResult], Awaitable[Any]],
    ) -> None:
        self._engine = engine
        self._claim = claim
        self._call = call
        self._invoke = invoke
        self._context = context
        self._complete_late = complete_late
        self._began = engine.store.now()
        self._result: ToolResult | None = None
        self._successor: Claim | None = None
        self._lock = threading.Lock()

    async def run(self, where: Where) -> ToolResult | None:
        """What the tool gave, which is then noted on the claim. None if it was stopped first."""
        claim, timeout = self._claim, self._call.tool.timeout
        blocking = isinstance(where, BlockingCaller)
        # A call inside a tool does not queue, as that tool may hold the slot that it needs.
        queues = where == "worker" and not self._call.context.enclosing_claims
        async with _THREADS.slot if queues else nullcontext():
            # A tool on its caller's own thread cannot be left behind.
            with nullcontext() if blocking and not timeout else claim.until_cancelled(timeout):
                if claim.cancelled:
                    return None
                result = self._call_tool() if where == "loop" else await self._on_thread(where)
                if inspect.isawaitable(result.value) and not blocking:
                    claim.running_tool = result.value
                    result = await await_tool(self._context, result.value)
                return self._note(claim, result)
        claim.interruption = "tool_timeout"
        return self._result

    def _call_tool(self) -> ToolResult:
        self._claim.tool_started, self._claim.running_tool = True, threading.get_ident()
        try:
            return call_tool(self._context, lambda: self._invoke(self._call.arguments.copy()))
        finally:
            self._claim.running_tool = None

    async def _on_thread(self, where: Where) -> ToolResult:
        result = Future[ToolResult]()
        job = partial(self._work, result)
        try:
            if isinstance(where, BlockingCaller):
                await where.run(job, new_thread=self._call.tool.timeout is not None)
            else:
                await in_thread(job)
        except BaseException:
            with self._lock:
                if result.done() and result.exception() is None:  # just in time
                    self._result = self._note(self._claim, result.result())
                elif not (result.done() or result.cancel()):
                    self._engine.background.acquire(even_if_stopping=True)
                    self._successor = self._claim.hand_over()
            raise
        return result.result()

    def _work(self, result: "Future[ToolResult]") -> Any:
        """On the tool's thread. If the tool raises `SystemExit` or the like, so does this."""
        fill(result, self._call_tool)
        with self._lock:
            successor = self._successor
        if successor is None:
            return None if result.cancelled() else result.result()
        try:
            return BlockingCaller().wait_for(self._finish_late, successor, _taken_from(result))
        except StoreError as error:
            log.error("pev could not record a late outcome: %s", error)

    async def _finish_late(self, claim: Claim, result: ToolResult) -> None:
        async with self._engine.background, claim:
            await self._complete_late(claim, self._note(claim, result))

    def _note(self, claim: Claim, result: ToolResult) -> ToolResult:
        return note_result(self._engine.store, claim, self._call.tool, result, self._began)


def call_tool(context: Context, function: Callable[..., Any], *args: Any) -> ToolResult:
    try:
        with using(context):
            return ToolResult(function(*args))
    except Exception as error:
        return ToolResult(error=error)


async def await_tool(context: Context, work: Awaitable[Any]) -> ToolResult:
    try:
        with using(context):
            return ToolResult(await work)
    except Exception as error:
        return ToolResult(error=error)


def _taken_from(result: "Future[ToolResult]") -> ToolResult:
    error = result.exception()
    return result.result() if error is None else ToolResult(error=error)


def note_result(
    store: Store, claim: Claim, tool: Tool, result: ToolResult, began: datetime
) -> ToolResult:
    """Note the outcome on the claim, so that it is recorded even if the caller is cancelled next.

    Returns the result as it counts: work that is handed back undone is no success.
    """
    result = _unless_unfinished(result)
    if isinstance(result.error, NeverStarted) and claim.snapshot is not None:
        claim.effects = Effects(claim.snapshot.before, None, [])
    if isinstance(result.error, OutcomeUnknown):
        claim.interruption = "outcome_unknown"
        return result
    value, now = result.value, store.now()
    if tool.to_json is not None and result.error is None:
        with suppress(Exception):  # the tool has run, so its outcome is recorded in some form
            value = tool.to_json(value)
    shown, fidelity = record_result(value, claim.redactor, store.salt)
    claim.outcome = Outcome(
        result=shown,
        fidelity=fidelity,
        error=None if result.error is None else record_error(result.error, claim.redactor),
        exit_code=first_exit_code(result.value, value, result.error)
        if result.exit_code is None
        else first_exit_code(result),
        duration_ms=max(0, round((now - began).total_seconds() * 1000)),
        completed_at_utc=now,
    )
    return result


def _unless_unfinished(result: ToolResult) -> ToolResult:
    value = result.value
    if isinstance(value, Future | asyncio.Future) and not value.done():
        return ToolResult(value, OutcomeUnknown("The tool returned a future that is not done."))
    if inspect.iscoroutine(value):
        value.close()
        problem = "The tool returned a coroutine. Declare it with `async def`, and await that."
        return ToolResult(error=TypeError(problem))
    if isinstance(value, _LAZY):
        problem = (
            f"The tool returned a {type(value).__name__}, which does its work after the run has "
            "ended. Do the work in the tool, and return a list or another finished value."
        )
        return ToolResult(error=TypeError(problem))
    return result
