"""Each action that is offered for a run can be taken, and no other."""

import asyncio
import random
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import pev
from tests.support import last_run, until

ACTIONS = ("approve", "reject", "cancel", "verify", "resolve", "rollback")
ERRORS = {"raises": ConnectionError, "cannot tell": pev.OutcomeUnknown}


def declare(harness, dice, name, gate):
    """A tool that behaves at random, under a declaration that is drawn at random too."""
    conduct = dice.choice(["returns", "returns", "raises", "cannot tell", "hangs"])

    def function(path):
        Path(path).write_text(name)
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

    return harness.tool(
        function,
        name=name,
        risk=dice.choice(["medium", "medium", "high"]),
        timeout=0.05 if conduct == "hangs" else None,
        verify=dice.choice([[], [check]]),
        **dice.choice([{}, {"writes": "path"}, {"rollback": rollback}]),
    )


async def make_run(harness, dice, name, gate):
    tool, how = declare(harness, dice, name, gate), dice.choice(["call", "call", "host", "plan"])
    with pev.context(call_id=name, wait=False), suppress(pev.RunError, ConnectionError):
        if how == "host":
            await harness.begin(tool, {"path": name}, timeout=600)
        elif how == "plan":
            async with harness.plan(name, [pev.step(tool, name), pev.step("other")]):
                await tool.aio(name)
        else:
            await tool.aio(name)
    plans = await harness.runs(tool_name="plan", limit=1)
    return plans[0] if how == "plan" else await last_run(harness)


async def take(harness, dice, action, run):
    arguments = [dice.choice(["verified", "failed"])] * (action == "resolve")
    with suppress(pev.Escalated):  # an undo that began, and broke off
        await getattr(harness, action)(run.id, *arguments)


async def test_each_offered_action_can_be_taken_and_no_other(harness):
    dice, gate, taken = random.Random(12), threading.Event(), set()
    try:
        for number in range(120):
            run = await make_run(harness, dice, f"tool{number}", gate)
            for _ in range(4):
                run = await harness.run(run.id)
                offered = harness.actions(run)
                if run.kind == "plan" and run.outcome is None and run.tool_ran != "no":
                    break  # until it has its verdict, only its steps can say if it is undoable
                for action in set(ACTIONS) - set(offered):
                    with pytest.raises(pev.InvalidTransition):
                        await take(harness, dice, action, run)
                assert await harness.run(run.id) == run
                if not offered:
                    break
                taken.add(action := dice.choice(offered))
                await take(harness, dice, action, run)
    finally:
        gate.set()
    assert taken == set(ACTIONS)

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
