"""A clock that jumps, and an event loop that stands still."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import pev
from pev.evidence.store.sqlite.store import SqliteStore
from tests.faults.support import blocking, charge, cli, effects, park, refusal
from tests.support import last_run, line, run_in, runs_in, until

DAY = timedelta(days=1)


@pytest.fixture
def set_clock(monkeypatch):
    """Put the wall clock of every harness in this process so far from the true time."""
    return lambda offset: monkeypatch.setattr(
        SqliteStore, "now", lambda self: datetime.now(UTC) + offset
    )


async def test_a_jump_forward_ends_requests_and_grants_and_a_jump_back_revives_none(
    open_harness, set_clock
):
    harness = await open_harness(store={"leaseSeconds": 0.4})
    approved = await harness.approve((await park(harness, "approved")).id)
    waiting = asyncio.create_task(charge(harness, "waiting", risk="high"))
    assert len(await runs_in(harness, "awaiting_approval", 2)) == 2
    await harness.grant("charge", args={"order": "granted"})
    set_clock(DAY)
    with pytest.raises(pev.Rejected, match="expired"):
        await waiting
    assert "expired" in await refusal("approve", approved.id)
    assert await harness.grants() == []
    set_clock(0 * DAY)
    with pytest.raises(pev.Rejected, match="expired"):
        await charge(harness, "approved", risk="high")
    await park(harness, "granted")
    assert effects() == [] and (await harness.audit()).ok


@pytest.mark.parametrize("jump", [DAY, -DAY], ids=["forward", "back"])
async def test_a_tool_that_runs_through_a_jump_is_run_once_and_verified(
    open_harness, set_clock, jump
):
    agent, operator, go = await open_harness(), await open_harness(), asyncio.Event()
    call = asyncio.create_task(charge(agent, "c", go.wait, timeout=60))
    await run_in(operator, "executing")
    set_clock(jump)
    assert (await cli("runs"))[0] == 0  # after a jump forward, this may take the agent for dead
    go.set()
    assert [await call, await charge(operator, "c")] == ["charged"] * 2
    run = await last_run(operator)
    assert (run.status, run.unresolved, effects()) == ("verified", False, ["c"])
    assert run.outcome.duration_ms >= 0 and (await operator.audit()).ok


STALLS = """
    import asyncio, pev

    async def stall(order):
        print("running")
        await asyncio.Event().wait()

    harness = pev.Harness()
    for_ever = harness.tool(name="charge")(stall)

    async def main():
        await asyncio.gather(for_ever("retried"), for_ever("forgotten"))

    asyncio.run(main())
"""


async def test_after_a_jump_back_the_dead_are_still_found_and_the_living_spared(
    open_harness, set_clock, spawn
):
    harness, neighbour = await open_harness(store={"leaseSeconds": 1}), await open_harness()
    agent, go = spawn(STALLS), asyncio.Event()
    assert [await line(agent), await line(agent)] == ["running"] * 2
    alive = asyncio.create_task(charge(neighbour, "alive", go.wait))
    await until(effects)
    set_clock(-DAY)
    agent.kill()  # and left a zombie, whose pid tells as little as one in another container
    async with asyncio.timeout(20):
        with pev.context(wait=False), pytest.raises(pev.ApprovalPending):
            await charge(harness, "retried")
    async with asyncio.timeout(20):
        await runs_in(harness, "escalated", 2)
    assert [run.arguments["order"] for run in await harness.runs(status="executing")] == ["alive"]
    go.set()
    assert (await alive, effects()) == ("charged", ["alive"])


@pytest.mark.parametrize("whole", ["plan", "session"])
async def test_work_is_undone_in_reverse_though_the_clock_went_back(harness, set_clock, whole):
    undone = []

    @harness.tool(writes=["path"], rollback=lambda call: undone.append(call.args["text"]))
    async def write(path, text):
        Path(path).write_text(text)

    with pev.context(session_id="s"):
        async with harness.plan("Write", [pev.step(write, "a", text) for text in "12"]) as plan:
            await write("a", "1")
            set_clock(-DAY)
            await write("a", "2")
    await (harness.rollback(plan.run.id) if whole == "plan" else harness.rollback_session("s"))
    assert (undone, Path("a").exists()) == (["2", "1"], False)


async def test_a_blocked_loop_holds_no_lock_at_any_point_of_a_call(open_harness):
    agent, other = await open_harness(), await open_harness()
    call = asyncio.create_task(charge(agent, "blocked", writes=lambda _: ["data"]))
    count = 0
    while not call.done():
        count += 1
        assert blocking(charge(agent if count % 2 else other, str(count))) == "charged"
        await asyncio.sleep(0)
    assert (await call, len(effects())) == ("charged", count + 1) and count > 3


@pytest.mark.parametrize("in_time", [True, False])
async def test_an_approval_waits_for_a_blocked_caller_until_it_expires(harness, set_clock, in_time):
    call = asyncio.create_task(charge(harness, "c", risk="high"))
    run = await run_in(harness, "awaiting_approval")
    assert blocking(cli("approve", run.id))[0] == 0
    set_clock(0 * DAY if in_time else DAY)
    (ending,) = await asyncio.gather(call, return_exceptions=True)
    assert ending == "charged" if in_time else ending.run.reason_code == "expired"
    assert effects() == ["c"] * in_time


async def test_a_tool_that_blocks_past_its_timeout_or_a_cancel_is_recorded_as_having_run(harness):
    assert await charge(harness, "late", lambda: time.sleep(0.4), timeout=0.3) == "charged"

    async def cancel():
        await harness.cancel((await last_run(harness)).id)

    with pytest.raises(pev.Cancelled, match="the tool had run") as caught:
        await charge(harness, "cancelled", lambda: blocking(cancel()))
    assert (caught.value.result, caught.value.run.still_running) == ("charged", False)
