"""At most once, whatever happens to the caller, the tool or the store."""

import asyncio
import os
import signal
import sqlite3
import threading
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import anyio
import pytest

import pev
from tests.support import kill, last_run, leased_until, line, run_in, sql, until

AGENT = """
    import asyncio, os, sys, time, pev
    harness = pev.Harness()
    stall, risk, call_id = sys.argv[1:]

    async def pause(where):
        if stall.endswith(where):
            print(where)
            while not os.path.exists("go"):
                time.sleep(0.02) if stall.startswith("block") else await asyncio.sleep(0.02)

    async def slow_check(call):
        await pause("check")
        return True

    @harness.tool(risk=risk, verify=[slow_check])
    async def charge(amount):
        with open("effects", "a") as file:
            file.write("x")
        await pause("tool")
        return "charged"

    async def main():
        with pev.context(session_id="s", call_id=call_id):
            try:
                print(await charge(10))
            except pev.RunError as error:
                print(type(error).__name__)
        await pause("end")

    asyncio.run(main())
"""


def effects():
    return len(Path("effects").read_text()) if Path("effects").exists() else 0


async def charge(harness, call_id, **options):
    def effect(amount):
        with open("effects", "a") as file:
            file.write("x")
        return "charged"

    with pev.context(session_id="s", call_id=call_id):
        return await harness.execute("charge", {"amount": 10}, effect, **options)


async def test_a_process_killed_in_mid_tool_is_escalated_and_never_run_again(open_harness, spawn):
    harness = await open_harness(store={"leaseSeconds": 0.5}, rules=[{"effect": "allow"}])
    agent = spawn(AGENT, "tool", "medium", "c1")
    assert await line(agent) == "tool"
    kill(agent)
    run = await run_in(harness, "escalated")
    assert (run.tool_ran, run.reason_code, run.decision) == ("unknown", "owner_died", "escalate")
    assert (await harness.contract(run.harness_contract_id)).status == "escalated"
    with pytest.raises(pev.Escalated, match="Outcome unknown"):
        await charge(harness, "c1")
    assert (await harness.verify(run.id)).status == "escalated"
    for retry in ("c2", None):
        with pev.context(wait=False), pytest.raises(pev.ApprovalPending) as asked:
            await charge(harness, retry)
        assert run.id in asked.value.run.approval_reason
    assert effects() == 1

    resolved = await harness.resolve(run.id, "verified", by="ops", reason="The bank has it.")
    assert (resolved.status, resolved.reason) == ("verified", "The bank has it.")
    with pytest.raises(pev.AlreadyRan):
        await charge(harness, "c1")
    assert (await charge(harness, "c3"), effects()) == ("charged", 2)


@pytest.mark.parametrize("reaped", [True, False])
async def test_a_retry_under_a_new_id_is_held_even_before_the_lease_lapses(
    open_harness, spawn, reaped
):
    harness = await open_harness(store={"leaseSeconds": 600 if reaped else 2})
    agent = spawn(AGENT, "tool", "medium", "c1")
    assert await line(agent) == "tool"
    kill(agent) if reaped else agent.kill()  # a zombie's pid still looks alive
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending):
        await charge(harness, "c2")
    assert effects() == 1


async def test_a_like_call_goes_ahead_while_its_twin_is_alive(harness, spawn):
    agent = spawn(AGENT, "tool", "medium", "c1")
    assert await line(agent) == "tool"
    assert (await charge(harness, "c2"), effects()) == ("charged", 2)


async def test_retry_safe_starts_a_new_linked_run(harness, spawn):
    agent = spawn(AGENT, "tool", "medium", "c1")
    assert await line(agent) == "tool"
    kill(agent)
    for _ in range(2):
        assert await charge(harness, "c1", retry_safe=True) == "charged"
    second, first = await harness.runs()
    assert (second.previous_run_id, first.status, effects()) == (first.id, "escalated", 2)


async def test_the_outcome_is_on_disk_before_a_slow_check_starts(harness, spawn):
    agent = spawn(AGENT, "check", "medium", "c1")
    assert await line(agent) == "check"
    kill(agent)
    with pytest.raises(pev.Escalated) as caught:
        await charge(harness, "c1")
    assert (caught.value.result, caught.value.run.tool_ran, effects()) == ("charged", "yes", 1)


async def test_the_verdict_is_on_disk_before_the_caller_hears_it(harness, spawn):
    agent = spawn(AGENT, "end", "medium", "c1")
    assert await line(agent) == "charged"
    kill(agent)
    assert (await last_run(harness)).status == "verified"
    assert (await charge(harness, "c1"), effects()) == ("charged", 1)


@pytest.mark.parametrize("call_id", ["c1", ""])
async def test_a_request_outlives_its_killed_caller(harness, spawn, call_id):
    agent = spawn(AGENT, "none", "high", call_id)
    run = await run_in(harness, "awaiting_approval")
    kill(agent)
    await harness.approve(run.id)
    assert effects() == 0
    assert await line(spawn(AGENT, "none", "high", call_id)) == "charged"
    assert [(r.id, r.status) for r in await harness.runs()] == [(run.id, "verified")]
    assert effects() == 1


async def test_a_blocked_event_loop_keeps_its_lease(open_harness, spawn):
    harness = await open_harness(store={"leaseSeconds": 1.5})
    agent = spawn(AGENT, "block tool", "medium", "c1")
    assert await line(agent) == "tool"
    joined = asyncio.create_task(charge(harness, "c1"))
    lease = (await last_run(harness)).lease
    await until(lambda: leased_until(lease) > lease.until_utc + timedelta(seconds=2 * 1.5))
    assert (await last_run(harness)).status == "executing"
    Path("go").touch()
    assert (await line(agent), await joined, effects()) == ("charged", "charged", 1)


@pytest.mark.parametrize("where", ["tool", "check"])
async def test_an_owner_taken_for_dead_still_reports_late(open_harness, spawn, where):
    harness = await open_harness(store={"leaseSeconds": 0.5})
    agent = spawn(AGENT, where, "medium", "c1")
    assert await line(agent) == where
    with closing(sqlite3.connect(".pev/pev.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")  # so that it is not frozen while it holds the write lock
        agent.send_signal(signal.SIGSTOP)
        os.waitpid(agent.pid, os.WUNTRACED)
    run = await run_in(harness, "escalated")
    Path("go").touch()
    agent.send_signal(signal.SIGCONT)
    assert await line(agent) == "charged"
    assert ((await harness.run(run.id)).status, effects()) == ("verified", 1)


@pytest.mark.parametrize(("where", "ran"), [("tool", "unknown"), ("check", "yes")])
async def test_cancel_stops_async_work_in_another_process(harness, spawn, where, ran):
    agent = spawn(AGENT, where, "medium", "c1")
    assert await line(agent) == where
    run = await last_run(harness)
    with pytest.raises(pev.InvalidTransition):
        await harness.verify(run.id)
    await harness.cancel(run.id, by="ops")
    assert await line(agent) == "Cancelled"
    run = await harness.run(run.id)
    assert (run.status, run.tool_ran, run.still_running) == ("cancelled", ran, False)


async def test_processes_that_race_on_one_call_run_it_once(configure, spawn):
    configure()
    agents = [spawn(AGENT, "none", "medium", "c1") for _ in range(4)]
    assert [await line(agent) for agent in agents] == ["charged"] * 4
    assert effects() == 1


@pytest.mark.parametrize(
    ("result", "why"),
    [("x" * 100_000, "too large"), ({"token": "abcd1234"}, "redacted"), ((1, 2), "not JSON")],
    ids=["large", "secret", "tuple"],
)
async def test_a_result_that_is_not_on_record_is_never_faked(harness, result, why):
    with pev.context(call_id="c"):
        assert await harness.execute("tool", {}, lambda: result) is result
        with pytest.raises(pev.AlreadyRan, match=why):
            await harness.execute("tool", {}, pytest.fail)


async def test_a_call_that_raised_is_repeated_only_if_retry_safe(harness):
    with pev.context(call_id="c"):
        with pytest.raises(ZeroDivisionError):
            await harness.execute("tool", {}, lambda: 1 / 0)
        with pytest.raises(pev.AlreadyRan, match="ZeroDivisionError"):
            await harness.execute("tool", {}, pytest.fail)
        assert await harness.execute("tool", {}, lambda: "fine", retry_safe=True) == "fine"


async def test_an_async_tool_that_times_out_is_stopped_and_escalated(harness):
    with pytest.raises(pev.Escalated, match="timed out") as caught:
        await harness.execute("slow", {}, asyncio.Event().wait, timeout=0.05)
    run = caught.value.run
    assert (run.reason_code, run.tool_ran, run.still_running) == ("tool_timeout", "unknown", False)


@pytest.mark.parametrize("how", ["timeout", "sync timeout", "cancel", "caller"])
async def test_a_thread_runs_on_and_its_late_outcome_is_recorded(harness, how):
    started, go = threading.Event(), threading.Event()

    @harness.tool(timeout=0.5 if "timeout" in how else None, retry_safe=True)
    def slow():
        started.set()
        go.wait(60)
        return "late"

    with pev.context(call_id="c"):
        task = asyncio.create_task(asyncio.to_thread(slow) if "sync" in how else slow.aio())
        await until(started.is_set)
        if how == "cancel":
            await harness.cancel((await last_run(harness)).id)
        elif how == "caller":
            task.cancel()
        with pytest.raises(asyncio.CancelledError if how == "caller" else pev.RunError):
            await task
        assert (await last_run(harness)).still_running
        with pytest.raises(pev.RunError, match="may still be running"):
            await slow.aio()
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending):
        await slow.aio()
    go.set()

    async def reported():
        run = (await harness.runs())[-1]
        return run.outcome and run

    run = await until(reported)
    assert (run.outcome.result, run.still_running, run.tool_ran) == ("late", False, "yes")
    assert run.status == ("cancelled" if how == "cancel" else "verified")


@pytest.mark.parametrize("native", [True, False])
async def test_cancelling_a_caller_at_any_moment_leaves_an_honest_ended_run(harness, native):
    ran = set()

    async def passes(call):
        await asyncio.sleep(0.001)
        return True

    @harness.tool(verify=[passes])
    async def tool(n):
        ran.add(n)
        await asyncio.sleep(0.001)

    for n in range(80):
        if native:
            with suppress(TimeoutError):
                await asyncio.wait_for(tool(n), n * 0.0002)
        else:
            with anyio.move_on_after(n * 0.0002):
                await tool(n)
    runs = await harness.runs()
    assert {run.status for run in runs} <= {"verified", "escalated", "cancelled"}
    assert {run.arguments["n"] for run in runs if run.tool_ran != "no"} == ran


async def test_if_the_store_fails_after_the_tool_the_error_says_that_it_ran(harness):
    def tool():
        sql("CREATE TRIGGER jam BEFORE INSERT ON journal BEGIN SELECT RAISE(ABORT, 'jam'); END")
        return "done"

    with pytest.raises(pev.StoreError, match="The tool send ran") as caught:
        await harness.execute("send", {}, tool)
    assert caught.value.tool_ran
    with pytest.raises(pev.StoreError) as caught:
        await harness.execute("send", {}, pytest.fail)
    assert not caught.value.tool_ran
    sql("DROP TRIGGER jam")
    (run,) = await harness.runs()
    assert (run.status, run.outcome.result) == ("escalated", "done")


async def test_only_an_escalated_run_can_be_resolved(harness):
    await harness.execute("tool", {}, lambda: None)
    run = await last_run(harness)
    with pytest.raises(pev.InvalidTransition, match="only an escalated run"):
        await harness.resolve(run.id, "failed", reason="x")
    with pytest.raises(pev.InvalidInput, match="failed, verified"):
        await harness.resolve(run.id, "fine", reason="x")


async def test_two_callers_may_settle_one_leftover_claim(harness, monkeypatch):
    await harness.execute("note", {}, dict)
    async with harness._lifecycle.engine() as engine:
        claims, flush = engine.claims, engine.store.flush

        async def overtaken():
            monkeypatch.setattr(engine.store, "flush", flush)
            await claims.settle_leftovers()

        claim = claims.on((await last_run(harness)).id)
        monkeypatch.setattr(engine.store, "flush", overtaken)
        claims.unsettled.add(claim)
        await claims.settle_leftovers()
        assert not claims.unsettled and (await last_run(harness)).status == "verified"
