"""The receipt as a file, as docs/reference/receipts.md specifies it, and reading one."""

import json
import math
from collections import Counter
from collections.abc import Collection
from hashlib import sha256
from typing import Any, Literal, NoReturn

import msgspec
from msgspec import UNSET, UnsetType

from pev.evidence.journal import encode
from pev.evidence.limits import RECEIPT_BYTES
from pev.evidence.proofs.errors import NotProved

FORMAT = "pev-receipt"
VERSION = 2
"""The latest. A single run's receipt is of version 1, which has no `scope`."""
PRUNED = "pruned"
"""The kind of the one event that may write the records of several runs."""

Document = dict[str, Any]
"""A record or an event, kept as plain JSON since its hash covers fields that we may not know."""


class Part(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class Records(Part, frozen=True):
    runs: list[Document]
    contracts: list[Document]
    bundles: list[Document]
    ledger: list[Document]


class Entry(Part, frozen=True):
    index: int
    event: Document
    proof: list[str]


class Consistency(Part, frozen=True):
    size: int
    root: str
    proof: list[str]


class Scope(Part, frozen=True):
    """The whole that a receipt covers, and every run in it."""

    kind: Literal["session", "task", "plan", "bundle"]
    id: str
    runs: list[str]


class Receipt(Part, frozen=True):
    format: Literal["pev-receipt"]
    version: Literal[1, 2]
    run_id: str | None
    summary: list[str]
    records: Records
    events: list[Entry]
    checkpoint: str
    consistency: Consistency | None
    signature: str
    scope: Scope | UnsetType = UNSET

    def __post_init__(self) -> None:
        scope = self.scope
        if (scope is UNSET) != (self.version == 1):
            raise ValueError("`scope` is required in version 2, and in no other")
        if scope is UNSET and self.run_id is None:
            raise ValueError("`runId` is null")
        if scope is not UNSET and self.run_id != run_id_of(scope):
            raise ValueError("`runId` does not agree with `scope`")


def run_id_of(scope: Scope) -> str | None:
    return scope.id if scope.kind in ("task", "plan") else None


def digest(value: Any) -> str:
    return sha256(encode(value)).hexdigest()


def signed_text(receipt: Receipt) -> str:
    """What `signature` signs. Its second line is no number, so it cannot pass for a checkpoint."""
    body = {key: value for key, value in msgspec.to_builtins(receipt).items() if key != "signature"}
    what = f"run {receipt.run_id}" if receipt.scope is UNSET else receipt.scope.kind
    return f"{FORMAT}/v{receipt.version}\n{what}\nsha256 {digest(body)}\n"


def belongs(table: str, document: Document, subjects: Collection[str], scope: Scope | None) -> bool:
    """Whether a record is of one of these runs or grants, or is a bundle by hand in the scope.

    A posted record may share only their id.
    """
    if table == "bundles" and document.get("runId") is None:
        if scope is None or scope.kind not in ("session", "bundle"):
            return False
        return document.get("id" if scope.kind == "bundle" else "sourceSessionId") == scope.id
    if table == "runs" or (table == "ledger" and document.get("grant")):
        return document.get("id") in subjects
    return document.get("runId") in subjects


def to_bytes(receipt: Receipt) -> bytes:
    """ASCII, which no terminal obeys and no shell's redirection re-encodes wrongly."""
    return json.dumps(msgspec.to_builtins(receipt), indent=2).encode() + b"\n"


def from_bytes(data: bytes) -> Receipt:
    if len(data) > RECEIPT_BYTES:
        _refuse(f"it is larger than the limit of {RECEIPT_BYTES:,} bytes")
    try:
        found = json.loads(
            data, object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite
        )
        encode(found)
    except json.JSONDecodeError as error:
        _refuse(f"it is not JSON (line {error.lineno}, column {error.colno}: {error.msg})")
    except UnicodeError:
        _refuse("its text is not valid UTF-8 or UTF-16")
    except (RecursionError, ValueError):
        _refuse("it is nested too deeply, or holds a number that is too large")
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        _refuse(f'it does not say "format": "{FORMAT}"')
    if type(version := found.get("version")) is int and version > VERSION:
        raise NotProved(f"This receipt is of a later version than {VERSION}. Upgrade pev.")
    try:
        return msgspec.convert(found, Receipt)
    except msgspec.ValidationError as error:
        _refuse(str(error)[:300])


def _object(pairs: list[tuple[str, Any]]) -> Document:
    found = dict(pairs)
    if len(found) != len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        _refuse(f"the key {json.dumps(name[:100])} is repeated")
    return found


def _finite(text: str) -> float:
    # The canonical form of any other would be that of null.
    if not math.isfinite(number := float(text)):
        _refuse(f"{text[:40]} is not a finite number")
    return number


def _refuse(why: str) -> NoReturn:
    raise NotProved(
        f"This is not a receipt: {why}. Use the file as `pev audit receipt` wrote it."
    ) from None
