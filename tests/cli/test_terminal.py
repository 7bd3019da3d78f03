"""`pev.terminal.approver`, in a host on a pseudo-terminal."""

import asyncio
import getpass
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import run_in, until

PROMPT = "[s]kip: "
HOST = """
import asyncio, sys
import pev, pev.terminal

harness = pev.Harness(approver=pev.terminal.approver)

@harness.tool(risk="high")
async def deploy(to):
    return "deployed"

@harness.tool(risk="high")
def deploy_sync(to):
    return "deployed"

async def call(to):
    try:
        heard = await (asyncio.to_thread(deploy_sync, to) if to == "sync" else deploy(to))
    except pev.RunError as error:
        heard = error
    print(f"{to} heard: {heard}", flush=True)

async def main():
    await asyncio.gather(*map(call, sys.argv[1:]))

asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def _host(harness):
    Path("host.py").write_text(HOST)


async def test_requests_are_asked_one_at_a_time_across_threads(harness, screen):
    host = screen("host.py", "web", "sync")
    first = await host.expect(PROMPT)

    async def both_wait():
        return len(await harness.runs(status="awaiting_approval")) == 2

    await until(both_wait)
    host.type("\n")
    assert "Request" not in await host.expect(PROMPT)
    host.type("y\ny\n")
    await host.expect(PROMPT)
    host.type("n\nNot today\n")
    assert "Not today" in await host.end()
    for run in await harness.runs():
        assert run.status == ("verified" if run.id in first else "rejected")
        assert run.decided_by == getpass.getuser()


async def test_an_operator_may_decide_first(harness, screen):
    host = screen("host.py", "web")
    assert "cannot be undone" in await host.expect(PROMPT)
    await harness.approve((await run_in(harness, "awaiting_approval")).id)
    said = await host.end()
    assert "No answer is needed" in said
    assert "web heard: deployed" in said


@pytest.mark.parametrize("keys", ["s\n", "\x04"])
async def test_skipping_or_end_of_input_leaves_it_to_the_operators(harness, screen, keys):
    host = screen("host.py", "web", "db")
    await host.expect(PROMPT)
    host.type(keys)
    await host.expect(PROMPT)
    for run in await harness.runs():
        await harness.approve(run.id)
    assert (await host.end()).count("heard: deployed") == 2


async def test_piped_input_is_no_answer(harness):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    host = await asyncio.create_subprocess_exec(
        sys.executable, "host.py", "web", start_new_session=True, **pipes
    )
    try:
        host.stdin.write(b"y\n")
        assert b"no terminal" in await host.stderr.readline()
    finally:
        await harness.reject((await run_in(harness, "awaiting_approval")).id, reason="By hand")
        said, _ = await host.communicate()
    assert b"By hand" in said
