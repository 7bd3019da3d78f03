import os
import subprocess
import sys
import textwrap

import pytest

from tests import support

RELEASE = "a44693e"


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    """The project as it was last released."""
    folder = tmp_path_factory.mktemp("release")
    command = [support.require_program("git"), "archive", RELEASE]
    archive = subprocess.run(command, cwd=support.ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture
def spawn_released(released_source):
    """Start Python source as a process that imports the released `pev`. It is killed at the end."""
    started = []

    def start(source, *args):
        command = [sys.executable, "-Pu", "-c", textwrap.dedent(source), *map(str, args)]
        env = {**os.environ, "PYTHONPATH": str(released_source)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=env, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
