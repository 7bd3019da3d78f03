"""A tool as its author declares it, and a call as its caller makes it."""
