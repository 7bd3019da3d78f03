"""Turns a task's goal, area and checks into a judgement that can be admitted."""

import os
from collections.abc import Iterable
from typing import Any

from pev._policy.area import Area
from pev._policy.judgement import Judgement
from pev._policy.proposal import propose
from pev._policy.tool_policy import ToolPolicy
from pev._tools.context import Context
from pev._tools.declaration import declare
from pev.evidence.errors import InvalidInput
from pev.settings import Settings
from pev.settings.patterns import checked_patterns
from pev.verifiers.effect import EffectCheck
from pev.verifiers.runner import CheckFunction
from pev.verifiers.waiting import as_data, check_name

Patterns = Iterable[str] | str | None


def judge_task(
    goal: str,
    may_change: Patterns,
    verify: Iterable[CheckFunction],
    context: Context,
    settings: Settings,
) -> Judgement:
    """A task needs no approval, since each of its calls is judged for itself.

    Its terms are its arguments, so a task is only ever resumed under the same terms.
    """
    if not (isinstance(goal, str) and goal.strip()):
        raise InvalidInput("Give the task's goal as text.")
    tool = declare("task", {"goal": goal, "verify": verify})
    if len(tool.verify) > (most := settings.plan_execute_verify.max_verification_steps):
        raise InvalidInput(
            f"verify: The task has {len(tool.verify)} checks, and maxVerificationSteps is {most}. "
            "Raise it, or drop some."
        )
    for check in tool.verify:
        if isinstance(check, EffectCheck) and (names := check.arguments()):
            raise InvalidInput(
                f"verify: {check.name} names {{{names[0]}}}, but a task has no arguments. "
                "Double the braces if they are meant as text."
            )
    root = os.path.realpath(settings.workspace_folder() or settings.directory or os.curdir)
    try:
        area = None if may_change is None else Area(root, checked_patterns(may_change))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"may_change: {error}.") from None
    for pattern in area.patterns if area else ():
        if root != os.sep and pattern.removeprefix("!").startswith(root + os.sep):
            raise InvalidInput(f'may_change: Write "{pattern}" from {root} down, as in "src/".')
    terms: dict[str, Any] = {
        "goal": goal,
        "may_change": area and list(area.patterns),
        "folder": root,
        "checks": [as_data(check) or check_name(check) for check in tool.verify],
    }
    call = propose(tool, terms, context)
    if call.problem is not None:
        raise InvalidInput(call.problem.reason)
    policy = ToolPolicy(settings, tool, "low", frozenset(), ())
    return Judgement(call, policy, "low", False, triggers=("task",), is_task=True, area=area)
