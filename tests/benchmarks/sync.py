"""One verified run of a sync tool, against one of an async tool. They take turns."""

import asyncio
import statistics
import time

from tests.benchmarks.subjects import pev_subject
from tests.benchmarks.support import apart, scratch

ROUNDS = 9
CALLS = 400


async def seconds(sync):
    with scratch() as folder:
        async with pev_subject(folder, sync=sync) as call:

            async def calls(numbers):
                if sync:
                    await asyncio.to_thread(lambda: [call(n) for n in numbers])
                else:
                    for n in numbers:
                        await call(n)

            await calls(range(-50, 0))
            started = time.perf_counter()
            await calls(range(CALLS))
            return (time.perf_counter() - started) / CALLS


def main():
    pairs = [(apart(seconds, False), apart(seconds, True)) for _ in range(ROUNDS)]
    print(f"One call from one caller: medians of {ROUNDS} rounds of {CALLS} calls\n")
    for name, times in zip(("async", "sync"), zip(*pairs, strict=True), strict=True):
        print(f"{name:<14}{statistics.median(times) * 1000:>6.2f} ms")
    print(f"{'sync / async':<14}{statistics.median(b / a for a, b in pairs):>6.2f}x")


if __name__ == "__main__":
    main()
