"""Budgets, pauses and the uses of grants, under the agent's role and across a copy."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

import pev
from pev.evidence import Event, Pause
from pev.evidence.store import Forbidden
from pev.evidence.store.tables import total_row
from pev.evidence.totals import TotalChange
from tests.postgres.support import harness_at
from tests.postgres.test_roles import agent, entry, forge, ops, url_of  # noqa: F401
from tests.proofs.support import Story
from tests.support import last_run

# ruff: noqa: F811

BUDGETS = [{"tool": "refund", "sum": "amount", "max": 200, "per": "session", "seconds": 3600}]


async def refund(harness, amount):
    with pev.context(session_id="s"):
        return await harness.execute("refund", {"amount": amount}, dict)


async def test_an_agent_spends_its_budget_and_frees_nothing_early(url_of, ops, forge):
    async with harness_at(url_of("agent"), budgets=BUDGETS) as agent:
        await refund(agent, 150)
        spent, other = await last_run(ops), await Story(agent).ask({})
        (charge,) = spent.charges

        def changing(action, subject, later=0, **fields):
            now = charge.counted_at_utc + timedelta(seconds=later)
            change = TotalChange(action, charge.key, charge.counted_at_utc, **fields)
            row = total_row(change, Event(kind="", subject=subject.id, at_utc=now))
            return {"kind": "attached", "edit": lambda change: change.update(totals=[row])}

        assert "another run" in await forge(other, **changing("remove", spent))
        assert "before its time" in await forge(other, **changing("check", other, later=3601))
        assert "amount" in await forge(other, **changing("add", other, amount=Decimal(-150)))
        assert "what a verified call" in await forge(spent, **changing("remove", spent))
        with pytest.raises(pev.Rejected, match="150 is used"):
            await refund(agent, 51)


async def test_an_agent_neither_pauses_nor_resumes_nor_ignores_a_pause(agent, ops, forge):
    run = await ops.approve((await Story(agent).ask({})).id)
    pause = await ops.pause(tool="P?y")
    for attempt in (agent.pause(), agent.resume(pause.id), agent.revoke(pause.id)):
        with pytest.raises(Forbidden):
            await attempt
    hidden = entry(run, "harness_contract", decided_by="policy", pause=Pause())
    assert "pause calls" in await forge(run, hidden, kind="attached")
    assert "is paused" in await forge(replace(run, status="executing"))
    with pytest.raises(pev.Rejected, match="paused"):
        await agent.execute("pay", {"n": 1}, pytest.fail)
    await ops.resume(pause.id)
    assert await forge(replace(run, status="executing")) == "committed"


async def test_the_database_itself_counts_the_uses_of_a_grant(agent, ops, forge):
    grant = await ops.grant("pay", max_uses=2, by="ops")
    await asyncio.gather(*(Story(agent).ask({"n": n}) for n in range(6)))
    assert len(await ops.ledger(grant_id=grant.id)) == 2
    run = (await ops.runs(status="awaiting_approval"))[0]
    use = entry(run, "approval_grant_consumed", grant_id=grant.id)
    started = replace(run, approved=True, status="executing")
    assert (await forge(started, use)).startswith("23505")
    assert await agent.grants() == []


async def test_a_copy_keeps_what_is_used_and_paused(store_url):
    async with harness_at("old.db", budgets=BUDGETS) as old:
        await refund(old, 150.25)
        await old.pause(tool="mail")
        await old.copy_store(store_url)
    async with harness_at(store_url, budgets=BUDGETS) as new:
        with pytest.raises(pev.Rejected, match=r"150\.25 is used.*room again"):
            await refund(new, 50)
        with pytest.raises(pev.Rejected, match="paused"):
            await new.execute("mail", {}, pytest.fail)
        assert (await new.audit()).ok
