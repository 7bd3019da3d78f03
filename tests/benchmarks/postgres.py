"""Verified runs a second on PostgreSQL, from several processes, beside DBOS on the same server."""

import asyncio
import itertools
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager

import pev
from tests.benchmarks.subjects import dbos_at
from tests.postgres.cluster import find_programs, running

PROCESSES = (1, 2, 4)
CALLERS = 64
ROUNDS = 5
SECONDS = 2.0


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


def dbos_subject(url):
    return dbos_at(url, executor_id=str(os.getpid()))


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
    """Warm up, then do a round for each line of input. Prints each one's count of calls."""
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
        print(await load(call, 0.3), flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            print(await load(call, SECONDS), flush=True)


@contextmanager
def team(cluster, subject, processes):
    """Start the subject's processes on a new database. Gives a function that times one round."""
    _, role, count = SUBJECTS[subject]
    database = f"bench_{list(SUBJECTS).index(subject)}_{processes}"
    cluster.psql(f"CREATE DATABASE {database}")
    url = cluster.url(database=database)
    if role == "agent":
        asyncio.run(pev.Harness({"harness": {"store": {"url": url}}}).assign_roles(agents=[role]))
    own_url = cluster.url(database=database, user=role)
    command = [sys.executable, "-m", __spec__.name, subject, own_url, str(CALLERS // processes)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers, counts = [], []

    def collect(some):
        counts.append(sum(int(worker.stdout.readline()) for worker in some))
        return counts[-1]

    def one_round():
        started = time.perf_counter()
        for worker in workers:
            print(file=worker.stdin, flush=True)
        return collect(workers) / (time.perf_counter() - started)

    try:
        workers.append(subprocess.Popen(command, **pipes))
        collect(workers)  # it makes the tables
        workers += [subprocess.Popen(command, **pipes) for _ in range(processes - 1)]
        collect(workers[1:])
        yield one_round
        for worker in workers:
            worker.stdin.close()
        assert [worker.wait() for worker in workers] == [0] * processes
        assert int(cluster.psql(count, url)) == sum(counts)
    finally:
        for worker in workers:
            worker.kill()


def main():
    if find_programs() is None:
        print("The PostgreSQL benchmark was skipped: its server is not installed.")
        return
    rates = {(subject, processes): [] for subject in SUBJECTS for processes in PROCESSES}
    # It is in the temporary folder. If that is in memory, set TMPDIR to a folder on a disk.
    with running(durable=True) as cluster:
        cluster.psql(f"CREATE ROLE agent LOGIN PASSWORD '{cluster.password}'")
        version = cluster.psql("SHOW server_version").split()[0]
        for processes in PROCESSES:
            with ExitStack() as stack:
                teams = {s: stack.enter_context(team(cluster, s, processes)) for s in SUBJECTS}
                for _, subject in itertools.product(range(ROUNDS), SUBJECTS):
                    rates[subject, processes].append(teams[subject]())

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
