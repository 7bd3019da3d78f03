"""Workers that are killed."""

from pathlib import Path

import pytest

from tests.support import ROOT, kill, run_in, until
from tests.temporal import tools
from tests.temporal.support import parked
from tests.temporal.tools import effects

WORKER = """
    import asyncio, sys
    from datetime import timedelta
    root, address, queue, risk, where = sys.argv[1:]
    sys.path.append(root)
    import pev
    from pev.adapters.temporal import activities
    from temporalio.client import Client
    from temporalio.worker import ActivityInboundInterceptor, Interceptor, Worker
    from tests.temporal import tools

    class Stall(ActivityInboundInterceptor):
        async def execute_activity(self, input):
            result = await super().execute_activity(input)
            if where == "after":
                await asyncio.Event().wait()
            return result

    class Stalling(Interceptor):
        def intercept_activity(self, next):
            return Stall(next)

    async def main():
        harness = pev.Harness()
        served = activities(harness, harness.tool(tools.charge, risk=risk))
        client = await Client.connect(address)
        await Worker(
            client,
            task_queue=queue,
            activities=served,
            interceptors=[Stalling()],
            max_heartbeat_throttle_interval=timedelta(milliseconds=200),
        ).run()

    asyncio.run(main())
"""


@pytest.fixture
async def start_worker(temporal, address, spawn):
    """The workflows run in this process, and the activities in one that can be killed."""
    await temporal.serve(tools.ping, no_remote_activities=True)
    return lambda risk, where="": spawn(WORKER, ROOT, address, temporal.queue, risk, where)


async def take_over(temporal, risk):
    await temporal.serve(temporal.harness.tool(tools.charge, risk=risk), workflows=[])


async def test_a_worker_killed_in_mid_tool_leads_to_one_effect(temporal, harness, start_worker):
    Path("stall").touch()
    worker = start_worker("medium")
    handle = await temporal.start_call("charge", {"amount": 10}, heartbeat=3)
    await until(effects, 60)
    kill(worker)
    Path("stall").unlink()
    await take_over(temporal, "medium")
    caught = await handle.result()
    (run,) = await harness.runs()
    assert (caught["type"], caught["run"]) == ("pev.Escalated", run.id)
    assert (run.status, run.tool_ran, effects()) == ("escalated", "unknown", 1)


async def test_a_worker_killed_before_it_reports_has_its_result_replayed(
    temporal, harness, start_worker
):
    worker = start_worker("medium", "after")
    handle = await temporal.start_call("charge", {"amount": 10}, heartbeat=3)
    await until(effects, 60)
    await run_in(harness, "verified")
    kill(worker)
    await take_over(temporal, "medium")
    assert (await handle.result(), len(await harness.runs()), effects()) == ("charged 10", 1, 1)


async def test_a_worker_killed_while_a_call_waits_leads_to_one_effect(
    temporal, harness, start_worker
):
    worker = start_worker("high")
    handle = await temporal.start_call("charge", {"amount": 10}, heartbeat=3)
    await parked(handle)
    kill(worker)
    (run,) = await harness.runs()
    await harness.approve(run.id)
    assert effects() == 0
    await take_over(temporal, "high")
    assert await handle.result() == "charged 10"
    assert [(r.id, r.status) for r in await harness.runs()] == [(run.id, "verified")]
    assert effects() == 1
