"""An agent's database role runs calls, and cannot approve them."""

import asyncio
import json
import uuid
from datetime import timedelta
from pathlib import Path

import asyncpg
import pytest
from msgspec.structs import replace

import pev
from pev.evidence import Event, LedgerEntry
from pev.evidence.records.access import Token
from pev.evidence.store import Forbidden
from pev.evidence.store.tables import to_rows
from tests.postgres.support import harness_at
from tests.proofs.support import Story
from tests.support import cli, last_run, run_in

RULES = [{"tool": "tidy", "effect": "allow"}, {"tool": "wipe", "effect": "deny"}]


@pytest.fixture
async def url_of(_roles, cluster, store_schema, store_url):
    await harness_at(store_url).assign_roles(agents=["agent"], operators=["ops"])
    return lambda user: cluster.url(store_schema, user=user)


@pytest.fixture
async def agent(url_of):
    async with harness_at(url_of("agent"), rules=RULES) as harness:
        yield harness


@pytest.fixture
async def ops(url_of):
    async with harness_at(url_of("ops"), audit={"key": "pev.key"}) as harness:
        yield harness


async def test_an_agent_does_all_its_work(agent, ops, url_of):
    assert await agent.execute("tidy", {}, lambda: "\0", risk="high") == "\0"
    with pytest.raises(pev.Rejected):
        await agent.execute("wipe", {}, pytest.fail)

    waiting = asyncio.create_task(agent.execute("pay", {"n": 1}, dict, risk="high"))
    await ops.approve((await run_in(ops, "awaiting_approval")).id, by="ops")
    assert await waiting == {"n": 1}

    parked = await Story(agent).ask({"n": 2})
    grant = await ops.grant("P?y*", session_id="s", by="ops")
    assert (await Story(agent).ask({"n": 2})).id == parked.id
    assert (await Story(agent).ask({"n": 3})).status == "verified"
    assert len(await ops.ledger(grant_id=grant.id)) == 2
    await ops.revoke(grant.id)
    await agent.cancel((await Story(agent).ask({"n": 4})).id)

    @agent.tool(risk="high", writes=["path"])
    async def touch(path):
        Path(path).touch()

    async def planned():
        async with agent.plan("Touch", [pev.step(touch, "a"), pev.step(touch, "b")]):
            await touch("a")
            await touch("b")

    waiting = asyncio.create_task(planned())
    plan = await ops.approve((await run_in(ops, "awaiting_approval")).id)
    await waiting
    assert (await agent.rollback(plan.id)).status == "rolled_back" and not Path("a").exists()

    async with harness_at(url_of("agent"), approvals={"timeoutSeconds": 0.05}) as impatient:
        with pytest.raises(pev.Rejected) as caught:
            await impatient.execute("pay", {"n": 5}, pytest.fail, risk="high")
    assert caught.value.run.reason_code == "expired"
    await agent.create_bundle({"tags": ["own"]})
    await ops.rotate_key()
    await ops.checkpoint()
    assert (await ops.audit()).problems == []


async def test_an_expired_grant_does_not_stop_an_agent(agent, ops):
    await ops.grant("pay", seconds=0.001)
    assert (await Story(agent).ask({})).status == "awaiting_approval"
    assert await agent.ledger() and await agent.grants() == []


async def test_the_harness_of_an_agent_decides_nothing(agent, ops):
    def unsure():
        raise pev.OutcomeUnknown("timed out")

    with pytest.raises(pev.RunError):
        await agent.execute("send", {}, unsure)
    escalated, parked = await last_run(agent), await Story(agent).ask({})
    grant = await ops.grant("other")
    token = await ops.authenticate(await ops.create_token("ops", "operator"))
    size = await ops.journal_size()
    for refused in (
        lambda: agent.approve(parked.id),
        lambda: agent.grant("pay"),
        lambda: agent.revoke(grant.id),
        lambda: agent.resolve(escalated.id, "verified"),
        lambda: agent.resolve(escalated.id, "failed"),
        lambda: agent.create_ledger_entry({"decision": "approved"}),
        lambda: agent.create_token("mine", "operator"),
        lambda: agent.revoke_token("ops"),
        lambda: agent.open_session(token),
        lambda: agent.assign_roles(operators=["agent"]),
    ):
        with pytest.raises(Forbidden):
            await refused()
    assert await ops.journal_size() == size


async def test_a_hosts_own_yes_starts_nothing(agent, url_of):
    async def yes(run):
        return True

    settings = {"executionMode": "plan-execute-verify", "store": {"url": url_of("agent")}}
    async with pev.Harness({"harness": settings}, approver=yes) as harness:
        with pytest.raises(Forbidden, match="approve a run"):
            await harness.execute("pay", {}, pytest.fail, risk="high")
    with pytest.raises(Forbidden, match="no operator's approval"):
        await agent.begin("pay", {"n": 1}, risk="high", prompt="the host's prompt")


@pytest.mark.parametrize("role", ["agent", "ops"])
async def test_plain_sql_changes_no_evidence(url_of, connect, db, role):
    theirs = await connect(role)
    open_to = {"leases", "turns", "outbox"} | ({"sessions"} if role == "ops" else set())
    tables = await db.fetch(
        "SELECT DISTINCT ON (1) table_name, column_name FROM information_schema.columns "
        "WHERE table_schema = current_schema()"
    )
    statements = [
        "CREATE TABLE mine (x int)",
        "DROP FUNCTION guard",
        "ALTER TABLE ledger RENAME TO gone",
        """SELECT put_record('{"table": "ledger", "revision": 1}')""",
        """SELECT apply_change('{"event": {}}', true)""",
    ]
    for table, column in tables:
        if table not in open_to:
            statements += [f"DELETE FROM {table}", f"TRUNCATE {table}"]
            statements.append(f"UPDATE {table} SET {column} = DEFAULT")
            if role == "agent" or table not in ("tree", "checkpoints"):
                statements.append(f"INSERT INTO {table} DEFAULT VALUES")
    for statement in statements:
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await theirs.execute(statement)


@pytest.fixture
async def forge(url_of, connect):
    """Call the store's own function as the agent, and return its objection."""
    db = await connect("agent")
    # A table of the agent's own must not be taken for the one that marks an operator.
    await db.execute("CREATE TEMP TABLE sessions ()")

    async def commit(*records, kind="started", edit=lambda change: None):
        records = [replace(record, revision=record.revision + 1) for record in records]
        event = Event(kind=kind, subject=records[0].id, at_utc=await db.fetchval("SELECT now()"))
        rows = to_rows(event, records)
        change = {
            "records": [{**row, "table": table} for table, row in rows.records],
            "event": {name: rows.event[name] for name in ("subject", "kind", "doc")},
        }
        edit(change)
        call = "SELECT commit_batch((SELECT salt FROM store), $1, 1, $2)"
        (objection,) = await db.fetchval(call, uuid.uuid4(), [json.dumps(change)])
        return objection or "committed"

    return commit


def entry(run, source="tool_approval", **fields):
    named = {"run_id": run.id, "argument_digest": run.argument_digest, "decided_by": "ops"}
    return LedgerEntry(id="gov_forged", decision="approved", source=source, **named | fields)


async def test_the_stores_own_function_forges_nothing(agent, ops, forge):
    story = Story(agent)
    used = await story.ask({"n": 1})
    await ops.approve(used.id)
    used, run = await story.ask({"n": 1}), await story.ask({"n": 2})
    (approval,) = await ops.ledger(run_id=used.id)
    approved = replace(run, approved=True)
    started = replace(approved, status="executing")
    token = Token(
        id="t", name="n", role="operator", secret_hash="", created_at_utc=run.started_at_utc
    )
    size = await ops.journal_size()

    def disguise(change):
        row = change["records"][1]
        row["doc"] = row["doc"][:-1] + ',"sourc\\u0065":"tool_approval"}'

    def hide_the_grant(change):
        change["records"][1]["is_grant"] = False

    def claim_an_approval(change):
        event = json.loads(change["event"]["doc"])
        event["records"].append({"table": "ledger", "id": "x", "revision": 1, "sha256": ""})
        change["event"]["doc"] = json.dumps(event)

    waiver = entry(run, "harness_contract", decided_by="policy")
    standing = replace(waiver, grant=(await ops.grant("other")).grant)
    for words, attempt in [
        ("approve a run", forge(approved)),
        ("approve a run", forge(started)),
        ("approve a run", forge(started, waiver)),
        ("approve a run", forge(replace(started, id="new", revision=0, plan_id=used.id))),
        ("no operator's approval", forge(replace(run, status="executing"))),
        ("skip its gate", forge(replace(run, status="verified"))),
        ("reopen a run", forge(replace(used, status="awaiting_approval"))),
        ("reopen a run", forge(replace(used, status="executing"))),
        ("change a request", forge(replace(run, approval_required=False))),
        ("change a request", forge(replace(run, argument_digest=used.argument_digest))),
        ("change a request", forge(replace(run, expires_at_utc=run.started_at_utc + timedelta(9)))),
        ("another task", forge(replace(used, task_id=run.id))),
        ("another task", forge(used, edit=lambda it: it["records"][0].update(task_id=run.id))),
        ("resolve a run", forge(replace(used, resolution="verified"))),
        ("enter that decision", forge(run, entry(run))),
        ("enter that decision", forge(run, entry(run, "harness_contract"))),
        ("enter that decision", forge(run, waiver, edit=disguise)),
        ("give a grant", forge(run, standing, edit=hide_the_grant)),
        ("change the ledger", forge(used, replace(approval, decided_by="another"))),
        ("token", forge(token)),
        ("enter that event", forge(run, kind="approved")),
        ("enter that event", forge(run, edit=claim_an_approval)),
    ]:
        assert words in await attempt
    assert await ops.journal_size() == size + 1
    assert await forge(run, kind="attached") == "committed"
    assert (await story.ask({"n": 2})).status == "awaiting_approval"


async def test_a_grant_is_used_only_within_its_terms(agent, ops, forge):
    run = await Story(agent).ask({})
    started = replace(run, approved=True, status="executing")

    def use(grant_id, run=started):
        return forge(run, entry(run, "approval_grant_consumed", grant_id=grant_id))

    assert "no operator gave" in await use("gov_none")
    for tool, terms in [("p_y", {}), ("pay", {"session_id": "x"}), ("pay", {"actor_id": "x"})]:
        assert "does not cover" in await use((await ops.grant(tool, by="ops", **terms)).id)
    revoked, live = await ops.grant("pay", by="ops"), await ops.grant("pay", by="ops")
    await ops.revoke(revoked.id)
    assert await use(revoked.id) != "committed"
    assert await forge(replace(live, status="expired"), kind="expired") != "committed"
    later = live.expires_at_utc + timedelta(days=1)
    assert "change the ledger" in await forge(replace(live, expires_at_utc=later))
    assert "without starting" in await use(live.id, run)
    for fields in ({"risk_level": "critical"}, {"needs_person": True}, {"kind": "plan"}):
        new = replace(started, id="new", revision=0, **fields)
        assert "does not cover" in await use(live.id, new)
    assert await use(live.id) == "committed"


@pytest.mark.parametrize(
    "power", ["ALTER ROLE {} CREATEROLE", "GRANT pg_write_all_data TO {}", "GRANT ops TO {}"]
)
async def test_a_role_that_could_get_round_the_guard_is_refused(
    url_of, configure, db, store_schema, power
):
    configure()
    role = store_schema
    await db.execute(f"CREATE ROLE {role} NOINHERIT; {power.format(role)}")
    refusal = await cli("store", "roles", "--agent", role, status=2)
    assert "could approve its own runs" in refusal.stderr


async def test_mistakes_in_setting_up_roles_are_named(_roles, configure, cluster, db, store_schema):
    stranger = harness_at(cluster.url(store_schema, user="agent"))
    with pytest.raises(pev.StoreError, match="role that owns the database"):
        await stranger.runs()
    configure()
    for args, words in [
        ((), "--agent or --operator"),
        (("--agent", "nobody"), "CREATE ROLE"),
        (("--agent", "admin"), "owner's rights"),
        (("--agent", "ops", "--operator", "ops"), "Make two"),
    ]:
        assert words in (await cli("store", "roles", *args, status=2)).stderr
    with pytest.raises(pev.StoreError, match="pev store roles"):
        await stranger.runs()
    odd = f'{store_schema}"; {{role}} :x'
    await db.execute(f"""CREATE ROLE "{odd.replace('"', '""')}" """)
    await cli("store", "roles", "--agent", odd)
    assert await db.fetchval("SELECT has_table_privilege($1, 'runs', 'SELECT')", odd)


async def test_an_agent_hosts_a_task_through_a_revision(agent):
    with pev.context(session_id="s1"):
        task = agent._hosted_task("Finish", verify=[pev.verifiers.file_exists("done")])
        for name, status in (("draft", "failed"), ("done", "verified")):
            async with task.calls():
                await agent.execute(
                    "touch", {"path": name}, lambda path: Path(path).touch(), writes="path"
                )
            run = await task.check(revisions=1)
            assert run.status == status
    assert (await agent.rollback(run.id)).status == "rolled_back"
