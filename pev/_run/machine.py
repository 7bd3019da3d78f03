"""The run's state machine: the only authority on which state may follow which.

It does no I/O and reads no clock. A run's machine decides that a move is legal, and the store
then commits the move only if nobody else has moved the run meanwhile.
"""

from typing import Literal

from statemachine import State, StateMachine
from statemachine.exceptions import TransitionNotAllowed

from pev.errors import InvalidTransition
from pev.evidence.records.runs import Run, RunStatus

RunEvent = Literal[
    "ask",
    "start",
    "reject",
    "cancel",
    "report",
    "escalate",
    "accept",
    "fail",
    "recheck",
    "resolve_verified",
    "resolve_failed",
    "undo",
    "break_off_undo",
]


class Position:
    """What the machine knows of its run."""

    __slots__ = ("state", "tool_started")

    def __init__(self, state: RunStatus, tool_started: bool) -> None:
        self.state = state
        self.tool_started = tool_started

    def __dir__(self) -> list[str]:
        return []


def _tool_started(model: Position) -> bool:
    return model.tool_started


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
    rejected = State(final=True)
    rolled_back = State(final=True)

    # The library tries a state's transitions in this order, so the usual ones come first.
    start = executing.from_(planned, awaiting_approval)
    report = executing.to(verifying)
    accept = verifying.to(verified)
    ask = planned.to(awaiting_approval)
    reject = rejected.from_(planned, awaiting_approval)
    cancel = cancelled.from_(planned, awaiting_approval, executing, verifying)
    escalate = escalated.from_(executing, verifying)
    fail = verifying.to(failed)
    recheck = verifying.from_(verified, failed, escalated)
    resolve_verified = escalated.to(verified)
    resolve_failed = escalated.to(failed)
    undo = rolled_back.from_(verified, failed, escalated) | cancelled.to(
        rolled_back, cond=_tool_started
    )
    break_off_undo = escalated.from_(verified, failed, escalated) | cancelled.to(
        escalated, cond=_tool_started
    )

    def __dir__(self) -> list[str]:
        """For each instance, the library searches `dir` of it and of its model for callbacks such
        as `on_enter_failed`. Neither has any, and the search costs a twentieth of a run.
        """
        return []


def transitions() -> list[tuple[str, str, str]]:
    """Every legal move, as source, event and target."""
    return [
        (state.id, str(event), transition.target.id)
        for state in RunMachine.states
        for transition in state.transitions
        for event in transition.events
        if transition.target is not None
    ]


_REFUSED = {
    "cancel": "be cancelled",
    "recheck": "be verified again",
    "resolve_verified": "be resolved; only an escalated run can",
    "resolve_failed": "be resolved; only an escalated run can",
    "undo": "be undone",
}


class Machine:
    """One run's machine. It is some 18 KB, so none is kept for a run that only waits."""

    __slots__ = ("_chart", "_position")

    def __init__(self, run: Run) -> None:
        self._position = Position(run.status, False)
        self._chart = RunMachine(model=self._position)

    def send(self, event: RunEvent, run: Run) -> RunStatus:
        self._position.tool_started = run.tool_ran != "no"
        try:
            self._chart.send(event)
        except TransitionNotAllowed:
            refused = _REFUSED.get(event, f"take the event {event}")
            raise InvalidTransition(
                f"Run {run.id} is {run.status}, so it cannot {refused}."
            ) from None
        return self._position.state
