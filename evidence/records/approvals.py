"""Who must approve a run, who has, and what they changed."""

import unicodedata
from collections.abc import Iterable
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from pev.evidence.limits import NAME_CHARS, PREVIEW_CHARS
from pev.evidence.records.base import Record
from pev.evidence.redaction import redact

_UNNAMED = ("approver", "adk", "langgraph", "openai-agents", "pydantic-ai")
"""What an answer is recorded under when its host or framework does not say who gave it."""


def person(name: str) -> str:
    """Names that differ only in letter case, spacing or Unicode form are one person's."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Vote(Record, frozen=True, kw_only=True):
    """One person's approval. It is also an entry in the ledger."""

    by: str
    at_utc: datetime
    reason: str | None = None


class Approvers(Record, frozen=True, kw_only=True):
    """So many different people, whose names match one of these globs. With none, any name."""

    count: int = 1
    names: tuple[str, ...] = ()

    def includes(self, name: str) -> bool:
        return not self.names or any(fnmatchcase(person(name), person(g)) for g in self.names)

    def __str__(self) -> str:
        among = f" from {' or '.join(self.names)}" if self.names else ""
        return f"{self.count} approval{'s' * (self.count != 1)}{among}"


class Quorum(Record, frozen=True, kw_only=True):
    """Every group must be filled, and a person counts in each group that includes them."""

    groups: tuple[Approvers, ...] = (Approvers(),)
    excluded: tuple[str, ...] = ()
    """Those who asked for the call, if they may not approve it."""

    def missing(self, names: Iterable[str]) -> list[Approvers]:
        """What is still needed once these people have agreed."""
        people = {person(name) for name in names if not self.excludes(name)}
        return [
            Approvers(count=short, names=group.names)
            for group in self.groups
            if (short := group.count - sum(map(group.includes, people))) > 0
        ]

    def excludes(self, name: str) -> bool:
        return person(redact(name)) in map(person, self.excluded)


class Edit(Record, frozen=True, kw_only=True):
    """An approver's changes to the request `run_id`: each argument's old and new value."""

    run_id: str
    by: str
    before: dict[str, Any] = {}
    after: dict[str, Any] = {}

    def __str__(self) -> str:
        """A sentence that is fit to show to the model."""
        changes = (
            f"{name} from {_shown(self.before.get(name), 200)} to {_shown(value, PREVIEW_CHARS)}"
            for name, value in self.after.items()
        )
        return f"An approver ({self.by}) changed the call's arguments: {'; '.join(changes)}."


def _shown(value: Any, chars: int) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= chars else f"{text[:chars]}..."


def is_met(quorum: Quorum | None, names: Iterable[str]) -> bool:
    """Whether these people are enough. Where there is no quorum, any one person is."""
    return not (quorum or Quorum()).missing(names)


def lacks_name(quorum: Quorum | None, by: str) -> str | None:
    """Why a host's yes cannot count: it might be the requester's, or one person's second."""
    if quorum is None or by not in _UNNAMED:
        return None
    if not (quorum.excluded or any(group.count > 1 for group in quorum.groups)):
        return None
    need = "approvals.selfApproval is false" if quorum.excluded else "several people must agree"
    return f"It does not say who gave it, and {need}. Give the person's name as `by`."


def in_words(groups: Iterable[Approvers]) -> str:
    return " and ".join(map(str, groups))


def quorum_of(groups: Iterable[Approvers], excluded: Iterable[str | None]) -> Quorum | None:
    """None if any one person would do."""
    demanding = tuple(dict.fromkeys(group for group in groups if group != Approvers()))
    names = tuple(dict.fromkeys(redact(name)[:NAME_CHARS] for name in excluded if name))
    if not (demanding or names):
        return None
    return Quorum(groups=demanding or (Approvers(),), excluded=names)
