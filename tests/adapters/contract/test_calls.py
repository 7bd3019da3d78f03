"""What holds in every framework, for calls that wait for their approval or need none."""

import asyncio
from pathlib import Path

import pytest
from pydantic import BaseModel, field_validator

import pev
from tests.adapters.drivers import DRIVERS, SESSION, Call
from tests.adapters.shop import LOOK, PAY, SEND, effect, effects, look, pay, runs_by_call, send
from tests.support import last_run


async def test_a_call_that_needs_no_approval_runs_and_is_verified(driver, harness):
    turn = await driver(harness, [send], [SEND]).start()

    [run] = await harness.runs()
    assert (run.status, run.tool_name, run.arguments) == ("verified", "send", {"text": "hello"})
    assert (run.source_session_id, run.call_id) == (SESSION, SEND.id)
    assert run.outcome.result == "delivered hello"
    assert "delivered hello" in turn.told[SEND.id]
    assert effects() == ["sent hello"]


async def test_one_refusal_after_another_does_not_end_the_agent(driver, open_harness):
    harness = await open_harness(rules=[{"effect": "deny", "tool": "send", "reason": "closed"}])
    batches = [[SEND._replace(id=f"c{n}")] for n in range(3)]

    turn = await driver(harness, [send], *batches).start()

    assert ["Policy denies" in text and "closed" in text for text in turn.told.values()] == [
        True
    ] * 3
    assert effects() == []


@pytest.mark.parametrize("wrapped", [False, True], ids=["bare", "wrapped"])
@pytest.mark.parametrize("kind", ["generator", "async generator"])
async def test_a_generator_is_verified_only_after_its_work(driver, harness, kind, wrapped):
    def generator(text: str):
        """Send a message."""
        effect("sent")
        yield "delivered"

    async def async_generator(text: str):
        """Send a message."""
        effect("sent")
        yield "delivered"

    function = generator if kind == "generator" else async_generator

    def wrapper(text: str):
        """Send a message."""
        return function(text)

    tool = wrapper if wrapped else function
    tool.__name__ = "send"
    turn = await driver(harness, [tool], [SEND]).start()

    run = await last_run(harness)
    if run.status == "verified":  # the framework runs such a tool
        assert "delivered" in str(run.outcome.result)
        assert ("delivered" in turn.told[SEND.id], effects()) == (True, ["sent"])
    else:
        assert (run.status, effects()) == ("failed", [])
        assert "its work was not done" in turn.told[SEND.id]


async def test_a_raising_tool_fails_its_run_and_the_framework_reacts_as_ever(driver, harness):
    def send(text: str) -> str:
        """Send a message."""
        raise OSError("the line is down")

    async def reaction(harness):
        try:
            return (await driver(harness, [send], [SEND]).start()).told
        except OSError as error:
            return str(error)

    assert await reaction(harness) == await reaction(pev.Harness({"harness": {}}))
    [run] = await harness.runs()
    assert (run.status, run.outcome.error) == ("failed", "OSError: the line is down")


async def test_a_decorated_tool_is_governed_once_as_it_was_declared(driver, open_harness):
    asked = []

    async def approver(run):
        asked.append(run.arguments)
        return True

    harness = await open_harness(approver=approver)

    @harness.tool(name="refund_order", requires_approval=True, secret=["pin"])
    def refund(pin: str, amount: int = 5) -> str:
        """Refund an order."""
        effect(f"refunded {amount}")
        return "refunded"

    turn = await driver(harness, [refund], [Call("c1", "refund", {"pin": "8642-1357"})]).start()

    [run] = await harness.runs()
    assert (run.tool_name, run.status, run.call_id) == ("refund_order", "verified", "c1")
    assert [arguments["amount"] for arguments in asked] == [5]
    assert "8642" not in str(run.arguments)
    assert "refunded" in turn.told["c1"]
    assert effects() == ["refunded 5"]


class Order(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def halve(cls, amount):
        return amount // 2


async def test_checks_see_the_arguments_that_ran_and_the_tools_own_result(driver, harness):
    seen = []

    async def check(call):
        seen.append((call.args["order"], call.result))
        return True

    @harness.tool(verify=[check])
    def place(order: Order, note: str) -> Order:
        """Place an order."""
        effect(f"placed {order.amount}")
        return order

    call = Call("c1", "place", {"order": {"amount": 100}, "note": "gift"})
    await driver(harness, [place], [call]).start()

    [(order, result)] = seen
    assert (type(order), order.amount, type(result), result.amount) == (Order, 50, Order, 50)
    assert (await last_run(harness)).arguments["order"] == {"amount": 50}
    assert effects() == ["placed 50"]


async def test_a_reading_tool_is_governed_only_in_a_batch(driver, harness):
    batch = [LOOK._replace(id="c1"), LOOK._replace(id="c2")]

    turn = await driver(harness, [look], [LOOK], batch, [LOOK._replace(id="c3")]).start()

    runs = await runs_by_call(harness)
    assert {id: run.status for id, run in runs.items()} == {"c1": "verified", "c2": "verified"}
    assert ["tea is in stock" in text for text in turn.told.values()] == [True] * 4


async def test_calls_made_inside_a_tool_are_governed_as_their_own(driver, harness):
    notify = harness.tool(send)

    async def look(item: str) -> str:
        """Look up an item."""
        return await notify.aio(item) + await notify.aio(item)

    def look_sync(item: str) -> str:
        """Look up an item."""
        return notify(item) + notify(item)

    look_sync.__name__ = "look"
    await driver(harness, [look_sync if "Sync" in driver.__name__ else look], [LOOK]).start()

    assert [(run.tool_name, run.call_id) for run in await harness.runs()] == [("send", None)] * 2
    assert effects() == ["sent tea"] * 2


@pytest.mark.parametrize("driver", [name for name in DRIVERS if "sync" not in name], indirect=True)
async def test_a_tool_that_overruns_its_timeout_is_escalated(driver, open_harness):
    harness = await open_harness(tools={"send": {"timeout": 0.05}})

    async def send(text: str) -> str:
        """Send a message."""
        await asyncio.Event().wait()

    turn = await driver(harness, [send], [SEND]).start()

    assert (await last_run(harness)).reason_code == "tool_timeout"
    assert "Do not repeat it" in turn.told[SEND.id]


@pytest.mark.parametrize("wait", [True, False])
async def test_no_tool_runs_when_the_store_cannot_be_opened(driver, configure, wait):
    Path("blocked").write_text("a file where the store's folder should be")
    harness = pev.Harness(configure(store={"url": "blocked/pev.db"}))

    turn = await driver(harness, [send], [SEND], wait=wait).start()

    assert "did not run" in turn.told[SEND.id]
    assert effects() == []


@pytest.mark.parametrize("wait", [True, False])
async def test_nothing_is_done_when_pev_is_off(driver, wait):
    harness = pev.Harness({"harness": {"tools": {"pay": {"risk": "high"}}}})

    turn = await driver(harness, [pay], [PAY], wait=wait).start()

    assert "receipt-10" in turn.told[PAY.id]
    assert [path.name for path in Path().iterdir()] == ["effects.txt"]
