"""Lets a process be killed at a chosen boundary. The product has no hook for this."""

import json
import os
import re
import signal
import sqlite3
import sys
import threading
from collections import Counter
from typing import NamedTuple

EFFECT = "effect"
FILE = "file"
BACKGROUND = ("leases", "tree", "checkpoints")
"""Commits that a timer makes, and no call."""

_FILE_EVENTS = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")
_WRITE = re.compile(r"^ *(?:(CREATE) |(?:INSERT|DELETE)[A-Z ]* (?:INTO|FROM) (\w+))", re.MULTILINE)


class Boundary(NamedTuple):
    """The moment just before or after a process's `nth` effect, file change or kind of commit.

    A commit is named by its journal event or else by its table. `*` is any commit.
    """

    side: str
    name: str
    nth: int = 1


class Fuse:
    """Notes each boundary that this process passes, and kills the process at `fatal`."""

    def __init__(self, book, who, life, fatal):
        self._book, self._who, self._life, self._fatal = book, who, life, fatal
        self._passed = Counter()
        self._lock = threading.Lock()

    def passing(self, side, names):
        with self._lock:
            for name in [*names, *["*"] * (names not in ([EFFECT], [FILE]))]:
                self._passed[side, name] += 1
                here = Boundary(side, name, self._passed[side, name])
                if here == self._fatal:
                    os.kill(os.getpid(), signal.SIGKILL)
                if name != "*":
                    self._book.note("passed", who=self._who, life=self._life, boundary=here)

    def watch_files(self, folders):
        """Pass a boundary before each change in these folders, or among the snapshots."""
        places = tuple(os.path.abspath(folder) + os.sep for folder in folders)

        def watch(event, args):
            if event in _FILE_EVENTS or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
                path = os.path.abspath(args[0]) if not isinstance(args[0], int) else ""
                if str(path).startswith(places) or "snapshots/" in str(path):
                    self.passing("before", [FILE])

        if places:
            sys.addaudithook(watch)

    def watch_postgres(self):
        """Wrap each statement that this process sends to PostgreSQL."""
        import asyncpg

        fetch = asyncpg.Connection.fetch

        async def watched(db, sql, *args):
            if "commit_batch(" in sql:
                names = [json.loads(change)["event"]["kind"] for change in args[3]]
            else:
                names = [table for _, table in _WRITE.findall(sql.lstrip())][:1]
                names += ["turns"] * ("take_turn(" in sql)
                names += ["create"] * ("UPDATE pev_format" in sql)  # within the migration
            if not names:
                return await fetch(db, sql, *args)
            self.passing("before", names)
            rows = await fetch(db, sql, *args)
            self.passing("after", names)
            return rows

        asyncpg.Connection.fetch = watched

    def watch_sqlite(self):
        """Wrap each SQLite connection that this process opens from now on."""
        connect, fuse = sqlite3.connect, self

        class Watching:
            def execute(self, sql, *args):
                if sql.strip().upper() != "COMMIT":
                    return super().execute(sql, *args)
                return self.commit()

            def __exit__(self, failure, *rest):
                if failure is None and self.in_transaction:
                    self.commit()
                self.written.clear()
                return super().__exit__(failure, *rest)

            def commit(self):
                writes = [found for statement in self.written.values() for found in statement]
                tables = [table.lower() for found in writes for table in found if table]
                self.written.clear()
                names = [name for name in ("create", "turns", *BACKGROUND) if name in tables]
                if count := tables.count("journal"):
                    latest = "SELECT kind FROM journal ORDER BY seq DESC LIMIT ?"
                    names = [kind for (kind,) in self.execute(latest, [count])]
                fuse.passing("before", names)
                super().commit()
                fuse.passing("after", names)

        def watched(*args, factory=sqlite3.Connection, **options):
            db = connect(*args, factory=type("Watched", (Watching, factory), {}), **options)
            written = db.written = {}  # by statement, since each of its triggers traces it again
            db.set_trace_callback(lambda sql: written.update({sql: _WRITE.findall(sql[:400])}))
            return db

        sqlite3.connect = watched
