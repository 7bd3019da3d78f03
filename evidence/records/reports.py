"""What a whole piece of work came to. Reports are worked out on request, and not stored."""

from datetime import datetime
from typing import Literal

from pev.evidence.records.base import Record
from pev.evidence.records.bundles import CheckStatus
from pev.evidence.records.files import FileChange
from pev.evidence.records.runs import RunStatus

Verdict = Literal["verified", "unchecked", "failed", "open", "undone", "stopped"]


class ReportedRun(Record, frozen=True, kw_only=True):
    """A call, task or plan, in one line."""

    run_id: str
    tool_name: str
    subject: str
    """Its command, path or other arguments, cut short; for a task or plan, its goal."""
    status: RunStatus
    at_utc: datetime
    exit_code: int | None = None
    note: str | None = None
    """Why it is listed."""
    changed_after: bool = False
    """For a command: files have changed since it ended."""


class ReportedCheck(Record, frozen=True, kw_only=True):
    source_id: str
    """The run or the bundle that holds it."""
    name: str
    status: CheckStatus
    summary: str
    details: str | None = None
    """The end of its output, unless it passed."""
    exit_code: int | None = None
    at_utc: datetime
    by_hand: bool = False
    """Someone added it to a bundle. It is their word, and no part of any run's verdict."""
    changed_after: bool = False
    """Files have changed since it looked."""
    superseded: bool = False
    """The task, or a later one with its goal, has been checked since."""


class ReportedDecision(Record, frozen=True, kw_only=True):
    run_id: str
    tool_name: str
    subject: str
    action: str
    """In words, such as `Approved` or `Refused`."""
    by: str | None
    reason: str | None
    at_utc: datetime


class Report(Record, frozen=True, kw_only=True):
    """What the records show of a session, task or plan. The counts are whole; lists are bounded."""

    id: str
    kind: Literal["session", "task", "plan"]
    verdict: Verdict
    summary: str
    """The verdict's grounds, in a sentence or two."""
    asked: list[str]
    """What the user asked for, and the goals of tasks and plans."""
    claim: str | None
    """What the agent said at the end of the latest task, if its host passed that on."""
    actors: list[str]
    folder: str | None
    """The workspace, or else the folder in which the work began."""
    started_at_utc: datetime
    updated_at_utc: datetime

    calls: int
    statuses: dict[str, int]
    """The calls, by their present status."""
    unchecked: int
    """The calls that reported success, and whose effect no check looked at."""
    unchecked_tools: dict[str, int]
    uncaptured: int
    """The calls that ran and are not read-only, but have no record of their changes to files."""
    observed: int
    """The calls that were only observed: no rule was enforced on them."""
    pruned: int

    changes: list[FileChange]
    """The net change to each path, without what was undone."""
    scopes: list[ReportedRun]
    """The tasks and plans within it."""
    commands: list[ReportedRun]
    other_calls: list[ReportedRun]
    """The calls with an effect that ran no command and changed no file, such as payments.

    A `note` here is one of pev's own sentences, and holds no user's text.
    """
    checks: list[ReportedCheck]
    """The latest checks of each task, its earlier failures, and the checks added by hand."""
    failures: list[ReportedRun]
    decisions: list[ReportedDecision]
    unenforced: list[ReportedRun]
    """The observed calls that would have been refused, or have needed approval."""
    open: list[ReportedRun]
    """What still runs, or waits for a person."""
    risks: list[str]
    assumptions: list[str]
    untested_areas: list[str]
    omitted: dict[str, int]
    """For each list that is not whole, by its name in JSON, how many entries it lacks."""

    def markdown(self) -> str:
        """The report for a pull request: the verdict first, and long parts folded away."""
        from pev.evidence.reports.markdown import render

        return render(self)


class SessionSummary(Record, frozen=True, kw_only=True):
    """An agent's session, as a list shows it."""

    id: str
    title: str | None
    """What was asked for when it began, if that is on record."""
    actor_id: str | None
    channel_id: str | None
    started_at_utc: datetime
    last_run_at_utc: datetime
    runs: int
    statuses: dict[str, int]
    """Its runs, tasks and plans too, by their present status."""
