import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import pev
from pev._run import pending
from tests.core.test_policy import fate
from tests.support import last_run, run_in, statuses


async def test_a_grant_covers_like_calls_of_its_session_and_each_use_names_it(harness):
    grant = await harness.grant("write_*", args={"path": "docs/*"}, session_id="s", by="ops")
    assert (grant.scope, await harness.grants()) == ("session", [grant])
    with pev.context(session_id="s"):
        for path in ("docs/a", "docs/b"):
            assert await fate(harness, "write_file", {"path": path}, risk="high") == "ran"
        run = await last_run(harness)
        for name, path in (("write_file", "a"), ("write_file", "docs/../a"), ("rm", "docs/a")):
            assert await fate(harness, name, {"path": path}, risk="high") == "ask"
    assert await fate(harness, "write_file", {"path": "docs/a"}, risk="high") == "ask"
    assert (run.approved, run.decided_by, statuses(run)["approval"]) == (True, "ops", "passed")
    uses = await harness.ledger(grant_id=grant.id)
    assert [use.source for use in uses] == ["approval_grant_consumed"] * 2


async def test_what_no_grant_covers(open_harness):
    harness = await open_harness(rules=[{"tool": "banned", "effect": "deny"}])
    with pytest.raises(pev.Escalated):
        await harness.execute("lost", {}, asyncio.Event().wait, timeout=0.01)
    await harness.grant("*", actor_id="agent")
    with pev.context(actor_id="agent"):
        assert await fate(harness, "fine", {}, requires_approval=True) == "ran"
        assert await fate(harness, "grave", {}, risk="critical") == "ask"
        assert await fate(harness, "banned", {}) == "denied_by_rule"
        assert [await fate(harness, "lost", {}) for _ in range(2)] == ["ask", "ask"]
    with pev.context(actor_id="other"):
        assert await fate(harness, "fine", {}, requires_approval=True) == "ask"


async def test_a_grant_expires_and_can_be_revoked(open_harness):
    ahead = timedelta(0)
    harness = await open_harness(clock=lambda: datetime.now(UTC) + ahead)
    brief = await harness.grant("a", seconds=60)
    revoked = await harness.revoke((await harness.grant("b")).id, by="ops", reason="Enough.")
    ahead = timedelta(seconds=61)
    assert [await fate(harness, name, {}, risk="high") for name in "ab"] == ["ask", "ask"]
    assert await harness.grants() == []
    assert [entry.status for entry in await harness.grants(live=False)] == ["revoked", "expired"]
    for entry in (brief, revoked):
        with pytest.raises(pev.InvalidTransition, match="already"):
            await harness.revoke(entry.id)


async def test_a_revocation_wins_over_a_call_that_has_just_read_the_grant(harness, monkeypatch):
    await harness.grant("tool")
    find = pending.covering_grant

    async def find_then_revoke(store, request):
        if grant := await find(store, request):
            await harness.revoke(grant.id)
        return grant

    monkeypatch.setattr(pending, "covering_grant", find_then_revoke)
    assert await fate(harness, "tool", {}, risk="high") == "ask"


async def test_a_new_grant_lets_a_waiting_call_go(harness, open_harness):
    task = asyncio.create_task(harness.execute("tool", {}, lambda: "ran", risk="high"))
    await run_in(harness, "awaiting_approval")
    await (await open_harness()).grant("tool")
    assert await task == "ran"


@pytest.mark.parametrize(
    "terms",
    [
        {"seconds": 0},
        {"seconds": float("inf")},
        {"seconds": 10**9},
        {"session_id": ""},
        {"args": {"n": {"abov": 1}}},
        {"args": {"password": "hunter22"}},
    ],
)
async def test_bad_terms_are_refused(harness, terms):
    with pytest.raises(pev.InvalidInput):
        await harness.grant("tool", **terms)


async def test_an_entry_made_by_hand_grants_nothing(harness):
    assert await fate(harness, "tool", {}, risk="high") == "ask"
    run = await last_run(harness)
    forged = {
        "decision": "approved",
        "source": "tool_approval",
        "runId": run.id,
        "argumentDigest": run.argument_digest,
        "decidedBy": "someone else",
        "expiresAtUtc": "2999-01-01",
        "grant": {"tool": "*"},
    }
    entry = await harness.create_ledger_entry(forged, by="ops")
    assert (entry.decided_by, entry.claimed_decided_by) == ("ops", "someone else")
    assert await fate(harness, "tool", {}, risk="high") == "ask"


async def test_revoking_an_unused_approval_cancels_its_run(harness):
    await fate(harness, "tool", {}, risk="high")
    await harness.approve((await last_run(harness)).id)
    assert (await harness.revoke((await harness.ledger())[0].id)).status == "revoked"
    with pytest.raises(pev.Cancelled):
        await harness.execute("tool", {}, pytest.fail, risk="high")
