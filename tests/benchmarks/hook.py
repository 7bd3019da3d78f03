"""What one event costs, against importing only the four packages that any run needs.

The subjects take turns, since the machine's speed drifts.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLOOR = [sys.executable, "-c", "import anyio, aiosqlite, msgspec, statemachine"]
HOOK = [sys.executable, "-P", "-m", "pev", "hook", "claude-code"]


def event(name, id, tool, **tool_input):
    fields = {"session_id": "s1", "cwd": ".", "tool_name": tool, "tool_input": tool_input}
    return json.dumps({**fields, "hook_event_name": name, "tool_use_id": id})


def subjects(n):
    write = {"file_path": f"{n}.txt", "content": ""}
    yield "imports only", FLOOR, ""
    yield "and using anyio", [*FLOOR[:-1], f"{FLOOR[-1]}; anyio.run(anyio.sleep, 0)"], ""
    yield "import pev", [sys.executable, "-c", "import pev"], ""
    yield "PreToolUse, Write", HOOK, event("PreToolUse", f"w{n}", "Write", **write)
    Path(write["file_path"]).touch()
    yield "PostToolUse, Write", HOOK, event("PostToolUse", f"w{n}", "Write", **write)
    yield "PreToolUse, Bash", HOOK, event("PreToolUse", f"b{n}", "Bash", command="git status")


def main(rounds=20):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("pev.json").write_text('{"harness": {"executionMode": "plan-execute-verify"}}')
        # An installed package has its bytecode, which the first, uncounted round writes.
        env = {**os.environ, "HOME": folder, "PYTHONPYCACHEPREFIX": os.path.abspath("bytecode")}
        env |= {"PYTHONDONTWRITEBYTECODE": "", "PEV_CONFIG": "pev.json"}
        for n in range(rounds + 1):
            for name, command, stdin in subjects(n):
                start = time.perf_counter()
                subprocess.run(command, input=stdin, text=True, env=env, check=True)
                seconds.setdefault(name, []).append(time.perf_counter() - start)
    print(f"The Claude Code hook, a process for each event: medians of {rounds} rounds\n")
    floor = seconds["imports only"][1:]
    for name, (_, *times) in seconds.items():
        ratio = statistics.median(mine / its for mine, its in zip(times, floor, strict=True))
        print(f"{name:20} {statistics.median(times) * 1000:5.0f} ms {ratio:5.2f}x")


if __name__ == "__main__":
    main()
