"""Snapshots, diffs, turns and stale approvals."""

import asyncio
import os
from pathlib import Path

import pytest
from msgspec.structs import replace

import pev
from tests.support import last_run, park, run_in, stored_bytes
from tests.undo.tools import change, put, write


def writer(harness, **options):
    @harness.tool(risk="high", writes="path", content="text", **options)
    async def write_file(path, text, source=None):
        put(path, text)

    return write_file


async def test_a_plan_shows_no_diff_of_a_file_that_a_later_step_changes_unseen(harness):
    @harness.tool(writes=["path"])
    async def tidy(path):
        Path(path).unlink()

    steps = [pev.step(writer(harness), "a.txt", "draft"), pev.step(tidy, "a.txt")]
    [preview] = (await park(harness.plan("Draft", steps).__aenter__)).preview
    assert preview.diff is None and "a later step" in preview.summary


async def test_the_approver_sees_the_diff_and_the_bundle_keeps_it(harness):
    lines = [f"line {n}\n" for n in range(20)]
    put("a.txt", "".join(lines))
    text = "".join([*lines[:10], "new\n", *lines[11:]])
    run = await park(writer(harness), "a.txt", text)
    assert "@@ -8,7 +8,7 @@\n line 7\n line 8\n line 9\n-line 10\n+new\n" in run.preview[0].diff
    await harness.approve(run.id)
    await writer(harness)("a.txt", text)
    changes = (await harness.run(run.id)).changes
    assert [replace(one, before=None, after=None) for one in changes] == run.preview
    items = (await harness.bundle(run.evidence_bundle_id)).items
    assert [item.redacted_payload for item in items if item.source] == [run.preview[0].diff]


async def test_true_bytes_are_kept_once_privately_and_no_diff_shows_a_secret(harness, tmp_path):
    key = "-----BEGIN PRIVATE KEY-----\n" + "".join(f"{n:A>40}\n" for n in range(20))
    put("d/app.env", "DATABASE=dummy-one\n")
    put("d/a.pem", key)
    put("d/b.pem", key)
    put("d/conf", "pin dummy-two\n")

    def edit(path, pin):
        put("d/app.env", "DATABASE=dummy-three\n")
        put("d/a.pem", key.replace("A10", "B10"))
        put("d/conf", f"pin {pin}\n")

    await harness.execute(
        "edit", {"path": "d", "pin": "dummy-four"}, edit, writes="path", secret="pin"
    )
    assert len((await last_run(harness)).changes) == 3
    assert b"dummy-" not in stored_bytes(tmp_path) and b"AAAA" not in stored_bytes(tmp_path)
    folder = harness.settings.snapshot_folder()
    assert [path.read_text() for path in folder.iterdir()].count(key) == 1
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}


async def test_past_the_size_limit_the_approver_is_told_and_undo_is_refused(open_harness):
    harness = await open_harness(snapshots={"maxBytes": 10})
    put("big", "x" * 11)
    run = await park(writer(harness), "big", "small")
    assert "cannot be undone" in run.warnings[0] and not run.undoable
    await harness.approve(run.id)
    await writer(harness)("big", "small")
    with pytest.raises(pev.RollbackRefused, match="maxBytes"):
        await harness.rollback(run.id)
    assert Path("big").read_text() == "small"


async def test_a_snapshot_that_cannot_be_kept_stops_the_call(harness):
    harness.settings.snapshot_folder().write_text("in the way")
    with pytest.raises(pev.StoreError, match="snapshot"):
        await change(harness, ["a"], pytest.fail)
    harness.settings.snapshot_folder().unlink()
    assert (await write(harness, "a", "1")).status == "verified"


async def test_a_folder_that_holds_the_store_leaves_the_store_out(harness):
    run = await change(harness, ["."], lambda: put("a", "1"))
    assert [Path(found.path).name for found in run.changes] == ["a"]


@pytest.mark.parametrize(
    "meddle",
    [
        lambda: put("notes.md", "old\nadded by hand"),
        lambda: os.chmod("notes.md", 0o600),
        lambda: os.remove("notes.md"),
        lambda: put("src/new", ""),
    ],
)
async def test_a_target_that_changed_voids_the_approval(harness, meddle):
    put("notes.md", "old")
    put("src/a", "")
    tool = writer(harness, reads="source")
    with pev.context(call_id="c"):
        task = asyncio.create_task(tool("notes.md", "new", "src"))
        run = await run_in(harness, "awaiting_approval")
        meddle()
        await harness.approve(run.id)
        with pytest.raises(pev.Rejected, match="changed after approval") as caught:
            await task
        assert not os.path.exists("notes.md") or "old" in Path("notes.md").read_text()
        assert (await park(tool, "notes.md", "new", "src")).previous_run_id == caught.value.run.id


async def test_a_touch_or_a_new_neighbour_does_not(harness):
    put("a", "old")
    tool = writer(harness, reads="source")
    run = await park(tool, "out/b", "new", "a")
    put("a", "old")
    put("out/neighbour", "")
    await harness.approve(run.id)
    await tool("out/b", "new", "a")
    assert Path("out/b").read_text() == "new"


async def test_runs_on_one_path_take_turns_across_harnesses(harness, open_harness):
    put("d/log", "")
    os.symlink("d", "alias")

    async def append(path, n):
        before = Path("d/log").read_text()
        await harness.runs()  # lets the others run, if nothing holds them back
        put("d/log", f"{before}{n}\n")

    harnesses = [harness, await open_harness()]
    await asyncio.gather(
        *(
            harnesses[n % 2].execute("append", {"path": path, "n": n}, append, writes="path")
            for n, path in enumerate(["d/log", "d", "alias/log"] * 3)
        )
    )
    assert len(Path("d/log").read_text().split()) == 9
    for run in await harness.runs():
        added = [line for line in run.changes[0].diff.split("\n")[2:] if line[:1] == "+"]
        assert added == [f"+{run.arguments['n']}"]


async def test_neighbours_and_nested_calls_do_not_wait(harness):
    barrier = asyncio.Barrier(2)

    async def outer(path):
        await barrier.wait()
        await write(harness, path, "inner")

    await asyncio.gather(
        *(harness.execute("outer", {"path": p}, outer, writes="path") for p in "ab")
    )
    assert [run.status for run in await harness.runs()] == ["verified"] * 4


async def test_a_dead_writers_turn_passes_on_and_a_live_ones_is_waited_for(open_harness, spawn):
    harness = await open_harness(timeouts={"turnSeconds": 0.3})
    agent = spawn("""
        import asyncio, pev
        hang = lambda path: asyncio.Event().wait()
        asyncio.run(pev.Harness().execute("hang", {"path": "a"}, hang, writes="path"))
    """)
    held = await run_in(harness, "executing")
    with pytest.raises(pev.Rejected, match=held.id):
        await write(harness, "a", "1")
    agent.kill()
    agent.wait()
    assert (await write(harness, "a", "1")).status == "verified"


@pytest.mark.parametrize(("touched", "ending"), [(False, "cancelled"), (True, "escalated")])
async def test_a_tentative_run_gives_up_its_paths(harness, touched, ending):
    ticket = await harness.begin(
        "w", {"path": "a"}, writes="path", risk="high", prompt="the prompt"
    )
    assert "risk is high" in ticket.ask
    if touched:
        put("a", "theirs")
    await write(harness, "a", "next")
    assert ((await harness.run(ticket.run_id)).status, await harness.ledger()) == (ending, [])


async def test_a_hosts_prompt_is_on_record_once_the_tool_has_run(harness, open_harness):
    with pev.context(call_id="c"):
        await harness.begin("w", {"path": "a"}, writes="path", risk="high", prompt="the prompt")
        put("a", "1")
        other = await open_harness()
        run = await other.finish((await other.find("w", {"path": "a"})).id)
    assert (run.status, (await harness.ledger())[0].decided_by) == ("verified", "the prompt")
    await harness.rollback(run.id)
    assert not os.path.exists("a")
