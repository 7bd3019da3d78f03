"""One durable call of an async no-op on a SQLite file, by pev, its peers, and the bare floor."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from typing import TypedDict

from tests.benchmarks.support import example_settings


@asynccontextmanager
async def pev_subject(folder, sync=False, **settings):
    import pev

    harness = pev.Harness(example_settings(folder, **settings))
    calls = 0

    @harness.tool
    async def noop(n: int) -> int:
        return n

    @harness.tool
    def sync_noop(n: int) -> int:
        return n

    async def call(n):
        nonlocal calls
        with pev.context(session_id="bench", actor_id="agent", call_id=f"call_{n}"):
            assert await noop(n) == n
        calls += 1

    def sync_call(n):
        nonlocal calls
        with pev.context(session_id="bench", actor_id="agent", call_id=f"call_{n}"):
            assert sync_noop(n) == n
        calls += 1

    async with harness:
        yield sync_call if sync else call
    with closing(sqlite3.connect(folder / "pev.db")) as db:
        for table in ("runs", "contracts"):
            found = db.execute(f"SELECT count(*) FROM {table} WHERE status = 'verified'")
            assert found.fetchone() == (calls,)
        assert db.execute("SELECT count(*) FROM bundles").fetchone() == (calls,)


@asynccontextmanager
async def floor_subject(folder):
    """Two tiny fsynced commits a call, shared between the callers that are waiting."""
    db = sqlite3.connect(folder / "floor.db", check_same_thread=False)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (n)")
    loop, queue = asyncio.get_running_loop(), asyncio.Queue()

    def commit(rows):
        with db:
            db.executemany("INSERT INTO log VALUES (?)", rows)

    async def writer(thread):
        while True:
            batch = [await queue.get()]
            batch += [queue.get_nowait() for _ in range(queue.qsize())]
            await loop.run_in_executor(thread, commit, [(n,) for n, _ in batch])
            for _, done in batch:
                done.set_result(None)

    async def call(n):
        for _ in range(2):
            queue.put_nowait((n, done := loop.create_future()))
            await done

    with closing(db), ThreadPoolExecutor(1) as thread:
        task = asyncio.create_task(writer(thread))
        yield call
        task.cancel()


class State(TypedDict):
    n: int


@asynccontextmanager
async def langgraph_subject(folder):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, StateGraph

    async def noop(state):
        return {"n": state["n"]}

    builder = StateGraph(State).add_node(noop).add_edge(START, "noop").add_edge("noop", END)
    async with AsyncSqliteSaver.from_conn_string(str(folder / "langgraph.db")) as saver:
        graph = builder.compile(checkpointer=saver)

        async def call(n):
            config = {"configurable": {"thread_id": f"call_{n}"}}
            assert (await graph.ainvoke({"n": n}, config, durability="sync"))["n"] == n

        yield call


def dbos_subject(folder):
    with closing(sqlite3.connect(folder / "dbos.db")) as db:
        db.execute("PRAGMA journal_mode=WAL")
    return dbos_at(f"sqlite:///{folder / 'dbos.db'}")


@asynccontextmanager
async def dbos_at(url, **config):
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", **config})

    @DBOS.step()
    async def noop(n):
        return n

    @DBOS.workflow()
    async def workflow(n):
        return await noop(n)

    async def call(n):
        assert await workflow(n) == n

    DBOS.launch()
    yield call
    await asyncio.to_thread(DBOS.destroy)


SUBJECTS = {
    "floor": floor_subject,
    "pev": pev_subject,
    "LangGraph": langgraph_subject,
    "DBOS": dbos_subject,
}
