"""The Claude Code hook. Its interface is the command `pev hook claude-code`."""

__all__: list[str] = []
