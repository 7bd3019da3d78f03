"""Who is asked about which call, and what the model then hears."""

import asyncio
import shutil

import pytest

import pev
from tests.support import ROOT, last_run, run_in

AT_ONCE = {"approvals": "operators", "waitSeconds": 0}


@pytest.mark.parametrize(
    ("tool", "tool_input", "risk", "decision"),
    [
        ("Read", {"file_path": "pev.json"}, None, None),
        ("Agent", {"prompt": "Look around"}, None, None),
        ("Bash", {"command": "git status | head"}, "low", None),
        ("Bash", {"command": "pev runs --json | head"}, "low", None),
        ("Bash", {"command": "pev runs > runs.txt"}, "high", "ask"),
        ("Bash", {"command": "./pev runs"}, "high", "ask"),
        ("Bash", {"command": "pev runs; make"}, "high", "ask"),
        ("Bash", {"command": "rm -rf build"}, "critical", "ask"),
        ("Monitor", {"command": "make watch"}, "high", "ask"),
        ("PowerShell", {"command": "ls"}, "high", "ask"),
        ("WebFetch", {"url": "https://example.com/"}, "low", None),
        ("mcp__tracker__close", {"id": 1}, "medium", None),
        ("ExitWorktree", {"action": "keep"}, "medium", None),
        ("ExitWorktree", {"action": "remove"}, "high", "ask"),
        ("ExitWorktree", {"action": "remove", "discard_changes": True}, "critical", "ask"),
        ("Artifact", {"force": True}, "critical", "ask"),
        ("AToolOfTomorrow", {}, "medium", None),
    ],
)
async def test_each_tools_default(harness, call, tool, tool_input, risk, decision):
    made = call(tool, **tool_input)
    answer = await made.before()
    assert (answer and answer[0]) == decision
    assert await made.after() is None
    runs = [(run.risk_level, run.status) for run in await harness.runs()]
    assert runs == ([(risk, "verified")] if risk else [])


async def test_the_prompt_decides_and_the_record_says_so(harness, call):
    made = call("Bash", command="make", description="Build")
    assert await made.before(agent_type="Explore") == (
        "ask",
        "pev: In `make`: `make` builds or runs the project's code. "
        "Its risk is high, which is in requireApprovalForRisk.",
    )
    assert not (await last_run(harness)).approved
    await made.after(tool_response={"stdout": "built", "interrupted": False})
    run = await last_run(harness)
    assert (run.status, run.decided_by) == ("verified", "Claude Code's prompt")
    assert (run.actor_id, run.source_session_id) == ("claude-code:Explore", "s1")
    assert (run.arguments, run.outcome.result["stdout"]) == ({"command": "make"}, "built")


async def test_an_event_that_comes_twice_changes_nothing(harness, call):
    made = call("Bash", command="make")
    assert await made.before() == await made.before()
    assert (await made.after(), await made.after()) == (None, None)
    decision, reason = await made.before()
    assert decision == "deny" and "already ran" in reason
    assert len(await harness.runs()) == 1


async def test_failures_are_recorded_without_further_words(harness, call):
    first, second = call("Bash", command="make"), call("mcp__tracker__close", id=1)
    await first.before()
    await second.before()
    assert await first.failed("Exit code 2") is None
    assert await second.after(tool_response={"isError": True, "content": "No such id"}) is None
    assert [(run.status, run.outcome.error) for run in await harness.runs()] == [
        ("failed", "No such id"),
        ("failed", "Exit code 2"),
    ]


async def test_an_interrupted_call_needs_a_person_the_next_time(harness, call):
    made = call("mcp__bank__pay", amount=5)
    await made.before()
    await made.failed("Interrupted", is_interrupt=True)
    assert (await last_run(harness)).status == "escalated"
    decision, reason = await call("mcp__bank__pay", amount=5).before()
    assert decision == "ask" and "may have had its effect already" in reason


async def test_a_call_that_the_hook_never_saw_begin_is_let_be(harness, call):
    assert await call("Bash", command="make").after() is None
    assert not await harness.runs()


async def test_a_refused_call_that_ran_all_the_same_is_pointed_out(open_harness, call):
    await open_harness(rules=[{"effect": "deny"}])
    made = call("Bash", command="make")
    await made.before()
    assert await made.failed("A hook denied it") is None
    with pytest.raises(pev.InvalidTransition, match="The tool ran, although"):
        await made.after()


async def test_a_prompt_that_is_answered_late_is_still_recorded(open_harness, call):
    harness = await open_harness(timeouts={"hostedSeconds": 0.01})
    made = call("Bash", command="make")
    assert (await made.before())[0] == "ask"
    assert (await run_in(harness, "escalated")).reason_code == "owner_died"
    assert await made.after() is None
    run = await last_run(harness)
    assert (run.tool_ran, run.decided_by) == ("yes", "Claude Code's prompt")


async def test_off_means_off(call, tmp_path):
    (tmp_path / "pev.json").write_text('{"harness": {}}')
    assert await call("Bash", command="pev approve abcd").before() is None
    assert [path.name for path in tmp_path.iterdir()] == ["pev.json"]


async def test_the_example_settings(open_harness, call, tmp_path):
    shutil.copy(ROOT / "config" / "claude-code.json", tmp_path / "pev.json")
    workflow = str(tmp_path / ".github/workflows/ci.yml")
    (tmp_path / ".env.local").touch()
    for made, decision in [
        (call("Bash", command="git add . && pytest -q"), None),
        (call("Bash", command="pytest && make install"), "ask"),
        (call("Bash", command="pev runs | head"), None),
        (call("PowerShell", command="npm test"), "ask"),
        (call("Bash", command="cat .env"), "deny"),
        (call("Grep", pattern="KEY", path=str(tmp_path / ".env")), "deny"),
        (call("Grep", pattern="KEY", output_mode="content"), "deny"),
        (call("Grep", pattern="KEY", output_mode="content", glob="*.py"), None),
        (call("Read", file_path=str(tmp_path / ".env.local")), "deny"),
        (call("Read", file_path=str(tmp_path / ".env.example")), None),
        (call("Read", file_path=workflow), None),
        (call("Write", file_path=str(tmp_path / ".git/config"), content=""), "ask"),
        (call("Bash", command="git -C sub push"), "deny"),
        (call("Read", file_path=str(tmp_path / ".env")), "deny"),
        (call("Write", file_path=workflow, content=""), "ask"),
        (call("mcp__tracker__close_issue"), "ask"),
        (call("mcp__tracker__list_issues"), None),
    ]:
        answer = await made.before()
        assert (answer and answer[0]) == decision, made.fields


async def test_operators_approve_while_the_hook_waits(open_harness, call):
    harness = await open_harness(claudeCode={"approvals": "operators"})
    made = call("Bash", command="make")
    waiting = asyncio.create_task(made.before())
    run = await run_in(harness, "awaiting_approval")
    await harness.approve(run.id, by="on-call")
    assert await waiting == ("allow", f"pev: on-call approved run {run.id}.")
    await made.after()
    assert [(run.status, run.decided_by) for run in await harness.runs()] == [
        ("verified", "on-call")
    ]


async def test_a_reworded_retry_picks_up_the_parked_call_once(open_harness, call):
    harness = await open_harness(claudeCode=AT_ONCE)
    for description in ("Build", "Build it"):
        decision, reason = await call("Bash", command="make", description=description).before()
        assert decision == "deny" and "pending approval" in reason
    [parked] = await harness.runs()
    await harness.approve(parked.id)
    retry = call("Bash", command="make", description="Try again", run_in_background=False)
    assert (await retry.before())[0] == "allow"
    other = call("Bash", command="ls")
    assert await other.before() is None
    await other.after()
    assert (await harness.run(parked.id)).status == "executing"
    await retry.after()
    assert (await harness.run(parked.id)).status == "verified"
    assert "pending approval" in (await call("Bash", command="make").before())[1]


async def test_a_rejection_is_heard_once(open_harness, call):
    harness = await open_harness(claudeCode=AT_ONCE)
    await call("Bash", command="make").before()
    await harness.reject((await last_run(harness)).id, by="on-call", reason="use staging")
    decision, reason = await call("Bash", command="make").before()
    assert decision == "deny" and reason.endswith("Reason: use staging")
    assert "pending approval" in (await call("Bash", command="make").before())[1]


async def test_an_approval_holds_for_one_session_and_folder(open_harness, call, tmp_path):
    harness = await open_harness(claudeCode=AT_ONCE)
    (tmp_path / "sub").mkdir()
    await call("Bash", command="rm -r build").before()
    await harness.approve((await last_run(harness)).id)
    for elsewhere in ({"session_id": "s2"}, {"cwd": str(tmp_path / "sub")}):
        assert (await call("Bash", command="rm -r build").before(**elsewhere))[0] == "deny"


async def test_an_approved_call_that_ran_with_other_input_is_escalated(open_harness, call):
    harness = await open_harness(claudeCode=AT_ONCE)
    made = call("Bash", command="make")
    await made.before()
    await harness.approve((await last_run(harness)).id)
    await made.before()
    await made.after(tool_input={"command": "make install"})
    assert (await last_run(harness)).status == "escalated"


async def test_operators_see_an_edits_diff_and_a_changed_file_voids_it(
    open_harness, call, tmp_path
):
    harness = await open_harness(claudeCode=AT_ONCE, tools={"Edit": {"risk": "high"}})
    path = tmp_path / "a.txt"
    path.write_text("one\ntwo\n")
    tool_input = {"file_path": str(path), "old_string": "two", "new_string": "2"}
    await call("Edit", **tool_input).before()
    run = await last_run(harness)
    assert "-two\n+2" in run.preview[0].diff
    await harness.approve(run.id)
    path.write_text("one\ntwo\nthree\n")
    assert "its target changed" in (await call("Edit", **tool_input).before())[1]


async def test_a_grant_spares_the_prompt(harness, call):
    await harness.grant("Bash", args={"command": "make *"}, by="on-call")
    assert (await call("Bash", command="make test").before())[0] == "allow"
    assert (await call("Bash", command="make test; npm ci").before())[0] == "ask"


@pytest.mark.parametrize(
    ("more", "decision"),
    [
        ({"dangerouslyDisableSandbox": True}, "ask"),
        ({"allowed_domains": ["example.com"]}, "ask"),
        ({"anInputOfTomorrow": 1}, "ask"),
        ({"dangerouslyDisableSandbox": False, "allowed_domains": [], "timeout": 1000}, "allow"),
    ],
)
async def test_a_grant_does_not_cover_what_widens_its_command(harness, call, more, decision):
    await harness.grant("Bash", args={"command": "npm install"})
    made = call("Bash", command="npm install", **more)
    assert [(await made.before())[0] for _ in range(2)] == [decision] * 2


async def test_a_grant_or_an_operator_may_let_a_command_leave_the_sandbox(open_harness, call):
    harness = await open_harness(claudeCode=AT_ONCE)
    await harness.grant("Bash", args={"command": "make a", "dangerouslyDisableSandbox": "true"})
    granted = call("Bash", command="make a", dangerouslyDisableSandbox=True)
    assert (await granted.before())[0] == "allow"
    made = call("Bash", command="make b", dangerouslyDisableSandbox=True)
    await made.before()
    await harness.approve((await last_run(harness)).id)
    assert (await made.before())[0] == "allow"


async def test_no_grant_covers_discarding_a_worktree(harness, call):
    await harness.grant("ExitWorktree")
    assert (await call("ExitWorktree", action="remove").before())[0] == "allow"
    assert (await call("ExitWorktree", action="remove", discard_changes=True).before())[0] == "ask"


async def test_only_calls_that_depend_on_a_deleted_folder_are_blocked(harness, call, tmp_path):
    gone = str(tmp_path / "gone")
    for made, decision in [
        (call("Bash", command=f"cd {tmp_path}"), None),
        (call("Bash", command="pwd; ls"), None),
        (call("Bash", command=f"cd {tmp_path} && make"), "ask"),
        (call("Bash", command=f"mkdir -p {gone}"), "ask"),
        (call("Bash", command=f"cd {tmp_path} && rm pev.json"), "deny"),
        (call("Read", file_path=str(tmp_path / "pev.json")), None),
        (call("Write", file_path=str(tmp_path / "a.txt"), content=""), None),
        (call("mcp__tracker__close", id=1), None),
    ]:
        answer = await made.before(cwd=gone)
        assert (answer and answer[0]) == decision, made.fields
    for made in [
        call("Bash", command="rm -r build"),
        call("Bash", command="cd .. && make"),
        call("Write", file_path="a.txt", content=""),
    ]:
        with pytest.raises(pev.InvalidInput, match="cannot be entered"):
            await made.before(cwd=gone)


@pytest.mark.parametrize("quorum", [{"approvals": 2}, {"approvers": "bob"}])
async def test_the_prompt_cannot_stand_in_for_a_quorum(open_harness, call, quorum):
    rules = [{"command": "make *", "effect": "ask", **quorum}]
    harness = await open_harness(claudeCode={"waitSeconds": 0}, rules=rules)
    assert (await call("Bash", command="touch a").before())[0] == "ask"
    for name in ("ann", "bob")[-quorum.get("approvals", 1) :]:
        assert "pending approval" in (await call("Bash", command="make all").before())[1]
        await harness.approve((await last_run(harness)).id, by=name)

    assert (await call("Bash", command="make all").before())[0] == "allow"
    assert len(await harness.runs()) == 2


async def test_the_person_at_the_prompt_is_not_the_requester(open_harness, call):
    await open_harness(approvals={"selfApproval": False})

    assert (await call("Bash", command="make").before())[0] == "ask"


@pytest.mark.parametrize("obeyed", [True, False])
async def test_an_operators_changes_become_the_tools_input(open_harness, call, tmp_path, obeyed):
    harness = await open_harness(claudeCode=AT_ONCE, tools={"Write": {"risk": "high"}})
    given = {"file_path": str(tmp_path / "a.txt"), "content": "one"}
    await call("Write", **given).before()
    run = await harness.approve((await last_run(harness)).id, args={"content": "two"})

    retry = call("Write", **given)
    said = (await retry.send("PreToolUse"))["hookSpecificOutput"]
    used = said["updatedInput"] if obeyed else given
    (tmp_path / "a.txt").write_text(used["content"])
    await retry.after(tool_input=used)

    assert (said["permissionDecision"], said["updatedInput"]["content"]) == ("allow", "two")
    assert 'content from "one" to "two"' in said["additionalContext"]
    assert (await harness.run(run.id)).status == ("verified" if obeyed else "escalated")
