"""A call before it is a run: its tool, arguments and context, and what policy makes of it."""
