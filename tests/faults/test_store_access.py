"""A store that is locked, or that this user may not write."""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pytest

import pev
from pev.evidence.store.sqlite import schema
from pev.evidence.store.sqlite.database import Database
from tests.faults.support import charge, cli, effects, park, refusal
from tests.support import ROOT, last_run, leased_until, line, run_in, until


@contextmanager
def locked(*statements):
    with closing(sqlite3.connect(".pev/pev.db", isolation_level=None, timeout=30)) as db:
        for statement in statements or ["BEGIN IMMEDIATE"]:
            db.execute(statement)
        yield db


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(schema, "BUSY_SECONDS", 0.3)


async def test_a_short_lock_is_waited_out(harness, monkeypatch):
    begin, tries = Database._begin, []
    with locked():
        monkeypatch.setattr(Database, "_begin", lambda db: tries.append(db) or begin(db))
        call = asyncio.create_task(charge(harness, "c"))
        await until(lambda: tries)
        assert (await harness.runs(), call.done(), effects()) == ([], False, [])
    assert (await call, effects()) == ("charged", ["c"])


async def test_a_long_lock_stops_calls_and_decisions_but_not_reading(impatient, harness):
    run = await park(harness, "parked")
    with locked():
        with pytest.raises(pev.StoreError, match="holds its write lock"):
            await charge(harness, "c", writes=lambda _: ["data"])
        assert "holds its write lock" in await refusal("approve", run.id)
        status, said = await cli("show", run.id)
        assert status == 0 and run.id in said
    await charge(harness, "c", writes=lambda _: ["data"])
    assert effects() == ["c"] and not (await harness.run(run.id)).approved


async def test_a_repeat_gets_its_result_although_the_store_is_locked(impatient, harness):
    await charge(harness, "c")
    with locked():
        assert await charge(harness, "c") == "charged"
    assert effects() == ["c"]


async def test_a_lock_that_shuts_out_readers_is_named_too(impatient, configure):
    async with pev.Harness(configure()):
        pass
    with locked("PRAGMA locking_mode = EXCLUSIVE", "BEGIN EXCLUSIVE"):
        with pytest.raises(pev.StoreError, match="holds its write lock"):
            await charge(pev.Harness(), "c")
        assert "holds its write lock" in await refusal("runs")
    assert effects() == []


async def test_a_lock_that_outlasts_a_lease_loses_no_outcome(open_harness):
    agent, operator = await open_harness(store={"leaseSeconds": 0.2}), await open_harness()
    go = asyncio.Event()
    call = asyncio.create_task(charge(agent, "c", go.wait))
    lease = (await run_in(operator, "executing")).lease
    with locked():
        await until(lambda: datetime.now(UTC) > leased_until(lease))
    go.set()
    assert (await call, (await last_run(operator)).status) == ("charged", "verified")


UNPRIVILEGED = """
    import asyncio, json, os, sys
    from pathlib import Path
    sys.path.insert(0, sys.argv[2])
    import pev
    from tests.faults.support import charge, cli, effects, park

    async def attempt():
        try:
            async with pev.Harness() as harness:
                return await charge(harness, "c")
        except pev.StoreError as error:
            return str(error)

    async def try_with(folder, name, mode):
        os.mkdir(folder)
        os.chdir(folder)
        Path("pev.json").write_text('{"harness": {"executionMode": "plan-execute-verify"}}')
        async with pev.Harness() as harness:
            run = await park(harness, "parked")
        before = os.stat(name).st_mode
        os.chmod(name, mode)
        said = [await attempt(), await cli("approve", run.id), await cli("doctor"), effects()]
        os.chmod(name, before)
        return [*said, await attempt()]

    asyncio.run(try_with("imports", ".pev", 0o700))
    if os.getuid() == 0:  # whom no mode stops
        os.chown(sys.argv[1], 65534, 65534)
        os.setgroups([])
        os.setgid(65534)
        os.setuid(65534)
    if not os.access(pev.evidence.__file__, os.R_OK):
        sys.exit(print("null"))
    modes = [(".pev/pev.db", 0o400), (".pev/pev.db", 0), (".pev", 0o500), (".pev", 0)]
    print(json.dumps([
        asyncio.run(try_with(f"{sys.argv[1]}/{index}", *mode)) for index, mode in enumerate(modes)
    ]))
"""


async def test_a_read_only_store_stops_the_call_and_works_once_it_is_writable(spawn):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        trials = json.loads(await line(spawn(UNPRIVILEGED, folder, ROOT)))
    if trials is None:
        pytest.skip("an unprivileged user cannot read this checkout")
    for call, approve, doctor, done, afterwards in trials:
        assert "right to write" in call
        assert approve[0] == 1 and "right to write" in approve[1]
        assert doctor[0] == 1 and "failed Store" in doctor[1]
        assert (done, afterwards) == ([], "charged")
