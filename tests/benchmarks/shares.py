"""Where the time of one verified run goes."""

import asyncio
import gc
import threading
import time
from collections import Counter
from unittest import mock

from pev._run.machine import Machine
from pev.evidence.store.sqlite import store
from tests.benchmarks.subjects import pev_subject
from tests.benchmarks.support import apart, scratch

RUNS = 3200


async def measure(callers):
    spent, collected, began = Counter(), Counter(), 0.0

    def timed(owner, name, label):
        """The CPU time of a method, less any collection that fell within it."""
        method = getattr(owner, name)

        def call(*args, **kwargs):
            started = time.thread_time() - collected[threading.get_ident()]
            try:
                return method(*args, **kwargs)
            finally:
                spent[label] += time.thread_time() - collected[threading.get_ident()] - started

        return mock.patch.object(owner, name, call)

    def collecting(phase, _):
        nonlocal began
        if phase == "stop":
            collected[threading.get_ident()] += time.thread_time() - began
        began = time.thread_time()

    async def caller(numbers):
        for n in numbers:
            await call(n)

    with (
        scratch() as folder,
        timed(Machine, "send", "the state machine: three events"),
        timed(store, "_commit_all", "SQLite: two commits"),
    ):
        async with pev_subject(folder) as call:
            await call(-1)
            gc.callbacks.append(collecting)
            spent.clear()
            wall, cpu = time.perf_counter(), time.process_time()
            await asyncio.gather(*(caller(range(n, RUNS, callers)) for n in range(callers)))
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            gc.callbacks.remove(collecting)
            assert len(spent) == 2, "a timed method is no longer on a run's path"
            spent["collecting garbage"] = collected.total()
            rest = {"the rest of pev, and asyncio": cpu - spent.total()}
            return {**spent, **rest, "waiting for the disk or a thread": wall - cpu, "all": wall}


def main():
    alone, together = apart(measure, 1), apart(measure, 64)
    print(f"{'Microseconds of a run':<38}{'1 caller':>14}{'64 callers':>14}")
    for part in alone:
        cells = (
            f"{found[part] / RUNS * 1e6:,.0f} ({found[part] / found['all']:.0%})"
            for found in (alone, together)
        )
        print(f"{part:<38}" + "".join(f"{cell:>14}" for cell in cells))


if __name__ == "__main__":
    main()
