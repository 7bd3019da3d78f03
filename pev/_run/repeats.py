"""Finds the run that a call repeats, and says whether the call may then open a new one."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from pev._policy.proposal import ProposedCall
from pev._run.steps.undo import AUTOMATIC
from pev.evidence import limits
from pev.evidence.records.runs import RUNNING, Run
from pev.evidence.values import record_label


class History(Struct, frozen=True):
    repeated: Run | None = None
    """The run that the call repeats."""
    retried: Run | None = None
    """A reconciled run that had no effect, whose one retry the call is to be."""
    in_doubt: Run | None = None
    """The run of an alike call whose outcome is unknown."""


def history_of(related: Sequence[Run], call: ProposedCall, key: str, now: datetime) -> History:
    """`related` are as from `Engine.related_runs`, and `key` is the call's own."""
    in_doubt = next((run for run in related if run.is_in_doubt), None)
    own = _own_run(related, call, key)
    if own is not None and own.reason_code != "withdrawn":
        is_retry = own.awaits_retry and may_be_repeated(own, call)
        return History(own, own if is_retry else None, in_doubt)
    # A reconciled run with another id may answer it: one that did so before, or one that waits to.
    if answered := next((run for run in related if run.retry_key == key), None):
        return History(own if may_be_repeated(answered, call) else answered, None, in_doubt)
    settled = _awaiting_retry(related, call, now)
    if settled is not None and may_be_repeated(settled, call):
        return History(own or settled, settled, in_doubt)
    return History(settled or own, None, in_doubt)


def latest_attempt(related: Sequence[Run], key: str) -> Run | None:
    same = (run for run in related if run.call_key == key)
    return max(same, key=lambda run: (run.attempt, run.started_at_utc), default=None)


def is_interrupted_scope(run: Run) -> bool:
    """Such a run is resumed where it stopped, and not begun again."""
    return run.holds_runs and run.status == "escalated" and run.unresolved


def may_be_repeated(run: Run, call: ProposedCall) -> bool:
    """Whether repeating the call opens a new run, linked to this one."""
    if run.reason_code == "not_done" and run.unheard:
        return True
    if run.unheard or run.still_running or run.status in RUNNING:
        return False
    if run.reason_code in ("expired", "stale_target", "withdrawn", "over_budget", "paused"):
        return True
    raised = run.outcome is not None and run.outcome.error is not None
    unsure = run.status == "escalated" and (run.unresolved or raised)
    undone = run.status == "rolled_back" and run.undo is not None and run.undo.by == AUTOMATIC
    failed = run.status == "failed" and not run.is_being_undone
    return bool(call.tool.retry_safe) and (failed or undone or unsure)


def _own_run(related: Sequence[Run], call: ProposedCall, key: str) -> Run | None:
    """With a call id, its latest attempt. Without, a run that waits for a caller to come back."""
    if call.context.call_id is not None:
        return latest_attempt(related, key)
    free = [
        run
        for run in related
        if run.call_key == key
        if run.lease is None and not run.awaits_retry and (run.unheard or is_interrupted_scope(run))
    ]
    # Two alike calls can park at the same moment. One that has its answer comes first.
    return min(free, key=lambda run: run.is_undecided, default=None)


def _awaiting_retry(alike: Sequence[Run], call: ProposedCall, now: datetime) -> Run | None:
    """Matched by actor, not by id or session, since a retry often has new ones. Not for steps."""
    context, since = call.context, now - timedelta(seconds=limits.RETRY_SECONDS)
    waiting = [
        run
        for run in (() if context.plan else alike)
        if run.awaits_retry and not (run.is_in_doubt or run.lease or run.plan_id or run.undo)
        if (run.actor_id, run.sender_id)
        == (record_label(context.actor_id), record_label(context.sender_id))
        if run.updated_at_utc > since
    ]
    return min(waiting, key=lambda run: run.reconciled == "not_done", default=None)
