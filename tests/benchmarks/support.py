"""What the benchmarks share. Those that measure memory need Linux."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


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


def apart(function, *args):
    """The result of an async function of a benchmark, called in a new process."""
    module = sys.modules[function.__module__].__spec__.name
    source = (
        f"import asyncio, json, sys; from {module} import {function.__name__} as function\n"
        "print(json.dumps(asyncio.run(function(*json.loads(sys.argv[1])))))"
    )
    command = [sys.executable, "-c", source, json.dumps(args, default=str)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])
