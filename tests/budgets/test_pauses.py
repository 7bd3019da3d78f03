import asyncio
import json

import pytest

import pev
from tests.budgets.conftest import ending
from tests.support import cli, run_in, runs_in

HIGH = {"refund": {"risk": "high"}}


@pytest.mark.parametrize(
    "terms, paused",
    [
        ({}, [True, True, True]),
        ({"tool": "REF?n*"}, [True, True, True]),
        ({"tool": "ref_nd"}, [False, False, False]),
        ({"tool": "ref%"}, [False, False, False]),
        ({"session_id": "s"}, [True, False, False]),
        ({"actor_id": "ann"}, [True, True, False]),
        ({"tool": "refund", "session_id": "t", "actor_id": "ann"}, [False, True, False]),
    ],
)
async def test_a_pause_holds_at_once_in_another_harness(open_shop, open_harness, terms, paused):
    shop, operator = await open_shop(), await open_harness()
    callers = [{"session_id": session, "actor_id": "ann"} for session in "st"] + [{}]
    pause = await operator.pause(**terms, by="bob")
    found = [ending(await shop.call(1, call_id="c", **who)) for who in callers]
    assert found == ["paused" if one else "ran" for one in paused]
    await operator.resume(pause.id, by="eve")
    assert [await shop.call(1, call_id="c", **who) for who in callers] == ["ran"] * 3
    assert len(shop.paid) == 3 and (await operator.audit()).ok


async def test_no_approval_gets_a_call_past_a_pause(open_shop):
    shop = await open_shop({"max": 9}, tools=HIGH)
    harness = shop.harness
    await harness.approve((await shop.call(1)).run.id)
    waiting = asyncio.ensure_future(shop.call(2, wait=True))
    await runs_in(harness, "awaiting_approval", 2)
    pause = await harness.pause(tool="refund", by="bob", reason="The bank is down.")
    refusal = await shop.call(1)
    assert isinstance(refusal, pev.Rejected) and refusal.run.reason_code == "paused"
    assert f"bob paused such calls ({pause.id}): The bank is down." in str(refusal)
    assert await shop.endings(3) == ["paused"]
    request = await run_in(harness, "awaiting_approval")
    assert (await harness.detail(request.id)).pause == pause
    await harness.approve(request.id)
    assert ending(await waiting) == "paused"
    await harness.grant("refund")
    assert await shop.endings(4) == ["paused"]
    assert (await harness.explain("refund", {})).decided_by == f"pause {pause.id}"
    assert shop.paid == [] and await shop.used() == {None: "0"}


async def test_a_pause_stops_neither_a_running_tool_nor_a_replay(open_shop):
    shop = await open_shop()
    assert await shop.call(1, call_id="c") == "ran"
    ticket = await shop.harness.begin("refund", {"amount": 2})
    await shop.harness.pause()
    assert await shop.call(1, call_id="c") == "ran" and shop.paid == [1]
    assert (await shop.harness.finish(ticket, result="Refunded.")).status == "verified"


async def test_pauses_are_in_the_ledger_and_cannot_be_posted(open_shop):
    shop = await open_shop()
    harness = shop.harness
    posted = await harness.create_ledger_entry({"actionType": "pause", "pause": {"tool": "*"}})
    assert posted.pause is None and await shop.call() == "ran"
    first, second = await harness.pause(by="ann"), await harness.pause(tool="refund")
    ended = await harness.resume(first.id, by="bob", reason="Mended.")
    assert (ended.decided_by, ended.revoked_by, ended.status) == ("ann", "bob", "revoked")
    assert await harness.pauses() == [second] and await shop.endings(1) == ["paused"]
    assert len(await harness.pauses(live=False)) == 2
    with pytest.raises(pev.InvalidTransition):
        await harness.resume(first.id)
    with pytest.raises(pev.InvalidInput, match="not a pause"):
        await harness.resume(posted.id)
    for terms in ({"tool": "a|b"}, {"tool": "[ab]"}, {"session_id": ""}, {"actor_id": 7}):
        with pytest.raises(pev.InvalidInput, match=next(iter(terms))):
            await harness.pause(**terms)


async def test_the_commands(open_shop):
    shop = await open_shop({"sum": "amount", "max": 200, "per": "session", "effect": "ask"})
    assert "Nothing is used" in (await cli("budgets")).stdout
    await shop.call(150.5, session_id="s\x1b[2J")
    assert "no run yet" in (await cli("pause", "--session", "typo")).stderr
    made = await cli("pause", "--tool", "refund", "--reason", "Fraud", "--json")
    id = json.loads(made.stdout)["entry"]["id"]
    assert made.stderr == "" and await shop.endings(1) == ["paused"]
    assert "refund for everyone: Fraud" in (await cli("pauses")).stdout
    assert "Some calls are paused" in (await cli("doctor")).stdout
    assert "Other pauses" in (await cli("resume", id[:10])).stdout
    request = (await shop.call(100, session_id="s\x1b[2J")).run
    listed = (await cli("budgets")).stdout
    assert "150.5 of 200" in listed and "\x1b" not in listed
    assert "150.5 is used" in " ".join((await cli("show", request.id)).stdout.split())
    await cli("grants", "create", "mail", "--max-uses", "2")
    assert "2 uses" in (await cli("grants")).stdout
    assert "--max-uses" in (await cli("grants", "create", "x", "--max-uses", "0", status=2)).stderr


async def test_no_start_is_committed_after_a_pause(open_harness):
    agent, operator = await open_harness(), await open_harness()

    async def caller(name):
        with pytest.raises(pev.Rejected):
            while True:
                await agent.execute("work", {"name": name}, dict)

    callers = asyncio.gather(*map(caller, range(16)))
    await run_in(operator, "verified")
    pause = await operator.pause()
    await callers
    (paused,) = await operator.journal(subject=pause.id)
    later = [entry.event.kind for entry in await operator.journal(after=paused.seq)]
    assert "started" not in later and later.count("rejected") == 16


async def test_a_plan_that_a_pause_stops_goes_on_after_it(open_shop):
    shop = await open_shop(planExecuteVerify={"autoRollbackOnFailedVerification": True})
    pauses = []

    async def follow_plan():
        with pev.context(call_id="p"):
            async with shop.harness.plan(
                "Refund", [pev.step(shop.refund, n) for n in (1, 2)]
            ) as plan:
                await shop.refund(1)
                pauses[:] = pauses or [await shop.harness.pause(tool="refund")]
                await shop.refund(2)
        return plan.run.status

    for _ in range(2):
        with pytest.raises(pev.Rejected, match="paused"):
            await follow_plan()
    await shop.harness.resume(pauses[0].id)
    assert await follow_plan() == "verified" and shop.paid == [1, 2]
