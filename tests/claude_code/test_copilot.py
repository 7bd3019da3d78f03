"""Copilot CLI runs the same hooks, with no call ids and its own names for arguments."""

import pytest

from tests.support import last_run

PATCH = (
    "*** Begin Patch\n*** Add File: a.txt\n+a\n*** Update File: b\n*** Move to: {}\n*** End Patch"
)


@pytest.fixture
def copilot(call):
    def make(tool, tool_input):
        made = call(tool)
        del made.fields["tool_use_id"]
        made.fields["tool_input"] = tool_input
        return made

    return make


@pytest.mark.parametrize(
    ("tool", "tool_input", "decision"),
    [
        ("Bash", {"command": "ls"}, None),
        ("Bash", {"command": "make"}, "ask"),
        ("Read", {"path": "a.txt"}, None),
        ("Read", {"path": "a.env"}, "deny"),
        ("Read", {"path": "a.env", "file_path": "a.txt"}, "deny"),
        ("Write", {"path": "pev.json", "file_text": ""}, "deny"),
        ("Edit", {"path": "a.env", "old_str": "a", "new_str": "b"}, "deny"),
        ("Edit", PATCH.format("c.txt"), None),
        ("Edit", PATCH.format("c.env"), "deny"),
        ("Edit", PATCH.format("pev.json").replace("\n", "\r\n"), "deny"),
    ],
)
async def test_rules_and_the_guard_apply(open_harness, copilot, tool, tool_input, decision):
    await open_harness(rules=[{"args": {"file_path": "*.env"}, "effect": "deny"}])
    answer = await copilot(tool, tool_input).send("PreToolUse")
    assert (answer and answer["permissionDecision"]) == decision


@pytest.mark.parametrize(
    ("tool", "tool_input"),
    [
        ("Write", {"path": "a.txt", "file_text": "a\n"}),
        ("Edit", "*** Begin Patch\n*** Add File: a.txt\n+a\n*** End Patch\n"),
    ],
)
async def test_a_write_is_checked_and_can_be_undone(harness, copilot, tmp_path, tool, tool_input):
    made = copilot(tool, tool_input)
    await made.before()
    assert "failed verification" in (await made.after())["additionalContext"]
    await made.before()
    (tmp_path / "a.txt").write_text("a\n")
    assert await made.send("PostToolUse", tool_result={"result_type": "success"}) is None
    run = await last_run(harness)
    assert run.status == "verified"
    await harness.rollback(run.id)
    assert not (tmp_path / "a.txt").exists()


async def test_like_calls_are_separate_and_an_approval_is_for_one(open_harness, copilot):
    harness = await open_harness(claudeCode={"approvals": "operators", "waitSeconds": 0})
    made = copilot("Bash", {"command": "ls"})
    assert [await step() for step in (made.before, made.before, made.after, made.after)] == [
        None
    ] * 4
    assert [run.status for run in await harness.runs()] == ["verified", "verified"]
    made = copilot("Bash", {"command": "make"})
    await made.before()
    await harness.approve((await last_run(harness)).id)
    assert [(await made.before())[0] for _ in range(2)] == ["allow", "deny"]
