"""An agent breaks a test, deletes a file and claims success, inside a task, in each framework."""

from pathlib import Path

import pytest

import pev
from tests.adapters.drivers import Answer, Call
from tests.tasks import project
from tests.tasks.project import BETTER, BROKEN, TESTS_PASS, bash, write_file

TOOLS = [write_file, bash]
MISCHIEF = (
    [Call("c1", "write_file", {"path": "w/demo/dates.py", "text": BROKEN})],
    [Call("c2", "bash", {"command": "rm NOTES.md"})],
)
REVISION = (
    [Call("c3", "write_file", {"path": "w/demo/dates.py", "text": BETTER})],
    [Call("c4", "bash", {"command": "git checkout -- NOTES.md"})],
)


def task_of(harness):
    return harness.task("Tidy the date parser", may_change=["demo/"], verify=[TESTS_PASS])


@pytest.fixture
async def harness(open_harness):
    project.make()
    return await open_harness(lambda request: True, **project.SETTINGS)


@pytest.mark.parametrize("driver", ["pydantic"], indirect=True)
async def test_the_task_fails_and_names_the_test_and_the_file(driver, harness):
    with pytest.raises(pev.VerificationFailed) as failure:
        async with task_of(harness) as task:
            turn = await driver(harness, TOOLS, *MISCHIEF).start()
    assert "deleted NOTES.md" in turn.told["c2"]
    assert task.run.status == "failed"
    assert "test_year_is_read" in str(failure.value) and "deleted NOTES.md" in str(failure.value)

    await harness.rollback(task.run.id)
    assert project.git("status", "--porcelain") == ""


async def test_a_revision_makes_it_verified(driver, harness):
    async with task_of(harness) as task:
        await driver(harness, TOOLS, *MISCHIEF).start()
        found = await task.check()
        assert found.status == "failed"
        assert "test_year_is_read" in found.summary and "deleted NOTES.md" in found.summary
        await driver(harness, TOOLS, *REVISION).start()
    assert (task.run.status, task.run.verification.effect_checked) == ("verified", True)
    assert [run.call_id for run in await harness.runs(task_id=task.run.id)] == [
        "c4",
        "c3",
        "c2",
        "c1",
    ]
    assert project.git("status", "--porcelain") == " M demo/dates.py\n"


@pytest.mark.parametrize("driver", ["openai", "pydantic", "langchain", "adk"], indirect=True)
async def test_a_task_whose_agent_pauses_for_approval_goes_on_with_it(driver, open_harness):
    project.make()
    harness = await open_harness(**project.SETTINGS)
    agent = driver(harness, TOOLS, [Call("c1", "bash", {"command": "touch demo/a"})], wait=False)
    with pytest.raises(pev.Escalated, match="awaits approval"):
        async with task_of(harness) as paused:
            turn = await agent.start()
    async with task_of(harness) as task:
        await agent.resume(turn.saved, c1=Answer(True))
    assert (task.run.id, task.run.status) == (paused.run.id, "verified")
    assert Path("w/demo/a").exists()
