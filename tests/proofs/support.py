import sqlite3
from contextlib import closing, suppress

import pev
from tests.support import last_run


class Story:
    """Makes runs of each kind."""

    def __init__(self, harness):
        self.harness = harness

    async def plain(self, text, call_id=None, **options):
        with pev.context(session_id="s", actor_id="agent", call_id=call_id):
            await self.harness.execute("echo", {"text": text}, lambda text: text, **options)
        return await last_run(self.harness)

    async def ask(self, args, **options):
        with pev.context(session_id="s", wait=False), suppress(pev.ApprovalPending):
            await self.harness.execute("pay", args, dict, risk="high", **options)
        return await last_run(self.harness)

    async def approved(self, args, **options):
        run = await self.ask(args, **options)
        await self.harness.approve(run.id, by="approver", reason="as-agreed")
        return await self.ask(args, **options)


def copy_store(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def faults(report):
    return "\n".join(f"{problem.record}: {problem.fault}" for problem in report.problems)
