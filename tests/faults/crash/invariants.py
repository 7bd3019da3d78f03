"""The promises. Each check yields the ways in which one job has broken its promise."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pev
from pev.evidence import LedgerEntry, Report
from tests.faults.crash.book import Book
from tests.faults.crash.payments import left_for_a_person, short_of_quorum
from tests.faults.crash.workload import NEW, OLD, Job

STUCK = "no run stuck"
AUDIT = "the audit check passes"

_ENTRIES = {
    "approve": ("tool_approval", "approved"),
    "reject": ("tool_approval", "rejected"),
    "resolve": ("evidence_review", None),
    "rollback": ("manual", "revoked"),
}


@dataclass(frozen=True)
class Case:
    """A job as the book has it, and as the store has it once every lease and request has lapsed."""

    job: Job
    book: Book
    runs: list[pev.Run]
    ledger: list[LedgerEntry]
    report: Report | None

    def lines(self, what, **equal):
        return self.book.lines(what, job=self.job.name, **equal)

    def entries(self, run_id, action):
        source, decision = _ENTRIES[action]
        of_run = [one for one in self.ledger if (one.run_id, one.source) == (run_id, source)]
        return [entry for entry in of_run if decision in (None, entry.decision)]

    def records_of(self, effect):
        """The runs that had announced this effect by the time that it happened."""
        found = []
        for run in self.runs:
            if effect.tool == run.tool_name and run.tool_ran != "no":
                found += [run] * (run.tool_started_at_utc.timestamp() <= effect.at)
            elif effect.tool == f"undo {run.tool_name}" and run.undo:
                found += [run] * (run.undo.function in ("started", "done"))
        return found


def twice(case):
    """In observe mode a repeat runs again, so there each call may have one effect."""
    allowed = len(case.lines("called")) if case.job.kind.observed else 1
    for tool, count in Counter(effect.tool for effect in case.lines("effect")).items():
        if count > allowed:
            yield f"{tool} had its effect {count} times"


def unrecorded(case):
    for effect in case.lines("effect"):
        if not case.records_of(effect):
            yield f"{effect.tool} had an effect that no run had announced"
    if case.job.kind.observed and len(case.lines("effect")) > len(case.runs):
        yield "a repeat had an effect, and no run of its own"


def unapproved(case):
    # A payment is repeated unasked once the server denies having made it. `twice` checks that.
    repeat_asks = not (case.job.kind.amount or case.job.kind.observed)
    for effect in case.lines("effect"):
        for run in case.records_of(effect):
            if case.job.kind.decision or (run.previous_run_id and repeat_asks):
                request = run.plan_id or run.id
                meant = case.lines("meant", run=request, action="approve")
                names = {line.by for line in meant if line.at < effect.at}
                if not any(entry.decided_by in names for entry in case.entries(request, "approve")):
                    yield f"{effect.tool} had an effect that nobody had approved"


def stopped(case):
    """An observed call runs although a rule denies it, and its run says so."""
    if not case.job.kind.observed:
        return
    endings = [line.ending for line in case.lines("heard")]
    if set(endings) != {"returned"} or len(case.lines("effect")) < len(endings):
        yield f"its agents heard {endings} of {len(case.lines('effect'))} effect(s)"
    for run in case.runs:
        if not run.observed or run.would != "deny":
            yield f"run {run.id} does not say that it would have been denied"


def lost(case):
    statuses = {run.id: run.status for run in case.runs}
    told = Counter((line.run, line.action, line.by) for line in case.lines("acknowledged"))
    for (run_id, action, by), count in told.items():
        if action in _ENTRIES:
            kept = sum(entry.decided_by == by for entry in case.entries(run_id, action))
            final = {"reject": "rejected", "rollback": "rolled_back"}.get(action)
            if kept < count or final not in (None, statuses.get(run_id)):
                yield f"{action} of {run_id} was acknowledged {count} time(s), and kept {kept}"


def stuck(case):
    if not case.lines("closed"):
        yield "the job never came to an end"
    for run in case.runs:
        is_open = run.status in ("planned", "awaiting_approval", "executing", "verifying")
        if is_open or run.still_running or run.is_being_undone:
            yield f"its run is still {run.status}, or held"
    # An undo may give up only where a kill has left it unable to know what happened.
    blind = any(
        (run.snapshot and not (run.snapshot.after or run.snapshot.workspace))
        or (run.undo and run.undo.function == "started")
        for run in case.runs
    )
    undone = {run.id for run in case.runs if run.status == "rolled_back"}
    for line in case.lines("refused", action="rollback"):
        if not blind and line.run not in undone:
            yield f"it could not be undone: {line.why}"


def untrue(case):
    effects = {effect.tool for effect in case.lines("effect")}
    # The calls of a failing task do their jobs. `_untrue_of_task` checks the task's own verdict.
    succeeds = case.job.kind.ending == "returned" or case.job.kind.tool == "failing_task"
    for run in case.runs:
        if run.reason_code == "checks_passed" and run.kind == "call":
            if not succeeds or run.tool_name not in effects:
                yield f"{run.tool_name} is verified, but did not do its job"
            elif run.snapshot and case.job.files() != {"changed": NEW, "made": NEW}:
                yield f"{run.tool_name} is verified, but its files are {case.job.files()}"
        if run.kind == "task":
            yield from _untrue_of_task(case, run)
        if run.status == "rolled_back" and run.snapshot and case.job.files() != {"changed": OLD}:
            yield f"{run.tool_name} is undone, but its files are {case.job.files()}"
        if run.status == "rolled_back" and run.snapshot and run.snapshot.workspace:
            kept = {path.name for path in Path(run.undo.kept_in or "none").glob("*")}
            written = {
                Path(change.path).name for change in run.changes if change.change != "deleted"
            }
            if written - kept:
                yield f"{run.tool_name} is undone, but no copy of {written - kept} was kept"
    yield from _misreported(case)
    was_verified = any(
        not (run.plan_id or run.task_id)
        and run.verification
        and run.verification.status == "passed"
        for run in case.runs
    )
    for line in case.lines("heard", ending="returned"):
        if not was_verified:
            yield f"the {line.who} heard of a success that is not on record"


def _untrue_of_task(case, task):
    calls = [run for run in case.runs if run is not task]
    if strangers := [run.tool_name for run in calls if run.task_id != task.id]:
        yield f"the task was not gone on with: {strangers} ran outside it"
    if task.reason_code == "checks_passed":
        if case.job.kind.ending != "returned" or case.job.files().get("made") != NEW:
            yield f"the task is verified, but its files are {case.job.files()}"
        if any(run.is_in_doubt or run.completed_at_utc > task.completed_at_utc for run in calls):
            yield "the task was verified while one of its calls was open"
    if task.status == "rolled_back" and case.job.files() != {"changed": OLD}:
        yield f"the task is undone, but its files are {case.job.files()}"


def _misreported(case):
    """Unless it owns up to a gap, the session's report has the changes that are on disk."""
    report = case.report
    if report and Path(case.job.name).is_dir() and not (report.uncaptured or report.open):
        said = {Path(change.path).name for change in report.changes}
        found = {name for name, _ in case.job.files().items() ^ {("changed", OLD)}}
        if said != found:
            yield f"its report has changes to {said}, but {found} changed"


INVARIANTS = {
    "no effect twice": twice,
    "no effect without a record": unrecorded,
    "no effect without its approval": unapproved,
    "no payment without its quorum": short_of_quorum,
    "no payment left for a person": left_for_a_person,
    "no observed call stopped": stopped,
    "no acknowledged decision lost": lost,
    STUCK: stuck,
    "no false verdict": untrue,
}
