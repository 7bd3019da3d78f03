"""A tool's declaration: what its author says about it."""

import math
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from pev._tools.confinement import Confinement
from pev.evidence.decoding import nearest
from pev.evidence.intake import check_name
from pev.evidence.records.base import RISKS, Risk
from pev.evidence.values import Secrecy, VarKeyword
from pev.settings.types import check_category
from pev.verifiers.call import Call
from pev.verifiers.effect import EffectCheck
from pev.verifiers.runner import CheckFunction

PathLike = str | os.PathLike[str]
RiskFunction = Callable[[Call], Risk | Awaitable[Risk]]
PathsFunction = Callable[[Call], PathLike | Iterable[PathLike] | Awaitable[Iterable[PathLike]]]
ContentFunction = Callable[[Call], str | bytes | Awaitable[str | bytes | None] | None]
Paths = tuple[str | PathsFunction, ...]


class ToolOptions(TypedDict, total=False):
    """The keywords of `Harness.tool`, `Harness.execute` and `Harness.begin`."""

    goal: str
    success_criteria: str | Sequence[str]
    risk: Risk | RiskFunction
    read_only: bool
    category: str
    requires_approval: bool
    writes: str | Sequence[str] | PathsFunction
    reads: str | Sequence[str] | PathsFunction
    workspace: bool
    command: str
    content: str | ContentFunction
    secret: str | Sequence[str]
    not_secret: str | Sequence[str]
    verify: CheckFunction | Sequence[CheckFunction]
    rollback: Callable[[Call], Any]
    reconcile: Callable[[Call], Any]
    timeout: float
    retry_safe: bool
    version: str
    hints: Mapping[str, Any]
    to_json: Callable[[Any], Any]


class Tool(Struct, frozen=True):
    """None stands for "not said", so that the settings can fill it in."""

    name: str
    goal: str | None = None
    success_criteria: tuple[str, ...] = ()
    risk: Risk | RiskFunction | None = None
    read_only: bool | None = None
    category: str | None = None
    requires_approval: bool | None = None
    writes: Paths = ()
    reads: Paths = ()
    command: str | None = None
    content: str | ContentFunction | None = None
    secret: tuple[str, ...] = ()
    not_secret: tuple[str, ...] = ()
    verify: tuple[CheckFunction, ...] = ()
    rollback: Callable[[Call], Any] | None = None
    reconcile: Callable[[Call], Any] | None = None
    """Asks the other system what became of a call whose outcome is unknown."""
    timeout: float | None = None
    retry_safe: bool | None = None
    version: str | None = None
    """An approval is void if this has changed by the time that it is used."""
    workspace: bool | None = None
    """Whether to capture the whole workspace. By default, that is done for a shell tool."""
    to_json: Callable[[Any], Any] | None = None
    """Gives the form of a result that is recorded and replayed. Checks see the result itself."""
    hints: Mapping[str, Any] | None = None
    """Keywords that count only where neither the code nor the settings give their own."""
    var_keyword: VarKeyword | None = None
    """The function's `**` parameter, which `secret` may name."""
    confinement: Confinement | None = None
    """Only `pev.tools.shell` gives this, for the function that it has made."""

    @property
    def only_reads(self) -> bool:
        return bool(self.read_only) and not self.writes

    @property
    def secrecy(self) -> Secrecy:
        return Secrecy(self.secret, self.not_secret, self.var_keyword)

    @property
    def path_arguments(self) -> list[str]:
        return [name for name in (*self.reads, *self.writes) if isinstance(name, str)]

    @property
    def has_policy_functions(self) -> bool:
        """Whether deciding a call means asking functions of the tool's author."""
        return any(map(callable, (self.risk, *self.reads, *self.writes)))

    def argument_names(self) -> list[str]:
        """The arguments that the declaration refers to."""
        named = (*self.writes, *self.reads, *self.secret, self.command, self.content)
        filled = [n for c in self.verify if isinstance(c, EffectCheck) for n in c.arguments()]
        return [name for name in (*named, *filled) if isinstance(name, str)]


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool)


def _is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not _is_bool(value) and 0 < value < math.inf


def _is_name_or_function(value: Any) -> bool:
    return isinstance(value, str) or callable(value)


# For each keyword: the test of a value, what to ask for when it fails, and whether it is a list.
_KEYWORDS: dict[str, tuple[Callable[[Any], bool], str, bool]] = {
    "goal": (_is_text, "text", False),
    "success_criteria": (_is_text, "a list of sentences", True),
    "risk": (lambda v: v in RISKS or callable(v), f"{', '.join(RISKS)} or a function", False),
    "read_only": (_is_bool, "True or False", False),
    "category": (_is_text, "text", False),
    "requires_approval": (_is_bool, "True or False", False),
    "writes": (_is_name_or_function, "names of arguments, or a function", True),
    "reads": (_is_name_or_function, "names of arguments, or a function", True),
    "workspace": (_is_bool, "True or False", False),
    "command": (_is_text, "the name of an argument", False),
    "content": (_is_name_or_function, "the name of an argument, or a function", False),
    "to_json": (callable, "a function", False),
    "hints": (lambda value: isinstance(value, Mapping), "a mapping of keywords", False),
    "secret": (_is_text, "names of arguments", True),
    "not_secret": (_is_text, "names of arguments", True),
    "verify": (callable, "a list of checks", True),
    "rollback": (callable, "a function", False),
    "reconcile": (callable, "a function", False),
    "timeout": (_is_seconds, "a positive number of seconds", False),
    "retry_safe": (_is_bool, "True or False", False),
    "version": (_is_text, "text", False),
    "confinement": (lambda v: isinstance(v, Confinement), "left to pev.tools.shell", False),
}


def declare(name: str, options: Mapping[str, Any], base: Tool | None = None) -> Tool:
    """Check the keywords now: a misspelt one would otherwise weaken the gate in silence."""
    check_name(name, "The tool's name")
    fields = {}
    for keyword, value in options.items():
        if keyword not in _KEYWORDS:
            guess = nearest(keyword, _KEYWORDS)
            raise TypeError(f"{name}: Unknown keyword {keyword}. The nearest is {guess}.")
        if value is None:
            continue
        accepts, wanted, many = _KEYWORDS[keyword]
        if many:
            value = tuple(value) if isinstance(value, list | tuple | set | frozenset) else (value,)
        elif keyword in ("risk", "category") and isinstance(value, str):
            value = value.lower()
        if not all(map(accepts, value if many else [value])):
            raise ValueError(f"{name}: {keyword} must be {wanted}, not {options[keyword]!r}.")
        fields[keyword] = value
    check_category(fields.get("category"))
    if fields.get("read_only") and fields.get("writes"):
        raise ValueError(f"{name}: A read_only tool cannot have writes. Drop one of the two.")
    return replace(base, **fields) if base else Tool(name, **fields)


def missing_argument(names: Iterable[str], parameters: Collection[str]) -> str | None:
    """A complaint about the first of `names` that is not a parameter."""
    for name in names:
        if name not in parameters:
            return f"There is no argument {name}. The tool has: {', '.join(sorted(parameters))}."
    return None
