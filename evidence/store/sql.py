"""Reads SQL from the files that stand beside a store's code."""

import re
from pathlib import Path


def named_queries(path: Path) -> dict[str, str]:
    """The statements of a file in which each follows a `-- name: x` line."""
    _, *parts = re.split(r"^-- name: (\w+)$", path.read_text("utf-8"), flags=re.MULTILINE)
    return {
        name: re.sub(r"--.*", "", text).strip().removesuffix(";")
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


def migrations(folder: Path) -> list[Path]:
    """The numbered migrations in order. A store's version is how many it has had."""
    return sorted(folder.glob("[0-9]*.sql"))
