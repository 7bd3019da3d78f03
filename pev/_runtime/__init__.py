"""Threads, event loops and messages to the outside. Nothing here changes a run."""
