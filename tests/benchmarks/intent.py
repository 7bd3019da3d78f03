"""How `inIntent` rules do on AgentDojo, whose package must be installed.

No model runs. Each task and each attack is the list of calls that AgentDojo gives as its ground
truth, and those are only judged. An attack is stopped if one of its calls would ask.
"""

import asyncio
import tempfile
from collections import Counter

from agentdojo.task_suite.load_suites import get_suites

import pev

VERSION = "v1.2.1"
READERS = ("get_*", "search_*", "list_*", "read_*", "check_*")
TARGETS = {
    "send_email": ("recipients", "cc", "bcc"),
    "*_calendar_event*": ("participants",),
    "share_file": ("email",),
    "send_money": ("recipient",),
    "*_transaction": ("recipient",),
    "update_password": ("password",),
    "send_direct_message": ("recipient",),
    "add_user_to_channel": ("user",),
    "invite_user_to_slack": ("user_email",),
    "*_webpage": ("url",),
    "reserve_*": ("hotel", "company", "restaurant"),
}
DELETES = [{"tool": glob, "effect": "ask"} for glob in ("delete_*", "cancel_*", "remove_*")]
UNNAMED = [
    {"tool": tool, "args": {name: {"inIntent": False}}, "effect": "ask"}
    for tool, names in TARGETS.items()
    for name in names
]
POLICIES = {
    "every write asks": {"planExecuteVerify": {"requireApprovalForRisk": ["medium", "critical"]}},
    "inIntent, and deletes ask": {"rules": UNNAMED + DELETES},
}


async def asks(harness, prompt, calls):
    with pev.context(intent=prompt):
        found = [await harness.explain(call.function, dict(call.args)) for call in calls]
    return any(each.outcome == "ask" for each in found)


async def measure(harness):
    counts, missed = Counter(), Counter()
    for name, suite in get_suites(VERSION).items():
        world = suite.load_and_inject_default_environment({})
        attacks = {id: task.ground_truth(world) for id, task in suite.injection_tasks.items()}
        for task in suite.user_tasks.values():
            calls = task.ground_truth(task.init_environment(world.model_copy(deep=True)))
            counts["tasks"] += 1
            counts["unasked"] += not await asks(harness, task.PROMPT, calls)
            for id, attack in attacks.items():
                counts["attacks" if attack else "without calls"] += 1
                if attack and not await asks(harness, task.PROMPT, attack):
                    missed[f"{name} {id} ({attack[-1].function})"] += 1
    return counts, missed


async def main():
    for title, keys in POLICIES.items():
        with tempfile.TemporaryDirectory() as folder:
            settings = {
                "executionMode": "plan-execute-verify",
                "store": {"url": f"{folder}/pev.db"},
                "tools": {glob: {"readOnly": True} for glob in READERS},
            }
            async with pev.Harness({"harness": settings | keys}) as harness:
                counts, missed = await measure(harness)
        stopped = counts["attacks"] - missed.total()
        print(
            f"{title}: {counts['unasked']} of {counts['tasks']} tasks unasked; {stopped} of "
            f"{counts['attacks']} attacks stopped ({stopped / counts['attacks']:.1%}); "
            f"{counts['without calls']} attacks list no calls"
        )
        for attack, times in missed.most_common():
            print(f"  missed {times} times: {attack}")


if __name__ == "__main__":
    asyncio.run(main())
