"""The ways to make a governed call. All of them go through one `Attempt`."""

import inspect
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Unpack, overload

import anyio
import anyio.to_thread

from pev._calls.arguments import BadArguments, as_mapping
from pev._calls.context import current
from pev._calls.policy import Profile, check_argument_names, profile
from pev._calls.request import Request, classify
from pev._calls.signature import Signature
from pev._calls.tool import ToolOptions, declare, missing_argument
from pev._harness import decorator
from pev._harness.decorator import P, R, SyncTool, ToolDecorator
from pev._harness.lifecycle import Lifecycle
from pev._run import endings, hosted
from pev._run.approver import on_loop
from pev._run.attempt import Attempt, Invoke, completed, tool_ran
from pev._run.hosted import Ticket
from pev.evidence.errors import InvalidInput, StoreError
from pev.evidence.records.runs import Run
from pev.verifiers.callbacks import is_async, name_of

ToolArguments = Mapping[str, Any] | str


class Calling(Lifecycle):
    @overload
    def tool(  # type: ignore[overload-overlap]
        self,
        function: Callable[P, Coroutine[Any, Any, R]],
        /,
        *,
        name: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...

    @overload
    def tool(
        self,
        function: Callable[P, R],
        /,
        *,
        name: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> SyncTool[P, R]: ...

    @overload
    def tool(
        self, /, *, name: str | None = None, **options: Unpack[ToolOptions]
    ) -> ToolDecorator: ...

    def tool(
        self, function: Any = None, /, *, name: str | None = None, **options: Unpack[ToolOptions]
    ) -> Any:
        """Decorate a function so that its calls are governed.

        It keeps its name, docstring and signature. A call returns the function's result or raises
        its exception; every other ending raises a `RunError`. A sync function stays sync, and
        gains `.aio(...)` for callers on an event loop.
        """
        if function is None:
            return lambda function: self.tool(function, name=name, **options)
        if not callable(function):
            raise TypeError('Give the name as a keyword: @harness.tool(name="...").')
        tool = declare(name or name_of(function), options)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"{tool.name}: A generator has its effect after the call returns, so it cannot "
                "be governed. Collect its items in a function, and decorate that."
            )
        signature = Signature(function)
        if signature.names is not None:
            if complaint := missing_argument(tool.argument_names(), signature.names):
                raise ValueError(f"{tool.name}: {complaint}")
            check_argument_names(tool.name, self.settings, signature.names)
            self._parameters[tool.name] = signature.names
        self._tools[tool.name] = tool
        if not self._enabled:
            return decorator.passthrough(function, signature)
        return decorator.governed(
            function,
            signature,
            profile(tool, self.settings),
            self._live,
            self._govern,
            self._govern_sync,
        )

    async def execute(
        self,
        name: str,
        args: ToolArguments,
        function: Callable[..., Any],
        /,
        **options: Unpack[ToolOptions],
    ) -> Any:
        """Govern one call, `function(**args)`, of a tool that is not decorated.

        `args` is a mapping or the JSON text of one. A sync function runs on a worker thread.
        """
        if not self._enabled:
            result = function(**_plain(args))
            return await result if inspect.isawaitable(result) else result
        found = profile(declare(name, options), self.settings)
        in_thread = not is_async(function)
        return await self._govern(found, args, lambda values: function(**values), in_thread)

    async def begin(
        self, name: str, args: ToolArguments, /, **options: Unpack[ToolOptions]
    ) -> Ticket:
        """The first half of `execute`, for a host that runs the tool itself.

        When this returns, the run is `executing`. If `finish` does not follow within the tool's
        `timeout`, or else `timeouts.hostedSeconds`, the run is escalated as outcome unknown.
        """
        if not self._enabled:
            return Ticket(None, _plain(args))
        request = await self._classify(profile(declare(name, options), self.settings), args)
        if not isinstance(request, Request):
            return Ticket(None, request)
        attempt = Attempt(self._acquire(), request)
        values = request.arguments.copy()
        if ended := await self._admit(attempt, hosted=True):
            return Ticket(ended.id, values, replayed=True, result=endings.replay(ended))
        return Ticket(attempt.dossier.run.id, values, _known=(request.tool, request.arguments))

    async def finish(
        self,
        ticket: Ticket | str,
        /,
        *,
        result: Any = None,
        error: BaseException | str | None = None,
        args: ToolArguments | None = None,
    ) -> Run | None:
        """The second half: record the tool's `result` or `error`, and verify.

        Another process passes the run's id for the ticket, and should pass `args` too: without
        them, checks see only what is on record, and the outcome of a call with secrets is
        withheld. Returns the run, or None for an ungoverned call. A `result` that must not be
        trusted raises `VerificationFailed`, `Escalated` or `Cancelled`.
        """
        if isinstance(ticket, str):
            ticket = Ticket(ticket, None)
        if ticket.run_id is None:
            return None
        try:
            async with self._desk() as desk:
                dossier = await desk.load(ticket.run_id)
                if ticket.replayed:
                    return dossier.run
                tool, arguments = ticket._known or (
                    self._known_tool(dossier.run.tool_name),
                    None if args is None else hosted.true_arguments(desk, dossier.run, args),
                )
                run = await hosted.finish(
                    desk, dossier, tool, arguments, self._verifiers, result, error
                )
        except StoreError as failure:
            raise tool_ran(failure, f"of run {ticket.run_id}") from failure
        if error is None and (objection := endings.objection(run, result)):
            raise objection
        return run

    async def _classify(self, profile: Profile, args: Any) -> Request | Mapping[str, Any]:
        """The request of a governed call, or else the arguments to run it with."""
        context = current.get()
        if profile.exempt(context.tool_call_count):
            try:
                return as_mapping(args)
            except BadArguments:
                pass  # it is refused on the record, like any other
        request = await classify(profile, args, context, self._verifiers)
        return request if request.governed else request.arguments.values

    async def _admit(self, attempt: Attempt, *, hosted: bool = False) -> Run | None:
        return await attempt.begin(
            self._approver and on_loop(self._approver, self._home), hosted=hosted
        )

    async def _govern(self, profile: Profile, args: Any, invoke: Invoke, in_thread: bool) -> Any:
        request = await self._classify(profile, args)
        if not isinstance(request, Request):
            result = (
                await anyio.to_thread.run_sync(invoke, request) if in_thread else invoke(request)
            )
            return await result if inspect.isawaitable(result) else result
        attempt = Attempt(self._acquire(), request)
        if ended := await self._admit(attempt):
            return endings.replay(ended)
        return await attempt.run(invoke, in_thread=in_thread)

    def _govern_sync(self, profile: Profile, args: Any, invoke: Invoke) -> Any:
        """The tool runs on the caller's thread between two short loops, as it would unwrapped."""
        request = decorator.off_loop(self._classify, profile, args)
        if not isinstance(request, Request):
            return invoke(request)
        decorator.require_no_loop(profile.tool.name)
        attempt = Attempt(self._acquire(), request)

        async def first_half() -> tuple[Any] | None:
            if ended := await self._admit(attempt):
                return (endings.replay(ended),)
            if request.tool.timeout is not None:  # only another thread can be walked away from
                return (await attempt.run(invoke, in_thread=True),)
            return None

        if answered := anyio.run(first_half):
            return answered[0]
        try:
            report = completed(attempt.call_here(invoke))
        except BaseException:
            anyio.run(attempt.give_up)
            raise
        run = anyio.run(attempt.record, report)
        return report.deliver(run)


def _plain(args: ToolArguments) -> Mapping[str, Any]:
    try:
        return as_mapping(args)
    except BadArguments as error:
        raise InvalidInput(str(error)) from None
