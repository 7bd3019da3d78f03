"""How many shell lines ask under `pev init --coding`. They are judged, and never run.

python -m tests.benchmarks.prompts [--list]
"""

import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

from tests.benchmarks.support import ROOT
from tests.rules.project import coding_harness, outcomes


def sets():
    recorded = ROOT.parent / "shared/data/coding_commands.jsonl"
    if recorded.exists():
        yield recorded.name, [json.loads(row)["command"] for row in recorded.open()]
    for path in sorted((ROOT / "tests/shell/unseen").glob("*.txt")):
        yield path.name, path.read_text().splitlines()


async def main(folder, lists):
    print(f"{'':24} {'lines':>6} {'run':>6} {'ask':>6} {'deny':>6} {'stopped':>8} {'CPU':>8}")
    async with coding_harness(folder) as harness:
        for name, lines in sets():
            began = time.process_time()
            found = await outcomes(harness, lines)
            each = (time.process_time() - began) / len(lines) * 1000
            count = Counter(explained.outcome for _, explained in found)
            stopped = (count["ask"] + count["deny"]) / len(lines)
            figures = " ".join(f"{count[key]:6}" for key in ("run", "ask", "deny"))
            print(f"{name:24} {len(lines):6} {figures} {stopped:8.1%} {each:5.1f} ms")
            for line, explained in found if lists else ():
                if (explained.outcome == "run") == name.startswith("must-ask"):
                    print(f"    {explained.outcome}: {line}\n        {explained.reasons[-1].text}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (project := Path(scratch, "project")).mkdir()
        with chdir(project):
            asyncio.run(main(project, "--list" in sys.argv))
