"""What is particular to LangChain and LangGraph."""

import json
import operator
from typing import Annotated

import pytest

from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import PAY, SEND, effect, effects, pay, runs_by_call, send
from tests.support import last_run


@pytest.fixture(params=["langchain", "langchain-sync"])
def Driver(request, load_driver):
    return load_driver(request.param)


@pytest.fixture(params=["toolnode", "toolnode-sync"])
def NodeDriver(request, load_driver):
    return load_driver(request.param)


async def test_a_handled_error_fails_its_run(Driver, harness):
    from langchain_core.tools import StructuredTool, ToolException

    def send(text: str) -> str:
        """Send a message."""
        raise ToolException("no line")

    tool = StructuredTool.from_function(send, handle_tool_error="Try later.")
    turn = await Driver(harness, [tool], [SEND]).start()

    assert turn.told[SEND.id] == "Try later."
    assert (await last_run(harness)).outcome.error == "ToolException: no line"


async def test_invalid_arguments_fail_the_run_and_an_unknown_tool_opens_none(Driver, harness):
    calls = [SEND._replace(args={"txt": "hello"}), Call("c2", "shout", {})]

    turn = await Driver(harness, [send], calls).start()

    assert [(run.call_id, run.status) for run in await harness.runs()] == [(SEND.id, "failed")]
    assert "shout is not a valid tool" in turn.told["c2"]


async def test_a_refusal_is_an_error_message(Driver, open_harness):
    driver = Driver(await open_harness(rules=[{"effect": "deny"}]), [send], [SEND])

    await driver.start()

    assert driver.messages[SEND.id].status == "error"


async def test_retry_middleware_before_pev_does_not_repeat_the_effect(Driver, harness):
    from langchain.agents.middleware import ToolRetryMiddleware

    def send(text: str) -> str:
        """Send a message."""
        effect("sent")
        raise OSError("no receipt")

    driver = Driver(harness, [send], [SEND])
    driver.others = [ToolRetryMiddleware(initial_delay=0, jitter=False)]
    turn = await driver.start()

    assert effects() == ["sent"]
    assert "already ran" in turn.told[SEND.id]


async def test_a_tool_class_keeps_its_state_and_its_injected_arguments(Driver, harness):
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool

    class Send(BaseTool):
        name: str = "send"
        description: str = "Send a message."
        count: int = 0

        def _run(self, text: str, config: RunnableConfig) -> list:
            self.count += 1
            return [text, config["configurable"]["thread_id"]]

    tool = Send()
    await Driver(harness, [tool], [SEND]).start()

    assert (tool.count, (await last_run(harness)).outcome.result) == (1, ["hello", "s1"])


async def test_what_the_graph_injects_is_no_argument(Driver, harness):
    from langchain.tools import InjectedState, ToolRuntime

    @harness.tool
    def send(text: str, runtime: ToolRuntime, state: Annotated[dict, InjectedState]) -> str:
        """Send a message."""
        return f"{runtime.tool_call_id} after {len(state['messages'])}"

    turn = await Driver(harness, [send], [SEND]).start()

    assert turn.told[SEND.id] == "c_send after 2"
    assert [run.arguments for run in await harness.runs()] == [{"text": "hello"}]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_bare_answer_decides_a_call_that_has_its_own_task(Driver, harness, approved):
    driver = Driver(harness, [pay, send], [SEND, PAY], wait=False)

    await driver.resume_with((await driver.start()).saved, approved)

    run = (await runs_by_call(harness))[PAY.id]
    assert run.status == ("verified" if approved else "rejected")


@pytest.mark.parametrize("value", ["yes", 1, {"approved": "true"}])
async def test_only_a_plain_yes_approves(Driver, harness, value):
    driver = Driver(harness, [pay], [PAY], wait=False)

    turn = await driver.resume_with((await driver.start()).saved, value)

    assert (turn.paused, effects()) == ([PAY.id], [])


async def test_a_bare_answer_decides_nothing_among_the_calls_of_one_node(NodeDriver, harness):
    driver = NodeDriver(harness, [pay], [PAY, Call("c2", "pay", {"amount": 2})], wait=False)

    turn = await driver.resume_with((await driver.start()).saved, True)

    assert (len(turn.paused), effects()) == (1, [])


async def test_a_tools_own_interrupt_gets_its_own_answer(Driver, harness):
    from langgraph.types import interrupt

    def pay(amount: int) -> str:
        """Pay an amount."""
        effect(f"paid from {interrupt('Which account?')}")
        return "paid"

    driver = Driver(harness, [pay], [PAY], wait=False)
    turn = await driver.resume((await driver.start()).saved, c_pay=Answer(True))
    assert turn.paused == ["Which account?"]
    turn = await driver.resume_with(turn.saved, "savings")
    assert turn.paused == ["c_pay#2"]

    turn = await driver.resume(turn.saved, **{"c_pay#2": Answer(True)})

    assert (turn.told[PAY.id], effects()) == ("paid", ["paid from savings"])


async def test_commands_and_artifacts_of_finished_siblings_are_replayed(NodeDriver, harness):
    from langchain.tools import ToolRuntime, tool
    from langchain_core.messages import ToolMessage
    from langgraph.graph import MessagesState
    from langgraph.types import Command

    class State(MessagesState):
        sent: Annotated[list, operator.add]

    def send(text: str, runtime: ToolRuntime) -> Command:
        """Send a message."""
        effect("sent")
        message = ToolMessage("delivered", tool_call_id=runtime.tool_call_id)
        return Command(update={"sent": [text], "messages": [message]})

    @tool(response_format="content_and_artifact")
    @harness.tool(verify=[lambda call: call.result == "one row"])
    def export() -> tuple:
        """Export the table."""
        effect("exported")
        return "one row", {"rows": [1]}

    calls = [SEND, Call("c2", "export", {}), PAY]
    driver = NodeDriver(harness, [send, export, pay], calls, wait=False)
    driver.schema = State

    turn = await driver.resume((await driver.start()).saved, c_pay=Answer(True))

    assert effects() == ["exported", "paid 10", "sent"]
    assert (driver.state["sent"], turn.told[SEND.id]) == (["hello"], "delivered")
    assert (turn.told["c2"], driver.messages["c2"].artifact) == ("one row", {"rows": [1]})


async def test_a_result_that_looks_like_a_command_is_replayed_as_data(NodeDriver, harness):
    def send(text: str) -> dict:
        """Send a message."""
        return {"$pev": "reply", "reply": {"$pev": "Command", "goto": "elsewhere"}}

    driver = NodeDriver(harness, [send, pay], [SEND, PAY], wait=False)

    turn = await driver.resume((await driver.start()).saved, c_pay=Answer(True))

    assert json.loads(turn.told[SEND.id]) == send("")


async def test_a_jump_to_the_parent_graph_is_a_success(NodeDriver, harness):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command

    def send(text: str) -> Command:
        """Send a message."""
        return Command(graph=Command.PARENT, goto="after")

    driver, outer = NodeDriver(harness, [send], [SEND]), StateGraph(MessagesState)
    outer.add_node("inner", driver.graph(None)).add_edge(START, "inner")
    outer.add_node("after", lambda state: effect("jumped"))

    await driver.invoke(outer.compile(), {"messages": [("user", "Go.")]})

    assert ((await last_run(harness)).status, effects()) == ("verified", ["jumped"])


async def test_a_tool_that_later_middleware_supplies_is_named(load_driver, harness, caplog):
    driver = load_driver("langchain")(harness, [], [SEND])
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_tool_call
    from langchain.tools import tool

    from pev.adapters.langchain import PevMiddleware

    @wrap_tool_call
    async def add(request, handler):
        return await handler(request.override(tool=tool(send)))

    agent = create_agent(driver.model(), [], middleware=[PevMiddleware(harness), add])
    await driver.invoke(agent, {"messages": [("user", "Go.")]})

    assert "The tool 'send' ran ungoverned" in caplog.text
