"""Ready-made governed tools, for the authors of agent runtimes."""

from pev.tools._shell import shell

__all__ = ["shell"]
