"""The run's state machine: the only code that changes a run's state.

A run's state is its `status` and the flags in `STATE_FIELDS`. `RunMachine` says which event may
happen in which state, and `_EFFECTS` what each does to the flags. Neither does I/O or reads a
clock. The store then commits the result only if nobody else has changed the run meanwhile.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, Literal

from msgspec.structs import replace
from statemachine import State, StateMachine
from statemachine.exceptions import TransitionNotAllowed

from pev.errors import InvalidTransition, RollbackRefused
from pev.evidence.records.approvals import Quorum, Vote, in_words, is_met, person
from pev.evidence.records.runs import RUNNING, Run, RunStatus
from pev.evidence.store.errors import Forbidden

RunEvent = Literal[
    "ask", "vote", "approve", "edit", "decline", "reject", "acknowledge",
    "start", "report", "cancel", "withdraw", "stop",
    "interrupt", "leave_running", "release", "lose_outcome", "resume", "reopen",
    "accept", "fail", "fail_in_doubt", "escalate", "skip_checks", "recheck",
    "resolve_verified", "resolve_failed", "find_done", "find_not_done", "resume_checks",
    "begin_undo", "continue_undo", "undo", "break_off_undo", "call_off_undo",
]  # fmt: skip

STATE_FIELDS = frozenset(
    [
        "status",
        "decision",
        "reason_code",
        "approved",
        "votes",
        "unheard",
        "tool_ran",
        "outcome",
        "still_running",
        "unresolved",
        "resolution",
        "reconciled",
        "undo",
    ]
)
"""`Run` says what each means."""

_ACTIONS: dict[str, tuple[RunEvent, ...]] = {
    "approve": ("vote",),
    "reject": ("decline",),
    "cancel": ("cancel", "stop"),
    "verify": ("recheck",),
    "resolve": ("resolve_verified",),
    "rollback": ("begin_undo",),
}
"""The methods of `Harness` that operators call, and the events that they send."""


class NotAnApprover(Forbidden):
    """That person's approval would not count, and was not recorded."""


class Model:
    """The machine's view of its run. The library reads and sets `state`."""

    __slots__ = ("fields", "run", "state")
    run: Run
    fields: dict[str, Any]
    """What the event would set."""

    def __init__(self) -> None:
        self.state: RunStatus = "planned"


def _require(holds: Any, run: Run, otherwise: str) -> None:
    if not holds:
        raise InvalidTransition(f"Run {run.id} {otherwise}")


def _undecided(model: Model) -> None:
    said = f"was already approved by {model.run.decided_by}. To stop it, cancel it."
    _require(not model.run.approved, model.run, said)


def _require_approver(run: Run, name: str, earlier: Sequence[str] = ()) -> None:
    """Raise unless this person's approval counts, after those of `earlier`."""
    quorum = run.quorum or Quorum()
    missing = quorum.missing(earlier)
    if quorum.excludes(name):
        why = "it is their own request, and approvals.selfApproval is false"
    elif person(name) in map(person, earlier):
        why = "they have done so already"
    elif not any(group.includes(name) for group in missing):
        why = "they are not among those whom its rule names"
    else:
        return
    raise NotAnApprover(
        f"{name} cannot approve run {run.id}: {why}. It still needs {in_words(missing)}."
    )


def _vote_counts(model: Model) -> None:
    if votes := model.fields.get("votes"):
        _require_approver(model.run, votes[-1].by, model.run.approvers)


def _has_quorum(model: Model) -> None:
    run = replace(model.run, **model.fields, approved=True)
    _require(run.quorum is None or is_met(run.quorum, run.approvers), run, "lacks its quorum.")


def _editable(model: Model) -> None:
    run = model.run
    _require(run.is_editable, run, "is a plan or a step of one. Approve or reject it as it is.")
    if by := model.fields.get("decided_by"):
        _require_approver(run, by)


def _cleared(model: Model) -> None:
    run = model.run
    _require(run.approved or run.prompt or not run.approval_required, run, "is not approved.")


def _outcome_awaited(model: Model) -> None:
    run = model.run
    _require(run.tool_ran != "no", run, f"is {run.status}, and never started.")
    _require(run.outcome is None, run, "already has an outcome.")


def _no_undo_running(model: Model) -> None:
    _require(not model.run.is_being_undone, model.run, "is being undone. Wait for that to end.")


def _checkable(model: Model) -> None:
    run = model.run
    _require(run.pruned_at_utc is None, run, "has been pruned, so there is nothing to verify.")
    _no_undo_running(model)
    partly = "is partly undone. Roll it back again, or resolve it."
    _require(run.reason_code != "undo_broke_off", run, partly)
    _require(not run.still_running, run, "has a tool that is still running. Wait for it to end.")
    _require(run.reconciled != "not_done", run, "had no effect, so there is nothing to verify.")


def _undoable(model: Model) -> None:
    run = model.run
    obstacles = {
        "its tool never started.": run.tool_ran == "no",
        "it was found to have had no effect.": run.reconciled == "not_done",
        "it is being undone right now. Wait for that to end.": run.is_being_undone,
        "its tool may still be running. Wait for it to end.": run.still_running,
        "it has been pruned.": run.pruned_at_utc,
        f"{run.snapshot and run.snapshot.problem}.": run.snapshot and run.snapshot.problem,
        "its tool declares neither writes nor a rollback function.": not run.undoable,
        f"{FUNCTION_SPENT} Find out what it did, and resolve the run.": run.undo is not None
        and run.undo.function in ("started", "failed"),
    }
    if why := next((why for why, stands in obstacles.items() if stands), None):
        raise not_undone(run, why)


def _has_prompt(model: Model) -> bool:
    """The host asked a person itself and then ran the tool, so that person said yes."""
    return model.run.prompt is not None and model.run.outcome is not None


def _is_unresolved(model: Model) -> bool:
    return model.run.unresolved


def _is_reconcilable(model: Model) -> bool:
    """Nobody is at work on it, and nothing says that its tool succeeded."""
    run = model.run
    unknown = run.outcome is None or run.status == "failed"
    return unknown and _is_abandoned(model)


def _lacks_verdict(model: Model) -> bool:
    return model.run.outcome is not None and _is_abandoned(model)


def _is_abandoned(model: Model) -> bool:
    run = model.run
    return run.unresolved and not (run.lease or run.still_running or run.holds_runs or run.undo)


def _is_being_undone(model: Model) -> bool:
    return model.run.is_being_undone


def _is_resumable(model: Model) -> bool:
    return model.run.holds_runs and model.run.unresolved and model.run.lease is None


def _is_resumed(model: Model) -> bool:
    return model.run.holds_runs and model.run.still_running


def _within(*states: State, **guards: Any) -> Any:
    """An event that changes flags, and leaves the status as it is."""
    return reduce(or_, (state.to(state, internal=True, **guards) for state in states))


class RunMachine(StateMachine):
    # `StateChart` would ignore an illegal event, and turn a guard's exception into an event.
    allow_event_without_transition = False
    catch_errors_as_events = False

    planned = State(initial=True)
    awaiting_approval = State()
    executing = State()
    verifying = State()
    verified = State()
    failed = State()
    escalated = State()
    cancelled = State()
    rejected = State()
    rolled_back = State()

    _judged = (verified, failed, escalated)
    _ended = (*_judged, cancelled)

    # The usual path. The library tries a state's transitions in order, so these come first.
    start = planned.to(executing, validators=_cleared) | awaiting_approval.to(
        executing, validators=_cleared
    )
    report = (
        executing.to(verifying)
        # An outcome can also arrive after the run has ended.
        | verifying.from_(*_judged, unless=_is_being_undone, validators=_outcome_awaited)
        | _within(verifying, *_ended, rolled_back, validators=_outcome_awaited)
    )
    accept = verifying.to(verified)

    # Approval. A person may `decline`; policy may `reject` whatever a person has said.
    ask = planned.to(awaiting_approval)
    vote = _within(awaiting_approval, validators=[_undecided, _vote_counts])
    edit = awaiting_approval.to(cancelled, validators=[_undecided, _editable])
    approve = _within(planned, awaiting_approval, validators=[_undecided, _has_quorum]) | _within(
        verifying, *_ended, rolled_back, cond=_has_prompt, unless=lambda model: model.run.approved
    )
    decline = awaiting_approval.to(rejected, validators=_undecided)
    reject = rejected.from_(planned, awaiting_approval)
    acknowledge = _within(rejected, cancelled) | _within(
        *_judged, rolled_back, cond=lambda model: model.run.awaits_retry
    )

    # A run that is cut short: by an operator, by its caller, or by the loss of its caller.
    cancel = cancelled.from_(planned, awaiting_approval, executing, verifying)
    withdraw = cancelled.from_(awaiting_approval, executing) | _within(cancelled)
    interrupt = escalated.from_(executing, verifying)
    leave_running = _within(*_ended)
    release = _within(awaiting_approval, *_ended, rejected, rolled_back)
    lose_outcome = _within(cancelled)
    # Nothing leads back to `executing`, so a plan or task that is entered again stays escalated.
    resume = _within(escalated, cond=_is_resumable)
    reopen = _within(verifying, cond=lambda model: model.run.kind == "task")
    stop = escalated.to(failed, cond=_is_resumed)

    # Verdicts.
    fail = verifying.to(failed)
    fail_in_doubt = verifying.to(failed)
    escalate = escalated.from_(executing, verifying)
    skip_checks = verifying.to(escalated)
    recheck = verifying.from_(*_judged, validators=_checkable)
    resolve_verified = (
        escalated.to(verified, validators=_no_undo_running)
        | failed.to(verified, cond=_is_unresolved, validators=_no_undo_running)
        | _within(cancelled, cond=_is_unresolved, validators=_no_undo_running)
    )
    resolve_failed = escalated.to(failed, validators=_no_undo_running) | _within(
        failed, cancelled, cond=_is_unresolved, validators=_no_undo_running
    )

    # Reconciling: the tool's own function says what became of a call that is in doubt.
    find_done = verifying.from_(escalated, failed, cond=_is_reconcilable) | _within(
        cancelled, cond=_is_reconcilable
    )
    find_not_done = escalated.to(failed, cond=_is_reconcilable) | _within(
        failed, cancelled, cond=_is_reconcilable
    )
    resume_checks = escalated.to(verifying, cond=_lacks_verdict)

    # Undo. The run keeps its status until the undo has ended.
    begin_undo = _within(*_ended, rejected, validators=_undoable)
    continue_undo = _within(*_ended, cond=_is_being_undone)
    undo = rolled_back.from_(*_ended, cond=_is_being_undone)
    break_off_undo = escalated.from_(*_ended, cond=_is_being_undone)
    call_off_undo = _within(*_ended, cond=_is_being_undone)


_JUDGED = ("verified", "failed", "escalated")


def _undo_is(status: str, **flags: Any) -> Callable[[Run], dict[str, Any]]:
    return lambda run: {"undo": run.undo and replace(run.undo, status=status), **flags}


_EFFECTS: dict[RunEvent, dict[str, Any] | Callable[[Run], dict[str, Any]]] = {
    "ask": {"unheard": True},
    "approve": {"approved": True},
    "edit": {"unheard": False},
    "acknowledge": {"unheard": False},
    "start": {"tool_ran": "unknown", "unheard": False},
    "report": lambda run: {
        "tool_ran": "yes",
        "still_running": False,
        "resolution": None if run.status in _JUDGED else run.resolution,
        "reconciled": None,
        "unheard": False,
    },
    # The tool counts as running until its owner says that it has stopped.
    "cancel": lambda run: {"still_running": run.status == "executing"},
    "withdraw": {"tool_ran": "no", "unheard": False, "still_running": False},
    # A run that already had a verdict is not put in doubt by an interrupted recheck. A task is,
    # since it may have changed after its last check.
    "interrupt": lambda run: {
        "unresolved": run.unresolved
        or ((run.verification is None or run.kind == "task") and run.resolution is None)
    },
    "escalate": lambda run: {"unresolved": run.unresolved and run.kind != "task"},
    "leave_running": {"still_running": True},
    "release": {"still_running": False},
    "lose_outcome": {"unresolved": True},
    "resume": {"still_running": True, "outcome": None},
    "reopen": {"outcome": None},
    "stop": {"resolution": "failed", "unresolved": False},
    "accept": {"unresolved": False},
    "fail": {"unresolved": False},
    "fail_in_doubt": {"unresolved": True},
    "skip_checks": {"unresolved": False},
    "resolve_verified": {"resolution": "verified", "unresolved": False},
    "resolve_failed": {"resolution": "failed", "unresolved": False},
    "find_done": lambda run: {
        "reconciled": "found",
        "tool_ran": "yes",
        "unheard": True,
        "unresolved": run.status != "cancelled",  # until its checks have spoken
    },
    "find_not_done": lambda run: {
        "reconciled": "not_done",
        "unheard": run.status != "cancelled",  # an operator did not want it tried again
        "unresolved": False,
    },
    "resume_checks": {"unheard": True},
    "begin_undo": _undo_is("running"),
    "continue_undo": _undo_is("running"),
    "undo": _undo_is("completed", unresolved=False),
    "break_off_undo": _undo_is("broke_off"),
}

FUNCTION_SPENT = "The rollback function has been called once, and is never called again."

_OPEN = ("planned", "awaiting_approval", *RUNNING)
_DECISIONS = ("vote", "approve", "edit", "decline")
_REFUSED = {
    **dict.fromkeys(_DECISIONS, "be decided: it no longer awaits a decision"),
    "cancel": "be cancelled",
    "report": "take an outcome: it never started",
    "recheck": "be verified again",
    "resolve_verified": "be resolved; only an escalated run can",
    "resolve_failed": "be resolved; only an escalated run can",
    "begin_undo": "be undone",
}
_idle = deque[RunMachine](maxlen=256)


class Machine:
    """One run's machine. Building one is slow, so it is borrowed from a pool and then returned."""

    __slots__ = ("_chart",)

    def __init__(self) -> None:
        try:
            self._chart = _idle.pop()
        except IndexError:
            self._chart = RunMachine(model=Model())

    def __del__(self, give_back: Callable[[RunMachine], None] = _idle.append) -> None:
        give_back(self._chart)

    def send(self, run: Run, event: RunEvent, **fields: Any) -> Run:
        """The run after `event`, with `fields` set too. Raises `InvalidTransition`."""
        chart, model = self._chart, self._chart.model
        model.run, model.fields = run, fields
        if model.state != run.status:
            chart.current_state_value = run.status
        try:
            getattr(chart, event)()
        except TransitionNotAllowed:
            raise _not_allowed(run, event) from None
        finally:
            del model.run, model.fields
        effect = _EFFECTS.get(event, {})
        if callable(effect):
            effect = effect(replace(run, **fields))
        return replace(run, **fields | effect, status=model.state)

    def allows(self, run: Run, event: RunEvent) -> bool:
        try:
            self.send(run, event)
        except InvalidTransition:
            return False
        return True


def actions(run: Run) -> list[str]:
    """The names of the operators' methods whose events the run would take."""
    machine = Machine()
    return [
        action
        for action, events in _ACTIONS.items()
        if any(machine.allows(run, event) for event in events)
    ]


def why_not(run: Run, event: Literal["vote", "edit"], name: str) -> str | None:
    """Why this person cannot vote for the run or edit it, or None if they can."""
    votes = [*run.votes, Vote(by=name, at_utc=run.updated_at_utc)]
    try:
        Machine().send(run, event, votes=votes, decided_by=name)
    except (InvalidTransition, NotAnApprover) as error:
        return str(error)
    return None


def transitions() -> list[tuple[str, str, str]]:
    """Every legal change of status, as source, event and target."""
    return [
        (state.id, str(event), transition.target.id)
        for state in RunMachine.states
        for transition in state.transitions
        for event in transition.events
        if transition.target is not None and not transition.internal
    ]


def is_open(run: Run) -> bool:
    return run.status in _OPEN


def not_undone(run: Run, why: str) -> RollbackRefused:
    return RollbackRefused(f"Run {run.id} was not undone, and nothing was changed: {why}")


def _not_allowed(run: Run, event: RunEvent) -> InvalidTransition:
    if run.replaced_by is not None:
        return InvalidTransition(f"Run {run.id} was changed, and is now run {run.replaced_by}.")
    if run.reason_code == "expired" and event in _DECISIONS:
        return InvalidTransition(f"Run {run.id} has expired. The agent must make the call again.")
    refused = _REFUSED.get(event, f"take the event {event}")
    return InvalidTransition(f"Run {run.id} is {run.status}, so it cannot {refused}.")
