"""A disk that fills before, during or after a tool or an undo."""

import os
import sqlite3
from contextlib import ExitStack
from pathlib import Path

import pytest

import pev
from tests.faults.support import charge, effects, no_file_past, park, refusal
from tests.support import last_run

ROOM = 2_000_000
"""Enough for the store, and not for `LARGE`."""
LARGE = b"\0" * (ROOM + 1)


async def overwrite(harness, name="data", **options):
    return await charge(
        harness, name, lambda: Path("data").write_text("new"), writes=lambda _: ["data"], **options
    )


async def test_no_tool_runs_and_no_decision_is_taken_until_there_is_room(harness):
    run = await park(harness, "parked")
    with no_file_past(0):
        with pytest.raises(pev.StoreError, match="free space") as caught:
            await charge(harness, "new")
        with pytest.raises(pev.StoreError, match="free space"):
            await harness.approve(run.id)
        assert "free space" in await refusal("approve", run.id)
        assert "failed Store" in await refusal("doctor")
        assert [found.approved for found in await harness.runs()] == [False]
    assert (caught.value.tool_ran, effects()) == (False, [])
    await harness.approve(run.id)
    with no_file_past(0), pytest.raises(pev.StoreError):
        await charge(harness, "parked", risk="high")
    await charge(harness, "parked", risk="high")  # the approval was not used up
    await charge(harness, "new")
    assert effects() == ["parked", "new"]
    assert (await harness.audit()).ok


async def test_a_store_that_runs_out_of_pages_keeps_all_that_it_acknowledged(
    open_harness, monkeypatch
):
    await open_harness()
    connect = sqlite3.connect

    def cramped(*args, **options):
        db = connect(*args, **options)
        (pages,) = db.execute("PRAGMA page_count").fetchone()
        db.execute(f"PRAGMA max_page_count = {pages + 20}")
        return db

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", cramped)
        harness = await open_harness()
    heard = []
    with pytest.raises(pev.StoreError, match="Free some disk space") as caught:
        for number in range(100):
            heard.append(await charge(harness, str(number)))
    roomy = await open_harness()
    assert len(await roomy.runs(status="verified")) == len(heard) > 0
    assert len(effects()) == len(heard) + caught.value.tool_ran
    assert (await roomy.audit()).ok


async def test_a_store_that_could_not_be_made_is_made_later(configure):
    harness = pev.Harness(configure())
    with no_file_past(10_000), pytest.raises(pev.StoreError, match="free space"):
        await charge(harness, "first")
    async with harness:
        await charge(harness, "first")
        assert effects() == ["first"] and (await harness.audit()).ok


async def test_an_outcome_waits_for_room_and_its_paths_are_given_back(harness):
    with ExitStack() as full, pytest.raises(pev.StoreError, match="The tool charge ran"):
        await charge(
            harness, "c", lambda: full.enter_context(no_file_past(0)), writes=lambda _: ["data"]
        )
    run = await last_run(harness)
    assert (run.status, run.tool_ran, run.outcome.result) == ("escalated", "yes", "charged")
    assert (await harness.verify(run.id)).status == "verified"
    with pytest.raises(pev.RollbackRefused, match="could not be captured"):
        await harness.rollback(run.id)
    await overwrite(harness)
    assert effects() == ["c", "data"]


async def test_a_snapshot_with_no_room_stops_the_call_and_leaves_no_part_behind(harness):
    Path("data").write_bytes(LARGE)
    with no_file_past(ROOM), pytest.raises(pev.StoreError, match="snapshot cannot be kept"):
        await overwrite(harness)
    assert effects() == [] and not list(Path(".pev").rglob("partial-*"))
    await overwrite(harness)
    await harness.rollback((await last_run(harness)).id)
    assert Path("data").read_bytes() == LARGE


@pytest.mark.parametrize("in_place", [False, True])
async def test_an_undo_with_no_room_breaks_off_and_is_finished_later(harness, in_place):
    Path("data").write_bytes(LARGE)
    if in_place:
        os.link("data", "alias")
    await overwrite(harness)
    run = await last_run(harness)
    with no_file_past(ROOM):
        with pytest.raises(pev.Escalated, match=r"broke off.*data: File too large"):
            await harness.rollback(run.id)
        assert "broke off" in await refusal("rollback", run.id)
    assert not list(Path().glob(".pev-undo-*"))
    assert in_place or Path("data").read_text() == "new"
    assert (await harness.rollback(run.id)).status == "rolled_back"
    assert Path("data").read_bytes() == LARGE


async def test_an_undo_that_cannot_be_recorded_says_how_far_it_got(harness):
    full, refunds = ExitStack(), []

    async def refund(call):
        refunds.append(full.enter_context(no_file_past(0)))

    @harness.tool(writes=["path"], rollback=refund)
    async def write(path):
        Path(path).write_text("new")

    await write("data")
    run = await last_run(harness)
    with no_file_past(0), pytest.raises(pev.StoreError) as caught:
        await harness.rollback(run.id)
    assert Path("data").exists() and "had begun" not in str(caught.value)
    with full, pytest.raises(pev.StoreError, match=f"undo of run {run.id} had begun"):
        await harness.rollback(run.id)
    assert (await last_run(harness)).reason_code == "undo_broke_off"
    with pytest.raises(pev.RollbackRefused, match="never called again"):
        await harness.rollback(run.id)
    assert (Path("data").exists(), len(refunds)) == (False, 1)


async def test_a_backup_with_no_room_is_not_left_to_be_trusted(harness):
    await charge(harness, "c")
    with no_file_past(50_000):
        assert "space" in await refusal("backup", "copy")
    assert not Path("copy/pev.db").exists()
