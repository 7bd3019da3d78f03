"""What a `Bash` call changes is captured between the hook's two events."""

import json
from pathlib import Path

import pytest

from tests.support import last_run
from tests.undo.tools import put, tree
from tests.workspace.tools import bash, changes

DONE = {"stdout": "", "stderr": "", "interrupted": False}


@pytest.fixture
async def harness(open_harness):
    put("w/a.txt", "one")
    return await open_harness(workspace={"folder": "w"})


async def test_two_processes_capture_a_command_and_it_is_undone(harness, call, hook):
    first, move = tree("w"), call("Bash", command="mv w/a.txt w/b.txt")
    asked = json.loads((await hook(stdin=move.event())).stdout)
    assert asked["hookSpecificOutput"]["permissionDecision"] == "ask"
    bash("mv a.txt b.txt")
    assert (await hook(stdin=move.event("PostToolUse", tool_response=DONE))).returncode == 0
    run = await last_run(harness)
    assert changes(run) == {"a.txt": "deleted", "b.txt": "created"}
    assert (run.status, run.outcome.exit_code) == ("verified", 0)
    await harness.rollback_session("s1")
    assert tree("w") == first


async def test_a_failed_command_has_its_code_and_the_model_hears_what_it_changed(harness, call):
    build = call("Bash", command="make")
    assert "It may act outside the workspace" in (await build.before())[1]
    bash("touch out{1..30}")
    told = (await build.failed("Exit code 2\nmake: error"))["hookSpecificOutput"]
    run = await last_run(harness)
    assert (run.status, run.outcome.exit_code, len(run.changes)) == ("failed", 2, 30)
    assert told["additionalContext"].count("/out") == 10 and run.id in told["additionalContext"]


@pytest.mark.parametrize(
    "response", [{"returnCodeInterpretation": "No matches found"}, {"backgroundTaskId": "b1"}]
)
async def test_a_code_that_the_event_does_not_give_is_not_made_up(harness, call, response):
    build = call("Bash", command="make")
    await build.before()
    await build.after(tool_response=DONE | response)
    run = await last_run(harness)
    assert run.outcome.exit_code is None
    assert ("background" in " ".join(run.snapshot.notes)) == ("backgroundTaskId" in response)


@pytest.mark.parametrize("ending", ["interrupted", "never reported"])
async def test_a_command_without_a_result_is_captured_too(harness, call, ending):
    remove = call("Bash", command="rm w/a.txt")
    await remove.before()
    bash("rm a.txt")
    if ending == "interrupted":
        await remove.failed("Interrupted", is_interrupt=True)
    else:
        await remove.ended("Stop")
    run = await last_run(harness)
    assert (run.status, changes(run)) == ("escalated", {"a.txt": "deleted"})
    await harness.rollback(run.id)
    assert Path("w/a.txt").read_text() == "one"


async def test_an_edit_made_at_the_prompt_is_no_work_of_a_denied_command(harness, call):
    remove = call("Bash", command="rm w/a.txt")
    await remove.before()
    put("w/a.txt", "mine")
    await remove.send("PermissionDenied")
    assert (await last_run(harness)).changes == []
    await harness.rollback_session("s1")
    assert Path("w/a.txt").read_text() == "mine"
