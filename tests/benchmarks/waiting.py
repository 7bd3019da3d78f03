"""What waiting costs: the delay after an approval, an idle harness, and many pending calls."""

import asyncio
import gc
import random
import statistics
import time
from contextlib import suppress

import pev
from tests.benchmarks.support import apart, example_settings, kilobytes, scratch

APPROVALS = 60
IDLE_SECONDS = 10
CALLS = 10_000


async def now(n):
    return time.time()


async def approve_each(folder):
    """When each approval was asked for. The pauses keep it out of step with the agent's polling."""
    times, pauses = [], random.Random(0)
    async with pev.Harness(example_settings(folder)) as harness:
        while len(times) < APPROVALS:
            await asyncio.sleep(pauses.uniform(0.05, 0.15))
            for run in await harness.runs(status="awaiting_approval"):
                if not run.approved:
                    times.append(time.time())
                    await harness.approve(run.id)
    return times


async def delays(folder):
    async with pev.Harness(example_settings(folder)) as harness:
        tool = harness.tool(now, risk="high")
        approver = asyncio.create_task(asyncio.to_thread(apart, approve_each, folder))
        starts = [await tool(n) for n in range(APPROVALS)]
        return [start - asked for start, asked in zip(starts, await approver, strict=True)]


async def idle_share(folder, waiting):
    async with pev.Harness(example_settings(folder)) as harness:
        await harness.tool(now, name="first")(0)
        tool = harness.tool(now, risk="high")
        callers = [asyncio.create_task(tool(n)) for n in range(waiting)]
        await asyncio.sleep(3)
        cpu = time.process_time()
        await asyncio.sleep(IDLE_SECONDS)
        share = (time.process_time() - cpu) / IDLE_SECONDS
    await asyncio.gather(*callers, return_exceptions=True)
    return share


async def bytes_each(folder, wait):
    """What each pending call adds to the resident set, its own task included."""

    def used():
        gc.collect()
        return 1024 * kilobytes("VmRSS")

    async def call(n):
        context = pev.context(session_id="bench", call_id=f"call_{n}", wait=wait)
        with context, suppress(pev.ApprovalPending):
            await tool(n)

    async def add(numbers):
        for start in numbers[::100]:
            for n in range(start, start + 100):
                callers.add(task := asyncio.create_task(call(n)))
                task.add_done_callback(callers.discard)
            while await harness.journal_size() < start + 100:
                await asyncio.sleep(0.01)
        await asyncio.sleep(1)

    callers = set()
    settings = example_settings(folder, approvals={"timeoutSeconds": 3600})
    async with pev.Harness(settings) as harness:
        tool = harness.tool(now, risk="high")
        await add(range(1000))  # fills the store's page cache
        before = used()
        await add(range(1000, 1000 + CALLS))
        added = used() - before
        assert len(callers) == (1000 + CALLS) * wait
    await asyncio.gather(*callers)
    return added / CALLS


def main():
    def measure(function, *args):
        with scratch() as folder:
            return apart(function, folder, *args)

    found = sorted(1000 * seconds for seconds in measure(delays))
    print(
        f"From `approve` in another process to the tool's start, {APPROVALS} times: "
        f"median {statistics.median(found):.0f} ms, longest {found[-1]:.0f} ms"
    )
    for name, waiting in (("An idle harness", 0), ("One with a waiting caller", 1)):
        print(f"{name} uses {measure(idle_share, waiting):.2%} of a core")
    for name, wait in (("waiting callers", True), ("parked runs", False)):
        print(f"{CALLS:,} {name} hold {measure(bytes_each, wait) / 1000:.2f} KB each")


if __name__ == "__main__":
    main()
