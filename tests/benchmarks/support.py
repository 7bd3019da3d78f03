"""What the benchmarks share. Those that measure memory need Linux."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "a44693e"


def example_settings(folder, **more):
    """The specification's example: every trigger on, bundles on, verification on."""
    return {
        "harness": {
            "executionMode": "plan-execute-verify",
            "planExecuteVerify": {"enabled": True},
            "store": {"url": str(Path(folder) / "pev.db")},
            **more,
        }
    }


@contextmanager
def scratch():
    # Beside the project, since the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        yield Path(folder).absolute()


def kilobytes(field):
    """`VmRSS` is this process's memory now, and `VmHWM` its peak."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def check_out(commit, folder):
    """Put the package as it was at a commit in a new folder."""
    folder.mkdir()
    parts = ["pev", "evidence", "verifiers", "server"]
    archive = subprocess.check_output(["git", "archive", commit, *parts], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder


def apart(function, *args, package=ROOT):
    """The result of an async function of a benchmark, called in a new process.

    That process imports `pev` from the folder `package`.
    """
    module = sys.modules[function.__module__].__spec__.name
    source = (
        f"import asyncio, json, sys; from {module} import {function.__name__} as function\n"
        "print(json.dumps(asyncio.run(function(*json.loads(sys.argv[1])))))"
    )
    command = [sys.executable, "-P", "-c", source, json.dumps(args, default=str)]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(package), str(ROOT)])}
    return json.loads(subprocess.check_output(command, env=env).splitlines()[-1])
