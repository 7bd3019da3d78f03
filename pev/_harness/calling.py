"""The ways to make a governed call. All of them go through one `Attempt`."""

import inspect
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Unpack, overload

import anyio
import anyio.to_thread
from msgspec.structs import replace

from pev._calls.arguments import BadArguments, as_mapping
from pev._calls.classifying import classify
from pev._calls.context import current, nested, using
from pev._calls.declared import Declared
from pev._calls.policy import Profile, check_argument_names, profile
from pev._calls.request import Request
from pev._calls.signature import Signature
from pev._calls.tool import ToolOptions, declare, missing_argument
from pev._harness import decorator
from pev._harness.decorator import P, R, SyncTool, ToolDecorator
from pev._harness.lifecycle import Lifecycle
from pev._run import endings, hosted
from pev._run.admission import Admission, Hosting
from pev._run.approver import Approver, on_loop
from pev._run.attempt import Attempt, Invoke, tool_ran
from pev._run.desk import log
from pev._run.holds import Hold
from pev._run.hosted import Ticket
from pev._run.tracing import tool_span
from pev.errors import RunError
from pev.evidence.errors import InvalidInput, StoreError
from pev.evidence.intake import check_name
from pev.evidence.records.runs import Run
from pev.verifiers.callbacks import is_async, name_of

ToolArguments = Mapping[str, Any] | str
Named = str | Callable[..., Any]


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
        origin = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '')}"
        declared = Declared(tool, signature, self._live, origin)
        if (other := self._tools.get(tool.name)) and (other.shares_name or other.origin != origin):
            declared.shares_name = True
            log.warning(
                "%s and %s are both named %s, so they share approvals, and neither's own checks "
                "or rollback can be used later. Give one a name=.",
                other.origin,
                origin,
                tool.name,
            )
        self._tools[tool.name] = declared
        if not self._enabled:
            return decorator.passthrough(function, signature)
        return decorator.governed(function, declared, self._govern, self._govern_sync)

    async def execute(
        self,
        tool: Named,
        args: ToolArguments,
        function: Callable[..., Any],
        /,
        **options: Unpack[ToolOptions],
    ) -> Any:
        """Govern one call, `function(**args)`. A sync function runs on a worker thread.

        `tool` is a name, and `args` a mapping or the JSON text of one. `tool` may also be a
        function that this harness has decorated, or its name: then its declaration counts, and
        `function` may call it without opening a second run.
        """
        if not self._enabled:
            result = function(**_plain(args))
            return await result if inspect.isawaitable(result) else result
        tool = function if self._declared(function) else tool
        declared, found = self._declared(tool), self._profile(tool, options)
        if declared is None and (found.tool.argument_names() or found.rules):
            _check_names(found, options, function, args)
        given, args = _with_defaults(declared, args)
        return await self._govern(
            found,
            args,
            lambda values: function(**_only(given, values)),
            not is_async(function),
            declared,
        )

    async def begin(
        self,
        tool: Named,
        args: ToolArguments,
        /,
        *,
        tentative: bool = False,
        prompt: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> Ticket:
        """The first half of `execute`, for a host that runs the tool itself.

        When this returns, the run is `executing`. If `finish` does not follow within the tool's
        `timeout`, or else `timeouts.hostedSeconds`, the run is escalated as outcome unknown.

        With `tentative`, the host may yet drop the call without a word: the run then gives its
        paths up to the next call that wants them, and ends `cancelled` if they are unchanged.
        `prompt` names the host's own way to ask a person. A call that needs approval then begins
        at once, with `ticket.ask` set; the host must ask, and `finish` records that it did.
        """
        if not self._enabled:
            return Ticket(None, _plain(args))
        declared = self._declared(tool)
        given, args = _with_defaults(declared, args)
        request = await self._classify(self._profile(tool, options), args)
        if not isinstance(request, Request):
            return Ticket(None, _only(given, request))
        hosting = Hosting(
            tentative or prompt is not None,
            None if prompt is None else check_name(prompt, "prompt"),
        )
        attempt = Attempt(self._acquire(), request, declared)
        values = _only(given, request.arguments.copy())
        if ended := await attempt.begin(self._approver_at_home(), hosting):
            return Ticket(ended.id, values, replayed=True, result=endings.replay(ended))
        run = attempt.dossier.run
        return Ticket(run.id, values, ask=run.prompt and run.approval_reason, _attempt=attempt)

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
                name = dossier.run.tool_name
                if ticket._attempt is not None:
                    tool, arguments = (
                        ticket._attempt.request.tool,
                        ticket._attempt.request.arguments,
                    )
                else:
                    tool, arguments = self._known_tool(name), None
                    if args is not None:
                        arguments = hosted.true_arguments(
                            desk, dossier.run, args, self._tools.get(name)
                        )
                with tool_span(name, dossier.run) as span:
                    run = span.run = await hosted.finish(
                        desk, dossier, tool, arguments, self._verifiers, result, error
                    )
        except StoreError as failure:
            raise tool_ran(failure, f"of run {ticket.run_id}") from failure
        if error is None and (objection := endings.objection(run, result)):
            raise objection
        return run

    async def find(self, tool: Named, args: ToolArguments, /) -> Run | None:
        """The latest run of this call, by the session and call id of the present `pev.context`."""
        _, args = _with_defaults(self._declared(tool), args)
        async with self._desk() as desk:
            return await hosted.find(desk, self._profile(tool, {}), args, current.get())

    async def request(
        self, tool: Named, args: ToolArguments, /, **options: Unpack[ToolOptions]
    ) -> Run | None:
        """Park this call if it needs a decision, and return its run. No tool is ever started.

        For hosts that ask "must I pause?" before they make the call. None means "no": making the
        call would run it, replay it or refuse it.
        """
        if not self._enabled or current.get().plan is not None:
            return None
        _, args = _with_defaults(self._declared(tool), args)
        with using(replace(current.get(), wait=False)):
            request = await self._classify(self._profile(tool, options), args)
        if not isinstance(request, Request):
            return None
        async with self._desk() as desk:
            hold = Hold(desk.process, parks=True)
            try:
                return await Admission(desk, hold, request, None, None).park()
            finally:
                desk.holds.watch(hold, None)

    def name_of(self, function: Callable[..., Any]) -> str | None:
        """The tool's name, if this harness has decorated the function."""
        declared = self._declared(function)
        return declared.tool.name if declared else None

    def is_retry_safe(self, name: str) -> bool:
        """Whether the tool's code and the settings together let a failed call be repeated."""
        return bool(self._known_tool(name).retry_safe)

    @staticmethod
    def objection(run: Run) -> RunError | None:
        """What the model is to be told of an ended run, unless it ended well."""
        return endings.objection(run, fresh=False)

    def _declared(self, tool: Named) -> Declared | None:
        if isinstance(tool, str):
            return self._tools.get(tool)
        declared: Declared | None = getattr(tool, decorator.MARK, None)
        return declared if declared is not None and declared.live is self._live else None

    def _profile(self, tool: Named, options: Mapping[str, Any]) -> Profile:
        declared = self._declared(tool)
        name = declared.tool.name if declared else tool if isinstance(tool, str) else name_of(tool)
        return profile(declare(name, options, declared.tool if declared else None), self.settings)

    def _approver_at_home(self) -> Approver | None:
        return self._approver and on_loop(self._approver, self._home)

    async def _classify(self, profile: Profile, args: Any) -> Request | Mapping[str, Any]:
        """The request of a governed call, or else the arguments to run it with."""
        context = current.get()
        plan = context.plan if context.plan is not None and context.plan.owner is self else None
        listed = plan is not None and plan.lists(profile.tool.name)
        if not listed and profile.exempt(context.tool_call_count):
            try:
                return as_mapping(args)
            except BadArguments:
                pass  # it is refused on the record, like any other
        request = await classify(profile, args, context, self._verifiers, in_plan=listed)
        if plan is not None:
            await plan.place(request)
        return request if request.governed else request.arguments.values

    async def _govern(
        self,
        profile: Profile,
        args: Any,
        invoke: Invoke,
        in_thread: bool,
        declared: Declared | None = None,
    ) -> Any:
        request = await self._classify(profile, args)
        if not isinstance(request, Request):
            with nested(current.get()):
                if in_thread:
                    result = await anyio.to_thread.run_sync(invoke, request)
                else:
                    result = invoke(request)
                return await result if inspect.isawaitable(result) else result
        with tool_span(profile.tool.name) as span:
            attempt = Attempt(self._acquire(), request, declared, span)
            if ended := await attempt.begin(self._approver_at_home()):
                return endings.replay(ended)
            return await attempt.run(invoke, in_thread=in_thread)

    def _govern_sync(self, profile: Profile, args: Any, invoke: Invoke) -> Any:
        if current.get().plan is not None:  # before it takes the place of a step
            decorator.require_no_loop(profile.tool.name)
        request = decorator.off_loop(self._classify, profile, args)
        if not isinstance(request, Request):
            with nested(current.get()):
                return invoke(request)
        decorator.require_no_loop(profile.tool.name)
        with tool_span(profile.tool.name) as span:
            attempt = Attempt(self._acquire(), request, span=span)
            return attempt.run_blocking(invoke, self._approver_at_home())


def _plain(args: ToolArguments) -> Mapping[str, Any]:
    try:
        return as_mapping(args)
    except BadArguments as error:
        raise InvalidInput(str(error)) from None


def _check_names(found: Profile, options: Mapping[str, Any], function: Any, args: Any) -> None:
    """As the decorator does, refuse a misspelt argument, where the function says what it takes."""
    try:
        names = Signature(function).names
        known = None if names is None else names.union(as_mapping(args))
    except (BadArguments, TypeError, ValueError):
        return
    if known is not None:
        own = declare(found.tool.name, options)
        if complaint := missing_argument(
            [*own.secret, *(n for n in own.writes if isinstance(n, str))], known
        ):
            raise ValueError(f"{own.name}: {complaint}")
        check_argument_names(own.name, found.settings, known)


def _with_defaults(declared: Declared | None, args: Any) -> tuple[Mapping[str, Any] | None, Any]:
    """The arguments as given, if any were added to them; and as policy and checks see them."""
    try:
        return (given := as_mapping(args), declared.complete(given)) if declared else (None, args)
    except BadArguments:
        return None, args


def _only(given: Mapping[str, Any] | None, values: Mapping[str, Any]) -> Mapping[str, Any]:
    return values if given is None else {name: values[name] for name in given}
