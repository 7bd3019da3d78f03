"""The database holds an agent's role to a run's quorum."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

import pev
from pev.evidence import Edit, Vote
from tests.approvers.shop import ONE, TWO, declare
from tests.postgres.support import harness_at
from tests.postgres.test_roles import entry, forge, url_of  # noqa: F401
from tests.support import last_run, park, until

RULES = [ONE, TWO, {**ONE, "args": {"order": "VIP"}, "approvers": "cfo-*"}]
SETTINGS = {"rules": RULES, "approvals": {"selfApproval": False}}


@pytest.fixture
async def both(url_of):  # noqa: F811
    async with (
        harness_at(url_of("agent"), **SETTINGS) as agent,
        harness_at(url_of("ops"), audit={"key": "pev.key"}, **SETTINGS) as ops,
    ):
        yield agent, ops


async def test_an_agent_takes_up_an_edit_and_reconciles(both):
    (agent, ops), keys = both, []

    @agent.tool(reconcile=lambda call: len(keys) == 2 and pev.Found(call.args["amount"]))
    async def refund(amount, order="A"):
        keys.append(pev.current().idempotency_key)
        raise pev.OutcomeUnknown("No reply.")

    request = await park(refund, 900)
    with pytest.raises(pev.Forbidden):
        await agent.approve(request.id, by="ann")
    with pytest.raises(pev.Forbidden):
        await agent.approve(request.id, by="ann", args={"amount": 50})
    assert await ops.runs() == [request]

    await ops.approve(request.id, by="ann", args={"amount": 50})
    for _ in range(2):
        with pytest.raises(pev.Escalated):
            await refund(900)

    assert (await refund(900), len(set(keys))) == (50, 1)
    assert (await ops.audit()).problems == []


async def test_an_agent_uses_a_plan_and_a_grant_that_meet_the_quorum(both):
    agent, ops = both
    refund, paid = declare(agent)

    async def run_plan():
        async with agent.plan("One", [pev.step(refund, "A", 900)]):
            await refund("A", 900)

    for name in ("ann", "bob"):
        await ops.approve((await park(run_plan)).id, by=name)
    await run_plan()
    await ops.grant("refund", by="CFO-1")
    await refund("VIP", 5)

    assert len(paid) == 2


async def test_an_agent_cannot_get_round_a_quorum(both, forge):  # noqa: F811
    agent, ops = both
    refund, _ = declare(agent)
    run = await ops.approve((await park(refund, "A", 900)).id, by="ann")
    vote = Vote(by="bob", at_utc=run.updated_at_utc)
    edit = Edit(run_id=run.id, by="ann", after={"amount": 1})
    new = replace(run, id="pev_new", revision=0, votes=[], call_key="other")

    for fields in ({"quorum": None}, {"votes": [*run.votes, vote]}, {"edit": edit}):
        assert "change a quorum, a vote or an edit" in await forge(replace(run, **fields))
    assert "approve a run" in await forge(replace(run, approved=True, status="executing"))
    assert "that event" in await forge(run, kind="voted")
    assert (await forge(replace(new, votes=[vote]))).endswith("vote")
    assert "change a call's arguments" in await forge(replace(new, edit=edit))

    for maker, order, amount in (("ann", "VIP", 5), ("sam", "A", 200)):
        grant = await ops.grant("refund", by=maker)
        with pev.context(actor_id="sam"):
            await park(refund, order, amount)
        run = replace(await last_run(ops), approved=True, status="executing")
        use = entry(run, "approval_grant_consumed", grant_id=grant.id, decided_by=maker)
        assert "without its quorum" in await forge(run, use)
        await ops.revoke(grant.id)


async def test_an_edit_a_pause_reconciling_and_prune_keep_one_budget(url_of):  # noqa: F811
    budget = {"tool": "refund", "sum": "amount", "max": 300, "effect": "ask"}
    settings, keys = {**SETTINGS, "budgets": [budget]}, []
    async with (
        harness_at(url_of("agent"), **settings) as agent,
        harness_at(url_of("ops"), audit={"key": "pev.key"}, **settings) as ops,
    ):

        @agent.tool(reconcile=lambda call: len(keys) == 2 and pev.Found(str(call.args["amount"])))
        async def refund(amount, order="A"):
            keys.append(pev.current().idempotency_key)
            raise pev.OutcomeUnknown("No reply.")

        async def approve(request):
            for name in ("ann", "bob"):
                await ops.approve(request.id, by=name)

        async def used():
            return sum(use.used for use in (await ops.budgets())[0].uses)

        asked = Decimal(200)
        with pev.context(call_id="c1", wait=False):
            request = await park(refund, asked)
            await approve(await ops.approve(request.id, by="ann", args={"amount": "600.50"}))
            pause = await ops.pause(tool="refund")
            with pytest.raises(pev.Rejected, match="paused"):
                await refund(asked)
            await ops.resume(pause.id)

            for total in (0, Decimal("600.50")):  # it did not happen, and then it did
                await approve(await park(refund, asked))
                with pytest.raises(pev.Escalated) as error:
                    await refund(asked)
                assert await used() == Decimal("600.50")
                await agent.verify(error.value.run.id)
                assert await used() == total
            assert (await refund(asked), len(set(keys))) == ("600.50", 1)

        assert (await ops.prune(older_than=timedelta(0))).runs
        assert (await used(), (await ops.audit()).problems) == (Decimal("600.50"), [])


# Stops an agent's commit among its guards, for as long as the test holds the lock.
SLOW_GUARD = """
CREATE OR REPLACE FUNCTION guard_task(change jsonb) RETURNS void LANGUAGE sql
AS 'SELECT pg_advisory_xact_lock_shared(7)'
"""


async def test_a_vote_during_an_agents_commit_is_not_taken_for_forgery(both, db):
    agent, ops = both
    refund, paid = declare(agent)
    request = await park(refund, "A", 900, call_id="c")
    await db.execute(SLOW_GUARD)
    await db.execute("SELECT pg_advisory_lock(7)")

    async def blocked_by(pid):
        return await db.fetchval(
            "SELECT pid FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))", pid
        )

    async def is_done_or_waiting(task, pid):
        return task.done() or await blocked_by(pid)

    with pev.context(call_id="c"):
        call = asyncio.create_task(refund("A", 900))
    committing = await until(lambda: blocked_by(db.get_server_pid()))
    vote = asyncio.create_task(ops.approve(request.id, by="ann"))
    await until(lambda: is_done_or_waiting(vote, committing))
    await db.execute("SELECT pg_advisory_unlock(7)")
    await vote
    await ops.approve(request.id, by="bob")
    await call

    assert len(paid) == 1
