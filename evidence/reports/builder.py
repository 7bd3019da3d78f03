"""Folds a stream of records into a report. What it keeps does not grow with their number."""

import heapq
from collections import Counter, deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Generic, Literal, TypeVar

from msgspec.structs import replace

from pev.evidence import limits
from pev.evidence.files.diffs import MORE_PATHS
from pev.evidence.records.bundles import UNCHECKED_EFFECT, Bundle, Check
from pev.evidence.records.caveats import caveat, exit_code, is_unchecked
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.reports import Report, ReportedCheck, ReportedDecision, ReportedRun
from pev.evidence.records.runs import Run
from pev.evidence.reports import verdicts, wording
from pev.evidence.reports.changes import NetChanges
from pev.evidence.subjects import command_of, subject_of
from pev.evidence.text import shorten

T = TypeVar("T")

_NEVER = datetime.min.replace(tzinfo=UTC)


class _Latest(Generic[T]):
    """The last of the entries that it was given."""

    def __init__(self) -> None:
        self.entries: deque[T] = deque(maxlen=limits.REPORT_ENTRIES)
        self.omitted = 0

    def add(self, entry: T) -> None:
        self.omitted += len(self.entries) == self.entries.maxlen
        self.entries.append(entry)


class _Texts:
    """The first of the different texts that it was given."""

    def __init__(self) -> None:
        self.entries: dict[str, None] = {}
        self.omitted = 0

    def __contains__(self, text: str) -> bool:
        return shorten(text, limits.PREVIEW_CHARS) in self.entries

    def add(self, text: str | None) -> None:
        if text and (text := shorten(text, limits.PREVIEW_CHARS)) not in self.entries:
            if len(self.entries) < limits.REPORT_ENTRIES:
                self.entries[text] = None
            else:
                self.omitted += 1


class ReportBuilder:
    """Give it the runs in the order of their start. `whole` is the task or plan, if it is one."""

    def __init__(self, id: str, whole: Run | None) -> None:
        self._id, self._whole = id, whole
        self._texts = {
            name: _Texts() for name in ("asked", "actors", "risks", "assumptions", "untestedAreas")
        }
        self._runs = {
            name: _Latest[ReportedRun]()
            for name in ("scopes", "commands", "otherCalls", "failures", "unenforced", "open")
        }
        self._outdated = _Texts()
        self._checked_tasks: dict[str, str] = {}
        """For each goal, the id of the latest task that was checked."""
        self._checks = _Latest[ReportedCheck]()
        self._decisions = _Latest[ReportedDecision]()
        self._changes = NetChanges()
        self._facts = verdicts.Facts(whole)
        self._statuses = Counter[str]()
        self._unchecked = Counter[str]()
        self._counts = Counter[str]()
        self._claim: str | None = None
        self._folder: str | None = None
        self._workspace: str | None = None
        self._times: list[datetime] = []
        self._last_change = _NEVER
        self._unended: list[tuple[datetime, int, Run]] = []
        """A heap of the calls that ended after the latest start: one may be approved late."""

    def add_run(self, run: Run, ledger: Sequence[LedgerEntry]) -> None:
        self._note_time(run.started_at_utc, run.updated_at_utc)
        self._texts["asked"].add(run.intent)
        self._texts["actors"].add(run.actor_id)
        self._folder = self._folder or run.directory
        self._workspace = self._workspace or (run.snapshot and run.snapshot.workspace) or None
        self._counts["pruned"] += run.pruned_at_utc is not None
        for action, by, reason, at in wording.decisions(run, ledger):
            decision = ReportedDecision(
                run_id=run.id,
                tool_name=_name(run),
                subject=_subject(run),
                action=action,
                by=by,
                reason=reason and shorten(reason, limits.SUMMARY_CHARS),
                at_utc=at,
            )
            self._decisions.add(decision)
        self._add_findings(run)
        if run.would is not None:
            self._runs["unenforced"].add(_line(run, wording.would(run)))
        if run is not self._whole and (why := wording.why_open(run)):
            self._runs["open"].add(_line(run, why))
            self._facts.open += run.kind != "task"  # the verdict speaks of each task anyway
        if run.holds_runs:
            self._add_scope(run)
        else:
            self._add_call(run)

    def add_bundle(self, bundle: Bundle) -> None:
        self._note_time(bundle.created_at_utc, bundle.updated_at_utc)
        for risk in bundle.risks:
            if bundle.run_id is None or risk.description not in self._outdated:
                self._texts["risks"].add(wording.risk(risk))
        for assumption in bundle.assumptions:
            self._texts["assumptions"].add(wording.assumption(assumption))
        for area in bundle.untested_areas:
            if bundle.run_id is None or area.description not in self._outdated:
                self._texts["untestedAreas"].add(wording.untested(area))
        for check in bundle.checks:
            if bundle.run_id is None or check.kind not in wording.OWN_CHECK_KINDS:
                at = check.started_at_utc or check.completed_at_utc or bundle.created_at_utc
                self._checks.add(replace(_check(bundle.id, check, at), by_hand=True))
                self._facts.add_hand_check(bundle.id, check)

    def _add_findings(self, run: Run) -> None:
        """Its bundle has those of every round of checks, and only the latest still hold."""
        for found in run.earlier_verifications:
            for text in (*found.risks, *found.untested_areas):
                self._outdated.add(text)
        if (latest := run.verification) is not None:
            for text in latest.risks:
                self._texts["risks"].add(text)
            for text in latest.untested_areas:
                self._texts["untestedAreas"].add(None if text == UNCHECKED_EFFECT else text)

    def _note_time(self, *times: datetime) -> None:
        self._times = [min(*self._times, *times), max(*self._times, *times)]

    def _add_scope(self, run: Run) -> None:
        self._texts["asked"].add(None if run.pruned_at_utc else run.goal)
        self._facts.add_scope(run)
        if run is not self._whole:
            self._runs["scopes"].add(
                _line(run, run.verification.summary if run.verification else None)
            )
        if run.kind == "task":
            said = run.outcome.result if run.outcome else None
            self._claim = shorten(said, limits.PREVIEW_CHARS) if isinstance(said, str) else None
        if run.kind != "task" or (latest := run.verification) is None:
            return
        if replaced := self._checked_tasks.get(run.goal):
            self._supersede_checks_of(replaced)
        self._checked_tasks[run.goal] = run.id
        for found in run.earlier_verifications:
            for check in found.checks:
                if check.status == "failed":
                    self._checks.add(_superseded(_check(run.id, check, found.started_at_utc)))
        for check in latest.checks:
            if check.kind != "builtin" or check.status not in ("passed", "warning"):
                self._checks.add(_check(run.id, check, latest.started_at_utc))

    def _supersede_checks_of(self, task_id: str) -> None:
        """As with a task's own earlier rounds, only the failures stay."""
        checks = list(self._checks.entries)
        self._checks.entries.clear()
        for check in checks:
            if check.source_id != task_id:
                self._checks.add(check)
            elif check.status == "failed":
                self._checks.add(_superseded(check))

    def _add_call(self, run: Run) -> None:
        self._statuses[run.status] += 1
        self._facts.add_call(run)
        self._counts["observed"] += run.observed
        in_effect = run.tool_ran != "no" and run.status != "rolled_back"
        in_effect = in_effect and run.reconciled != "not_done"
        if in_effect and is_unchecked(run):
            room = run.tool_name in self._unchecked or len(self._unchecked) < limits.REPORT_ENTRIES
            self._unchecked[run.tool_name if room else "..."] += 1
        captured = run.snapshot is not None and run.snapshot.after is not None
        self._counts["uncaptured"] += in_effect and not (
            captured or run.read_only or run.pruned_at_utc
        )
        failed_a_check = run.verification is not None and run.verification.status == "failed"
        if run.status == "failed" or (run.status == "rolled_back" and failed_a_check):
            self._runs["failures"].add(_line(run, wording.why_failed(run)))
        elif in_effect and not (run.read_only or run.changes or _is_command(run)):
            self._runs["otherCalls"].add(_line(run, caveat(run) or None))
        for note in wording.left_by_undo(run):
            self._texts["risks"].add(f"Despite the undo of {shorten(_subject(run), 60)}: {note}")
        if run.tool_ran == "no":
            return
        order = self._statuses.total()
        heapq.heappush(self._unended, (_end_of(run), order, run))
        self._drain(run.started_at_utc)

    def _drain(self, until: datetime | None) -> None:
        while self._unended and (until is None or self._unended[0][0] <= until):
            self._add_ended(heapq.heappop(self._unended)[2])

    def _add_ended(self, run: Run) -> None:
        if _is_command(run):
            self._runs["commands"].add(_line(run, None))
        if not run.changes:
            return
        undone_at = run.undo and (run.undo.completed_at_utc or run.undo.started_at_utc)
        self._last_change = max(self._last_change, undone_at or _end_of(run))
        steps = run.undo.steps if run.undo else []
        stays = {step.path for step in steps if step.status != "done"}
        put_back = {step.path for step in steps} - stays
        # A tool's capture includes what the calls that it made have changed.
        parents = (other for _, _, other in self._unended if other.id == run.parent_run_id)
        outer = {c.path for parent in parents for c in parent.changes} if run.parent_run_id else ()
        for change in run.changes:
            undone = change.path not in stays if run.status == "rolled_back" else False
            if undone or change.path in put_back or change.path in outer:
                continue
            if change.path == MORE_PATHS:
                self._changes.omitted += 1
                self._texts["risks"].add(f"Run {run.id}: {change.summary}")
            else:
                self._changes.add(change)

    def report(self) -> Report:
        self._drain(None)
        changed, runs, texts = self._last_change, self._runs, self._texts
        checks = [replace(c, changed_after=changed > c.at_utc) for c in self._checks.entries]
        commands = [replace(c, changed_after=changed > c.at_utc) for c in runs["commands"].entries]
        omitted = {name: part.omitted for name, part in runs.items()}
        omitted |= {name: part.omitted for name, part in texts.items()}
        omitted |= {
            "checks": self._checks.omitted,
            "decisions": self._decisions.omitted,
            "changes": self._changes.omitted,
        }
        verdict, summary = self._facts.verdict()
        kind: Literal["session", "task", "plan"] = "session"
        if self._whole is not None:
            kind = "plan" if self._whole.kind == "plan" else "task"
        return Report(
            id=self._id,
            kind=kind,
            verdict=verdict,
            summary=summary,
            asked=list(texts["asked"].entries),
            claim=self._claim,
            actors=list(texts["actors"].entries),
            folder=self._workspace or self._folder,
            started_at_utc=self._times[0],
            updated_at_utc=self._times[1],
            calls=self._statuses.total(),
            statuses=dict(self._statuses.most_common()),
            unchecked=self._unchecked.total(),
            unchecked_tools=dict(self._unchecked.most_common()),
            uncaptured=self._counts["uncaptured"],
            observed=self._counts["observed"],
            pruned=self._counts["pruned"],
            changes=self._changes.result(),
            scopes=list(runs["scopes"].entries),
            commands=commands,
            other_calls=list(runs["otherCalls"].entries),
            checks=sorted(checks, key=lambda check: check.at_utc),
            failures=list(runs["failures"].entries),
            decisions=sorted(self._decisions.entries, key=lambda decision: decision.at_utc),
            unenforced=list(runs["unenforced"].entries),
            open=list(runs["open"].entries),
            risks=list(texts["risks"].entries),
            assumptions=list(texts["assumptions"].entries),
            untested_areas=list(texts["untestedAreas"].entries),
            omitted={name: number for name, number in omitted.items() if number},
        )


def _end_of(run: Run) -> datetime:
    if run.outcome is not None:
        return run.outcome.completed_at_utc
    return run.completed_at_utc or run.tool_started_at_utc or run.started_at_utc


def _is_command(run: Run) -> bool:
    return command_of(run) is not None or exit_code(run) is not None


def _name(run: Run) -> str:
    return run.kind if run.holds_runs else run.tool_name


def _subject(run: Run) -> str:
    return run.goal if run.holds_runs else command_of(run) or subject_of(run)


def _line(run: Run, note: str | None) -> ReportedRun:
    return ReportedRun(
        run_id=run.id,
        tool_name=_name(run),
        subject=_subject(run),
        status=run.status,
        at_utc=_end_of(run),
        exit_code=exit_code(run),
        note=note and shorten(note, limits.SUMMARY_CHARS),
    )


def _superseded(check: ReportedCheck) -> ReportedCheck:
    return replace(check, superseded=True, details=None)


def _check(source_id: str, check: Check, at: datetime) -> ReportedCheck:
    output = check.details or check.error if check.status != "passed" else None
    return ReportedCheck(
        source_id=source_id,
        name=shorten(wording.check_name(check), limits.SUMMARY_CHARS),
        status=check.status,
        summary=shorten(wording.finding(check), limits.PREVIEW_CHARS),
        details=output and output[-limits.PREVIEW_CHARS :],
        exit_code=check.exit_code,
        at_utc=at,
    )
