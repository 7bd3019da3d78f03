"""What a wrapped call costs when it needs no run, against a bare `await`."""

import asyncio
import statistics
import time

import pev
from tests.benchmarks.support import example_settings, scratch

ROUNDS = 21
CALLS = 20_000


async def noop(n):
    return n


async def nanoseconds(function):
    started = time.perf_counter()
    for n in range(CALLS):
        await function(n)
    return (time.perf_counter() - started) / CALLS * 1e9


async def measure(folder):
    async with pev.Harness(example_settings(folder)) as on, pev.Harness({}) as off:
        ungoverned = on.tool(noop, read_only=True)
        subjects = {
            "a bare await": (noop, None),
            "PEV off": (off.tool(noop), None),
            "ungoverned": (ungoverned, None),
            "ungoverned, with a call id": (ungoverned, "call_1"),
        }
        times = {name: [] for name in subjects}
        for _ in range(ROUNDS):
            for name, (function, call_id) in subjects.items():
                with pev.context(call_id=call_id):
                    times[name].append(await nanoseconds(function))
        assert not await on.runs()
    return times


def main():
    with scratch() as folder:
        times = asyncio.run(measure(folder))
    print(f"A call that needs no run: medians of {ROUNDS} rounds\n")
    for name, found in times.items():
        ratios = (mine / bare for mine, bare in zip(found, times["a bare await"], strict=True))
        print(f"{name:<28}{statistics.median(found):>8,.0f} ns{statistics.median(ratios):>7.1f}x")


if __name__ == "__main__":
    main()
