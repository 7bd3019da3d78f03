"""Fills a store with real runs of every kind, for screenshots and for scans of every page."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

import pev
from pev.verifiers import file_contains
from tests.support import last_run, park, until

MIGRATION = """\
ALTER TABLE orders ADD COLUMN refunded_at timestamptz;
UPDATE orders SET refunded_at = updated_at WHERE status = 'refunded';
DROP TABLE legacy_refunds;"""
CONFIG = "port = 8080\nworkers = 4\n"
SETTINGS = {
    "workspace": {"folder": "."},
    "tools": {"shell": {"command": "command"}},
    "rules": [
        {"tool": "shell", "effect": "allow"},
        {"tool": "refund", "args": {"amount": {"above": 100}}, "effect": "ask", "approvals": 2},
    ],
    "budgets": [
        {"tool": "refund", "sum": "amount", "max": 200, "per": "session", "effect": "ask"},
        {"tool": "send_*", "max": 50, "per": "actor", "seconds": 86400, "effect": "deny"},
    ],
}
PARSER = 'def parse(text):\n    return [int(part) for part in text.{}split("-")]\n'


async def coding(harness):
    """A task, in which a test fails before it passes. The shell only pretends."""
    parser = Path("shop/dates.py")
    parser.parent.mkdir()
    parser.write_text(PARSER.format(""))
    Path("shop/old_dates.py").write_text("# Replaced by dates.py.\n")

    @harness.tool(goal="Rewrite {path}", writes=["path"])
    async def rewrite(path, text):
        Path(path).write_text(text)

    @harness.tool()
    async def shell(command):
        if command.startswith("rm "):
            Path("shop/old_dates.py").unlink()
        return {"exit_code": int(command == "pytest -q" and "/" not in parser.read_text())}

    asked = "parse() fails on dates such as 2025/03/01. Please fix it."
    with pev.context(session_id="fix-dates", actor_id="coding-agent", intent=asked):
        handles_slashes = file_contains(str(parser), 'replace("/"')
        async with harness.task("Fix the date parser", verify=[handles_slashes]) as task:
            await shell("pytest -q")
            failing = await last_run(harness)
            await task.check()
            await rewrite(str(parser), PARSER.format('replace("/", "-").'))
            await shell("pytest -q")
            await shell("rm shop/old_dates.py")
    return {
        "session": "#/sessions/fix-dates",
        "task": f"#/reports/{task.run.id}",
        "task-run": f"#/runs/{task.run.id}",
        "command": f"#/runs/{failing.id}",
    }


async def support(harness):
    """A refund that is over its budget and has one vote of two, a pause, and an observed call."""

    @harness.tool(goal="Refund order {order}")
    async def refund(order, amount, payment):
        return "refunded"

    payment = {"currency": "EUR", "id": 90071992547409931}
    asked = "Both kettles arrived broken. Please refund orders A-1041 and A-1042."
    with pev.context(session_id="ticket-881", actor_id="support-agent", intent=asked):
        await refund("A-1041", 89.5, payment)
        request = await park(refund, "A-1042", 129.5, payment)
    await harness.approve(request.id, by="finance", reason="The photos show it.")
    await harness.pause(actor_id="crawler", by="on-call", reason="It keeps fetching one page.")
    async with pev.Harness(replace(harness.settings, observe=True)) as observer:
        with pev.context(session_id="trial-run", actor_id="ops-agent"):
            await observer.execute(
                "drop_cache", {"region": "eu-west"}, lambda region: "dropped", risk="high"
            )
        observed = await last_run(observer)
    return {"refund": f"#/inbox/{request.id}", "observed": f"#/runs/{observed.id}"}


@asynccontextmanager
async def scene(harness):
    """Gives the address of each page of the console by name. One call waits meanwhile.

    The harness needs SETTINGS. Its tools write files in the working folder.
    """

    async def file_holds_the_text(call):
        path = Path(call.args["path"])
        return path.exists() and path.read_text() == call.args["text"]

    async def schema_is_current(call):
        return Path("schema.sql").read_text() == call.args["sql"]

    @harness.tool(
        goal="Write {path}",
        success_criteria=["{path} holds the new text"],
        verify=[file_holds_the_text],
        writes=["path"],
        content="text",
    )
    async def write_file(path, text):
        if "/" not in path:
            Path(path).write_text(text)
        return f"Wrote {path}"

    @harness.tool(risk="high", goal="Migrate the {database} database", verify=[schema_is_current])
    async def run_migration(database, sql):
        Path("schema.sql").write_text(sql)
        return {"statements": sql.count(";")}

    @harness.tool(
        risk="high",
        goal="Edit {path}",
        writes=["path"],
        content="text",
        verify=[file_holds_the_text],
    )
    async def edit_config(path, text):
        Path(path).write_text(text)

    @harness.tool(risk="high", goal="Restart {service}")
    async def restart(service):
        return "restarted"

    @harness.tool(goal="Send the weekly report", timeout=0.01)
    async def send_report(to):
        await asyncio.Event().wait()

    with pev.context(session_id="release-42", actor_id="release-agent"):
        for name in ("CHANGELOG.md", "README.md", "VERSION"):
            await write_file(name, "2.4.0\n")
        with suppress(pev.VerificationFailed):
            await write_file("docs/spec.md", "# Refunds\n")
        failed = await last_run(harness)
        with suppress(pev.Escalated):
            await send_report("team@example.com")

        rejected = await park(run_migration, "production", "DROP TABLE orders;")
        await harness.reject(rejected.id, by="on-call", reason="Try it on staging first.")
        verified = await park(run_migration, "staging", MIGRATION)
        await harness.approve(verified.id, by="on-call", reason="Staging has a fresh backup.")
        await run_migration("staging", MIGRATION)

        grant = await harness.grant(
            "restart", args={"service": "worker-*"}, session_id="release-42", by="on-call"
        )
        await restart("worker-1")

        steps = [
            pev.step(write_file, "VERSION", "2.4.1\n"),
            pev.step(write_file, "LATEST", "2.4.1\n"),
        ]
        async with harness.plan("Publish the patch release", steps) as plan:
            await write_file("VERSION", "2.4.1\n")
            await write_file("LATEST", "2.4.1\n")
        await write_file("README.md", "Draft\n")
        undone = await harness.rollback(
            (await last_run(harness)).id, by="on-call", reason="Too early."
        )

        Path("api.toml").write_text(CONFIG)
        new_config = CONFIG.replace("workers = 4", "workers = 16")
        waiting = asyncio.create_task(run_migration("production", MIGRATION))
        [request] = await until(lambda: harness.runs(status="awaiting_approval"))
        edit = await park(edit_config, "api.toml", new_config)
        steps = [pev.step(write_file, "VERSION", "2.5.0\n"), pev.step(restart, "api")]
        proposed = await park(harness.plan("Roll out 2.5.0", steps).__aenter__)
    others = await support(harness) | await coding(harness)

    try:
        yield {
            "inbox": "#/inbox",
            "request": f"#/inbox/{request.id}",
            "diff": f"#/inbox/{edit.id}",
            "plan-request": f"#/inbox/{proposed.id}",
            "plan": f"#/runs/{plan.run.id}",
            "undone-run": f"#/runs/{undone.id}",
            "runs": "#/runs",
            "run": f"#/runs/{verified.id}",
            "failed-run": f"#/runs/{failed.id}",
            "bundles": "#/bundles",
            "bundle": f"#/bundles/{verified.evidence_bundle_id}",
            "contract": f"#/contracts/{failed.harness_contract_id}",
            "ledger": "#/ledger",
            "entry": f"#/ledger/{grant.id}",
            "sessions": "#/sessions",
            "open-session": "#/sessions/release-42",
            **others,
            "controls": "#/controls",
            "overview": "#/overview",
            "not-found": "#/runs/pev_none",
        }
    finally:
        waiting.cancel()
        await asyncio.wait([waiting])
