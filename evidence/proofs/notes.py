"""Ed25519 keys, signed notes and checkpoints, by c2sp.org/signed-note and /tlog-checkpoint.

`cryptography` is imported only to sign or verify, so that a governed call never pays for it.
"""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, BinaryIO, Self

from msgspec import Struct

from pev.evidence.errors import InvalidInput, TooLarge
from pev.evidence.lazy_regex import regex
from pev.evidence.limits import NOTE_BYTES, NOTE_SIGNATURES
from pev.evidence.proofs.errors import NotProved

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PRIVATE = "PRIVATE+KEY+"

_ED25519 = b"\x01"
_KEY = regex(r"([^\s+\x00-\x1f\ud800-\udfff]+)\+([0-9a-f]{8})\+(A[A-Za-z0-9+/]{43})")
_SIGNATURE = regex(r"\u2014 ([^\s+]+) (\S+)")
_FORBIDDEN = regex(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")
_CHECKPOINT = regex(r"(.+)\n(0|[1-9][0-9]{0,18})\n(.{44})\n(?:.+\n)*")


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Empty unless `text` is the one spelling of its bytes, so that no change of it passes."""
    try:
        data = b64decode(text, validate=True)
    except ValueError:
        return b""
    return data if to_base64(data) == text else b""


def read_text(file: BinaryIO) -> str:
    """A saved key or note, whichever encoding and line ends it was saved with."""
    if len(data := file.read(NOTE_BYTES + 1)) > NOTE_BYTES:
        raise TooLarge(
            f"{file.name} is larger than the limit of {NOTE_BYTES:,} bytes for keys or a "
            "checkpoint. Check that it is the right file."
        )
    text = data.decode(json.detect_encoding(data), errors="replace")
    return "".join(f"{line.rstrip()}\n" for line in text.strip().splitlines())


def _key_parts(text: str) -> tuple[str, str, bytes] | None:
    match = _KEY.fullmatch(text)
    if match is None or (key := from_base64(match[3]))[:1] != _ED25519:
        return None
    return match[1], match[2], key[1:]


class PublicKey(Struct, frozen=True):
    """As text it is `name+id+key`, the form that other verifiers of notes take."""

    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = _key_parts(text)
        if parts is None or (key := cls(parts[0], parts[2])).id.hex() != parts[1]:
            # The text is left out of the message, since it may be a private key.
            raise InvalidInput("That is not a public key. Give the line from `pev audit key`.")
        return key

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.raw)}"

    def signed(self, text: str, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, text.encode())
        except InvalidSignature:
            return False
        return True


@dataclass(frozen=True, slots=True)
class PrivateKey:
    name: str
    seed: bytes = field(default_factory=lambda: os.urandom(32), repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = _key_parts(text.removeprefix(PRIVATE))
        if parts is None or (key := cls(parts[0], parts[2])).public.id.hex() != parts[1]:
            raise InvalidInput("That is not a private key.")
        return key

    @property
    def public(self) -> PublicKey:
        return PublicKey(self.name, self._ed25519().public_key().public_bytes_raw())

    def reveal(self) -> str:
        return f"{PRIVATE}{self.name}+{self.public.id.hex()}+{to_base64(_ED25519 + self.seed)}"

    def sign(self, text: str) -> str:
        """The note of `text`, which ends in a newline."""
        signature = self.public.id + self._ed25519().sign(text.encode())
        return f"{text}\n\u2014 {self.name} {to_base64(signature)}\n"

    def _ed25519(self) -> "Ed25519PrivateKey":
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return Ed25519PrivateKey.from_private_bytes(self.seed)


def _split(note: str, what: str) -> tuple[str, list[tuple[str, bytes]]]:
    text, _, block = note.rpartition("\n\n")
    if text and block.count("\n\u2014 ") >= NOTE_SIGNATURES:  # each one hashes the whole text
        raise NotProved(f"{what} has more than {NOTE_SIGNATURES} signatures. Keep those you trust.")
    lines = [_SIGNATURE.fullmatch(line) for line in block[:-1].split("\n")]
    signatures = [(line[1], from_base64(line[2])) for line in lines if line]
    if (
        not (text and block.endswith("\n") and len(note) <= NOTE_BYTES)
        or _FORBIDDEN.search(note)
        or sum(len(signature) > 4 for _, signature in signatures) != len(lines)
    ):
        raise NotProved(
            f"{what} is not a signed note: text, an empty line, then lines that start with an "
            "em dash. Use it exactly as pev wrote it, saved as UTF-8."
        )
    return f"{text}\n", signatures


def open_note(note: str, keys: Iterable[PublicKey], what: str) -> tuple[str, PublicKey]:
    """The text of a note, and one of `keys` that signed it. Other keys' signatures are ignored."""
    text, signatures = _split(note, what)
    known = {(key.name, key.id): key for key in keys}
    signer = None
    for name, signature in signatures:
        if key := known.get((name, signature[:4])):
            if not key.signed(text, signature[4:]):
                raise NotProved(f"{what} was changed after it was signed.")
            signer = key
    if signer is None:
        name, signature = signatures[0]
        raise NotProved(
            f"{what} is not signed by a trusted key. It names the key {name[:200]}+"
            f"{signature[:4].hex()}; ask the log's owner whether that is theirs."
        )
    return text, signer


class Checkpoint(Struct, frozen=True):
    """The root of the first `size` events of the log that is named `origin`."""

    origin: str
    size: int
    root: bytes

    @classmethod
    def open(cls, note: str, keys: Iterable[PublicKey], what: str) -> tuple[Self, PublicKey]:
        text, signer = open_note(note, keys, what)
        return cls._parse(text, what), signer

    @classmethod
    def unverified(cls, note: str, what: str) -> Self:
        return cls._parse(_split(note, what)[0], what)

    @classmethod
    def _parse(cls, text: str, what: str) -> Self:
        match = _CHECKPOINT.fullmatch(text)
        if match is None or len(root := from_base64(match[3])) != 32:
            raise NotProved(
                f"{what} does not hold a log's name, size and root. "
                "Use what `pev audit checkpoint` printed."
            )
        return cls(match[1], int(match[2]), root)

    @property
    def text(self) -> str:
        return f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n"
