"""The migration that adds a run's columns fills them as a commit does."""

import asyncio
import re
from pathlib import Path

import pytest

import pev
from pev.evidence.store.tables import RUN_FLAGS
from pev.verifiers import file_exists
from tests.support import ROOT, park, sql

COLUMNS = ("actor_id", *RUN_FLAGS)


async def make_runs(harness):
    save = harness.tool(lambda path: "saved", name="save", verify=[file_exists("{path}")])
    deploy = harness.tool(lambda: "done", name="deploy", risk="high")

    @harness.tool(timeout=0.01)
    async def hang(n):
        await asyncio.Event().wait()

    with pev.context(actor_id="a\0b"):
        await save.aio(".")
    for path in ("never", "late"):
        with pytest.raises(pev.VerificationFailed) as failed:
            await save.aio(path)
    Path("late").touch()
    await harness.verify(failed.value.run.id)
    for n in range(2):
        with pytest.raises(pev.Escalated) as escalated:
            await hang(n)
    await harness.resolve(escalated.value.run.id, "failed")
    async with harness.plan("Save", [pev.step(save, ".")]):
        with pev.context(actor_id="stepper"):
            await save.aio(".")
    await park(deploy.aio)


async def test_old_runs_get_the_columns_that_new_ones_have(harness, request):
    await make_runs(harness)
    select = f"SELECT {', '.join(COLUMNS)} FROM runs ORDER BY id"
    written = sql(select)
    assert [sum(map(bool, column)) for column in zip(*written, strict=True)] == [2, 1, 1, 4, 3]

    store = request.config.getoption("--store")
    script = (ROOT / f"evidence/store/{store}/migrations/0002_1_run_columns.sql").read_text()
    sql(f"UPDATE runs SET {', '.join(f'{name} = NULL' for name in COLUMNS)}")
    sql(re.search(r"^UPDATE runs.*?;$", script, re.MULTILINE | re.DOTALL)[0])
    assert sql(select) == written
