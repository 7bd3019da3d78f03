"""How long the console's pages take, with 1,000 requests waiting and 100,000 runs stored."""

import asyncio
import shutil
import statistics
import sys
import time

import pev
from tests.benchmarks.growth import fill, run_id
from tests.benchmarks.support import example_settings, scratch
from tests.console.support import DESKTOP, chromium, visit
from tests.server.support import serving
from tests.support import park

STORED = int(sys.argv[1]) if sys.argv[1:] else 100_000
WAITING = 1_000
ROUNDS = 5


async def ask_for_approvals(harness):
    @harness.tool(risk="high")
    async def restart(service):
        return "restarted"

    calls = [
        park(restart, f"worker-{n}", session_id=f"busy_{n % 20}", actor_id=f"agent_{n % 5}")
        for n in range(WAITING)
    ]
    return await asyncio.gather(*calls)


async def milliseconds(page, address):
    """From the change of address until the page is read, drawn and laid out; and of that, the
    server's CPU time."""
    times, cpu = [], []
    for _ in range(ROUNDS):
        await visit(page, "#/none")
        started, used = time.perf_counter(), time.process_time()
        await visit(page, address)
        title = await page.locator("h1").inner_text()
        times.append(1000 * (time.perf_counter() - started))
        cpu.append(1000 * (time.process_time() - used))
        assert not any(word in title for word in ("Not found", "not valid", "could not")), address
    return statistics.median(times), statistics.median(cpu)


async def measure(folder, program):
    await fill(folder, STORED)
    harness = pev.Harness(example_settings(folder))
    async with serving(harness) as url, chromium(program) as browser:
        requests = await ask_for_approvals(harness)
        page = await browser.new_page(viewport=DESKTOP)
        await page.goto(f"{url}/#token={await harness.create_token('bench', 'operator')}")
        await page.get_by_text("Live", exact=True).wait_for()
        pages = {
            "the inbox": "#/inbox",
            "a request": f"#/inbox/{requests[50].id}",
            "a search of the inbox": "#/inbox?search=worker-99",
            "runs": "#/runs",
            "runs of a rare actor": "#/runs?actorId=agent_3",
            "a run": f"#/runs/{run_id(STORED // 2)}",
            "sessions": "#/sessions",
            "a session of 200 runs": "#/sessions/session_00001",
            "controls": "#/controls",
            "the ledger": "#/ledger",
            "the overview of every run": "#/overview",
        }
        print(f"{STORED:,} runs stored, {WAITING:,} waiting{'ms':>14}{'CPU ms':>10}")
        for name, address in pages.items():
            took, cpu = await milliseconds(page, address)
            print(f"{name:<40}{took:>8.0f}{cpu:>10.0f}", flush=True)


if __name__ == "__main__":
    with scratch() as work:
        asyncio.run(measure(work, shutil.which("chromium") or sys.exit("Install chromium.")))
