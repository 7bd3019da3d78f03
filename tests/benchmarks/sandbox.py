"""What confinement adds to one command, in a git repository of 5,000 files. No run is opened."""

import asyncio
import resource
import statistics
import subprocess
import time
from pathlib import Path

import pev
from tests.benchmarks.support import kilobytes, scratch

ROUNDS = 30
LINE = "touch new"


def cpu_seconds():
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in used)


async def measure(folder):
    for number in range(5000):
        (parent := folder / f"d{number // 500}" / f"d{number // 10}").mkdir(0o755, True, True)
        (parent / f"{number}.txt").touch()
    subprocess.run(["git", "init", "-q", folder], check=True)
    shell = pev.tools.shell(pev.Harness({"harness": {"workspace": {"folder": str(folder)}}}))
    assert "only in the workspace" in shell.__doc__, "bubblewrap does not work here"

    async def bare(line):
        await (await asyncio.create_subprocess_exec("bash", "-c", line, cwd=folder)).wait()

    times = {"bash": [], "confined": []}
    for _ in range(ROUNDS):
        for name, call in (("bash", bare), ("confined", shell)):
            wall, cpu = time.perf_counter(), cpu_seconds()
            await call(LINE)
            times[name].append((time.perf_counter() - wall, cpu_seconds() - cpu))
    print(f"`{LINE}` among 5,000 files in 500 folders: medians of {ROUNDS} rounds\n")
    for name, pairs in times.items():
        wall, cpu = (statistics.median(column) * 1000 for column in zip(*pairs, strict=True))
        print(f"{name:<10}{wall:>7.1f} ms{cpu:>7.1f} ms of CPU")
    before = kilobytes("VmHWM")
    await shell("head -c 500M /dev/zero")
    print(
        f"500 MB of output raise the peak memory by {(kilobytes('VmHWM') - before) / 1024:.1f} MB"
    )


if __name__ == "__main__":
    with scratch() as folder:
        asyncio.run(measure(Path(folder)))
