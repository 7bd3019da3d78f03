"""What holds in every framework for a parked call's result, its siblings and its process."""

import asyncio
import json
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import PAY, SEND, effect, effects, pay, runs_by_call, send
from tests.support import ROOT

YES = Answer(True)


class Receipt(BaseModel):
    number: str


async def test_resuming_twice_has_one_effect_and_replays_the_result(driver, harness):
    def pay(amount: int) -> Receipt:
        """Pay an amount."""
        effect(f"paid {amount}")
        return Receipt(number="receipt-10")

    agent = driver(harness, [pay], [PAY], wait=False)
    saved = (await agent.start()).saved

    turns = [await agent.resume(saved, c_pay=YES) for _ in range(2)]

    assert ["receipt-10" in turn.told[PAY.id] for turn in turns] == [True, True]
    assert effects() == ["paid 10"]
    assert len(await harness.runs()) == 1


async def test_a_sibling_that_finished_before_the_pause_does_not_run_again(driver, harness):
    agent = driver(harness, [pay, send], [SEND, PAY], wait=False)
    turn = await agent.start()
    assert (turn.paused, effects()) == ([PAY.id], ["sent hello"])
    assert (await runs_by_call(harness))[SEND.id].status == "verified"

    turn = await agent.resume(turn.saved, c_pay=YES)

    assert "delivered hello" in turn.told[SEND.id]
    assert "receipt-10" in turn.told[PAY.id]
    assert effects() == ["paid 10", "sent hello"]
    assert {run.status for run in (await runs_by_call(harness)).values()} == {"verified"}


async def test_each_of_two_paused_siblings_gets_its_own_answer(driver, harness):
    calls = [Call("c1", "pay", {"amount": 1}), Call("c2", "pay", {"amount": 2})]
    agent = driver(harness, [pay], calls, wait=False)
    turn = await agent.start()

    for _ in calls:  # a ToolNode shows one request at a time
        answers = {id: Answer(id == "c2") for id in turn.paused}
        turn = await agent.resume(turn.saved, **answers) if answers else turn

    assert (turn.paused, effects()) == ([], ["paid 2"])
    assert "rejected" in turn.told["c1"]
    runs = await runs_by_call(harness)
    assert (runs["c1"].status, runs["c2"].status) == ("rejected", "verified")


RESUME = """
    import asyncio, json, pathlib, sys
    sys.path.insert(0, sys.argv[1])
    import pev
    from tests.adapters import drivers, shop

    async def main():
        async with pev.Harness("pev.json") as harness:
            tools, calls = [shop.pay, shop.send], [shop.SEND, shop.PAY]
            agent = drivers.load(sys.argv[2])(harness, tools, calls, wait=False)
            saved = pathlib.Path("saved").read_bytes()
            print(json.dumps((await agent.resume(saved, c_pay=drivers.Answer(True))).told))

    asyncio.run(main())
"""


@pytest.mark.parametrize("name", ["openai", "pydantic", "langchain", "toolnode-sync", "adk"])
async def test_another_process_resumes_the_agent(name, load_driver, harness, spawn):
    turn = await load_driver(name)(harness, [pay, send], [SEND, PAY], wait=False).start()
    Path("saved").write_bytes(turn.saved)

    output, _ = await asyncio.to_thread(spawn(RESUME, ROOT, name).communicate)

    told = json.loads(output)
    assert "receipt-10" in told[PAY.id]
    assert "delivered hello" in told[SEND.id]
    assert effects() == ["paid 10", "sent hello"]
    assert {run.status for run in (await runs_by_call(harness)).values()} == {"verified"}
