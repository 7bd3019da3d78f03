"""Govern the tools of an agent framework with one line. Each module needs its own extra."""

__all__: list[str] = []
