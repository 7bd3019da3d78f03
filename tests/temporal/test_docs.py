"""The recipe of docs/guides/temporal.md, as it is printed."""

import asyncio
import re
from pathlib import Path

from tests.support import ROOT, run_in, until


async def test_the_recipe_waits_for_approval_and_prints_the_result(address, harness, spawn, capfd):
    page = (ROOT / "docs/guides/temporal.md").read_text()
    files = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL))
    main = files.pop("main.py").replace("localhost:7233", address)
    for name, source in files.items():
        Path(name).write_text(source)
    process = spawn(main)
    await until(harness.runs, 60)
    await harness.approve((await run_in(harness, "awaiting_approval")).id)
    assert "Refunded 1200 cents on A7.\n" in await asyncio.to_thread(process.stdout.read)
    assert (process.wait(), "Traceback" in capfd.readouterr().err) == (0, False)
