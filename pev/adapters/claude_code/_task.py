"""Treats a session as a task, if the settings have one, and checks it when the model stops."""

import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, chdir, nullcontext
from pathlib import Path
from typing import Any

import pev
from pev._scopes.hosted_task import HostedTask
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code._protected import user_settings
from pev.adapters.claude_code._protocol import HOST, Answer, EndEvent

_OWN_NOTES = ("plans/*", "projects/*/memory/*", "agent-memory/*/*")
"""What Claude Code keeps for itself, in its own folder."""


def holding(
    harness: pev.Harness, name: str, args: Mapping[str, Any]
) -> AbstractAsyncContextManager[None]:
    """The block in which to begin this call."""
    paths = tools.written_paths(name, args)
    task = None if paths and all(map(_is_own_note, paths)) else _task_of(harness)
    return task.calls() if task else nullcontext()


async def answer(harness: pev.Harness, event: EndEvent) -> Answer | None:
    """At the end of a turn. A failure goes back to the model, and an escalation to the user."""
    settings, task = harness.settings.task, _task_of(harness)
    if settings is None or task is None or event.tool_calls is not None:
        return None
    if event.hook_event_name != "Stop":
        await task.pause()
        return None
    said = event.last_assistant_message if isinstance(event.last_assistant_message, str) else None
    run = await task.check(revisions=settings.max_revisions, said=said)
    if run is None or (objection := harness.objection(run)) is None:
        return None
    if run.status == "failed":
        return {"decision": "block", "reason": f"pev: {objection}"}
    return {"systemMessage": f"pev: {objection}"}


def _task_of(harness: pev.Harness) -> HostedTask | None:
    settings = harness.settings
    if (terms := settings.task) is None:
        return None
    home = settings.directory or os.curdir
    checks = [check.rooted(home) for check in terms.verify]
    # The checks run at the top of the project, wherever the agent has gone.
    with chdir(settings.workspace_folder() or home), pev.context(actor_id=HOST):
        return harness._hosted_task(terms.goal, may_change=terms.may_change, verify=checks)


def _is_own_note(path: str) -> bool:
    file, folder = Path(os.path.realpath(path)), Path(os.path.realpath(user_settings().parent))
    return file.is_relative_to(folder) and any(map(file.relative_to(folder).match, _OWN_NOTES))
