"""Calls a second for each subject. They take turns, each in a new process on a new file."""

import asyncio
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.subjects import SUBJECTS

CALLERS = (1, 64)
PEERS = ("LangGraph", "DBOS")
ROUNDS = 3
SECONDS = 2.0


async def measure(subject, callers):
    numbers = itertools.count()

    async def load(call, seconds):
        started = time.perf_counter()

        async def caller():
            done = 0
            while time.perf_counter() < started + seconds:
                await call(next(numbers))
                done += 1
            return done

        counts = await asyncio.gather(*(caller() for _ in range(callers)))
        return sum(counts) / (time.perf_counter() - started)

    # Beside the project, since the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        async with SUBJECTS[subject](Path(folder).absolute()) as call:
            await load(call, 0.3)
            return await load(call, SECONDS)


def main():
    rates = {(subject, callers): [] for subject in SUBJECTS for callers in CALLERS}
    for _, callers, subject in itertools.product(range(ROUNDS), CALLERS, SUBJECTS):
        command = [sys.executable, "-m", __spec__.name, subject, str(callers)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        rates[subject, callers].append(float(output.split()[-1]))

    print(f"Durable calls a second: median (range) of {ROUNDS} rounds of {SECONDS:g} s\n")
    print(f"{'':<22}{'1 caller':>26}{'64 callers':>26}")
    for subject in SUBJECTS:
        cells = (
            f"{statistics.median(found):,.0f} ({min(found):,.0f}-{max(found):,.0f})"
            for found in (rates[subject, callers] for callers in CALLERS)
        )
        print(f"{subject:<22}" + "".join(f"{cell:>26}" for cell in cells))
    median = {key: statistics.median(found) for key, found in rates.items()}
    ratios = (median["pev", n] / max(median[peer, n] for peer in PEERS) for n in CALLERS)
    print(f"{'pev / the faster peer':<22}" + "".join(f"{ratio:>25.2f}x" for ratio in ratios))
    print("\nThe peers only checkpoint. pev also writes a contract and a bundle, and verifies.")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(asyncio.run(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        main()
