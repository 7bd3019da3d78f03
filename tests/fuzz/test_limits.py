"""Each limit refuses or bounds its input within a cap on memory and processor time."""

import json
import os
import subprocess
import sys

import pytest

from pev.evidence import limits
from pev.settings import load
from tests.support import ROOT

CAPPED = """
import resource, sys
caps = {resource.RLIMIT_AS: 1024**3, resource.RLIMIT_CPU: 20, resource.RLIMIT_CORE: 0}
for kind, most in caps.items():
    resource.setrlimit(kind, (most, most))
from tests.fuzz import oversized
getattr(oversized, sys.argv[1])()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")
@pytest.mark.parametrize("kind", ["files", "requests", "calls", "redaction"])
def test_input_far_past_a_limit_is_refused_or_bounded(kind):
    # Each of malloc's arenas, one for a thread, would take 64 MiB of the address space.
    variables = {**os.environ, "PYTHONPATH": str(ROOT), "MALLOC_ARENA_MAX": "1"}
    done = subprocess.run([sys.executable, "-c", CAPPED, kind], env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


async def test_large_but_real_input_is_within_the_limits(harness, tmp_path):
    rules = [{"tool": f"tool_{n}", "args": {"path": "src/*"}, "effect": "ask"} for n in range(2000)]
    (tmp_path / "large.json").write_text(json.dumps({"harness": {"rules": rules}}, indent=4))
    assert len(load("large.json").rules) == 2000
    checks = [{"name": f"tests/test_orders.py::test_{n}", "status": "passed"} for n in range(5000)]
    assert len(json.dumps(checks, indent=2)) < limits.INPUT_BYTES
    assert len((await harness.create_bundle({"checks": checks})).checks) == 5000
