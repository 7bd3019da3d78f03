"""Verified runs a second on PostgreSQL, from several processes, beside DBOS on the same server."""

import asyncio
import itertools
import os
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import pev
from tests.postgres.cluster import find_programs, running

PROCESSES = (1, 2, 4)
CALLERS = 64
ROUNDS = 3
SECONDS = 4.0


@asynccontextmanager
async def pev_subject(url):
    harness = pev.Harness(
        {"harness": {"executionMode": "plan-execute-verify", "store": {"url": url}}}
    )

    @harness.tool
    async def noop(n: str) -> str:
        return n

    async def call(n):
        with pev.context(session_id="bench", actor_id="agent", call_id=n):
            assert await noop(n) == n

    async with harness:
        yield call


@asynccontextmanager
async def dbos_subject(url):
    from dbos import DBOS

    config = {"name": "bench", "system_database_url": url, "log_level": "ERROR"}
    DBOS(config={**config, "executor_id": str(os.getpid())})

    @DBOS.step()
    async def noop(n):
        return n

    @DBOS.workflow()
    async def workflow(n):
        return await noop(n)

    async def call(n):
        assert await workflow(n) == n

    DBOS.launch()
    yield call
    await asyncio.to_thread(DBOS.destroy)


# For each: its code, its database role, and how its database counts the calls that it completed.
VERIFIED = "SELECT count(*) FROM pev.runs WHERE status = 'verified'"
SUBJECTS = {
    "pev": (pev_subject, "admin", VERIFIED),
    "pev, agent's role": (pev_subject, "agent", VERIFIED),
    "DBOS": (
        dbos_subject,
        "admin",
        "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'",
    ),
}


async def work(subject, url, callers):
    """Warm up, say so, wait for the word, and print the calls in the round and in all."""
    numbers = itertools.count()

    async def load(call, seconds):
        end = time.perf_counter() + seconds

        async def caller():
            done = 0
            while time.perf_counter() < end:
                await call(f"{os.getpid()}-{next(numbers)}")
                done += 1
            return done

        return sum(await asyncio.gather(*(caller() for _ in range(callers))))

    async with SUBJECTS[subject][0](url) as call:
        await load(call, 0.5)
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        print(await load(call, SECONDS), next(numbers), flush=True)


def measure(cluster, subject, processes):
    _, role, count = SUBJECTS[subject]
    cluster.psql("DROP DATABASE IF EXISTS bench; CREATE DATABASE bench; CHECKPOINT")
    url = cluster.url(database="bench")
    if role == "agent":
        asyncio.run(pev.Harness({"harness": {"store": {"url": url}}}).assign_roles(agents=[role]))
    own_url = cluster.url(database="bench", user=role)
    command = [sys.executable, "-m", __spec__.name, subject, own_url, str(CALLERS // processes)]
    workers = []
    try:
        for _ in range(processes):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            workers.append(subprocess.Popen(command, **pipes))
            assert workers[-1].stdout.readline() == "ready\n"
        started = time.perf_counter()
        for worker in workers:
            worker.stdin.close()
        counts = [[int(n) for n in worker.stdout.readline().split()] for worker in workers]
        elapsed = time.perf_counter() - started
        assert [worker.wait() for worker in workers] == [0] * processes
    finally:
        for worker in workers:
            worker.kill()
    assert int(cluster.psql(count, url)) == sum(total for _, total in counts)
    return sum(done for done, _ in counts) / elapsed


def main():
    if find_programs() is None:
        sys.exit("PostgreSQL's server is not installed.")
    rates = {(subject, processes): [] for subject in SUBJECTS for processes in PROCESSES}
    # It is in the temporary folder. If that is in memory, set TMPDIR to a folder on a disk.
    with running(durable=True) as cluster:
        cluster.psql(f"CREATE ROLE agent LOGIN PASSWORD '{cluster.password}'")
        version = cluster.psql("SHOW server_version").split()[0]
        for _, processes, subject in itertools.product(range(ROUNDS), PROCESSES, SUBJECTS):
            rates[subject, processes].append(measure(cluster, subject, processes))

    print(
        f"Durable calls a second on PostgreSQL {version}, from {CALLERS} callers in all: "
        f"median (range) of {ROUNDS} rounds of {SECONDS:g} s\n"
    )
    print(f"{'processes':<26}" + "".join(f"{n:>22}" for n in PROCESSES))
    median = {key: statistics.median(found) for key, found in rates.items()}
    for subject in SUBJECTS:
        cells = (
            f"{median[key]:,.0f} ({min(rates[key]):,.0f}-{max(rates[key]):,.0f})"
            for key in itertools.product([subject], PROCESSES)
        )
        print(f"{subject:<26}" + "".join(f"{cell:>22}" for cell in cells))
    for subject in [name for name in SUBJECTS if name != "DBOS"]:
        ratios = (median[subject, n] / median["DBOS", n] for n in PROCESSES)
        print(f"{subject + ' / DBOS':<26}" + "".join(f"{ratio:>21.2f}x" for ratio in ratios))
    print(f"\nThe server and the processes share {os.cpu_count()} cores.")
    print("DBOS only checkpoints. pev also writes a contract and a bundle, and verifies.")


if __name__ == "__main__":
    if len(sys.argv) == 4:
        asyncio.run(work(sys.argv[1], sys.argv[2], int(sys.argv[3])))
    else:
        main()
