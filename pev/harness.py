"""`Harness`: the public methods, each of which delegates to the part that does the work."""

import inspect
import logging
import os
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import AbstractAsyncContextManager, aclosing, contextmanager, nullcontext
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Concatenate, Literal, Self, Unpack, overload

from pev import _blocks, _hosted
from pev._call import Pipeline
from pev._hosted import Ticket
from pev._observe import Observer
from pev._policy.explain import Explanation
from pev._policy.registry import NameOrFunction, ToolRegistry
from pev._run import machine, replies
from pev._run.approver import Approver
from pev._run.engine import Engine
from pev._run.execute import ToolResult
from pev._run.lifecycle import Lifecycle
from pev._scopes.hosted_task import HostedTask
from pev._scopes.plan import Plan, PlanStep
from pev._scopes.task import Task
from pev._services import (
    audit,
    budgets,
    cautions,
    decisions,
    diagnosis,
    editing,
    explaining,
    export,
    ledger,
    overview,
    pauses,
    postgres,
    queries,
    records,
    replay,
    reporting,
    requests,
    suggestions,
    tokens,
    undoing,
)
from pev._services.decisions import Signoff
from pev._services.queries import CallerState, RunDetail, Time
from pev._services.records import Evidence
from pev._services.replay import Replay
from pev._services.suggestions import Suggestion
from pev._services.tokens import Session
from pev._tools import decorator
from pev._tools.arguments import BadArguments, as_mapping
from pev._tools.context import current
from pev._tools.declaration import ToolOptions
from pev._tools.decorator import P, R, SyncTool, ToolDecorator
from pev._undo.job import UndoRequest
from pev.errors import RunError
from pev.evidence.errors import InvalidInput
from pev.evidence.intake import admit, check_reason
from pev.evidence.journal import JournalEntry
from pev.evidence.limits import PAGE_DEFAULT, PAGE_MAX
from pev.evidence.records.access import Role, Token
from pev.evidence.records.base import Confidence, Page
from pev.evidence.records.budgets import BudgetStatus
from pev.evidence.records.bundles import Bundle, Check
from pev.evidence.records.contracts import Contract
from pev.evidence.records.files import FileChange
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.overview import Overview
from pev.evidence.records.reports import Report, SessionSummary
from pev.evidence.records.runs import Run
from pev.evidence.store import Query
from pev.settings import Settings
from pev.settings.loading import Source, load
from pev.verifiers.runner import CheckFunction

if TYPE_CHECKING:
    from pev._services.metrics import Metrics
    from pev.evidence.proofs.reports import BackupReport, CheckReport, PruneReport

ToolArguments = Mapping[str, Any] | str
Progress = Callable[[int, int], None]


def _no_progress(done: int, total: int) -> None:
    pass


class Harness:
    """Governs tool calls, and lets operators see and decide their runs.

    `settings` is a path, a mapping or a `Settings`; by default `$PEV_CONFIG`, else `./pev.json`.
    Finding no file raises `SettingsError`.

    `approver` is the host's own approval flow. It is given the pending `Run` and returns a bool
    or a `Decision`, racing the operators. If it raises or returns anything else, the call is
    rejected. `verifiers` are checks that run on every governed call. `clock`, for tests, gives
    the time in UTC by which requests, grants and leases expire.

    Use it with `async with`. One that nobody opened opens itself when first needed.

    A method that takes an id raises `NotFound` for a wrong one, and `InvalidTransition` if the
    run's state does not allow it. `by` is who decides, by default this process's user.
    `claimed_by` is a name that came with the decision but was not proved.
    """

    def __init__(
        self,
        settings: Source = None,
        *,
        approver: Approver | None = None,
        verifiers: Iterable[CheckFunction] = (),
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        loaded, checks = load(settings), tuple(verifiers)
        if not all(map(callable, checks)) or not (approver is None or callable(approver)):
            raise TypeError("The approver and each verifier must be a function.")
        self._enabled = loaded.enabled
        if self._enabled:
            loaded.check_environment()
        for notice in loaded.notices:
            logging.getLogger("pev").warning("%s", notice)
        # A `Settings` may have been altered since it was read, so its file does not speak for it.
        follow = self._enabled and not isinstance(settings, Settings)
        self._tools = ToolRegistry(loaded, follow_file=follow)
        self._assemble(Lifecycle(self._tools, approver, checks, clock))

    def _assemble(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle
        self._pipeline = Pipeline(self._tools, lifecycle)
        observes = self._enabled and self.settings.observe
        self._observer = Observer(self._pipeline) if observes else None
        self._gate = self._observer or self._pipeline
        """What takes each call."""
        self._metrics: Metrics | None = None

    @contextmanager
    def _using(
        self, settings: Settings, approver: Approver, clock: Callable[[], datetime] | None
    ) -> Iterator[None]:
        """For `pev.testing`: other settings and another store, under the same tools."""
        own = self._lifecycle
        try:
            with self._tools.live.replaced_by(settings):
                self._assemble(Lifecycle(self._tools, approver, own.host_checks, clock))
                yield
        finally:
            self._lifecycle.close()
            self._assemble(own)

    @property
    def settings(self) -> Settings:
        """The settings in force. Their `rules` follow the file; the rest are as at the start."""
        return self._tools.live.current()

    async def __aenter__(self) -> Self:
        if self._observer:
            await self._observer.open()
        elif self._enabled:
            async with self._lifecycle.engine():
                pass
        self._lifecycle.enter()
        return self

    async def __aexit__(self, *_: object) -> None:
        """Calls that wait for approval are parked; tools that are running may finish."""
        await self._lifecycle.leave()

    async def _use(
        self, work: Callable[Concatenate[Engine, P], Awaitable[R]], /, *args: P.args, **kw: P.kwargs
    ) -> R:
        """Call `work(engine, ...)`, with the engine open meanwhile."""
        async with self._lifecycle.engine() as engine:
            return await work(engine, *args, **kw)

    # Making calls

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
        declared = self._tools.add(function, name, options)
        if not self._enabled:
            return decorator.passthrough(function, declared.signature)
        return decorator.governed(
            function,
            declared,
            lambda *call: self._gate.call(declared.policy(), *call),
            lambda *call: self._gate.call_sync(declared.policy(), *call),
        )

    async def execute(
        self,
        tool: NameOrFunction,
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
            result = function(**_arguments(args))
            return await result if inspect.isawaitable(result) else result
        tool = function if self._tools.get(function) else tool
        args = _arguments(args) if self._observer else args
        return await self._gate.execute(tool, args, function, options)

    def plan(self, goal: str, steps: Iterable[PlanStep]) -> AbstractAsyncContextManager[Plan]:
        """Get one approval for the steps, which the block must then call in order.

        Any other governed call in the block raises `Rejected`, as does every call after a step
        has failed. Entering the plan again after a crash replays its finished steps and goes on.
        """
        if not self._enabled:
            return nullcontext(Plan())
        plan = _blocks.plan(self._pipeline, goal, steps)
        return self._observer.scope(plan, Plan()) if self._observer else plan

    def task(
        self,
        goal: str,
        *,
        may_change: Iterable[str] | str | None = None,
        verify: Iterable[CheckFunction] = (),
    ) -> AbstractAsyncContextManager[Task]:
        """Hold the calls of the block to a goal, to the paths that may change, and to checks.

        `may_change` has `.gitignore` patterns; None sets no limit. Leaving the block runs `verify`,
        and raises `VerificationFailed` if the task is not done, or `Escalated` if that cannot be
        told. Entering it again with the same terms, after a crash or a pause, goes on with it.
        """
        if not self._enabled:
            return nullcontext(Task())
        task = _blocks.task(self._pipeline, goal, may_change, verify)
        return self._observer.scope(task, Task()) if self._observer else task

    def _hosted_task(
        self,
        goal: str,
        *,
        may_change: Iterable[str] | str | None = None,
        verify: Iterable[CheckFunction] = (),
    ) -> HostedTask:
        """The present session's `task`, for the hook, which has no process to stay in a block."""
        return _blocks.hosted_task(self._pipeline, goal, may_change, verify)

    async def begin(
        self,
        tool: NameOrFunction,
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
            return Ticket(None, _arguments(args))
        if self._observer:
            tentative = tentative or bool(prompt)
            return await self._observer.begin(tool, _arguments(args), options, tentative)
        return await _hosted.begin(self._pipeline, tool, args, options, tentative, prompt)

    async def finish(
        self,
        ticket: Ticket | str,
        /,
        *,
        result: Any = None,
        error: BaseException | str | None = None,
        args: ToolArguments | None = None,
        exit_code: int | None = None,
        in_background: bool = False,
    ) -> Run | None:
        """The second half: record the tool's `result` or `error`, and verify.

        Another process passes the run's id for the ticket, and should pass `args` too: without
        them, checks see only what is on record, and the outcome of a call with secrets is
        withheld. Returns the run, or None for an ungoverned call. A `result` that must not be
        trusted raises `VerificationFailed`, `Escalated` or `Cancelled`. Give a command's
        `exit_code` if neither `result` nor `error` holds it, and `in_background` if it was left
        running, so that the run says that its later changes are not captured.
        """
        ticket = Ticket(ticket, None) if isinstance(ticket, str) else ticket
        given = ToolResult(result, error, exit_code, in_background)
        if self._observer:
            return await self._observer.finish(ticket, given, args)
        return await _hosted.finish(self._pipeline, ticket, given, args)

    async def find(self, tool: NameOrFunction, args: ToolArguments, /) -> Run | None:
        """The latest run of this call, by the session and call id of the present `pev.context`."""
        return await _hosted.find(self._pipeline, tool, args)

    async def request(
        self, tool: NameOrFunction, args: ToolArguments, /, **options: Unpack[ToolOptions]
    ) -> Run | None:
        """Park this call if it needs a decision, and return its run. No tool is ever started.

        For hosts that ask "must I pause?" before they make the call. None means "no": making the
        call would run it, replay it or refuse it.
        """
        if not self._enabled or self._observer or current.get().plan is not None:
            return None
        return await _hosted.request(self._pipeline, tool, args, options)

    async def withdraw(self, id: str) -> Run:
        """For the caller of a parked call, who no longer wants it. Any other run is left alone."""
        return await self._use(decisions.withdraw, id)

    async def explain(
        self, name: str, args: Any = None, /, **options: Unpack[ToolOptions]
    ) -> Explanation:
        """What would happen to this call in the present `pev.context`. Nothing is run or recorded.

        A tool that this harness has decorated is taken as it was declared.
        """
        return await explaining.explain(self._pipeline, name, {} if args is None else args, options)

    async def replay(self, settings: Source) -> Replay:
        """Judge the calls on record under other settings. Nothing is run or changed.

        Grants, pauses and people's answers play no part: it compares what the settings say.
        """
        return await self._use(replay.replay, load(settings))

    async def suggest(self) -> list[Suggestion]:
        """Allow rules for what people keep approving, with the prompts that each would save."""
        return await self._use(suggestions.suggest)

    def name_of(self, function: Callable[..., Any]) -> str | None:
        """The tool's name, if this harness has decorated the function."""
        declared = self._tools.get(function)
        return declared.tool.name if declared else None

    def is_retry_safe(self, name: str) -> bool:
        """Whether the tool's code and the settings together let a failed call be repeated."""
        return bool(self._tools.known(name).retry_safe)

    @staticmethod
    def objection(run: Run) -> RunError | None:
        """What the model is to be told of an ended run, unless it ended well."""
        return replies.objection(run, fresh=False)

    # Reading runs

    async def runs(
        self,
        *,
        status: str | None = None,
        risk_level: str | None = None,
        tool_name: str | None = None,
        source_session_id: str | None = None,
        plan_id: str | None = None,
        task_id: str | None = None,
        actor_id: str | None = None,
        to_resolve: bool | None = None,
        asked: bool | None = None,
        effect_checked: bool | None = None,
        ever_failed: bool | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[Run]:
        """Runs, newest first.

        Each flag, if true, keeps only some runs: those that wait to be resolved, that asked for
        approval, that a check of their effect verified, or that have ever had a failed verdict.
        """
        return await self._use(queries.page, Run, _query(Run, locals()))

    async def run(self, id: str) -> Run:
        return await self._use(queries.run, id)

    async def detail(self, id: str, *, by: str | None = None) -> RunDetail:
        """A run with its records, its events, the runs that it holds and the actions it allows.

        With `by`, it also says whether that person may approve it, or approve it with changes.
        """
        return await self._use(queries.detail, id, by)

    async def changes(self, id: str) -> list[FileChange]:
        """`run.changes`, with the paths that had no room there if this machine has the snapshot."""
        return await self._use(reporting.changes, id)

    async def cautions(self, id: str) -> list[str]:
        """What has changed that bears on approving this request, or on verifying this run again."""
        return await self._use(cautions.cautions, self._tools, id)

    async def expand_id(self, prefix: str) -> str:
        """The full id of the one run, or else ledger entry or bundle, that starts like this."""
        return await self._use(queries.expand_id, prefix)

    async def caller_state(self, run: Run) -> CallerState:
        """Whether a live caller holds the run, none does, or the one that did has died."""
        return await self._use(queries.caller_state, run)

    @staticmethod
    def transitions() -> list[tuple[str, str, str]]:
        """Every legal change of a run's status, as source, event and target."""
        return machine.transitions()

    @staticmethod
    def actions(run: Run) -> list[str]:
        """The names of the methods below that the run's state allows.

        Whether a plan or task can be undone also depends on its runs, which `detail` looks at.
        """
        return machine.actions(run)

    # Deciding

    async def approve(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
        args: ToolArguments | None = None,
    ) -> Run:
        """Let the call run, once. It starts when a caller claims it. The first decision stands.

        Under a quorum this is one vote, and `run.approved` stays false until the last. One who
        may not vote gets `Forbidden`.

        `args` gives new values for some arguments. The request then ends, and the changed call
        is judged as a linked run, which is returned with this one vote. If a rule denies it,
        this raises `Forbidden` and changes nothing.
        """
        signoff = Signoff(by, reason, claimed_by)
        if args is None:
            return await self._use(decisions.approve, id, signoff)
        return await self._use(editing.approve, self._pipeline, id, args, signoff)

    async def decided(self, id: str) -> Run:
        """Wait until the request is decided or has expired, in any process, and return its run.

        If an approver changes the call, this goes on to the run that takes its place. The run is
        returned as it stands if a grant covers its call, or if the harness closes first.
        """
        return await self._use(requests.decided, self._pipeline, id)

    async def reject(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
    ) -> Run:
        """Refuse the call. The reason is passed on to the model."""
        return await self._use(decisions.reject, id, Signoff(by, reason, claimed_by))

    async def cancel(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
    ) -> Run:
        """End a run that is waiting or running. An async tool is stopped, in any process."""
        return await self._use(decisions.cancel, id, Signoff(by, reason, claimed_by))

    async def resolve(
        self,
        id: str,
        outcome: Literal["verified", "failed"],
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
    ) -> Run:
        """Settle a run that is escalated or `unresolved`. A cancelled one stays cancelled."""
        return await self._use(decisions.resolve, id, outcome, Signoff(by, reason, claimed_by))

    async def verify(self, id: str, *, by: str | None = None) -> Run:
        """Run an ended run's checks again, on what is on record. Earlier results are kept.

        A check that this process does not have cannot pass: it keeps its earlier failure, or is
        `unknown`. If the outcome is unknown, the tool's `reconcile` function is asked first.
        """
        return await self._use(decisions.verify, self._tools, id, by)

    async def rollback(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        together: bool = False,
    ) -> Run:
        """Put the run's files back, call its tool's `rollback`, and check the result.

        For a plan, do so for each step in reverse. `run.undo` says what was done or, with
        `dry_run`, what would be. If a path has changed since, this raises `RollbackConflict`, and
        for any other obstacle `RollbackRefused`; both change nothing. If the undo breaks off
        midway it raises `Escalated`, and calling it again finishes the work.

        A command that shares changes with overlapping runs needs `together`, which undoes them too.
        """
        request = UndoRequest(decisions.decider(by), check_reason(reason), self._tools.known)
        return await self._use(undoing.rollback, id, request, dry_run, together)

    async def rollback_session(
        self,
        session_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
    ) -> list[Run]:
        """Undo a session's runs, newest first, if all of them can be. Errors are as in `rollback`.

        Returns each run that had an effect. One that has no way back is left as it is.
        """
        request = UndoRequest(decisions.decider(by), check_reason(reason), self._tools.known)
        return await self._use(undoing.rollback_session, session_id, request, dry_run)

    # The ledger and grants

    async def ledger(
        self,
        *,
        run_id: str | None = None,
        grant_id: str | None = None,
        decision: str | None = None,
        status: str | None = None,
        tool_name: str | None = None,
        action_type: str | None = None,
        risk_level: str | None = None,
        scope: str | None = None,
        session_id: str | None = None,
        actor_id: str | None = None,
        channel_id: str | None = None,
        decided_by: str | None = None,
        tag: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[LedgerEntry]:
        """Decisions, newest first."""
        return await self._use(ledger.entries, _query(LedgerEntry, locals()))

    async def ledger_entry(self, id: str) -> LedgerEntry:
        return await self._use(ledger.entry, id)

    async def create_ledger_entry(
        self, entry: LedgerEntry | Mapping[str, Any], *, by: str | None = None
    ) -> LedgerEntry:
        """Record a decision made elsewhere. It grants nothing, and its `decidedBy` is `by`."""
        return await self._use(ledger.create_entry, entry, by)

    async def grant(
        self,
        tool: str,
        *,
        args: Mapping[str, Any] | None = None,
        session_id: str | None = None,
        actor_id: str | None = None,
        seconds: float = 3600,
        max_uses: int | None = None,
        directory: str | os.PathLike[str] | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> LedgerEntry:
        """Approve, until `seconds` have passed, every call that matches, waiting ones too.

        `tool` and `args` match as in an `allow` rule. A grant never covers a `critical` call, a
        denied one, one that is over budget, or the repeat of one whose outcome is unknown. With
        `max_uses`, it ends after so many calls. With `directory`, such as a request's
        `run.directory`, it covers a command or a relative path only from that folder.
        """
        terms = ledger.grant_terms(tool, args, session_id, actor_id, max_uses, directory)
        return await self._use(ledger.grant, terms, seconds, by, reason)

    async def grants(
        self, *, live: bool = True, limit: int = PAGE_DEFAULT, cursor: str | None = None
    ) -> Page[LedgerEntry]:
        """The grants in force, newest first; without `live`, ended ones too."""
        return await self._use(ledger.grants, live, limit, cursor)

    async def revoke(
        self, id: str, *, by: str | None = None, reason: str | None = None
    ) -> LedgerEntry:
        """Withdraw a decision. A grant ends at once, and an unused approval's run is cancelled."""
        return await self._use(ledger.revoke, id, by, reason)

    # Pauses and budgets

    async def pause(
        self,
        *,
        tool: str | None = None,
        session_id: str | None = None,
        actor_id: str | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> LedgerEntry:
        """Refuse the governed calls that match all that is given, until `resume`.

        Once this returns, none starts in any process, even if approved. Running tools go on.
        """
        return await self._use(pauses.pause, pauses.terms(tool, session_id, actor_id), by, reason)

    async def resume(
        self, id: str, *, by: str | None = None, reason: str | None = None
    ) -> LedgerEntry:
        """End a pause. The calls that it refused can then be made again."""
        return await self._use(pauses.resume, id, by, reason)

    async def pauses(
        self, *, live: bool = True, limit: int = PAGE_DEFAULT, cursor: str | None = None
    ) -> Page[LedgerEntry]:
        """The pauses in force, newest first; without `live`, ended ones too."""
        return await self._use(ledger.standing, "is_pause", live, limit, cursor)

    async def budgets(
        self, *, holder: str | None = None, limit: int = PAGE_DEFAULT
    ) -> list[BudgetStatus]:
        """Each budget in the settings, with the totals of the `limit` holders who used it last.

        `holder` names one session, actor, sender or channel instead.
        """
        return await self._use(budgets.statuses, holder, limit)

    # Contracts and bundles

    async def contract(self, id: str) -> Contract:
        return await self._use(queries.get, Contract, id)

    async def contracts(
        self,
        *,
        status: str | None = None,
        risk_level: str | None = None,
        source_session_id: str | None = None,
        actor_id: str | None = None,
        channel_id: str | None = None,
        sender_id: str | None = None,
        tag: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[Contract]:
        """Contracts, newest first."""
        return await self._use(queries.page, Contract, _query(Contract, locals()))

    async def create_contract(
        self, contract: Contract | Mapping[str, Any], *, by: str | None = None
    ) -> Contract:
        """Store a contract that belongs to no run. Nothing in it is ever executed."""
        return await self._use(records.create, admit(contract, Contract), by)

    async def set_contract_status(self, id: str, status: str, *, by: str | None = None) -> Contract:
        """Relabel a contract that belongs to no run."""
        return await self._use(records.set_contract_status, id, status, by)

    async def bundle(self, id: str) -> Bundle:
        return await self._use(queries.get, Bundle, id)

    async def bundles(
        self,
        *,
        source_session_id: str | None = None,
        harness_contract_id: str | None = None,
        learning_proposal_id: str | None = None,
        actor_id: str | None = None,
        channel_id: str | None = None,
        confidence: str | None = None,
        tag: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[Bundle]:
        """Bundles, newest first."""
        return await self._use(queries.page, Bundle, _query(Bundle, locals()))

    async def create_bundle(
        self, bundle: Bundle | Mapping[str, Any], *, by: str | None = None
    ) -> Bundle:
        """Store a bundle that belongs to no run. A mapping is read as the wire's JSON.

        Missing ids and times are filled in, and a missing session, actor, channel or sender comes
        from the present `pev.context`. An id that is taken raises `AlreadyExists`.
        """
        return await self._use(records.create_bundle, bundle, by)

    async def add_evidence(
        self, bundle_id: str, evidence: Evidence, *, by: str | None = None
    ) -> Bundle:
        """Append one item, check, review, risk, assumption or untested area to any bundle."""
        return await self._use(records.append, bundle_id, evidence, by)

    async def set_bundle_confidence(
        self, id: str, confidence: Confidence, *, by: str | None = None
    ) -> Bundle:
        """Rate a bundle that belongs to no run. A run's bundle follows the run's verdict."""
        return await self._use(records.set_confidence, id, confidence, by)

    # The journal, and views over many runs

    async def journal(
        self, *, subject: str | None = None, after: int = 0, limit: int = PAGE_MAX
    ) -> list[JournalEntry]:
        """Events, oldest first, from the one that follows the `seq` given as `after`."""
        return await self._use(queries.journal, subject, after, limit)

    async def journal_size(self) -> int:
        """The `seq` of the latest event."""
        return await self._use(lambda engine: engine.store.journal_size())

    async def follow(self, after: int | None = None) -> AsyncGenerator[JournalEntry, None]:
        """Each event of every process, from now or from `after`, until the harness closes."""
        async with (
            self._lifecycle.engine() as engine,
            aclosing(queries.follow(engine, after)) as news,
        ):
            async for entry in news:
                yield entry

    async def export(
        self,
        *,
        session_id: str | None = None,
        from_utc: Time = None,
        to_utc: Time = None,
        anonymize: bool = False,
        include_evidence: bool = False,
        include_governance: bool = False,
    ) -> AsyncGenerator[dict[str, Any], None]:
        """The trajectory as JSON-ready lines: calls and results oldest first, then the extras."""
        wanted = (session_id, from_utc, to_utc, anonymize, include_evidence, include_governance)
        async with (
            self._lifecycle.engine() as engine,
            aclosing(export.export(engine, *wanted)) as lines,
        ):
            async for line in lines:
                yield line

    async def report(self, id: str) -> Report:
        """What the records show of a session, task or plan. `.markdown()` fits a pull request."""
        return await self._use(reporting.report, id)

    async def sessions(
        self, *, limit: int = PAGE_DEFAULT, cursor: str | None = None
    ) -> Page[SessionSummary]:
        """Agents' sessions, the one with the latest run first."""
        return await self._use(reporting.sessions, limit, cursor)

    async def overview(self, hours: float = 24, *, time_zone: str = "UTC") -> Overview:
        """Outcomes over time, the tools that fail verification, and how long approvals wait.

        Days and hours begin as they do in `time_zone`, an IANA name.
        """
        return await self._use(overview.overview, hours, time_zone)

    async def metrics(self) -> str:
        """The whole store's figures, in Prometheus's text format."""
        from pev._services.metrics import Metrics

        self._metrics = self._metrics or Metrics()
        return await self._use(self._metrics.scrape)

    async def diagnose(self) -> list[Check]:
        """Look over the settings, the store, their files' modes and the security posture."""
        return await diagnosis.diagnose(self._lifecycle, self._tools.live)

    # Proofs and retention. What signs raises `CannotSign` without the key, and `NotProved` if the
    # store was edited. `progress` is told the items done and their total.

    async def public_keys(self) -> list[str]:
        """The key that verifies what is signed now, then the retired ones. Makes the first key."""
        return await self._use(audit.public_keys)

    async def rotate_key(self) -> str:
        """Sign with a new key from now on, and return its public key. Old ones stay trusted."""
        return await self._use(audit.rotate_key)

    async def checkpoint(self) -> str:
        """Sign the journal as it stands. Keep the note where the store's users cannot reach it."""
        return await self._use(audit.checkpoint)

    async def receipt(
        self, id: str, *, checkpoint: str | None = None, steps: bool = False
    ) -> bytes:
        """A JSON file that proves a run, task, plan, session or bundle with only the public key.

        Given a `checkpoint` saved earlier, it also proves that the log has only grown since.
        A plan's holds the runs of its steps only with `steps`.
        """
        return await self._use(audit.receipt, id, checkpoint, steps)

    async def audit(
        self,
        *,
        checkpoints: Iterable[str] = (),
        keys: Iterable[str] = (),
        progress: Progress = _no_progress,
    ) -> "CheckReport":
        """Hold every record to the journal, and the journal to its checkpoints and to these.

        Signatures count if they are by one of `keys` or, without any, by one in the key file.
        """
        return await self._use(audit.audit, checkpoints, keys, progress)

    async def prune(
        self,
        older_than: timedelta,
        *,
        dry_run: bool = False,
        by: str | None = None,
        progress: Progress = _no_progress,
    ) -> "PruneReport":
        """Remove the content and snapshots of the ended runs that last changed so long ago.

        A stub of each stays, so that its call never runs again and every proof still holds.
        """
        return await self._use(audit.prune, older_than, dry_run, by, progress)

    async def backup(self, folder: str | os.PathLike[str]) -> "BackupReport":
        """Copy the store as of one moment, with its snapshots and public keys, to a new folder."""
        return await self._use(audit.backup, folder)

    # Access to the admin server

    async def create_token(self, name: str, role: Role, *, by: str | None = None) -> str:
        """Make a token and return its secret, which is never shown again."""
        return await self._use(tokens.create_token, name, role, by)

    async def tokens(self) -> list[Token]:
        """All tokens, revoked ones too, newest first."""
        return await self._use(tokens.tokens)

    async def revoke_token(self, name: str, *, by: str | None = None) -> Token:
        """End the token with this name, and its sessions, at once."""
        return await self._use(tokens.revoke_token, name, by)

    async def authenticate(self, secret: str) -> Token | None:
        """The live token that has this secret."""
        return await self._use(tokens.authenticate, secret)

    async def open_session(self, token: Token) -> Session:
        return await self._use(tokens.open_session, token)

    async def session(self, secret: str) -> Session | None:
        return await self._use(tokens.session, secret)

    async def close_session(self, secret: str) -> None:
        await self._use(tokens.close_session, secret)

    # Setting up PostgreSQL

    async def copy_store(
        self, url: str, *, progress: Progress = _no_progress
    ) -> postgres.CopyReport:
        """Copy this SQLite store into the empty PostgreSQL store at `url`, or at `env:NAME`.

        Receipts and checkpoints stay valid. Stop the store's other users first: if one writes
        meanwhile, nothing is copied.
        """
        return await self._use(postgres.copy_store, url, progress)

    async def assign_roles(
        self, *, agents: Iterable[str] = (), operators: Iterable[str] = ()
    ) -> None:
        """Give these PostgreSQL roles the rights of an agent or an operator, and no others.

        Only the store's owner can. An agent's role can run calls, but cannot approve them.
        """
        await postgres.assign_roles(self.settings, agents, operators)


def _query(kind: Any, arguments: dict[str, Any]) -> Query:
    """The query of a list method, from its `locals()`."""
    return queries.query(kind, **{name: arguments[name] for name in arguments if name != "self"})


def _arguments(args: ToolArguments) -> Mapping[str, Any]:
    try:
        return as_mapping(args)
    except BadArguments as error:
        raise InvalidInput(str(error)) from None
