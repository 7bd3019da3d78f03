"""The Claude Code hook. Its interface is the command `pev hook claude-code`."""
