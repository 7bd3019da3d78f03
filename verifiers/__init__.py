"""Checks for a tool's `verify=[...]`, which look at the world and not at the tool's word.

In their text, `{name}` stands for the call's argument of that name and `{result}` for its result.
"""

# Settings hold checks as data, so every process imports this package. Each check therefore
# imports what it needs to run only when it runs.

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from pev.evidence.records.bundles import Check
from pev.verifiers import command, files, http, result, sqlite, waiting
from pev.verifiers.call import Call
from pev.verifiers.effect import template
from pev.verifiers.runner import CheckFunction

__all__ = [
    "Call",
    "Check",
    "command_succeeds",
    "eventually",
    "file_absent",
    "file_changed",
    "file_contains",
    "file_equals",
    "file_exists",
    "file_has_digest",
    "http_responds",
    "result_is",
    "sqlite_returns",
]

_Path = str | PathLike[str]


def file_exists(path: _Path) -> CheckFunction:
    """A file or folder is at `path`."""
    return files.FileExists(template(path))


def file_absent(path: _Path) -> CheckFunction:
    """Nothing is at `path`, not even a broken link."""
    return files.FileAbsent(template(path))


def file_changed(path: _Path) -> CheckFunction:
    """The tool changed `path`, or something under it. It must be among the tool's `writes`."""
    return files.FileChanged(template(path))


def file_contains(path: _Path, text: str) -> CheckFunction:
    """`text` is somewhere in the file at `path`, as UTF-8."""
    return files.FileContains(template(path), text)


def file_equals(path: _Path, text: str) -> CheckFunction:
    """The file at `path` holds `text`, as UTF-8, and nothing else."""
    return files.FileEquals(template(path), text)


def file_has_digest(path: _Path, sha256: str | Sequence[str]) -> CheckFunction:
    """The file at `path` has this SHA-256, in hex, or one of these."""
    return files.FileHasDigest(template(path), sha256 if isinstance(sha256, str) else tuple(sha256))


def command_succeeds(
    argv: Sequence[_Path], *, cwd: _Path = ".", timeout: float | None = None
) -> CheckFunction:
    """The program exits with 0 within `timeout` seconds. No shell runs; an item is one word."""
    if isinstance(argv, str):
        raise ValueError('Give the command as a list of arguments, such as ["make", "test"].')
    return command.CommandSucceeds(tuple(map(template, argv)), template(cwd), timeout)


def http_responds(
    url: str,
    *,
    status: int = 200,
    contains: str | None = None,
    json: Any = None,
    headers: Mapping[str, str] | None = None,
) -> CheckFunction:
    """A GET answers with `status`, and a body that `contains` the text and includes the `json`.

    Values are escaped, and cannot stand in the URL's host. No redirect is followed.
    """
    return http.HttpResponds(url, status, contains, json, dict(headers or {}))


def sqlite_returns(
    database: _Path,
    query: str,
    params: Sequence[Any] | Mapping[str, Any] = (),
    *,
    rows: Sequence[Sequence[Any]] | None = None,
) -> CheckFunction:
    """A read-only query gives exactly `rows`, in order or, without `rows`, at least one row.

    `query` is never filled in. Pass values as `params`, for its `?` or `:name`.
    """
    if isinstance(params, str) or not all(isinstance(row, list | tuple) for row in rows or ()):
        raise ValueError('Give params as a list, such as ["{id}"], and rows as a list of lists.')
    return sqlite.SqliteReturns(
        template(database),
        query,
        dict(params) if isinstance(params, Mapping) else tuple(params),
        None if rows is None else tuple(map(tuple, rows)),
    )


def result_is(type: Any) -> CheckFunction:
    """The result is of this type or model, or is data that fits it. Its effect stays unchecked."""
    return result.ResultIs(type)


def eventually(check: CheckFunction, *, within: float, every: float = 0.1) -> CheckFunction:
    """`check` passes at some time in the next `within` seconds. It is tried `every` so often."""
    return waiting.Eventually(check, within, every)  # type: ignore[arg-type]
