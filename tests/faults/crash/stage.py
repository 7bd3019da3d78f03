"""Starts the processes, starts them again when they are killed, and has the store inspected.

This process has no thread and no store open, so a child is one cheap fork.
"""

import asyncio
import gc
import json
import os
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pev
import pev.server
from tests.faults.crash import actors, payments
from tests.faults.crash.book import Book
from tests.faults.crash.fuses import EFFECT, FILE, Boundary, Fuse
from tests.faults.crash.invariants import AUDIT, INVARIANTS, STUCK, Case
from tests.faults.crash.workload import SETTINGS, Job, declare_tools

_ACTS = {
    "founder": actors.founder,
    "agent": actors.agent,
    "rival": actors.agent,
    "server": actors.server,
    "approver": actors.approver,
}
_PATIENCE = 60
"""The seconds after which a play counts as stuck."""
_VICTIMS = {"founder": "approver", "rival": "agent"}


class Stage:
    """One store in the working directory, on which any number of plays are put on.

    A play's `deaths` map a process and the number of its life to the `Boundary` at which it dies,
    or to the seconds after which it does.

    With a PostgreSQL `cluster`, the store is there instead, and the agents have the agent's role.
    """

    def __init__(self, sabotage=None, cluster=None):
        self.kills = Counter()
        """By victim and kind of moment."""
        self.plays = []
        self._sabotage = sabotage
        self._findings = Book("findings")
        # It stays open here, so that the port is never anyone else's while the server is dead.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._bank = socket.create_server(("127.0.0.1", 0))
        self._cluster = cluster
        for file, user in (("pev.json", "admin"), ("agent.json", "agent")):
            settings = deepcopy(SETTINGS)
            if cluster:
                settings["harness"]["store"]["url"] = cluster.url(user=user)
            if cluster and user == "admin":
                settings["harness"]["audit"]["key"] = "signing.key"
            Path(file).write_text(json.dumps(settings))

    def found(self, deaths):
        """Make the store, the approver's token, and on PostgreSQL the key and the roles."""

        async def furnish():
            async with pev.Harness("pev.json") as harness:
                await harness.assign_roles(agents=["agent"])
                await harness.rotate_key()

        self._perform(["founder"], [], self._findings, deaths, _PATIENCE)
        if self._cluster:
            self._cluster.psql(f"CREATE ROLE agent LOGIN PASSWORD '{self._cluster.password}'")
            assert os.waitpid(self._fork(lambda: asyncio.run(furnish()), _PATIENCE), 0)[1] == 0

    def play(self, cast, deaths, patience=_PATIENCE):
        """See some jobs through, given as a kind and its agents. Returns the book and who died.

        After a kill, the jobs have `patience` seconds to end.
        """
        name = f"play{len(self.plays)}"
        jobs = [Job(f"{name}-{index}", *job) for index, job in enumerate(cast)]
        book = Book(f"{name}.book")
        self.plays.append((jobs, book))
        for job in jobs:
            job.lay_out()
        parts = {"approver", *(who for job in jobs for who in job.agents)}
        parts |= {"server" for job in jobs if job.kind.http}
        with self._payments_server(book) if any(j.kind.amount for j in jobs) else nullcontext():
            return book, self._perform(sorted(parts), jobs, book, deaths, patience)

    @contextmanager
    def _payments_server(self, book):
        pid = self._fork(lambda: payments.serve(self._bank, book), 10 * _PATIENCE)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, 0)

    def inspect(self):
        """The broken promises, each with how it was broken."""
        _, status = os.waitpid(self._fork(lambda: asyncio.run(self._inspect()), seconds=0), 0)
        if status:
            self._findings.note("broken", promise=AUDIT, how="the store could not be inspected")
        self._listener.close()
        self._bank.close()
        return [(line.promise, line.how) for line in self._findings.lines("broken")]

    def _perform(self, parts, jobs, book, deaths, patience):
        alive, died = {}, set()

        def start(who, life):
            death = deaths.get((who, life))
            fuse = Fuse(book, who, life, death)
            pid = self._fork(lambda: self._act(who, life, jobs, book, fuse), 2 * _PATIENCE)
            alive[pid] = (who, life, time.monotonic() + death if isinstance(death, float) else None)

        for who in parts:
            start(who, 0)
        deadline = time.monotonic() + _PATIENCE
        try:
            while any(who != "server" for who, *_ in alive.values()):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.003)
                for pid, (who, life, due) in list(alive.items()):
                    if due is not None and time.monotonic() > due:
                        os.kill(pid, signal.SIGKILL)
                    ended, status = os.waitpid(pid, os.WNOHANG)
                    if not ended:
                        continue
                    del alive[pid]
                    if os.waitstatus_to_exitcode(status) == -signal.SIGKILL:
                        died.add((who, life))
                        self.kills[_VICTIMS.get(who, who), _moment(deaths[who, life])] += 1
                        start(who, life + 1)
                        deadline = deadline and time.monotonic() + patience
                    elif status:
                        self._findings.note("broken", promise=STUCK, how=f"the {who} broke down")
                        deadline = 0
        finally:
            for pid in alive:
                os.kill(pid, signal.SIGTERM)
                os.waitpid(pid, 0)
        return died

    def _fork(self, work, seconds):
        sys.stdout.flush()
        if pid := os.fork():
            return pid
        try:
            signal.alarm(int(seconds))  # so that none outlives a round that was itself killed
            if self._sabotage:
                self._sabotage()
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _act(self, who, life, jobs, book, fuse):
        async def act():
            is_agent = _ACTS[who] is actors.agent
            async with pev.Harness("agent.json" if is_agent else "pev.json") as harness:
                tools = declare_tools(harness, book, fuse)
                tools["payout"] = payments.declare_payout(harness, fuse, self._bank)
                await _ACTS[who](actors.Part(who, life, jobs, book, self._listener, harness, tools))

        (fuse.watch_postgres if self._cluster else fuse.watch_sqlite)()
        fuse.watch_files([job.name for job in jobs if job.kind.tool in ("command", "shell")])
        asyncio.run(act())

    async def _inspect(self):
        def tomorrow():
            return datetime.now(UTC) + timedelta(days=1)

        async with pev.Harness("pev.json", clock=tomorrow) as harness:
            for jobs, book in self.plays:
                for job in jobs:
                    runs = await harness.runs(source_session_id=job.name)
                    ledger = await harness.ledger(session_id=job.name)
                    report = await harness.report(job.name) if runs else None
                    case = Case(job, book, runs, ledger, report)
                    for promise, check in INVARIANTS.items():
                        for how in check(case):
                            self._findings.note("broken", promise=promise, how=f"{job.name}: {how}")
            await harness.checkpoint()
            for problem in (await harness.audit()).problems:
                self._findings.note(
                    "broken", promise=AUDIT, how=f"{problem.record}: {problem.fault}"
                )


def _moment(death):
    if not isinstance(death, Boundary):
        return "at a random time"
    what = {EFFECT: "an effect", FILE: "a write"}.get(death.name, "a commit")
    return f"{death.side} {what}"


def warm_up():
    """Pay once for the imports and caches that each child would otherwise fill for itself."""

    async def approve(run):
        return True

    async def use(folder):
        settings = {**SETTINGS["harness"], "store": {"url": f"{folder}/pev.db"}}
        async with pev.Harness({"harness": settings}, approver=approve) as harness:
            await harness.execute(
                "warm", {"path": f"{folder}/file"}, dict, writes=["path"], risk="high"
            )
            await harness.runs()
            await harness.checkpoint()
            pev.server.create_app(harness)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(use(folder))
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()
    gc.freeze()
