"""The workflow's side. It is replayed, so it does no I/O and always gives the same commands."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar, get_type_hints, overload
from weakref import WeakKeyDictionary

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

import pev
from pev.adapters._temporal_calls import (
    APPROVAL,
    ORIGIN,
    PENDING,
    WITHDRAW,
    Message,
    plain,
    signature_of,
)

P = ParamSpec("P")
R = TypeVar("R")

# Polling is done by retrying an activity: unlike timers, retries add nothing to the history.
_POLLING = RetryPolicy(
    initial_interval=timedelta(seconds=0.5),
    backoff_coefficient=1.1,
    maximum_interval=timedelta(seconds=3),
)
_STEP_TIMEOUT = timedelta(minutes=1)
_WITHDRAWAL_TIMEOUT = timedelta(minutes=10)
_ATTEMPT_TIMEOUT = timedelta(minutes=10)
_HEARTBEAT_TIMEOUT = timedelta(seconds=15)


@dataclass
class _Execution:
    calls: Counter[str] = field(default_factory=Counter)
    origin: str | None = None
    withdrawing: int = 0
    """How many calls have been cancelled, and are not withdrawn yet."""


# Each execution has an event loop of its own, and a replay starts with a new one.
_executions: WeakKeyDictionary[asyncio.AbstractEventLoop, _Execution] = WeakKeyDictionary()


@overload
def as_activity(
    tool: Callable[P, Coroutine[Any, Any, R]],
    /,
    *,
    task_queue: str | None = ...,
    start_to_close_timeout: timedelta = ...,
    heartbeat_timeout: timedelta = ...,
    retry_policy: RetryPolicy | None = ...,
) -> Callable[P, Coroutine[Any, Any, R]]: ...


@overload
def as_activity(
    tool: Callable[P, R],
    /,
    *,
    task_queue: str | None = ...,
    start_to_close_timeout: timedelta = ...,
    heartbeat_timeout: timedelta = ...,
    retry_policy: RetryPolicy | None = ...,
) -> Callable[P, Coroutine[Any, Any, R]]: ...


def as_activity(
    tool: Callable[..., Any],
    /,
    *,
    task_queue: str | None = None,
    start_to_close_timeout: timedelta = _ATTEMPT_TIMEOUT,
    heartbeat_timeout: timedelta = _HEARTBEAT_TIMEOUT,
    retry_policy: RetryPolicy | None = None,
) -> Callable[..., Coroutine[Any, Any, Any]]:
    """An async function with the tool's signature, for a workflow to call it by.

    The keywords are Temporal's. A wait for approval counts against none of them. A call that
    gives no result raises `ActivityError`. Unless Temporal itself gave up, its cause is an
    `ApplicationError` with a type such as `pev.Rejected`, and the run's id as its one detail.
    """
    signature = signature_of(tool)
    name = tool.__name__
    result_type = get_type_hints(tool).get("return")

    async def call(*args: Any, **kwargs: Any) -> Any:
        if not workflow.in_workflow():
            raise RuntimeError(f"as_activity is for workflows. Elsewhere, call {name} itself.")
        named = dict(**signature.bind_partial(*args).arguments, **kwargs)
        return await _Call(name, task_queue, heartbeat_timeout).make(
            # A copy, so that what the workflow does to its objects later cannot change the call.
            plain(workflow.payload_converter(), named),
            result_type=result_type,
            start_to_close_timeout=start_to_close_timeout,
            retry_policy=retry_policy,
        )

    return call


class _Call:
    def __init__(self, tool: str, task_queue: str | None, heartbeat_timeout: timedelta) -> None:
        self._tool = tool
        self._task_queue = task_queue
        self._heartbeat_timeout = heartbeat_timeout
        self._execution = _executions.setdefault(asyncio.get_running_loop(), _Execution())

    async def make(self, arguments: dict[str, Any], **options: Any) -> Any:
        message = Message(tool=self._tool, arguments=arguments, context=await self._context())
        parked = False
        try:
            while True:
                try:
                    return await self._step(self._tool, message, **options)
                except ActivityError as error:
                    if not isinstance(error.cause, ApplicationError) or error.cause.type != PENDING:
                        raise
                parked = True
                await self._step(APPROVAL, message, retry_policy=_POLLING)
        except ActivityError as error:
            ended = isinstance(error.cause, ApplicationError) and any(error.cause.details)
            if parked and not ended:
                await self._withdraw(message)
            raise

    async def _context(self) -> dict[str, Any]:
        info = workflow.info()
        with pev.context() as given:
            return {
                "session_id": given.session_id or f"{info.namespace}/{info.workflow_id}",
                "call_id": given.call_id or await self._id(),
                "actor_id": given.actor_id,
                "channel_id": given.channel_id,
                "sender_id": given.sender_id,
                "tool_call_count": given.tool_call_count,
                **({"intent": given.intent} if given.intent else {}),
            }

    async def _id(self) -> str:
        """The same after a reset or a retry of the workflow, and new after continue-as-new."""
        info, execution = workflow.info(), self._execution
        # Activity ids would not do: they shift with the number of waits for approval.
        execution.calls[self._tool] += 1
        number = execution.calls[self._tool]
        if info.attempt > 1 and execution.origin is None:
            execution.origin = await self._start(ORIGIN, info.workflow_id, info.continued_run_id)
        return f"{execution.origin or info.original_execution_run_id}/{number}"

    async def _step(self, activity: str, message: Message, **options: Any) -> Any:
        handle = self._start(
            activity,
            message,
            # An attempt that is still at work could open a request after the withdrawal.
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            **options,
        )
        try:
            # Awaited directly, an activity that ends in spite of a cancellation would swallow it.
            await workflow.wait([handle])
        except asyncio.CancelledError:
            await self._cancel(handle, message)
            raise
        return handle.result()

    async def _cancel(self, handle: workflow.ActivityHandle[Any], message: Message) -> None:
        execution = self._execution
        execution.withdrawing += 1
        try:
            handle.cancel()
            with suppress(ActivityError, asyncio.CancelledError):
                await handle
            await self._withdraw(message)
        finally:
            execution.withdrawing -= 1
        # The first call to leave a `gather` ends the workflow, and the others' activities with it.
        await workflow.wait_condition(lambda: not execution.withdrawing)

    async def _withdraw(self, message: Message) -> None:
        try:
            await self._start(WITHDRAW, message, schedule_to_close_timeout=_WITHDRAWAL_TIMEOUT)
        except ActivityError as error:
            workflow.logger.warning("pev could not withdraw a call to %s: %s", self._tool, error)

    def _start(self, activity: str, *args: Any, **options: Any) -> workflow.ActivityHandle[Any]:
        options.setdefault("start_to_close_timeout", _STEP_TIMEOUT)
        return workflow.start_activity(
            activity,
            args=args,
            task_queue=self._task_queue,
            heartbeat_timeout=self._heartbeat_timeout,
            **options,
        )
