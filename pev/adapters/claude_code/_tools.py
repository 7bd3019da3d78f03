"""What pev makes of each of Claude Code's tools."""

from typing import Any

from pev import InvalidInput
from pev.adapters.claude_code import _edits as edits
from pev.adapters.claude_code._places import at_home
from pev.adapters.claude_code._protocol import Event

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


def arguments(event: Event) -> dict[str, Any]:
    """The input in one spelling, so that a model's retry of a call is known as that call."""
    name, args = event.tool_name, dict(event.tool_input)
    for key in _TEXTS.get(name, ()):
        if not isinstance(args.get(key), str):
            raise InvalidInput(f"The input of {name} has no text in {key}. Give it, and try again.")
    if name in SHELLS:
        args.pop("description", None)
    if key := WRITERS.get(name, ""):
        if not args[key] or "\0" in args[key]:
            raise InvalidInput(f"The {key} of {name} is not a path. Give one, and try again.")
        args[key] = at_home(args[key])
    if name in SHELLS or name in WRITERS:
        return {k: v for k, v in args.items() if not (k in _OFF_BY_DEFAULT and v is False)}
    return args


def declaration(name: str, args: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `Harness.begin`. What is under `hints`, the settings' `tools` overrule."""
    if name in WRITERS:
        path = WRITERS[name]
        hints = {"risk": "medium", "goal": f"{name} {{{path}}}"}
        return {"writes": path, "hints": hints, **edits.expectations(name, path, args)}
    if name in SHELLS:
        return _shell(name, args.get("command"))
    if name in PASSIVE:
        return {"hints": {"read_only": True}}
    if name in WEB:
        return {"hints": {"read_only": True, "category": "external_api"}}
    return {"hints": {"category": "external_api"}} if name.startswith("mcp__") else {}


def _shell(name: str, command: Any) -> dict[str, Any]:
    from pev.adapters.claude_code import _commands as commands

    if not isinstance(command, str):
        return {"category": "shell"}
    hints: dict[str, Any] = {"goal": "Run {command}"}
    if name == "PowerShell":  # bash's grammar cannot vouch for its lines
        return {"category": "shell", "hints": hints}
    if commands.only_consults_pev(commands.read(command)):
        return {"category": "shell", "hints": {**hints, "read_only": True, "risk": "low"}}
    return {"category": "shell", "command": "command", "hints": hints}


def result(event: Event) -> Any:
    """What to record of a tool's response."""
    response = event.tool_response
    if event.tool_name in WRITERS and isinstance(response, dict):
        # The rest repeats the whole file, which the run's diff shows with its secrets masked.
        kept = ("type", "filePath", "success", "userModified", "edit_mode", "cell_id")
        return {key: response[key] for key in kept if key in response}
    return response


def failure(event: Event) -> str | None:
    """The tool's error, even if it came dressed as a response."""
    response = event.tool_response
    if event.hook_event_name == "PostToolUseFailure":
        return str(event.error or "Claude Code gave no reason.")
    if event.reports("isError"):
        return str(response.get("content") or "Its response says isError.")
    of_a_file = event.tool_name in WRITERS and isinstance(response, dict)
    if of_a_file and (response.get("error") or response.get("success") is False):
        return str(response.get("error") or "Its response says that it did not succeed.")
    return None
