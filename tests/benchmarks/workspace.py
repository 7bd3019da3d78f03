"""The time and memory that capturing a workspace adds to a shell command."""

import os
import random
import statistics
import subprocess
import time
from pathlib import Path

import pev
from tests.benchmarks.support import apart, example_settings, kilobytes, scratch

ROUNDS, CHANGED, IGNORED = 7, 10, 50_000
BARS_MS = {5_000: 150, 50_000: 1_200}
BAR_MB = 150


def fill(folder, start, stop):
    """Files of 1 to 8 KB, 25 to a folder."""
    chance = random.Random(start)
    for number in range(start, stop):
        path = folder / f"{number // 1000}" / f"{number // 25}" / f"{number}.txt"
        if number % 25 == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(chance.randbytes(chance.randint(500, 4000)).hex())


async def measure(folder):
    """Each command gets a new harness, so only what is on disk carries over, as for the hook."""
    os.chdir(workspace := Path(folder, "w"))
    settings = example_settings(
        folder,
        workspace={"folder": str(workspace)},
        rules=[{"tool": "bash", "effect": "allow"}],
    )

    def rewrite(command):
        for number in range(CHANGED):
            Path(f"{number % 5}/{number % 5 * 40}/new-{number}").write_text(os.urandom(99).hex())

    async def call(captured):
        async with pev.Harness(settings) as harness:
            began, cpu = time.perf_counter(), time.process_time()
            await harness.execute(
                "bash", {"command": "make"}, rewrite, command="command", workspace=captured
            )
            took = [time.perf_counter() - began, time.process_time() - cpu]
            [run] = await harness.runs(limit=1)
        assert (run.undoable, len(run.changes)) == (captured, CHANGED * captured), run.warnings
        return took

    first, _ = await call(True)
    rounds = [(await call(True), await call(False)) for _ in range(ROUNDS)]
    wall, cpu = (1000 * statistics.median(a[n] - b[n] for a, b in rounds) for n in (0, 1))
    return first, wall, cpu, kilobytes("VmHWM") / 1024


def report(folder, label, bar):
    time.sleep(0.2)  # a file that has only just changed is read again
    first, wall, cpu, peak = apart(measure, folder)
    print(f"{label:<28}{first:>9.1f}{wall:>10.0f}{cpu:>8.0f}{bar:>8}{peak:>9.0f}", flush=True)


def main(folder):
    workspace, made = folder / "w", 0
    subprocess.run(["git", "init", "-q", workspace], check=True)
    (workspace / ".gitignore").write_text("node_modules/\n")
    print(
        f"What capture adds to a command that changes {CHANGED} files. Memory's bar is {BAR_MB} MB."
    )
    print(f"{'files':<28}{'first, s':>9}{'later, ms':>10}{'CPU ms':>8}{'bar':>8}{'peak MB':>9}")
    for count, bar in BARS_MS.items():
        fill(workspace, made, made := count)
        report(folder, f"{count:,}", bar)
        if not (aside := folder / "node_modules").exists():
            fill(aside, 0, IGNORED)
        aside.rename(workspace / aside.name)
        report(folder, f"{count:,}, and {IGNORED:,} ignored", bar)
        (workspace / aside.name).rename(aside)


if __name__ == "__main__":
    with scratch() as folder:
        main(folder)
