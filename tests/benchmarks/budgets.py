"""What a budget adds to a call. Subjects take turns on one store, and are compared by turn."""

import asyncio
import itertools
import statistics
import time

import pev
from tests.benchmarks.support import example_settings, scratch
from tests.postgres.cluster import find_programs, running

ROUNDS = 15
CALLS = {1: 30, 64: 192}
HISTORY = 5120
LIMIT = {"sum": "amount", "max": 10**12}
BUDGETS = {
    "a sum for each session": {**LIMIT, "per": "session"},
    "a sum in a sliding window": {**LIMIT, "seconds": 0.5},
    "failures": {"count": "failures", "max": 3, "seconds": 60},
    f"a sum after {HISTORY:,} calls": {**LIMIT, "seconds": 86400},
}
BARE, UNSELECTED = "no budgets in the settings", "selected by none"


async def noop(amount):
    return amount


async def measure(folder, **store):
    budgets = [{"tool": f"tool{n}", **budget} for n, budget in enumerate(BUDGETS.values())]
    numbers = itertools.count()

    async def turn(tool, callers, calls):
        async def caller():
            for _ in range(calls // callers):
                n = next(numbers)
                with pev.context(session_id="bench", actor_id="agent", call_id=str(n)):
                    await tool(n / 100)

        wall, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(caller() for _ in range(callers)))
        return time.perf_counter() - wall, time.process_time() - cpu

    async with (
        pev.Harness(example_settings(folder, **store)) as bare,
        pev.Harness(example_settings(folder, **store, budgets=budgets)) as limited,
    ):
        tools = {BARE: bare.tool(noop), UNSELECTED: limited.tool(noop)}
        tools |= {name: limited.tool(noop, name=f"tool{n}") for n, name in enumerate(BUDGETS)}
        await turn([*tools.values()][-1], 64, HISTORY)
        times = {(name, callers): [] for name in tools for callers in CALLS}
        for (callers, calls), round in itertools.product(CALLS.items(), range(ROUNDS)):
            for name in list(tools)[:: -1 if round % 2 else 1]:
                times[name, callers].append(await turn(tools[name], callers, calls))
    return times


def report(store, times):
    print(f"{store:<32}{'1 caller':>18}{'64 callers':>18}")
    for name in (UNSELECTED, *BUDGETS):
        cells = []
        for callers in CALLS:
            pairs = list(zip(times[name, callers], times[BARE, callers], strict=True))
            wall, cpu = (statistics.median(a[n] / b[n] for a, b in pairs) for n in (0, 1))
            cells.append(f"{wall:.2f}x ({cpu:.2f}x)")
        print(f"  {name:<30}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


def main():
    print(f"A call's time (and this process's CPU time), against {BARE}: medians of {ROUNDS}\n")
    with scratch() as folder:
        report("SQLite", asyncio.run(measure(folder)))
        if find_programs() is not None:
            with running(durable=True) as cluster:
                report("PostgreSQL", asyncio.run(measure(folder, store={"url": cluster.url()})))


if __name__ == "__main__":
    main()
