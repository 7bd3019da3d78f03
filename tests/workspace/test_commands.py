"""A command's changes are captured, told from those of other runs, and undone."""

import asyncio
import os
import subprocess
import threading
from datetime import timedelta
from pathlib import Path

import pytest

import pev
from tests.support import last_run, run_in
from tests.undo.tools import git, put, tree, write
from tests.workspace.tools import SETTINGS, approve, bash, changes, sh, start


async def test_a_command_is_seen_and_undone(harness):
    first = tree("w")
    run = await sh(harness, "rm -r src; echo API_KEY=hunter2hunter2 > .env; echo more >> a.txt")
    assert changes(run) == {
        ".env": "created",
        "a.txt": "modified",
        "src": "deleted",
        "src/b.txt": "deleted",
    }
    diffs = "".join(change.diff or "" for change in run.changes)
    assert "+more" in diffs and "hunter2" not in diffs
    assert (run.undoable, run.outcome.exit_code) == (True, 0)
    undone = await harness.rollback(run.id)
    assert tree("w") == first
    assert Path(undone.undo.kept_in, "a.txt").read_text() == "one\nmore\n"


async def test_nothing_is_captured_for_a_line_that_reads_or_without_a_folder(harness, open_harness):
    await harness.execute("bash", {"command": "ls"}, bash)
    assert all(run.snapshot is None for run in await harness.runs())
    assert (await sh(harness, "touch c", workspace=False)).snapshot is None
    run = await sh(await open_harness(approve, tools=SETTINGS["tools"]), "touch d")
    assert (run.snapshot, run.undoable) == (None, False)


async def test_any_tool_can_ask_for_a_capture(harness):
    await harness.execute("build", {}, lambda: put("w/out", "x"), workspace=True)
    assert changes(await last_run(harness)) == {"out": "created"}


@pytest.mark.parametrize("ending", ["fails", "times out", "is cancelled", "is interrupted"])
async def test_changes_are_recorded_however_it_ends(harness, ending):
    first, began = tree("w"), asyncio.Event()

    async def tool(command):
        bash(command)
        began.set()
        if ending == "fails":
            raise subprocess.CalledProcessError(3, command)
        await asyncio.Event().wait()

    timeout = 0.2 if ending == "times out" else 60
    call = asyncio.create_task(
        harness.execute("bash", {"command": "rm a.txt"}, tool, timeout=timeout)
    )
    await began.wait()
    if ending == "is cancelled":
        await harness.cancel((await last_run(harness)).id)
    elif ending == "is interrupted":
        call.cancel()
    await asyncio.gather(call, return_exceptions=True)
    run = await last_run(harness)
    assert changes(run) == {"a.txt": "deleted"}
    assert ending != "fails" or run.outcome.exit_code == 3
    await harness.rollback(run.id)
    assert tree("w") == first


async def test_newer_work_is_never_destroyed(harness):
    run = await sh(harness, "echo x > a.txt; touch c")
    put("w/a.txt", "mine")
    with pytest.raises(pev.RollbackConflict):
        await harness.rollback(run.id)
    assert Path("w/a.txt").read_text() == "mine" and Path("w/c").exists()


async def test_a_session_of_commands_and_file_tools(harness):
    first = tree("w")
    with pev.context(session_id="s"):
        await sh(harness, "mkdir new; mv a.txt new/")
        await write(harness, "w/new/a.txt", "rewritten")
        await sh(harness, "chmod 700 new/a.txt; ln -s new/a.txt a.txt; exit 1")
    await harness.rollback_session("s")
    assert tree("w") == first


async def test_a_long_command_holds_nobody_up_and_leaves_others_their_changes(harness):
    finish = await start(harness, "touch early", "touch late")
    written = await write(harness, "w/a.txt", "by a file tool")
    run = await finish()
    assert changes(run) == {"early": "created", "late": "created"}
    await harness.rollback(run.id)
    assert Path("w/a.txt").read_text() == "by a file tool"
    await harness.rollback(written.id)
    assert Path("w/a.txt").read_text() == "one\n"


async def test_overlapping_commands_are_undone_only_together(harness):
    first = tree("w")
    finish = await start(harness, "touch early", "touch late")
    short = await sh(harness, "rm a.txt")
    with pytest.raises(pev.RollbackRefused, match="still running"):
        await harness.rollback(short.id)
    long = await finish()
    assert (short.snapshot.shared_with, long.snapshot.shared_with) == ([long.id], [short.id])
    assert any("cannot be assigned" in warning for warning in long.warnings)
    for run in (short, long):
        with pytest.raises(pev.RollbackRefused, match="--together"):
            await harness.rollback(run.id)
    await harness.rollback(short.id, together=True)
    assert tree("w") == first
    assert (await harness.run(long.id)).status == "rolled_back"


async def test_the_run_and_its_undo_say_what_is_not_taken_back(harness):
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    identity = "-c user.name=T -c user.email=t@example.org -c commit.gpgsign=false"
    run = await sh(harness, f"echo x > a.txt; git {identity} commit -qam second; touch ../outside")
    repository = tree("w/.git")
    undone = await harness.rollback(run.id)
    for said in (" ".join(run.warnings), " ".join(undone.undo.notes)):
        assert "HEAD moved" in said and "outside" in said
    assert tree("w/.git") == repository


async def test_past_the_limits_the_call_runs_and_says_why_it_cannot_be_undone(open_harness):
    for name in "abc":
        put(f"w/{name}", name)
    harness = await open_harness(approve, **SETTINGS, snapshots={"maxFiles": 2})
    run = await sh(harness, "rm a")
    assert (run.status, run.undoable) == ("verified", False)
    with pytest.raises(pev.RollbackRefused, match="maxFiles"):
        await harness.rollback(run.id)


async def test_the_commands_of_a_plan_are_captured_one_by_one(harness):
    first, tool = tree("w"), harness.tool(bash)
    steps = [pev.step(tool, command="rm a.txt"), pev.step(tool, command="touch c")]
    async with harness.plan("Tidy up", steps) as plan:
        await tool.aio("rm a.txt")
        await tool.aio("touch c")
    assert plan.run.snapshot is None
    await harness.rollback(plan.run.id)
    assert tree("w") == first


async def test_an_approver_is_told_what_an_undo_would_not_take_back(open_harness):
    put("w/a.txt", "one")
    shown = []
    harness = await open_harness(lambda run: shown.append(run.warnings) or False, **SETTINGS)
    with pytest.raises(pev.Rejected):
        await harness.execute("bash", {"command": "git push"}, lambda command: None)
    assert any("It may act outside the workspace" in warning for warning in shown[0])


async def test_a_file_written_into_a_running_commands_new_folder_is_undone_first(harness):
    first = tree("w")
    with pev.context(session_id="s"):
        finish = await start(harness, "rm a.txt; mkdir a.txt")
        await write(harness, "w/a.txt/inner", "x")
        await finish()
    await harness.rollback_session("s")
    assert tree("w") == first


async def test_a_file_with_several_names_is_put_back_under_each(harness):
    bash("ln a.txt b; ln a.txt c")
    first = tree("w")
    await harness.rollback((await sh(harness, "echo more >> a.txt; mv c d")).id)
    assert tree("w") == first


async def test_content_is_stored_once_and_pruning_frees_it(harness):
    def stored():
        folder = harness.settings.snapshot_folder()
        return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]

    put("w/copy.txt", "one\n")
    gone = await sh(harness, "rm -r src; echo made > c")
    assert (stored().count(b"one\n"), stored().count(b"two\n")) == (1, 1)
    await harness.rollback((await sh(harness, "echo brief > c")).id)
    await sh(harness, "rm c")
    for path in harness.settings.snapshot_folder().iterdir():
        os.utime(path, (0, 0))
    await harness.prune(timedelta(0))
    assert not {b"two\n", b"made\n", b"brief\n"} & set(stored())
    with pytest.raises(pev.RollbackRefused, match="pruned"):
        await harness.rollback(gone.id)
    await harness.rollback((await sh(harness, "rm a.txt")).id)
    assert Path("w/a.txt").read_text() == "one\n"


async def test_a_command_that_reports_after_it_was_given_up_is_captured_anew(harness):
    """As when a person comes back to the host's prompt after a long time, and says yes."""
    first = tree("w")
    ticket = await harness.begin("bash", {"command": "rm a.txt"}, tentative=True, timeout=0.01)
    await run_in(harness, "escalated")
    other = await sh(harness, "touch c")
    bash("rm a.txt")
    run = await harness.finish(ticket, result="")
    assert changes(run) == {"a.txt": "deleted"} and "given up" not in " ".join(run.warnings)
    await harness.rollback(run.id)
    await harness.rollback(other.id)
    assert tree("w") == first


async def test_a_thread_that_outlives_its_timeout_is_captured_when_it_ends(harness):
    go_on = threading.Event()

    @harness.tool(command="command", timeout=0.05)
    def slow(command):
        go_on.wait()
        return bash(command)

    with pytest.raises(pev.Escalated):
        await slow.aio("rm a.txt")
    go_on.set()
    assert changes(await run_in(harness, "verified")) == {"a.txt": "deleted"}


async def test_in_a_home_folder_the_approver_is_told_that_there_is_no_undo(
    open_harness, monkeypatch
):
    put("w/a.txt", "one")
    monkeypatch.setenv("HOME", str(Path("w").absolute()))
    shown = []
    harness = await open_harness(lambda run: shown.extend(run.warnings) or True, **SETTINGS)
    run = await sh(harness, "rm a.txt")
    assert (run.status, run.undoable) == ("verified", False)
    assert any("cannot be undone" in said and "home folder" in said for said in shown)


async def test_an_ignored_log_that_goes_on_growing_does_not_block_the_undo(harness):
    put("w/.gitignore", "*.log\n")
    put("w/src/.gitignore", "!history.log\n")
    run = await sh(harness, "rm a.txt; echo 1 | tee src/server.log src/history.log")
    bash("echo 2 | tee -a src/server.log src/history.log")
    with pytest.raises(pev.RollbackConflict, match="history"):
        await harness.rollback(run.id)
    put("w/src/history.log", "1\n")
    steps = (await harness.rollback(run.id)).undo.steps
    assert [Path(step.path).name for step in steps if step.status == "kept"] == ["server.log"]
    assert Path("w/src/server.log").read_text() == "1\n2\n" and Path("w/a.txt").exists()


async def test_nor_does_one_in_a_folder_that_the_command_made(harness):
    put("w/.gitignore", "*.log\n")
    run = await sh(harness, "rm a.txt; mkdir -p var/logs; echo 1 | tee var/logs/x.log var/pid")
    bash("echo 2 >> var/logs/x.log")
    assert (await harness.rollback(run.id)).status == "rolled_back"
    assert Path("w/var/logs/x.log").read_text() == "1\n2\n"
    assert Path("w/a.txt").exists() and not Path("w/var/pid").exists()


@pytest.mark.parametrize("was_ignored", [True, False])
async def test_a_session_that_edits_the_ignore_file_is_undone_wholly_or_not_at_all(
    harness, was_ignored
):
    put("w/.gitignore", "*.log\n" * was_ignored)
    with pev.context(session_id="s"):
        await sh(harness, "rm a.txt; echo 1 > x.log")
        await sh(harness, "echo '*.log' >> .gitignore")
    bash("echo 2 >> x.log")
    last = tree("w")
    if was_ignored:
        await harness.rollback_session("s")
        assert Path("w/a.txt").exists() and Path("w/x.log").read_text() == "1\n2\n"
    else:
        with pytest.raises(pev.RollbackConflict):
            await harness.rollback_session("s")
        assert tree("w") == last
