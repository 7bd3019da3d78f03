"""What holds in every framework for a call that is over budget or paused."""

import asyncio

from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import SEND, TOOLS, effects, pay, send
from tests.support import until

CALLS = [Call("c1", "pay", {"amount": 60}), Call("c2", "pay", {"amount": 70})]


async def test_the_model_is_told_of_a_budget_and_of_a_pause(driver, open_harness):
    harness = await open_harness(budgets=[{"tool": "pay", "sum": "amount", "max": 65}])
    await harness.pause(tool="send", reason="Spam reports.")

    turn = await driver(harness, [pay, send], [*CALLS, SEND], wait=False).start()

    assert (turn.paused, effects()) == ([], ["paid 60"])
    assert "allows a total amount of 65" in turn.told["c2"]
    assert "Spam reports." in turn.told[SEND.id]


async def test_an_answer_given_within_budget_does_not_lift_it_later(driver, open_harness):
    budget = {"tool": "pay", "sum": "amount", "max": 100, "effect": "ask"}
    harness = await open_harness(tools=TOOLS, budgets=[budget])
    agent = driver(harness, [pay], CALLS[1:], wait=False)
    turn = await agent.start()
    await harness.grant("pay", args={"amount": "60"})
    await harness.execute("pay", {"amount": 60}, pay)

    resumed = asyncio.ensure_future(agent.resume(turn.saved, c2=Answer(True)))

    async def asked_anew():
        return [run for run in await harness.runs() if run.previous_run_id]

    (request,) = await until(asked_anew)
    assert not request.approved and "60 is used" in request.approval_reason
    turn = await resumed
    assert effects() == ["paid 60"] and (turn.paused == ["c2"] or "did not run" in turn.told["c2"])


async def test_a_sibling_that_goes_over_budget_does_not_block_a_parking_agent(driver, open_harness):
    budget = {"tool": "pay", "sum": "amount", "max": 100, "effect": "ask"}
    harness = await open_harness(budgets=[budget])

    turn = await driver(harness, [pay], CALLS, wait=False).start()

    (over,) = [call.id for call in CALLS if [f"paid {call.args['amount']}"] != effects()]
    assert turn.paused == [over] or "Make the call again to ask" in turn.told[over]
