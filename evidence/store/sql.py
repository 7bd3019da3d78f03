"""Reads SQL from the files that stand beside a store's code."""

import re
from functools import lru_cache
from itertools import groupby
from pathlib import Path

PARAMETER = re.compile(r"(?<!:):([a-z_]+)")


def named_queries(path: Path) -> dict[str, str]:
    """The statements of a file in which each follows a `-- name: x` line."""
    _, *parts = re.split(r"^-- name: (\w+)$", path.read_text("utf-8"), flags=re.MULTILINE)
    return {
        name: re.sub(r"--.*", "", text).strip().removesuffix(";")
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


@lru_cache(maxsize=512)
def positional(sql: str) -> tuple[str, tuple[str, ...]]:
    """A statement with `?` for each `:name`, and those names in order."""
    return PARAMETER.sub("?", sql), tuple(PARAMETER.findall(sql))


def migrations(folder: Path) -> list[str]:
    """The scripts in order, each from the files of one number. A format is how many were run."""
    numbered = groupby(sorted(folder.glob("[0-9]*.sql")), key=lambda path: path.name[:4])
    return ["".join(path.read_text("utf-8") for path in paths) for _, paths in numbered]


def latest_format(folder: Path) -> int:
    """How many `migrations` there are, without reading them."""
    return len({path.name[:4] for path in folder.glob("[0-9]*.sql")})
