import pytest

from tests.undo.tools import put
from tests.workspace.tools import SETTINGS, approve


@pytest.fixture
async def harness(open_harness):
    put("w/a.txt", "one\n")
    put("w/src/b.txt", "two\n")
    return await open_harness(approve, **SETTINGS)
