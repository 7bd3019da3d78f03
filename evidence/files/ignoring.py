"""Which paths `.gitignore` patterns leave out."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path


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
                    found.append((pattern.regex, pattern.include, folders_only))
        return found


def ignores_file(root: str, patterns: Sequence[str], path: str) -> bool:
    """Whether `patterns`, or the `.gitignore` files as they are now, name this very file."""
    rules = None
    for folder in reversed(Path(path).parents):
        if folder.is_relative_to(root) and (folder / ".gitignore").is_file():
            rules = IgnoreRules(str(folder), lines_of((folder / ".gitignore").read_bytes()), rules)
    return bool(IgnoreRules(root, patterns, rules).verdict(path, is_folder=False))


def lines_of(content: bytes) -> list[str]:
    """The lines of an ignore file. Like git, this allows a byte order mark and CRLF."""
    return re.split(r"\r?\n", os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")))
