"""A report's verdict. Only checks of the whole, made after the last change, give `verified`."""

from collections import Counter, deque
from datetime import datetime

from pev.evidence import limits
from pev.evidence.records.bundles import Check
from pev.evidence.records.reports import Verdict
from pev.evidence.records.runs import Run
from pev.evidence.reports.wording import left_by_undo, why_open
from pev.evidence.text import count

_Finding = tuple[Verdict, str]

_WORST_FIRST: tuple[Verdict, ...] = ("failed", "open", "stopped", "undone", "unchecked", "verified")


class Facts:
    """What the verdict rests on. Its sentences hold counts, and no text of any user's."""

    def __init__(self, whole: Run | None) -> None:
        self._whole = whole
        self._tasks: dict[str, tuple[_Finding, datetime | None]] = {}
        """By goal, since a later attempt replaces an earlier one: how it went, and when."""
        self._task_ids: deque[str] = deque(maxlen=limits.REPORT_ENTRIES)
        self._failed_plans: set[str] = set()
        self._by_hand: dict[tuple[str, str], Verdict] = {}
        """The checks added by hand that failed, or could not tell."""
        self._last_effect: datetime | None = None
        self._last_pass: datetime | None = None
        self._last_failure: datetime | None = None
        self._failed_checks = self._in_effect = self._undone = self._beyond_undo = 0
        self.open = 0

    def add_scope(self, run: Run) -> None:
        finding, found = _of_scope(run), run.verification
        if run.kind == "task":
            self._task_ids.append(run.id)
            for one in filter(None, (*run.earlier_verifications, found)):
                if one.status == "passed" and one.effect_checked:
                    self._last_pass = max(one.started_at_utc, self._last_pass or one.started_at_utc)
            self._tasks[run.goal] = (finding, found.started_at_utc if found else None)
        elif finding[0] == "failed":
            self._failed_plans.add(run.goal)
        else:
            self._failed_plans.discard(run.goal)

    def add_call(self, run: Run) -> None:
        if run.tool_ran == "no" or run.parent_run_id in self._task_ids:
            return  # a task's checks may make calls of their own
        ended = run.outcome.completed_at_utc if run.outcome else run.updated_at_utc
        if run.status == "failed" and run.reason_code == "check_failed":
            self._failed_checks += 1
            self._last_failure = max(ended, self._last_failure or ended)
        if run.read_only or run.reconciled == "not_done":
            return
        if run.undo is not None:
            ended = run.undo.completed_at_utc or run.updated_at_utc
        self._last_effect = max(ended, self._last_effect or ended)
        self._undone += run.status == "rolled_back"
        self._in_effect += run.status != "rolled_back"
        self._beyond_undo += bool(left_by_undo(run))

    def add_hand_check(self, bundle_id: str, check: Check) -> None:
        """A later check of the same name replaces an earlier one."""
        key = (bundle_id, check.name or check.command or check.id)
        verdict: Verdict = "failed" if check.status == "failed" or check.doubt else "unchecked"
        if not (check.required and (verdict == "failed" or check.status in ("unknown", "not_run"))):
            self._by_hand.pop(key, None)
        elif len(self._by_hand) < limits.REPORT_ENTRIES * (2 if verdict == "failed" else 1):
            self._by_hand[key] = verdict

    def verdict(self) -> _Finding:
        """The worst of its findings, and the sentence of each."""
        findings = self._of_whole(self._whole) if self._whole else self._of_session()
        if self.open:
            findings.append(("open", f"Still open: {count(self.open, 'run')}."))
        for verdict, number in Counter(self._by_hand.values()).items():
            ending = "failed" if verdict == "failed" else "gave no result"
            findings.append((verdict, f"{count(number, 'check')} added by hand {ending}."))
        findings.sort(key=lambda finding: _WORST_FIRST.index(finding[0]))
        sentences = [sentence for _, sentence in findings]
        if self._beyond_undo:
            calls = count(self._beyond_undo, "call")
            sentences.append(f"An undo may not have taken back all that {calls} did.")
        return findings[0][0], " ".join(sentences)

    def _of_whole(self, whole: Run) -> list[_Finding]:
        findings = [finding := _of_scope(whole)]
        if finding[0] == "verified" and whole.verification is not None:
            findings += self._since(whole.verification.started_at_utc)
        return findings

    def _of_session(self) -> list[_Finding]:
        ends = Counter(finding for finding, _ in self._tasks.values())
        findings = [
            (
                verdict,
                sentence
                if ends.total() == 1
                else f"{sentence[:-1]} ({number:,} of {ends.total():,}).",
            )
            for (verdict, sentence), number in ends.items()
        ]
        checked = max(
            (at for (verdict, _), at in self._tasks.values() if at and verdict == "verified"),
            default=None,
        )
        if checked is not None:
            findings += self._since(checked)
        if self._failed_plans:
            findings.append(("failed", f"{count(len(self._failed_plans), 'plan')} failed."))
        if self._last_failure and not (self._last_pass and self._last_pass >= self._last_failure):
            findings.append(("failed", f"{count(self._failed_checks, 'call')} failed a check."))
        if self._undone and not self._in_effect:
            findings.append(("undone", "Every call that had an effect was rolled back."))
        elif not self._tasks:
            findings.append(("unchecked", "No task tested whether the work as a whole is done."))
        return findings

    def _since(self, checked: datetime) -> list[_Finding]:
        if self._last_effect is not None and self._last_effect > checked:
            return [("unchecked", "A call was made or undone after the last check.")]
        return []


def _of_scope(run: Run) -> _Finding:
    name, found = f"The {run.kind}", run.verification
    if run.status == "rolled_back":
        failed = found is not None and found.status == "failed"
        return "undone", f"{name} failed, and was undone." if failed else f"{name} was undone."
    if run.status == "failed" or run.reason_code == "too_many_revisions":
        return "failed", f"{name} failed."
    if run.status in ("rejected", "cancelled"):
        return "stopped", f"{name} was {run.status}."
    if why := why_open(run):
        failing = " Its latest check failed." if found and found.status == "failed" else ""
        return "open", f"{name} is not done. {why}{failing}"
    if run.resolution == "verified":
        return "unchecked", f"{name} was accepted by an operator; its checks did not pass it."
    if run.status == "verified" and found is not None and found.effect_checked:
        is_blind = any(c.id == "may_change" and c.status == "warning" for c in found.checks)
        but = ", but some calls may have changed files unseen" if is_blind else ""
        return "verified", f"{name} passed its checks{but}."
    return "unchecked", f"{name} ended, but no check tested its result as a whole."
