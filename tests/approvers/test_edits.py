"""Approving with changes."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest

import pev
from pev.verifiers import file_contains
from tests.approvers.shop import ONE, TWO, declare, proved
from tests.support import park, run_in

DENY = {"tool": "refund", "args": {"amount": {"above": 5000}}, "effect": "deny"}
BUDGET = {"tool": "refund", "sum": "amount", "max": 300, "effect": "ask"}


@pytest.fixture
async def agent(open_harness):
    return await open_harness(rules=[ONE, TWO, DENY])


@pytest.fixture
async def operator(agent, open_harness):
    """Another harness, which has not declared the tool."""
    return await open_harness()


@pytest.mark.parametrize("call_id", ["c1", None])
@pytest.mark.parametrize("waits", [True, False])
async def test_the_caller_runs_the_changed_call_once(agent, operator, call_id, waits):
    refund, paid = declare(agent)
    with pev.context(call_id=call_id):
        if waits:
            call = asyncio.ensure_future(refund("A", 900, api_key="sk_live_secret_123"))
            request = await run_in(agent, "awaiting_approval")
        else:
            request = await park(partial(refund, api_key="sk_live_secret_123"), "A", 900)
        edited = await operator.approve(request.id, by="ann", args={"amount": 400, "order": "A"})
        if not waits:
            call = refund("A", 900, api_key="sk_live_secret_123")
        assert await call == "Refunded 400."
        if call_id:
            assert await refund("A", 900, api_key="sk_live_secret_123") == "Refunded 400."

    assert paid == [("A", 400)]
    original, edited = await agent.run(request.id), await agent.run(edited.id)
    assert (original.status, original.replaced_by) == ("cancelled", edited.id)
    assert (original.arguments["amount"], edited.arguments["amount"]) == (900, 400)
    assert (edited.status, edited.previous_run_id) == ("verified", original.id)
    assert (edited.edit.before, edited.edit.after) == ({"amount": 900}, {"amount": 400})
    assert edited.goal == "Refund 900 (changed by ann: amount = 400)"
    with pytest.raises(pev.InvalidTransition, match=f"is now run {edited.id}"):
        await operator.approve(request.id, by="bob")
    assert (await operator.audit()).ok


async def test_votes_for_the_original_do_not_carry_over(agent, operator):
    refund, paid = declare(agent)
    with pev.context(call_id="c1"):
        request = await park(refund, "A", 900)
        await operator.approve(request.id, by="ann")
        edited = await operator.approve(request.id, by="bob", args={"amount": 800})
        assert (edited.approved, edited.approvers) == (False, ["bob"])
        assert (await park(refund, "A", 900)).id == edited.id

        again = await operator.approve(edited.id, by="ann", args={"order": "B"})
        await operator.approve(again.id, by="bob")
        await refund("A", 900)

    assert paid == [("B", 800)]
    assert again.edit.before == {"amount": 900, "order": "A"}


async def test_raising_an_amount_raises_the_quorum(agent, operator):
    request = await park(declare(agent)[0], "A", 200)

    assert not (await operator.approve(request.id, by="ann", args={"amount": 900})).approved


@pytest.mark.parametrize(
    ("args", "error", "words"),
    [
        ({"amount": 9000}, pev.Forbidden, "rules.2. in the settings denies"),
        ({"amuont": 5}, pev.InvalidInput, "no argument amuont. It has: "),
        ({"amount": "50"}, pev.InvalidInput, "Give a number"),
        ({"amount": True}, pev.InvalidInput, "Give a number"),
        ({"amount": float("nan")}, pev.InvalidInput, "plain JSON"),
        ({"api_key": "other"}, pev.InvalidInput, "holds a secret"),
        ({"note": "x" * 2**21}, pev.InvalidInput, "at most"),
        ('{"amount": 1, "amount": 2}', pev.InvalidInput, "repeat a key"),
        ([1], pev.InvalidInput, "must be an object"),
    ],
    ids=range(9),
)
async def test_a_refused_edit_changes_nothing(agent, operator, args, error, words):
    request = await park(partial(declare(agent)[0], api_key="sk_live_secret_123"), "A", 200)

    with pytest.raises(error, match=words):
        await operator.approve(request.id, by="ann", args=args)

    assert await operator.runs() == [request]


async def test_the_arguments_as_shown_are_a_plain_approval(agent, operator):
    request = await park(partial(declare(agent)[0], api_key="sk_live_secret_123"), "A", 200)

    run = await operator.approve(request.id, args=request.arguments)

    assert (run.id, run.approved, run.edit) == (request.id, True, None)


async def test_only_an_approver_may_edit(open_harness):
    harness = await open_harness(rules=[{**ONE, "approvers": "fin-*"}])
    request = await park(declare(harness)[0], "A", 200)

    with pytest.raises(pev.Forbidden, match="from fin-"):
        await harness.approve(request.id, by="intern", args={"amount": 99})

    assert await harness.runs() == [request]


async def test_of_racing_decisions_one_stands(agent, operator):
    refund, paid = declare(agent)
    call = asyncio.create_task(refund("A", 200))
    request = await run_in(agent, "awaiting_approval")

    answers = await asyncio.gather(
        *(operator.approve(request.id, args={"amount": n}) for n in (150, 160, 200, 170)),
        return_exceptions=True,
    )
    await call

    (winner,) = [run for run in answers if not isinstance(run, pev.InvalidTransition)]
    assert paid == [("A", winner.arguments["amount"])]


async def test_the_callers_own_policy_has_the_last_word(agent, operator):
    refund, paid = declare(agent, risk=lambda c: "critical" if c.args["order"] == "B" else "low")
    with pev.context(call_id="c1"):
        await operator.approve((await park(refund, "A", 200)).id, args={"order": "B"})
        with pytest.raises(pev.Rejected, match=r'risen to critical.*order from "A" to "B"'):
            await refund("A", 200)

        anew = await park(refund, "A", 200)
        assert (anew.arguments["order"], anew.risk_level) == ("B", "critical")
        await operator.approve(anew.id)
        await refund("A", 200)

    assert paid == [("B", 200)]


@pytest.mark.parametrize(("asked", "changed"), [(900, 250), (900, 400), (200, 400)])
async def test_the_budget_is_charged_with_the_new_amount(open_harness, asked, changed):
    harness = await open_harness(rules=[ONE], budgets=[BUDGET])
    refund, paid = declare(harness)
    edited = await harness.approve((await park(refund, "A", asked)).id, args={"amount": changed})
    if changed > asked:  # its approver was not told of the budget
        assert not edited.votes and f"This call needs {changed}." in edited.approval_reason
        assert (await park(refund, "A", asked)).id == edited.id
        await harness.approve(edited.id)

    await refund("A", asked)

    assert paid == [("A", changed)]
    assert f"and {changed} is used" in (await park(refund, "B", 60)).approval_reason


async def test_an_edit_past_a_deny_budget_changes_nothing(open_harness):
    harness = await open_harness(rules=[ONE], budgets=[{**BUDGET, "effect": "deny"}])
    request = await park(declare(harness)[0], "A", 200)

    with pytest.raises(pev.Forbidden, match="This call needs 400"):
        await harness.approve(request.id, args={"amount": 400})

    assert await harness.runs() == [request]


async def test_an_edit_past_a_budget_and_a_quorum_is_asked_of_each_person_once(open_harness):
    harness = await open_harness(rules=[ONE, TWO], budgets=[BUDGET])
    refund, paid = declare(harness)
    edited = await harness.approve((await park(refund, "A", 200)).id, args={"amount": 600})
    for name in ("ann", "bob"):
        await harness.approve(edited.id, by=name)

    with pev.context(wait=False):
        await refund("A", 200)

    assert paid == [("A", 600)]
    assert "bob" in await proved(harness, edited.id)


async def test_a_new_value_takes_the_type_of_the_old(agent, operator):
    @dataclass
    class Line:
        sku: str
        price: Decimal

    refund, paid = declare(agent)
    given = ([Line("a", Decimal(1))], Decimal("200.50"))
    changes = {"order": [{"sku": "b", "price": "2.10"}], "amount": 150.25}
    await operator.approve((await park(refund, *given)).id, args=changes)
    await refund(*given)
    await operator.approve((await park(refund, *given)).id, args={"order": [{"sku": "b"}]})
    with pytest.raises(pev.Rejected, match="order does not fit the list"):
        await refund(*given)

    assert paid == [([Line("b", Decimal("2.10"))], Decimal("150.25"))]


async def test_checks_and_undo_follow_a_changed_path(agent, operator):
    @agent.tool(risk="high", writes="path", verify=file_contains("{path}", "{text}"))
    async def write(path, text):
        Path(path).write_text(text)

    request = await park(write, "a.txt", "one")
    run = await operator.approve(request.id, args={"path": "b.txt", "text": "two"})
    await write("a.txt", "one")

    assert (Path("a.txt").exists(), Path("b.txt").read_text()) == (False, "two")
    assert (await operator.verify(run.id)).verification.effect_checked
    await operator.rollback(run.id)
    assert not Path("b.txt").exists()


async def test_a_host_gets_a_changed_default(agent, operator):
    refund, _ = declare(agent)
    args = {"order": "A", "amount": 200}
    await operator.approve((await agent.request(refund, args)).id, args={"note": "late"})
    assert await agent.execute(refund, args, lambda **given: given) == {**args, "note": "late"}

    await operator.approve((await agent.request(refund, args)).id, args={"note": "later"})
    ticket = await agent.begin(refund, args)

    assert (ticket.args, ticket.edit.after) == ({**args, "note": "later"}, {"note": "later"})
    with pytest.raises(pev.InvalidInput, match="not the arguments"):
        await agent.finish(ticket.run_id, result="ok", args=args)
    assert (await agent.finish(ticket.run_id, result="ok", args=ticket.args)).status == "verified"


@pytest.mark.parametrize("amount", [200, 50])
async def test_either_version_needs_a_person_while_the_outcome_is_unknown(agent, amount):
    @agent.tool
    async def refund(order, amount):
        raise pev.OutcomeUnknown("No reply.")

    edited = await agent.approve((await park(refund, "A", 200)).id, args={"amount": 50})
    with pytest.raises(pev.Escalated, match="amount from 200 to 50"):
        await refund("A", 200)

    repeat = await park(refund, "A", amount)

    assert repeat.needs_person
    assert edited.id in repeat.approval_reason


async def test_a_plan_cannot_be_edited(agent):
    refund, _ = declare(agent)

    async def enter():
        async with agent.plan("Refund", [pev.step(refund, "A", 200)]):
            pass

    plan = await park(enter)
    with pytest.raises(pev.InvalidTransition, match="is a plan"):
        await agent.approve(plan.id, args={step: {} for step in plan.arguments})


async def test_a_declared_secret_cannot_be_filled_in(agent):
    request = await park(partial(declare(agent, secret="note")[0], note=None), "A", 200)

    with pytest.raises(pev.InvalidInput, match="holds a secret"):
        await agent.approve(request.id, args={"note": "1234"})


async def test_a_changed_call_stays_within_its_task(agent, operator):
    @agent.tool(risk="high", writes="path")
    def write(path):
        Path(path).write_text("new")

    async with agent.task("Write", may_change=["a*"]) as task:
        for path in ("b.txt", "a2.txt"):
            call = asyncio.create_task(write.aio("a.txt"))
            await operator.approve(
                (await run_in(agent, "awaiting_approval")).id, args={"path": path}
            )
            await asyncio.gather(call, return_exceptions=True)

    assert [path.name for path in Path().glob("*.txt")] == ["a2.txt"]
    assert task.run.status == "verified"
    await proved(agent, task.run.id)


async def test_a_caller_that_leaves_gives_up_the_changed_request(agent, operator):
    call = asyncio.create_task(declare(agent)[0]("A", 900))
    request = await run_in(agent, "awaiting_approval")
    edited = await operator.approve(request.id, args={"amount": 800})

    call.cancel()
    await asyncio.wait([call])

    assert (await agent.run(edited.id)).reason_code == "withdrawn"


async def test_a_blocking_caller_runs_the_changed_call(agent, operator):
    @agent.tool
    def refund(order, /, *, amount, **more):
        return order, amount, more

    call = asyncio.create_task(asyncio.to_thread(refund, "A", amount=200, note="x"))
    request = await run_in(agent, "awaiting_approval")
    await operator.approve(request.id, args={"order": "B", "amount": 150, "note": "y"})

    assert await call == ("B", 150, {"note": "y"})


async def test_an_unused_change_outlasts_its_expiry(open_harness):
    harness = await open_harness(rules=[ONE], approvals={"timeoutSeconds": 1})
    refund, paid = declare(harness)
    with pev.context(call_id="c1"):
        await harness.approve((await park(refund, "A", 900)).id, args={"amount": 200})
        await run_in(harness, "rejected")
        await harness.grant("refund")
        with pytest.raises(pev.Rejected, match="expired"):
            await refund("A", 900)
        await refund("A", 900)

    assert paid == [("A", 200)]
