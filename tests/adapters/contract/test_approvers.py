"""Quorums, an approver's changes and reconciling, in every framework."""

import asyncio

import pytest

import pev
from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import PAY, SEND, TOOLS, effect, effects, pay, send
from tests.support import last_run, run_in, until

FRAMEWORKS = ["openai", "pydantic", "langchain", "adk"]
YES = Answer(True)
NOTE = "An approver (ann) changed the call"


@pytest.fixture(params=FRAMEWORKS)
def driver(request, load_driver):
    return load_driver(request.param)


async def is_leased(harness):
    return (await last_run(harness)).lease is not None


async def test_a_waiting_agent_runs_the_changed_call_and_the_model_is_told(driver, open_harness):
    harness = await open_harness(rules=[{"effect": "ask"}])
    turn = asyncio.create_task(driver(harness, [pay, send], [PAY], [SEND]).start())
    for tool, args in (("pay", {"amount": 4}), ("send", {"text": "bye"})):
        request = await run_in(harness, "awaiting_approval", tool_name=tool)
        await harness.approve(request.id, by="ann", args=args)

    told = (await turn).told

    assert effects() == ["paid 4", "sent bye"]
    assert all(words in told[PAY.id] for words in ("receipt-4", NOTE, "amount from 10 to 4"))
    assert all(words in told[SEND.id] for words in ("delivered bye", NOTE))


async def test_a_changed_call_that_raises_tells_of_the_change(driver, harness):
    def pay(amount: int) -> dict:
        """Pay an amount."""
        raise OSError("The card is blocked.")

    turn = asyncio.create_task(driver(harness, [pay], [PAY]).start())
    request = await run_in(harness, "awaiting_approval")
    await harness.approve(request.id, by="ann", args={"amount": 4})

    try:
        told = (await turn).told[PAY.id]
    except OSError as error:  # what the host's own handler would pass on
        told = str(error)
    assert NOTE in told


@pytest.mark.parametrize(
    ("driver", "by"),
    [*((name, None) for name in FRAMEWORKS), ("adk", "sam"), ("adk", "ann")],
    indirect=["driver"],
)
async def test_only_a_yes_in_anothers_name_is_no_self_approval(driver, open_harness, by):
    harness = await open_harness(tools=TOOLS, approvals={"selfApproval": False})
    agent = driver(harness, [pay], [PAY], wait=False)
    with pev.context(actor_id="sam"):
        saved = (await agent.start()).saved
        resumed = asyncio.create_task(agent.resume(saved, c_pay=Answer(True, by=by)))
    if by != "ann":
        await until(lambda: resumed.done() or is_leased(harness))
        await harness.reject((await last_run(harness)).id)

    await resumed

    assert effects() == (["paid 10"] if by == "ann" else [])


async def test_a_resumed_agent_runs_the_changed_call_once(driver, harness):
    agent = driver(harness, [pay], [PAY], wait=False)
    saved = (await agent.start()).saved
    await harness.approve((await last_run(harness)).id, by="ann", args={"amount": 4})

    told = [(await agent.resume(saved, c_pay=YES)).told[PAY.id] for _ in range(2)]

    assert effects() == ["paid 4"]
    assert all("receipt-4" in text and NOTE in text for text in told)


@pytest.mark.parametrize(
    ("rule", "changes", "voters"),
    [({"approvals": 2}, None, 0), ({"approvers": "cfo"}, None, 0), ({"approvals": 2}, 4, 1)],
    ids=["nameless", "not named", "not shown the change"],
)
async def test_the_hosts_yes_does_not_fill_a_quorum(driver, open_harness, rule, changes, voters):
    harness = await open_harness(rules=[{"effect": "ask", **rule}])
    agent = driver(harness, [pay], [PAY], wait=False)
    saved = (await agent.start()).saved
    if changes:
        await harness.approve((await last_run(harness)).id, by="ann", args={"amount": changes})

    # A framework that cannot pause twice waits for the operators, and so takes the lease.
    resumed = asyncio.create_task(agent.resume(saved, c_pay=YES))
    await until(lambda: resumed.done() or is_leased(harness))

    request = await last_run(harness)
    assert (len(request.votes), request.approved, effects()) == (voters, False, [])
    if not (await harness.approve(request.id, by="cfo")).approved:
        await harness.approve(request.id, by="bob")
    if (turn := await resumed).paused:
        await agent.resume(turn.saved, c_pay=YES)
    assert effects() == [f"paid {changes or 10}"]


async def test_the_models_retry_gets_the_reconciled_result(driver, open_harness):
    harness = await open_harness(tools={**TOOLS, "pay": {}})

    @harness.tool(name="pay", reconcile=lambda call: pev.Found({"receipt": "found-10"}))
    async def pay(amount: int) -> dict:
        """Pay an amount."""
        effect(f"paid {amount}")
        raise pev.OutcomeUnknown("No reply.")

    assert "Do not repeat it" in (await driver(harness, [pay], [PAY]).start()).told[PAY.id]

    def same(amount: int) -> dict:
        """Pay an amount."""
        raise AssertionError("It has been paid.")

    same.__name__ = "pay"
    turn = await driver(harness, [same], [Call("c2", "pay", {"amount": 10})]).start()

    assert "found-10" in turn.told["c2"] and "not made a second time" in turn.told["c2"]
    assert effects() == ["paid 10"]
