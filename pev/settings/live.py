"""Keeps the rules and budgets of a running harness in step with its settings file."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from msgspec.structs import replace

from pev.errors import SettingsError
from pev.evidence import limits
from pev.settings.loading import load
from pev.settings.resolved import Settings
from pev.settings.types import Budget

log = logging.getLogger("pev")

_REREAD_SECONDS = 0.5
_NEW_TOTAL = (
    "budgets[%d] in %s has a new total: what was used of the budget that it replaces no longer "
    "counts. Only a change of max, effect or reason keeps a total."
)


class LiveSettings:
    """The file is reread when the settings are asked for, so following it needs no thread."""

    def __init__(
        self, settings: Settings, check: Callable[[Settings], None], *, follow: bool
    ) -> None:
        self.problem: str | None = None
        """Why the file's rules are not the ones in force."""
        self._settings = settings
        self._check = check
        self._file = settings.file if follow else None
        self._content: bytes | str | None = None
        self._next_look = monotonic() + _REREAD_SECONDS
        self._lock = threading.Lock()

    def current(self) -> Settings:
        return self._settings if monotonic() < self._next_look else self.reread()

    def reread(self) -> Settings:
        with self._lock:
            if self._file is not None and (content := _content(self._file)) != self._content:
                self._content = content
                self._reload(self._file)
            self._next_look = monotonic() + _REREAD_SECONDS
            return self._settings

    @contextmanager
    def replaced_by(self, settings: Settings) -> Iterator[None]:
        """The file is not followed meanwhile."""
        own = self._settings, self._file
        self._settings, self._file = settings, None
        try:
            yield
        finally:
            self._settings, self._file = own

    def _reload(self, file: str) -> None:
        try:
            found = load(file)
            if not found.enabled:
                raise SettingsError(f"{file} no longer turns PEV on, which takes a restart.")
            self._check(found)
        except SettingsError as error:
            self.problem = f"The settings are broken, so the last good rules stay in force. {error}"
            log.error("%s", self.problem)
            return
        self.problem = None
        for index in _with_new_totals(self._settings.budgets, found.budgets):
            log.warning(_NEW_TOTAL, index, file)
        for key in ("rules", "budgets"):
            if getattr(found, key) != getattr(self._settings, key):
                self._settings = replace(self._settings, **{key: getattr(found, key)})
                log.warning("The %s in %s have changed, and are now in force.", key, file)
        for notice in found.notices:
            if notice not in self._settings.notices:
                log.warning("%s", notice)
        if found.notices != self._settings.notices:
            self._settings = replace(self._settings, notices=found.notices)
        if found != self._settings:
            log.warning("%s has changes outside `rules` and `budgets`, which take a restart.", file)


def _with_new_totals(old: Sequence[Budget], new: Sequence[Budget]) -> list[int]:
    """The indexes of the new budgets that seem to replace an old one, but not to keep its total."""
    before, after = (
        [replace(budget, max=0, effect="deny", reason=None) for budget in budgets]
        for budgets in (old, new)
    )
    if all(budget in after for budget in before):
        return []
    return [index for index, budget in enumerate(after) if budget not in before]


def _content(file: str) -> bytes | str:
    # The content is compared, since two quick saves can have the same time and size.
    try:
        with open(file, "rb") as stream:
            return stream.read(limits.INPUT_BYTES + 1)
    except OSError as error:
        return str(error)
