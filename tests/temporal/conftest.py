import socket
import subprocess
import time
import uuid
from contextlib import AsyncExitStack

import pytest

from tests.support import require_module, require_program


class NeedsTheSdk(pytest.Module):
    """The test modules import it, so it is required before they are."""

    def collect(self):
        require_module("temporalio")
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return NeedsTheSdk.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    """Of a development server that keeps its state in memory."""
    program = require_program("temporal")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("temporal") / "server.log"
    options = ["--headless", "--ip", "127.0.0.1", "--port", str(port)]
    options += ["--disable-config-env", "--disable-config-file"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [program, "server", "start-dev", *options], stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 90
        while f":{port}" not in log.read_text():  # it prints its address once it is ready
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield f"127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
async def temporal(address, harness):
    """Workers and workflows on a task queue of this test's own."""
    from temporalio.client import Client

    from tests.temporal.support import Temporal

    async with AsyncExitStack() as stack:
        yield Temporal(await Client.connect(address), uuid.uuid4().hex, harness, stack)
