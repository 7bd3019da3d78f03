"""Opens the SQLite file: makes it, checks that it is ours, and migrates it."""

import os
import sqlite3
import stat
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pev.evidence.errors import StoreError
from pev.evidence.gitignore import ignore_files, literal
from pev.evidence.store.sql import latest_format, migrations, named_queries
from pev.evidence.store.sqlite.database import Database
from pev.evidence.store.sqlite.locks import OPENING, LockFile

QUERIES = named_queries(Path(__file__).with_name("queries.sql"))
MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_SECONDS = 10.0
OLDEST_SQLITE = (3, 33, 0)
APPLICATION_ID = int.from_bytes(b"pev1")

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's too.
_creating = threading.Lock()


class _Connection(Database):
    def close(self) -> None:
        super().close()
        _open.pop(self, None)


# A forked child inherits SQLite's notes of the locks on these files, but not the locks. Even a
# new connection would take none, and another process would delete the log that it writes to.
_open: weakref.WeakKeyDictionary[_Connection, os.stat_result] = weakref.WeakKeyDictionary()
_inherited: list[os.stat_result] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_open.values()))


def connect_writer(path: Path) -> Database:
    _require_sqlite()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _creating, suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    real = path.resolve()  # SQLite keeps the log beside the file, not beside a link to it
    _unlock_companions(real)
    with _opening(path) as db:
        # A connection that may write would fold a leftover log into a file that we then refuse.
        with closing(_connect(path, "ro" if Path(f"{real}-wal").exists() else "rw")) as probe:
            version = _version(probe, path)
        _use_wal(db)
    try:
        ends = ("", "-wal", "-shm", "-journal", "-snapshots/")
        ignore_files(real.parent, *(literal(real.name) + end for end in ends))
        ignore_files(path.parent, literal(f"{path.stem}.key"))  # where a key goes by default
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")  # so that what is pruned is gone
        db.execute("PRAGMA temp_store = MEMORY")  # for the undo logs of savepoints
        # A busy batch writes hundreds of pages, mostly the same ones as the last batch did.
        db.execute("PRAGMA wal_autocheckpoint = 4000")
        if version < latest_format(MIGRATIONS):
            _migrate(db, path)
        if [type(salt) for (salt,) in db.read(QUERIES["salt"], ())[0]] != [bytes]:
            raise StoreError(f"The salt of the store at {path} is lost. Restore it from a backup.")
    except BaseException:
        db.close()
        raise
    return db


def connect_reader(path: Path) -> Database:
    with _opening(path) as db:
        db.execute("PRAGMA query_only = ON")
    return db


def _require_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"The store needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, and this Python "
            f"has {sqlite3.sqlite_version}. Use a Python with a newer SQLite, or PostgreSQL."
        )


@contextmanager
def _opening(path: Path) -> Iterator[Database]:
    """A new connection, guarded once the body ends. Meanwhile no other of pev opens or closes."""
    real = os.path.realpath(path)
    with ExitStack() as on_failure:
        db = on_failure.enter_context(closing(_connect(path, "rw")))
        file = on_failure.enter_context(closing(LockFile(real, BUSY_SECONDS)))
        on_failure.callback(db.close)  # before the file, which is closed only if it has no locks
        file.take(OPENING)
        yield db
        db.guard(real, file, BUSY_SECONDS)
        file.release(OPENING)
        on_failure.pop_all()


def _connect(path: Path, mode: str) -> Database:
    file = os.stat(path)
    if any(os.path.samestat(file, other) for other in _inherited):
        raise StoreError(
            f"The store at {path} was open when this process was forked, so SQLite cannot lock "
            "it here. Fork before any harness opens it, or use the spawn start method."
        )
    uri = f"{path.as_uri()}?mode={mode}"
    db = sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, factory=_Connection
    )
    _open[db] = file
    return db


def _unlock_companions(path: Path) -> None:
    """Reading a write-protected store leaves them behind, and they would keep it so for good."""
    for companion in (f"{path}-wal", f"{path}-shm"):
        if not os.access(companion, os.W_OK) and os.access(path, os.W_OK):
            with suppress(OSError):
                os.chmod(companion, stat.S_IMODE(os.stat(path).st_mode))


def _version(db: sqlite3.Connection, path: Path) -> int:
    application, version, objects = db.execute(QUERIES["identify"]).fetchone()
    if application != APPLICATION_ID and (application or version or objects):
        raise StoreError(
            f"{path} is some other program's database, and was left untouched. "
            "Set store.url to a new file."
        )
    if version > (known := latest_format(MIGRATIONS)):
        raise StoreError(
            f"{path} was written by a newer version of pev (format {version}; this one knows "
            f"{known}), and was left untouched. Upgrade pev to open it."
        )
    return int(version)


def _use_wal(db: sqlite3.Connection) -> None:
    # This pragma does not wait for the lock when several processes open a new file together.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            (mode,) = db.execute("PRAGMA journal_mode = WAL").fetchone()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            if mode != "wal":
                raise sqlite3.OperationalError("this file system has no write-ahead log")
            return


def _migrate(db: Database, path: Path) -> None:
    steps = migrations(MIGRATIONS)
    with db.transaction():
        for step in steps[_version(db, path) :]:
            for statement in _statements(step):
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(steps)}")


def _statements(script: str) -> Iterator[str]:
    # executescript() would commit the transaction that makes a migration all or nothing.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
