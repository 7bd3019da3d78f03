"""What `pev init --coding` adds to the settings. `config/claude-code.json` holds the same."""

from typing import Any

_WORKFLOWS = "**/.github/workflows/"
_OWN_READERS = ["pev runs", "pev show", "pev pending", "pev explain", "pev doctor", "pev report"]

TOOLS: dict[str, Any] = {
    "Bash": {"command": "command"},
    "mcp__*": {"risk": "high"},
    "mcp__*__get_*": {"readOnly": True, "risk": "low"},
    "mcp__*__list_*": {"readOnly": True, "risk": "low"},
}
RULES: list[dict[str, Any]] = [
    {"kinds": ["edit", "commit", "remote_read"], "effect": "allow"},
    {"kinds": ["check"], "effect": "allow"},
    {"tool": "Bash", "command": _OWN_READERS, "effect": "allow"},
    {"command": "git push", "effect": "deny", "reason": "The user pushes."},
    {"tool": "PowerShell", "effect": "ask", "reason": "Only bash lines can be judged."},
    {"tool": "*edit*", "paths": _WORKFLOWS, "effect": "ask"},
    {"tool": "*write*", "paths": _WORKFLOWS, "effect": "ask"},
    {"kinds": ["edit"], "paths": _WORKFLOWS, "effect": "ask"},
    {
        "paths": ["*.env", ".env.*", "!.env.{example,sample,template,dist}"],
        "effect": "deny",
        "reason": "Environment files are off limits.",
    },
]
