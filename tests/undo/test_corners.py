"""Undo, staleness and plans where they are easiest to get wrong."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import pev
from pev._run.steps import execution
from pev._undo.job import UndoJob
from pev.verifiers import eventually, file_absent, file_changed, file_contains
from tests.support import last_run, park, run_in, statuses, stored_bytes
from tests.undo.test_plans import AUTO, tools, yes
from tests.undo.test_snapshots import writer
from tests.undo.tools import change, put, write


async def test_an_undoer_that_lost_its_lease_does_not_call_the_function_again(
    harness, open_harness
):
    calls = []
    other = await open_harness()
    for one in (harness, other):
        tool = one.tool(
            lambda path: put(path, "new"), name="t", writes="path", rollback=calls.append
        )
    await tool.aio("a")
    run = await last_run(harness)

    async def stall(job, claim):
        monkeypatch.undo()
        async with other._lifecycle.engine() as engine:
            await engine.repository.amend(run.id, lambda r: execution.release(r, "owner_died"))
        await other.rollback(run.id)
        return True

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(pev.Escalated, match="lease"):
        monkeypatch.setattr(UndoJob, "_restore_files", stall)
        await harness.rollback(run.id)
    assert (len(calls), (await harness.run(run.id)).undo.function) == (1, "done")


async def test_a_late_failure_does_not_call_a_spent_function(open_harness):
    harness, calls = await open_harness(planExecuteVerify=AUTO), []
    harness.tool(
        lambda: None, name="t", rollback=lambda c: calls.append(1) or False, verify=lambda c: False
    )
    ticket = await harness.begin("t", {}, timeout=0.05)
    await run_in(harness, "escalated")
    with pytest.raises(pev.Escalated):
        await harness.rollback(ticket.run_id)
    with pytest.raises(pev.VerificationFailed):
        await harness.finish(ticket)
    assert calls == [1]


async def test_a_rollback_function_may_call_a_tool_on_the_same_path(open_harness):
    harness = await open_harness(timeouts={"turnSeconds": 1})
    undo = lambda call: write(harness, "a", "tidied")  # noqa: E731
    await harness.tool(lambda path: put(path, "1"), name="t", writes="path", rollback=undo).aio("a")
    assert (await harness.rollback((await last_run(harness)).id)).status == "rolled_back"


async def test_a_link_made_since_keeps_the_newer_bytes_and_attributes_stay(harness):
    put("a", "old")
    os.setxattr("a", "user.tag", b"kept")
    run = await write(harness, "a", "new")
    os.link("a", "backup")
    await harness.rollback(run.id)
    assert (Path("a").read_text(), Path("backup").read_text()) == ("old", "new")
    assert os.getxattr("a", "user.tag") == b"kept"


async def test_secrets_stay_out_of_undo_steps_old_lines_and_linked_files(harness, tmp_path):
    put("prod", "A=dummy-1\n# OLD=dummy-2\nmy-key='x\ndummy-3'\n")
    os.symlink("prod", ".env")
    await write(harness, ".env", "A=1\n")
    put("pin", "dummy-4")
    for tool in (lambda text: None, lambda text: put("pin", "")):
        with pytest.raises(pev.VerificationFailed):
            options = {
                "secret": "text",
                "writes": lambda call: "pin",
                "verify": file_contains("pin", "{text}"),
            }
            await harness.execute("set", {"text": "dummy-5"}, tool, **options)
    named = lambda call: f"s-{call.args['sid']}"  # noqa: E731
    await harness.execute(
        "t", {"sid": "dummy-6"}, lambda sid: put(f"s-{sid}", ""), secret="sid", writes=named
    )
    await harness.rollback((await last_run(harness)).id)
    assert b"dummy-" not in stored_bytes(tmp_path) and not os.path.exists("s-dummy-6")


async def test_an_effect_that_takes_time_is_seen_and_undone(harness):
    put("a", "old")

    async def arrives(call):
        """Checks start once the tool has returned and its files have been captured."""
        put("a", "new")
        return True

    checks = [eventually(file_changed("{path}"), within=30), arrives]
    await harness.execute("t", {"path": "a"}, dict, writes="path", verify=checks)
    await harness.rollback((await last_run(harness)).id)
    assert Path("a").read_text() == "old"


async def test_a_path_under_home_is_captured_and_checked(harness, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with pytest.raises(pev.VerificationFailed) as caught:
        await change(harness, ["~/a"], lambda: put("home/a", ""), verify=file_absent("~/a"))
    await harness.rollback(caught.value.run.id)
    assert not os.path.exists("home")


async def test_an_open_database_is_not_undone_as_a_file(harness):
    with closing(sqlite3.connect("shop.db", check_same_thread=False)) as db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (x)")
        run = await change(
            harness, ["shop.db"], lambda: db.executescript("INSERT INTO t VALUES (1)")
        )
        with pytest.raises(pev.RollbackRefused, match="open database"):
            await harness.rollback(run.id)


async def test_a_change_of_directory_during_the_wait_voids_the_approval(harness, monkeypatch):
    task = asyncio.create_task(writer(harness)("a", "new"))
    run = await run_in(harness, "awaiting_approval")
    assert "+new" in run.preview[0].diff
    put("other/a", "precious")
    monkeypatch.chdir("other")
    await harness.approve(run.id)
    with pytest.raises(pev.Rejected, match="directory changed"):
        await task


async def test_a_folder_with_too_many_files_gives_no_verdict(open_harness):
    harness = await open_harness(snapshots={"maxFiles": 3})
    for name in "abcde":
        put(f"d/{name}", "")
    with pytest.raises(pev.Escalated) as caught:
        await change(harness, ["d"], lambda: os.remove("d/e"), verify=file_changed("d/a"))
    assert (statuses(caught.value.run)["file_changed"], caught.value.run.changes) == ("unknown", [])
    assert "unnoticed" in (await park(writer(harness, reads="source"), "x", "", "d")).warnings[0]


@pytest.mark.parametrize("when", ["pending", "between"])
@pytest.mark.parametrize("victim", ["d/mine", "d/a"])
async def test_a_plan_does_not_remove_what_was_put_there_since_its_request(
    open_harness, when, victim
):
    async def approver(run):
        if when == "pending":
            put(victim, "precious")
        return True

    harness = await open_harness(approver=approver)
    write, _, _ = tools(harness)
    remove = harness.tool(lambda path: shutil.rmtree(path), name="remove", writes="path")
    with pytest.raises(pev.Rejected, match="changed after approval"):
        async with harness.plan("Work", [pev.step(write, "d/a", "1"), pev.step(remove, "d")]):
            await write("d/a", "1")
            put(victim, "precious")
            await remove.aio("d")
    assert Path(victim).read_text() == "precious"


async def test_a_plan_may_remove_the_folder_that_its_own_step_made(open_harness):
    harness = await open_harness(approver=yes)
    write, _, _ = tools(harness)
    remove = harness.tool(lambda path: shutil.rmtree(path), name="remove", writes="path")
    async with harness.plan("Work", iter([pev.step(write, "d/e/a", "1"), pev.step(remove, "d")])):
        await write("d/e/a", "1")
        await remove.aio("d")
    assert not os.path.exists("d")


async def test_a_resumed_plan_can_be_stopped(harness):
    _, start, log = tools(harness)
    steps = [pev.step(start, "x"), pev.step(start, "y")]
    with pytest.raises(KeyboardInterrupt):
        async with harness.plan("Work", steps):
            await start("x")
            raise KeyboardInterrupt
    async with harness.plan("Work", steps) as plan:
        await start("x")
        await harness.cancel(plan.run.id)
        with pytest.raises(pev.Rejected):
            await start("y")
    assert (plan.run.status, plan.run.still_running, log) == ("failed", False, ["start x"])


async def test_a_step_that_failed_without_a_trace_is_not_refunded(open_harness):
    harness = await open_harness(planExecuteVerify=AUTO)
    _, start, log = tools(harness)
    charge = harness.tool(lambda: 1 / 0, name="charge", rollback=lambda call: log.append("refund"))
    with pytest.raises(ZeroDivisionError):
        async with harness.plan("Work", [pev.step(start), pev.step(charge)]) as plan:
            await start()
            await charge.aio()
    assert (plan.run.status, log) == ("rolled_back", ["start api", "stop api"])


async def test_a_block_that_ends_early_is_told_that_its_work_was_undone(open_harness):
    harness = await open_harness(planExecuteVerify=AUTO)
    _, start, _ = tools(harness)
    with pytest.raises(pev.VerificationFailed, match="was undone"):
        async with harness.plan("Work", [pev.step(start, "x"), pev.step(start, "y")]):
            await start("x")


async def test_a_session_with_nested_writers_is_undone(harness):
    async def outer(path):
        await write(harness, path, "inner")
        put(path, "outer")

    with pev.context(session_id="s"):
        await harness.execute("outer", {"path": "a"}, outer, writes="path")
    await harness.rollback_session("s")
    assert not os.path.exists("a")
