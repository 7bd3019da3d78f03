"""`begin` and `finish`, for hosts that run the tool themselves."""

import pytest

import pev
from tests.support import run_in, statuses, stored_bytes


async def test_begin_and_finish_in_one_process(harness):
    with pev.context(call_id="c"):
        ticket = await harness.begin("add", '{"n": 1}', verify=[lambda call: call.result == 2])
        assert (ticket.args, ticket.replayed) == ({"n": 1}, False)
        assert (await harness.run(ticket.run_id)).status == "executing"
        assert (await harness.finish(ticket, result=2)).verification.effect_checked
        with pytest.raises(pev.InvalidTransition, match="already has an outcome"):
            await harness.finish(ticket, result=3)
        again = await harness.begin("add", {"n": 1})
    assert (again.replayed, again.result, again.run_id) == (True, 2, ticket.run_id)


async def test_finish_in_another_process_than_began_and_after_it_has_gone(harness, spawn):
    began = spawn("""
        import asyncio, pev
        print(asyncio.run(pev.Harness().begin("add", {"n": 1}, verify=[lambda c: True])).run_id)
    """)
    run_id = began.communicate()[0].strip()
    with pytest.raises(pev.InvalidInput, match="not the arguments"):
        await harness.finish(run_id, result=2, args={"n": 2})
    with pytest.raises(pev.Escalated, match="does not have the check") as caught:
        await harness.finish(run_id, result=2)
    assert (caught.value.result, statuses(caught.value.run)["tool_outcome"]) == (2, "passed")


async def test_a_failure_that_the_host_reports_fails_the_run(harness):
    run = await harness.finish(await harness.begin("tool", {}), error="isError: no such table")
    assert (run.status, run.outcome.error) == ("failed", "isError: no such table")


async def test_a_missed_deadline_escalates_and_a_late_finish_still_counts(harness):
    ticket = await harness.begin("tool", {}, timeout=0.1)
    assert (await run_in(harness, "escalated")).tool_ran == "unknown"
    run = await harness.finish(ticket, result="late")
    assert (run.status, run.unresolved) == ("verified", False)


async def test_a_cancelled_hosted_run_records_its_late_outcome(harness):
    ticket = await harness.begin("tool", {})
    assert (await harness.cancel(ticket.run_id)).still_running
    with pytest.raises(pev.Cancelled, match="the tool had run") as caught:
        await harness.finish(ticket, result="late")
    assert (caught.value.run.outcome.result, caught.value.run.still_running) == ("late", False)


async def test_a_run_that_never_started_cannot_be_finished(harness):
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending) as caught:
        await harness.begin("tool", {}, risk="high")
    with pytest.raises(pev.InvalidTransition, match="never started"):
        await harness.finish(caught.value.run.id, result="forged")


@pytest.mark.parametrize("args", [None, {"pin": "31337x"}])
async def test_finishing_elsewhere_does_not_leak_a_secret_that_the_result_echoes(
    harness, open_harness, tmp_path, args
):
    ticket = await harness.begin("login", {"pin": "31337x"}, secret=["pin"])
    await (await open_harness()).finish(ticket.run_id, result={"used": "31337x"}, args=args)
    assert b"31337x" not in stored_bytes(tmp_path)
