import pytest

from tests.tasks import project


@pytest.fixture
async def harness(open_harness):
    project.make()
    return await open_harness(lambda request: True, **project.SETTINGS)


@pytest.fixture
def write(harness):
    return lambda path, text="new": harness.execute(
        "write_file", {"path": f"w/{path}", "text": text}, project.write_file
    )


@pytest.fixture
def sh(harness):
    return lambda command: harness.execute("bash", {"command": command}, project.bash)
