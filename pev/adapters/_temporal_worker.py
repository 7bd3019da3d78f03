"""The worker's side: a tool's activity, and what Temporal is told of each ending."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast, get_type_hints

import anyio.to_thread
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

import pev
from pev.adapters._body import require_finished
from pev.adapters._temporal_calls import (
    APPROVAL,
    ORIGIN,
    PENDING,
    WITHDRAW,
    Message,
    plain,
    signature_of,
)
from pev.evidence.redaction import Redactor
from pev.evidence.values import Secrecy, record_error, record_text, secrets_in

Activity = Callable[..., Awaitable[Any]]


def activities(harness: pev.Harness, *tools: Callable[..., Any]) -> list[Activity]:
    """For `Worker(activities=...)`: one for each tool, and three that `as_activity` needs.

    An activity has the name of its tool's function. Call this once for a worker.
    """
    if not isinstance(harness, pev.Harness):
        raise TypeError(f"Give a pev.Harness first, not {type(harness).__name__}.")
    if not tools:
        raise TypeError("Give the tools too: activities(harness, first_tool, second_tool).")
    served: dict[str, _ToolActivities] = {}
    for tool in tools:
        one = _ToolActivities(harness, tool)
        if served.setdefault(tool.__name__, one) is not one:
            raise ValueError(f"Two tools' functions are named {tool.__name__}. Rename one.")

    def step(
        name: str, method: Callable[[_ToolActivities, dict[str, Any]], Awaitable[Any]]
    ) -> Activity:
        @activity.defn(name=name)
        async def run(*given: Any) -> Any:
            message = _message(given)
            if (tool := served.get(message["tool"])) is None:
                raise _failure("pev.NotFound", f"This worker has no tool {message['tool']}.", True)
            arguments = tool.typed(message["arguments"])
            with _heartbeats(), pev.context(**message["context"], wait=False):
                try:
                    return await method(tool, arguments)
                except ApplicationError:
                    raise
                except Exception as error:
                    # Temporal would store the text of every cause, and those are not redacted.
                    raise _ending(error, arguments) from None

        return run

    return [
        *(step(name, _ToolActivities.call) for name in served),
        step(APPROVAL, _ToolActivities.require_decision),
        step(WITHDRAW, _ToolActivities.withdraw),
        _origin,
    ]


class _ToolActivities:
    def __init__(self, harness: pev.Harness, tool: Callable[..., Any]) -> None:
        self._signature = signature_of(tool)
        if self._signature.parameters.keys() != inspect.signature(tool).parameters.keys():
            raise TypeError(f"{tool.__name__} is a method. Take it from an instance.")
        self._tool = tool
        self._harness = harness
        self._name = harness.name_of(tool) or tool.__name__
        self._hints = get_type_hints(tool)

    def typed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Left to Temporal, a wrong type would be retried for ever, with its value in the text."""
        try:
            self._signature.bind(**arguments)
        except TypeError as error:
            names = ", ".join(self._signature.parameters) or "none"
            raise self._invalid(f"{error} (it takes {names})") from None
        converter = activity.payload_converter()
        found = {}
        for name, value in arguments.items():
            hint: Any = self._hints.get(name)
            try:
                found[name] = converter.from_payload(converter.to_payload(value), hint)
            except Exception:
                raise self._invalid(
                    f"the data converter cannot read {name} as {inspect.formatannotation(hint)}"
                ) from None
        return found

    async def call(self, arguments: dict[str, Any]) -> Any:
        body = _Body(self._tool)
        retry_safe = self._harness.is_retry_safe(self._name)
        to_json = partial(plain, activity.payload_converter())
        # A harness that is off calls a sync function on the loop, which would stop the heartbeats.
        function = body.function if self._harness.settings.enabled else body.awaitable
        try:
            result = await self._harness.execute(self._tool, arguments, function, to_json=to_json)
        except Exception as error:
            if error is body.error:
                run = await self._record(arguments)
                raise _own_failure(error, arguments, run, retry_safe) from None
            if isinstance(error, pev.RunError) or not body.started:
                raise
            text = record_text(str(error), _redactor(arguments))
            raise _failure(_kind(error), text, False, await self._record(arguments)) from None
        try:
            return to_json(result)
        except Exception:
            raise _failure(
                "pev.AlreadyRan",
                f"The call to {self._name} ran, but the data converter cannot send its result, a "
                f"{type(result).__name__}. Do not repeat the call; change the tool's result type.",
                False,
                await self._record(arguments),
            ) from None

    async def require_decision(self, arguments: dict[str, Any]) -> None:
        """Fails for as long as making the call would only park it again."""
        if (run := await self._find(arguments)) is None:
            return
        run = await self._harness.run(run.id)  # this ends a request whose time is up
        # A new grant or rule settles a request without touching its run.
        if run.status == "awaiting_approval" and await self._harness.request(self._tool, arguments):
            raise _failure(PENDING, f"Run {run.id} awaits approval.", True, run)

    async def withdraw(self, arguments: dict[str, Any]) -> None:
        if run := await self._find(arguments):
            await self._harness.withdraw(run.id)

    async def _find(self, arguments: dict[str, Any]) -> pev.Run | None:
        if not self._harness.settings.enabled:
            return None
        return await self._harness.find(self._tool, arguments)

    async def _record(self, arguments: dict[str, Any]) -> pev.Run | None:
        """For after the tool has run, when an error of the store must not invite a retry."""
        with suppress(pev.PevError):
            return await self._find(arguments)
        return None

    def _invalid(self, why: str) -> ApplicationError:
        text = record_text(f"The call to {self._name} did not run: {why}. Correct the arguments.")
        return _failure("pev.InvalidInput", text, False)


class _Body:
    """Calls a tool, and keeps its exception, which may look like an ending of its own run."""

    def __init__(self, tool: Callable[..., Any]) -> None:
        self._tool = tool
        self._is_async = inspect.iscoroutinefunction(tool)
        self.function: Callable[..., Any] = self.awaitable if self._is_async else self._blocking
        self.started = False
        self.error: Exception | None = None

    async def awaitable(self, /, **arguments: Any) -> Any:
        if not self._is_async:
            return await anyio.to_thread.run_sync(partial(self._blocking, **arguments))
        with self._inside():
            result = await self._tool(**arguments)
            require_finished(result)
            return result

    def _blocking(self, /, **arguments: Any) -> Any:
        with self._inside():
            result = self._tool(**arguments)
            if not inspect.isawaitable(result):  # the harness awaits it
                require_finished(result)
            return result

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self.started = True
        try:
            # A call made inside a tool waits, because the tool could not be resumed.
            with pev.context(wait=True):
                yield
        except Exception as error:
            self.error = error
            raise


@activity.defn(name=ORIGIN)
async def _origin(workflow_id: str, run_id: str) -> str:
    """The id that the first attempt of a retried workflow had, given that of an earlier one."""
    with _heartbeats():
        while True:
            handle = activity.client().get_workflow_handle(workflow_id, run_id=run_id)
            try:
                event = await anext(handle.fetch_history_events(page_size=1))
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                raise _failure(
                    "pev.NotFound",
                    f"The history of the workflow's earlier attempt {run_id} is gone, so nothing "
                    "shows which calls it made. This one did not run. Start a new workflow.",
                    False,
                ) from None
            started = event.workflow_execution_started_event_attributes
            if started.attempt <= 1:
                return started.original_execution_run_id
            run_id = started.continued_execution_run_id


@contextmanager
def _heartbeats() -> Iterator[None]:
    timeout = activity.info().heartbeat_timeout

    async def beat() -> None:
        while True:
            # The SDK thins them out, and sends the latest when its own interval has passed.
            await asyncio.sleep(min(1, timeout.total_seconds() / 5) if timeout else 1)
            activity.heartbeat()

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()


def _message(given: tuple[Any, ...]) -> Message:
    match given:
        case [{"tool": str(), "arguments": dict(), "context": {"call_id": str()}}]:
            return cast(Message, given[0])
    raise _failure(
        "pev.InvalidInput",
        "This activity is a governed tool, and did not run. "
        "Call it from a workflow, through pev.adapters.temporal.as_activity.",
        False,
    )


def _ending(error: Exception, arguments: Mapping[str, Any]) -> ApplicationError:
    """For a run's ending, or an error that came before the tool."""
    if isinstance(error, pev.RunError):
        return _failure(_kind(error), str(error), False, error.run)
    text = record_text(str(error), _redactor(arguments))
    return _failure(_kind(error), text, not isinstance(error, pev.InvalidInput))


def _kind(error: Exception) -> str:
    """The prefix separates the harness's errors from a tool's own."""
    return f"pev.{type(error).__name__}"


def _own_failure(
    error: Exception, arguments: Mapping[str, Any], run: pev.Run | None, retry_safe: bool
) -> ApplicationError:
    kind = type(error).__name__
    recorded = run.outcome.error if run and run.outcome else None
    text = (recorded or record_error(error, _redactor(arguments))).removeprefix(f"{kind}: ")
    text += f" {run.edit}" if run and run.edit else ""
    if not isinstance(error, ApplicationError):
        return _failure(kind, text, retry_safe, run)
    return ApplicationError(
        text.removeprefix(f"{error.type}: "),
        run and run.id,
        type=error.type or kind,
        non_retryable=error.non_retryable or not retry_safe,
        next_retry_delay=error.next_retry_delay,
    )


def _redactor(arguments: Mapping[str, Any]) -> Redactor:
    """For text that no run has redacted. Any argument may be one that was declared secret."""
    return Redactor(secrets_in(arguments, Secrecy(list(arguments))))


def _failure(kind: str, text: str, retry: bool, run: pev.Run | None = None) -> ApplicationError:
    quiet = ApplicationErrorCategory.BENIGN  # waiting is no fault, and must not fill the logs
    return ApplicationError(
        text,
        run and run.id,
        type=kind,
        non_retryable=not retry,
        category=quiet if kind == PENDING else ApplicationErrorCategory.UNSPECIFIED,
    )
