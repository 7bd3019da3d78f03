"""Rules and budgets are refused in words, or can judge any call."""

import asyncio

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pev
from tests.fuzz.support import damaged, examples, texts, values

WHO = {"actor": "bot-*", "channel": ["chat"], "sender": "*"}
POLICY = {
    "rules": [
        {"tool": "pay", "args": {"to": {"inIntent": False}}, "effect": "ask", "approvals": 2},
        {"tool": "pay", **WHO, "effect": "ask", "approvers": ["lead-*"]},
        {"paths": ["**/.env", "secrets/"], "effect": "deny"},
        {"tool": "sh", "kinds": ["check", "edit"], "paths": "src/**", "effect": "allow"},
    ],
    "budgets": [
        {"tool": "pay", "sum": "order.amount", "max": 200, "per": "session", "effect": "ask"},
        {"tool": "*", **WHO, "count": "failures", "max": 3, "seconds": 60, "effect": "deny"},
    ],
}
REST = {"executionMode": "plan-execute-verify", "workspace": {"folder": "."}}


async def outcomes(harness, value, text):
    """Nothing is run: the calls are only explained."""
    calls = [
        ("pay", {"to": value, "order": {"amount": value}}, {}),
        ("sh", {"line": f"cp src/a {text}"}, {"command": "line"}),
        ("save", {"path": text}, {"writes": "path"}),
    ]
    who = {"actor_id": "bot-1", "channel_id": "chat", "sender_id": "ann", "session_id": "s"}
    async with harness:
        with pev.context(**who, intent=text):
            return [(await harness.explain(name, args, **how)).outcome for name, args, how in calls]


def test_the_sample_is_good_before_it_is_damaged():
    harness = pev.Harness({"harness": POLICY | REST})
    assert asyncio.run(outcomes(harness, 1, ".env")) == ["ask", "deny", "deny"]


@examples(100)
@example(POLICY, 1, "\ud800")
@given(st.just(POLICY) | damaged(POLICY).filter(lambda found: type(found) is dict), values, texts)
def test_damaged_rules_and_budgets(policy, value, text):
    try:
        harness = pev.Harness({"harness": policy | REST})
    except pev.SettingsError as error:
        assert 0 < len(str(error)) < 1000
    else:
        paying, *_ = asyncio.run(outcomes(harness, value, text))
        assert policy != POLICY or paying in ("ask", "deny")


async def test_broken_unicode_is_refused_in_a_budget_and_harmless_in_a_rule(open_harness):
    with pytest.raises(pev.SettingsError, match=r"budgets\[0\].*not valid Unicode"):
        await open_harness(budgets=[{"tool": "*", "sender": "\udcff", "max": 1, "effect": "deny"}])
    harness = await open_harness(rules=[{"tool": "*", "sender": "\udcff", "effect": "deny"}])
    assert await harness.execute("save", {}, lambda: "saved", risk="medium") == "saved"
    assert (await harness.runs())[0].status == "verified"
