"""The settings: their types, how a file is read, and their JSON Schema."""

from pev.settings.loading import load, locate
from pev.settings.resolved import Settings

__all__ = ["Settings", "load", "locate"]
