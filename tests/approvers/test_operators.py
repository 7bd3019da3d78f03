"""Votes and edits over HTTP and from the command line."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pev
from pev._policy.edits import edit_of, with_edit
from pev._policy.proposal import propose
from pev._tools.context import Context
from pev._tools.declaration import Tool
from pev.evidence.values import Secrecy
from tests.approvers.shop import ONE, TWO, declare
from tests.core.test_machine import a_run
from tests.server.conftest import connect, url  # noqa: F401
from tests.server.support import INBOX, RUNS
from tests.support import park


@pytest.fixture
async def harness(open_harness):
    return await open_harness(rules=[ONE, TWO], approvals={"selfApproval": False})


async def test_votes_and_edits_over_http(harness, connect):  # noqa: F811
    refund, paid = declare(harness)
    sam, ann, bob = [await connect(name, "operator") for name in ("sam", "ann", "bob")]
    with pev.context(actor_id="sam"):
        path = f"{RUNS}/{(await park(refund, 'A', 900)).id}"
    await sam.post(f"{path}/approve", {"decidedBy": "ann"}, expect=403)
    assert "own request" in (await sam.get(f"{path}/detail"))["cannotEdit"]

    assert "still needs 1 approval" in (await ann.post(f"{path}/approve"))["message"]
    await ann.post(f"{path}/approve", expect=403)
    detail, (item,) = await ann.get(f"{path}/detail"), (await ann.get(INBOX))["items"]
    assert [vote["by"] for vote in detail["run"]["votes"]] == item["approvedBy"] == ["ann"]
    assert (detail["stillNeeds"], detail["cannotEdit"]) == ("1 approval", None)
    assert "already" in detail["cannotApprove"]

    for body in ({"arguments": {"amount": 1}}, {"arg": {}}, {"args": {"amount": "1"}}, {"args": 1}):
        await bob.post(f"{path}/approve", body, expect=400)
    large = 2**70 + 1
    run = (await bob.post(f"{path}/approve", {"args": {"amount": large, "note": None}}))["run"]
    await ann.post(f"{RUNS}/{run['id']}/approve")

    assert run["edit"]["after"] == {"amount": large, "note": None}
    await refund("A", 900)
    assert paid == [("A", large)]


async def test_votes_and_edits_from_the_command_line(harness, cli):
    refund, paid = declare(harness)
    id = (await park(refund, "A", 900)).id

    assert "still needs 1 approval" in (await cli("approve", id, "--by", "ann")).output
    assert "done so already" in (await cli("approve", id, "--by", "ann", status=1)).output
    shown = " ".join((await cli("pending")).output.split())
    assert "Agreed ann Needs 1 approval" in shown
    assert "Give a number" in (await cli("approve", id, "--arg", "amount=1,5", status=2)).output
    changes = ("--arg", "amount=400", "--arg", "order=12")
    said = (await cli("approve", id, "--by", "bob", *changes)).output

    assert 'amount from 900 to 400; order from "A" to "12"' in " ".join(said.split())
    await refund("A", 900)
    assert paid == [("12", 400)]


async def test_new_settings_forbid_self_approval(cli, tmp_path):
    await cli("init")

    assert (
        json.loads((tmp_path / "pev.json").read_text())["harness"]["approvals"]["selfApproval"]
        is False
    )


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@settings(max_examples=150)
@given(JSON, JSON)
def test_any_edit_is_refused_or_reaches_the_tool_exactly(old, new):
    run = a_run("awaiting_approval", arguments={"value": old})
    try:
        edit = edit_of(run, {"value": new}, "ann", Secrecy())
    except pev.InvalidInput:
        return
    if edit is not None:
        call = with_edit(propose(Tool("t"), run.arguments, Context()), edit)
        assert call.problem is not None or call.arguments.values == {"value": new}
        assert call.problem is None or type(old) in (list, dict)
