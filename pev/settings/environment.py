"""Settings that name something outside the file: an environment variable, or a path."""

import os
from contextlib import suppress

from pev.errors import SettingsError


def names_variable(value: str) -> bool:
    return value[:4].casefold() == "env:"


def from_environment(value: str, key: str) -> str:
    """`value`, or the variable that it names as `env:NAME`."""
    if not names_variable(value):
        return value
    if found := os.environ.get(check_system_text(value[4:], key)):
        return found
    raise SettingsError(f"{key}: The environment variable {value[4:][:200]} is not set. Set it.")


def check_system_text(text: str, key: str) -> str:
    """Return `text` if the system can take it as a path or as a variable's name."""
    with suppress(UnicodeError):
        if b"\0" not in os.fsencode(text):
            return text
    raise SettingsError(f"{key}: {text[-200:]!a} holds a character that no name can. Remove it.")
