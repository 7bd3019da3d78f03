"""Each action that is offered for a run can be taken, and no other."""

import asyncio
import random
import threading
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

import pev
from pev._run.machine import NotAnApprover
from tests.support import last_run, until

ACTIONS = ("approve", "edit", "reject", "cancel", "verify", "resolve", "rollback")
REFUSALS = dict.fromkeys(ACTIONS, pev.InvalidTransition) | {
    "approve": (pev.InvalidTransition, NotAnApprover),
    "edit": (pev.InvalidTransition, NotAnApprover, pev.InvalidInput),
}
FEATURES = ("quorum", "votes", "edit", "reconciled", "charges", "would")
ERRORS = {"raises": ConnectionError, "cannot tell": pev.OutcomeUnknown}


def declare(harness, dice, name, gate, hosted):
    """A tool that behaves at random, under a declaration that is drawn at random too."""
    conduct = dice.choice(["returns", "returns", "raises", "cannot tell", "hangs"])

    def function(path):
        Path("work" if "workspace" in way_back else "", path).write_text(name)
        if conduct == "hangs":
            gate.wait(60)
        if conduct in ERRORS:
            raise ERRORS[conduct]()

    async def check(call):
        return {"passes": True, "fails": False}[
            dice.choice(["passes", "passes", "fails", "breaks"])
        ]

    async def rollback(call):
        return dice.random() < 0.5

    async def reconcile(call):
        return dice.choice([pev.Found(None), False, None])

    ways_back = [{}, {"writes": "path"}, {"rollback": rollback}]
    # A command that never ends would share the changes of every later one.
    way_back = dice.choice(ways_back + [{"workspace": True}] * (conduct != "hangs" and not hosted))
    return harness.tool(
        function,
        name=name,
        risk=dice.choice(["medium", "medium", "high"]),
        timeout=0.05 if conduct == "hangs" else None,
        verify=dice.choice([[], [check]]),
        reconcile=dice.choice([None, reconcile, reconcile]),
        **way_back,
    )


async def make_run(harness, dice, name, gate):
    how = dice.choice(["call", "call", "host", "plan", "task", "hosted task"])
    tool = declare(harness, dice, name, gate, how == "host")
    done = dice.choice([[], [lambda call: True], [lambda call: False], [lambda call: None]])
    with pev.context(name, call_id=name, wait=False), suppress(pev.RunError, *ERRORS.values()):
        if how == "host":
            await harness.begin(tool, {"path": name})
        elif how == "plan":
            async with harness.plan(name, [pev.step(tool, name), pev.step("other")]):
                await tool.aio(name)
        elif how == "task":
            async with harness.task(name, verify=done):
                await tool.aio(name)
        elif how == "hosted task":
            task = harness._hosted_task(name, verify=done)
            async with task.calls():
                with suppress(pev.RunError, *ERRORS.values()):
                    await tool.aio(name)
            await dice.choice([task.pause, partial(task.check, revisions=dice.randrange(2))])()
        else:
            await tool.aio(name)
    for run in await harness.runs(source_session_id=name, to_resolve=True):
        if dice.random() < 0.5 and "verify" in harness.actions(run):
            await harness.verify(run.id)  # which reconciles it
    runs = await harness.runs(source_session_id=name)
    return next((run for run in runs if run.holds_runs), runs[0])


async def offered_to(harness, person, run):
    detail = await harness.detail(run.id, by=person)
    assert run.holds_runs or detail.actions == harness.actions(run)  # which sees no members
    offered = set(detail.actions) - ({"approve"} if detail.cannot_approve else set())
    return offered | (set() if detail.cannot_edit else {"edit"})


async def take(harness, dice, action, person, run):
    """The run that goes on, which after an edit is another."""
    if action == "edit":
        changed = {"path": str(dice.random())} if "path" in run.arguments else {}
        return await harness.approve(run.id, by=person, args=changed or {"goal": "another"})
    arguments = [dice.choice(["verified", "failed"])] * (action == "resolve")
    with suppress(pev.Escalated):  # an undo that began, and broke off
        await getattr(harness, action)(run.id, *arguments, by=person)
    return run


@pytest.mark.parametrize("observe", [False, True])
async def test_each_offered_action_can_be_taken_and_no_other(open_harness, observe):
    Path("work").mkdir()
    now = datetime.now(UTC)
    harness = await open_harness(
        observe=observe,
        workspace={"folder": "work"},
        rules=[{"tool": "*[05]", "effect": "ask", "approvals": 2}],
        budgets=[{"tool": "*7", "max": 4}],
        clock=lambda: now,  # so that nothing is reconciled in the background
    )
    dice, gate, taken, kinds = random.Random(12), threading.Event(), set(), set()
    if observe:
        gate.set()  # no timeout is enforced
    try:
        for number in range(30 if observe else 140):
            run = await make_run(harness, dice, f"tool{number}", gate)
            for _ in range(4):
                run, person = await harness.run(run.id), dice.choice(["ann", "bob"])
                kinds |= {run.kind, *(field for field in FEATURES if getattr(run, field))}
                offered = await offered_to(harness, person, run)
                for action in sorted(set(ACTIONS) - offered):
                    with pytest.raises(REFUSALS[action]):
                        await take(harness, dice, action, person, run)
                assert await harness.run(run.id) == run
                if not offered:
                    break
                taken.add(action := dice.choice(sorted(offered)))
                run = await take(harness, dice, action, person, run)
    finally:
        gate.set()
    if observe:
        assert kinds >= {"call", "plan", "task", "would"}
    else:
        assert taken == set(ACTIONS) and kinds == {"call", "plan", "task", *FEATURES} - {"would"}

    async def threads_have_ended():
        return not [r for r in await harness.runs(limit=500) if r.lease and r.lease.process]

    await until(threads_have_ended)


async def test_after_a_rollback_function_raises_the_advice_and_the_actions_agree(harness):
    tool = harness.tool(lambda: None, name="pay", rollback=lambda call: 1 / 0)
    await tool.aio()
    with pytest.raises(pev.Escalated) as caught:
        await harness.rollback((await last_run(harness)).id)
    run = caught.value.run
    assert harness.actions(run) == ["resolve"]
    assert "roll back" not in " ".join(run.recommendations)
    with pytest.raises(pev.RollbackRefused, match="never called again"):
        await harness.rollback(run.id)


async def test_the_approver_stays_the_approver_and_a_resolution_is_called_one(harness):
    async def call():
        await harness.execute("pay", {}, asyncio.Event().wait, risk="high", timeout=0.01)

    with pev.context(call_id="c", wait=False):
        with pytest.raises(pev.ApprovalPending) as asked:
            await call()
        await harness.approve(asked.value.run.id, by="ann")
        with pytest.raises(pev.Escalated):
            await call()
    await harness.resolve(asked.value.run.id, "verified", by="bob")
    run = await harness.verify(asked.value.run.id)
    assert (run.status, run.decided_by, run.resolved_by) == ("verified", "ann", "bob")
    assert "Approved by ann." in [check.summary for check in run.verification.checks]
    entries = await harness.ledger(run_id=run.id)
    assert [(e.decided_by, e.action_type) for e in entries] == [
        ("bob", "resolution"),
        ("ann", "write"),
    ]
