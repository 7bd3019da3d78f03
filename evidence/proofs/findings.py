"""Collects the faults that a check of the store finds."""

from typing import Any

from pev.evidence import limits
from pev.evidence.proofs.reports import Problem


class Findings:
    """Keeps the first fault of each record, up to a number that bounds its memory."""

    def __init__(self) -> None:
        self._faults: dict[str, str] = {}
        self.overflowed = False

    def add(self, record: Any, fault: str) -> None:
        name = _shown(str(record)[:300])
        if name not in self._faults:
            if len(self._faults) < limits.LISTED_PROBLEMS:
                self._faults[name] = _shown(fault[:1000])
            else:
                self.overflowed = True

    def problems(self) -> list[Problem]:
        return [Problem(record=record, fault=fault) for record, fault in self._faults.items()]


def _shown(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
