"""The OpenAI Agents SDK's tools that are not functions. No command here is ever run."""

import asyncio
from pathlib import Path

import pytest

from tests.adapters.shop import effect, effects
from tests.support import last_run, run_in

PATCH = "*** Begin Patch\n*** Add File: made.txt\n+hello\n*** End Patch"
CALLS = {
    "custom": {"type": "custom_tool_call", "name": "custom", "input": "hello"},
    "shell": {"type": "shell_call", "action": {"commands": ["ls"]}},
    "local_shell": {
        "type": "local_shell_call",
        "action": {"type": "exec", "command": ["ls", "a b"], "env": {}},
    },
    "apply_patch": {
        "type": "apply_patch_call",
        "operation": {"type": "create_file", "path": "a.txt", "diff": "+hello"},
    },
}
ARGUMENTS = {
    "custom": {"input": "hello"},
    "shell": {"command": "ls"},
    "local_shell": {"command": "ls 'a b'", "env": {}},
    "apply_patch": {"type": "create_file", "path": "a.txt", "diff": "+hello", "move_to": None},
}


@pytest.fixture
def clerk(sdk):
    """Makes a governed agent whose model makes one call."""
    from agents.testing import ScriptedModel, assistant_message
    from openai.types.responses import ResponseOutputItem
    from pydantic import TypeAdapter

    from pev.adapters.openai_agents import govern

    def make(harness, call, kind=sdk.Agent, wait=True, **options):
        fields = {"id": "i1", "call_id": "c1", "status": "completed", **call}
        item = TypeAdapter(ResponseOutputItem).validate_python(fields)
        model = ScriptedModel([[item], [assistant_message("done")]])
        return govern(kind("clerk", model=model, **options), harness, wait=wait)

    return make


def tool_named(sdk, name, result="finished", seen=None, **options):
    def handler(*given):
        if seen is not None:
            seen.append(given[-1])
        effect("ran")
        return result

    class Editor:
        create_file = handler

    return {
        "custom": lambda: sdk.CustomTool("custom", "Does it.", handler, **options),
        "shell": lambda: sdk.ShellTool(handler, **options),
        "local_shell": lambda: sdk.LocalShellTool(handler),
        "apply_patch": lambda: sdk.ApplyPatchTool(Editor(), **options),
    }[name]()


def told(result):
    [output] = [item.output for item in result.new_items if item.type == "tool_call_output_item"]
    return output


@pytest.mark.parametrize("name", CALLS)
async def test_a_denied_call_does_not_run(sdk, clerk, open_harness, name):
    harness = await open_harness(rules=[{"effect": "deny", "tool": name}])

    result = await sdk.Runner.run(clerk(harness, CALLS[name], tools=[tool_named(sdk, name)]), "Go.")

    assert ("Policy denies" in told(result), effects()) == (True, [])


@pytest.mark.parametrize("name", CALLS)
async def test_a_repeated_call_is_replayed(sdk, clerk, harness, name):
    shell = sdk.ShellResult([sdk.ShellCommandOutput("finished")])
    own = {"shell": shell, "apply_patch": sdk.ApplyPatchResult("completed", "finished")}
    tools = [tool_named(sdk, name, own.get(name, "finished"))]

    results = [await sdk.Runner.run(clerk(harness, CALLS[name], tools=tools), "Go.") for _ in "12"]

    [run] = await harness.runs()
    assert (run.status, run.tool_name, run.arguments) == ("verified", name, ARGUMENTS[name])
    assert (told(results[0]), effects()) == (told(results[1]), ["ran"])
    assert "finished" in told(results[0])


@pytest.mark.parametrize("name", ["custom", "shell", "apply_patch"])
@pytest.mark.parametrize("saved", [False, True], ids=["live state", "saved state"])
async def test_a_yes_to_the_tools_own_flag_approves_its_run(sdk, clerk, open_harness, name, saved):
    harness = await open_harness(rules=[{"effect": "ask", "tool": name}])
    tools = [tool_named(sdk, name, needs_approval=True)]
    agent = clerk(harness, CALLS[name], wait=False, tools=tools)
    state = (await sdk.Runner.run(agent, "Go.")).to_state()
    if saved:
        state = await sdk.RunState.from_string(agent, state.to_string())
    state.approve(*state.get_interruptions())

    await sdk.Runner.run(agent, state)

    assert ((await last_run(harness)).decided_by, effects()) == ("openai-agents", ["ran"])


async def test_one_command_cannot_hide_the_next_from_a_rule(sdk, clerk, open_harness):
    harness = await open_harness(rules=[{"effect": "deny", "command": "git push *"}])
    call = {**CALLS["shell"], "action": {"commands": ["echo \\", "git push origin"]}}

    result = await sdk.Runner.run(clerk(harness, call, tools=[tool_named(sdk, "shell")]), "Go.")

    assert ("Policy denies" in told(result), effects()) == (True, [])


async def test_a_failed_patch_and_a_timed_out_command_are_not_verified(sdk, clerk, harness):
    late = sdk.ShellCommandOutput(outcome=sdk.ShellCallOutcome("timeout"))
    results = {"apply_patch": sdk.ApplyPatchResult("failed"), "shell": sdk.ShellResult([late])}

    for name, result in results.items():
        tools = [tool_named(sdk, name, result)]
        await sdk.Runner.run(clerk(harness, CALLS[name], tools=tools), "Go.")

    assert [run.status for run in await harness.runs()] == ["escalated", "failed"]


@pytest.mark.parametrize("approved", [True, False])
async def test_the_patch_tool_that_a_sandbox_adds_is_governed(sdk, clerk, open_harness, approved):
    from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient

    harness = await open_harness(tools={"apply_patch": {"risk": "high"}})
    call = {**CALLS["custom"], "name": "apply_patch", "input": PATCH}
    (root := Path("work").resolve()).mkdir()
    client = UnixLocalSandboxClient(inherit_host_environment=False)
    async with await client.create(manifest=Manifest(root=str(root))) as session:
        config = sdk.RunConfig(sandbox=SandboxRunConfig(session=session))
        agent = clerk(harness, call, SandboxAgent)
        running = asyncio.create_task(sdk.Runner.run(agent, "Go.", run_config=config))
        run = await run_in(harness, "awaiting_approval")
        await (harness.approve if approved else harness.reject)(run.id)
        await running

        assert (run.arguments, (root / "made.txt").exists()) == ({"input": PATCH}, approved)


async def test_a_tool_that_cannot_be_governed_is_named_once(sdk, clerk, harness, caplog):
    agent = clerk(harness, CALLS["custom"])
    later = agent.clone(tools=[sdk.ComputerTool(lambda run_context: None), sdk.WebSearchTool()])

    for _ in range(2):
        await later.get_all_tools(sdk.RunContextWrapper(None))

    assert caplog.messages == [
        "pev cannot govern ComputerTool of the agent clerk. Make it a function tool."
    ]


async def test_a_shell_call_is_captured_with_its_first_failure(sdk, clerk, open_harness):
    Path("w").mkdir()
    rules = [{"effect": "allow", "tool": "shell"}]
    harness = await open_harness(workspace={"folder": "w"}, rules=rules)

    def executor(request):
        Path("w/made").touch()
        outcomes = [sdk.ShellCallOutcome("exit", code) for code in (0, 2, 0)]
        return sdk.ShellResult([sdk.ShellCommandOutput(outcome=one) for one in outcomes])

    call = {"type": "shell_call", "action": {"commands": ["touch w/made"]}}
    await sdk.Runner.run(clerk(harness, call, tools=[sdk.ShellTool(executor)]), "Go.")

    run = await last_run(harness)
    assert (run.outcome.exit_code, [Path(one.path).name for one in run.changes]) == (2, ["made"])


@pytest.mark.parametrize("name", CALLS)
async def test_an_approvers_changes_reach_the_handler(sdk, clerk, open_harness, name):
    harness, seen = await open_harness(rules=[{"effect": "ask"}]), []
    key, read = {
        "custom": ("input", lambda text: text),
        "shell": ("command", lambda request: request.data.action.commands[0]),
        "local_shell": ("command", lambda request: request.data.action.command[0]),
        "apply_patch": ("path", lambda operation: operation.path),
    }[name]
    shell = sdk.ShellResult([sdk.ShellCommandOutput("finished")])
    own = {"shell": shell, "apply_patch": sdk.ApplyPatchResult("completed", "finished")}
    tool = tool_named(sdk, name, own.get(name, "finished"), seen)
    running = asyncio.create_task(sdk.Runner.run(clerk(harness, CALLS[name], tools=[tool]), "Go."))

    await harness.approve((await run_in(harness, "awaiting_approval")).id, args={key: "pwd"})

    text = told(await running)
    assert "finished" in text
    assert 'to "pwd"' in text
    assert list(map(read, seen)) == ["pwd"]
