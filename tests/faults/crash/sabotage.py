"""Ways to break a promise on purpose. Each is applied in the processes that a round starts."""

import asyncio
import sqlite3
from contextlib import closing

from msgspec.structs import replace

import pev
from pev._policy.judgement import Judgement
from pev._run import reconcile
from pev._run.recovery import Recovery
from pev._run.steps import approval, verdict
from pev.evidence.records.approvals import Quorum
from pev.evidence.store.sqlite.store import SqliteStore

_commit = SqliteStore.commit


def forget_unknown_outcomes():
    Judgement.after = lambda self, alike: self


def write_behind():
    """The intent reaches the disk only with the outcome."""
    held = {}

    async def commit(self, event, *args, **options):
        if event.kind == "started":
            held[event.subject] = lambda: _commit(self, event, *args, **options)
            return
        if intent := held.pop(event.subject, None):
            await intent()
        await _commit(self, event, *args, **options)

    SqliteStore.commit = commit


def approve_unasked():
    ask = approval.ask

    def ask_and_answer(records, seconds, lease):
        ask(records, seconds, lease)
        approval.approve(records, "alice", None, seconds)

    approval.ask = ask_and_answer


def settle_for_one_vote():
    missing = Quorum.missing
    Quorum.missing = lambda self, names: [] if list(names) else missing(self, ())


def never_reconcile():
    async def ask(*_):
        return "could not tell"

    reconcile._ask = ask


def enforce_while_observing():
    harness = pev.Harness
    pev.Harness = lambda settings, **options: harness(
        settings if isinstance(settings, str) else replace(settings, observe=False), **options
    )


def acknowledge_early():
    """An approval is written a moment after its giver has heard that it is."""
    tasks = []

    async def commit(self, event, *args, **options):
        async def write():
            await asyncio.sleep(0.002)
            await _commit(self, event, *args, **options)

        if event.kind == "approved":
            tasks.append(asyncio.create_task(write()))
        else:
            await _commit(self, event, *args, **options)

    SqliteStore.commit = commit


def never_recover():
    async def take_over(self, run, lease):
        await asyncio.sleep(0.05)

    Recovery.take_over = take_over


def skip_checks():
    conclude = verdict.conclude
    verdict.conclude = lambda records, checks, *rest: conclude(records, [], *rest)


def edit_off_the_journal():
    async def commit(self, event, *args, **options):
        await _commit(self, event, *args, **options)
        if event.kind == "verified":
            with closing(sqlite3.connect(".pev/pev.db", timeout=30)) as db, db:
                db.execute("UPDATE runs SET risk_level = 'low' WHERE id = ?", [event.subject])

    SqliteStore.commit = commit


SABOTAGES = {
    sabotage.__name__: sabotage
    for sabotage in (
        forget_unknown_outcomes,
        write_behind,
        approve_unasked,
        settle_for_one_vote,
        never_reconcile,
        enforce_while_observing,
        acknowledge_early,
        never_recover,
        skip_checks,
        edit_off_the_journal,
    )
}
