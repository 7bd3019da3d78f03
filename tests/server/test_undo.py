from pathlib import Path

import pytest

import pev
from tests.server.support import RUNS, assert_holds
from tests.support import last_run


@pytest.fixture
async def rollback(harness, write):
    """The route that undoes a run which changed notes.md from "old" to "new"."""
    Path("notes.md").write_text("old")
    await write("notes.md", "new")
    return f"{RUNS}/{(await last_run(harness)).id}/rollback"


async def test_a_dry_run_changes_nothing_and_an_undo_happens_once(operator, rollback):
    run = (await operator.post(rollback, {"DryRun": True}))["run"]
    assert_holds(run, {"status": "verified", "undo": {"steps": [{"action": "restore"}]}})
    assert Path("notes.md").read_text() == "new"
    run = (await operator.post(rollback, {"reason": "wrong file"}))["run"]
    assert_holds(run, {"status": "rolled_back", "undo": {"by": "ops", "reason": "wrong file"}})
    assert Path("notes.md").read_text() == "old"
    await operator.post(rollback, expect=409)


async def test_newer_work_is_409_and_survives(operator, rollback):
    Path("notes.md").write_text("by hand")
    assert "notes.md" in (await operator.post(rollback, expect=409))["error"]
    assert Path("notes.md").read_text() == "by hand"


async def test_a_garbled_dry_run_undoes_nothing(operator, rollback):
    for body in ({"dry_run": True}, {"dryRun": "yes"}, {"dryRun": None}):
        await operator.post(rollback, body, 400)
    await operator.post(f"{rollback}?dryRun=true", expect=400)
    assert Path("notes.md").read_text() == "new"


async def test_an_undo_that_breaks_off_is_409_and_escalates(harness, operator):
    async def recall(call):
        raise ConnectionError("the mail server is down")

    @harness.tool(rollback=recall)
    async def send():
        return "sent"

    await send()
    path = f"{RUNS}/{(await last_run(harness)).id}"
    assert "mail server" in (await operator.post(f"{path}/rollback", expect=409))["error"]
    assert (await operator.get(path))["run"]["status"] == "escalated"


async def test_a_plans_detail_pairs_each_step_with_its_run(harness, viewer, write):
    names = [f"{n}.txt" for n in range(11)]
    async with harness.plan("Write", [pev.step(write, name, "x") for name in names]) as plan:
        await write(names[0], "x")
        steps = (await viewer.get(f"{RUNS}/{plan.run.id}/detail"))["steps"]
    assert [step["arguments"][0]["json"] for step in steps] == [f'"{name}"' for name in names]
    assert [step["run"] and step["run"]["status"] for step in steps] == ["verified", *[None] * 10]
    assert await viewer.ids(RUNS, planId=plan.run.id) == [steps[0]["run"]["id"]]


async def test_only_an_undo_that_does_nothing_says_so(harness, operator):
    @harness.tool(rollback=lambda call: None)
    async def book():
        pass

    async with harness.plan("Book it", [pev.step(book)]) as plan:
        await book()
    assert (await operator.post(f"{RUNS}/{plan.run.id}/rollback"))["message"] == "Undone."
    await harness.execute("idle", {"path": "a.txt"}, dict, writes="path")
    reply = await operator.post(f"{RUNS}/{(await last_run(harness)).id}/rollback")
    assert "nothing to put back" in reply["message"]
