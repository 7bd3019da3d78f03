"""One caller's way through one governed call: begin, run the tool, finish."""

import inspect
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any

import anyio
import anyio.to_thread
from msgspec import Struct

from pev._calls.context import nested
from pev._calls.declared import Cover, Declared
from pev._calls.request import Request
from pev._run import checking, endings
from pev._run.admission import Admission, Hosting
from pev._run.approver import Approver
from pev._run.desk import Desk, log
from pev._run.dossier import Dossier
from pev._run.holds import Hold
from pev._run.keeper import Keeper
from pev._run.tracing import ToolSpan
from pev.errors import ApprovalPending, OutcomeUnknown
from pev.evidence.errors import StoreError
from pev.evidence.records.runs import Outcome, Run

Invoke = Callable[[Mapping[str, Any]], Any]


class Report(Struct, frozen=True):
    """What came of calling a tool."""

    result: Any = None
    error: BaseException | None = None

    def deliver(self, run: Run) -> Any:
        """The tool's own result or exception, unless the run's ending stands in the way."""
        told = run.status == "cancelled" or isinstance(self.error, OutcomeUnknown)
        if self.error is not None and not told:
            raise self.error
        if objection := endings.objection(run, self.result):
            raise objection from self.error
        return self.result


def tool_ran(error: StoreError, tool_name: str) -> StoreError:
    told = StoreError(
        f"The tool {tool_name} ran, but its outcome or verdict could not be recorded. "
        f"Do not repeat the call. {error}"
    )
    told.tool_ran = True
    return told


class Attempt:
    """It uses its keeper from its making until `record` returns, or any of its methods raises."""

    desk: Desk
    hold: Hold
    dossier: Dossier

    def __init__(
        self,
        keeper: Keeper,
        request: Request,
        declared: Declared | None = None,
        span: ToolSpan | None = None,
    ) -> None:
        self.request = request
        self._cover = declared and Cover(declared, request.arguments.values)
        self._span = span or ToolSpan()
        self._keeper: Keeper | None = keeper

    async def begin(
        self, approver: Approver | None, hosting: Hosting | None = None, *, stay: bool = False
    ) -> Run | None:
        """None if the tool is now this caller's to run; else the run that answers the call.

        With `stay`, the attempt goes on using its keeper even then.
        """
        assert self._keeper is not None
        try:
            self.desk = await self._keeper.desk()
        except BaseException:
            self._release()
            raise
        self.hold = Hold(self.desk.process, parks=self.request.context.call_id is not None)
        async with self.guarded():
            admission = Admission(self.desk, self.hold, self.request, approver, hosting)
            admitted = await admission.admit()
        self._span.run = admitted if isinstance(admitted, Run) else admitted.run
        if isinstance(admitted, Run):
            if not stay:
                self.let_go()
            return admitted
        self.dossier = admitted
        if hosting is not None:
            self.let_go()
        return None

    async def run(self, invoke: Invoke, *, in_thread: bool) -> Any:
        """Run the tool under its timeout and an operator's cancel, and then finish."""
        hold = self.hold
        worker = _Worker(self, invoke) if in_thread else None
        report = None
        try:
            with hold.until_cancelled(self.request.tool.timeout):
                if not hold.cancelled:
                    report = await self._call(invoke, worker)
        except GeneratorExit:  # its loop was closed under it, so it can await nothing more
            self.desk.adopt(hold)
            self._release()
            raise
        except BaseException:
            await self._interrupt(worker)
            raise
        if report is None:
            hold.interruption = "tool_timeout"
            if worker is None or (report := worker.abandon()) is None:
                return endings.replay(self._recorded(await self._interrupt(worker)))
        return report.deliver(await self.record(report))

    def run_blocking(self, invoke: Invoke, approver: Approver | None) -> Any:
        """The whole call from sync code. The tool runs on this thread, between two short loops."""

        async def first_half() -> tuple[Any] | None:
            if ended := await self.begin(approver):
                return (endings.replay(ended),)
            if self.request.tool.timeout is not None:  # only another thread can be left behind
                return (await self.run(invoke, in_thread=True),)
            return None

        if answered := anyio.run(first_half):
            return answered[0]
        try:
            report = completed(self.call_here(invoke))
        except BaseException:
            anyio.run(self._interrupt, None)
            raise
        return report.deliver(anyio.run(self.record, report))

    def inside(self) -> AbstractContextManager[None]:
        """The context of the tool's own code."""
        return nested(self.request.context, self.hold.claim, self._cover)

    def call_here(self, invoke: Invoke) -> Report:
        """Run a sync tool on this thread. What it raises is in the report, unless it must exit."""
        self.hold.tool_started = True
        try:
            with self.inside():
                return Report(invoke(self.request.arguments.copy()))
        except Exception as error:
            return Report(error=error)

    async def record(self, report: Report) -> Run:
        """Record the outcome and verify it. When this returns, the verdict is on disk."""
        request, desk = self.request, self.desk
        if isinstance(report.error, OutcomeUnknown):
            self.hold.interruption = "outcome_unknown"
            return self._recorded(await self._interrupt(None))
        try:
            async with self.guarded():
                outcome = self._note(report)
                checks = checking.Checks(
                    request.tool,
                    request.verifiers,
                    lambda: request.call(report.result, outcome.error),
                    request.redactor,
                )
                if request.step is not None:  # in case the plan is undone
                    request.context.plan.live[self.dossier.run.id] = checks.live()
                run = await checking.report(desk, self.hold, self.dossier, outcome, checks)
        except StoreError as error:
            raise tool_ran(error, request.tool.name) from error
        self.let_go()
        self._span.run = run
        return run

    async def give_up(self) -> None:
        try:
            await self.desk.give_up(self.hold)
        finally:
            self._release()

    def _recorded(self, run: Run | None) -> Run:
        if run is None:
            raise tool_ran(StoreError("The store failed."), self.request.tool.name)
        return run

    def _note(self, report: Report) -> Outcome:
        self.hold.outcome = checking.describe_outcome(
            report.result,
            report.error,
            self.request.redactor,
            self.dossier.now,
            self.desk.store.now(),
            self.request.tool.to_json,
        )
        return self.hold.outcome

    async def _call(self, invoke: Invoke, worker: "_Worker | None") -> Report:
        report = await worker.run() if worker else self.call_here(invoke)
        if not inspect.isawaitable(report.result):
            return report
        try:
            with self.inside():
                return Report(await report.result)
        except Exception as error:
            return Report(error=error)

    async def _interrupt(self, worker: "_Worker | None") -> Run | None:
        """Record that the tool was stopped or, if it is a thread, that it runs on."""
        if worker is not None and (report := worker.abandon()) is not None:
            self._note(report)
        runs_on = worker is not None and worker.runs_on
        run = None
        try:
            with anyio.CancelScope(shield=True):
                if self.hold.tool_started and not runs_on:
                    await checking.capture(
                        self.desk, self.hold, self.dossier.run, self.request.redactor
                    )
                run = await self.desk.settle(self.hold, runs_on=runs_on)
        except StoreError as error:
            log.error("pev could not record an interrupted run: %s", error)
        finally:
            if worker is not None and runs_on:
                worker.handed_over.set()
            elif run is None:
                self.desk.adopt(self.hold)
                self._release()
            else:
                self.let_go()
        return run

    @asynccontextmanager
    async def guarded(self) -> AsyncIterator[None]:
        try:
            yield
        except BaseException as error:
            if isinstance(error, ApprovalPending) and not self.request.context.wait:
                self.let_go()  # it was parked without ever being held
            elif isinstance(error, StoreError | GeneratorExit):
                self.desk.adopt(self.hold)
                self._release()
            else:
                await self.give_up()
            raise

    def let_go(self) -> None:
        self.desk.holds.watch(self.hold, None)
        self._release()

    def _release(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper is not None:
            keeper.release()


class _Worker:
    """A sync tool on a worker thread. If its caller leaves, the thread finishes the run itself."""

    def __init__(self, attempt: Attempt, invoke: Invoke) -> None:
        self._attempt = attempt
        self._invoke = invoke
        self._lock = threading.Lock()
        self._started = self._abandoned = self.runs_on = False
        self._report: Report | None = None
        self.handed_over = threading.Event()

    async def run(self) -> Report:
        # A limiter of its own: with the shared one, a tool could time out in the queue.
        await anyio.to_thread.run_sync(
            self._work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
        )
        report, self._report, self._started = self._report, None, False
        assert report is not None
        if report.error is not None and not isinstance(report.error, Exception):
            raise report.error
        return report

    def abandon(self) -> Report | None:
        """Stop waiting. Returns the report if it came just in time."""
        with self._lock:
            if not self._abandoned:
                self._abandoned = True
                self.runs_on = self._started and self._report is None
            return None if self.runs_on or self._report is None else completed(self._report)

    def _work(self) -> None:
        with self._lock:
            if self._abandoned:
                return
            self._started = self._attempt.hold.tool_started = True
        try:
            report = self._attempt.call_here(self._invoke)
        except BaseException as error:
            report = Report(error=error)
        with self._lock:
            self._report = report
            if not self.runs_on:
                return
        self.handed_over.wait()
        try:
            anyio.run(self._attempt.record, completed(report))
        except StoreError as error:
            log.error("pev could not record a late outcome: %s", error)


def completed(report: Report) -> Report:
    """A sync tool that hands back a coroutine has not done its work, and nobody will await it."""
    if not inspect.iscoroutine(report.result):
        return report
    report.result.close()
    return Report(error=TypeError("The tool returned a coroutine. Declare it with `async def`."))
