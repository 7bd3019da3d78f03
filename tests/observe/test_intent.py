import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pev
from pev._policy.intent import in_intent
from pev.evidence import limits
from pev.terminal import describe_request
from tests.support import last_run, stored_bytes

RULE = {"tool": "mail", "args": {"to": {"inIntent": False}}, "effect": "ask"}


@pytest.mark.parametrize(
    ("value", "intent"),
    [
        ("ann@x.example", "Mail it to <Ann@X.example>."),
        ("ann@x.example", "to:bob@x.example,ann@x.example; thanks"),
        ("ann@x.example", "请发给ann@x.example谢谢"),
        ("ann@x.example", "Not joann@x.example but ann@x.example"),
        ("http://www.x.example/", "Post it on www.x.example."),
        ("x.example/a", "Read https://x.example/a/"),
        ("Ann", "Answer Ann's message"),
        ("general", "Post in #general"),
        ("New York", "Fly to new york!"),
        ("/etc/hosts", "Edit `/etc/hosts`"),
        (1200.0, "Send $1,200."),
        (Decimal("9.5"), "Send 9.50 euros"),
        (["a", {"name": "b"}], "a or b"),
    ],
)
def test_a_value_that_the_user_named(value, intent):
    assert set(in_intent(value, intent)) == {True}


@pytest.mark.parametrize(
    ("value", "intent"),
    [
        ("ann@x.example", "Mail joann@x.example"),
        ("ann@x.example", "Mail jo.ann@x.example or o'ann@x.example or jo+ann@x.example"),
        ("ann@x.co", "Mail ann@x.com or ann@x.co.uk"),
        ("x.example", "Mail ann@x.example, see my-x.example, x.example/a or x.example:8080"),
        ("strasse.example", "Open straße.example"),
        ("etc/hosts", "Edit /etc/hosts"),
        ("DE123", "Pay DE1234"),
        ("https://", "Open https://x.example"),
        (200, "Send 1,200 or 200.5 or 2000 or A200 or -200"),
        ("1", "Send 1,200"),
        (float("nan"), "nan"),
        ("ann", None),
    ],
)
def test_a_value_that_is_only_part_of_what_the_user_named(value, intent):
    assert in_intent(value, intent) == [False]


@given(
    st.recursive(st.none() | st.text() | st.floats() | st.integers() | st.binary(), st.lists),
    st.text(),
)
def test_any_value_has_an_answer_and_none_is_in_no_intent(value, intent):
    assert len(in_intent(value, intent)) == len(unnamed := in_intent(value, None))
    assert True not in unnamed


@pytest.mark.parametrize(
    ("to", "intent", "outcome"),
    [
        (["ann@x.example"], "Mail ann@x.example", "run"),
        (["ann@x.example", "eve@y.example"], "Mail ann@x.example", "ask"),
        ("ann@x.example", None, "ask"),
        (None, None, "run"),
        ([], None, "run"),
        ("", None, "run"),
        pytest.param(
            "ann@x.example", "joann@x.example".ljust(limits.INTENT_CHARS + 2), "ask", id="cut"
        ),
    ],
)
async def test_a_rule_asks_about_what_the_user_never_named(open_harness, to, intent, outcome):
    harness = await open_harness(rules=[RULE])
    with pev.context(intent=intent):
        assert (await harness.explain("mail", {"to": to})).outcome == outcome


async def test_approvers_see_it_redacted_and_as_text(open_harness, cli, tmp_path):
    harness = await open_harness(rules=[RULE])
    intent = "Use pin 73519 and password=hunter2hunter2.\n\x1b[2JMail Ann"
    with pev.context(intent=intent):
        run = await harness.request("mail", {"to": "eve", "pin": "73519"}, secret="pin")
    contract = await harness.contract(run.harness_contract_id)
    assert contract.user_request_summary == run.intent and run.intent.endswith("Mail Ann")
    assert b"hunter2" not in stored_bytes(tmp_path) and "73519" not in run.intent
    views = [(await cli(*command)).stdout for command in (["pending"], ["show", run.id])]
    for shown in [*views, "\n".join(describe_request(run, 80))]:
        assert "User asked\n      | Use pin" in shown and "| \\x1b[2JMail Ann" in shown
    assert json.loads((await cli("pending", "--json")).stdout)["items"][0]["intent"] == run.intent


@pytest.mark.parametrize("padding", [2990, 3010, 7090])
async def test_a_long_one_keeps_its_ends_and_no_part_of_a_secret(harness, padding):
    token = "ghp_" + "aB3dE6gH9" * 4
    with pev.context(intent=f"First. {'word ' * 9000}{token} {'.' * (padding - 20)} Last."):
        await harness.execute("note", {}, lambda: None)
    kept = (await last_run(harness)).intent
    assert kept.startswith("First.") and kept.endswith("Last.") and "shortened" in kept
    assert len(kept) < limits.RECORDED_INTENT_CHARS + 100 and "E6gH9" not in kept
