import json

import pytest

import pev
from tests.server.support import CONTRACTS, GRANTS, LEDGER, RUNS, assert_holds
from tests.support import outside_data, park


async def test_openclaws_contract_comes_back_whole(operator, viewer):
    data = outside_data("openclaw/contract.json").read_bytes()
    created = (await operator.call("POST", CONTRACTS, 201, data=data))["contract"]
    assert_holds(created, json.loads(data))
    assert await viewer.get(f"{CONTRACTS}/{created['id']}") == {"contract": created}
    await operator.call("POST", CONTRACTS, 409, data=data)


async def test_openclaws_entry_comes_back_whole_but_for_the_decider(operator, viewer):
    data = outside_data("openclaw/ledger-entry.json").read_bytes()
    created = (await operator.call("POST", LEDGER, 201, data=data))["entry"]
    sent = json.loads(data)
    assert_holds(created, {**sent, "decidedBy": "ops", "claimedDecidedBy": sent["decidedBy"]})
    assert await viewer.get(f"{LEDGER}/{created['id']}") == {"entry": created}
    await operator.call("POST", LEDGER, 409, data=data)


async def test_only_a_contract_with_no_run_can_be_relabelled(operator, deploy):
    await operator.post(CONTRACTS, {"id": "mine"}, 201)
    reply = await operator.post(f"{CONTRACTS}/mine/status", {"Status": "Approved"})
    assert reply["contract"]["status"] == "approved"
    await operator.post(f"{CONTRACTS}/mine/status", {}, 400)
    run = await park(deploy)
    await operator.post(
        f"{CONTRACTS}/{run.harness_contract_id}/status", {"status": "approved"}, 409
    )


async def test_a_posted_entry_grants_nothing(operator, deploy):
    run = await park(deploy)
    entry = {
        "decision": "approved",
        "toolName": "deploy",
        "scope": "global",
        "runId": run.id,
        "grant": {"tool": "*"},
        "expiresAtUtc": "2999-01-01T00:00:00Z",
    }
    await operator.post(LEDGER, entry, 201)
    assert not (await park(deploy)).approved
    assert await operator.ids(GRANTS) == []


async def test_a_grant_covers_calls_until_it_is_revoked(operator, deploy):
    terms = {"tool": "deploy", "args": {"target": "test-*"}, "sessionId": "s1", "seconds": 60}
    grant = (await operator.post(GRANTS, terms, 201))["entry"]
    assert grant["decidedBy"] == "ops"
    with pev.context(session_id="s1"):
        assert await deploy("test-1") == "deployed test-1"
    await park(deploy, "prod", session_id="s1")
    assert len(await operator.ids(LEDGER, grantId=grant["id"])) == 1

    revoke = f"{LEDGER}/{grant['id']}/revoke"
    revoked = (await operator.post(revoke, {"reason": "done"}))["entry"]
    assert_holds(revoked, {"status": "revoked", "revokedBy": "ops", "revocationReason": "done"})
    await operator.post(revoke, expect=409)
    await park(deploy, "test-2", session_id="s1")
    assert await operator.ids(GRANTS) == []
    assert await operator.ids(GRANTS, live="false") == [grant["id"]]


async def test_a_grant_may_bound_a_number(harness, operator):
    @harness.tool(risk="high")
    async def pay(amount):
        return amount

    await operator.post(GRANTS, {"tool": "pay", "args": {"amount": {"below": 100}}}, 201)
    assert await pay(99) == 99
    await park(pay, 100)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({}, "tool"),
        ({"tool": "deploy", "session": "s1"}, '"sessionId"'),
        ({"tool": "deploy", "args": {"target": None}}, "args.target"),
        ({"tool": "deploy", "args": {"amount": {}}}, "above"),
        ({"tool": "deploy", "seconds": 0}, "expire"),
        ({"tool": "deploy", "seconds": 1e12}, "expire"),
        ({"tool": "\ud800"}, ""),
    ],
)
async def test_a_doubtful_grant_is_refused(operator, terms, cause):
    assert cause in (await operator.post(GRANTS, terms, 400))["error"]


async def test_revoking_an_unused_approval_cancels_its_run(operator, deploy):
    run = await park(deploy)
    await operator.post(f"{RUNS}/{run.id}/approve")
    [approval] = await operator.ids(LEDGER, runId=run.id)
    await operator.post(f"{LEDGER}/{approval}/revoke")
    assert (await operator.get(f"{RUNS}/{run.id}"))["run"]["status"] == "cancelled"
