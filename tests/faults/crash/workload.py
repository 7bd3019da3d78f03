"""The jobs that agents do, and the tools that they call."""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

import pev
from pev.settings.types import WorkspaceSettings
from pev.verifiers import file_contains
from tests.faults.crash import payments
from tests.faults.crash.fuses import EFFECT
from tests.support import until

SETTINGS = {
    "harness": {
        "executionMode": "plan-execute-verify",
        "planExecuteVerify": {"enabled": True, "autoRollbackOnFailedVerification": True},
        "store": {"leaseSeconds": 3},
        "audit": {"checkpointSeconds": 1},
        "rules": [payments.RULE, {"tool": "forbidden", "effect": "deny"}],
    }
}
OLD, NEW = "old", "new"
_WRITERS = ("write", "miswrite", "command", "shell", "plan", "task", "failing_task")
VISIT = """
import sqlite3
db = sqlite3.connect(".pev/pev.db", timeout=30)
db.execute("SELECT count(*) FROM journal").fetchall()
db.close()
"""
LINE = """
mv changed made
echo '{"what": "effect", "at": '$(date +%s.%N)', "job": "JOB", "tool": "shell"}' >> ignored/book
until grep -q '^{"what": "released".*"JOB"' ignored/book; do sleep 0.01; done
printf new | tee made > changed
"""


@dataclass(frozen=True)
class Kind:
    tool: str
    ending: str = "returned"
    """What the agent hears when nothing is killed."""
    decision: str | None = None
    http: bool = False
    """The approver acts through the admin server."""
    parks: bool = False
    undo: bool = False
    new_ids: bool = False
    """Each life of the agent makes the call under an id of its own."""
    amount: int = 0
    lose_reply: bool = False
    """The payments server pays, and hangs up."""
    observed: bool = False


KINDS = {
    "unapproved": Kind("charge"),
    "new id": Kind("charge", new_ids=True),
    "waiting": Kind("pay", decision="approve"),
    "waiting, HTTP": Kind("pay", decision="approve", http=True),
    "parked": Kind("pay", decision="approve", parks=True),
    "parked, HTTP": Kind("pay", decision="approve", parks=True, http=True),
    "rejected": Kind("pay", "Rejected", decision="reject"),
    "rejected, HTTP": Kind("pay", "Rejected", decision="reject", parks=True, http=True),
    "lying": Kind("lie", "VerificationFailed"),
    "raising": Kind("fail", "ConnectionError"),
    "undone": Kind("write", undo=True),
    "undone, HTTP": Kind("write", undo=True, http=True),
    "undone at once": Kind("miswrite", "VerificationFailed", undo=True),
    "command, undone": Kind("command", undo=True),
    "sandbox, undone": Kind("shell", undo=True),
    "observed": Kind("observe", observed=True),
    "plan": Kind("plan", decision="approve"),
    "plan, undone": Kind("plan", decision="approve", parks=True, undo=True),
    "task, revised": Kind("task"),
    "task, undone": Kind("task", undo=True, http=True),
    "task, undone at once": Kind("failing_task", "VerificationFailed", undo=True),
    "payout": Kind("payout", amount=50),
    "payout, new id": Kind("payout", amount=50, new_ids=True),
    "payout, reply lost": Kind("payout", amount=50, new_ids=True, lose_reply=True),
    "payout, two votes": Kind("payout", amount=900, decision="approve", parks=True, http=True),
    "payout, edited": Kind("payout", amount=900, decision="edit", http=True),
    "payout, edited, parked": Kind("payout", amount=900, decision="edit", parks=True, http=True),
    "slow": Kind("dawdle"),
    "copying the store": Kind("archive"),
}


@dataclass(frozen=True)
class Job:
    """One thing to be done at most once. Its name is its session, and the folder of its files."""

    name: str
    kind: Kind
    agents: tuple[str, ...] = ("agent",)
    """Several agents race to make the same call."""

    def lay_out(self):
        if self.kind.tool in _WRITERS:
            Path(self.name).mkdir()
            Path(self.name, "changed").write_text(OLD)

    def files(self):
        paths = Path(self.name).iterdir()
        return {path.name: path.read_text() for path in paths if path.name != "ignored"}


def declare_tools(harness, book, fuse):
    """Each tool, and each rollback function, enters its effect in the book."""

    async def effect(job, tool):
        fuse.passing("before", [EFFECT])
        book.note("effect", job=job, tool=tool)
        fuse.passing("after", [EFFECT])
        await asyncio.sleep(0.003)

    async def is_booked(call):
        await asyncio.sleep(0.003)
        return bool(book.lines("effect", job=call.args["job"], tool=call.tool_name))

    async def is_paid(call):
        return bool(book.lines("effect", job=call.args["job"], tool="pay"))

    async def refund(call):
        await effect(call.args["job"], f"undo {call.tool_name}")

    @harness.tool(verify=[is_booked], rollback=refund)
    async def charge(job):
        await effect(job, "charge")

    @harness.tool(risk="high", verify=[is_booked], rollback=refund)
    async def pay(job):
        await effect(job, "pay")

    @harness.tool(verify=[is_paid])
    async def lie(job):
        await effect(job, "lie")
        return "Paid."

    @harness.tool
    async def fail(job):
        await effect(job, "fail")
        raise ConnectionError("The bank hung up.")

    @harness.tool
    async def dawdle(job):
        await asyncio.sleep(1.2)  # past a renewal of its lease, a seal and a checkpoint
        await effect(job, "dawdle")

    @harness.tool(verify=[is_booked])
    async def archive(job):
        for _ in range(2):
            await asyncio.to_thread(_copy_the_store_during_a_visit)
        await effect(job, "archive")

    @harness.tool(writes=["job"], verify=[file_contains("{job}/made", NEW)], rollback=refund)
    async def write(job):
        Path(job, "changed").write_text(NEW)
        await effect(job, "write")
        Path(job, "made").write_text(NEW)

    @harness.tool(writes=["job"], verify=[file_contains("{job}/made", NEW)])
    async def miswrite(job):
        Path(job, "changed").write_text(NEW)
        await effect(job, "miswrite")

    async def command(job):
        """Does not say what it writes. The job's folder is its workspace."""

        async def bash(job):
            Path(job, "changed").rename(Path(job, "made"))
            await effect(job, "command")
            for name in ("made", "changed"):
                Path(job, name).write_text(NEW)

        settings = replace(harness.settings, workspace=WorkspaceSettings(folder=job))
        async with pev.Harness(settings) as own:
            await own.execute("command", {"job": job}, bash, workspace=True)

    async def shell(job):
        """Its line stands still after the effect, so that a kill can find it half done."""

        async def release():
            await until(lambda: book.lines("effect", job=job))
            fuse.passing("after", [EFFECT])
            book.note("released", job=job)

        Path(job, "ignored").mkdir(exist_ok=True)
        with suppress(FileExistsError):  # the sandbox can write only in its workspace
            Path(job, "ignored/book").hardlink_to(book.path)
        workspace = WorkspaceSettings(folder=job, ignore=("ignored/",))
        async with pev.Harness(replace(harness.settings, workspace=workspace)) as own:
            releasing = asyncio.create_task(release())
            try:
                await pev.tools.shell(own)(LINE.replace("JOB", job))
            finally:
                releasing.cancel()

    async def observe(job):
        async def forbidden(job):
            await effect(job, "forbidden")

        async with pev.Harness(replace(harness.settings, observe=True)) as own:
            book.note("called", job=job)
            await own.execute("forbidden", {"job": job}, forbidden, verify=[is_booked])

    async def plan(job):
        steps = (charge, write, pay)
        async with harness.plan("Ship it", [pev.step(tool, job) for tool in steps]):
            for tool in steps:
                await tool(job)

    async def attempt(tool, job):
        """As a model does, it carries on whatever it is told."""
        with pev.context(call_id=tool.__name__), suppress(pev.RunError):
            await tool(job)

    async def task(job, done="made"):
        checks = [file_contains(f"{job}/{done}", NEW)]
        async with harness.task("Ship it", may_change=f"{job}/", verify=checks) as task:
            await attempt(charge, job)
            if (await task.check()).status != "passed":
                await attempt(write, job)

    async def failing_task(job):
        await task(job, "never made")

    tools = (
        task,
        failing_task,
        charge,
        pay,
        lie,
        fail,
        dawdle,
        archive,
        write,
        miswrite,
        command,
        shell,
        observe,
        plan,
    )
    return {tool.__name__: tool for tool in tools}


def _copy_the_store_during_a_visit():
    """Each file that is closed here drops SQLite's locks, while another process comes and goes."""
    with (
        tempfile.TemporaryDirectory(dir=".") as copies,
        subprocess.Popen([sys.executable, "-IS", "-c", VISIT]) as visitor,
    ):
        while visitor.poll() is None:
            for end in ("", "-wal", "-shm"):
                shutil.copy(f".pev/pev.db{end}", copies)
    assert visitor.returncode == 0
