import uuid
from dataclasses import dataclass
from datetime import timedelta

import pytest
from temporalio.worker import Worker

from pev.adapters.temporal import activities
from tests.support import until
from tests.temporal import flows

on_sqlite = pytest.mark.skipif(
    "config.getoption('store', 'sqlite') != 'sqlite'",
    reason="SQLite only: it jams the store with a trigger in that dialect",
)


@dataclass
class Temporal:
    client: object
    queue: str
    harness: object
    stack: object

    async def serve(self, *tools, harness=None, workflows=flows.ALL, **options):
        worker = Worker(
            self.client,
            task_queue=self.queue,
            workflows=workflows,
            activities=activities(harness or self.harness, *tools),
            # With no cache every step replays the history, so a lapse in determinism shows.
            max_cached_workflows=0,
            max_heartbeat_throttle_interval=timedelta(milliseconds=200),
            **options,
        )
        await self.stack.enter_async_context(worker)

    async def start(self, flow, *args, **options):
        options.setdefault("id", uuid.uuid4().hex)
        return await self.client.start_workflow(
            flow.run, args=args, task_queue=self.queue, **options
        )

    async def start_call(self, name, arguments, **options):
        return await self.start(flows.Call, name, arguments, options)

    async def call(self, name, arguments, **options):
        return await (await self.start_call(name, arguments, **options)).result()


async def pending(handle):
    return (await handle.describe()).raw_description.pending_activities


async def retried(handle, activity):
    """Wait until an attempt at this activity has failed, and return the failure."""

    async def failures():
        mine = [one for one in await pending(handle) if one.activity_type.name == activity]
        return [one.last_failure for one in mine if one.HasField("last_failure")]

    return (await until(failures, 60))[0]


async def parked(handle):
    await retried(handle, "pev.approval")
