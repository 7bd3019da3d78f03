"""Finds secrets in text, by the name that they go under, by their shape, or by their value.

Redaction takes linear time: every pattern starts on a literal or a word boundary, repeats
possessively, and cannot fail after an unbounded repeat that could hold its own start again. A
pattern stops at shell operators and substitutions: an approver must see everything that a command
would run.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from urllib.parse import quote, quote_plus

from pev.evidence import limits

MASK = "[REDACTED]"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_ENDING = re.compile(
    r"(pass(word|wd|phrase)|secret|credential|cookie|(access|auth|api|refresh|bearer)token)s?$"
    r"|(?<!page)(?<!next)(?<!continuation)token$|authorization$|connectionstring$"
    r"|(api|access|private|secret|signing|encryption|account|master|ssh|auth|subscription)keys?$"
)
_SECRET_LAST_WORDS = frozenset(["auth", "bearer", "cvv", "jwt", "otp", "pass", "pwd", "totp"])
# "token_value" is as secret as "token", while "token_type" is not.
_STILL_THE_SECRET = frozenset(
    [
        "base",
        "bytes",
        "confirm",
        "confirmation",
        "data",
        "hash",
        "header",
        "json",
        "pem",
        "str",
        "string",
        "text",
        "value",
    ]
)
_NOT_A_NAME = re.compile(r"[/\\=]|\.(?!pass|pwd|auth|key|jwt|otp)[a-z]{1,4}$|( \S*){3}")


def is_secret_name(name: str) -> bool:
    """Whether a key, header or flag of this name holds a credential."""
    return len(name) <= 100 and _is_secret_name(name)


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)]
    while words and words[-1] in _STILL_THE_SECRET and words[-2:] != ["connection", "string"]:
        words.pop()
    if not words or _NOT_A_NAME.search(name):
        return False
    return words[-1] in _SECRET_LAST_WORDS or bool(_SECRET_ENDING.search("".join(words)))


_NAMES = (
    r"(?:pass(?:word|wd|phrase)|(?<![a-z])pwd|(?<=_)pass|(?<=\")auth|secret|credentials?"
    r"|(?<!page)(?<!page_)(?<!next_)token"
    r"|(?:api|access|private|secret|signing|encryption|account)[_-]?key)(?:_base|_value|_hash)?"
)
# Code, not a credential: a type, a constant, a variable, or (by the `call` group) a call.
_LITERAL = r"(?i:none|null|nil|true|false|undefined|str|string|int|bool|bytes|any)\b"
_BARE = (
    rf"""(?![$\[{{=-]|{_LITERAL})"""
    r"""(?:[^\s"'`;&|<>()\[,\\$]|\$(?![({])|&(?=\w++(?![= ])))++(?P<call>(?=[(\[]))?"""
)
_QUOTED = r"""(?P<quote>\\?["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,1000}+)(?P=quote)"""
_VALUE = rf"""(?:{_QUOTED}|\\?["']?(?P<secret>{_BARE}))"""
# After a bare "NAME=", a space ends the value, and what follows is the command.
_ASSIGNED = r"""(?P<key>\\?["'])?(?:[ \t]{0,8}+(?:=>|:)[ \t]{0,8}+|[ \t]{1,8}+=[ \t]{0,8}+|=)"""
_COOKIE = r"""[\w.-]{1,200}+=(?:"[^\s"`;$]*+"|[^\s"'`;&|<>$\\]*+)"""
_PEM_BREAK = r"(?:\s|\\[rn])*+"

# Each pattern is tried only on text that holds one of its lower-case clues.
_PATTERNS: list[tuple[tuple[str, ...], str]] = [
    (
        ("private key",),
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        rf"(?:{_PEM_BREAK}(?:[A-Za-z-]{{4,20}}: [\w,-]++|[A-Za-z0-9+/=]{{16,}}+))*+"
        rf"(?:(?:{_PEM_BREAK}[A-Za-z0-9+/=]{{1,15}}+){{0,2}}{_PEM_BREAK}"
        r"-----END [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----)?",
    ),
    (("://",), r"""://[^\s/:@"'`]{0,200}+:(?P<secret>(?:[^\s/"'`$;|<>]|\$(?![({])){1,500})@"""),
    (("</",), rf"(?i)<[\w.-]{{0,40}}?{_NAMES}>(?P<secret>[^<>\n]{{1,1000}}+)</"),
    (("mysql", "mariadb"), rf"""(?<=\s)-p["']?(?P<secret>{_BARE})"""),
    (
        ("hooks.slack.com", "/api/webhooks/"),
        r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<secret>[\w/-]++)",
    ),
    (
        ("authorization",),
        rf"""(?i)authorization{_ASSIGNED}\\?["']?(?:(?:basic|bearer|token|digest|bot|apikey) )?+"""
        rf"(?P<secret>{_BARE})",
    ),
    (("bearer ",), r"(?i)\bbearer (?=[a-z]{0,19}+[\w.~+/-])(?P<secret>[\w.~+/-]{8,}+=*+)"),
    (("cookie",), rf"""(?i)cookie{_ASSIGNED}\\?["']?(?P<secret>{_COOKIE}(?:; ?{_COOKIE})*+)"""),
    (
        ("pass", "pwd", "secret", "credential", "token", "key", '"auth'),
        rf"(?i)(?:{_NAMES}){_ASSIGNED}{_VALUE}",
    ),
    (("--",), rf"(?i)--(?:[a-z]{{1,20}}-){{0,3}}(?:{_NAMES}) {_VALUE}"),
    (("curl ",), rf"""\s(?:-u|--user)[ =]["']?[\w.@-]{{1,200}}+:(?P<secret>{_BARE})"""),
    (
        ("sig=", "signature="),
        r"(?i)[?&](?:sig|(?:x-amz-|x-goog-)?signature)=(?P<secret>[\w%+/=-]++)",
    ),
    (("eyj",), r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    (("akia", "asia"), r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (("aiza",), r"\bAIza[\w-]{30,}+"),
    (
        ("sk-", "k_live_", "k_test_", "xox", "glpat-", "pypi-", "whsec_", "pevt_"),
        r"(?<![A-Za-z0-9])(?:sk-(?=[a-z_-]{0,40}+[A-Z0-9])[\w-]{16,}+|(?:[sr]k_(?:live|test)_|xox[a-z]-|glpat-|pypi-AgE|pevt_)"
        r"[\w-]{10,}+|whsec_[\w+/=]{10,}+)",
    ),
    (
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "npm_", "hf_"),
        r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|github_pat)_\w{20,}+|(?:npm|hf)_[A-Za-z0-9]{30,}+)",
    ),
]
_CLUES = [(clue, index) for index, (clues, _) in enumerate(_PATTERNS) for clue in clues]
_SUBSTITUTES = re.compile(r"\$[({]|`|^\$\w+$")
_OPERATOR = re.compile(r"[;&|<>]")
_WORD = re.compile(r"\w")
_INDEXED_FROM = 64


@cache
def _substitute(index: int) -> Callable[[Callable[[re.Match[str]], str], str], str]:
    return re.compile(_PATTERNS[index][1]).sub


def _mask(match: re.Match[str]) -> str:
    groups = match.groupdict()
    group: str | int = next((name for name in ("secret", "quoted") if groups.get(name)), 0)
    if groups.get("call") is not None:
        return match[0]
    if group == "quoted" and not groups.get("key") and _may_run(match[group]):
        return match[0]
    start, end = match.span(group)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


def _may_run(quoted: str) -> bool:
    """The "opening" quote may really be closing a string, with commands after it."""
    commands = _OPERATOR.match(quoted) or (" " in quoted and _OPERATOR.search(quoted))
    return bool(commands or _SUBSTITUTES.search(quoted))


class Redactor:
    """Masks credentials of well-known shapes, and the given values wherever they appear."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._given = frozenset(secrets)
        spellings = {spelling for secret in self._given for spelling in _spellings(secret)} - {""}
        # Trying each of many secrets on each of many strings would take quadratic time.
        many = len(spellings) > _INDEXED_FROM
        self._index = _Index(spellings) if many else None
        self._secrets = [] if many else sorted(spellings, key=len, reverse=True)

    @property
    def knows_secrets(self) -> bool:
        return bool(self._given)

    def knowing(self, secrets: Iterable[str]) -> "Redactor":
        return type(self)(self._given.union(secrets))

    def __call__(self, text: str) -> str:
        return self.mask_shapes(self.mask_values(text))

    def mask_values(self, text: str) -> str:
        if self._index:
            return self._index.mask(text)
        for secret in self._secrets:
            if secret in text:
                text = MASK.join(_mask_value(secret, part) for part in text.split(MASK))
        return text

    @staticmethod
    def mask_shapes(text: str) -> str:
        lowered = text.lower()
        for index in sorted({index for clue, index in _CLUES if clue in lowered}):
            text = _substitute(index)(_mask, text)
        return text


class Withholder(Redactor):
    """For text that may hold a secret whose value is not known here: none of it is kept."""

    def mask_values(self, text: str) -> str:
        return MASK if text else text


class _Index:
    """Finds any of many secrets in one pass, by their first four characters and their lengths."""

    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets
        self._short_starts = {secret[0] for secret in secrets if len(secret) < 4}
        lengths: dict[str, set[int]] = {}
        for secret in secrets:
            if len(secret) >= 4:
                lengths.setdefault(secret[:4], set()).add(len(secret))
        self._lengths = {start: sorted(sizes) for start, sizes in lengths.items()}

    def mask(self, text: str) -> str:
        parts, kept_from = [], 0
        # Secrets that all begin alike, in a text of that beginning, would take quadratic time.
        probes = limits.SECRET_PROBES * len(text) + 10_000
        for start in range(len(text)):
            if start < kept_from:
                continue
            found = 0
            if sizes := self._lengths.get(text[start : start + 4]):
                for size in reversed(sizes[: bisect_right(sizes, len(text) - start)]):
                    probes -= 1 + size // 256
                    if probes < 0 or text[start : start + size] in self._secrets:
                        found = len(text) - start if probes < 0 else size
                        break
            if not found and text[start] in self._short_starts:
                found = self._short_word(text, start)
            if found:
                parts += [text[kept_from:start], MASK]
                kept_from = start + found
        return "".join(parts) + text[kept_from:]

    def _short_word(self, text: str, start: int) -> int:
        if not (start and _WORD.match(text, start - 1)):
            for size in (3, 2, 1):
                end = start + size
                if text[start:end] in self._secrets and not _WORD.match(text, end):
                    return size
        return 0


def _mask_value(secret: str, text: str) -> str:
    if len(secret) >= 4:
        return text.replace(secret, MASK)
    # Masking a few characters inside every word that holds them would leave nothing to read.
    return re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)


def _spellings(secret: str) -> set[str]:
    """The ways in which a value turns up in an error text, a JSON body or a URL."""
    raw = secret.encode(errors="backslashreplace")
    return {
        secret,
        secret.strip(),
        repr(secret)[1:-1],
        repr(raw)[2:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
    }


redact = Redactor()
"""For text that belongs to no call."""
