"""The files that govern the agent, and whether a path leads to one of them."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from pev import Settings
from pev.adapters.claude_code._limits import HOOK_GUARD_PATHS

_STORE = "part of pev's store"
_KEY = "pev's signing key"
# The whole file is protected, since `disableAllHooks` or `env` in it can also turn the hook off.
_HOOKS = "a settings file of Claude Code, which can turn this hook off"
_PROJECT_FILES = ("settings.json", "settings.local.json")
_PATH_CHARS = 4096
_CHARS_OF_ONE_PATH = 200


class TooManyPaths(Exception):
    """The call names more than the guard will look at."""


def user_settings() -> Path:
    folder = os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
    return Path(folder, "settings.json").expanduser()


def expand_home(path: str) -> str:
    """Expand a leading ~. Text that cannot be a user's name is left as it is."""
    try:
        return os.path.expanduser(path)
    except ValueError:
        return path


class ProtectedPaths:
    """Each method yields a sentence if the path is off limits. Links and `..` are followed."""

    def __init__(self, settings: Settings, protect: Iterable[str]) -> None:
        projects = (settings.directory, os.environ.get("CLAUDE_PROJECT_DIR"), os.getcwd())
        named: dict[str | Path, str] = dict.fromkeys(protect, "protected by the hook's command")
        named[user_settings()] = _HOOKS
        for project in filter(None, projects):
            named |= {Path(project, ".claude", name): _HOOKS for name in _PROJECT_FILES}
        named |= _own_paths(settings)
        self._what = {form: what for path, what in named.items() for form in _forms(path)}
        # For hard links, and for file systems that ignore case.
        self._files = {found: what for p, what in self._what.items() if (found := _identity(p))}
        self._left = HOOK_GUARD_PATHS

    def count(self, chars: int) -> None:
        """Count one path, or several if it is long, and raise `TooManyPaths` past the limit."""
        self._left -= 1 + chars // _CHARS_OF_ONE_PATH
        if self._left < 0:
            raise TooManyPaths

    def reading(self, path: str) -> Iterator[str]:
        if self._find(path) == _KEY:
            yield f"The agent may not read {path}, which is {_KEY}."

    def writing(self, path: str) -> Iterator[str]:
        if what := self._find(path):
            yield f"The agent may not change {path}, which is {what}."

    def removing(self, folder: str) -> Iterator[str]:
        """For a command that removes a folder, or changes all that is in it."""
        yield from self._above(folder, filter(os.path.lexists, self._what))

    def filling(self, folder: str, source: str) -> Iterator[str]:
        """For a command that puts the contents of `source` into `folder`."""
        for form in _forms(folder):
            inside = [path for path in self._what if _is_within(path, form)]
            brought = [p for p in inside if os.path.lexists(Path(source, os.path.relpath(p, form)))]
            yield from self._above(folder, brought)

    def _above(self, folder: str, paths: Iterable[str]) -> Iterator[str]:
        forms = _forms(folder)
        for path in paths:
            if any(_is_within(path, form) for form in forms):
                yield f"The agent may not change {folder}, since {path} is {self._what[path]}."

    def _find(self, path: str) -> str | None:
        for form in _forms(path):
            if what := self._files.get(_identity(form) or (0, 0)):
                return what
            if around := [known for known in self._what if _is_within(form, known)]:
                return self._what[max(around, key=len)]
            folder, name = os.path.split(form.lower())
            if os.path.basename(folder) == ".claude" and name in _PROJECT_FILES:
                return _HOOKS
        return None


def _own_paths(settings: Settings) -> dict[str | Path, str]:
    named: dict[str | Path, str] = dict.fromkeys(settings.own_files(), _STORE)
    if isinstance(store := settings.store_location(), Path):
        for suffix in ("-wal", "-shm", "-journal"):
            named[f"{os.path.realpath(store)}{suffix}"] = _STORE
        named[store.with_suffix(".pub")] = _STORE
        named[store.with_suffix(".key")] = _KEY
        if store.parent.name == ".pev":  # any other folder may hold the user's own files too
            named[store.parent] = _STORE
    if settings.audit.key and settings.path(settings.audit.key) in named:
        named[settings.path(settings.audit.key)] = _KEY
    if settings.file:
        named[settings.file] = "pev's settings"
    return named


def _forms(path: str | Path) -> list[str]:
    """The path with every link followed, with all but the last followed, and with none."""
    text = os.fspath(path)
    if not text or len(text) > _PATH_CHARS or "\0" in text or not _encodable(text):
        return []
    folder, name = os.path.split(text)
    link = os.path.normpath(os.path.join(os.path.realpath(folder), name))
    forms = (os.path.realpath(text), link, os.path.abspath(text))
    composed = [unicodedata.normalize("NFC", form) for form in forms]
    return list(dict.fromkeys(map(os.path.normcase, (*forms, *composed))))


def _is_within(path: str, folder: str) -> bool:
    # Not the one in evidence.files, whose import would slow down every event.
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _encodable(text: str) -> bool:
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return False
    return True


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else None
