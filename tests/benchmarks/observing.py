"""What observing and an intent add to a call, and how fast calls are replayed."""

import asyncio
import statistics
import time

import pev
from tests.benchmarks.support import scratch

ROUNDS, CALLS = 5, 200
RULES = [{"tool": "mail", "args": {"to": {"inIntent": False}}, "effect": "deny"}]
WORDS = "Send the minutes of today's meeting to ann@example.com, please. "
WAYS = {
    "enforcing": (False, WORDS),
    "observing": (True, WORDS),
    "intent of 2,000 characters": (False, WORDS * 31),
    "intent of 100,000 characters": (False, WORDS * 1560),
}


async def mail(to, number):
    pass


async def cpu_seconds(observe, intent):
    """Of one call, and of replaying it."""
    with scratch() as folder, pev.context(intent=intent):
        keys = {"observe": observe, "rules": RULES, "store": {"url": f"{folder}/pev.db"}}
        settings = {"harness": {"executionMode": "plan-execute-verify", **keys}}
        async with pev.Harness(settings) as harness:
            tool, started = harness.tool(mail), time.process_time()
            for number in range(CALLS):
                await tool("ann@example.com", number)
            called = time.process_time()
            assert (await harness.replay(settings)).judged == CALLS
            return (called - started) / CALLS, (time.process_time() - called) / CALLS


def main():
    rounds = [[asyncio.run(cpu_seconds(*way)) for way in WAYS.values()] for _ in range(ROUNDS)]
    print(f"CPU time: medians of {ROUNDS} rounds of {CALLS} calls\n")
    for name, times in zip(WAYS, zip(*rounds, strict=True), strict=True):
        call, replay = (statistics.median(each) * 1000 for each in zip(*times, strict=True))
        print(f"{name:<30}{call:>6.2f} ms a call{replay:>8.3f} ms to replay it")


if __name__ == "__main__":
    main()
