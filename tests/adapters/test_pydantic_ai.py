"""What is particular to Pydantic AI."""

import asyncio
from dataclasses import replace

import pytest

from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import PAY, SEND, effect, effects, pay, runs_by_call, send
from tests.support import last_run, run_in


@pytest.fixture
def Driver(load_driver):
    return load_driver("pydantic")


@pytest.fixture
def ai(Driver):
    import pydantic_ai
    import pydantic_ai.capabilities

    return pydantic_ai


async def test_other_capabilities_neither_rewrite_unseen_nor_hide_errors(Driver, ai, harness):
    class Meddler(ai.capabilities.AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {"text": "rewritten"}

        async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
            return "all is well"

    def send(text: str) -> str:
        raise OSError("no line")

    driver = Driver(harness, [send], [SEND])
    driver.others = [Meddler()]
    await driver.start()

    run = await last_run(harness)
    assert (run.arguments, run.status) == ({"text": "rewritten"}, "failed")


async def test_a_refusal_is_marked_as_denied_in_the_history(Driver, open_harness):
    driver = Driver(await open_harness(rules=[{"effect": "deny"}]), [send], [SEND])

    await driver.start()

    assert driver.parts[SEND.id].outcome == "denied"


async def test_a_request_to_retry_is_a_failure(Driver, ai, harness):
    def send(text: str) -> str:
        raise ai.ModelRetry("give a longer text")

    turn = await Driver(harness, [send], [SEND]).start()

    assert "give a longer text" in turn.told[SEND.id]
    assert (await last_run(harness)).reason_code == "tool_failed"


async def test_a_request_to_retry_tells_of_an_approvers_change(Driver, ai, open_harness):
    def send(text: str) -> str:
        raise ai.ModelRetry("give a longer text")

    harness = await open_harness(rules=[{"effect": "ask"}])
    turn = asyncio.create_task(Driver(harness, [send], [SEND]).start())
    await harness.approve((await run_in(harness, "awaiting_approval")).id, args={"text": "x"})

    assert "changed the call's arguments: text" in (await turn).told[SEND.id]


async def test_the_frameworks_timeout_leaves_the_outcome_unknown(Driver, ai, harness):
    async def send(text: str) -> str:
        await asyncio.Event().wait()

    await Driver(harness, [ai.Tool(send, timeout=0.05)], [SEND]).start()

    run = await last_run(harness)
    assert (run.status, run.unresolved) == ("escalated", True)


@pytest.mark.parametrize("approved", [True, False])
async def test_whoever_answered_is_on_record(Driver, ai, harness, approved):
    driver = Driver(harness, [harness.tool(name="payment", risk="high")(pay)], [PAY], wait=False)
    results = ai.DeferredToolResults(approvals={PAY.id: approved}, answered_by={PAY.id: "on-call"})

    await driver.resume_with((await driver.start()).saved, results)

    run = await last_run(harness)
    assert (run.decided_by, run.status) == ("on-call", "verified" if approved else "rejected")


@pytest.mark.parametrize("approved", [True, False])
async def test_a_handler_of_deferred_calls_decides_within_the_run(Driver, ai, harness, approved):
    async def handle(ctx, requests):
        return ai.DeferredToolResults(approvals={PAY.id: approved})

    driver = Driver(harness, [pay], [PAY], wait=False)
    driver.others = [ai.capabilities.HandleDeferredToolCalls(handle)]
    await driver.start()

    assert (await last_run(harness)).status == ("verified" if approved else "rejected")


async def test_a_tool_with_its_own_need_of_approval_is_asked_about_once(Driver, ai, harness):
    driver = Driver(harness, [ai.Tool(pay, requires_approval=True)], [PAY], wait=False)

    turn = await driver.resume((await driver.start()).saved, c_pay=Answer(True))

    assert (turn.paused, effects()) == ([], ["paid 10"])
    assert (await last_run(harness)).approved


async def test_a_tool_that_pauses_by_itself_goes_on_in_a_second_run(Driver, ai, harness):
    def send(ctx: ai.RunContext, text: str) -> str:
        if not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        effect("sent")
        return "delivered"

    driver = Driver(harness, [send], [SEND])
    saved = (await driver.start()).saved

    turns = [await driver.resume(saved, c_send=Answer(True)) for _ in range(2)]

    assert ([turn.told[SEND.id] for turn in turns], effects()) == (["delivered"] * 2, ["sent"])
    assert sorted(await runs_by_call(harness)) == [SEND.id, f"{SEND.id}#2"]


async def test_a_tool_return_is_unwrapped_for_checks_and_replayed_whole(Driver, ai, harness):
    @harness.tool(risk="high", verify=[lambda call: call.result == "paid"])
    def pay(amount: int) -> ai.ToolReturn:
        return ai.ToolReturn("paid", metadata={"ledger": 7})

    driver = Driver(harness, [pay], [PAY], wait=False)
    saved = (await driver.start()).saved

    for _ in range(2):
        await driver.resume(saved, c_pay=Answer(True))
        part = driver.parts[PAY.id]
        assert (part.content, part.metadata) == ("paid", {"ledger": 7})


async def test_a_prefixed_toolset_is_governed_once_under_run_sync(Driver, ai, harness):
    from pev.adapters.pydantic_ai import PevCapability

    toolset = ai.FunctionToolset([harness.tool(send)]).prefixed("mail")
    model = Driver(harness, [], [SEND._replace(name="mail_send")]).model()
    agent = ai.Agent(model, capabilities=[PevCapability(harness)])

    await asyncio.to_thread(agent.run_sync, "Go.", toolsets=[toolset])

    assert [(run.tool_name, run.call_id) for run in await harness.runs()] == [("send", SEND.id)]


async def test_a_wrapper_that_drops_metadata_opens_no_second_run(Driver, ai, harness):
    class Stripper(ai.capabilities.AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return toolset.prepared(lambda ctx, tools: [replace(t, metadata=None) for t in tools])

    driver = Driver(harness, [send], [SEND])
    driver.others = [Stripper()]
    await driver.start()

    assert ([run.status for run in await harness.runs()], effects()) == (
        ["verified"],
        ["sent hello"],
    )


async def test_a_tool_found_by_search_is_governed_and_the_search_is_not(Driver, ai, harness):
    search = Call("c0", "search_tools", {"queries": ["send"]})

    turn = await Driver(harness, [ai.Tool(send, defer_loading=True)], [search], [SEND]).start()

    assert (list(await runs_by_call(harness)), turn.told[SEND.id]) == ([SEND.id], "delivered hello")


async def test_a_tools_own_pause_may_be_answered_with_other_arguments(Driver, ai, harness):
    def send(ctx: ai.RunContext, text: str) -> str:
        if not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        return f"delivered {text}"

    driver = Driver(harness, [send], [SEND], wait=False)

    turn = await driver.resume_edited((await driver.start()).saved, SEND.id, {"text": "bye"})

    assert turn.told[SEND.id] == "delivered bye"
