import asyncio
import os
from pathlib import Path

import pytest

import pev
from pev.verifiers import file_contains
from tests.support import run_in, statuses, stored_bytes
from tests.undo.tools import put

AUTO = {"autoRollbackOnFailedVerification": True}


async def yes(run):
    return pev.Decision(True, by="ops")


def tools(harness, risk="high"):
    log = []

    @harness.tool(risk=risk, writes="path", verify=[file_contains("{path}", "{text}")])
    async def write(path, text):
        log.append(f"write {text}")
        put(path, text.replace("lie", ""))
        return text

    @harness.tool(rollback=lambda call: log.append(f"stop {call.args['name']}"))
    async def start(name="api"):
        log.append(f"start {name}")

    return write, start, log


async def test_one_approval_covers_the_steps_under_one_contract(harness):
    write, start, log = tools(harness)
    peek = harness.tool(lambda: "seen", name="peek", read_only=True)
    steps = [pev.step(write, "a", text="1"), pev.step(write, "a", "2"), pev.step("start")]

    async def work():
        async with harness.plan("Rotate", steps) as plan:
            assert await write("a", "1") == "1" and await peek.aio() == "seen"
            await write(path="a", text="2")
            await start("api")
        return plan.run

    task = asyncio.create_task(work())
    request = await run_in(harness, "awaiting_approval")
    assert (request.kind, request.goal, request.risk_level, log) == ("plan", "Rotate", "high", [])
    assert request.arguments["step 2: write"] == {"path": "a", "text": "2"}
    await harness.approve(request.id, by="ops")
    plan = await task
    assert (plan.status, plan.verification.effect_checked) == ("verified", False)
    runs = await harness.runs(plan_id=plan.id)
    assert [(run.position, run.status, run.decided_by) for run in runs] == [
        (position, "verified", "ops") for position in (3, 2, 1)
    ]
    assert "file_contains" in statuses(runs[1]) and "file_contains" not in statuses(runs[0])
    (contract,) = await harness.contracts()
    assert [contract.status] + [a.status for a in contract.planned_actions] == ["verified"] * 4
    assert len(await harness.ledger()) == 1
    assert (
        (await harness.verify(plan.id)).status
        == (await harness.verify(runs[1].id)).status
        == "verified"
    )

    assert (await harness.rollback(plan.id)).status == "rolled_back"
    assert log[-1] == "stop api" and not os.path.exists("a")


async def test_a_call_outside_the_plan_or_out_of_order_is_rejected(harness):
    write, start, log = tools(harness, risk="medium")
    async with harness.plan("Work", [pev.step(write, "a", "1"), pev.step(start)]) as plan:
        for wrong in (start, lambda: write("a", "other"), lambda: write("b", "1")):
            with pytest.raises(pev.Rejected, match="next step: write"):
                await wrong()
        await write("a", "1")
        with pytest.raises(pev.Rejected):
            await write("a", "1")
        await start()
        with pytest.raises(pev.Rejected, match="have all run"):
            await start()
    assert (plan.run.status, plan.run.approval_required) == ("verified", False)
    assert log == ["write 1", "start api"]


@pytest.mark.parametrize("auto", [False, True])
async def test_a_failed_step_stops_the_plan(open_harness, auto):
    harness = await open_harness(approver=yes, planExecuteVerify=AUTO if auto else {})
    write, start, log = tools(harness)
    put("a", "old")
    steps = [pev.step(start, "x"), pev.step(write, "a", "1"), pev.step(start, "y")]
    steps += [pev.step(write, "a", "lie"), pev.step(start, "z")]
    with pytest.raises(pev.Rejected, match="step 4"):
        async with harness.plan("Work", steps) as plan:
            await start("x"), await write("a", "1"), await start("y")
            with pytest.raises(pev.VerificationFailed):
                await write("a", "lie")
            await start("z")
    assert log[4:] == (["stop y", "stop x"] if auto else [])
    assert (plan.run.status, Path("a").read_text()) == (
        ("rolled_back", "old") if auto else ("failed", "")
    )


async def test_a_step_with_no_way_back_keeps_the_plan_from_counting_as_undone(open_harness):
    harness = await open_harness(approver=yes, planExecuteVerify=AUTO)
    write, _, _ = tools(harness)
    mail = harness.tool(lambda: None, name="mail")
    with pytest.raises(pev.VerificationFailed):
        async with harness.plan("Work", [pev.step(mail), pev.step(write, "a", "lie")]) as plan:
            await mail.aio()
            await write("a", "lie")
    assert plan.run.status == "failed" and "Step 1 (mail) was not undone." in plan.run.warnings
    with pytest.raises(pev.RollbackRefused, match="no way back"):
        await harness.rollback(plan.run.id)


async def test_a_plan_that_is_too_long_or_holds_a_denied_step_never_starts(open_harness):
    harness = await open_harness(
        planExecuteVerify={"maxPlanActions": 2}, rules=[{"tool": "write", "effect": "deny"}]
    )
    write, start, _ = tools(harness)
    for steps, said in (
        ([pev.step(start)] * 3, "maxPlanActions"),
        ([pev.step(write, "a", "1")], "denies"),
    ):
        with pytest.raises(pev.Rejected, match=said):
            async with harness.plan("Work", steps):
                pytest.fail("entered")


async def test_a_parked_plan_keeps_secrets_and_no_grant_covers_it(harness, tmp_path):
    login = harness.tool(lambda pin: None, name="login", risk="high", secret="pin")
    await harness.grant("*")
    with pev.context(wait=False):
        with pytest.raises(pev.ApprovalPending) as caught:
            async with harness.plan("Use zx9911", [pev.step(login, "zx9911")]):
                pytest.fail("entered")
        await harness.approve(caught.value.run.id)
        async with harness.plan("Use zx9911", [pev.step(login, "zx9911")]) as plan:
            await login.aio("zx9911")
    assert plan.run.id == caught.value.run.id and b"zx9911" not in stored_bytes(tmp_path)


async def test_a_later_steps_target_must_still_be_what_was_approved(open_harness):
    harness = await open_harness(approver=yes)
    write, _, _ = tools(harness)
    with pytest.raises(pev.Rejected, match="changed after approval"):
        async with harness.plan("Work", [pev.step(write, "a", "1"), pev.step(write, "b", "2")]):
            await write("a", "1")
            put("b", "by hand")
            await write("b", "2")
    assert Path("b").read_text() == "by hand"


async def test_a_cancelled_plan_goes_no_further(harness):
    _, start, log = tools(harness)
    async with harness.plan("Work", [pev.step(start, "x"), pev.step(start, "y")]) as plan:
        await start("x")
        await harness.cancel(plan.run.id)
        with pytest.raises(pev.Rejected, match="cancelled"):
            await start("y")
    assert (plan.run.status, plan.run.still_running, log) == ("cancelled", False, ["start x"])


AGENT = """
    import asyncio, os, signal, sys, pev
    async def yes(run):
        return True
    harness = pev.Harness(approver=yes)
    call_id, dies = sys.argv[1:]

    def maybe_die(where):
        if where == dies:
            os.kill(os.getpid(), signal.SIGKILL)

    @harness.tool(risk="high", writes="path")
    async def add(path, n):
        with open(path, "a") as file:
            file.write(str(n))
        maybe_die(f"in {n}")
        return n

    async def main():
        with pev.context(session_id="s", call_id=call_id):
            async with harness.plan("Count", [pev.step(add, "log", n) for n in (1, 2, 3)]):
                for n in (1, 2, 3):
                    print(await add("log", n))
                    maybe_die(f"after {n}")
    try:
        asyncio.run(main())
    except pev.RunError as error:
        print(type(error).__name__)
"""


async def said(spawn, *args):
    return (await asyncio.to_thread(spawn(AGENT, *args).communicate))[0].split()


@pytest.mark.parametrize("call_id", ["c", ""])
async def test_a_plan_goes_on_after_crashes_under_its_one_approval(harness, spawn, call_id):
    assert await said(spawn, call_id, "after 1") == ["1"]
    assert await said(spawn, call_id, "after 2") == ["1", "2"]
    assert await said(spawn, call_id, "never") == ["1", "2", "3"]
    assert (Path("log").read_text(), len(await harness.ledger())) == ("123", 1)
    assert [run.status for run in await harness.runs()] == ["verified"] * 4
    if call_id:
        assert (await said(spawn, call_id, "never"), Path("log").read_text()) == (
            list("123"),
            "123",
        )


async def test_it_does_not_go_past_a_step_of_unknown_outcome(harness, spawn):
    await said(spawn, "c", "in 2")
    assert (await said(spawn, "c", "never"), Path("log").read_text()) == (["1", "Escalated"], "12")
    assert (await harness.runs(tool_name="plan"))[0].status == "escalated"


async def test_nor_on_if_a_step_was_undone(harness, spawn):
    await said(spawn, "c", "after 1")
    await harness.rollback((await harness.runs(tool_name="add"))[0].id)
    assert await said(spawn, "c", "never") == ["AlreadyRan"] and not os.path.exists("log")


async def test_with_pev_off_a_plan_is_just_its_block():
    harness = pev.Harness({})
    write, start, log = tools(harness)
    async with harness.plan("Work", [pev.step(write, "a", "1")]) as plan:
        await start()
    assert (plan.run, log) == (None, ["start api"])
