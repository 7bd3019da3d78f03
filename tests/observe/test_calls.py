"""In observe mode a call goes as if PEV were off, and its run says what would have happened."""

import asyncio
import logging
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

import pev
from pev.verifiers import file_exists
from tests.support import last_run, run_in, statuses, until

RULES = [{"tool": "drop", "effect": "deny", "reason": "Never."}]


@pytest.fixture
async def harness(open_harness):
    undo = {"autoRollbackOnFailedVerification": True}
    return await open_harness(observe=True, rules=RULES, planExecuteVerify=undo)


async def echo(**args):
    return args


@pytest.mark.parametrize(
    ("name", "risk", "would", "reason"),
    [
        ("drop", "low", "deny", "Never."),
        ("pay", "high", "ask", "risk is high"),
        ("note", "low", None, ""),
    ],
)
async def test_the_call_runs_and_its_record_is_no_approval(harness, name, risk, would, reason):
    assert await harness.execute(name, {"n": 1}, echo, risk=risk) == {"n": 1}
    run = await last_run(harness)
    assert (run.status, run.observed, run.would) == ("verified", True, would)
    assert reason in (run.would_reason or "")
    assert not (run.approved or run.approval_required or run.decided_by)
    assert statuses(run)["approval"] == ("warning" if would else "passed")
    assert not await harness.ledger()
    assert (await harness.audit()).ok


async def test_a_grant_would_have_answered_and_is_not_used(harness):
    await harness.grant("pay")
    await harness.execute("pay", {}, echo, risk="high")
    run = await last_run(harness)
    assert (run.would, run.approved) == (None, False)
    assert not await harness.ledger(run_id=run.id)


async def test_a_grant_would_have_run_out_and_is_left_whole(harness, open_harness):
    await harness.grant("pay", max_uses=2)
    await asyncio.gather(*(harness.execute("pay", {"n": n}, echo, risk="high") for n in range(5)))
    assert [run.would for run in await harness.runs()].count("ask") == 3
    enforcer = await open_harness(observe=False)
    assert (await enforcer.explain("pay", risk="high")).outcome == "run"
    assert (await enforcer.audit()).ok


async def test_a_failed_check_neither_raises_nor_undoes(harness):
    @harness.tool(writes="path", verify=[file_exists("missing")])
    async def save(path):
        Path(path).write_text("new")
        return "saved"

    assert await save("a.txt") == "saved"
    run = await last_run(harness)
    assert (run.status, run.undo, Path("a.txt").read_text()) == ("failed", None, "new")
    await harness.rollback(run.id)
    assert not Path("a.txt").exists()


async def test_the_tool_gets_and_gives_the_callers_own_objects(harness):
    failure = KeyError("gone")

    @harness.tool(risk="high", timeout=0.001)
    async def work(items, extra=None):
        await asyncio.sleep(0.01)
        items.append(1)
        if extra == "fail":
            raise failure
        return (item for item in items)

    items = []
    assert list(await work(items)) == items == [1]
    assert list(await work(items, threading.Lock())) == [1, 1]
    assert (await last_run(harness)).would == "deny"
    with pytest.raises(KeyError) as raised:
        await work(items, "fail")
    assert raised.value is failure


async def test_a_sync_tool_runs_on_its_callers_thread_even_under_a_loop(harness):
    @harness.tool(risk="high")
    def where():
        return threading.get_ident()

    assert where() == threading.get_ident()
    assert await where.aio() != threading.get_ident()
    assert await asyncio.to_thread(lambda: where() == threading.get_ident())
    assert [(run.status, run.would) for run in await harness.runs()] == [("verified", "ask")] * 3


async def test_a_repeat_runs_again_and_would_not_have_asked(harness):
    made = []
    with pev.context(call_id="c1"):
        for _ in range(2):
            await harness.execute("pay", {}, lambda: made.append(1), risk="high")
    second, first = await harness.runs()
    assert (made, first.would, second.would) == ([1, 1], "ask", None)
    assert f"repeats run {first.id}" in second.warnings[0]


async def test_no_call_waits_for_anothers_path(harness):
    first_began, second_ran = asyncio.Event(), asyncio.Event()

    @harness.tool(writes="path")
    async def save(path, waits):
        if waits:
            first_began.set()
            await second_ran.wait()

    first = asyncio.create_task(save("a.txt", True))
    await first_began.wait()
    await save("a.txt", False)
    second_ran.set()
    await first
    assert [run.undoable for run in await harness.runs()] == [False, True]


async def test_an_operators_cancel_does_not_stop_the_tool(harness):
    go = asyncio.Event()
    call = asyncio.create_task(harness.execute("wait", {}, go.wait))
    await harness.cancel((await run_in(harness, "executing")).id)
    go.set()
    assert await call is True
    assert (await last_run(harness)).tool_ran == "yes"


async def test_a_cancelled_caller_leaves_an_escalated_run(harness):
    began = asyncio.Event()

    async def hang():
        began.set()
        await asyncio.Event().wait()

    call = asyncio.create_task(harness.execute("hang", {}, hang))
    await began.wait()
    call.cancel()
    assert (await run_in(harness, "escalated")).reason_code == "caller_cancelled"


async def test_begin_and_finish(harness):
    args = {"path": "a.txt"}
    assert await harness.request("pay", args, risk="high") is None
    checks = [file_exists("{path}")]
    ticket = await harness.begin("pay", args, prompt="a prompt", risk="high", verify=checks)
    assert (ticket.ask, ticket.replayed, ticket.args) == (None, False, args)
    run = await harness.finish(ticket, result="done")
    assert (run.status, run.would, run.approved) == ("failed", "ask", False)
    assert not await harness.ledger()


async def test_a_pause_and_a_budget_hold_nothing_up(open_harness):
    budget = {"tool": "pay", "sum": "amount", "max": 200, "effect": "deny"}
    harness = await open_harness(observe=True, budgets=[budget])
    for amount in (150, 100, 40, 20):
        await harness.execute("pay", {"amount": amount}, echo)
    await harness.pause(tool="pay", reason="Incident.")
    await harness.execute("pay", {"amount": 1}, echo)
    runs = (await harness.runs())[::-1]
    assert [run.would for run in runs] == [None, "deny", None, "deny", "deny"]
    assert {run.status for run in runs} == {"verified"} and "Incident." in runs[-1].would_reason


async def test_a_plan_would_ask_once_and_lets_a_stray_call_through(harness):
    pay = harness.tool(echo, name="pay", risk="high")
    async with harness.plan("Pay", [pev.step(pay, n=1), pev.step(pay, n=2)]) as plan:
        for n in (1, 9, 2):
            assert await pay(n=n) == {"n": n}
    assert (plan.run.status, plan.run.would, plan.run.approved) == ("verified", "ask", False)
    assert [run.would for run in await harness.runs(tool_name="pay")] == [None, "deny", None]


async def test_a_plan_that_fails_raises_only_its_blocks_error_and_undoes_nothing(harness):
    @harness.tool(writes="path")
    async def drop(path):
        Path(path).touch()

    with pytest.raises(ZeroDivisionError):
        async with harness.plan("Drop", [pev.step(drop, "a"), pev.step(drop, "b")]) as plan:
            await drop("a")
            raise ZeroDivisionError
    assert (plan.run.status, plan.run.would) == ("failed", "deny") and Path("a").exists()
    assert (await harness.runs(tool_name="drop"))[0].would == "deny"


async def test_a_task_is_checked_and_holds_nothing_back(harness):
    @harness.tool(writes="path")
    async def save(path):
        Path(path).touch()

    async with harness.task("Fix", may_change=["a.txt"], verify=[file_exists("done")]) as task:
        await save("a.txt")
        await save("b.txt")
        assert (await task.check()).status == "failed"
    assert (task.run.status, task.run.observed) == ("failed", True)
    assert [run.would for run in await harness.runs(tool_name="save")] == ["deny", None]
    assert Path("a.txt").exists() and Path("b.txt").exists()


async def test_nothing_raises_if_the_store_cannot_be_opened(open_harness, caplog):
    Path("broken.db").write_text("This is no database. " * 20)
    harness = await open_harness(observe=True, store={"url": "broken.db"})
    pay, pay_sync = harness.tool(echo, name="pay"), harness.tool(lambda: 5, name="other")
    assert await pay(n=1) == {"n": 1}
    assert await asyncio.to_thread(pay_sync) == 5
    assert await harness.finish(await harness.begin("pay", {}), result=1) is None
    async with harness.plan("Pay", [pev.step(pay)]) as plan:
        assert await pay() == {}
    async with harness.task("Pay") as task:
        assert await pay() == {}
        assert (await task.check()).status == "skipped"
    assert (plan.run, task.run) == (None, None)
    errors = [record.message for record in caplog.records if record.levelno == logging.ERROR]
    assert errors and all("could not record" in text for text in errors)


async def test_a_call_goes_on_while_the_store_is_locked_and_is_recorded_later(
    open_harness, monkeypatch
):
    monkeypatch.setattr("pev._observe._TICK_SECONDS", 0.02)
    harness = await open_harness(observe=True, store={"url": "own.db"})
    await until(lambda: harness.execute("note", {"n": 0}, echo))
    await run_in(harness, "verified")
    with closing(sqlite3.connect("own.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert await harness.execute("pay", {"n": 1}, echo, risk="high") == {"n": 1}
        assert not await harness.runs(tool_name="pay")
    run = await run_in(harness, "escalated", tool_name="pay")
    assert (run.would, run.outcome.result, run.verification) == ("ask", {"n": 1}, None)


async def test_the_log_and_the_doctor_say_that_nothing_is_enforced(open_harness, caplog, cli):
    await open_harness(observe=True)
    assert "nothing is enforced" in caplog.text
    assert "nothing is enforced" in (await cli("doctor")).stdout


async def test_a_call_that_is_killed_while_observed_needs_a_person_once_enforced(
    open_harness, spawn
):
    await open_harness(observe=True, store={"leaseSeconds": 1})
    agent = spawn("""
        import os, pev
        pev.Harness().tool(lambda: os.kill(os.getpid(), 9), name="charge")()
    """)
    assert await asyncio.to_thread(agent.wait) == -9
    harness = await open_harness(store={"leaseSeconds": 1})
    run = await run_in(harness, "escalated")
    assert (run.observed, run.reason_code) == (True, "owner_died")
    assert (await harness.explain("charge")).outcome == "ask" and (await harness.audit()).ok


async def test_an_earlier_edit_by_an_approver_is_neither_run_nor_recorded(open_harness):
    enforcer = await open_harness(observe=False)
    with pev.context(call_id="c1"):
        request = await enforcer.request("pay", {"n": 9}, risk="high")
        await enforcer.approve(request.id, args={"n": 1})
        observer = await open_harness(observe=True)
        assert await observer.execute("pay", {"n": 9}, echo, risk="high") == {"n": 9}
    run = await last_run(observer)
    assert (run.observed, run.arguments, run.status) == (True, {"n": 9}, "verified")
