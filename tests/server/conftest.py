from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.server.support import Client, serving


@pytest.fixture
async def url(harness):
    async with serving(harness) as address:
        yield address


@pytest.fixture
async def connect(harness, url):
    """Make a client, with a new token of this name and role if they are given."""
    async with AsyncExitStack() as stack:

        async def connect_one(name=None, role=None):
            token = name and await harness.create_token(name, role)
            return await stack.enter_async_context(Client(url, token))

        yield connect_one


@pytest.fixture
async def operator(connect):
    return await connect("ops", "operator")


@pytest.fixture
async def viewer(connect):
    return await connect("audit", "viewer")


@pytest.fixture
async def stranger(connect):
    return await connect()


@pytest.fixture
def deploy(harness):
    """A tool that needs approval. `deploy.calls` lists what it ran with."""

    @harness.tool(risk="high")
    async def deploy(target="staging"):
        calls.append(target)
        return f"deployed {target}"

    deploy.calls = calls = []
    return deploy


@pytest.fixture
def write(harness):
    @harness.tool(writes=["path"])
    async def write(path, text):
        Path(path).write_text(text)

    return write
