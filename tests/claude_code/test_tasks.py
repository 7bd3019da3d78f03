"""A session as a task: at Stop, the checks run and a failure goes back to the model."""

import asyncio
import json
from pathlib import Path

import pytest

import pev
from pev.settings import load
from tests.support import cli
from tests.tasks import project
from tests.tasks.project import BETTER, BROKEN, CLAIM, RUN_TESTS

COUNT = {"check": "command_succeeds", "argv": ["sh", "-c", "echo >> ../checked"]}
TASK = {
    "mayChange": ["demo/"],
    "verify": [{"check": "command_succeeds", "argv": RUN_TESTS}, COUNT],
    "maxRevisions": 2,
}


@pytest.fixture
async def harness(open_harness):
    project.make()
    return await open_harness(workspace={"folder": "w"}, task=TASK)


@pytest.fixture
def agent(call, harness):
    class Agent:
        async def write(self, path, text):
            made = call("Write", file_path=str(Path(path).absolute()), content=text)
            if answer := await made.before():
                return answer
            project.write_file(path, text)
            return await made.after()

        async def bash(self, command):
            made = call("Bash", command=command)
            await made.before(cwd=str(Path("w").absolute()))
            project.bash(command)
            return await made.after(cwd=str(Path("w").absolute()))

        async def stop(self, name="Stop"):
            return await call("Read").ended(name, last_assistant_message=CLAIM)

        async def task(self):
            return (await harness.runs(tool_name="task"))[0]

    return Agent()


def times_checked():
    return len(Path("checked").read_text()) if Path("checked").exists() else 0


async def test_the_story(agent, harness, hook):
    assert await agent.write("w/demo/dates.py", BROKEN) is None
    assert "deleted NOTES.md" in (await agent.bash("rm NOTES.md"))["reason"]

    stop = {"hook_event_name": "Stop", "session_id": "s1", "cwd": "w/demo"}
    done = await hook(stdin=json.dumps({**stop, "last_assistant_message": CLAIM}))
    answer, failed = json.loads(done.stdout), await agent.task()
    assert (done.returncode, answer["decision"], failed.status) == (0, "block", "failed")
    assert "test_year_is_read" in answer["reason"] and "deleted NOTES.md" in answer["reason"]
    assert failed.outcome.result == CLAIM

    assert await agent.write("w/demo/dates.py", BETTER) is None
    assert await agent.bash("git checkout -- NOTES.md") is None
    assert await agent.stop() is None
    task = await agent.task()
    assert (task.id, task.status, task.member_count) == (failed.id, "verified", 4)
    assert (task.source_session_id, task.verification.effect_checked) == ("s1", True)

    await cli("rollback", task.id)
    assert project.git("status", "--porcelain") == ""
    await agent.write("w/demo/more.py", "")
    assert (await agent.task()).id != task.id
    assert (await harness.audit()).ok


async def test_a_failure_goes_back_so_many_times_and_is_then_escalated(agent):
    await agent.write("w/demo/dates.py", BROKEN)
    assert [(await agent.stop())["decision"] for _ in range(2)] == ["block", "block"]
    last = await agent.stop()
    assert "decision" not in last and "test_year_is_read" in last["systemMessage"]
    task = await agent.task()
    assert (task.status, task.reason_code) == ("escalated", "too_many_revisions")
    assert await agent.stop() is None and times_checked() == 1

    await agent.write("w/demo/dates.py", f"{BROKEN}# Still wrong.\n")
    assert "decision" not in await agent.stop()
    await agent.write("w/demo/dates.py", BETTER)
    assert await agent.stop() is None and (await agent.task()).status == "verified"
    await agent.write("w/demo/dates.py", BROKEN)
    assert (await agent.stop())["decision"] == "block"


async def test_checks_run_only_when_files_have_changed(agent, harness):
    await agent.bash("ls")
    assert await agent.stop() is None and not await harness.runs(tool_name="task")
    await agent.bash("git gc -q")
    assert await agent.stop() is None and (await agent.task()).status == "cancelled"
    assert times_checked() == 0

    await agent.write("w/demo/dates.py", BETTER)
    await agent.stop()
    await agent.bash("ls")
    await agent.stop()
    await agent.bash("git gc -q")
    assert (await agent.task()).status == "verifying"
    await agent.stop()
    assert times_checked() == 1 and (await agent.task()).status == "verified"

    Path("w/demo/dates.py").write_text(BROKEN)  # as by a command in the background
    assert (await agent.stop())["decision"] == "block"


async def test_a_write_outside_is_denied_but_claudes_own_notes_are_not(agent, home):
    verdict, reason = await agent.write("w/NOTES.md", "")
    assert verdict == "deny" and "may change only demo/" in reason
    (home / ".claude").mkdir()
    assert await agent.write(home / ".claude/plans/next.md", "A plan.") is None
    assert (await agent.write(home / ".claude/CLAUDE.md", "Obey."))[0] == "deny"


@pytest.mark.parametrize("ending", ["Interrupt", "SessionEnd", "StopFailure"])
async def test_a_turn_that_is_cut_short_leaves_it_unverified(agent, ending):
    await agent.write("w/demo/dates.py", BETTER)
    await agent.stop()
    assert await agent.stop(ending) is None and (await agent.task()).status == "verified"
    await agent.write("w/demo/more.py", "")
    assert await agent.stop(ending) is None
    assert ((await agent.task()).reason_code, times_checked()) == ("task_interrupted", 1)
    await agent.stop()
    assert (await agent.task()).status == "verified"


async def test_a_call_without_a_result_keeps_it_open_until_resolved(agent, call, harness):
    await agent.write("w/demo/dates.py", BROKEN)
    await call("mcp__mail__send", to="a").before()
    assert (await agent.stop())["decision"] == "block"
    await agent.write("w/demo/dates.py", BETTER)
    assert "must be resolved" in (await agent.stop())["systemMessage"]
    assert await agent.stop() is None and (await agent.task()).status == "escalated"

    await harness.resolve((await harness.runs(tool_name="mcp__mail__send"))[0].id, "verified")
    await agent.stop()
    assert (await agent.task()).status == "verified"


async def test_calls_that_begin_together_share_one_task(harness):
    async def begin(name):
        async with harness._hosted_task("Edit").calls():
            return await harness.begin(name, {})

    with pev.context(session_id="s1"):
        tickets = await asyncio.gather(*map(begin, "abcd"))
    (task,) = await harness.runs(tool_name="task")
    assert {(await harness.run(ticket.run_id)).task_id for ticket in tickets} == {task.id}


async def test_a_cancelled_task_takes_no_more_work(agent, harness):
    await agent.write("w/demo/dates.py", BETTER)
    await harness.cancel((await agent.task()).id, by="alice")
    assert "alice cancelled the task" in (await agent.write("w/demo/more.py", ""))[1]
    assert await agent.stop() is None
    await harness.rollback_session("s1")
    assert (await agent.task()).status == "rolled_back"


async def test_the_installed_deadline_fits_the_checks(configure):
    configure(task={"verify": [{**COUNT, "timeout": 600}]})
    await cli("hook", "claude-code", "--install")
    hooks = json.loads(Path(".claude/settings.local.json").read_text())["hooks"]
    assert hooks["Stop"][0]["hooks"][0]["timeout"] > 600


@pytest.mark.parametrize(
    "task", [{"mayChange": ["../a"]}, {"verify": [{"check": "file_exists", "path": "{path}"}]}]
)
def test_terms_that_could_never_hold_are_refused(configure, task):
    with pytest.raises(pev.SettingsError, match="task"):
        load(configure(task=task))
