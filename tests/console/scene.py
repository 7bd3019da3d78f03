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


@asynccontextmanager
async def scene(harness, folder):
    """Gives the address of each page of the console by name. One call waits meanwhile."""

    async def file_holds_the_text(call):
        path = Path(folder, call.args["path"])
        return path.exists() and path.read_text() == call.args["text"]

    async def schema_is_current(call):
        return Path(folder, "schema.sql").read_text() == call.args["sql"]

    @harness.tool(
        goal="Write {path}",
        success_criteria=["{path} holds the new text"],
        verify=[file_holds_the_text],
    )
    async def write_file(path, text):
        if "/" not in path:
            Path(folder, path).write_text(text)
        return f"Wrote {path}"

    @harness.tool(risk="high", goal="Migrate the {database} database", verify=[schema_is_current])
    async def run_migration(database, sql):
        Path(folder, "schema.sql").write_text(sql)
        return {"statements": sql.count(";")}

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
        waiting = asyncio.create_task(run_migration("production", MIGRATION))
        [request] = await until(lambda: harness.runs(status="awaiting_approval"))
        await park(restart, "api")
    payment = {"amount": 129.5, "currency": "EUR", "id": 90071992547409931}
    await park(refund, "A-1042", payment, session_id="ticket-881", actor_id="support-agent")

    try:
        yield {
            "inbox": "#/inbox",
            "request": f"#/inbox/{request.id}",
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
