"""Rules, the settings' tools, and the ways in which the gate must fail closed."""

import asyncio
import math
import os
import sqlite3
import threading
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

import pev
from tests.support import last_run


async def fate(harness, name, args, **options):
    try:
        with pev.context(wait=False):
            await harness.execute(name, args, lambda **_: None, **options)
    except pev.ApprovalPending:
        return "ask"
    except pev.Rejected as error:
        return error.run.reason_code
    return "ran"


async def test_the_strictest_rule_wins_in_any_order(open_harness):
    rules = [
        {"tool": "*", "effect": "allow"},
        {"tool": "pay*", "effect": "ask"},
        {"tool": "Pay_All", "effect": "deny", "reason": "Too broad."},
    ]
    for ordered in (rules, rules[::-1]):
        harness = await open_harness(rules=ordered)
        assert await fate(harness, "deploy", {}, risk="high") == "ran"
        assert await fate(harness, "pay_one", {}, read_only=True) == "ask"
        assert await fate(harness, "pay_all", {}, read_only=True) == "denied_by_rule"
        assert (await last_run(harness)).reason == "Too broad."


async def test_allow_waives_approval_by_risk_and_nothing_else(open_harness):
    harness = await open_harness(rules=[{"effect": "allow"}])
    assert await fate(harness, "a", {}, risk="critical") == "ask"
    assert await fate(harness, "b", {}, requires_approval=True) == "ask"
    with pytest.raises(pev.VerificationFailed) as caught:
        await harness.execute("c", {}, lambda: None, risk="high", verify=[lambda call: False])
    (entry,) = await harness.ledger(run_id=caught.value.run.id)
    assert (entry.decided_by, entry.decision_reason) == ("policy", "rules[0] says allow.")


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"amount": 100}, "ran"),
        ('{"amount": 5}', "ran"),
        ({"amount": 100.01}, "ask"),
        ({"amount": "250"}, "ask"),
        ({"amount": Decimal("1e30")}, "ask"),
        ({"amount": math.nan}, "ask"),
        ('{"amount": NaN}', "ask"),
        ({"amount": None}, "ask"),
        ({"amount": "lots"}, "ask"),
        ({"amount": [1, 500]}, "ask"),
        ({"amount": {"value": 500}}, "ask"),
        ('{"amount": 5', "invalid_arguments"),
        ('{"amount": 500, "amount": 5}', "invalid_arguments"),
        ("null", "invalid_arguments"),
        (None, "invalid_arguments"),
        ([500], "invalid_arguments"),
    ],
)
async def test_arguments_that_a_rule_cannot_read_never_pass(open_harness, args, expected):
    rule = {"tool": "pay", "args": {"amount": {"above": 100}}, "effect": "ask"}
    assert await fate(await open_harness(rules=[rule]), "pay", args) == expected


@pytest.mark.parametrize(("amount", "expected"), [(5, "ran"), (500, "ask"), (math.nan, "ask")])
async def test_nan_does_not_slip_past_a_risk_function(harness, amount, expected):
    def risk(call):
        return "high" if call.args["amount"] > 100 else "low"

    assert await fate(harness, "pay", {"amount": amount}, risk=risk) == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("docs/a.md", "ran"),
        (Path("docs/a.md"), "ran"),
        ("docs/../a.md", "ask"),
        (["docs/a.md", "a.md"], "ask"),
        ([], "ask"),
        ("private/key", "denied_by_rule"),
        ("./private//key", "denied_by_rule"),
        ("docs/../private/key", "denied_by_rule"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"writes": "path"}])
async def test_a_path_cannot_be_spelled_around_a_rule(open_harness, path, expected, options):
    harness = await open_harness(
        rules=[
            {"args": {"path": "docs/*"}, "effect": "allow"},
            {"args": {"path": "private/*"}, "effect": "deny"},
        ]
    )
    assert await fate(harness, "write", {"path": path}, risk="high", **options) == expected


async def test_a_declared_path_is_matched_however_it_is_rooted(open_harness, tmp_path):
    rules = [{"args": {"path": glob}, "effect": "deny"} for glob in (f"{tmp_path}/a/*", "./b/*")]
    harness = await open_harness(rules=rules)
    for path in ("a/x", tmp_path / "b/x"):
        assert await fate(harness, "write", {"path": path}, writes="path") == "denied_by_rule"


async def test_rules_read_nested_arguments_and_plain_values(open_harness):
    rules = [
        {"args": {"request.method": "DELETE"}, "effect": "deny"},
        {"args": {"force": True, "count": 3}, "effect": "ask"},
    ]
    harness = await open_harness(rules=rules)
    assert await fate(harness, "t", {"request": [{"method": "DELETE"}]}) == "denied_by_rule"
    assert await fate(harness, "t", {"request": {"method": "GET"}}) == "ran"
    assert await fate(harness, "t", {"force": True, "count": 3.0}) == "ask"
    assert await fate(harness, "t", {"force": False, "count": 3}) == "ran"


async def test_settings_declare_tools_and_only_tighten_what_code_declares(open_harness):
    harness = await open_harness(
        tools={
            "db_*": {"risk": "high", "secret": "dsn"},
            "db_read": {"risk": "low", "goal": "Read {table}", "secret": ["user"]},
            "lax": {"risk": "low", "requiresApproval": False, "readOnly": True},
        }
    )
    assert await fate(harness, "db_drop", {}, risk="low") == "ask"
    assert await fate(harness, "db_read", {"table": "t", "dsn": "dsn1", "user": "user1"}) == "ran"
    run = await last_run(harness)
    assert (run.goal, list(run.arguments.values())) == ("Read t", ["[REDACTED]", "t", "[REDACTED]"])
    assert await fate(harness, "lax", {}, risk="critical") == "ask"
    assert await fate(harness, "lax", {"n": 1}, requires_approval=True) == "ask"


@pytest.mark.parametrize(
    "keys",
    [
        {"rules": [{"tool": "pay", "args": {"amont": "*"}, "effect": "deny"}]},
        {"tools": {"pay": {"secret": ["amont"]}}},
    ],
)
async def test_settings_that_misspell_a_tools_argument_are_refused(open_harness, keys):
    harness = await open_harness(**keys)
    with pytest.raises(pev.SettingsError, match="no argument amont"):
        harness.tool(lambda amount: None, name="pay")


@pytest.mark.parametrize("keyword", ["risk", "writes"])
async def test_a_policy_function_that_raises_hangs_or_babbles_blocks_the_call(
    open_harness, keyword
):
    harness = await open_harness(timeouts={"policySeconds": 0.2})
    never = threading.Event()

    async def hangs(call):
        await asyncio.Event().wait()

    for function in (lambda c: 1 / 0, hangs, lambda c: never.wait(), lambda c: 7, lambda c: None):
        with pytest.raises(pev.Rejected, match="gate") as caught:
            await harness.execute("write", {}, pytest.fail, **{keyword: function})
        run = await harness.run(caught.value.run.id)
        assert (run.status, run.reason_code, run.tool_ran) == ("rejected", "gate_error", "no")
    never.set()


async def test_too_many_checks_are_refused_beforehand_and_none_is_dropped(open_harness):
    harness = await open_harness(planExecuteVerify={"maxVerificationSteps": 2})
    assert await fate(harness, "t", {}, verify=[lambda call: True] * 2) == "ran"
    assert len((await last_run(harness)).verification.checks) == 6
    assert await fate(harness, "t", {}, verify=[lambda call: True] * 3) == "too_many_checks"


@pytest.mark.parametrize("damage", ["garbage", "folder", "foreign"])
async def test_a_store_that_cannot_open_stops_the_call(configure, damage):
    if damage == "foreign":
        with closing(sqlite3.connect("store.db")) as db:
            db.execute("CREATE TABLE theirs (x)")
    elif damage == "folder":
        os.mkdir("store.db")
    else:
        Path("store.db").write_bytes(b"not a database" * 100)
    harness = pev.Harness(configure(store={"url": "store.db"}))
    for _ in range(2):
        with pytest.raises(pev.StoreError, match=r"store\.db") as caught:
            await harness.execute("write", {}, pytest.fail)
        assert not caught.value.tool_ran


async def test_a_store_that_was_deleted_stops_the_call(harness):
    os.remove(".pev/pev.db")
    with pytest.raises(pev.StoreError):
        await harness.execute("write", {}, pytest.fail)
