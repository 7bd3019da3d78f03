"""What the server drops from a posted record, and what it fills in."""

import pytest

from tests.server.support import BUNDLES
from tests.support import outside_data

CONTRACTS, LEDGER = "/admin/harness/contracts", "/admin/governance/ledger"


def dropped(path, nearest):
    return f'{path}: Unknown key, dropped. The nearest valid one is "{nearest}".'


async def test_the_reply_names_each_dropped_key_and_the_nearest_valid_one(operator):
    bundle = {"id": "b", "sessionId": "s", "reviews": [{}], "items": [{}, {"titel": "t"}]}
    expected = [
        dropped("sessionId", "sourceSessionId"),
        dropped("reviews", "humanReviews"),
        dropped("items[1].titel", "title"),
    ]
    reply = await operator.post(BUNDLES, bundle, 201)
    assert reply["warnings"] == expected
    assert reply["message"] == " ".join(["Bundle created.", *expected])

    for path, key, nearest in [
        (f"{BUNDLES}/b/items", "tool", "toolName"),
        (f"{BUNDLES}/b/checks", "exit_code", "exitCode"),
        (f"{BUNDLES}/b/reviews", "note", "notes"),
        (CONTRACTS, "actions", "plannedActions"),
        (LEDGER, "sourceSessionId", "sessionId"),
    ]:
        reply = await operator.post(path, {key: "x"}, 201 if path in (CONTRACTS, LEDGER) else 200)
        assert reply["warnings"] == [dropped(key, nearest)]


async def test_a_key_that_only_pev_may_set_is_named(operator):
    contract = {"runId": "pev_1", "verificationPlan": [{"check": {"check": "file_exists"}}]}
    warnings = (await operator.post(CONTRACTS, contract, 201))["warnings"]
    assert [text.partition(":")[0] for text in warnings] == ["runId", "verificationPlan[].check"]


async def test_a_flood_of_unknown_keys_is_counted(operator):
    reply = await operator.post(BUNDLES, {f"key{n}": 1 for n in range(5000)}, 201)
    assert reply["warnings"][100:] == ["4,900 more unknown keys were dropped."]


@pytest.mark.parametrize(
    ("path", "name"), [(BUNDLES, "bundle"), (CONTRACTS, "contract"), (LEDGER, "ledger-entry")]
)
async def test_openclaws_own_records_lose_nothing(operator, path, name):
    data = outside_data(f"openclaw/{name}.json").read_bytes()
    assert (await operator.call("POST", path, 201, data=data))["warnings"] == []


async def test_a_dropped_key_is_logged_for_a_caller_in_python(harness, caplog):
    await harness.create_bundle({"reviews": [{}]})
    assert dropped("reviews", "humanReviews") in caplog.text


async def test_a_contract_without_a_risk_gets_that_of_its_parts(operator):
    file, database = {"kind": "file"}, {"kind": "Database"}
    for contract, risk in [
        ({}, "low"),
        ({"writeSet": [file]}, "medium"),
        ({"toolsRequired": [{"toolName": "run_shell"}]}, "high"),
        ({"riskLevel": "low", "plannedActions": [{"riskLevel": "critical"}]}, "low"),
        ({"riskLevel": None, "plannedActions": [{}, {"riskLevel": "critical"}]}, "critical"),
        ({"riskLevel": "", "plannedActions": [{"requiresApproval": True}]}, "medium"),
        ({"plannedActions": [{"riskLevel": "low", "toolName": "deploy"}]}, "low"),
        ({"plannedActions": [{"actionType": "write", "writeSet": [file]}]}, "medium"),
        ({"plannedActions": [{"actionType": "write", "writeSet": [file, database]}]}, "high"),
        ({"plannedActions": [{"actionType": "Delete"}]}, "high"),
    ]:
        reply = await operator.post(CONTRACTS, contract, 201)
        assert reply["contract"]["riskLevel"] == risk, contract
