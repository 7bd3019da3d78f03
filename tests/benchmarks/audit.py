"""What sealing costs a run, and how receipts, check and prune grow with the store.

`python -m tests.benchmarks.audit [sealing | growth]`. Needs Linux, for the peak memory.
"""

import asyncio
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from unittest import mock

import msgspec

import pev
from pev._run.auditor import Auditor
from pev.evidence.journal import Event
from pev.evidence.store import open_store
from tests.benchmarks import subjects
from tests.benchmarks.subjects import example_settings

PAIRS = 8
SECONDS = 2.2
SIZES = (10_000, 100_000)


@contextmanager
def scratch():
    # Beside the project, since the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        yield Path(folder).absolute()


def signing_each_second(folder):
    """Sixty times the default, or no checkpoint would fall within a round."""
    return {"harness": {**example_settings(folder)["harness"], "audit": {"checkpointSeconds": 1}}}


async def rate_and_cpu(sealing, callers):
    numbers = itertools.count()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        stack.enter_context(mock.patch.object(subjects, "example_settings", signing_each_second))
        if not sealing:
            for work in ("seal", "checkpoint_if_grown"):
                stack.enter_context(mock.patch.object(Auditor, work, mock.AsyncMock()))
        async with subjects.pev_subject(folder) as call:
            started, cpu = time.perf_counter(), time.process_time()

            async def caller():
                while time.perf_counter() < started + SECONDS:
                    await call(next(numbers))

            await asyncio.gather(*(caller() for _ in range(callers)))
            runs = next(numbers)
            found = runs / (time.perf_counter() - started), (time.process_time() - cpu) / runs
        assert (folder / "pev.key").exists() == sealing
    return found


def sealing():
    print(f"Sealing and signing each second, on against off: medians of {PAIRS} pairs\n")
    asyncio.run(rate_and_cpu(True, 1))
    for callers in (1, 64):
        pairs = []
        for number in range(PAIRS):
            order = (True, False) if number % 2 else (False, True)
            pairs.append({on: asyncio.run(rate_and_cpu(on, callers)) for on in order})
        for index, (name, scale) in enumerate([("runs a second", 1), ("CPU µs a run", 1e6)]):
            on, off = (scale * statistics.median(p[k][index] for p in pairs) for k in (True, False))
            ratios = [pair[True][index] / pair[False][index] for pair in pairs]
            print(
                f"{callers:>2} callers, {name:<14}{on:>7,.0f} on {off:>7,.0f} off   ratio "
                f"{statistics.median(ratios):.3f} ({min(ratios):.2f}-{max(ratios):.2f})"
            )


async def fill(folder, size):
    """Store one real run's records again and again under new ids, in two commits as it was."""
    async with subjects.pev_subject(folder) as call:
        await call(0)
    store = await open_store(folder / "pev.db")
    (run,) = await store.page(pev.Run, pev.evidence.store.Query())
    texts = {type(one): msgspec.json.encode(one) for one in await store.run_records(run.id)}

    async def add(number):
        id, key = f"{number:024x}", f"{number:0{len(run.call_key)}x}"
        records = [
            msgspec.json.decode(
                text.decode().replace(run.id[4:], id).replace(run.call_key, key), type=kind
            )
            for kind, text in texts.items()
        ]
        records[0] = msgspec.structs.replace(records[0], started_at_utc=store.now())
        for revision in (1, 2):
            event = Event(kind="copied", subject=f"pev_{id}", at_utc=store.now())
            await store.commit(
                event, [msgspec.structs.replace(r, revision=revision) for r in records]
            )

    for start in range(1, size, 250):
        await asyncio.gather(*map(add, range(start, min(start + 250, size))))
    await store.close()


async def receipt_seconds(folders):
    harnesses = [pev.Harness(example_settings(folder)) for folder in folders]
    times = [[] for _ in folders]
    async with harnesses[0], harnesses[1]:
        for harness in harnesses:
            await harness.checkpoint()
        for number in range(1, 200):
            for harness, size, found in zip(harnesses, SIZES, times, strict=True):
                started = time.perf_counter()
                await harness.receipt(f"pev_{size * number // 200:024x}")
                found.append(time.perf_counter() - started)
    return list(map(statistics.median, times))


async def whole_store(work, folder, size):
    async with pev.Harness(example_settings(folder)) as harness:
        started, cpu = time.perf_counter(), time.process_time()
        if work == "check":
            report = await harness.audit()
            assert report.ok and report.signed == 2 * size, report
        else:
            assert (await harness.prune(timedelta(0))).runs == size
        spent = time.perf_counter() - started, time.process_time() - cpu
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return *spent, int(peak) / 1024


def growth():
    with scratch() as small, scratch() as large:
        stores = dict(zip((small, large), SIZES, strict=True))
        for folder, size in stores.items():
            asyncio.run(fill(folder, size))
        print(f"\n{'stored runs':<18}{SIZES[0]:>10,}{SIZES[1]:>10,}{'ratio':>8}")
        rows = {"receipt, ms": [1000 * found for found in asyncio.run(receipt_seconds(stores))]}
        for work in ("check", "prune"):
            found = [
                json.loads(
                    subprocess.check_output([sys.executable, "-m", __spec__.name, work, f, str(n)])
                )
                for f, n in stores.items()
            ]
            for unit, *pair in zip(("s", "CPU s", "peak MB"), *found, strict=True):
                rows[f"{work}, {unit}"] = pair
        for name, (first, second) in rows.items():
            print(f"{name:<18}{first:>10.1f}{second:>10.1f}{second / first:>8.2f}")


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(
            json.dumps(asyncio.run(whole_store(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
        )
    else:
        for part in sys.argv[1:] or ("sealing", "growth"):
            {"sealing": sealing, "growth": growth}[part]()
