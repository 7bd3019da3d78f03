"""An agent that makes the same calls as its peers. The file `wanted` says how many there are."""

import asyncio
import os
import random
from pathlib import Path

import pev

harness = pev.Harness()


async def charge(n):
    with open("effects", "a") as effects:
        effects.write(f"{n}\n")
    if (trap := Path(f"trap-{os.getpid()}")).exists():
        trap.unlink()
        await asyncio.Event().wait()  # so that the kill is sure to find a tool in mid-run
    await asyncio.sleep(random.random() / 20)
    return n


async def call(n):
    while True:
        try:
            with pev.context(session_id="s", call_id=f"call-{n}"):
                risk = "medium" if n % 4 else "high"
                assert await harness.execute("charge", {"n": n}, charge, risk=risk) == n
            return
        except pev.StoreError:
            await asyncio.sleep(0.1)
        except (pev.Rejected, pev.Escalated):
            return


async def main():
    async with harness, asyncio.TaskGroup() as tasks:
        print("open", flush=True)
        made, slots = 0, asyncio.Semaphore(12)
        while not Path("stop").exists() or made < int(Path("wanted").read_text()):
            if made < int(Path("wanted").read_text()):
                await slots.acquire()
                tasks.create_task(call(made)).add_done_callback(lambda _: slots.release())
                made += 1
            else:
                await asyncio.sleep(0.02)


if __name__ == "__main__":
    asyncio.run(main())
