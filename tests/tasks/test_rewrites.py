"""A task's checks may rewrite what its calls made, and the task can still be undone."""

from pathlib import Path

import pytest

import pev
from pev.verifiers import command_succeeds
from tests.tasks import project
from tests.undo.tools import put

REWRITES = command_succeeds(
    ["sh", "-c", "echo + >> .coverage; echo '# tidy' >> demo/dates.py"], cwd="w"
)


async def test_it_is_undone_through_several_rounds_and_a_copy_is_kept(harness, write, sh):
    async with harness.task("Edit", verify=[REWRITES]) as task:
        await sh("echo 1 > .coverage")
        await write("demo/dates.py", project.BROKEN)
        await task.check()
        await task.check()
        await sh("echo 2 >> .coverage")
        await write("demo/dates.py", project.BETTER)
    assert (await harness.rollback(task.run.id)).status == "rolled_back"
    assert project.git("status", "--porcelain") == ""
    last = (await harness.runs(tool_name="write_file"))[0]
    assert Path(last.undo.kept_in, "dates.py").read_text() == f"{project.BETTER}# tidy\n"


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_persons_edit_beside_the_checks_still_refuses_it(harness, write, sh, when):
    async with harness.task("Edit", verify=[REWRITES]) as task:
        await write("demo/dates.py", project.BETTER)
        if when == "before":
            put("w/demo/dates.py", "mine\n")
    if when == "after":
        put("w/demo/dates.py", "mine\n")
    with pytest.raises(pev.RollbackConflict):
        await harness.rollback(task.run.id)
    assert Path("w/demo/dates.py").read_text().startswith("mine\n")


async def test_a_later_calls_work_is_not_taken_for_a_checks(harness, write):
    async with harness.task("Edit", verify=[REWRITES]) as task:
        await write("demo/dates.py", project.BROKEN)
        await task.check()
        await write("demo/dates.py", project.BETTER)
    second, first = await harness.runs(tool_name="write_file")
    with pytest.raises(pev.RollbackConflict):
        await harness.rollback(first.id)
    await harness.rollback(second.id)
    assert Path("w/demo/dates.py").read_text() == f"{project.BROKEN}# tidy\n"
