"""Runs each benchmark in a process of its own."""

import subprocess
import sys

for name in ("throughput", "large_file"):
    subprocess.run([sys.executable, "-m", f"{__package__}.{name}"], check=True)
    print(flush=True)
