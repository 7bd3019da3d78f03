"""Finds secrets in text, by the name that they go under, by their shape, or by their value.

Every pattern starts on a literal or a word boundary and repeats possessively, so that redaction
takes linear time. A pattern stops at shell operators and substitutions: an approver must see
everything that a command would run.
"""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from urllib.parse import quote, quote_plus

MASK = "[REDACTED]"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(r"pass(word|wd|phrase)s?$|secrets?$|^credentials?$|^cookies?$")
_SECRET_ENDING = re.compile(
    r"(?<!page)(?<!next)(?<!continuation)token$|authorization$|connectionstring$"
    r"|(api|access|private|secret|signing|encryption|account|master|ssh|auth|subscription)keys?$"
)
_SECRET_LAST_WORDS = frozenset(["auth", "bearer", "cvv", "jwt", "otp", "pass", "pwd", "totp"])
_ABOUT_A_SECRET = frozenset(
    ["arn", "count", "dir", "file", "id", "length", "name", "path", "policy", "type", "url"]
)


def is_secret_name(name: str) -> bool:
    """Whether a key, header or flag of this name holds a credential."""
    return len(name) <= 100 and _is_secret_name(name)


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or words[-1] in _ABOUT_A_SECRET:
        return False
    return bool(
        words[-1] in _SECRET_LAST_WORDS
        or any(_SECRET_WORD.search(word) for word in words)
        or _SECRET_ENDING.search("".join(words))
    )


_NAMES = (
    r"pass(?:word|wd|phrase)|(?<![a-z])pwd|secret|credentials?|(?<!page)(?<!page_)(?<!next_)token"
    r"|(?:api|access|private|secret|signing|encryption|account)[_-]?key"
)
_BARE = r"""(?![$\[{=-])(?:[^\s"'`;&|<>(),\\$]|\$(?![({]))++"""
_QUOTED = r"""(?P<quote>\\?["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,1000}+)(?P=quote)"""
_VALUE = rf"""(?:{_QUOTED}|\\?["']?(?P<secret>{_BARE}))"""
_ASSIGNED = r"""\\?["']?[ \t]{0,8}+(?:=>|[:=])[ \t]{0,8}+"""
_COOKIE = r"""[\w.-]{1,200}+=[^\s"'`;&|<>$\\]*+"""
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
    (("://",), r"""://[^\s/:@"'`]{0,200}+:(?P<secret>(?:[^\s/"'`$]|\$(?![({])){1,500})@"""),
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
        ("pass", "pwd", "secret", "credential", "token", "key"),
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
        r"(?<![A-Za-z0-9])(?:sk-[\w-]{16,}+|(?:[sr]k_(?:live|test)_|xox[a-z]-|glpat-|pypi-AgE|pevt_)"
        r"[\w-]{10,}+|whsec_[\w+/=]{10,}+)",
    ),
    (
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "npm_", "hf_"),
        r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|github_pat)_\w{20,}+|(?:npm|hf)_[A-Za-z0-9]{30,}+)",
    ),
]
_CLUES = [(clue, index) for index, (clues, _) in enumerate(_PATTERNS) for clue in clues]
_RUNS_CODE = re.compile(r"\$[({]|`|^\$\w+$|^\s*[;&|]|[;&|]\s|\s[;&|<>]")


@cache
def _substitute(index: int) -> Callable[[Callable[[re.Match[str]], str], str], str]:
    return re.compile(_PATTERNS[index][1]).sub


def _mask(match: re.Match[str]) -> str:
    groups = match.groupdict()
    group: str | int = next((name for name in ("secret", "quoted") if groups.get(name)), 0)
    if group == "quoted" and _RUNS_CODE.search(match[group]):
        return match[0]
    start, end = match.span(group)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


class Redactor:
    """Masks credentials of well-known shapes, and the given values wherever they appear."""

    __slots__ = ("_secrets",)

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
        self._secrets = sorted(spellings - {""}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        return self.mask_shapes(self.mask_values(text))

    def mask_values(self, text: str) -> str:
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
