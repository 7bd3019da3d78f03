"""Turns arguments, results and errors into what may be stored: redacted, bounded JSON."""

import hmac
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any

import msgspec

from pev.evidence import limits
from pev.evidence.models import fields_of, is_wrapped_secret
from pev.evidence.records.runs import Fidelity, Form
from pev.evidence.redaction import MASK, Redactor, holds_secret, password_positions, redact

_SEQUENCES = (list, tuple, set, frozenset)
_LOOKAHEAD = 4096
_COMMON = frozenset(
    ["none", "null", "true", "false", "auto", "basic", "bearer", "default", "oauth", "token"]
)
_IN_LIST = object()


def encodable(text: str) -> str:
    """`text` with each lone surrogate spelled out, since UTF-8 has no room for one."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def record_text(text: str, redactor: Redactor = redact, limit: int = limits.PREVIEW_CHARS) -> str:
    """`text` redacted and cut to about `limit` characters, saying so if it was cut."""
    shown = redactor.mask_values(text)
    if len(shown) > limit + _LOOKAHEAD:
        # Reading past the cut finds a secret that straddles it. The very end is dropped, as it
        # may hold the start of another.
        shown = redactor.mask_shapes(shown[: limit + _LOOKAHEAD])[:-512]
    else:
        shown = redactor.mask_shapes(shown)
        if len(shown) <= limit:
            return encodable(shown)
    return _shortened(encodable(shown[:limit]), f"{len(text):,} characters")


def record_label(text: str | None) -> str | None:
    """A short text, such as a session's id, as a run stores it."""
    return None if text is None else record_text(text, redact, limits.SUMMARY_CHARS)


def record_intent(text: str, redactor: Redactor) -> str:
    """Of a long text the start and the end are kept, since the user's latest words come last."""
    if len(text) <= limits.RECORDED_INTENT_CHARS:
        return encodable(redactor(text))
    start = limits.RECORDED_INTENT_CHARS // 4
    end = limits.RECORDED_INTENT_CHARS - start
    # As in `record_text`, reading past the cut finds a secret that straddles it.
    tail = redactor.mask_values(text)
    if len(tail) > end + _LOOKAHEAD:
        tail = redactor.mask_shapes(tail[-end - _LOOKAHEAD :])[512:]
    else:
        tail = redactor.mask_shapes(tail)
    return f"{record_text(text, redactor, start)} ...{encodable(tail[-end:])}"


def record_error(error: BaseException | str, redactor: Redactor = redact) -> str:
    if isinstance(error, str):
        return record_text(error, redactor)
    name, text = type(error).__name__, _safely(str, error)
    return record_text(f"{name}: {text}" if text else name, redactor)


def summarize(recorded: Any, limit: int = limits.SUMMARY_CHARS) -> str:
    """A value that is already redacted, as one short piece of text."""
    text = recorded if isinstance(recorded, str) else msgspec.json.encode(recorded).decode()
    return text if len(text) <= limit else _shortened(text[:limit], f"{len(text):,} characters")


def record_value(
    value: Any, redactor: Redactor = redact, limit: int = limits.VALUE_BYTES, salt: bytes = b""
) -> tuple[Any, Fidelity | None]:
    """The JSON to store for `value`, and how it differs from the true value, if it does.

    A preview gets a digest only with the store's `salt`: a plain one would confirm a guess.
    """
    if value is None:
        return None, None
    renderer = _Renderer(redactor, limit)
    try:
        shown = renderer.render(value, 0)
    except Exception:  # a result may be any object, with any behaviour
        return f"<{type(value).__name__}>", Fidelity(form="described")
    if renderer.room < 0:
        whole = _bytes_of(value)
        text = shown if isinstance(shown, str) else msgspec.json.encode(shown).decode()
        preview = _shortened(text[: limits.PREVIEW_CHARS], f"{len(whole):,} bytes")
        digest = hmac.digest(salt + b"preview", whole, "sha256").hex() if salt else None
        return preview, Fidelity(form="preview", size=len(whole), sha256=digest)
    if renderer.form == "described" and isinstance(value, Path) and shown == str(value):
        return shown, Fidelity(form="path")
    if type(value) is Decimal and shown == str(value):
        return shown, Fidelity(form="described", is_decimal=True)
    return shown, Fidelity(form=renderer.form) if renderer.form else None


def record_result(value: Any, redactor: Redactor, salt: bytes = b"") -> tuple[Any, Fidelity | None]:
    """As `record_value`, but a secret that the value names is masked in the rest of it too."""
    shown, note = record_value(value, redactor, salt=salt)
    if note is not None and note.form in ("redacted", "preview"):
        with suppress(Exception):  # a result may be any object, with any behaviour
            if secrets := list(_guessed_secrets(None, value)):
                return record_value(value, redactor.knowing(secrets), salt=salt)
    return shown, note


class VarKeyword(msgspec.Struct, frozen=True):
    """A function's `**` parameter, which collects each argument that has no parameter."""

    name: str
    other_parameters: frozenset[str]


class Secrecy(msgspec.Struct, frozen=True):
    """What a tool's author says of its arguments, by name in any letter case."""

    secret: Collection[str] = ()
    not_secret: Collection[str] = ()
    var_keyword: VarKeyword | None = None

    def says(self, name: str) -> bool | None:
        """What is said of the argument itself, or else of the `**` parameter that collects it."""
        said = self._names(name.removeprefix("**"))
        if said is None and self.var_keyword and name not in self.var_keyword.other_parameters:
            return self._names(self.var_keyword.name)
        return said

    def _names(self, name: str) -> bool | None:
        for names, answer in ((self.secret, True), (self.not_secret, False)):
            if names and any(name.casefold() == other.casefold() for other in names):
                return answer
        return None


def record_arguments(
    arguments: Mapping[str, Any],
    secrecy: Secrecy,
    redactor: Redactor,
    limit: int,
    salt: bytes = b"",
) -> tuple[dict[str, Any], dict[str, Fidelity]]:
    """The JSON to store for a call's arguments, and a note on each that is not exact."""
    shown: dict[str, Any] = {}
    notes: dict[str, Fidelity] = {}
    for name, value in arguments.items():
        key = _unused(record_text(name, redact, limits.NAME_CHARS), shown)
        note: Fidelity | None
        said = secrecy.says(name)
        if (said and value is not None) or (said is None and _hidden(name, value)):
            shown[key], note = MASK, Fidelity(form="redacted")
        else:
            shown[key], note = record_value(value, redactor, limit, salt)
        if note is not None and note.form == "preview":
            hides_secret = MASK in shown[key] or any(secrets_in({name: value}, secrecy))
            note = msgspec.structs.replace(note, hides_secret=hides_secret)
        if note is not None:
            notes[key] = note
    return shown, notes


def secrets_in(arguments: Mapping[str, Any], secrecy: Secrecy) -> Iterator[str]:
    """The secret values among the arguments, so that they can be masked wherever they recur."""
    for name, value in arguments.items():
        said = secrecy.says(name)
        if said:
            yield from _leaves(value)
        else:
            yield from _guessed_secrets(name if said is None else None, value)


def _guessed_secrets(name: Any, value: Any) -> Iterator[str]:
    """A guess is not spread on a word as common as `none`, which would garble the rest."""
    for found in _named_secrets(name, value):
        if len(found) >= 4 and found.lower() not in _COMMON:
            yield found


def _named_secrets(name: Any, value: Any) -> Iterator[str]:
    if _hidden(name, value):
        for leaf in _leaves(value):
            yield leaf
            # "Bearer abc" and "sid=abc; theme=dark" come back in errors as just "abc".
            parts = leaf.replace("=", " ").replace(";", " ").split()[1:32]
            yield from (part for part in parts if len(part) >= 8)
    else:
        for key, item in _children(value, name):
            yield from _named_secrets(key, item)


def _leaves(value: Any) -> Iterator[str]:
    if is_wrapped_secret(value):
        value = value.get_secret_value()
    if isinstance(value, bytes | bytearray):
        yield value.decode(errors="backslashreplace")
        yield repr(bytes(value))[2:-1]
    elif children := _children(value):
        for key, item in children:
            yield from _leaves(item)
            if isinstance(value, Mapping) and isinstance(key, str) and len(key) >= 12:
                yield key
    elif value is not None and not isinstance(value, (bool, Mapping, *_SEQUENCES)):
        yield (text := _safely(str, value))
        if "\n" in text:
            yield from (line.strip() for line in text.splitlines() if len(line.strip()) >= 8)


def _children(value: Any, name: Any = None) -> list[tuple[Any, Any]]:
    """What a container holds, each item with the name that it goes under, if any."""
    if isinstance(value, str | int | float | bytes):
        return []
    mapping = value if isinstance(value, Mapping) else fields_of(value)
    if mapping is not None:
        # Headers and environments are often lists of {"name": ..., "value": ...}.
        label = mapping.get("name") or mapping.get("key") or mapping.get("Name")
        return [
            (label if key in ("value", "Value") else key, item) for key, item in mapping.items()
        ]
    if not isinstance(value, _SEQUENCES):
        return []
    items = list(value)
    if name is _IN_LIST and len(items) == 2:  # one of a list of (name, value) pairs
        return [(None, items[0]), (items[0], items[1])]
    return list(zip(_names_in_list(items), items, strict=False))


def _names_in_list(items: list[Any]) -> list[Any]:
    """A list may be a command, in which a word goes under the flag before it."""
    dashes = [item[:2] if isinstance(item, str) and item[:1] == "-" else "" for item in items]
    names = [_IN_LIST]
    names += (item if dash == "--" else _IN_LIST for item, dash in zip(items, dashes, strict=True))
    if any(dashes) and all(isinstance(item, str) for item in items):
        for position in password_positions(items):
            names[position] = "password"
    return names


def _hidden(name: Any, value: Any) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    return (isinstance(name, str) and holds_secret(name, value)) or is_wrapped_secret(value)


class _Renderer:
    """Copies one value as JSON until `room` bytes are used up."""

    def __init__(self, redactor: Redactor, room: int) -> None:
        self.redactor = redactor
        self.room = room
        self.form: Form | None = None

    def render(self, value: Any, depth: int, name: Any = None) -> Any:
        self.room -= 2
        kind = type(value)
        if value is None or kind is bool:
            return value
        if _hidden(name, value):
            self.form = "redacted"
            return MASK
        if kind is str:
            return self._text(value)
        if (kind is int and value.bit_length() < 1000) or (kind is float and math.isfinite(value)):
            text = repr(value)
            return value if self._text(text) == text else MASK
        if kind is not list and kind is not dict:
            self.form = self.form or "described"
        if depth > limits.NESTING:
            self.form = self.form or "described"
            return "..."
        mapping = value if isinstance(value, Mapping) else fields_of(value)
        if mapping is not None:
            return self._mapping(list(mapping), self._items(value, depth, name), depth)
        if isinstance(value, _SEQUENCES):
            return self._items(value, depth, name)
        return self._text(_describe(value))

    def _items(self, container: Any, depth: int, label: Any) -> list[Any]:
        items = []
        for name, item in _children(container, label):
            if self.room < 0:
                break
            items.append(self.render(item, depth + 1, name))
        return items

    def _mapping(self, keys: list[Any], items: list[Any], depth: int) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for key, item in zip(keys, items, strict=False):
            label = self.render(key, depth + 1)
            if not isinstance(label, str):
                self.form = self.form or "described"
                label = msgspec.json.encode(label).decode()
            shown[_unused(label, shown)] = item
        return shown

    def _text(self, text: str) -> str:
        size = len(text) if text.isascii() else len(text.encode(errors="backslashreplace"))
        self.room -= size
        if self.room < 0:
            return record_text(text, self.redactor)
        redacted = self.redactor(text)
        shown = encodable(redacted)
        if redacted != text:
            self.form = "redacted"
        elif shown != text:
            self.form = self.form or "described"
        return shown


def _describe(value: Any) -> str:
    match value:
        case Enum():
            return f"{type(value).__name__}.{value.name}"
        case bytes() | bytearray():
            return value.decode(errors="backslashreplace")
        case date() | time():
            return value.isoformat()
        case int():
            return hex(value) if value.bit_length() >= 1000 else str(int(value))
        case str() | PurePath():
            return str(value)
    return _safely(str, value)


def _bytes_of(value: Any) -> bytes:
    """What a preview's size and digest are taken of."""
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if not isinstance(value, str):
        try:
            return msgspec.json.encode(value, enc_hook=_describe)
        except Exception:
            value = _safely(repr, value)
    return str.encode(value, errors="surrogatepass")


def _safely(convert: Any, value: Any) -> str:
    try:
        return str(convert(value))
    except Exception:
        return f"<{type(value).__name__}>"


def _unused(key: str, taken: Collection[str]) -> str:
    """Two keys that look alike once redacted must not hide each other."""
    while key in taken:
        key = f"{key} ({len(taken)})"
    return key


def _shortened(start: str, size: str) -> str:
    return f"{start}... [shortened; {size} in all]"
