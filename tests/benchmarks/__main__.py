"""Runs each benchmark in a process of its own."""

import subprocess
import sys

for name in ("benchmarks.throughput", "benchmarks.large_file", "claude_code.speed"):
    subprocess.run([sys.executable, "-m", f"tests.{name}"], check=True)
    print(flush=True)
