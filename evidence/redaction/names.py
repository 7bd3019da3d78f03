"""Tells from a name, and the value under it, whether that is a secret."""

from functools import lru_cache
from pathlib import PurePath
from typing import Literal

from pev.evidence.redaction import tables
from pev.evidence.redaction.literals import compiled, is_path, looks_generated

Kind = Literal["password", "credential", "key"]
"""A `key` is a name such as STRIPE_KEY or MENU_KEY, which only its value shows to be secret."""

_ENDINGS = (
    "key",
    *tables.PASSWORD_ENDINGS,
    *tables.PASSWORD_WORDS,
    *tables.CREDENTIAL_ENDINGS,
    *tables.CREDENTIAL_WORDS,
)
CLUES = tuple(
    ending.removesuffix("string")  # it may be written as a word of its own
    for ending in _ENDINGS
    if not any(other in ending for other in _ENDINGS if other != ending)
)
"""Every secret name holds one of these."""

# A path, a file's name, or a sentence.
_NOT_A_NAME = r"[/\\=]|\.(?!pass|pwd|auth|key|jwt|otp)[a-z]{1,4}$|( \S*){3}"


def is_secret_name(name: str) -> bool:
    """Whether a key, header or flag of this name holds a credential."""
    return kind_of(name) in ("password", "credential")


def holds_secret(name: str, value: object) -> bool:
    """Whether `value` is a secret, given that it goes under `name`."""
    kind = kind_of(name)
    if kind is None or value is None or isinstance(value, bool):
        return False
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if not isinstance(value, str | int | float | PurePath):
        return kind != "key" and name.lower() != "pass"
    text = hex(value) if isinstance(value, int) and value.bit_length() > 64 else str(value)
    if len(text) < 6 and text.replace(".", "").isdigit() and name.lower().endswith(tables.COUNTED):
        return False
    if is_path(text):
        # Base64 may begin with a slash too.
        names_a_file = kind != "password" and ("." in text or not looks_generated(text))
        if names_a_file or name.lower() == "pwd":
            return False
    return kind != "key" or _looks_like_a_key(name, text)


def _looks_like_a_key(name: str, text: str) -> bool:
    if " " in text or ":" in text:
        return False
    # An environment variable is seldom any other kind of key, so less will do.
    unlike_a_word = r"[A-Za-z]{3}\d{3}|\d{3}[A-Za-z]{3}|[A-Za-z0-9]{16}"
    return looks_generated(text) or bool(name.isupper() and compiled(unlike_a_word).search(text))


def is_literal_dollar(text: str, start: int, end: int) -> bool:
    """Whether the value is as in `'$ecret'`: single quotes expand nothing.

    They may stand in a string that does, so a name such as `'$DB_PASS'` is taken for a variable.
    """
    if not text.startswith("'$", start - 1) or not text[start + 1 : start + 2].isalpha():
        return False
    value, before = text[start:end], text[max(0, start - 200) : start].rpartition("\n")[2]
    return not (value.isupper() or "_" in value or has_clue(value) or before.count('"') % 2)


def has_clue(word: str) -> bool:
    return any(map(word.lower().__contains__, CLUES))


def kind_of(name: str) -> Kind | None:
    return _kind_of(name) if len(name) <= 100 else None


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> Kind | None:
    if not has_clue(name) or compiled(_NOT_A_NAME).search(name):
        return None
    words = [word.lower() for word in compiled(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+").findall(name)]
    while words and words[-1] in tables.STILL_THE_SECRET and words[-2:] != ["connection", "string"]:
        words.pop()
    if not words:
        return None
    joined = "".join(words)
    singular = joined.removesuffix("s")
    if words[-1] in tables.PASSWORD_WORDS or joined.endswith(tables.PASSWORD_ENDINGS):
        return "password"
    if singular.endswith("key"):
        if singular.removesuffix("key").endswith(tables.SECRET_KEYS):
            return "credential"
        is_qualified = len(words) > 1 and words[-1] in ("key", "keys")
        return "key" if is_qualified and words[-2] not in tables.PLAIN_KEYS else None
    if joined.endswith("tokens"):
        return "credential" if joined[:-6].endswith(tables.SECRET_TOKENS) else None
    if joined.endswith("token") and joined[:-5].endswith(tables.PLAIN_TOKENS):
        return None
    if singular.endswith(tables.CREDENTIAL_ENDINGS + tables.PASSWORD_ENDINGS):
        return "credential"
    return "credential" if words[-1] in tables.CREDENTIAL_WORDS else None
