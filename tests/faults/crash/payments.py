"""Refunds through a mock payments server, which keeps its own books and is never killed."""

import json
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer

import aiohttp

import pev
from tests.faults.crash.book import Book
from tests.faults.crash.fuses import EFFECT

QUORUM_ABOVE, EDITED = 500, 600
RULE = {
    "tool": "payout",
    "args": {"amount": {"above": QUORUM_ABOVE}},
    "effect": "ask",
    "approvals": 2,
}


def serve(listener: socket.socket, book: Book):
    """It pays whenever it is asked to, whatever the key, so that a second request shows.

    It takes requests in the order of their connections. So one from a process that has since
    been killed is never overtaken by a question about it.
    """
    payments = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            book.note("effect", job=order["job"], tool="payout", amount=order["amount"])
            payments[self.path] = {"amount": order["amount"]}
            if not order["lose_reply"]:
                self.do_GET()

        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")
            self.wfile.write(json.dumps(payments.get(self.path)).encode())

    server = HTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket = listener
    server.handle_error = lambda *_: None  # a client was killed in mid-request
    server.serve_forever()


def declare_payout(harness, fuse, listener):
    url = "http://{}:{}/payments/".format(*listener.getsockname())

    async def payment(call):
        async with aiohttp.request("GET", url + call.idempotency_key) as reply:
            return await reply.json()

    async def look_up(call):
        return pev.Found(found) if (found := await payment(call)) else False

    async def is_paid(call):
        return await payment(call) == {"amount": call.args["amount"]}

    @harness.tool(reconcile=look_up, verify=[is_paid])
    async def payout(job, amount, lose_reply):
        order = {"job": job, "amount": amount, "lose_reply": lose_reply}
        fuse.passing("before", [EFFECT])
        try:
            async with aiohttp.request(
                "POST", url + pev.current().idempotency_key, json=order
            ) as reply:
                return await reply.json()
        except aiohttp.ClientError as error:
            raise pev.OutcomeUnknown("The reply was lost.") from error
        finally:
            fuse.passing("after", [EFFECT])

    return payout


def short_of_quorum(case):
    """Each payment is of the amount that was meant, and a large one had two recorded votes."""
    for effect in case.lines("effect", tool="payout"):
        meant = EDITED if case.job.kind.decision == "edit" else case.job.kind.amount
        if effect.amount != meant:
            yield f"{effect.amount} was paid, and not {meant}"
        run = max(case.records_of(effect), key=lambda run: run.tool_started_at_utc, default=None)
        requests = (run.id, run.edit and run.edit.run_id) if run else ()
        votes = [line for line in case.lines("meant", action="approve") if line.at < effect.at]
        kept = {entry.decided_by for entry in case.entries(run.id, "approve")} if run else set()
        voters = {line.by for line in votes if line.run in requests} & kept
        if effect.amount > QUORUM_ABOVE and len(voters) < 2:
            yield f"{effect.amount} was paid with the votes of {sorted(voters)}"


def left_for_a_person(case):
    """The server can always tell, so each job is paid, and its agent hears so."""
    if case.job.kind.tool != "payout":
        return
    for run in case.runs:
        if run.is_in_doubt or run.resolution or "outcome is unknown" in (run.approval_reason or ""):
            yield f"run {run.id} is {run.status}, and was left for a person"
    for line in case.lines("heard"):
        if line.ending != "returned" or not case.lines("effect"):
            yield f"the {line.who} heard {line.ending} of {len(case.lines('effect'))} payment(s)"
