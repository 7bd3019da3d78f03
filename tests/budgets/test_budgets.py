import asyncio
import decimal
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pev
from pev.evidence.records.budgets import exact_amount
from pev.evidence.totals import add_up, plain
from tests.budgets.conftest import ending
from tests.support import last_run, run_in

SUM = {"sum": "amount", "max": 200, "effect": "deny"}
ASK = {**SUM, "effect": "ask"}
HIGH = {"refund": {"risk": "high"}}


async def test_parallel_calls_spend_exactly_the_budget(open_shop):
    shop = await open_shop(SUM)
    answers = await asyncio.gather(*(shop.call(30, order) for order in range(24)))
    assert sorted(map(ending, answers)) == ["over_budget"] * 18 + ["ran"] * 6
    assert await shop.endings(21, 20, 0.01, 0) == ["over_budget", "ran", "over_budget", "ran"]
    refusal = await shop.call(5)
    assert isinstance(refusal, pev.Rejected) and refusal.run.tool_ran == "no"
    assert "and 200 is used. This call needs 5. Waiting will not make room" in str(refusal)
    assert (await shop.harness.audit()).ok


async def test_sums_are_exact_whatever_the_hosts_decimal_context(open_shop):
    shop = await open_shop({**SUM, "max": 0.3}, {**SUM, "max": 10**15, "per": "actor"})
    with decimal.localcontext(prec=2):
        assert await shop.endings(0.1, "0.1", Decimal("0.0999999999999999999999")) == ["ran"] * 3
        assert await shop.endings(2e-22, 1e-22) == ["over_budget", "ran"]
        assert await shop.used() == {None: "0.3"}


@pytest.mark.parametrize("effect, expected", [("deny", "over_budget"), ("ask", "asks")])
async def test_an_amount_that_cannot_be_counted_is_over_budget(open_shop, effect, expected):
    shop = await open_shop({**SUM, "effect": effect})
    bad = [None, -1, "-0.01", "ten", "", "1,5", True, float("nan"), float("inf"), "1e999999", {}]
    assert await shop.endings(*bad, [5, -5], "1e-999999") == [expected] * 13
    assert "amount is missing, negative or not a number" in str(await shop.call(None))
    assert shop.paid == [] and await shop.used() == {None: "0"}


@given(st.lists(st.text("0123456789.eE+-_ ") | st.floats() | st.integers() | st.decimals()))
def test_any_value_is_read_exactly_or_not_at_all(values):
    read = [(value, amount) for value in values if (amount := exact_amount(value)) is not None]
    total = sum(Fraction(Decimal(str(value))) for value, _ in read)
    assert Fraction(plain(add_up(amount for _, amount in read))) == total >= 0


async def test_nested_amounts_are_added_and_each_item_must_have_one(open_shop):
    @dataclass
    class Line:
        price: int

    shop = await open_shop({**SUM, "sum": "order.lines.price"})
    assert await shop.call(order={"lines": [Line(60), {"Price": "40.50"}]}) == "ran"
    assert ending(await shop.call(order={"lines": [Line(1), {"cost": 500}]})) == "over_budget"
    assert await shop.used() == {None: "100.5"}


async def test_a_secret_amount_is_not_stored_in_a_charge(open_shop):
    shop = await open_shop(SUM, tools={"refund": {"secret": "amount"}})
    refusal = await shop.call(123.456)
    assert ending(refusal) == "over_budget" and "123.456" not in repr(refusal.run)


@pytest.mark.parametrize("per", ["session", "actor", "sender", "channel"])
async def test_each_holder_has_a_total_and_calls_with_none_share_one(open_shop, per):
    shop = await open_shop({"max": 1, "per": per})
    for holder in ("ann", "bob", "nul\0", None):
        assert await shop.endings(1, 1, **{f"{per}_id": holder}) == ["ran", "over_budget"]
    assert await shop.used() == {"ann": "1", "bob": "1", "nul\0": "1", None: "1"}
    (one,) = await shop.harness.budgets(holder="eve")
    assert [(use.holder, use.used) for use in one.uses] == [("eve", 0)]


async def test_a_budget_selects_as_a_rule_does_and_governs_what_it_selects(open_shop):
    budget = {"tool": "ref*", "args": {"order": "eu-*"}, "actor": "bot", "max": 1}
    shop = await open_shop(budget, tools={"refund": {"readOnly": True}})
    assert await shop.endings(1, 1, order="us-1", actor_id="bot") == ["ran", "ran"]
    assert await shop.endings(1, 1, order="eu-1", actor_id="ann") == ["ran", "ran"]
    assert await shop.harness.runs() == []
    assert await shop.endings(1, 1, order="eu-1", actor_id="bot") == ["ran", "over_budget"]


async def test_the_window_slides_and_a_refused_call_can_be_repeated(open_shop):
    shop = await open_shop({**SUM, "seconds": 60})
    began = shop.now
    for amount in (50, 100, 50):
        assert await shop.call(amount) == "ran"
        shop.wait(10)
    room = began + timedelta(seconds=70)
    assert f"room again by {room:%Y-%m-%d %H:%M:%S} UTC" in str(await shop.call(120, call_id="c"))
    assert "Waiting will not make room for this call" in str(await shop.call(201))
    shop.wait(39)
    assert await shop.endings(120, call_id="c") == ["over_budget"]
    (use,) = (await shop.harness.budgets())[0].uses
    assert (use.used, use.frees_at_utc) == (150, room)
    shop.wait(1)
    assert await shop.endings(120, 120, call_id="c") == ["ran", "ran"]
    assert shop.paid == [50, 100, 50, 120] and await shop.used() == {None: "170"}


async def test_a_call_is_charged_to_all_its_budgets_or_to_none(open_shop):
    shop = await open_shop(ASK, {**SUM, "max": 300}, {"max": 3})
    assert await shop.endings(150, 151, 100) == ["ran", "over_budget", "asks"]
    await shop.harness.approve((await last_run(shop.harness)).id)
    assert await shop.endings(100, 51) == ["ran", "over_budget"]
    assert [await shop.used(n) for n in range(3)] == [{None: "250"}, {None: "250"}, {None: "2"}]


async def test_only_a_person_who_was_told_lifts_a_budget(open_shop):
    shop = await open_shop(ASK, tools=HIGH)
    harness = shop.harness
    first, second = [(await shop.call(150, call_id=id)).run for id in "ab"]
    for request in (first, second):
        await harness.approve(request.id)
    assert await shop.call(150, call_id="a") == "ran"
    assert not (await harness.detail(second.id)).budgets[0].fits

    again = await shop.call(150, call_id="b")
    assert isinstance(again, pev.ApprovalPending) and "150 is used" in str(again)
    assert again.run.previous_run_id == second.id and "over budget" in again.run.approval_reason
    await harness.grant("refund")
    assert await shop.endings(150, call_id="b") + await shop.endings(51, 50) == [
        "asks",
        "asks",
        "ran",
    ]
    await harness.approve(again.run.id)
    assert await shop.call(150, call_id="b") == "ran"
    assert await shop.used() == {None: "350"}


@pytest.mark.parametrize("call_id", [None, "c"])
async def test_a_waiting_caller_and_the_hosts_approver_are_asked_anew(open_shop, call_id):
    reasons = []

    async def approver(run):
        reasons.append(run.approval_reason)
        if len(reasons) == 1:
            assert await shop.call(100) == "ran"
        return True

    rules = [{"tool": "refund", "args": {"amount": {"above": 100}}, "effect": "ask"}]
    shop = await open_shop(ASK, rules=rules, approver=approver)
    assert await shop.call(150, wait=True, call_id=call_id) == "ran"
    assert ["over budget" in reason for reason in reasons] == [False, True]
    assert shop.paid == [100, 150]


async def test_a_deny_budget_refuses_before_anyone_is_asked_and_after_approval(open_shop):
    shop = await open_shop(SUM, tools=HIGH)
    assert await shop.endings(201) == ["over_budget"]
    for amount in (150, 100):
        await shop.harness.approve((await shop.call(amount)).run.id)
    assert await shop.endings(150, 100) == ["ran", "over_budget"]


@pytest.mark.parametrize("effect, error", [("deny", pev.Rejected), ("ask", pev.ApprovalPending)])
async def test_a_plans_approval_lifts_no_budget(open_shop, effect, error):
    shop = await open_shop({**SUM, "effect": effect}, tools=HIGH)

    async def follow_plan():
        steps = [pev.step(shop.refund, amount) for amount in (150, 100)]
        with pev.context(call_id="p", wait=False):
            async with shop.harness.plan("Refund", steps):
                await shop.refund(150)
                await shop.refund(100)

    with pytest.raises(pev.ApprovalPending) as pending:
        await follow_plan()
    await shop.harness.approve(pending.value.run.id)
    with pytest.raises(error, match="150 is used") as stopped:
        await follow_plan()
    assert shop.paid == [150]
    if effect == "ask":
        await shop.harness.approve(stopped.value.run.id)
        await follow_plan()
        assert shop.paid == [150, 100] and await shop.used() == {None: "250"}


async def test_request_and_explain_see_the_budget(open_shop):
    shop = await open_shop(ASK)
    harness = shop.harness
    assert await harness.request("refund", {"amount": 200}) is None
    assert (await harness.explain("refund", {"amount": 200})).outcome == "run"
    assert await shop.call(1) == "ran"
    told = await harness.explain("refund", {"amount": 200})
    assert (told.outcome, told.decided_by) == ("ask", "budgets[0]")
    assert (await harness.request("refund", {"amount": 200})).needs_person
    ticket = await harness.begin("refund", {"amount": 300}, prompt="the terminal")
    assert "over budget" in ticket.ask and await shop.used() == {None: "301"}


async def test_a_call_counts_unless_it_is_known_to_have_had_no_effect(open_shop):
    shop = await open_shop(SUM)
    shop.error = ConnectionError("The reply was lost.")
    with pytest.raises(ConnectionError):
        await shop.call(10)
    shop.error = pev.OutcomeUnknown("Perhaps.")
    paid, unpaid = [(await shop.call(amount)).run for amount in (20, 40)]
    assert await shop.used() == {None: "70"}
    await shop.harness.resolve(paid.id, "verified")
    freed = await shop.harness.resolve(unpaid.id, "failed")
    assert await shop.used() == {None: "30"} and freed.charges[0].counted_at_utc is None


async def test_an_outcome_that_comes_after_the_call_was_freed_counts_again(open_shop):
    shop = await open_shop({**SUM, "seconds": 5000})
    ticket = await shop.harness.begin("refund", {"amount": 200})
    shop.wait(1000)
    await shop.harness.resolve((await run_in(shop.harness, "escalated")).id, "failed")
    assert await shop.call(50) == "ran"
    await shop.harness.finish(ticket, result="Refunded.")
    assert await shop.used() == {None: "250"}


async def test_freeing_a_call_that_has_left_its_window_frees_nothing_else(open_shop):
    shop = await open_shop({**SUM, "seconds": 60})
    shop.error = pev.OutcomeUnknown("Perhaps.")
    run, shop.error = (await shop.call(150)).run, None
    shop.wait(61)
    assert await shop.call(200) == "ran"
    await shop.harness.resolve(run.id, "failed")
    assert await shop.endings(1) == ["over_budget"]


async def test_failures_stop_further_calls_until_they_lapse(open_shop):
    shop = await open_shop({"count": "failures", "max": 3, "seconds": 60})
    assert await asyncio.gather(*(shop.call(n) for n in range(10))) == ["ran"] * 10
    shop.error = ConnectionError("The bank is down.")
    for amount in range(2):
        with pytest.raises(ConnectionError):
            await shop.call(amount)
    shop.error = pev.OutcomeUnknown("No reply.")
    unknown, shop.error = (await shop.call(2)).run, None
    assert "3 failures of refund in 60 seconds, and 3 are used" in str(await shop.call(3))
    await shop.harness.resolve(unknown.id, "verified")
    assert await shop.endings(3) == ["ran"] and await shop.used() == {None: "2"}
    shop.wait(60)
    assert await shop.used() == {None: "0"}


async def test_a_failed_check_is_a_failure(open_shop):
    tools = {"refund": {"verify": [{"check": "file_exists", "path": "receipt"}]}}
    shop = await open_shop({"count": "failures", "max": 1, "seconds": 60}, tools=tools)
    assert await shop.endings(1, 2) == ["check_failed", "over_budget"]


async def test_neither_prune_nor_a_new_limit_resets_a_budget(open_shop, configure):
    shop = await open_shop(SUM)
    assert await shop.call(150) == "ran"
    shop.wait(10)
    assert (await shop.harness.prune(older_than=timedelta(seconds=1))).runs == 1
    assert await shop.endings(51) == ["over_budget"]
    configure(budgets=[{"max": 9}, {"tool": "refund", **ASK, "max": 300, "reason": "Ask Ann."}])
    assert await shop.used(1) == {None: "150"}
    assert await shop.endings(150, 1) == ["ran", "asks"]
    assert "Ask Ann." in (await last_run(shop.harness)).approval_reason


@pytest.mark.parametrize(
    ("change", "is_new"), [({"seconds": 60}, True), ({"tool": "re*"}, True), ({"max": 9}, False)]
)
async def test_an_edit_that_starts_a_new_total_is_logged(
    open_shop, configure, caplog, change, is_new
):
    shop = await open_shop(SUM)
    await shop.call(150)
    configure(budgets=[{"tool": "refund", **SUM, **change}])
    assert await shop.used() == {None: "0" if is_new else "150"}
    assert ("budgets[0] in" in caplog.text and "has a new total" in caplog.text) == is_new


async def test_a_budget_that_is_added_holds_a_call_that_was_approved_before(open_shop, configure):
    shop = await open_shop(tools=HIGH)
    await shop.harness.approve((await shop.call(500)).run.id)
    configure(tools=HIGH, budgets=[SUM])
    assert await shop.endings(500) == ["over_budget"]


async def test_totals_are_stored_under_a_key_that_does_not_change(open_shop):
    shop = await open_shop({**SUM, "args": {"amount": {"above": 1}}, "seconds": 60, "per": "actor"})
    await shop.call(2, actor_id="ann")
    assert (await last_run(shop.harness)).charges[0].key == (
        "f8d6f515f4b9d37e4e99/60000000/49915e0d7d4b402e3017d010"
    )


@pytest.mark.parametrize(
    "budget, words",
    [
        ({}, "max"),
        ({"max": -1}, "0 or more"),
        ({"max": 1e-40, "sum": "amount"}, "30 digits"),
        ({"max": 1.5}, "whole number"),
        ({"max": 1, "sum": "amount", "count": "failures"}, "not both"),
        ({"max": 1, "per": "user"}, "session"),
        ({"max": 1, "effect": "allow"}, "deny"),
        ({"max": 1, "seconds": 0}, "seconds"),
        ({"max": 1, "sum": "amuont"}, r"budgets\[0\].sum.*amount"),
    ],
)
async def test_a_budget_that_cannot_be_meant_is_refused(open_shop, budget, words):
    with pytest.raises(pev.SettingsError, match=words):
        await open_shop(budget)


async def test_a_grant_runs_out_under_parallel_calls(open_shop):
    shop = await open_shop(tools=HIGH)
    grant = await shop.harness.grant("refund", max_uses=3)
    answers = await asyncio.gather(*(shop.call(n) for n in range(12)))
    assert sorted(map(ending, answers)) == ["asks"] * 9 + ["ran"] * 3
    assert await shop.harness.grants() == []
    assert (await shop.harness.ledger_entry(grant.id)).status == "expired"
    for bad in (0, 1.5, True, "3", 10**9):
        with pytest.raises(pev.InvalidInput, match="max_uses"):
            await shop.harness.grant("refund", max_uses=bad)


async def test_a_call_that_is_over_budget_uses_no_grant(open_shop):
    shop = await open_shop(SUM, tools=HIGH)
    await shop.harness.grant("refund", max_uses=1)
    assert await shop.endings(201, 1, 1) == ["over_budget", "ran", "asks"]


async def test_a_call_that_was_declined_at_the_hosts_prompt_is_freed(open_shop):
    shop = await open_shop(ASK, tools={"refund": {"writes": "order"}})
    ticket = await shop.harness.begin(
        "refund", {"amount": 500, "order": "a.txt"}, prompt="the terminal"
    )
    assert await shop.used() == {None: "500"}
    shop.wait(1000)
    assert (await shop.harness.run(ticket.run_id)).reason_code == "dropped_by_host"
    assert await shop.used() == {None: "0"}
