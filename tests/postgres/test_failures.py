"""Four workers and two admin servers on one database, while workers die and the server crashes."""

import asyncio
import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from pev.cli.running import every
from tests.postgres.cluster import running
from tests.postgres.support import harness_at
from tests.server.support import RUNS, Client
from tests.support import cli, until

WORKER = Path(__file__).with_name("worker.py")
LEASE = {"leaseSeconds": 2}


@pytest.fixture
def store_settings():
    return {}


@pytest.fixture
def own_cluster(postgres_installed):
    with running() as cluster:
        for name in ("agent", "ops"):
            cluster.psql(f"CREATE ROLE {name} LOGIN PASSWORD '{cluster.password}'")
        yield cluster


@pytest.fixture
def start(own_cluster):
    with ExitStack() as stack:

        def start_one(role, *args):
            env = {**os.environ, "PEV_STORE": own_cluster.url(user=role)}
            command = [sys.executable, *args]
            process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_one


def want(calls):
    Path("draft").write_text(str(calls))
    Path("draft").replace("wanted")


def effects():
    return Counter(map(int, Path("effects").read_text().split()))


async def operate(url, token, acknowledged):
    """Decide whatever waits. The other operator does too, and may mean the opposite."""
    async with Client(url, token) as client:
        while True:
            await asyncio.sleep(0.05)
            async with client.open("GET", RUNS, params={"status": "awaiting_approval"}) as reply:
                runs = (await reply.json()).get("items", [])
            for run in (run for run in runs if not run["approved"]):
                verb = "reject" if hash((url, run["id"])) % 4 == 0 else "approve"
                async with client.open("POST", f"{RUNS}/{run['id']}/{verb}") as reply:
                    assert reply.status in (200, 409, 503), await reply.text()
                    if reply.status == 200:
                        acknowledged.append((run["id"], verb))


async def test_no_effect_is_repeated_and_no_decision_lost(
    own_cluster, start, configure, monkeypatch
):
    monkeypatch.setenv("PEV_STORE", own_cluster.url(user="ops"))
    configure(store={"url": "env:PEV_STORE", **LEASE}, audit={"key": "pev.key"})
    async with harness_at(own_cluster.url(), audit={"key": "pev.key"}) as owner:
        await owner.assign_roles(agents=["agent"], operators=["ops"])
        await owner.rotate_key()
        token = await owner.create_token("ops", "operator")
        Path("effects").touch()
        want(0)
        servers = [start("ops", "-m", "pev", "serve", "--port", "0") for _ in range(2)]
        workers = [start("agent", WORKER) for _ in range(4)]
        urls = [(await asyncio.to_thread(s.stdout.readline)).split()[-1] for s in servers]
        acknowledged = []

        async def progress():
            """Keep the workers supplied until some more effects have happened."""
            goal = len(effects()) + 20
            await until(lambda: want(max(effects(), default=0) + 60) or len(effects()) >= goal, 90)

        async def kill(index):
            trap = Path(f"trap-{workers[index].pid}")
            trap.touch()
            await until(lambda: want(max(effects()) + 60) or not trap.exists(), 90)
            workers[index].kill()
            workers[index].wait()
            workers[index] = start("agent", WORKER)

        async with asyncio.TaskGroup() as tasks:
            operators = [tasks.create_task(operate(url, token, acknowledged)) for url in urls]
            await progress()
            await kill(0)
            await progress()
            saved = await owner.checkpoint()
            for worker in workers:  # one that found the database away would rightly not start
                assert await asyncio.to_thread(worker.stdout.readline) == "open\n"
            await asyncio.to_thread(own_cluster.stop)
            await asyncio.to_thread(own_cluster.start)
            await progress()
            await kill(1)
            await progress()
            Path("stop").touch()
            await until(lambda: all(worker.poll() is not None for worker in workers), 90)
            for operator in operators:
                operator.cancel()

        assert [worker.returncode for worker in workers] == [0] * 4
        assert [server.poll() for server in servers] == [None] * 2
        runs = {run.id: run async for run in every(owner.runs)}
        ledger = [entry async for entry in every(owner.ledger)]

    happened = effects()
    assert set(happened.values()) == {1}
    calls = sorted(run.arguments["n"] for run in runs.values())
    assert calls == list(range(int(Path("wanted").read_text())))
    ends = Counter(run.status for run in runs.values())
    assert set(ends) <= {"verified", "rejected", "escalated"} and ends["escalated"] >= 2
    for run in runs.values():
        if run.status != "escalated":
            assert (run.arguments["n"] in happened) == (run.status == "verified")
    decided = {(e.run_id, e.decision) for e in ledger if e.source == "tool_approval"}
    assert acknowledged and len(decided) == len(dict(decided))
    for id, verb in acknowledged:
        assert (id, "approved" if verb == "approve" else "rejected") in decided
        assert (runs[id].status == "rejected") == (verb == "reject")
    Path("saved").write_text(saved)
    await cli("audit", "check", "--checkpoint", "saved")
