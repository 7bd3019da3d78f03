"""Which paths `.gitignore` patterns leave out."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pev.evidence.files.ignore_regex import mended
from pev.evidence.files.reading import Reader
from pev.evidence.gitignore import exclude_file, repository_top

CACHES = frozenset(["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"])
"""Folders that each run of the tests rewrites. If they were captured, that would block an undo."""


class IgnoreRules:
    """The patterns that start from one folder. Where none of them matches, `outer` decides."""

    def __init__(self, folder: str, lines: Sequence[str], outer: "IgnoreRules | None") -> None:
        self._prefix = os.path.join(folder, "")
        self._lines = lines
        self._outer = outer
        text = repr((folder, list(lines), outer and outer.digest))
        self.digest: str = hashlib.blake2b(text.encode(), digest_size=8).hexdigest()

    def verdict(self, path: str, *, is_folder: bool) -> bool | None:
        """Whether the last pattern that names this very path ignores it; None if none names it.

        As in git, the caller has already found that no folder above the path is ignored.
        """
        relative = path.removeprefix(self._prefix).replace(os.sep, "/")
        for regex, ignores, folders_only in self._patterns:
            # A group in the match means that the pattern names a folder above the path.
            match = regex.search(relative) if is_folder or not folders_only else None
            if match and match.lastindex is None:
                return ignores
        return self._outer.verdict(path, is_folder=is_folder) if self._outer else None

    @cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], bool, bool]]:
        """The last comes first. Verdicts are cached, so most captures never get here."""
        if not self._lines:
            return []
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern  # slow to import

        found = []
        for line in reversed(self._lines):
            folders_only = line.rstrip(" ").endswith("/")
            with suppress(ValueError, re.error):  # git too passes over a line that is no pattern
                pattern = GitIgnoreSpecPattern(line.rstrip(" ")[:-1] if folders_only else line)
                if pattern.regex is not None and pattern.include is not None:
                    found.append((mended(pattern.regex.pattern), pattern.include, folders_only))
        return found


def is_ignored(
    path: str, patterns: IgnoreRules, files: IgnoreRules | None, *, is_folder: bool
) -> bool:
    """Whether this very path is named. The settings' `patterns` outrank the ignore `files`."""
    if is_folder and os.path.basename(path) in (".git", *CACHES):
        return True
    verdict = patterns.verdict(path, is_folder=is_folder)
    if verdict is None and files is not None:
        verdict = files.verdict(path, is_folder=is_folder)
    return bool(verdict)


def rules_in(folder: str, outer: IgnoreRules | None, reader: Reader) -> IgnoreRules | None:
    """With the folder's `.gitignore`, if it has one. Like git, this follows no link."""
    return _with_file(folder, os.path.join(folder, ".gitignore"), outer, reader)


def rules_above(workspace: str, reader: Reader) -> IgnoreRules | None:
    """Its repository's `info/exclude`, and the `.gitignore` files from there down to it.

    None of them counts if they ignore the workspace itself, as a repository of dotfiles would.
    """
    try:
        if (top := repository_top(Path(workspace))) is None:
            return None
        rules = _with_file(str(top), str(exclude_file(top)), None, reader)
    except (OSError, ValueError):
        return None
    folder = str(top)
    for name in Path(workspace).relative_to(top).parts:
        rules, folder = rules_in(folder, rules, reader), os.path.join(folder, name)
        if rules and rules.verdict(folder, is_folder=True):
            return None
    return rules


def _with_file(
    folder: str, file: str, outer: IgnoreRules | None, reader: Reader
) -> IgnoreRules | None:
    with suppress(OSError):
        return IgnoreRules(folder, lines_of(next(reader.chunks(file), b"")), outer)
    return outer


class Ignored:
    """Answers for single paths in a workspace, by `patterns` and the ignore files as they are.

    `instead` gives, by folder, content to take in place of its `.gitignore`.
    """

    def __init__(
        self, workspace: str, patterns: Sequence[str], instead: Mapping[str, bytes] = {}
    ) -> None:
        self._workspace, self._instead = workspace, instead
        self._patterns = IgnoreRules(workspace, patterns, None)
        self._rules: dict[str, IgnoreRules | None] = {}

    def __call__(self, path: str, *, is_folder: bool) -> bool:
        rules = self._rules_in(os.path.dirname(path))
        return is_ignored(path, self._patterns, rules, is_folder=is_folder)

    def _rules_in(self, folder: str) -> IgnoreRules | None:
        if folder not in self._rules:
            with Reader() as reader:
                if len(folder) > len(self._workspace):
                    outer = self._rules_in(os.path.dirname(folder))
                else:
                    outer = rules_above(folder, reader)
                if folder in self._instead:
                    self._rules[folder] = IgnoreRules(
                        folder, lines_of(self._instead[folder]), outer
                    )
                else:
                    self._rules[folder] = rules_in(folder, outer, reader)
        return self._rules[folder]


def lines_of(content: bytes) -> list[str]:
    """The lines of an ignore file. Like git, this allows a byte order mark and CRLF."""
    return re.split(r"\r?\n", os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")))
