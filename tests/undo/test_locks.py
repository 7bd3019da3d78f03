"""Calls that want the same paths: nested, crossed, queued, and cancelled at any moment."""

import asyncio
import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

import pev
from tests.support import last_run, line, until


@pytest.fixture
def write(harness):
    return harness.tool(lambda path, text: Path(path).write_text(text), name="write", writes="path")


@pytest.mark.parametrize("outer_first", [False, True])
@pytest.mark.parametrize("last", ["2", "3", "0"])
async def test_a_session_with_nested_writers_is_undone(harness, write, last, outer_first):
    @harness.tool(writes="path")
    async def edit(path):
        for text in "12":
            await write.aio(path, text)
        await write.aio("beside", "x")
        Path(path).write_text(last)

    Path("f").write_text("0")
    with pev.context(session_id="s"):
        await edit("f")
    if outer_first:
        await harness.rollback((await harness.runs(tool_name="edit"))[0].id)
    await harness.rollback_session("s")
    assert (Path("f").read_text(), Path("beside").exists()) == ("0", False)
    assert {run.status for run in await harness.runs()} == {"rolled_back"}


async def test_a_call_that_outlives_the_tool_that_made_it_is_undone_on_its_own(harness, write):
    go, tasks = asyncio.Event(), []

    async def later():
        await go.wait()
        await write.aio("f", "late")

    await harness.execute("outer", {"path": "f"}, lambda path: keep(tasks, later), writes="path")
    outer = await last_run(harness)
    go.set()
    await tasks[0]
    await harness.rollback(outer.id)
    await harness.rollback((await last_run(harness)).id)
    assert not Path("f").exists()


async def keep(tasks, function):
    tasks.append(asyncio.create_task(function()))


@pytest.mark.parametrize("paths", ["ab", "abc"])
async def test_tools_that_wait_for_each_other_are_told_so_at_once(open_harness, paths):
    barrier = asyncio.Barrier(len(paths))

    async def call(mine, theirs):
        harness = await open_harness()

        async def outer(path):
            await barrier.wait()
            await harness.execute("inner", {"path": theirs}, lambda path: None, writes="path")

        await harness.execute("outer", {"path": mine}, outer, writes="path")

    pairs = zip(paths, paths[1:] + paths[0], strict=True)
    endings = await asyncio.gather(*(call(*pair) for pair in pairs), return_exceptions=True)
    refused = [ending for ending in endings if ending is not None]
    assert refused and all("Deadlock" in str(ending) for ending in refused)


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_a_writer_in_its_own_tools_thread_pool_is_told_why_it_cannot_go_on(
    harness, write, monkeypatch, kind
):
    monkeypatch.setattr("pev._run.locks._PATIENCE_SECONDS", 0.1)

    def in_pool(path):
        with ThreadPoolExecutor() as pool:
            pool.submit(contextvars.copy_context().run, write, path, "with context").result()
            pool.submit(write, path, "without").result()

    async def in_executor(path):
        await asyncio.to_thread(write, path, "with context")
        await asyncio.get_running_loop().run_in_executor(None, write, path, "without")

    outer = in_pool if kind == "sync" else in_executor
    with pytest.raises(pev.Rejected, match="copy_context"):
        await harness.execute("outer", {"path": "f"}, outer, writes="path")
    assert Path("f").read_text() == "with context"


async def test_an_unrelated_thread_waits_for_a_slow_writer(harness, write, monkeypatch):
    monkeypatch.setattr("pev._run.locks._PATIENCE_SECONDS", 0)
    asked, started, go = [], threading.Event(), threading.Event()
    monkeypatch.setattr(
        "pev._run.locks.waits_for_threads",
        lambda work, real=pev._run.locks.waits_for_threads: asked.append(1) or real(work),
    )
    slow = harness.tool(lambda path: started.set() or go.wait(60), name="slow", writes="path")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(slow, "f")
        await until(started.is_set)
        second = pool.submit(write, "f", "second")
        await until(lambda: asked)
        go.set()
        await asyncio.gather(*map(asyncio.wrap_future, (first, second)))
    assert Path("f").read_text() == "second"


async def test_callers_that_wait_for_one_path_do_not_all_keep_asking(harness, monkeypatch):
    monkeypatch.setattr("pev._run.locks._PATIENCE_SECONDS", 600)
    tool, asked = harness.tool(lambda path, n: None, name="t", writes="path"), []
    async with harness._lifecycle.engine() as engine:
        take = engine.store.take_turn
        monkeypatch.setattr(engine.store, "take_turn", lambda *a: asked.append(1) or take(*a))
        await asyncio.gather(*(tool.aio("log", n) for n in range(40)))
    assert 40 <= len(asked) < 6 * 40


async def test_many_writers_at_once_queue_for_threads(harness, write):
    before, most = threading.active_count(), 0

    async def counted(n):
        nonlocal most
        await write.aio(f"f{n}", "x")
        most = max(most, threading.active_count() - before)

    await asyncio.gather(*map(counted, range(150)))
    assert most < 100


CAPPED_WRITERS = """
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    import asyncio, collections, pathlib, threading, pev

    harness, go = pev.Harness(), {"executing": threading.Event(), "verifying": threading.Event()}

    @harness.tool(writes="path", verify=[lambda call: go["verifying"].wait()])
    def write(path):
        go["executing"].wait()
        pathlib.Path(path).write_text("x")

    async def statuses():
        return collections.Counter(run.status for run in await harness.runs(limit=500))

    async def main():
        async with harness:
            calls = asyncio.gather(*(write.aio(f"f{n}") for n in range(300)))
            for status, event in go.items():  # each is held up until all have come that far
                while (await statuses())[status] < 300 and not calls.done():
                    await asyncio.wait([calls], timeout=0.3)
                event.set()
            await calls
            print(dict(await statuses()))

    asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
async def test_300_writers_at_once_fit_in_2_gb_of_address_space(configure, spawn, monkeypatch):
    # glibc reserves 64 MB for each arena, and by default allows eight for each core.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "4")
    configure()
    said = await asyncio.wait_for(line(spawn(CAPPED_WRITERS)), 120)
    assert said == "{'verified': 300}"


@pytest.mark.parametrize("how", ["asyncio", "asyncio twice", "anyio"])
async def test_a_change_is_captured_wherever_its_caller_is_cancelled(harness, how):
    """The caller is cancelled after 0, 1, 2... of its waits, until one call gets through."""

    @harness.tool(writes="path", verify=[lambda call: True])
    async def write(path):
        Path(path).write_text("new")

    async def call(path, waits):
        with anyio.CancelScope() as scope:
            await Cancelling(write(path), waits, how, scope)
            return True

    for waits in range(100):
        Path(path := f"f{waits}").write_text("old")
        with suppress(asyncio.CancelledError):
            if await asyncio.create_task(call(path, waits)):
                break
    else:
        pytest.fail("no call got through")
    runs = await harness.runs()
    assert {"verified", "escalated", "cancelled"} == {run.status for run in runs}
    for run in runs:
        assert run.lease is None and len(run.changes) == (run.tool_ran == "yes")
        if run.changes:
            await harness.rollback(run.id)
    assert {path.read_text() for path in Path().glob("f*")} == {"old"}


class Cancelling:
    """Awaits a coroutine, and cancels its own task as that begins a given wait."""

    def __init__(self, coroutine, waits, how, scope):
        self._coroutine = coroutine
        self._cancel = scope.cancel if how == "anyio" else asyncio.current_task().cancel
        self._moments = {waits, waits + ("twice" in how)}

    def __await__(self):
        resume, value = self._coroutine.send, None
        for count in range(10**6):
            try:
                awaited = resume(value)
            except StopIteration:
                return
            if count in self._moments:
                self._cancel()
            try:
                resume, value = self._coroutine.send, (yield awaited)
            except asyncio.CancelledError as error:
                resume, value = self._coroutine.throw, error
