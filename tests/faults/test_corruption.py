"""A damaged store never lets a call run again, and the audit check never passes it."""

import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import pev
from tests.faults.support import charge, cli, effects, park, refusal
from tests.support import sql

STORE = Path(".pev/pev.db")
CALLS = ["a", "b", "c"]
PAGE = 4096


@pytest.fixture
async def parked(configure):
    """The id of a parked run, in a closed store that has run `CALLS` and has a backup."""
    async with pev.Harness(configure()) as harness:
        for call in CALLS:
            await charge(harness, call)
        run = await park(harness, "parked")
        await harness.checkpoint()
        await harness.backup("backup")
    return run.id


def overwrite(offset, data):
    with STORE.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def spoil_page(name):
    ((page,),) = sql(f"SELECT rootpage FROM sqlite_schema WHERE name = '{name}'")
    overwrite((page - 1) * PAGE, random.Random(page).randbytes(PAGE))


DAMAGE = {
    "header": lambda: overwrite(0, b"\xff" * 100),
    "schema": lambda: overwrite(100, b"\xff" * 1000),
    "page of runs": lambda: spoil_page("runs"),
    "page of the index of calls": lambda: spoil_page("runs_call"),
    "page of the journal": lambda: spoil_page("journal"),
    "page of the ledger": lambda: spoil_page("ledger"),
    "cut in half": lambda: os.truncate(STORE, STORE.stat().st_size // 2),
    "cut within a page": lambda: os.truncate(STORE, 1000),
    "run": lambda: sql("UPDATE runs SET doc = substr(doc, 1, 50)"),
    "run that is not text": lambda: sql("UPDATE runs SET doc = CAST(x'fffe' AS TEXT)"),
    "contract": lambda: sql("UPDATE contracts SET doc = '[]'"),
    "lost contract": lambda: sql("DELETE FROM contracts"),
    "lost salt": lambda: sql("DELETE FROM store"),
    "salt": lambda: sql("UPDATE store SET salt = 7"),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_damage_is_named_and_a_backup_mends_it(parked, damage):
    DAMAGE[damage]()
    with pytest.raises(pev.StoreError, match=r"Restore .* from a backup"):
        async with pev.Harness() as harness:
            for call in CALLS:
                await charge(harness, call)
            await harness.approve(parked)
    assert effects() == CALLS
    assert "backup" in await refusal("approve", parked)
    await refusal("audit", "check")
    for command in (["runs"], ["show", parked], ["doctor"], ["export"]):
        assert (await cli(*command))[0] in (0, 1)

    for stale in STORE.parent.glob("pev.db*"):
        stale.unlink()
    shutil.copy("backup/pev.db", STORE)
    async with pev.Harness() as harness:
        await harness.approve(parked)
        for call in CALLS:
            await charge(harness, call)
        await charge(harness, "parked", risk="high")
        assert effects() == [*CALLS, "parked"] and (await harness.audit()).ok


async def test_whatever_page_is_lost_no_call_runs_again_or_unapproved(parked):
    sound, chance = STORE.read_bytes(), random.Random(8)
    for page in chance.sample(range(len(sound) // PAGE), 12):
        for stale in STORE.parent.glob("pev.db*"):
            stale.unlink()
        STORE.write_bytes(sound)
        overwrite(page * PAGE, chance.choice([bytes(PAGE), chance.randbytes(PAGE)]))
        passed = False
        with suppress(pev.PevError):
            async with pev.Harness() as harness:
                for call in CALLS:
                    with suppress(pev.StoreError):
                        await charge(harness, call)
                with suppress(pev.StoreError):
                    await park(harness, "parked")
                passed = (await harness.audit()).ok
        assert (page, passed, effects()) == (page, False, CALLS)
