"""What a check of the store found."""

from typing import Any

from pev.evidence.records.base import Record

SHOWN = 100


class Problem(Record, frozen=True, kw_only=True):
    record: str
    """A record's id, or a name such as `event 12`."""
    fault: str


class CheckReport(Record, frozen=True, kw_only=True):
    ok: bool
    """Nothing disagrees. How much that proves depends on `signed` and `anchored`."""
    origin: str
    events: int
    records: int
    snapshots: int
    signed: int
    """The events that a checkpoint with a trusted key's signature covers."""
    anchored: int
    """The events that a checkpoint from outside the store covers."""
    problems: list[Problem]
    more_problems: bool
    """Only the first hundred are listed."""


class Findings:
    """Keeps the first fault of each record, up to a number that bounds its memory."""

    def __init__(self) -> None:
        self._faults: dict[str, str] = {}
        self.overflowed = False

    def add(self, record: Any, fault: str) -> None:
        name = _shown(str(record)[:300])
        if name not in self._faults:
            if len(self._faults) < SHOWN:
                self._faults[name] = _shown(fault[:1000])
            else:
                self.overflowed = True

    def problems(self) -> list[Problem]:
        return [Problem(record=record, fault=fault) for record, fault in self._faults.items()]


def _shown(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
