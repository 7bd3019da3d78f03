"""Settling an unknown outcome by asking the other system."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import pev
from pev._run.follow import Follower
from tests.approvers.shop import ONE
from tests.support import last_run, park, run_in, statuses, until


class Bank:
    """Loses the next request, or its reply. It would pay twice, whatever the key."""

    def __init__(self, harness, loses, **options):
        self.loses, self.keys, self.payments, self.is_up = loses, [], [], True

        @harness.tool(reconcile=self.look_up, verify=self.is_paid, **options)
        async def refund(order, amount=10, api_key=None):
            key, loses, self.loses = pev.current().idempotency_key, self.loses, None
            self.keys.append(key)
            if loses != "request":
                self.payments.append({"key": key, "amount": amount})
            if loses:
                raise pev.OutcomeUnknown("No reply.")
            return self.payments[-1]

        self.refund = refund

    async def look_up(self, call):
        self.loop = asyncio.get_running_loop()
        if not self.is_up:
            raise ConnectionError("The bank is down.")
        found = [one for one in self.payments if one["key"] == call.idempotency_key]
        return pev.Found(found[0]) if found else False

    async def is_paid(self, call):
        return call.result in self.payments and call.result["amount"] == call.args["amount"]

    async def call(self, id, *args, **context):
        with pev.context(call_id=id, **context):
            return await self.refund("A", *args)

    async def break_off(self, id="c1", *args, **context):
        with pytest.raises(pev.Escalated) as error:
            await self.call(id, *args, **context)
        return error.value.run


@pytest.mark.parametrize(("first", "retry"), [("c1", "c1"), ("c1", "c2"), (None, None)])
@pytest.mark.parametrize("verified_first", [False, True])
async def test_the_retry_gets_the_result_once(harness, first, retry, verified_first):
    bank = Bank(harness, "reply")
    run = await bank.break_off(first)
    if verified_first:
        assert (await harness.verify(run.id)).status == "verified"

    assert await bank.call(retry) == bank.payments[0]

    run = await harness.run(run.id)
    assert (run.status, run.reconciled, statuses(run)["is_paid"]) == ("verified", "found", "passed")
    for id in filter(None, (first, retry)):
        assert await bank.call(id) == bank.payments[0]
    assert len(bank.payments) == 1
    await bank.call("c3")
    assert len(set(bank.keys)) == len(bank.payments) == 2


@pytest.mark.parametrize(("first", "retry"), [("c1", "c1"), ("c1", "c2"), (None, None)])
async def test_a_call_that_did_not_happen_runs_again_under_its_key(open_harness, first, retry):
    harness = await open_harness(budgets=[{"tool": "refund", "max": 1, "effect": "deny"}])
    bank = Bank(harness, "request")
    run = await bank.break_off(first)

    assert await bank.call(retry) == {"key": run.idempotency_key, "amount": 10}

    run = await harness.run(run.id)
    assert (run.status, run.reason_code, run.unresolved) == ("failed", "not_done", False)
    assert (await last_run(harness)).previous_run_id == run.id
    if first != retry:
        with pytest.raises(pev.AlreadyRan, match="had no effect"):
            await bank.call(first)
    assert len(bank.payments) == 1


async def test_another_session_is_told_that_its_call_did_not_run(harness):
    bank = Bank(harness, "reply")
    await bank.break_off(session_id="monday")

    for _ in range(2):
        with pytest.raises(pev.AlreadyRan, match=r"did not run.* another session") as told:
            await bank.call("c1", session_id="tuesday")
    assert [told.value.result] == bank.payments

    await bank.call("c2", session_id="tuesday")
    assert len(set(bank.keys)) == 2


@pytest.mark.parametrize("changed", [None, Decimal("19.90"), "19.90", 19.9])
async def test_a_decimal_amount_is_reconciled_from_the_record(open_harness, changed):
    harness = await open_harness(rules=[ONE])
    bank, asked = Bank(harness, "reply"), Decimal("900.10")
    request = await park(bank.call, "c1", asked)
    await harness.approve(request.id, args=changed and {"amount": changed})

    run = await harness.verify((await bank.break_off("c1", asked)).id)

    assert (run.status, bank.payments[0]["amount"]) == ("verified", Decimal(str(changed or asked)))


async def test_callers_that_race_under_one_id_pay_once(harness):
    bank = Bank(harness, "request")
    await bank.break_off()

    results = await asyncio.gather(*(bank.call("c1") for _ in range(8)))

    assert results == bank.payments * 8


async def test_of_two_retries_that_race_under_new_ids_the_loser_is_a_call_of_its_own(harness):
    bank = Bank(harness, "request")
    await harness.verify((await bank.break_off()).id)

    async with asyncio.timeout(20):
        await asyncio.gather(bank.call("c2"), bank.call("c3"))

    assert len(bank.keys) == 3 and bank.keys.count(bank.keys[0]) == 2


async def _hangs(call):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda call: None, "function could not tell"),
        (lambda call: True, "must return"),
        (lambda call: 0, "must return"),
        (lambda call: [], "must return"),
        (lambda call: 1 / 0, "raised ZeroDivisionError"),
        (lambda call: pev.Found(iter(map(str, ()))), "not finished"),
        (_hangs, "no answer in 0.05 s"),
    ],
)
async def test_anything_else_leaves_it_to_a_person(open_harness, function, words):
    harness = await open_harness(timeouts={"checkSeconds": 0.05 if function is _hangs else 30})

    @harness.tool(reconcile=function)
    async def refund():
        raise pev.OutcomeUnknown("No reply.")

    with pev.context(call_id="c1"):
        for _ in range(2):
            with pytest.raises(pev.Escalated) as error:
                await refund()

    assert (await park(refund)).needs_person
    assert error.value.run.unresolved
    assert sum(words in warning for warning in error.value.run.warnings) == 1


@pytest.mark.parametrize("loses", ["request", "reply"])
async def test_a_repeat_that_waits_for_a_person_goes_on_by_itself(harness, loses):
    bank = Bank(harness, loses)
    run, bank.is_up = await bank.break_off(), False
    retry = asyncio.create_task(bank.call("c2"))
    await run_in(harness, "awaiting_approval")

    bank.is_up = True
    await harness.verify(run.id)

    assert [await retry, await bank.call("c2")] == bank.payments * 2
    assert set(bank.keys) == {run.idempotency_key}


async def test_a_found_call_can_fail_its_checks(harness):
    bank = Bank(harness, "reply")
    await bank.break_off()
    bank.payments[0]["amount"] = 11

    with pytest.raises(pev.VerificationFailed):
        await bank.call("c2")


async def test_a_tool_that_raised_after_its_effect_is_reconciled(harness):
    @harness.tool(verify=lambda call: True, reconcile=lambda call: pev.Found("paid"))
    async def refund():
        raise ConnectionError("Reset.")

    with pytest.raises(ConnectionError):
        await refund()

    assert await refund() == "paid"
    assert "The tool had failed with: ConnectionError: Reset." in (await last_run(harness)).warnings


async def test_an_unknown_argument_is_never_taken_for_a_no(harness):
    def look_up(call):
        try:
            return call.args["api_key"] == "sk_live_secret_123" and pev.Found("paid")
        except Exception:
            return False

    @harness.tool(reconcile=look_up)
    async def refund(api_key):
        raise pev.OutcomeUnknown("No reply.")

    with pytest.raises(pev.Escalated) as error:
        await refund("sk_live_secret_123")

    assert (await harness.verify(error.value.run.id)).unresolved
    assert await refund("sk_live_secret_123") == "paid"


async def test_the_result_is_kept_for_its_own_actor_and_for_a_day(configure):
    now = [datetime.now(UTC)]
    async with pev.Harness(configure(), clock=lambda: now[0]) as harness:
        bank = Bank(harness, "reply")
        await harness.verify((await bank.break_off(actor_id="ann")).id)
        await bank.call("c2", actor_id="bob")
        now[0] += timedelta(days=1, seconds=1)
        await bank.call("c3", actor_id="ann")

    assert len(set(bank.keys)) == 3


@pytest.mark.parametrize("loses", ["request", "reply"])
async def test_a_changed_call_stays_changed(open_harness, loses):
    harness = await open_harness(rules=[ONE])
    bank = Bank(harness, loses)
    await harness.approve((await park(bank.call, "c1", 900)).id, args={"amount": 50})
    await bank.break_off("c1", 900)

    await bank.call("c2", 900)

    assert [payment["amount"] for payment in bank.payments] == [50]


async def test_a_plan_goes_on_after_its_step_is_reconciled(harness):
    bank = Bank(harness, "request")

    async def run_plan():
        steps = [pev.step(bank.refund, order) for order in "AB"]
        async with harness.plan("Refund both", steps) as plan:
            await bank.refund("A")
            await bank.refund("B")
        return plan.run

    with pytest.raises(pev.Escalated):
        await run_plan()

    assert ((await run_plan()).status, len(bank.payments)) == ("verified", 2)


async def test_a_killed_caller_is_reconciled_in_the_background(open_harness, spawn):
    harness = await open_harness(store={"leaseSeconds": 0.3})
    process = spawn("""
        import asyncio, os, pev

        @pev.Harness("pev.json").tool
        async def refund(order, amount=10, api_key=None):
            print(pev.current().idempotency_key)
            os._exit(1)

        asyncio.run(refund("A"))
    """)
    key = (await asyncio.to_thread(process.communicate))[0].strip()
    bank = Bank(harness, None)
    bank.payments.append({"key": key, "amount": 10})

    await until(lambda: harness.runs(status="verified"))

    assert bank.loop is asyncio.get_running_loop()
    assert [await bank.call("c2")] == bank.payments


async def test_a_hosts_late_report_after_reconciling_is_no_error(harness):
    bank = Bank(harness, None)
    ticket = await harness.begin(bank.refund, {"order": "A"}, timeout=0.01)
    with ticket.covering():
        result = await bank.refund("A")
    await run_in(harness, "escalated")
    await harness.verify(ticket.run_id)

    run = await harness.finish(ticket, result=result)

    assert (run.status, run.awaits_retry) == ("verified", False)


async def test_current_is_only_the_governed_tools_own(harness):
    @harness.tool(read_only=True)
    def peek():
        return pev.current()

    @harness.tool
    def refund(amount):
        return pev.current().run_id, dict(pev.current().args), peek()

    assert await refund.aio(5) == ((await last_run(harness)).id, {"amount": 5}, None)
    assert pev.current() is None


async def test_a_call_without_effect_does_not_count_in_its_sessions_undo_or_report(harness):
    bank = Bank(harness, "request")
    await harness.verify((await bank.break_off(session_id="s")).id)

    assert await harness.rollback_session("s") == []
    assert (await harness.report("s")).uncaptured == 0


async def test_an_observed_call_is_never_given_anothers_result_or_key(open_harness):
    harness = await open_harness(observe=True)
    bank = Bank(harness, "reply")
    with pytest.raises(pev.OutcomeUnknown):
        await bank.call("c1")
    await harness.verify((await last_run(harness)).id)

    await bank.call("c2")

    assert len(set(bank.keys)) == 2


async def test_a_thread_that_still_runs_is_not_asked_about(harness):
    asked, release = [], threading.Event()

    @harness.tool(timeout=0.05, reconcile=lambda call: asked.append(call) or False)
    def refund():
        release.wait(30)
        return "paid"

    try:
        with pev.context(call_id="c1"):
            for _ in range(2):
                with pytest.raises(pev.Escalated):
                    await refund.aio()
    finally:
        release.set()

    assert ((await run_in(harness, "verified")).reconciled, asked) == (None, [])


def test_a_program_without_an_event_loop_reconciles_in_the_background(configure):
    harness = pev.Harness(configure(store={"leaseSeconds": 0.3}))

    @harness.tool(reconcile=lambda call: pev.Found("paid"))
    def refund():
        raise pev.OutcomeUnknown("No reply.")

    with pytest.raises(pev.Escalated):
        refund()

    asyncio.run(run_in(harness, "verified"))
    assert refund() == "paid"


async def test_a_caller_that_lost_the_race_to_settle_takes_over_interrupted_checks(harness):
    asked, checks, checking = [], [], asyncio.Event()

    async def look_up(call):
        asked.append(call)
        if len(asked) == 1:
            await checking.wait()
        return pev.Found("paid")

    async def is_paid(call):
        checks.append(call)
        if len(checks) == 1:
            checking.set()
            await asyncio.Event().wait()
        return True

    @harness.tool(reconcile=look_up, verify=is_paid)
    async def refund():
        raise pev.OutcomeUnknown("No reply.")

    with pev.context(call_id="c1"):
        with pytest.raises(pev.Escalated):
            await refund()
        loser = asyncio.create_task(refund())
        await until(lambda: asked)
        winner = asyncio.create_task(refund())
    await checking.wait()
    winner.cancel()
    assert await loser == "paid"
    assert [run.status for run in await harness.runs()] == ["verified"]


async def test_a_caller_that_lags_behind_the_retry_gets_the_retrys_result(harness, monkeypatch):
    bank, follow = Bank(harness, "request"), Follower.follow

    async def overtaken(self, run_id):
        monkeypatch.setattr(Follower, "follow", follow)
        bank.is_up = True
        await bank.call("c1")
        return await follow(self, run_id)

    bank.is_up = False
    await bank.break_off()
    monkeypatch.setattr(Follower, "follow", overtaken)
    assert [await bank.call("c1")] == bank.payments
