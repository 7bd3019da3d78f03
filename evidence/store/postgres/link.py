"""The connections to the server. They live on one event loop, and are made again when they drop."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

import asyncpg

from pev.evidence.errors import StoreError
from pev.evidence.store.errors import Forbidden
from pev.evidence.store.postgres.address import MALFORMED, Address
from pev.evidence.store.postgres.session import Connection as Connection
from pev.evidence.store.postgres.session import configure, require_own_session
from pev.evidence.store.postgres.text import escape, unescape
from pev.evidence.store.sql import PARAMETER
from pev.evidence.store.tables import Row

T = TypeVar("T")

PATIENCE_SECONDS = 10.0
"""How long a call waits for a server that is away, or for a lock."""
SILENCE_SECONDS = 30.0
"""After so long without a reply, a connection counts as dropped."""

FAILURES = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.TargetServerAttributeNotMatched,
    OSError,
)
# Lost connections, deadlocks, a full or stopping server, and a primary that has become a standby.
_PASSING = ("08", "40", "53300", "57P", "25006")
_ADVICE = {
    "28": "Check the user and password in store.url.",
    "3D": "Create the database, or correct store.url.",
    "42501": "Use an operator's role, or give this one its rights with `pev store roles`.",
    "53100": "Free some disk space on the server.",
    "53300": "Raise the server's max_connections, or run fewer processes.",
    "55P03": "Another program holds a lock in it; stop that program and try again.",
    "P0001": "Restart this process.",
}


@lru_cache(maxsize=512)
def _numbered(sql: str) -> tuple[str, tuple[str, ...]]:
    names = tuple(dict.fromkeys(PARAMETER.findall(sql)))
    return PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", sql), names


def bind(sql: str, parameters: Row) -> list[Any]:
    """A statement with `:name` parameters, as the driver's arguments."""
    text, names = _numbered(sql)
    return [text, *(escape(parameters[name]) for name in names)]


async def fetch(connection: Connection, sql: str, /, **parameters: Any) -> list[Any]:
    rows = await connection.fetch(*bind(sql, parameters))
    return [tuple(map(unescape, row)) for row in rows]


def _is_passing(error: Exception) -> bool:
    if isinstance(error, asyncpg.PostgresError):
        return (error.sqlstate or "").startswith(_PASSING)
    return not isinstance(error, ValueError)  # the driver's word for a bad argument


class Lane(Enum):
    """How many connections each kind of work may use, so that a slow list cannot cost a lease."""

    COMMITS = 1
    WRITES = 2
    READS = 3


class Link:
    """Made on the loop that it lives on. Only `hop`, `post` and `failure` work from any other."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._loop = asyncio.get_running_loop()
        self._idle: list[Connection] = []
        self._slots = {lane: asyncio.Semaphore(lane.value) for lane in Lane}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._writes: set[asyncio.Task[Any]] = set()
        self._closed = False
        self._pooler_checked = False

    def failure(self, error: Exception) -> StoreError:
        state = getattr(error, "sqlstate", None) or ""
        advice = next(
            (text for code, text in _ADVICE.items() if state.startswith(code)),
            "Check store.url, and that the server is running.",
        )
        cause = str(error).partition("\n")[0].rstrip(".") or "the server did not answer"
        kind = Forbidden if state == "42501" else StoreError
        return kind(f"The store at {self.address.shown} cannot be used: {cause}. {advice}")

    async def connect(self) -> Connection:
        settings = {
            **self.address.options.settings,
            # Without pg_temp at the end, a temporary table could stand in for one of ours.
            "search_path": f'"{self.address.schema}", pg_temp',
            "synchronous_commit": "on",
            "default_transaction_isolation": "read committed",
            "lock_timeout": f"{PATIENCE_SECONDS * 1000:.0f}",
            # Every statement has an index, and a plan made while a table was small is kept.
            "enable_seqscan": "off",
            "jit": "off",
        }
        db = await self._dial()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):  # a full pooler makes a client wait
                if not self._pooler_checked:
                    await require_own_session(db, self.address, self._dial)
                    self._pooler_checked = True
                await configure(db, self.address, settings)
        except BaseException:
            db.terminate()
            raise
        return db

    async def _dial(self) -> Connection:
        try:
            return await asyncpg.connect(
                self.address.dsn,
                timeout=self.address.options.timeout or PATIENCE_SECONDS,
                max_cached_statement_lifetime=0,
            )
        except (ValueError, OverflowError):
            raise StoreError(MALFORMED) from None

    def keep(self, connection: Connection) -> None:
        self._idle.append(connection)

    async def run(self, work: Callable[[Connection], Awaitable[T]], lane: Lane = Lane.READS) -> T:
        """Do `work`, again and again while the connection drops and patience lasts."""
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.01
        while True:
            try:
                async with self._slots[lane]:
                    return await self._attempt(work)
            except FAILURES as error:
                if not _is_passing(error) or time.monotonic() > deadline:
                    raise self.failure(error) from None
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.25)

    async def _attempt(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        while self._idle and self._idle[-1].is_closed():
            self._idle.pop()
        connection = self._idle.pop() if self._idle else await self.connect()
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                result = await work(connection)
        except BaseException:
            connection.terminate()
            raise
        self.keep(connection)
        return result

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[Connection]:
        """A connection for long work on the caller's own loop. If it drops, the work fails."""
        try:
            connection = await self.connect()
            try:
                yield connection
            finally:
                connection.terminate()
        except FAILURES as error:
            raise self.failure(error) from None

    def post(self, callback: Callable[[], object]) -> None:
        """Call it on the link's loop. Callbacks run in the order in which they were posted."""
        try:
            if not self._closed:
                self._loop.call_soon_threadsafe(callback)
                return
        except RuntimeError:
            pass
        raise self.closed()

    def closed(self) -> StoreError:
        return StoreError(f"The store at {self.address.shown} was closed. Open it again.")

    def start(self, work: Coroutine[Any, Any, T], *, writes: bool = False) -> "asyncio.Task[T]":
        task = self._loop.create_task(work)
        for tasks in (self._tasks, self._writes) if writes else (self._tasks,):
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        return task

    async def hop(self, work: Callable[[], Coroutine[Any, Any, T]], *, writes: bool = False) -> T:
        """Do `work` on the link's loop. It goes on if the caller is cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def report(task: "asyncio.Task[T]") -> None:
            if error := self.closed() if task.cancelled() else task.exception():
                future.set_exception(error)
            else:
                future.set_result(task.result())

        self.post(lambda: self.start(work(), writes=writes).add_done_callback(report))
        return await asyncio.wrap_future(future)

    async def writes_done(self) -> None:
        """Wait for the writes that have begun."""
        if self._writes:
            await asyncio.wait(self._writes)

    async def close(self) -> None:
        self._closed = True
        await asyncio.sleep(0)  # what was posted becomes a task, and so gets its answer
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        goodbyes = [connection.close(timeout=1) for connection in self._idle]
        await asyncio.gather(*goodbyes, return_exceptions=True)
