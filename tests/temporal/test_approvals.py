"""A call that waits for a person."""

import asyncio
from contextlib import suppress
from pathlib import Path

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from tests.support import last_run, run_in, sql, until
from tests.temporal import flows, tools
from tests.temporal.support import on_sqlite, parked, pending
from tests.temporal.tools import effects


async def cancelled(handle):
    await handle.cancel()
    with pytest.raises(WorkflowFailureError) as failed:
        await handle.result()
    return isinstance(failed.value.cause, CancelledError)


async def test_a_worker_with_one_slot_goes_on_while_a_call_waits(temporal, harness):
    charge = harness.tool(tools.charge, risk="high")
    await temporal.serve(charge, harness.tool(tools.ping), max_concurrent_activities=1)
    handle = await temporal.start_call("charge", {"amount": 10}, once=True)
    await parked(handle)
    events = len((await handle.fetch_history()).events)
    assert await temporal.call("ping", {}) == "pong"
    assert (len((await handle.fetch_history()).events), effects()) == (events, 0)
    run = await run_in(harness, "awaiting_approval")
    await harness.approve(run.id)
    assert await handle.result() == "charged 10"
    assert ((await harness.run(run.id)).status, effects()) == ("verified", 1)


@pytest.mark.parametrize(("how", "kind"), [("reject", "pev.Rejected"), ("cancel", "pev.Cancelled")])
async def test_a_refusal_is_caught_in_the_workflow(temporal, harness, how, kind):
    await temporal.serve(harness.tool(tools.charge, risk="high"))
    handle = await temporal.start_call("charge", {"amount": 10})
    run = await run_in(harness, "awaiting_approval")
    await getattr(harness, how)(run.id, by="ops", reason="Too dear.")
    caught = await handle.result()
    assert (caught["type"], caught["run"], effects()) == (kind, run.id, 0)
    assert "Too dear." in caught["message"]


async def test_a_request_that_expires_is_not_opened_again(temporal, open_harness):
    harness = await open_harness(approvals={"timeoutSeconds": 0.3})
    await temporal.serve(harness.tool(tools.charge, risk="high"), harness=harness)
    caught = await temporal.call("charge", {"amount": 10})
    (run,) = await harness.runs()
    assert (caught["type"], caught["run"], run.reason_code) == ("pev.Rejected", run.id, "expired")


async def test_a_grant_ends_the_wait(temporal, harness):
    await temporal.serve(harness.tool(tools.charge, risk="high"))
    handle = await temporal.start_call("charge", {"amount": 10})
    await parked(handle)
    await harness.grant("charge", session_id=f"default/{handle.id}")
    assert (await handle.result(), effects()) == ("charged 10", 1)


async def test_cancelling_the_workflow_withdraws_its_request(temporal, harness):
    await temporal.serve(harness.tool(tools.charge, risk="high"))
    handle = await temporal.start_call("charge", {"amount": 10})
    await parked(handle)
    assert await cancelled(handle)
    (run,) = await harness.runs()
    assert (run.status, run.reason_code, effects()) == ("cancelled", "withdrawn", 0)


async def test_a_request_that_is_opened_after_the_cancellation_is_withdrawn_too(temporal, harness):
    async def risk(call):
        if activity.info().activity_id == "2":
            Path("judging").touch()
            await until(Path("go").exists)
        return "high"

    async def one_is_withdrawn():
        return await harness.runs(status="cancelled") and len(await pending(handle)) == 1

    class Deaf(ActivityInboundInterceptor):
        """Stands for a cancellation that has not reached the worker yet."""

        async def execute_activity(self, input):
            task = asyncio.create_task(super().execute_activity(input))
            with suppress(asyncio.CancelledError):
                await asyncio.shield(task)
            return await task

    class Deafening(Interceptor):
        def intercept_activity(self, next):
            return Deaf(next)

    await temporal.serve(harness.tool(tools.charge, risk=risk), interceptors=[Deafening()])
    handle = await temporal.start(flows.Twice, 1)
    await until(Path("judging").exists)
    await parked(handle)
    await handle.cancel()
    await until(one_is_withdrawn)
    Path("go").touch()
    assert await cancelled(handle)
    assert ([run.status for run in await harness.runs()], effects()) == (["cancelled"] * 2, 0)


@on_sqlite
async def test_a_request_is_withdrawn_when_temporal_gives_up_on_its_call(temporal, harness):
    await temporal.serve(harness.tool(tools.charge, risk="high"))
    handle = await temporal.start_call("charge", {"amount": 10}, once=True)
    run = await run_in(harness, "awaiting_approval")
    sql(
        "CREATE TRIGGER jam BEFORE UPDATE ON runs WHEN NEW.status = 'executing' "
        "BEGIN SELECT RAISE(ABORT, 'jam'); END"
    )
    await harness.approve(run.id)
    assert (await handle.result())["type"] == "pev.StoreError"
    assert ((await harness.run(run.id)).status, effects()) == ("cancelled", 0)


async def test_cancelling_the_workflow_stops_a_running_tool(temporal, harness):
    Path("stall").touch()
    await temporal.serve(harness.tool(tools.charge))
    handle = await temporal.start_call("charge", {"amount": 10})
    await until(effects)
    assert await cancelled(handle)
    run = await run_in(harness, "escalated")
    assert (run.reason_code, run, effects()) == ("caller_cancelled", await last_run(harness), 1)


async def test_the_workflow_gets_the_result_of_a_changed_call(temporal, harness):
    await temporal.serve(harness.tool(tools.charge, risk="high"))
    handle = await temporal.start_call("charge", {"amount": 10})

    await harness.approve((await run_in(harness, "awaiting_approval")).id, args={"amount": 4})

    assert (await handle.result(), effects()) == ("charged 4", 1)


async def test_the_failure_of_a_changed_call_tells_of_the_change(temporal, harness):
    await temporal.serve(harness.tool(tools.sign_in, risk="high"))
    handle = await temporal.start_call("sign_in", {"phrase": "one"})

    await harness.approve((await run_in(harness, "awaiting_approval")).id, args={"phrase": "two"})

    assert 'phrase from "one" to "two"' in (await handle.result())["message"]
