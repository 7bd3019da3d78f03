"""The memory and time that a snapshot and an undo of a 1 GB file take."""

import asyncio
import hashlib
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import pev
from tests.benchmarks.subjects import example_settings

MEGABYTE = 1024 * 1024


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / MEGABYTE


def fill(path):
    block = os.urandom(MEGABYTE)
    with open(path, "wb") as file:
        for _ in range(1024):
            file.write(block)


def digest(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


async def measure(folder):
    settings = example_settings(folder)
    settings["harness"]["snapshots"] = {"maxBytes": 2048 * MEGABYTE}
    fill(path := folder / "large.bin")
    original = digest(path)
    async with pev.Harness(settings) as harness:
        before, started = peak_megabytes(), time.perf_counter()
        await harness.execute("overwrite", {"path": path}, fill, writes="path")
        called = time.perf_counter()
        await harness.rollback((await harness.runs())[0].id)
        added, undone = peak_megabytes() - before, time.perf_counter()
    assert digest(path) == original
    print(
        f"Overwriting a 1 GB file and undoing that added {added:.0f} MB to the peak memory "
        f"(call {called - started:.1f} s, undo {undone - called:.1f} s)."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        asyncio.run(measure(Path(folder).absolute()))
