"""Calls for which Claude Code reports no result."""

import pytest

from pev.adapters.claude_code import _unreported as unreported
from tests.support import last_run

ALLOWED = [{"tool": "Bash", "command": "make migrate", "effect": "allow"}]


@pytest.mark.parametrize("name", ["Interrupt", "Stop", "StopFailure", "SessionEnd"])
async def test_a_command_that_may_have_run_is_escalated(open_harness, call, name):
    harness = await open_harness(rules=ALLOWED)
    made = call("Bash", command="make migrate")
    assert await made.before() is None
    assert await made.ended(name, reason="stop") is None
    assert (await last_run(harness)).status == "escalated"
    decision, reason = await call("Bash", command="make migrate").before()
    assert decision == "ask" and "may have had its effect already" in reason


@pytest.mark.parametrize("approvals", ["prompt", "operators"])
async def test_a_denied_call_is_cancelled_and_no_other(open_harness, call, approvals):
    harness = await open_harness(claudeCode={"approvals": approvals, "waitSeconds": 0})
    made = call("Bash", command="make", description="Build")
    if (await made.before())[0] == "deny":
        await harness.approve((await last_run(harness)).id)
        await made.before()
    await call("mcp__bank__pay", amount=5).before()
    assert await made.send("PermissionDenied", reason="Blocked") is None
    other, denied = await harness.runs()
    assert (other.status, denied.status) == ("executing", "cancelled")
    assert not (denied.unresolved or denied.still_running or denied.lease)
    assert "may have had" not in (await call("Bash", command="make").before())[1]


async def test_a_declined_prompt_is_cancelled_and_not_recorded_as_approved(harness, call):
    made = call("Bash", command="make")
    await made.before()
    await made.ended("Interrupt", reason="permission_denied")
    run = await last_run(harness)
    assert (run.status, run.approved, run.unresolved) == ("cancelled", False, False)


async def test_with_two_prompts_open_it_cannot_tell_which_was_declined(harness, call):
    for made in (call("Bash", command="make a"), call("Bash", command="make b")):
        await made.before()
    await made.ended("Interrupt", reason="permission_denied")
    assert [(run.status, run.approved) for run in await harness.runs()] == [
        ("escalated", False)
    ] * 2


async def test_the_disk_says_whether_a_write_ran(harness, call, tmp_path, monkeypatch):
    (tmp_path / "old.txt").write_text("old")
    for name in ("absent.txt", "written.txt"):
        await call("Write", file_path=str(tmp_path / name), content="new").before()
    (tmp_path / "written.txt").write_text("ne")
    made = call("Bash", command="ls")
    await made.before()
    await made.ended("Stop")
    reader, written, absent = await harness.runs()
    assert (reader.status, written.status, absent.status) == ("cancelled", "escalated", "cancelled")
    assert "+ne" in written.changes[0].diff
    monkeypatch.setattr(unreported, "_CLOCK_SLACK_SECONDS", 0)
    await call("Write", file_path="old.txt", content="new").before()
    await made.ended("Stop")
    assert (await last_run(harness)).status == "cancelled"


async def test_other_sessions_and_background_subagents_go_on(harness, call):
    made = call("mcp__bank__pay", amount=1)
    await made.before(agent_type="Explore", agent_id="a1")
    await call("mcp__bank__pay", amount=2).before(session_id="s2")
    await made.ended("Stop", background_tasks=[{"id": "a1", "type": "subagent"}])
    await made.ended("Interrupt", reason="stop")
    assert [run.status for run in await harness.runs()] == ["executing", "executing"]
    await made.ended("Stop", background_tasks=[])
    assert [run.status for run in await harness.runs()] == ["executing", "escalated"]


async def test_a_batch_ends_its_own_calls_and_a_late_result_still_counts(harness, call):
    first, second = call("mcp__bank__pay", amount=1), call("mcp__bank__pay", amount=2)
    await first.before()
    await second.before()
    await first.ended("PostToolBatch", tool_calls=[first.fields])
    assert [run.status for run in await harness.runs()] == ["executing", "escalated"]
    assert await first.after() is None
    assert [run.status for run in await harness.runs()] == ["executing", "verified"]


async def test_a_write_held_for_review_is_no_failure(harness, call):
    made = call("Write", file_path="a.txt", content="a")
    await made.before()
    for _ in range(2):
        assert await made.after(tool_response={"staged": True}) is None
    run = await last_run(harness)
    assert run.status == "cancelled" and "held for review" in run.reason
    assert await call("Write", file_path="a.txt", content="a").before() is None


async def skill(made):
    answer = await made.send("PreSkillShellCommand", command_name="release", invoked_by="user")
    if answer is not None:
        said = answer["hookSpecificOutput"]
        assert (said["hookEventName"], said["permissionDecision"]) == (
            "PreSkillShellCommand",
            "deny",
        )
        return said["permissionDecisionReason"]


async def test_a_skills_command_is_judged_like_any_other(open_harness, call):
    denied = {"tool": "Bash", "command": "git log", "effect": "deny", "reason": "No history."}
    harness = await open_harness(rules=[*ALLOWED, denied])
    assert await skill(call("Bash", command="git status")) is None
    assert not await harness.runs()
    assert "No history." in await skill(call("Bash", command="git log"))
    assert "may not change" in await skill(call("Bash", command="echo > pev.json"))
    for _ in range(2):
        assert await skill(call("Bash", command="make migrate")) is None
        assert (await last_run(harness)).status == "escalated"


async def test_a_skills_command_waits_for_an_operator_since_no_prompt_can_ask(harness, call):
    assert "pending approval" in await skill(call("Bash", command="make"))
    await harness.approve((await last_run(harness)).id)
    assert await skill(call("Bash", command="make")) is None
    assert "pending approval" in await skill(call("Bash", command="make"))
