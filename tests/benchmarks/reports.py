"""How a report's time and memory grow with its calls, and with the store around them."""

import asyncio
import statistics
import time
import tracemalloc
from pathlib import Path

import msgspec
from msgspec.structs import replace

import pev
from pev.evidence import Event, FileChange
from pev.evidence.store import open_store
from tests.benchmarks.growth import run_id
from tests.benchmarks.support import example_settings, scratch

STORES = (10_000, 100_000)
CALLS = (2_500, 10_000, 40_000)
FILES = 50


def sessions(size):
    """Each run's session. The calls of `100` are spread over the whole store."""
    long = [str(calls) for calls in CALLS for _ in range(calls)] if size == STORES[-1] else []
    for number in range(size):
        if number % (size // 100) == 0:
            yield "100"
        else:
            yield long.pop() if long else f"other_{number // 200}"


def edit(turn):
    """The calls of a session go round the files, and each rewrites a line of one."""
    old, new = turn // FILES, turn // FILES + 1
    name = f"file_{turn % FILES}.py"
    context = " import os\n" * 3
    body = f"@@ -5,7 +5,7 @@\n{context}-version = {old}\n+version = {new}\n{context}"
    return FileChange(
        path=f"/project/{name}",
        change="modified",
        summary="file of 200 bytes -> file of 200 bytes",
        diff=f"--- a/{name}\n+++ b/{name}\n{body}",
        before=str(old),
        after=str(new),
    )


async def fill(folder, size):
    """Store the records of one real, approved command again and again, each with its own edit."""

    def bash(command, path):
        Path(path).write_text("version = 1\n")
        return {"exit_code": 0}

    async with pev.Harness(example_settings(folder), approver=lambda run: True) as harness:
        arguments = {"command": "./bump-version", "path": str(folder / "file.py")}
        await harness.execute("bash", arguments, bash, risk="high", writes=["path"])
        (run,), (entry,) = await harness.runs(), await harness.ledger()
    store = await open_store(folder / "pev.db")
    texts = {type(r): msgspec.json.encode(r).decode() for r in await store.run_records(run.id)}
    turns, commits = {}, []
    for number, session in enumerate(sessions(size), 1):
        id, now, records = run_id(number), store.now(), []
        turns[session] = turn = turns.get(session, -1) + 1
        for kind, text in texts.items():
            text = text.replace(run.id[4:], id[4:]).replace(entry.id[4:], id[4:])
            record = msgspec.json.decode(text, type=kind)
            column = "session_id" if kind is type(entry) else "source_session_id"
            fields = {"created_at_utc": now}
            if kind is pev.Run:
                outcome = replace(record.outcome, completed_at_utc=now)
                fields = {"started_at_utc": now, "outcome": outcome, "changes": [edit(turn)]}
            records.append(replace(record, revision=1, **{column: session}, **fields))
        commits.append(store.commit(Event(kind="copied", subject=id, at_utc=now), records))
        if number % 250 == 0:
            await asyncio.gather(*commits)
            commits.clear()
    await store.close()


async def cpu_seconds(harness, calls):
    started = time.process_time()
    report = await harness.report(str(calls))
    text, seconds = report.markdown(), time.process_time() - started
    assert (report.calls, len(report.changes)) == (calls, FILES)
    assert f"-version = 0\n+version = {calls // FILES}\n" in text
    return seconds


async def measure(folders):
    small, large = (pev.Harness(example_settings(folder)) for folder in folders)
    async with small, large:
        rounds = [[await cpu_seconds(one, 100) for one in (small, large)] for _ in range(21)]
        first, second = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"A report of 100 calls, among {STORES[0]:,} runs: {first:.1f} ms of CPU;")
        print(f"among {STORES[1]:,}: {second:.1f} ms; ratio {second / first:.2f}")
        print(f"{'Calls':>8}{'CPU s':>9}{'ms a call':>11}{'peak MB':>9}")
        for calls in CALLS:
            seconds = await cpu_seconds(large, calls)
            tracemalloc.start()
            await cpu_seconds(large, calls)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            print(f"{calls:>8,}{seconds:>9.2f}{1000 * seconds / calls:>11.3f}{peak:>9.2f}")
        started = time.process_time()
        assert len(await large.sessions()) == 100
        print(f"A page of sessions: {1000 * (time.process_time() - started):.0f} ms of CPU")


def main():
    with scratch() as small, scratch() as large:
        for folder, size in zip((small, large), STORES, strict=True):
            asyncio.run(fill(folder, size))
        asyncio.run(measure((small, large)))


if __name__ == "__main__":
    main()
