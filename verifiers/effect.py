"""The base of the built-in effect checks.

Each is plain data that can be called. So the same check can be written in Python or in the
settings, and stored in a contract to be run again by any process.
"""

import os
from collections.abc import Iterator
from typing import Any, Self

import msgspec

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call
from pev.verifiers.templates import placeholders


class EffectCheck(
    msgspec.Struct, frozen=True, tag_field="check", rename="camel", forbid_unknown_fields=True
):
    async def __call__(self, call: Call) -> Check:
        raise TypeError("Use one of the checks in pev.verifiers.")

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def looks_at_world(self) -> bool:
        """False for a check that has only the tool's own word to go by."""
        return True

    def seconds(self, default: float) -> float:
        """Its deadline, given the one that the settings give each check."""
        return default

    def rooted(self, directory: str) -> Self:
        """This check as a settings file in `directory` means it."""
        return self

    def arguments(self) -> list[str]:
        """The arguments that its placeholders name."""
        names = (name.partition(".")[0] for text in _texts(self) for name in placeholders(text))
        return [name for name in names if name != "result"]


def template(value: str | os.PathLike[str]) -> str:
    """Text is a template already. A `Path` is not, so its braces are escaped."""
    return value if isinstance(value, str) else literal(str(value))


def literal(text: str) -> str:
    for name in set(placeholders(text)):
        text = text.replace(f"{{{name}}}", f"{{{{{name}}}}}")
    return text


def under(directory: str, template: str) -> str:
    """A path that starts with an argument is the call's; any other relative one is the file's."""
    return template if template.startswith("{") else os.path.join(literal(directory), template)


def verdict(passed: bool, expected: str, found: str, **fields: Any) -> Check:
    if passed:
        return Check(status="passed", summary=f"As expected: {expected}.", **fields)
    return Check(status="failed", summary=f"Expected {expected}, but found {found}.", **fields)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, EffectCheck):
        for field in value.__struct_fields__:
            if field != "query":
                yield from _texts(getattr(value, field))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
