"""What sealing and signing cost a run."""

import asyncio
import statistics
from contextlib import ExitStack
from unittest import mock

from pev._runtime.signing import Signer
from tests.benchmarks.subjects import pev_subject
from tests.benchmarks.support import scratch
from tests.benchmarks.throughput import rate

PAIRS = 16


async def runs_a_second(sealing, callers):
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        if not sealing:
            for work in ("seal", "checkpoint_if_grown"):
                stack.enter_context(mock.patch.object(Signer, work, mock.AsyncMock()))
        # Sixty times the default, or no checkpoint would fall within a round.
        async with pev_subject(folder, audit={"checkpointSeconds": 1}) as call:
            found = await rate(call, callers)
        assert (folder / "pev.key").exists() == sealing
    return found


def main():
    print(f"Runs a second with sealing and signing, against without: {PAIRS} pairs\n")
    for callers in (1, 64):
        ratios = []
        for number in range(PAIRS):
            order = (True, False) if number % 2 else (False, True)
            rates = {on: asyncio.run(runs_a_second(on, callers)) for on in order}
            ratios.append(rates[True] / rates[False])
        print(
            f"{callers:>2} callers: median {statistics.median(ratios):.2f}x "
            f"({min(ratios):.2f}-{max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
