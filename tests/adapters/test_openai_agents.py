"""What is particular to the OpenAI Agents SDK."""

import asyncio
import sys

import pytest
from pydantic import BaseModel

from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import LOOK, PAY, SEND, effect, effects, look, pay, runs_by_call, send
from tests.support import last_run, run_in


@pytest.fixture
def Driver(load_driver):
    return load_driver("openai")


@pytest.fixture
def govern(Driver):
    from pev.adapters.openai_agents import govern

    return govern


async def test_a_clone_is_governed_even_with_other_hooks(Driver, sdk, harness):
    started = []

    class Hooks(sdk.AgentHooks):
        async def on_tool_start(self, context, agent, tool):
            started.append(tool.name)

    driver = Driver(harness, [look, send], [LOOK, SEND])

    await driver.run(driver.agent().clone(hooks=Hooks()), "Go.")

    assert sorted(await runs_by_call(harness)) == [LOOK.id, SEND.id]
    assert sorted(started) == ["look", "send"]


async def test_governing_twice_opens_one_run(Driver, govern, harness):
    driver = Driver(harness, [send], [SEND])

    await driver.run(govern(driver.agent(), harness), "Go.")

    assert [run.status for run in await harness.runs()] == ["verified"]


async def test_a_streamed_run_is_governed(Driver, sdk, harness):
    agent = Driver(harness, [look, send], [LOOK, SEND]).agent()

    async for _ in sdk.Runner.run_streamed(agent, "Go.").stream_events():
        pass

    assert sorted(await runs_by_call(harness)) == [LOOK.id, SEND.id]


@pytest.mark.parametrize("wrapped", [False, True])
async def test_the_target_of_a_handoff_is_governed(Driver, sdk, govern, harness, wrapped):
    driver = Driver(harness, [send], [Call("c0", "transfer_to_clerk", {})], [SEND])
    clerk = driver.ungoverned()
    handoffs = [sdk.handoff(clerk) if wrapped else clerk]
    desk = driver.ungoverned(name="desk", tools=[], handoffs=handoffs)
    clerk.handoffs.append(desk)

    await driver.run(govern(desk, harness), "Go.")

    assert list(await runs_by_call(harness)) == [SEND.id]


async def test_a_call_inside_an_agent_tool_parks_and_resumes(Driver, harness):
    clerk = Driver(harness, [pay], [PAY]).ungoverned(name="payer")
    ask = Call("c0", "ask", {"input": "Pay."})
    driver = Driver(harness, [clerk.as_tool("ask", "Ask the payer.")], [ask], wait=False)
    turn = await driver.start()
    assert (turn.paused, effects()) == ([PAY.id], [])

    turn = await driver.resume(turn.saved, c_pay=Answer(True))

    assert (turn.told["c0"], effects()) == ("done", ["paid 10"])
    statuses = {id: run.status for id, run in (await runs_by_call(harness)).items()}
    assert statuses == {"c0": "failed", PAY.id: "verified", "c0#2": "verified"}


async def test_a_tools_own_failure_message_is_kept_and_is_no_success(Driver, sdk, harness):
    @sdk.function_tool(failure_error_function=lambda context, error: f"Sorry: {error}")
    def send(text: str) -> str:
        raise OSError("no line")

    turn = await Driver(harness, [send], [SEND]).start()

    assert turn.told[SEND.id] == "Sorry: no line"
    assert (await last_run(harness)).outcome.error == "OSError: no line"


@pytest.mark.parametrize("text", ['{"text": "cut', "null", '{"text": "a", "text": "b"}'])
async def test_arguments_that_cannot_be_read_are_refused(Driver, harness, text):
    turn = await Driver(harness, [send], [SEND._replace(args=text)]).start()

    assert (await last_run(harness)).reason_code == "invalid_arguments"
    assert "did not run" in turn.told[SEND.id]
    assert effects() == []


SERVER = """
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent

server = MCPServer("mock")

@server.tool()
def store(full: bool) -> CallToolResult:
    text = TextContent(type="text", text="the disk is full" if full else "stored")
    return CallToolResult(content=[text], is_error=full)

server.run()
"""


async def test_an_mcp_error_result_fails_its_run(Driver, govern, harness):
    from agents.mcp import MCPServerStdio

    calls = [Call("c1", "store", {"full": True}), Call("c2", "store", {"full": False})]
    driver = Driver(harness, [], calls)
    command = {"command": sys.executable, "args": ["-c", SERVER]}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        turn = await driver.run(govern(driver.ungoverned(mcp_servers=[server]), harness), "Go.")

    runs = await runs_by_call(harness)
    assert (runs["c1"].status, runs["c2"].status) == ("failed", "verified")
    assert "the disk is full" in runs["c1"].outcome.error
    assert "the disk is full" in turn.told["c1"]


async def test_the_sdks_timeout_counts_only_the_tool_and_leaves_it_unknown(
    Driver, sdk, harness, monkeypatch
):
    @sdk.function_tool(timeout=0.05)
    async def pay(amount: int) -> str:
        effect("started")
        await asyncio.Event().wait()

    agent = asyncio.create_task(Driver(harness, [pay], [PAY]).start())
    run = await run_in(harness, "awaiting_approval")
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 1)  # the wait takes a second
    await harness.approve(run.id)

    assert "timed out" in (await agent).told[PAY.id]
    run = await harness.run(run.id)
    assert (run.status, run.unresolved, effects()) == ("escalated", True, ["started"])


@pytest.mark.parametrize("wait", [True, False])
async def test_the_sdk_still_asks_when_validation_changes_the_arguments(Driver, sdk, harness, wait):
    async def never(context, params, call_id):
        return False

    @sdk.function_tool(needs_approval=never)
    def send(text: str, copies: int = 1) -> str:
        return "sent"

    whole = Call("c2", "send", {"text": "hello", "copies": 1})
    turn = await Driver(harness, [send], [SEND, whole], wait=wait).start()

    assert turn.paused == [SEND.id]


async def test_a_tool_with_its_own_need_of_approval_is_asked_about_once(Driver, sdk, harness):
    driver = Driver(harness, [sdk.function_tool(pay, needs_approval=True)], [PAY], wait=False)

    turn = await driver.resume((await driver.start()).saved, c_pay=Answer(True))

    assert (turn.paused, effects()) == ([], ["paid 10"])


@pytest.mark.parametrize(("risk", "paid"), [("high", 2), ("critical", 1)])
async def test_always_approve_counts_for_as_much_as_a_grant(Driver, sdk, open_harness, risk, paid):
    async def refuse(run):
        return False

    harness = await open_harness(approver=refuse, tools={"pay": {"risk": risk}})
    driver = Driver(harness, [pay], [PAY], [PAY._replace(id="c2")], wait=False)
    agent = driver.agent()
    state = await sdk.RunState.from_string(agent, (await driver.start()).saved.decode())
    state.approve(state.get_interruptions()[0], always_approve=True)

    turn = await driver.run(agent, state)

    assert effects() == ["paid 10"] * paid
    assert ("rejected" in turn.told["c2"]) == (risk == "critical")


class Receipt(BaseModel):
    number: int


async def test_a_refusal_need_not_fit_the_tools_output_schema(Driver, sdk, open_harness):
    harness = await open_harness(rules=[{"effect": "deny", "tool": "pay"}])

    @sdk.function_tool(output_type=Receipt)
    def pay(amount: int) -> Receipt:
        return Receipt(number=1)

    turn = await Driver(harness, [pay], [PAY]).start()

    assert "Policy denies" in turn.told[PAY.id]


async def test_swapped_arguments_are_named(Driver, sdk, govern, harness):
    with pytest.raises(TypeError, match=r"Give an agents\.Agent first, not Harness"):
        govern(harness, sdk.Agent("clerk"))
    with pytest.raises(TypeError, match=r"Give a pev\.Harness, not str"):
        govern(sdk.Agent("clerk"), "pev.json")


@pytest.mark.parametrize("answer", ["yes", "no", "operator"])
async def test_a_namespaced_tool_resumes_from_a_live_state(Driver, sdk, govern, harness, answer):
    from agents.testing import ScriptedModel, assistant_message, function_call

    declared = sdk.function_tool(harness.tool(name="payment", risk="high")(pay))
    tools = sdk.tool_namespace(name="bank", description="The bank.", tools=[declared])
    call = function_call("pay", PAY.args, call_id=PAY.id, namespace="bank")
    model = ScriptedModel([[call], [assistant_message("done")]])
    agent = govern(sdk.Agent("clerk", model=model, tools=tools), harness, wait=False)
    result = await sdk.Runner.run(agent, "Go.")
    state, [request] = result.to_state(), result.interruptions
    if answer == "operator":
        await harness.approve((await last_run(harness)).id)
    else:
        (state.approve if answer == "yes" else state.reject)(request)

    assert (await sdk.Runner.run(agent, state)).final_output == "done"

    [run] = await harness.runs()
    assert (run.tool_name, run.status) == ("payment", "rejected" if answer == "no" else "verified")


async def test_a_target_that_a_handoff_chooses_at_run_time_is_governed(
    Driver, sdk, govern, harness
):
    driver = Driver(harness, [send], [Call("c0", "transfer", {})], [SEND])

    async def choose(context, arguments):
        return driver.ungoverned()

    handoff = sdk.Handoff("transfer", "Transfer.", {}, choose, "clerk")
    desk = driver.ungoverned(name="desk", tools=[], handoffs=[handoff])
    await driver.run(govern(desk, harness), "Go.")

    assert list(await runs_by_call(harness)) == [SEND.id]
