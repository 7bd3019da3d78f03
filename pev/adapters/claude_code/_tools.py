"""The risk, arguments and result of each of Claude Code's tools."""

import re
from collections.abc import Mapping
from typing import Any

from pev import InvalidInput
from pev.adapters.claude_code._protected import expand_home
from pev.adapters.claude_code._protocol import ToolEvent

SHELLS = ("Bash", "Monitor", "PowerShell")
WRITERS = {
    "Write": "file_path",
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}
WEB = ("WebFetch", "WebSearch")
# These read, or change only the conversation. A subagent's own calls come to the hook one by one.
PASSIVE = (
    *("Read", "Glob", "Grep", "LS", "LSP", "NotebookRead", "ToolSearch", "Skill"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool", "BashOutput", "CronList"),
    *("Agent", "Task", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskUpdate"),
)

_TEXTS = {
    "Bash": ("command",),
    "PowerShell": ("command",),
    "Write": ("file_path", "content"),
    "Edit": ("file_path", "old_string", "new_string"),
    "MultiEdit": ("file_path",),
    "NotebookEdit": ("notebook_path",),
}
_OFF_BY_DEFAULT = ("replace_all", "run_in_background", "dangerouslyDisableSandbox")
_PLAIN_SHELL_INPUTS = (
    *("command", "timeout", "timeout_ms", "run_in_background"),
    *("mode", "initial_wait", "shellId"),  # Copilot CLI's
)
# For each of these tools, the input that tells it to throw work away.
_DISCARDS_WORK = {"ExitWorktree": "discard_changes", "Artifact": "force"}


def arguments(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The input in one spelling, so that a model's retry of a call is known as that call."""
    args = dict(given)
    is_patch = name == "Edit" and "patch" in args and isinstance(args.get("file_path"), list)
    for key in () if is_patch else _TEXTS.get(name, ()):
        if not isinstance(args.get(key), str):
            raise InvalidInput(f"The input of {name} has no text in {key}. Give it, and try again.")
    if name in SHELLS:
        args.pop("description", None)
    if key := WRITERS.get(name, ""):
        paths = written_paths(name, args)
        if not paths or not all(isinstance(p, str) and p and "\0" not in p for p in paths):
            raise InvalidInput(f"The {key} of {name} is not a path. Give one, and try again.")
        args[key] = [*map(expand_home, paths)] if is_patch else expand_home(args[key])
    if name in SHELLS or name in WRITERS:
        return {k: v for k, v in args.items() if not (k in _OFF_BY_DEFAULT and v is False)}
    return args


def written_paths(name: str, args: Mapping[str, Any]) -> list[str]:
    """The files that a file tool is to change. Only a patch has several."""
    if name not in WRITERS:
        return []
    given = args[WRITERS[name]]
    return given if isinstance(given, list) else [given]


def extra_powers(name: str, args: Mapping[str, Any]) -> list[str]:
    """The inputs that let a command do more than its line says, such as leaving the sandbox.

    An input that the hook does not know counts as one.
    """
    if name not in SHELLS:
        return []
    return [key for key, value in args.items() if value and key not in _PLAIN_SHELL_INPUTS]


def declaration(name: str, args: Mapping[str, Any]) -> dict[str, Any]:
    """What policy needs of `Harness.begin`'s keywords. The settings' `tools` overrule `hints`."""
    if name in WRITERS:
        path = WRITERS[name]
        return {"writes": path, "hints": {"risk": "medium", "goal": f"{name} {{{path}}}"}}
    if name in SHELLS:
        return _shell(name, args.get("command"))
    if name in PASSIVE:
        return {"hints": {"read_only": True}}
    if name in WEB:
        return {"hints": {"read_only": True, "category": "external_api"}}
    if name in _DISCARDS_WORK and args.get(_DISCARDS_WORK[name]):
        # Not a hint: what the settings say of the tool's ordinary calls must not lower this.
        return {"risk": "critical"}
    if name == "ExitWorktree" and args.get("action") != "keep":
        return {"hints": {"risk": "high"}}
    return {"hints": {"category": "external_api"}} if name.startswith("mcp__") else {}


def _shell(name: str, command: Any) -> dict[str, Any]:
    from pev.adapters.claude_code import _commands as commands

    if not isinstance(command, str):
        return {"category": "shell"}
    hints: dict[str, Any] = {"goal": "Run {command}"}
    if name == "PowerShell":  # the classifier reads only bash
        return {"category": "shell", "hints": hints}
    if commands.only_reads_records(commands.classify(command)):
        return {"category": "shell", "hints": {**hints, "read_only": True, "risk": "low"}}
    return {"category": "shell", "command": "command", "hints": hints}


def result(event: ToolEvent) -> Any:
    """What to record of a tool's response."""
    response = event.tool_response
    if event.tool_name in WRITERS and isinstance(response, dict):
        # The rest repeats the whole file, which the run's diff shows with its secrets masked.
        kept = ("type", "filePath", "success", "userModified", "edit_mode", "cell_id")
        return {key: response[key] for key in kept if key in response}
    return response


def exit_code(event: ToolEvent) -> int | None:
    """A command's, if the event tells it. Claude Code gives the number only for a failure."""
    response = event.tool_response
    if event.tool_name not in SHELLS or is_in_background(event):
        return None
    if event.hook_event_name == "PostToolUseFailure":
        found = re.match(r"(?:Error: )?Exit code (-?[0-9]{1,10})\b", str(event.error))
        return int(found[1]) if found else None
    # An interpretation stands for a code that is no failure, such as that of grep with no match.
    is_plain = isinstance(response, dict) and not response.get("returnCodeInterpretation")
    return 0 if is_plain and response.get("interrupted") is False else None


def is_in_background(event: ToolEvent) -> bool:
    """Whether a command was left running, as the model asked or after it had started."""
    if event.tool_name not in SHELLS or event.hook_event_name != "PostToolUse":
        return False
    response = event.tool_response if isinstance(event.tool_response, dict) else {}
    asked = event.tool_name == "Monitor" or event.tool_input.get("run_in_background")
    return bool(asked or response.get("backgroundTaskId"))


def failure(event: ToolEvent) -> str | None:
    """The tool's error, also if it is reported inside a response."""
    response = event.tool_response
    if event.hook_event_name == "PostToolUseFailure":
        return str(event.error or "Claude Code gave no reason.")
    if event.reports("isError"):
        return str(response.get("content") or "Its response says isError.")
    of_a_file = event.tool_name in WRITERS and isinstance(response, dict)
    if of_a_file and (response.get("error") or response.get("success") is False):
        return str(response.get("error") or "Its response says that it did not succeed.")
    return None
