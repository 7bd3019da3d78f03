import asyncio
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

import pev
from pev.cli import main
from tests import support


def effects():
    return Path("effects").read_text().split() if Path("effects").exists() else []


async def charge(harness, call_id, during=lambda: None, **options):
    """A governed call that leaves its id in a file, and then does what `during` does."""

    async def tool(order):
        with open("effects", "a") as file:
            print(order, file=file)
        if asyncio.iscoroutine(waiting := during()):
            await waiting
        return "charged"

    with pev.context(session_id="s", call_id=call_id):
        return await harness.execute("charge", {"order": call_id}, tool, **options)


async def park(harness, call_id):
    return await support.park(lambda: charge(harness, call_id, risk="high"))


def blocking(work):
    """Block this thread's event loop until `work` has been done on another."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


async def cli(*args):
    """The exit status of `pev`, and all that it said."""
    result = await asyncio.to_thread(CliRunner().invoke, main, args, catch_exceptions=False)
    assert "fault in pev" not in result.output, result.output
    return result.exit_code, " ".join(result.output.split())


async def refusal(*args):
    status, said = await cli(*args)
    assert status == 1, said
    return said


@contextmanager
def no_file_past(size):
    """Within this, no file of this process can be written past `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
