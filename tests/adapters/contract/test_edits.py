"""Where a host can edit a paused call's arguments, at most one version of the call runs."""

import pytest

from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import effects, pay
from tests.support import last_run

LARGE = Call("c1", "pay", {"amount": 900})


@pytest.fixture(params=["pydantic", "toolnode"])
def driver(request, load_driver):
    return load_driver(request.param)


@pytest.fixture
async def paused(driver, open_harness):
    """An agent that has paused on paying 900, under a rule that asks about more than 100."""
    harness = await open_harness(rules=[{"effect": "ask", "args": {"amount": {"above": 100}}}])
    agent = driver(harness, [pay], [LARGE], wait=False)
    return harness, agent, (await agent.start()).saved


async def states(harness):
    return [(run.arguments["amount"], run.status) for run in reversed(await harness.runs())]


@pytest.mark.parametrize("approved_first", [False, True])
async def test_the_replaced_request_is_withdrawn(paused, approved_first):
    harness, agent, saved = paused
    if approved_first:
        await harness.approve((await last_run(harness)).id)

    turn = await agent.resume_edited(saved, "c1", {"amount": 400})

    assert (turn.paused, effects()) == (["c1"], [])
    assert await states(harness) == [(900, "cancelled"), (400, "awaiting_approval")]


@pytest.mark.parametrize("answers", [{}, {"c1": Answer(True)}], ids=["silent", "yes"])
async def test_the_original_cannot_be_paid_after_the_edited_call(paused, answers):
    harness, agent, saved = paused
    await agent.resume_edited(saved, "c1", {"amount": 40})

    turn = await agent.resume(saved, **answers)

    assert "already ran with other arguments" in turn.told["c1"]
    assert await states(harness) == [(900, "cancelled"), (40, "verified")]
    assert effects() == ["paid 40"]


# In LangGraph this forks the thread from before the payment, which makes a new call.
@pytest.mark.parametrize("driver", ["pydantic"], indirect=True)
async def test_an_edited_call_cannot_be_paid_after_the_original(paused):
    _, agent, saved = paused
    await agent.resume(saved, c1=Answer(True))

    turn = await agent.resume_edited(saved, "c1", {"amount": 40})

    assert "already ran with other arguments" in turn.told["c1"]
    assert effects() == ["paid 900"]


async def test_an_edit_does_not_get_round_a_rejection(paused):
    harness, agent, saved = paused
    await harness.reject((await last_run(harness)).id, by="operator")

    turn = await agent.resume_edited(saved, "c1", {"amount": 40})

    assert "A person (operator) rejected" in turn.told["c1"]
    assert effects() == []


async def test_a_later_call_under_a_reused_id_is_no_edit(paused, driver):
    harness, agent, saved = paused
    await agent.resume(saved, c1=Answer(True))
    later = driver(harness, [pay], [LARGE._replace(args={"amount": 800})], wait=False)

    await later.resume((await later.start()).saved, c1=Answer(True))

    assert effects() == ["paid 800", "paid 900"]
