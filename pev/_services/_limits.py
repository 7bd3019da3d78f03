"""The limit on a browser's session."""

SESSION_SECONDS = 12 * 3600
"""The life of a browser's session."""
