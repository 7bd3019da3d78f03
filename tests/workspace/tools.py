"""A shell tool for harmless lines of the tests' own, which runs them in the folder `w`."""

import asyncio
import subprocess

from tests.support import last_run, until

SETTINGS = {"workspace": {"folder": "w"}, "tools": {"bash": {"command": "command"}}}


def approve(request):
    return True


def bash(command):
    return subprocess.run(["bash", "-c", command], cwd="w", capture_output=True, text=True)


async def sh(harness, command, **options):
    """Run a line as a governed call, and return its run."""
    await harness.execute("bash", {"command": command}, bash, **options)
    return await last_run(harness)


async def start(harness, first, then=":"):
    """Run one line, and stay at work. The result runs the other line, and gives the run."""
    began, go_on = asyncio.Event(), asyncio.Event()
    line = f"{first}; {then}"

    async def tool(command):
        bash(first)
        began.set()
        await go_on.wait()
        return bash(then)

    task = asyncio.create_task(harness.execute("bash", {"command": line}, tool))
    await until(lambda: began.is_set() or (task.done() and task.result()))
    id = (await last_run(harness)).id

    async def finish():
        go_on.set()
        await task
        return await harness.run(id)

    return finish


def changes(run):
    return {change.path.rpartition("/w/")[2]: change.change for change in run.changes}
