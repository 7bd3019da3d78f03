"""Whether the capture of the workspace would hold a path, so that an edit of it can be undone."""

import os
import stat

from pev._policy.path_globs import is_within
from pev.evidence import limits
from pev.evidence.files.ignoring import Ignored
from pev.evidence.files.reading import SQLITE_COMPANIONS
from pev.settings import Settings


class Capture:
    """Looks only at the path. That the whole workspace fits its limits is found at the start."""

    def __init__(self, folder: str, settings: Settings) -> None:
        self._root = os.path.realpath(folder)
        self._is_ignored = Ignored(self._root, settings.workspace.ignore)
        own = [os.path.realpath(path) for path in settings.own_files()]
        self._own = [path + end for path in own for end in ("", *SQLITE_COMPANIONS)]
        self._own += [os.path.realpath(settings.file)] if settings.file else []
        self._room = limits.RULE_ENTRIES

    def gap(self, path: str, *, is_new_folder: bool = False) -> str | None:
        """What keeps a change to this real path from being undone, worded to follow its name."""
        if not is_within(path, self._root):
            return "is outside the workspace"
        if any(is_within(path, own) for own in self._own):
            return "is one of pev's own files"
        if is_new_folder:
            return None
        folder = self._root
        for name in os.path.relpath(path, self._root).split(os.sep)[:-1]:
            if self._is_ignored(folder := os.path.join(folder, name), is_folder=True):
                return "is in an ignored folder, which is not captured"
        try:
            return self._gap_of_entry(path)
        except (FileNotFoundError, NotADirectoryError):
            # By the time that the command runs, a build may have made it.
            as_folder, as_file = (self._is_ignored(path, is_folder=each) for each in (True, False))
            return "is an ignored folder" if as_folder and not as_file else None
        except (OSError, RecursionError):
            return "cannot be read"

    def _gap_of_entry(self, path: str) -> str | None:
        found = os.lstat(path)
        self._room -= 1
        if self._room < 0:
            return "is more than a rule looks through"
        if path in self._own or os.path.basename(path) == ".git":
            return "is not captured"
        if stat.S_ISLNK(found.st_mode):
            return None if is_within(os.path.realpath(path), self._root) else "leads outside"
        if stat.S_ISDIR(found.st_mode):
            if path != self._root and self._is_ignored(path, is_folder=True):
                return "is an ignored folder, which is not captured"
            inside = (os.path.join(path, name) for name in os.listdir(path))
            if any(map(self._gap_of_entry, inside)):
                return "may hold something that is not captured"
            return None
        if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1 or not os.access(path, os.R_OK):
            return "is no ordinary file, or has a second name"
        if os.path.lexists(f"{path}-wal") or path.endswith(SQLITE_COMPANIONS):
            return "belongs to an open database"
        if found.st_size > limits.IGNORED_FILE_BYTES and self._is_ignored(path, is_folder=False):
            return "is large and ignored, so it is not captured"
        return None
