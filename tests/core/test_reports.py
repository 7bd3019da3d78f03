import asyncio
import json
import os
from contextlib import aclosing, suppress
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

import pev
from tests.core.test_policy import fate
from tests.support import last_run, run_in


async def test_the_export_is_in_order_and_has_extras_only_on_request(harness):
    with pev.context(session_id="s"):
        for n in range(120):
            await harness.execute("add", {"n": n}, lambda n: n + 1)
        await fate(harness, "rm", {}, risk="high")
    await harness.reject((await last_run(harness)).id, reason="no")
    await harness.execute("other", {}, lambda: None)
    await harness.create_bundle({"sourceSessionId": "s"})
    plain = [line async for line in harness.export(session_id="s")]
    assert [line["type"] for line in plain] == ["tool_call", "tool_result"] * 121
    assert [line["turnIndex"] for line in plain[::2]] == list(range(121))
    assert (plain[2]["arguments"], plain[3]["result"]) == ('{"n":1}', "2")
    assert (plain[-1]["resultStatus"], plain[-1]["failureMessage"]) == ("blocked", "no")
    full = harness.export(session_id="s", include_evidence=True, include_governance=True)
    extras = [line["type"] async for line in full][len(plain) :]
    assert extras == ["evidence_bundle"] * 122 + ["governance_ledger_entry"]
    assert [line async for line in harness.export(to_utc="2020-01-01")] == []


async def test_an_anonymous_export_names_nobody_but_keeps_sessions_together(harness):
    who = {
        "session_id": "sess-42",
        "actor_id": "bot-7",
        "channel_id": "room-9",
        "sender_id": "u-123",
    }
    text = "for u-123, a.b@mail.example, +44 20 7946 0000, 203.0.113.9, /home/someone/x"
    with pev.context(**who):
        await fate(harness, "mail", {"text": text}, risk="high")
        await harness.approve((await last_run(harness)).id, by="night-shift")
        await harness.execute("mail", {"text": text}, lambda text: text, risk="high")
    export = harness.export(anonymize=True, include_evidence=True, include_governance=True)
    lines = [line async for line in export]
    private = [*who.values(), "night-shift", "mail.example", "7946", "203.0.113.9", "someone"]
    assert [word for word in private if word in json.dumps(lines)] == []
    assert len({(line["sessionId"], line["anonymized"]) for line in lines}) == 1 < len(lines)


async def test_the_overview_counts_what_happened(harness):
    for passes in (True, False, False):
        with suppress(pev.VerificationFailed):
            await harness.execute("flaky", {}, lambda: None, verify=[lambda c, ok=passes: ok])
    for n in range(2):
        await fate(harness, "risky", {"n": n}, risk="high")
    await harness.reject((await last_run(harness)).id)
    overview = await harness.overview()
    assert (len(overview.spans), overview.pending) == (24, 1)
    assert sum(span.counts.get("failed", 0) for span in overview.spans) == 2
    assert [(t.tool_name, t.failed, t.total) for t in overview.failing_tools] == [("flaky", 2, 3)]
    assert overview.approval_waits.count == sum(b.count for b in overview.approval_waits.bands) == 1


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Katmandu"])
async def test_the_overviews_days_are_the_zones_own_across_a_change_of_clocks(configure, zone):
    midnight = datetime(2026, 3, 9, tzinfo=ZoneInfo(zone)).astimezone(UTC)
    now = midnight - timedelta(seconds=1)
    async with pev.Harness(configure(), clock=lambda: now) as harness:
        await harness.execute("before", {}, dict)
        now = midnight
        await harness.execute("after", {}, dict)
        spans = (await harness.overview(720, time_zone=zone)).spans
        with pytest.raises(pev.InvalidInput, match="IANA"):
            await harness.overview(time_zone="../nowhere")
    assert {span.start_utc.astimezone(ZoneInfo(zone)).time() for span in spans} == {time(0)}
    assert [span.counts for span in spans[-3:]] == [{}, {"verified": 1}, {"verified": 1}]


async def test_runs_are_found_by_actor_and_by_flag(harness):
    with pev.context(actor_id="ann"):
        await fate(harness, "risky", {}, risk="high")
    await harness.execute("checked", {}, dict, verify=[lambda call: True])
    for filters, names in [
        ({"actor_id": "ann"}, ["risky"]),
        ({"asked": True}, ["risky"]),
        ({"effect_checked": True}, ["checked"]),
        ({"asked": True, "effect_checked": True}, []),
    ]:
        assert [run.tool_name for run in await harness.runs(**filters)] == names
    with pytest.raises(pev.InvalidInput, match="leave it out"):
        await harness.runs(asked=False)


async def test_explain_names_the_setting_that_decides_and_records_nothing(open_harness):
    harness = await open_harness(
        tools={"look": {"readOnly": True}, "ship*": {"risk": "high"}},
        rules=[
            {"tool": "ship_docs", "effect": "allow"},
            {"args": {"to": "prod"}, "tool": "ship*", "effect": "deny"},
        ],
    )
    grant = await harness.grant("ship_test")
    for name, args, expected in [
        ("look", {}, ("ungoverned", "contractRequiredFor")),
        ("other", {}, ("run", "requireApprovalForRisk")),
        ("ship", {}, ("ask", "requireApprovalForRisk")),
        ("ship_docs", {}, ("run", "rules[0]")),
        ("ship_docs", {"to": "prod"}, ("deny", "rules[1]")),
        ("ship_test", {}, ("run", f"grant {grant.id}")),
    ]:
        found = await harness.explain(name, args)
        assert (found.outcome, found.decided_by) == expected
    assert await harness.runs() == []
    assert (await pev.Harness({}).explain("ship")).decided_by == "executionMode"


async def test_diagnose_finds_an_open_file_and_a_broken_store(harness, configure):
    assert {check.status for check in await harness.diagnose()} == {"passed"}
    os.chmod(".pev/pev.db", 0o666)
    assert "chmod 600" in (await harness.diagnose())[-1].summary
    broken = await pev.Harness(configure(store={"url": "pev.json"})).diagnose()
    assert [check.id for check in broken if check.status == "failed"] == ["store"]


async def test_follow_sees_other_harnesses_and_resumes(harness, open_harness):
    other = await open_harness()
    await other.create_bundle({"id": "first"})
    async with aclosing(harness.follow(after=0)) as events:
        assert (await anext(events)).event.subject == "first"
        await other.create_bundle({"id": "second"})
        assert (await anext(events)).event.subject == "second"


async def test_a_caller_is_waiting_parked_or_gone(harness, spawn):
    agent = spawn(
        "import asyncio, pev; asyncio.run(pev.Harness().execute('t', {}, print, risk='high'))"
    )
    run = await run_in(harness, "awaiting_approval")
    assert await harness.caller_state(run) == "waiting"
    agent.kill()
    await asyncio.to_thread(agent.wait)
    assert await harness.caller_state(run) == "gone"
    await fate(harness, "other", {}, risk="high")
    assert await harness.caller_state(await last_run(harness)) == "parked"
    assert harness.actions(run) == ["approve", "reject", "cancel"]


async def test_ids_may_be_abbreviated(harness):
    await harness.execute("tool", {}, lambda: None)
    run = await last_run(harness)
    assert await harness.expand_id(run.id[:10]) == await harness.expand_id(run.id[4:10]) == run.id
    for id in ("gov_abcd1", "gov_abcd2"):
        await harness.create_ledger_entry({"id": id})
    for prefix in ("gov_abcd", "pev_", ""):
        with pytest.raises(pev.InvalidInput):
            await harness.expand_id(prefix)
    with pytest.raises(pev.NotFound):
        await harness.expand_id("%%%%")


async def test_only_a_contract_without_a_run_can_be_relabelled(harness):
    contract = await harness.create_contract({"goal": "Docs", "tags": ["t"]})
    assert (await harness.set_contract_status(contract.id, "Verified")).completed_at_utc
    assert [found.id for found in await harness.contracts(tag="t", status="verified")] == [
        contract.id
    ]
    await harness.execute("tool", {}, lambda: None)
    with pytest.raises(pev.InvalidTransition):
        await harness.set_contract_status((await last_run(harness)).harness_contract_id, "failed")
