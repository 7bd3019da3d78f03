"""What a task adds to each call, and how its check grows with the number of its calls."""

import asyncio
import statistics
import time
from contextlib import nullcontext

import pev
from tests.benchmarks.support import scratch

PAIRS, CALLS = 7, 60


async def main():
    with scratch() as folder:
        settings = {
            "executionMode": "plan-execute-verify",
            "store": {"url": str(folder / "pev.db")},
            "workspace": {"folder": str(folder)},
        }
        async with pev.Harness({"harness": settings}) as harness:

            @harness.tool(writes="path")
            async def write(path, text):
                path.write_text(text)

            async def work(calls):
                began = time.process_time()
                for number in range(calls):
                    await write(folder / f"{number % 50}.txt", str(time.time_ns()))
                return time.process_time() - began

            async def cost(in_task):
                async with harness.task("Write", may_change="*.txt") if in_task else nullcontext():
                    return await work(CALLS)

            ratios = [await cost(True) / await cost(False) for _ in range(PAIRS)]
            print(
                f"CPU time of a write in a task, against outside: {statistics.median(ratios):.2f}x"
            )
            for calls in (100, 1000):
                async with harness.task("Write", may_change="*.txt") as task:
                    await work(calls)
                    began = time.process_time()
                    await task.check()
                    spent = time.process_time() - began
                print(f"CPU time of a check after {calls:,} writes: {spent * 1000:.0f} ms")


if __name__ == "__main__":
    asyncio.run(main())
