"""Records both stores in the present format, in a new folder, which is then never changed.

Run it as `python -m tests.release.record FOLDER WORK`, where WORK is a new folder whose path goes
on record.
"""

import asyncio
import gzip
import os
import shutil
import socket
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pev
from pev.evidence import Check
from pev.verifiers import file_contains
from tests.postgres.cluster import running
from tests.release.agent import ARGUMENTS, SETTINGS, WHO

SINCE_FORMAT_2 = {
    "workspace": {"folder": "project"},
    "budgets": [{"tool": "refund", "sum": "amount", "max": 200}],
    "rules": [{"tool": "refund", "effect": "ask", "approvals": 2}],
}


def save(path, text):
    Path(path).write_text(text)
    return "Saved."


def write(harness, function=save):
    check = file_contains("{path}", "{text}")
    return harness.tool(function, name="write", writes="path", content="text", verify=check)


async def call(id, function, *args, **options):
    with pev.context(call_id=id, wait=False, **WHO), suppress(pev.RunError, OSError):
        await function(*args, **options)


async def work(harness):
    async def newest():
        return (await harness.runs(limit=1))[0].id

    def fails():
        raise OSError("no route")

    def lost(n):
        raise pev.OutcomeUnknown("The reply was lost.")

    async def pay(id):
        await call(id, harness.execute, "pay", {"to": id, "token": "hush"}, dict, risk="high")

    await call("pruned", harness.execute, "note", {}, lambda: "old")
    await harness.prune(timedelta(0), by="ops")
    await call("values", harness.execute, "values", ARGUMENTS, lambda **_: {"ok": "é"})
    await call("raised", harness.execute, "send", {}, fails)
    await call("unknown", harness.execute, "order", {"n": 1}, lost)
    await call("resolved", harness.execute, "order", {"n": 2}, lost)
    await harness.resolve(await newest(), "verified", by="ops", reason="It is in the books.")
    await pay("rejected")
    await harness.reject(await newest(), by="ops", reason="Not today.")
    await pay("cancelled")
    await harness.cancel(await newest(), by="ops")
    grant = await harness.grant("pay", args={"to": "granted"}, by="ops")
    await pay("granted")
    await harness.revoke(grant.id, by="ops")
    await pay("pending")
    await pay("approved")
    await harness.approve(approved := await newest(), by="ops", reason="As agreed.")
    await pay("approved")
    tool = write(harness)
    await call("wrote", tool.aio, "a.txt", "one\n")
    await call("undone", tool.aio, "a.txt", "two\n")
    await harness.rollback(await newest(), by="ops")
    async with harness.plan("Write b", [pev.step(tool, "b.txt", "b\n")]):
        await tool.aio("b.txt", "b\n")
    await harness.create_contract({"goal": "By hand", "tags": ["manual"]}, by="ops")
    await harness.create_ledger_entry({"decision": "approved", "tags": ["manual"]}, by="ops")
    bundle = await harness.create_bundle({"title": "By hand", "tags": ["manual"]}, by="ops")
    await harness.add_evidence(bundle.id, Check(name="Spelling", status="passed"), by="ops")
    await harness.create_token("reader", "viewer", by="ops")
    return approved


async def work_since_format_2(harness):
    def shell(command):
        Path("project/old.txt").unlink()
        return {"exit_code": 1}

    async def refund():
        await call("refund", harness.execute, "refund", {"amount": 150.5}, dict)
        return (await harness.runs(tool_name="refund", limit=1))[0].id

    edited = await harness.approve(await refund(), by="ann", args={"amount": 120.25})
    await harness.approve(edited.id, by="bob")
    await refund()
    await harness.pause(tool="deploy", by="ops", reason="A freeze.")
    Path("project/old.txt").write_text("old\n")
    await harness.grant("shell", by="ops", max_uses=1)
    with pev.context(intent="Tidy up", **WHO):
        async with harness.task("Tidy up", may_change=["*.txt"]):
            await call("removed", harness.execute, "shell", {"command": "rm old.txt"}, shell)


async def record_postgres(harness, folder):
    with running() as cluster:
        await harness.copy_store(cluster.url("pev"))
        dump = gzip.compress(cluster.dump("pev").encode(), mtime=0)
    (folder / "postgres.sql.gz").write_bytes(dump)


async def record(folder):
    Path("project").mkdir()
    async with pev.Harness({"harness": SETTINGS["harness"] | SINCE_FORMAT_2}) as harness:
        approved = await work(harness)
        await work_since_format_2(harness)
        checkpoint = await harness.checkpoint()
        await harness.backup(folder)
        (folder / "receipt.json").write_bytes(await harness.receipt(approved))
        (folder / "checkpoint.txt").write_text(checkpoint)
        await record_postgres(harness, folder)
    database = folder / "pev.db"
    Path(f"{database}.gz").write_bytes(gzip.compress(database.read_bytes(), mtime=0))
    database.unlink()
    for path in folder.rglob(".gitignore"):  # a backup keeps itself out of git
        path.unlink()


if __name__ == "__main__":
    folder, work_folder = (Path(name).absolute() for name in sys.argv[1:])
    socket.gethostname = lambda: "agent-1"
    work_folder.mkdir()
    os.chdir(work_folder)
    asyncio.run(record(folder))
    shutil.rmtree(work_folder)
