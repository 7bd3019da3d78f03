"""Runs the benchmarks that are named, or all of them, each in a process of its own."""

import subprocess
import sys

ALL = (
    "throughput",
    "sync",
    "shares",
    "overhead",
    "budgets",
    "tasks",
    "waiting",
    "observing",
    "hook",
    "sandbox",
    "sealing",
    "large_file",
    "workspace",
    "postgres",
    "growth",
    "reports",
    "prompts",
    "console",
)

for name in sys.argv[1:] or ALL:
    if name not in ALL:
        sys.exit(f"There is no benchmark {name}. Choose from: {', '.join(ALL)}.")
    subprocess.run([sys.executable, "-m", f"{__package__}.{name}"], check=True)
    print(flush=True)
