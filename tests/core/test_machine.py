from typing import get_args

import pytest
from statemachine.exceptions import TransitionNotAllowed

import pev
from pev._run.machine import Machine, Position, RunEvent, RunMachine
from pev.evidence.records.base import utc_now
from pev.evidence.records.runs import Run, RunStatus

ENDED = ("verified", "failed", "escalated")
LEGAL = {
    ("planned", "ask"): "awaiting_approval",
    ("planned", "start"): "executing",
    ("planned", "reject"): "rejected",
    ("planned", "cancel"): "cancelled",
    ("awaiting_approval", "start"): "executing",
    ("awaiting_approval", "reject"): "rejected",
    ("awaiting_approval", "cancel"): "cancelled",
    ("executing", "report"): "verifying",
    ("executing", "cancel"): "cancelled",
    ("executing", "escalate"): "escalated",
    ("verifying", "cancel"): "cancelled",
    ("verifying", "escalate"): "escalated",
    ("verifying", "accept"): "verified",
    ("verifying", "fail"): "failed",
    ("escalated", "resolve_verified"): "verified",
    ("escalated", "resolve_failed"): "failed",
    **{(state, "recheck"): "verifying" for state in ENDED},
    **{(state, "undo"): "rolled_back" for state in (*ENDED, "cancelled")},
    **{(state, "break_off_undo"): "escalated" for state in (*ENDED, "cancelled")},
}


def a_run(status, tool_ran="yes"):
    now = utc_now()
    return Run(
        id="pev_1",
        status=status,
        tool_ran=tool_ran,
        harness_contract_id="hctr_1",
        goal="g",
        tool_name="t",
        risk_level="low",
        started_at_utc=now,
        updated_at_utc=now,
    )


def test_the_types_name_every_state_and_event():
    assert {state.id for state in RunMachine.states} == set(get_args(RunStatus))
    assert {str(event) for event in RunMachine().events} == set(get_args(RunEvent))


@pytest.mark.parametrize("event", get_args(RunEvent))
@pytest.mark.parametrize("state", get_args(RunStatus))
def test_every_pair_of_state_and_event(state, event):
    run = a_run(state)
    if (state, event) in LEGAL:
        assert Machine(run).send(event, run) == LEGAL[state, event]
    else:
        with pytest.raises(pev.InvalidTransition, match=f"pev_1 is {state}"):
            Machine(run).send(event, run)


@pytest.mark.parametrize("event", ["undo", "break_off_undo"])
def test_a_run_cancelled_before_its_tool_started_has_nothing_to_undo(event):
    run = a_run("cancelled", tool_ran="no")
    with pytest.raises(pev.InvalidTransition):
        Machine(run).send(event, run)


def test_an_unknown_event_is_an_error():
    with pytest.raises(TransitionNotAllowed):
        RunMachine().send("teleport")


def test_a_guard_that_raises_stops_the_transition():
    position = Position("cancelled", True)
    machine = RunMachine(model=position)
    del position.tool_started
    with pytest.raises(AttributeError):
        machine.send("undo")
    assert position.state == "cancelled"


def test_nothing_leads_back_to_executing():
    reached, frontier = set(), ["executing"]
    while frontier:
        targets = {t.target.id for t in getattr(RunMachine, frontier.pop()).transitions}
        frontier += targets - reached
        reached |= targets
    assert not reached & {"planned", "awaiting_approval", "executing"}
