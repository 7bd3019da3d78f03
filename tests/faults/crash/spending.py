"""Four processes of 64 callers each spend the same budgets, and are killed at random.

python -m tests.faults.crash.spending --kills 200 [--postgres]

With `--postgres` they have the agent's role. Payments are counted in a book outside the store.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import pev
from pev.cli.running import every
from tests.faults.crash.book import Book
from tests.support import ROOT

PROCESSES, CALLERS = 4, 64
MOST = {"session": Decimal(1000), "actor": Decimal(45)}
BUDGETS = [
    {"tool": "refund", "sum": "amount", "max": 1000, "per": "session"},
    {"tool": "refund", "max": 45, "per": "actor", "seconds": 86400},
]


def settings(url, budgets=BUDGETS):
    store = {"url": url, "leaseSeconds": 3}
    return {"harness": {"executionMode": "plan-execute-verify", "store": store, "budgets": budgets}}


async def spend(config, book, seed, session):
    """Every process moves on to the next session once it is refused in this one."""
    harness, choose, orders = pev.Harness(config), random.Random(seed), itertools.count()

    @harness.tool
    async def refund(order, amount, session_id, actor_id):
        book.note("paid", amount=str(amount), session=session_id, actor=actor_id, life=seed)

    async def caller():
        nonlocal session
        while True:
            mine = session
            who = {"session_id": str(mine), "actor_id": f"{mine}.{choose.randrange(2)}"}
            try:
                with pev.context(**who):
                    await refund(f"{seed}.{next(orders)}", choose.randrange(2400) / 100, **who)
            except pev.Rejected:
                session = max(session, mine + 1)

    async with harness:
        await asyncio.gather(*(caller() for _ in range(CALLERS)))


def drive(config, book, kills, seed):
    """Each kill comes after some further payments, so that a slow machine is tested as well."""
    choose, lives = random.Random(seed), itertools.count(seed * 10**6)

    def start():
        session = max((int(line.session) for line in book.lines("paid")), default=0)
        given = json.dumps([config, next(lives), session])
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        return subprocess.Popen([sys.executable, "-m", __spec__.name, "--spend", given], env=env)

    def await_payments(count, from_lives):
        before, deadline = len(book.lines("paid")), time.monotonic() + 90
        while len(new := book.lines("paid")[before:]) < count or (
            len({line.life for line in new}) < from_lives
        ):
            assert time.monotonic() < deadline, "the payments have stopped"
            assert [worker.poll() for worker in workers] == [None] * PROCESSES
            time.sleep(0.1)

    workers = [start() for _ in range(PROCESSES)]
    try:
        for _ in range(kills):
            await_payments(choose.randrange(20, 150), from_lives=3)
            time.sleep(choose.random() / 10)
            victim = workers.pop(choose.randrange(PROCESSES))
            victim.kill()
            victim.wait()
            workers.append(start())
        await_payments(50, from_lives=3)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def _takes(session, actor, amount):
    return {("session", session): Decimal(str(amount)), ("actor", actor): Decimal(1)}


async def judge(url, book):
    """What went wrong, and how many calls were started and refused."""
    faults, paid, started, counts = [], Counter(), Counter(), Counter()
    for line in book.lines("paid"):
        paid.update(_takes(line.session, line.actor, line.amount))
    faults += [f"{key} was paid {sum}" for key, sum in paid.items() if sum > MOST[key[0]]]
    async with pev.Harness(settings(url)) as harness:
        runs = {run.id: run async for run in every(harness.runs)}
        after = 0
        while entries := await harness.journal(after=after):
            after = entries[-1].seq
            for event in (e.event for e in entries if e.event.kind in ("started", "rejected")):
                run = runs[event.subject]
                takes = _takes(run.source_session_id, run.actor_id, run.arguments["amount"])
                fits = all(started[key] + amount <= MOST[key[0]] for key, amount in takes.items())
                if fits != (event.kind == "started"):
                    faults.append(f"{run.id} was {event.kind}, and {'fits' if fits else 'is over'}")
                started.update(takes if event.kind == "started" else {})
                counts[event.kind] += 1
        for (per, holder), sum in started.items():
            status = (await harness.budgets(holder=holder))[list(MOST).index(per)]
            if not paid[per, holder] <= sum == status.uses[0].used:
                faults.append(f"{holder} started {sum}, but its total is {status.uses[0].used}")
        faults += [] if (await harness.audit()).ok else ["the audit check failed"]
    return faults, counts


def run(kills, seed=1, url="pev.db", agents_url=None, budgets=BUDGETS):
    """In the current folder."""
    book = Book("book")
    drive(settings(agents_url or url, budgets), book, kills, seed)
    return asyncio.run(judge(url, book))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--spend", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.spend:
        config, seed, session = json.loads(options.spend)
        asyncio.run(spend(config, Book("book"), seed, session))
    with ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
        urls = ()
        if options.postgres:
            from tests.postgres.cluster import running

            cluster = stack.enter_context(running())
            cluster.psql(f"CREATE ROLE agent LOGIN PASSWORD '{cluster.password}'")
            urls = cluster.url(), cluster.url(user="agent")
            asyncio.run(pev.Harness(settings(urls[0])).assign_roles(agents=["agent"]))
        faults, counts = run(options.kills, options.seed, *urls)
    print(f"{options.kills} kills, {counts['started']} started, {counts['rejected']} refused")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
