"""Calls a second for each subject. They take turns, each in a new process on a new file.

With the path of an image as its argument, it draws them too.
"""

import asyncio
import itertools
import statistics
import sys
import time

from tests.benchmarks.subjects import SUBJECTS
from tests.benchmarks.support import RELEASE, ROOT, apart, check_out, scratch

CALLERS = (1, 64)
PEERS = ("LangGraph", "DBOS")
ROUNDS = 5
SECONDS = 2.0


async def rate(call, callers):
    numbers = itertools.count()

    async def load(seconds):
        started = time.perf_counter()

        async def caller():
            done = 0
            while time.perf_counter() < started + seconds:
                await call(next(numbers))
                done += 1
            return done

        counts = await asyncio.gather(*(caller() for _ in range(callers)))
        return sum(counts) / (time.perf_counter() - started)

    await load(0.3)
    return await load(SECONDS)


async def measure(subject, callers):
    with scratch() as folder:
        async with SUBJECTS[subject](folder) as call:
            return await rate(call, callers)


def draw(rates, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.3), layout="constrained")
    names = ["pev", *PEERS]
    for axes, callers in zip(figure.subplots(1, 2, sharex=True), CALLERS, strict=True):
        medians = [statistics.median(rates[name, callers]) for name in names]
        axes.barh(names, medians, color=["#4c8bd4", *["#b5bcc6"] * len(PEERS)])
        for name in names:
            axes.plot(rates[name, callers], [name] * ROUNDS, "k.", markersize=4)
        axes.set_title(f"{callers} caller{'s' * (callers > 1)}")
        axes.set_xlabel("durable calls a second; a dot is one round")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130, metadata={"Software": None})


def main(image=None):
    with scratch() as folder:
        subjects = {name: (name, ROOT) for name in SUBJECTS}
        subjects[RELEASE] = ("pev", check_out(RELEASE, folder / "release"))
        rates = {(name, callers): [] for name in subjects for callers in CALLERS}
        for _, callers, name in itertools.product(range(ROUNDS), CALLERS, subjects):
            subject, package = subjects[name]
            rates[name, callers].append(apart(measure, subject, callers, package=package))

    print(f"Durable calls a second: median (range) of {ROUNDS} rounds of {SECONDS:g} s\n")
    print(f"{'':<22}{'1 caller':>26}{'64 callers':>26}")
    for subject in subjects:
        cells = (
            f"{statistics.median(found):,.0f} ({min(found):,.0f}-{max(found):,.0f})"
            for found in (rates[subject, callers] for callers in CALLERS)
        )
        print(f"{subject:<22}" + "".join(f"{cell:>26}" for cell in cells))
    median = {key: statistics.median(found) for key, found in rates.items()}
    for label, others in (("the faster peer", PEERS), (RELEASE, [RELEASE])):
        ratios = (median["pev", n] / max(median[other, n] for other in others) for n in CALLERS)
        print(f"{'pev / ' + label:<22}" + "".join(f"{ratio:>25.2f}x" for ratio in ratios))
    print("\nThe peers only checkpoint. pev also writes a contract and a bundle, and verifies.")
    if image:
        draw(rates, image)


if __name__ == "__main__":
    main(*sys.argv[1:])
