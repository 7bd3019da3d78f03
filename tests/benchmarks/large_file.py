"""The memory and time that a snapshot and an undo of a 1 GB file take."""

import asyncio
import hashlib
import os
import time

import pev
from tests.benchmarks.support import example_settings, kilobytes, scratch

MEGABYTE = 1024 * 1024


def fill(path):
    block = os.urandom(MEGABYTE)
    with open(path, "wb") as file:
        for _ in range(1024):
            file.write(block)


def digest(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


async def measure(folder):
    settings = example_settings(folder, snapshots={"maxBytes": 2048 * MEGABYTE})
    fill(path := folder / "large.bin")
    original = digest(path)
    async with pev.Harness(settings) as harness:
        before, started = kilobytes("VmHWM") / 1024, time.perf_counter()
        await harness.execute("overwrite", {"path": path}, fill, writes="path")
        called = time.perf_counter()
        await harness.rollback((await harness.runs())[0].id)
        added, undone = kilobytes("VmHWM") / 1024 - before, time.perf_counter()
    assert digest(path) == original
    print(
        f"Overwriting a 1 GB file and undoing that added {added:.0f} MB to the peak memory "
        f"(call {called - started:.1f} s, undo {undone - called:.1f} s)."
    )


if __name__ == "__main__":
    with scratch() as folder:
        asyncio.run(measure(folder))
