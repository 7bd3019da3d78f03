"""A command's processes end with it, and its input and output are bounded."""

import asyncio
import os
import random
import re
import shutil
from pathlib import Path

import pytest

import pev
from pev.tools._limits import SHELL_LINE_BYTES, SHELL_OUTPUT_BYTES
from tests.sandbox.support import sleepers
from tests.support import last_run, run_in, until
from tests.undo.tools import put

AGENT = """
    import asyncio, sys, pev
    asyncio.run(pev.tools.shell(pev.Harness("w/pev.json"))(sys.argv[1]))
"""


@pytest.fixture
def mark():
    return f"60.{random.SystemRandom().randrange(10**9)}"


def tree(mark):
    """Three processes, of which one leaves the session and one ignores polite signals."""
    return (
        f"echo begun | tee a.txt; setsid sleep {mark} >/dev/null 2>&1 & "
        f"(trap '' TERM HUP; sleep {mark}) & sleep {mark}"
    )


async def test_the_tree_dies_at_the_deadline(open_agent, mark):
    agent = await open_agent({"timeout": 1.5})
    call = asyncio.create_task(agent.shell(tree(mark)))
    await until(lambda: sleepers(mark) == 3)
    result = await call
    assert result == {"exit_code": 124, "output": "begun\n\n[The command was killed after 1.5 s.]"}
    run = await last_run(agent.harness)
    assert (sleepers(mark), run.outcome.exit_code) == (0, 124)
    await agent.harness.rollback(run.id)
    assert Path("w/a.txt").read_text() == "one\n"


async def test_with_the_network_a_killed_commands_outcome_is_unknown(open_agent, mark):
    agent = await open_agent({"timeout": 0.2, "network": True})
    with pytest.raises(pev.RunError):
        await agent.shell(tree(mark))
    assert ((await last_run(agent.harness)).status, sleepers(mark)) == ("escalated", 0)


@pytest.mark.parametrize("by", ["caller", "operator"])
async def test_the_tree_dies_on_cancel(agent, mark, by):
    call = asyncio.create_task(agent.shell(tree(mark)))
    await until(lambda: sleepers(mark) == 3)
    if by == "caller":
        call.cancel()
    else:
        await agent.harness.cancel((await run_in(agent.harness, "executing")).id)
    with pytest.raises(asyncio.CancelledError if by == "caller" else pev.Cancelled):
        await call
    assert sleepers(mark) == 0
    assert [Path(change.path).name for change in (await last_run(agent.harness)).changes] == [
        "a.txt"
    ]


async def test_a_cancel_at_any_moment_leaves_nothing(open_agent, mark):
    agent = await open_agent(executionMode="normal")
    await agent.output("true")
    descriptors = len(os.listdir("/proc/self/fd"))
    for milliseconds in range(0, 40, 2):
        call = asyncio.create_task(agent.shell(tree(mark)))
        await asyncio.sleep(milliseconds / 1000)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    await agent.output("true")  # by its end, any sandbox that was begun before it has started
    await until(lambda: sleepers(mark) == 0 and len(os.listdir("/proc/self/fd")) <= descriptors, 10)


async def test_the_tree_dies_with_the_agent(agent, spawn, mark):
    process = spawn(AGENT, tree(mark))
    await until(lambda: sleepers(mark) == 3)
    process.kill()
    await until(lambda: sleepers(mark) == 0)


async def test_no_command_starts_if_the_agent_died_during_the_set_up(agent, spawn, monkeypatch):
    real, here = shutil.which("bwrap"), os.getcwd()
    stall = f"echo $$ > {here}/pid; until [ -e {here}/go ]; do sleep 0.01; done"
    put("bin/bwrap", f'#!/bin/sh\ncase "$*" in *--chdir*) {stall};; esac\nexec {real} "$@"\n')
    os.chmod("bin/bwrap", 0o755)
    monkeypatch.setenv("PATH", f"{here}/bin", prepend=os.pathsep)
    process = spawn(AGENT, "echo two > a.txt")
    pid = await until(lambda: Path("pid").exists() and Path("pid").read_text().strip())
    # A killed process keeps its end of a pipe open until its last thread has gone.
    with open(f"/proc/{pid}/fd/1") as output:
        process.kill()
        process.wait()
        Path("go").touch()
        assert output.read() == "\n"  # the sandbox stood, and has ended
    assert Path("w/a.txt").read_text() == "one\n"


async def test_background_processes_end_with_the_line(agent, mark):
    assert await agent.output(f"setsid sleep {mark} & echo done") == "done\n"
    assert sleepers(mark) == 0


async def test_output_is_bounded_and_keeps_whole_lines_of_both_ends(agent):
    output = await agent.output("seq 1000000")
    head, dropped, tail = re.fullmatch(r"(.*)\n\[(.*) bytes left out]\n(.*)", output, re.S).groups()
    whole = "".join(f"{n}\n" for n in range(1, 1_000_001))
    assert whole.startswith(f"{head}\n") and whole.endswith(f"\n{tail}")
    assert len(head) + int(dropped.replace(",", "")) + len(tail) == len(whole)
    assert SHELL_OUTPUT_BYTES - 20 < len(head + tail) <= SHELL_OUTPUT_BYTES


async def test_one_long_line_keeps_both_ends_too(agent):
    head, _, tail, _ = (await agent.output("printf 'a%099999dz\\n' 0")).split("\n")
    assert (head[0], tail[-1]) == ("a", "z") and len(head + tail) == SHELL_OUTPUT_BYTES - 2


@pytest.mark.parametrize(
    "command, code, output",
    [
        (r"printf 'caf\303\251 \377'", 0, "café \ufffd"),
        ("cat", 0, ""),
        ("", 0, ""),
        ("--version 2>/dev/null", 127, ""),
        ("echo 'bwrap: not really'; exit 1", 1, "bwrap: not really\n"),
        ("sleep 9 & kill $!; wait $!", 143, ""),
    ],
)
async def test_odd_lines(agent, command, code, output):
    assert await agent.shell(command) == {"exit_code": code, "output": output}


@pytest.mark.parametrize(
    "command, said",
    [("echo \0", "NUL"), (["ls"], "one string"), ("#" * (SHELL_LINE_BYTES + 1), "limit")],
    ids=["NUL", "list", "long"],
)
async def test_bad_lines_are_refused(agent, command, said):
    with pytest.raises(pev.InvalidInput, match=said):
        await agent.shell(command)


@pytest.mark.parametrize("keywords", [{"timeout": 0}, {"timeout": None}, {"network": "no"}])
async def test_bad_keywords_are_refused(agent, keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
        pev.tools.shell(agent.harness, **keywords)
