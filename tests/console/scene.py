"""Fills a store with real runs of every kind, for screenshots and for scans of every page."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pev
from tests.server.support import park
from tests.support import last_run, until

MIGRATION = """\
ALTER TABLE orders ADD COLUMN refunded_at timestamptz;
UPDATE orders SET refunded_at = updated_at WHERE status = 'refunded';
DROP TABLE legacy_refunds;"""
CONFIG = "port = 8080\nworkers = 4\n"


@asynccontextmanager
async def scene(harness):
    """Gives the address of each page of the console by name. One call waits meanwhile.

    Its tools write files in the working folder.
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

    @harness.tool(risk="critical", goal="Refund order {order}")
    async def refund(order, payment):
        return "refunded"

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
    payment = {"amount": 129.5, "currency": "EUR", "id": 90071992547409931}
    await park(refund, "A-1042", payment, session_id="ticket-881", actor_id="support-agent")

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
            "grants": "#/grants",
            "overview": "#/overview",
            "not-found": "#/runs/pev_none",
        }
    finally:
        waiting.cancel()
        await asyncio.wait([waiting])
