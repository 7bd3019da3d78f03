"""Who is asked about a command, and what is said of it."""

import os
import shutil
from pathlib import Path

import pytest

import pev
from pev.cli.coding import RULES
from tests.sandbox.support import Agent, sleepers
from tests.support import last_run, until
from tests.undo.tools import put

LINE = "sh -c 'echo two >> a.txt' && seq 3 | sort -o new && chmod +x new && sync new"


async def test_a_confined_captured_command_asks_nobody_and_can_be_undone(agent, tmp_path):
    run = await agent.run(LINE)
    assert (run.risk_level, run.status, agent.asked) == ("medium", "verified", [])
    assert (run.directory, run.snapshot.notes) == (f"{tmp_path}/w", [])
    await agent.harness.rollback(run.id)
    assert Path("w/a.txt").read_text() == "one\n" and not Path("w/new").exists()


async def test_a_write_that_the_sandbox_stops_is_not_said_to_have_happened(agent):
    assert (await agent.run("touch ~/x /tmp/x; true")).snapshot.notes == []


@pytest.mark.parametrize(
    "network, command, risk, outcome",
    [
        (False, "ls", "low", "run"),
        (False, "make", "medium", "run"),
        (False, 'eval "$x"', "medium", "run"),
        (False, "git log $(cat ref) > log", "medium", "run"),
        (False, "env sh -c 'git commit'", "high", "ask"),
        (False, "rm -rf src", "critical", "ask"),
        (True, "ls", "low", "run"),
        (True, "make", "high", "ask"),
    ],
)
async def test_risk(open_agent, network, command, risk, outcome):
    agent = await open_agent({"network": network, "name": "terminal"})
    said = await agent.harness.explain("terminal", {"command": command})
    assert (said.risk, said.outcome) == (risk, outcome)
    assert ("confined and captured" in said.reasons[0].text) == (risk == "medium")


async def test_with_the_network_the_request_and_the_run_say_so(open_agent):
    run = await (await open_agent({"network": True})).run(LINE)
    assert "It can use the network." in run.approval_reason
    assert "network" in " ".join(run.snapshot.notes)


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": {"shell": {"risk": "high"}}},
        {"rules": [{"effect": "ask", "command": "sort"}]},
        {"rules": [{"effect": "ask", "paths": "new"}]},
        {"planExecuteVerify": {"requireApprovalForRisk": ["medium"]}},
    ],
)
async def test_settings_can_still_ask(open_agent, keys):
    assert (await (await open_agent(**keys)).run(LINE)).approved


async def test_it_is_captured_even_if_no_trigger_matches(open_agent):
    agent = await open_agent(planExecuteVerify={"contractRequiredFor": ["high_risk_tools"]})
    assert len((await agent.run(LINE)).changes) == 2


@pytest.mark.parametrize(
    "keys, why",
    [
        ({"workspace": {}}, "workspace.folder"),
        ({"snapshots": {"maxBytes": 2}}, "snapshots.maxBytes"),
        ({"workspace": {"folder": "~"}}, "home folder"),
    ],
)
async def test_a_command_that_is_not_captured_asks_and_says_why(open_agent, keys, why):
    agent = await open_agent(**keys)
    agent.answer = False
    with pytest.raises(pev.Rejected):
        await agent.shell("touch new")
    [run] = await agent.harness.runs()
    assert run.risk_level == "high" and why in run.approval_reason
    assert list(Path().rglob("new")) == []
    agent.answer = True
    await agent.output("touch new")
    assert len(list(Path().rglob("new"))) == 1


async def test_an_uncaptured_command_parks_and_resumes(open_agent):
    agent = await open_agent(snapshots={"maxBytes": 2})
    with pev.context(call_id="c", wait=False):
        with pytest.raises(pev.ApprovalPending) as pending:
            await agent.shell("touch new")
        await agent.harness.approve(pending.value.run.id)
        await agent.output("touch new")
    assert [(run.status, run.risk_level) for run in await agent.harness.runs()] == [
        ("verified", "high")
    ]


async def test_an_observed_command_that_is_not_captured_would_have_asked(open_agent):
    agent = await open_agent(observe=True, snapshots={"maxBytes": 2})
    run = await agent.run("touch new")
    assert (run.would, agent.asked) == ("ask", [])


async def test_in_a_task(agent):
    with pytest.raises(pev.VerificationFailed):
        async with agent.harness.task("Add a file", may_change=["new"]):
            await agent.output("touch new")
            await agent.output("touch other")
    runs = await agent.harness.runs(tool_name="shell")
    assert [run.status for run in runs] == ["failed", "verified"]


async def test_in_a_plan(agent):
    lines = ["touch new", "rm new a.txt"]
    async with agent.harness.plan("Tidy", [pev.step(agent.shell, command=c) for c in lines]):
        for line in lines:
            await agent.output(line)
    assert agent.asked == [] and not Path("w/a.txt").exists()


async def test_another_function_of_the_same_name_is_not_taken_to_be_confined(agent):
    await agent.harness.execute("shell", {"command": "make"}, lambda command: None)
    await agent.harness.finish(await agent.harness.begin("shell", {"command": "make"}))
    assert [run.risk_level for run in agent.asked] == ["high", "high"]


async def test_a_link_to_the_store_cannot_be_protected(open_agent):
    os.mkdir("state")
    os.symlink("../state", "w/.pev")
    run = await (await open_agent()).run("touch new")
    assert "could replace the link" in run.approval_reason


@pytest.fixture(params=["missing", "broken"])
def without_bubblewrap(request, monkeypatch, tmp_path):
    """Call it to take bubblewrap away. It gives what the tool must then say."""

    def take_away():
        os.mkdir("bin")
        for name in ("bash", "sleep", "touch"):
            os.symlink(shutil.which(name), f"bin/{name}")
        monkeypatch.setenv("PATH", f"{tmp_path}/bin")
        if request.param == "missing":
            return "bubblewrap is not installed"
        put("bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
        os.chmod("bin/bwrap", 0o755)
        return "bubblewrap does not work here (bwrap: No permissions)"

    return take_away


async def test_without_bubblewrap_it_is_an_ordinary_shell_tool(
    open_agent, without_bubblewrap, caplog, monkeypatch
):
    why = without_bubblewrap()
    monkeypatch.setenv("MADE_UP_TOKEN", "x")
    agent = await open_agent({"timeout": 0.5})
    assert why in caplog.text and "only in the workspace" not in agent.shell.__doc__
    assert await agent.output("echo $MADE_UP_TOKEN") == "\n" and agent.asked == []

    mark = f"60.{os.getpid()}"
    run = await agent.run(f"sleep {mark} & touch new ../beside; bash -c 'exec ./x'; true")
    assert run.risk_level == "high" and why in run.approval_reason
    assert Path("beside").exists() and [Path(c.path).name for c in run.changes] == ["new"]
    assert "may act outside the workspace" in " ".join(run.snapshot.notes)

    with pytest.raises(pev.RunError):
        await agent.shell(f"touch new; sleep {mark} & sleep {mark}")
    assert (await last_run(agent.harness)).status == "escalated"
    await until(lambda: sleepers(mark) == 0)


async def test_an_approval_for_the_sandbox_is_void_without_it(open_agent, without_bubblewrap):
    agent = await open_agent({"network": True})
    with pev.context(call_id="c", wait=False):
        with pytest.raises(pev.ApprovalPending) as pending:
            await agent.shell("touch new")
        await agent.harness.approve(pending.value.run.id)
        without_bubblewrap()
        other = Agent("w/pev.json", {"network": True})
        async with other.harness:
            with pytest.raises(pev.Rejected, match="definition changed"):
                await other.shell("touch new")
    assert not Path("w/new").exists()


async def test_the_rules_for_coding_agents_deny_a_push_here_too(open_agent):
    agent = await open_agent(rules=RULES)
    assert (await agent.harness.explain("shell", {"command": "git push"})).outcome == "deny"
