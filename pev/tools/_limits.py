"""The limits of `pev.tools.shell`."""

SHELL_LINE_BYTES = 100_000
"""A line for `pev.tools.shell`. A longer one is not run."""

SHELL_OUTPUT_BYTES = 24_000
"""The output that `pev.tools.shell` returns. Of more, it keeps the start and the end."""

SHELL_MOUNTS = 800
"""The paths that one sandbox protects one by one. A whole folder counts once."""
