"""The machine, driven directly: every state and event, and what the guards add."""

import itertools
from typing import get_args

import pytest
from msgspec.structs import replace
from statemachine.exceptions import TransitionNotAllowed

import pev
from pev._run.machine import STATE_FIELDS, Machine, RunEvent, RunMachine
from pev._run.records import RunRecords
from pev.evidence import Contract
from pev.evidence.records.approvals import Approvers, Quorum
from pev.evidence.records.base import utc_now
from pev.evidence.records.files import Undo
from pev.evidence.records.runs import Run, RunStatus

JUDGED = ("verified", "failed", "escalated")
ENDED = (*JUDGED, "cancelled")
UNSTARTED = ("planned", "awaiting_approval")
RUNNING = ("executing", "verifying")
UNDOING = Undo(status="running", by="ops", started_at_utc=utc_now())


def moves(event, sources, target=None):
    return {(source, event): target or source for source in sources}


# For an undoable call with no flag set, whose tool has started and not reported.
PLAIN = {
    **moves("ask", ["planned"], "awaiting_approval"),
    **moves("approve", UNSTARTED),
    **moves("vote", ["awaiting_approval"]),
    **moves("edit", ["awaiting_approval"], "cancelled"),
    **moves("decline", ["awaiting_approval"], "rejected"),
    **moves("reject", UNSTARTED, "rejected"),
    **moves("acknowledge", ["rejected", "cancelled"]),
    **moves("start", UNSTARTED, "executing"),
    **moves("report", [*RUNNING, *JUDGED], "verifying"),
    **moves("report", ["cancelled", "rolled_back"]),
    **moves("cancel", [*UNSTARTED, *RUNNING], "cancelled"),
    **moves("withdraw", ["awaiting_approval", "executing", "cancelled"], "cancelled"),
    **moves("interrupt", RUNNING, "escalated"),
    **moves("escalate", RUNNING, "escalated"),
    **moves("leave_running", ENDED),
    **moves("release", ["awaiting_approval", *ENDED, "rejected", "rolled_back"]),
    **moves("lose_outcome", ["cancelled"]),
    **moves("accept", ["verifying"], "verified"),
    **moves("fail", ["verifying"], "failed"),
    **moves("fail_in_doubt", ["verifying"], "failed"),
    **moves("skip_checks", ["verifying"], "escalated"),
    **moves("recheck", JUDGED, "verifying"),
    **moves("resolve_verified", ["escalated"], "verified"),
    **moves("resolve_failed", ["escalated"], "failed"),
    **moves("begin_undo", ENDED),
}


def a_run(status, **fields):
    now = utc_now()
    run = Run(
        id="pev_1",
        status=status,
        tool_ran="no" if status == "rejected" else "unknown",
        undoable=True,
        harness_contract_id="hctr_1",
        goal="g",
        tool_name="t",
        risk_level="low",
        started_at_utc=now,
        updated_at_utc=now,
    )
    return replace(run, **fields)


def legal_moves(machine=None, **fields):
    found = {}
    for state, event in itertools.product(get_args(RunStatus), get_args(RunEvent)):
        try:
            found[state, event] = (machine or Machine()).send(a_run(state, **fields), event).status
        except pev.InvalidTransition as error:
            assert "pev_1" in str(error)
    return found


def test_the_types_name_every_state_and_event():
    assert {state.id for state in RunMachine.states} == set(get_args(RunStatus))
    assert {str(event) for event in RunMachine().events} == set(get_args(RunEvent))


def test_every_pair_of_state_and_event():
    assert legal_moves() == PLAIN


def test_a_machine_keeps_nothing_of_the_run_that_had_it_before():
    assert legal_moves(Machine()) == PLAIN


@pytest.mark.parametrize(
    ("fields", "gained", "lost"),
    [
        ({"approved": True}, {}, {"vote", "approve", "edit", "decline"}),
        ({"quorum": Quorum(groups=(Approvers(count=2),))}, {}, {"approve"}),
        ({"reconciled": "not_done"}, {}, {"recheck", "begin_undo"}),
        ({"unheard": True}, moves("acknowledge", [*JUDGED, "rolled_back"]), set()),
        ({"approval_required": True}, {}, {"start"}),
        ({"undoable": False}, {}, {"begin_undo"}),
        ({"still_running": True}, {}, {"recheck", "begin_undo"}),
        ({"pruned_at_utc": utc_now()}, {}, {"recheck", "begin_undo"}),
        ({"reason_code": "undo_broke_off"}, {}, {"recheck"}),
        ({"undo": replace(UNDOING, status="broke_off", function="failed")}, {}, {"begin_undo"}),
        (
            {"unresolved": True},
            moves("resolve_verified", ["failed"], "verified")
            | moves("resolve_verified", ["cancelled"])
            | moves("resolve_failed", ["failed", "cancelled"])
            | moves("find_done", ["escalated", "failed"], "verifying")
            | moves("find_done", ["cancelled"])
            | moves("find_not_done", ["escalated", "failed"], "failed")
            | moves("find_not_done", ["cancelled"]),
            set(),
        ),
        (
            {"undo": UNDOING},
            moves("undo", ENDED, "rolled_back")
            | moves("break_off_undo", ENDED, "escalated")
            | moves("continue_undo", ENDED)
            | moves("call_off_undo", ENDED)
            | moves("report", JUDGED),
            {"recheck", "begin_undo", "resolve_verified", "resolve_failed"},
        ),
        ({"kind": "task"}, moves("reopen", ["verifying"]), {"edit"}),
        (
            {"kind": "plan", "still_running": True},
            moves("stop", ["escalated"], "failed"),
            {"edit", "recheck", "begin_undo"},
        ),
    ],
)
def test_what_a_flag_allows_and_forbids(fields, gained, lost):
    kept = {move: target for move, target in PLAIN.items() if move[1] not in lost}
    assert legal_moves(**fields) == kept | gained


def test_a_run_cancelled_before_its_tool_started_has_nothing_to_undo():
    with pytest.raises(pev.RollbackRefused, match="never started"):
        Machine().send(a_run("cancelled", tool_ran="no"), "begin_undo")


@pytest.mark.parametrize("field", sorted(STATE_FIELDS))
def test_a_step_cannot_set_the_state_without_an_event(field):
    records = RunRecords(a_run("planned"), Contract(), None, [])
    with pytest.raises(AssertionError, match="only an event"):
        records.update(**{field: True})


def test_an_unknown_event_is_an_error():
    with pytest.raises(TransitionNotAllowed):
        RunMachine().send("teleport")


def test_nothing_leads_back_to_executing():
    reached, frontier = set(), ["executing"]
    while frontier:
        targets = {t.target.id for t in getattr(RunMachine, frontier.pop()).transitions}
        frontier += targets - reached
        reached |= targets
    assert not reached & {"planned", "awaiting_approval", "executing"}
