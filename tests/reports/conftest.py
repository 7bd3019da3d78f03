import pytest

import pev
from tests.server.conftest import connect, operator, url, viewer  # noqa: F401
from tests.undo.tools import put
from tests.workspace.tools import SETTINGS, approve


@pytest.fixture
async def harness(open_harness):
    put("w/a.txt", "one\n")
    put("w/src/b.txt", "two\n")
    return await open_harness(approve, **SETTINGS)


@pytest.fixture(autouse=True)
def _session():
    with pev.context(session_id="s1", actor_id="agent"):
        yield
