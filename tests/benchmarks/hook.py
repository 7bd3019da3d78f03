"""What one event of the Claude Code hook costs, against an earlier commit.

    python -m tests.benchmarks.hook [COMMIT]

The two take turns, since the machine's speed drifts, and the figures are processor time.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.support import RELEASE, ROOT, check_out

# With a rule on every tool, so that a Read has to be judged. Without the trigger `shell`, so
# that a line which only reads opens no run.
SETTINGS = {
    "executionMode": "plan-execute-verify",
    "planExecuteVerify": {"contractRequiredFor": ["high_risk_tools", "write_tools"]},
    "rules": [{"args": {"file_path": "*.env"}, "effect": "deny"}],
}


def event(name, id, tool, **tool_input):
    fields = {"session_id": "s1", "cwd": ".", "tool_name": tool, "tool_input": tool_input}
    return json.dumps({**fields, "hook_event_name": name, "tool_use_id": id})


def events(n):
    for name in ("PreToolUse", "PostToolUse"):
        yield f"no run: {name}, Read", event(name, f"r{n}", "Read", file_path="a.txt")
        yield f"no run: {name}, Bash", event(name, f"b{n}", "Bash", command="git status | head")
        yield f"a run: {name}, Write", event(name, f"w{n}", "Write", file_path=f"{n}", content="")
    yield "no run: Notification", json.dumps({"hook_event_name": "Notification"})


def processor_seconds(source, folder, stdin):
    config = str(folder / "pev.json")
    command = [sys.executable, "-P", "-m", "pev", "hook", "claude-code", "--config", config]
    # An installed package has its bytecode, which the first, uncounted round writes.
    env = {**os.environ, "HOME": str(folder), "PYTHONPATH": str(source)}
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    answer = subprocess.check_output(command, input=stdin, text=True, env=env, cwd=folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert not answer, answer
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(commit=RELEASE, rounds=20):
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        sources = {check_out(commit, Path(scratch, "source")): "then", ROOT: "now"}
        for side in sources.values():
            Path(scratch, side).mkdir()
            Path(scratch, side, "pev.json").write_text(json.dumps({"harness": SETTINGS}))
        for n in range(int(rounds) + 1):
            for name, stdin in events(n):
                pair = []
                for source, side in sources.items():
                    if "PostToolUse" in name:
                        Path(scratch, side, str(n)).touch()
                    pair.append(processor_seconds(source, Path(scratch, side), stdin))
                seconds.setdefault(name, []).append(pair)
    print(f"The Claude Code hook: processor time of one event, medians of {rounds} rounds\n")
    print(f"{'':28} {commit:>8} {'now':>8}  ratio")
    for name, (_, *pairs) in sorted(seconds.items()):
        then, now = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
        ratio = statistics.median(new / old for old, new in pairs)
        print(f"{name:28} {then:5.0f} ms {now:5.0f} ms  {ratio:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
