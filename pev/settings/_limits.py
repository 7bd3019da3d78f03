"""The limits on what settings and code may declare."""

TASK_PATTERNS = 1000
PATTERN_CHARS = 1000
"""The patterns in a task's `may_change`, and the length of each."""
