import pytest

import pev
from tests.server.conftest import connect, operator, url, viewer  # noqa: F401
from tests.workspace.conftest import harness  # noqa: F401


@pytest.fixture(autouse=True)
def _session():
    with pev.context(session_id="s1", actor_id="agent"):
        yield
