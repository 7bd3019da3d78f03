"""`pev doctor` says whether `pev.tools.shell` can confine commands."""

import json

import pytest

from pev.tools._bubblewrap import why_unusable
from tests.support import require_program, unavailable


async def sandbox_check(cli):
    checks = json.loads((await cli("doctor", "--json")).stdout)["items"]
    return next(check for check in checks if check["id"] == "sandbox")


async def test_with_bubblewrap(cli, configure):
    if problem := why_unusable(require_program("bwrap")):
        unavailable(problem)
    configure()
    assert (await sandbox_check(cli))["status"] == "passed"


@pytest.mark.parametrize(("hidden", "status"), [([], "skipped"), ([".env"], "warning")])
async def test_without_it(cli, configure, monkeypatch, hidden, status):
    configure(sandbox={"hidden": hidden})
    monkeypatch.setenv("PATH", "")
    check = await sandbox_check(cli)
    assert check["status"] == status and "not be confined: bubblewrap" in check["summary"]
