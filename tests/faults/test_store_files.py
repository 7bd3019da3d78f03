"""Other code in the process reads, copies, deletes or replaces the files of an open store."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import pev
from pev.evidence.store import open_store
from pev.evidence.store.audit import audit_of
from pev.evidence.store.sqlite import locks, schema
from tests.faults.support import charge, effects
from tests.support import ROOT, line

STORE = ".pev/pev.db"
FILES = [STORE, f"{STORE}-wal", f"{STORE}-shm"]

OTHER_PROGRAM = """
import sqlite3, sys
db = sqlite3.connect(".pev/pev.db", timeout=0, isolation_level=None)
try:
    print([db.execute(sql).fetchall() for sql in sys.argv[1:]][-1])
except sqlite3.OperationalError as error:
    print(error)
db.close()
"""


def other_program(*statements):
    command = [sys.executable, "-IS", "-c", OTHER_PROGRAM, *statements]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def drop_posix_locks():
    for name in FILES:
        Path(name).read_bytes()


@pytest.fixture
def writer(tmp_path):
    with closing(schema.connect_writer(tmp_path / STORE)) as db:
        db.execute("CREATE TABLE notes (text)")
        yield db


ARCHIVIST = """
    import asyncio, os, shutil, signal, subprocess, sys
    sys.path.insert(0, sys.argv[1])
    import pev
    from tests.faults.support import charge

    async def main():
        harness = pev.Harness()
        await charge(harness, "0", lambda: shutil.make_archive("all", "tar", ".pev"))
        subprocess.run([sys.executable, "-m", "pev", "runs"], capture_output=True, check=True)
        for number in range(1, 5):
            await charge(harness, str(number))
        os.kill(os.getpid(), signal.SIGKILL)

    asyncio.run(main())
"""


async def test_calls_that_follow_an_archiving_tool_survive_a_kill(configure, spawn):
    configure()
    assert spawn(ARCHIVIST, ROOT).wait() == -9
    async with pev.Harness() as harness:
        for number in "01234":
            await charge(harness, number)
    assert effects() == [*"01234"]


def test_another_program_neither_deletes_the_log_nor_resets_its_index(writer):
    drop_posix_locks()
    index = Path(FILES[2]).read_bytes()[:96]
    assert other_program("SELECT count(*) FROM notes") == "[(0,)]"
    assert Path(FILES[2]).read_bytes()[:96] == index
    with writer.transaction():
        writer.execute("INSERT INTO notes VALUES ('ours')")
    assert other_program("SELECT * FROM notes") == "[('ours',)]"


def test_no_other_program_writes_in_mid_transaction(writer):
    with writer.transaction():
        writer.execute("INSERT INTO notes VALUES ('ours')")
        drop_posix_locks()
        assert other_program("INSERT INTO notes VALUES ('theirs')") == "database is locked"
    assert other_program("INSERT INTO notes VALUES ('later')", "SELECT * FROM notes") == (
        "[('ours',), ('later',)]"
    )


def test_a_write_that_slips_in_right_after_begin_is_kept(writer, monkeypatch):
    take_over = locks.LockFile.take_over

    def too_late(*args):
        monkeypatch.setattr(locks.LockFile, "take_over", take_over)
        drop_posix_locks()
        assert other_program("INSERT INTO notes VALUES ('theirs')") == "[]"
        take_over(*args)

    monkeypatch.setattr(locks.LockFile, "take_over", too_late)
    with writer.transaction():
        writer.execute("INSERT INTO notes VALUES ('ours')")
    assert other_program("SELECT * FROM notes") == "[('theirs',), ('ours',)]"


async def test_a_long_read_keeps_its_moment(harness, tmp_path):
    await harness.create_bundle({})
    store = await open_store(tmp_path / STORE)
    try:
        async with audit_of(store).view() as view:
            assert await view.count("runs") == 0
            drop_posix_locks()
            other_program("DELETE FROM bundles", "PRAGMA wal_checkpoint(TRUNCATE)")
            assert await view.count("bundles") == 1
    finally:
        await store.close()


def test_a_short_read_keeps_its_moment(writer):
    writer.execute("INSERT INTO notes VALUES ('kept')")

    def meanwhile():
        drop_posix_locks()
        return other_program("DELETE FROM notes", "PRAGMA wal_checkpoint(TRUNCATE)")

    with closing(schema.connect_reader(Path(STORE).resolve())) as reader:
        reader.create_function("meanwhile", 0, meanwhile)
        ((row,),) = reader.read("SELECT meanwhile(), (SELECT text FROM notes)", ())
    assert row[1] == "kept"


BUSY_AGENT = """
    import asyncio, sys, threading
    from pathlib import Path
    import pev

    def search():
        while True:
            for end in ("", "-shm"):
                open(f".pev/pev.db{end}").close()

    async def main():
        async with pev.Harness() as harness:
            for _ in range(60):
                await harness.create_bundle({"summary": "x" * 400})

    sys.setswitchinterval(0.0001)
    threading.Thread(target=search, daemon=True).start()
    asyncio.run(main())
"""


async def test_agents_that_keep_dropping_their_locks_lose_nothing(harness, spawn):
    agents = [spawn(BUSY_AGENT) for _ in range(3)]
    while any(agent.poll() is None for agent in agents):
        await asyncio.to_thread(other_program, "PRAGMA wal_checkpoint(TRUNCATE)")
    assert [agent.returncode for agent in agents] == [0, 0, 0]
    assert len(await harness.bundles(limit=500)) == 180
    assert (await harness.audit()).ok


async def test_closing_leaves_no_log_and_no_descriptor(configure):
    before = set(os.listdir("/dev/fd"))
    async with pev.Harness(configure()) as first, pev.Harness() as second:
        await charge(first, "c")
        assert (await second.audit()).ok
    assert set(os.listdir("/dev/fd")) <= before
    assert [name for name in FILES if os.path.exists(name)] == [STORE]


async def test_closing_leaves_the_locks_of_the_applications_own_connection(configure):
    async with pev.Harness(configure()):
        own = sqlite3.connect(STORE, isolation_level=None)
        own.execute("BEGIN IMMEDIATE")
    with closing(own):
        assert other_program("BEGIN IMMEDIATE") == "database is locked"


FORKER = """
    import os, signal, sys
    from pathlib import Path
    from pev.evidence.store.sqlite import schema

    db = schema.connect_writer(Path(".pev/pev.db").resolve())
    with db.transaction():
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        print(os.getpid(), flush=True)
        signal.alarm(60)
        signal.pause()
"""


async def test_a_forked_child_keeps_no_lock_of_its_killed_parent(harness, spawn):
    parent = spawn(FORKER)
    child = int(await line(parent))
    try:
        assert parent.wait() == -9
        assert await charge(harness, "c") == "charged"
    finally:
        os.kill(child, 9)


def replace(name):
    os.replace(shutil.copy(name, "copy"), name)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("harm", "said"), [(os.remove, "deleted"), (replace, "replaced")])
async def test_a_file_that_is_gone_stops_the_next_tool(harness, name, harm, said):
    await charge(harness, "before")
    harm(name)
    for _ in range(2):
        with pytest.raises(pev.StoreError, match=f"{Path(name).name} was {said} while it was open"):
            await charge(harness, "after")
    assert effects() == ["before"]


async def test_the_commits_in_a_deleted_log_are_saved(harness):
    await charge(harness, "before")
    os.remove(FILES[1])
    with pytest.raises(pev.StoreError):
        await charge(harness, "after")
    with closing(sqlite3.connect(shutil.copy(STORE, "copy"))) as copy:
        assert copy.execute("SELECT status FROM runs").fetchall() == [("verified",)]


@pytest.mark.parametrize("names", [FILES[:1], FILES[1:], FILES])
async def test_an_old_copy_written_over_the_files_stops_the_next_tool(harness, names):
    await charge(harness, "first")
    copies = {name: Path(name).read_bytes() for name in names}
    await charge(harness, "second")
    for name, old in copies.items():
        with open(name, "r+b") as file:
            file.write(old)
    with pytest.raises(pev.StoreError, match="overwritten while it was open"):
        await charge(harness, "third")
    assert effects() == ["first", "second"]


async def test_a_store_behind_a_link_works(configure):
    os.mkdir(".pev")
    os.mkdir("volume")
    Path("volume/real.db").touch()
    os.symlink("../volume/real.db", STORE)
    async with pev.Harness(configure()) as harness:
        assert await charge(harness, "c") == "charged"


async def test_an_old_sqlite_is_told_the_version_that_is_needed(configure, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 32, 3))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.32.3")
    with pytest.raises(pev.StoreError, match=r"needs SQLite 3\.33\.0 or later.* has 3\.32\.3"):
        await charge(pev.Harness(configure()), "c")
    assert not os.path.exists(".pev")
