"""Looking at files, and putting them back, harms no database, pipe or lock."""

import fcntl
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest

import pev
from pev.evidence.files.reading import Reader
from pev.verifiers import file_contains, file_equals, file_has_digest, sqlite_returns
from tests.support import last_run, park
from tests.undo.test_effect_checks import outcome
from tests.undo.test_snapshots import writer
from tests.undo.tools import change, put, write


def is_locked(path):
    probe = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    done = subprocess.run([sys.executable, "-S", "-c", probe, path], capture_output=True)
    return b"BlockingIOError" in done.stderr


def connect(path, mode):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    db.executescript(f"PRAGMA journal_mode={mode}; CREATE TABLE IF NOT EXISTS t (x)")
    return closing(db)


async def look_in_every_way(harness, path):
    """A snapshot, a diff, an approval's fingerprint and preview, an undo, and each check."""
    await harness.rollback((await change(harness, ["d"], lambda: put("d/note", "x"))).id)
    await park(writer(harness, reads="source"), path, "new", "d")
    checks = [file_contains(path, "x"), file_equals(path, "x"), file_has_digest(path, "0")]
    with suppress(pev.RunError):
        await harness.execute("look", {}, dict, verify=[*checks, sqlite_returns(path, "SELECT 1")])


async def test_an_open_database_keeps_its_locks(harness):
    with connect("d/app.db", "WAL") as db:
        db.execute("INSERT INTO t VALUES (1)")
        os.link("d/app.db", "d/other name")
        await look_in_every_way(harness, "d/app.db")
        assert is_locked("d/app.db") and is_locked("d/app.db-shm")


@pytest.mark.parametrize("text", ["", "4711\n"])
async def test_a_lock_file_stays_locked(harness, text):
    put("d/app.pid", text)
    with open("d/app.pid", "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        await look_in_every_way(harness, "d/app.pid")
        assert is_locked("d/app.pid")


def test_a_database_that_is_opened_in_the_middle_of_a_capture_keeps_its_locks():
    put("first", "x")
    with connect("d/app.db", "WAL"):
        pass
    with Reader() as reader:
        assert list(reader.chunks("first")) == [b"x"]
        with connect("d/app.db", "WAL"):
            assert b"".join(reader.chunks("d/app.db")).startswith(b"SQLite")
            assert is_locked("d/app.db")


def test_the_child_reads_whole_files_also_after_one_was_left_half_read():
    content = bytes(range(256)) * 10_000
    put("big \udcff\n", content)
    put("page", b"p" * 512)
    with Reader() as reader:
        assert next(reader.chunks("big \udcff\n")) == content[: 1024 * 1024]
        assert b"".join(reader.chunks("page")) == b"p" * 512
        assert b"".join(reader.chunks("big \udcff\n")) == content
        late = reader.chunks("page")
        os.remove("page")
        with pytest.raises(FileNotFoundError):
            list(late)


async def test_a_pipe_keeps_what_is_in_it(harness):
    os.mkdir("d")
    os.mkfifo("d/pipe")
    with open("d/pipe", "r+b", buffering=0) as pipe:
        pipe.write(b"waiting")
        await look_in_every_way(harness, "d/pipe")
        os.set_blocking(pipe.fileno(), False)
        assert pipe.read(100) == b"waiting"


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
@pytest.mark.parametrize("holder", ["this process", "another"])
async def test_an_undo_waits_until_a_database_is_closed(harness, mode, holder):
    def insert():
        with connect("d/app.db", mode) as db:
            db.execute("INSERT INTO t VALUES (1)")

    insert()
    run = await change(harness, ["d"], insert)
    hold = "import sqlite3 as s; db = s.connect('d/app.db'); [*db.execute('SELECT * FROM t')]"
    if holder == "another":
        argv = [sys.executable, "-uc", f"{hold}; print(); input()"]
        held = subprocess.Popen(argv, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL)
        held.stdout.readline()
    else:
        held = connect("d/app.db", mode)
    with held, pytest.raises(pev.RollbackRefused, match="open database"):
        await harness.rollback(run.id)
    await harness.rollback(run.id)
    with connect("d/app.db", mode) as db:
        assert db.execute("SELECT count(*) FROM t").fetchall() == [(1,)]


async def test_the_log_of_an_open_database_is_not_put_back_under_it(harness):
    with connect("d/app.db", "WAL") as db:
        run = await change(harness, ["d"], lambda: db.executescript("INSERT INTO t VALUES (1)"))
        with pytest.raises(pev.RollbackRefused, match="open database"):
            await harness.rollback(run.id)
        assert is_locked("d/app.db-shm")


async def test_a_database_is_not_put_back_beside_a_newer_log(harness):
    def create():
        with connect("d/app.db", "WAL"):
            pass

    run = await change(harness, ["d"], create)
    crash = (
        "import os, sqlite3; db = sqlite3.connect('d/app.db', isolation_level=None);"
        "db.execute('INSERT INTO t VALUES (1)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", crash], check=True)
    with pytest.raises(pev.RollbackRefused, match=r"app\.db-wal holds changes"):
        await harness.rollback(run.id)


async def test_a_checked_database_can_still_be_undone(harness):
    def insert():
        with connect("d/app.db", "WAL") as db:
            db.execute("INSERT INTO t VALUES (1)")

    insert()
    check = sqlite_returns("d/app.db", "SELECT count(*) FROM t", rows=[[2]])
    await harness.rollback((await change(harness, ["d/app.db"], insert, verify=check)).id)
    assert (await change(harness, ["d/app.db"], insert, verify=check)).undoable


async def test_a_query_binds_values_by_the_applications_adapters(harness, monkeypatch):
    key = (timedelta, sqlite3.PrepareProtocol)
    monkeypatch.setitem(sqlite3.adapters, key, timedelta.total_seconds)
    with connect("d/app.db", "DELETE"):
        check = sqlite_returns("d/app.db", "SELECT ?", ["{wait}"], rows=[[60.0]])
        assert (await outcome(harness, check, {"wait": timedelta(minutes=1)})).status == "passed"


@pytest.mark.parametrize("written", ["d/file", "d/folder/a", "d/folder/new", "d/dangling"])
async def test_a_write_through_a_link_that_leads_out_is_not_called_undone(harness, written):
    put("real", "old")
    put("there/a", "old")
    os.mkdir("d")
    for name, target in (("file", "real"), ("folder", "there"), ("dangling", "none"), ("up", "")):
        os.symlink(f"../{target}", f"d/{name}")
    await harness.rollback((await change(harness, ["d"], lambda: put("d/plain", "new"))).id)
    run = await change(harness, ["d"], lambda: put(written, "newer"))
    assert not run.undoable
    with pytest.raises(pev.RollbackRefused, match="through the link"):
        await harness.rollback(run.id)


async def test_namesakes_of_pevs_own_files_are_captured(open_harness):
    harness = await open_harness(lambda request: True, snapshots={"folder": "snapshots"})
    store = harness.settings.store_location()
    names = ["snapshots.py", "snapshots-old/a", *([f"{store}.md"] * isinstance(store, Path))]
    await change(harness, ["."], lambda: [put(name, "new") for name in names])
    await harness.rollback((await last_run(harness)).id)
    assert not any(map(os.path.exists, names))
    assert not (await write(harness, "snapshots/x", "")).undoable
