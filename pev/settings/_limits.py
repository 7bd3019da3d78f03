"""The limits on what settings and code may declare."""

PATTERNS = 1000
PATTERN_CHARS = 1000
"""The patterns in a task's `may_change` or in `workspace.ignore`, and the length of each."""
