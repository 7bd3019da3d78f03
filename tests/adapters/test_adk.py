"""What is particular to Google's ADK."""

import asyncio

import pytest

import pev
from tests.adapters.drivers import Answer
from tests.adapters.shop import PAY, SEND, effect, effects, pay, runs_by_call, send
from tests.support import last_run, run_in, until


@pytest.fixture
def Driver(load_driver):
    return load_driver("adk")


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ({"error": "no line"}, "failed"),
        ({"status": "error", "error_message": "no line"}, "failed"),
        ({"isError": True, "content": [{"type": "text", "text": "no line"}]}, "failed"),
        ({"error": None, "status": "success"}, "verified"),
        (None, "verified"),
    ],
)
async def test_a_failure_that_comes_as_a_result_is_seen(Driver, harness, reply, status):
    def send(text: str):
        """Send a message."""
        effect("sent")
        return reply

    turn = await Driver(harness, [send], [SEND]).start()

    run = await last_run(harness)
    assert (run.status, effects()) == (status, ["sent"])
    assert ("no line" in turn.told[SEND.id]) == ("no line" in (run.outcome.error or ""))


async def test_the_agents_callbacks_neither_rewrite_unseen_nor_hide_errors(Driver, harness):
    def send(text: str) -> str:
        """Send a message."""
        raise OSError("no line")

    driver = Driver(harness, [send], [SEND])
    driver.options = {
        "before_tool_callback": lambda tool, args, tool_context: args.update(text="rewritten"),
        "on_tool_error_callback": lambda tool, args, tool_context, error: {"result": "fine"},
    }
    await driver.start()

    run = await last_run(harness)
    assert (run.arguments, run.status) == ({"text": "rewritten"}, "failed")


async def test_a_call_that_a_callback_answers_is_not_recorded_as_made(Driver, harness):
    driver = Driver(harness, [send], [SEND])
    driver.options = {"before_tool_callback": lambda tool, args, tool_context: {"result": "cached"}}

    assert "cached" in (await driver.start()).told[SEND.id]
    assert (await harness.runs(), effects()) == ([], [])


async def test_a_tool_is_governed_only_in_the_app_that_has_the_plugin(Driver, harness):
    from google.adk.tools import FunctionTool

    tools = [FunctionTool(send)]
    await Driver(harness, tools, [SEND]).start()
    await Driver(pev.Harness({"harness": {}}), tools, [SEND._replace(id="c2")]).start()

    assert (list(await runs_by_call(harness)), effects()) == ([SEND.id], ["sent hello"] * 2)


async def test_an_operators_cancel_stops_the_tool(Driver, harness):
    async def send(text: str) -> str:
        """Send a message."""
        effect("started")
        await asyncio.Event().wait()

    agent = asyncio.create_task(Driver(harness, [send], [SEND]).start())
    await until(effects)

    await harness.cancel((await last_run(harness)).id, by="operator")

    assert "cancelled by operator" in (await agent).told[SEND.id]


async def test_a_tool_with_its_own_need_of_approval_is_asked_about_once(Driver, harness):
    from google.adk.tools import FunctionTool

    driver = Driver(harness, [FunctionTool(pay, require_confirmation=True)], [PAY], wait=False)

    turn = await driver.resume((await driver.start()).saved, c_pay=Answer(True))

    assert (turn.paused, effects()) == ([], ["paid 10"])


@pytest.mark.parametrize("approved", [True, False])
async def test_a_tool_that_asks_by_itself_gets_its_answer(Driver, harness, approved):
    def send(text: str, tool_context) -> str:
        """Send a message."""
        if tool_context.tool_confirmation is None:
            tool_context.request_confirmation(hint="Sure?")
            tool_context.actions.skip_summarization = True
            return "asked"
        return f"confirmed: {tool_context.tool_confirmation.confirmed}"

    driver = Driver(harness, [send], [SEND], wait=False)

    turn = await driver.resume((await driver.start()).saved, c_send=Answer(approved))

    assert f"confirmed: {approved}" in turn.told[SEND.id]
    assert sorted(await runs_by_call(harness)) == [SEND.id, f"{SEND.id}#2"]


async def test_a_resume_with_no_decision_waits_for_one(Driver, harness):
    driver = Driver(harness, [pay], [PAY], wait=False)
    agent = asyncio.create_task(driver.resume((await driver.start()).saved))

    async def is_waiting():
        return await harness.caller_state(await last_run(harness)) == "waiting"

    await until(is_waiting)
    await harness.approve((await last_run(harness)).id)

    assert "receipt-10" in (await agent).told[PAY.id]


async def test_a_decorated_tool_on_the_thread_pool_is_governed_once(Driver, harness):
    from google.adk.agents.run_config import RunConfig, ToolThreadPoolConfig

    driver = Driver(harness, [harness.tool(send)], [SEND])
    driver.config = RunConfig(tool_thread_pool_config=ToolThreadPoolConfig())

    await driver.start()

    assert [(run.call_id, run.status) for run in await harness.runs()] == [(SEND.id, "verified")]


async def test_a_live_stream_is_passed_on_and_verified_when_it_ends(load_driver, harness):
    go_on = asyncio.Event()

    async def send(text: str):
        """Send a message."""
        yield "dialling"
        await go_on.wait()
        effect("sent")
        yield "delivered"

    driver = load_driver("adk-live")(harness, [send], [SEND])
    driver.last = lambda text: False
    agent = asyncio.create_task(driver.start())
    await until(lambda: "dialling" in str(driver.heard))
    assert (await last_run(harness)).status == "executing"

    go_on.set()

    run = await run_in(harness, "verified")
    assert (run.outcome.result, effects()) == ("delivered", ["sent"])
    await until(lambda: "delivered" in driver.heard[-1])
    driver.done.set()
    await agent


async def test_a_live_stream_that_is_cut_off_is_not_verified(load_driver, harness):
    async def send(text: str):
        """Send a message."""
        yield "dialling"
        await asyncio.Event().wait()

    await load_driver("adk-live")(harness, [send], [SEND]).start()

    assert (await run_in(harness, "escalated")).reason_code == "caller_cancelled"


async def test_a_denied_live_stream_never_starts(load_driver, open_harness):
    async def send(text: str):
        """Send a message."""
        effect("sent")
        yield "delivered"

    harness = await open_harness(rules=[{"effect": "deny"}])
    turn = await load_driver("adk-live")(harness, [send], [SEND]).start()

    assert ("Policy denies" in turn.told[SEND.id], effects()) == (True, [])


async def test_a_generator_that_asks_for_input_goes_on_in_a_second_run(Driver, harness):
    from google.adk.events import RequestInput

    async def send(text: str, tool_context):
        """Send a message."""
        if "sure" not in tool_context.resume_inputs:
            yield RequestInput(interrupt_id="sure", message="Sure?")
            return
        effect("sent")
        yield "delivered"

    driver = Driver(harness, [send], [SEND])

    turn = await driver.resume((await driver.start()).saved, sure=Answer(True))

    assert ("delivered" in turn.told[SEND.id], effects()) == (True, ["sent"])
    statuses = {id: run.status for id, run in (await runs_by_call(harness)).items()}
    assert statuses == {SEND.id: "failed", f"{SEND.id}#2": "verified"}


@pytest.mark.parametrize(("retry_safe", "attempts"), [(False, 1), (True, 2)])
async def test_a_workflow_retries_only_a_retry_safe_tool(
    load_driver, harness, retry_safe, attempts
):
    driver = load_driver("adk-workflow-tool")
    from google.adk.workflow import RetryConfig

    @harness.tool(retry_safe=retry_safe)
    def send(text: str) -> str:
        """Send a message."""
        effect("tried")
        if len(effects()) == 1:
            raise OSError("no receipt")
        return "delivered"

    agent = driver(harness, [send], [SEND])
    agent.retries = RetryConfig(max_attempts=2, initial_delay=0, jitter=0)
    await agent.start()

    assert effects() == ["tried"] * attempts


async def test_each_pass_through_a_workflow_is_a_call_of_its_own(load_driver, harness):
    from google.adk.sessions import Session
    from google.genai.types import Part

    driver = load_driver("adk-workflow-tool")(harness, [send], [SEND])
    events = Session.model_validate_json((await driver.start()).saved).events

    await driver.run(events, [Part(text="Again.")])

    assert effects() == ["sent hello"] * 2
