import pytest

from tests.adapters import drivers
from tests.adapters.shop import TOOLS
from tests.support import require_module


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")


@pytest.fixture
def load_driver(_no_telemetry):
    def load(name):
        require_module(drivers.WAYS[name][0])
        return drivers.load(name)

    return load


@pytest.fixture(params=drivers.DRIVERS)
def driver(request, load_driver):
    return load_driver(request.param)


@pytest.fixture
async def harness(open_harness):
    return await open_harness(tools=TOOLS)


@pytest.fixture
def sdk(load_driver):
    load_driver("openai")
    import agents

    return agents
