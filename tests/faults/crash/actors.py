"""The processes that get killed. All that one remembers of its earlier lives is in the book."""

import asyncio
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web

import pev
import pev.server
from tests.faults.crash import payments
from tests.faults.crash.book import Book
from tests.faults.crash.workload import Job

POLL_SECONDS = 0.015
DECIDERS = {False: "alice", True: "bob"}
"""By whether the decision goes over HTTP."""


@dataclass(frozen=True)
class Part:
    """What a process is given."""

    who: str
    life: int
    jobs: list[Job]
    book: Book
    listener: socket.socket
    harness: pev.Harness
    tools: dict


async def founder(part):
    if not Path("token").exists():
        Path("token").write_text(await part.harness.create_token(DECIDERS[True], "operator"))


async def agent(part):
    jobs = [job for job in part.jobs if part.who in job.agents]
    await asyncio.gather(*(_do(part, job) for job in jobs))


async def _do(part, job):
    if part.book.lines("heard", job=job.name, who=part.who):
        return
    ending, call_id = None, f"call-{part.life if job.kind.new_ids else 0}"
    # A call under a new id is a new call, unless the outcome of the last one is unknown.
    if job.kind.new_ids:
        done = await part.harness.runs(source_session_id=job.name, status="verified")
        ending = "returned" if any(not run.awaits_retry for run in done) else None
    terms = (job.kind.amount, job.kind.lose_reply) if job.kind.amount else ()
    retries = int(job.kind.lose_reply)
    while ending is None:
        try:
            with pev.context(session_id=job.name, call_id=call_id, wait=not job.kind.parks):
                await part.tools[job.kind.tool](job.name, *terms)
            ending = "returned"
        except pev.ApprovalPending:
            await asyncio.sleep(POLL_SECONDS)
        except (pev.RunError, ConnectionError) as error:
            ending = type(error).__name__
            if retries and isinstance(error, pev.Escalated):
                ending, retries, call_id = None, 0, f"{call_id}, again"
    part.book.note("heard", job=job.name, who=part.who, ending=ending)


async def server(part):
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    runner = web.AppRunner(pev.server.create_app(part.harness))
    await runner.setup()
    await web.SockSite(runner, part.listener).start()
    await stopped.wait()
    await runner.cleanup()


async def approver(part):
    headers = {"Authorization": f"Bearer {Path('token').read_text()}"}
    url = "http://{}:{}".format(*part.listener.getsockname())
    async with aiohttp.ClientSession(url, headers=headers) as http:
        await asyncio.gather(*(_Operator(part, job, http).attend() for job in part.jobs))


class _Operator:
    """Decides one job's requests. Once its agents are done, undoes it and settles what is left."""

    def __init__(self, part, job, http):
        self._harness, self._book, self._job, self._http = part.harness, part.book, job, http

    async def attend(self):
        job = self._job
        while not self._book.lines("closed", job=job.name):
            heard = len(self._book.lines("heard", job=job.name)) == len(job.agents)
            asks = job.kind.decision or job.kind.new_ids
            runs = await self._harness.runs(source_session_id=job.name) if heard or asks else []
            with suppress(aiohttp.ClientError):  # the server was killed, so look again
                if not heard:
                    await self._decide(runs)
                elif await self._tidy(runs):
                    self._book.note("closed", job=job.name)
                    return
            await asyncio.sleep(POLL_SECONDS)

    async def _decide(self, runs):
        for run in runs:
            if "approve" not in self._harness.actions(run):
                continue
            if run.quorum is not None:
                await self._vote(run)
            else:
                done = run.needs_person and self._had_effect(run)
                await self._act("reject" if done else self._job.kind.decision or "approve", run)

    async def _vote(self, run):
        """Alice votes first, from Python, with any changes. Bob follows over HTTP."""
        if self._job.kind.decision == "edit" and run.edit is None:
            await self._act("approve", run, over_http=False, args={"amount": payments.EDITED})
        else:
            await self._act("approve", run, over_http=bool(run.votes))

    async def _tidy(self, runs):
        """Take one step, or say that none is left."""
        for run in runs:
            if run.status in ("executing", "verifying"):
                return False
            refused = {line.action for line in self._book.lines("refused", run=run.id)}
            is_whole = run.plan_id is None and run.task_id is None
            standing = is_whole and run.status != "rolled_back" and run.tool_ran != "no"
            if self._job.kind.undo and standing and "rollback" not in refused:
                return await self._act("rollback", run)
            if run.status == "escalated":
                if run.reason_code in ("verification_interrupted", "calls_open"):
                    return await self._act("verify", run)
                worked = self._job.kind.ending == "returned" and self._had_effect(run)
                return await self._act("resolve", run, outcome="verified" if worked else "failed")
        return True

    def _had_effect(self, run):
        return bool(self._book.lines("effect", job=self._job.name, tool=run.tool_name))

    async def _act(self, action, run, over_http=None, **body):
        over_http = self._job.kind.http if over_http is None else over_http
        line = {"job": self._job.name, "run": run.id, "action": action, "by": DECIDERS[over_http]}
        self._book.note("meant", **line)
        refusal = None
        if over_http:
            path = f"/admin/harness/pev/runs/{run.id}/{action}"
            async with self._http.post(path, json=body or None) as reply:
                answer = await reply.json()
            assert reply.status in (200, 409), answer
            refusal = answer["error"] if reply.status == 409 else None
        else:
            try:
                decided = await getattr(self._harness, action)(run.id, by=line["by"], **body)
                line["run"] = decided.id  # an edit's vote is on the changed run
            except (pev.InvalidTransition, pev.Escalated) as error:
                refusal = str(error)
        if refusal and "being undone right now" in refusal:
            return  # by a request that the server got from an earlier life of this process
        self._book.note("refused" if refusal else "acknowledged", **line, why=refusal)
