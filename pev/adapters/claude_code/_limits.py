"""The limits of the Claude Code hook."""

from pev.evidence.limits import MIB

HOOK_EVENT_BYTES = 64 * MIB
"""One event from Claude Code. A larger one blocks its call."""

HOOK_FILE_BYTES = 16 * MIB
"""A settings file of Claude Code, or a file for which the hook works out an edit's result."""

HOOK_TRANSCRIPT_BYTES = 8 * MIB
"""How much of a transcript's end the hook searches for what the user asked."""

HOOK_GUARD_PATHS = 20_000
"""The paths that the hook's guard looks at for one call. A call that names more is denied."""
