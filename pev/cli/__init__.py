"""The `pev` command."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pev.cli.commands import main

__all__ = ["main"]


def __getattr__(name: str) -> Any:
    # On demand, so that a hook event can be answered without importing click.
    if name == "main":
        from pev.cli.commands import main

        return main
    raise AttributeError(f"module 'pev.cli' has no attribute {name!r}")
