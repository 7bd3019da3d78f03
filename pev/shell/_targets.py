"""Tells from the name of a script or target whether it builds, tests, lints or formats."""

import re

from pev.evidence.lazy_regex import regex

_CHECKS = frozenset(
    """analyse analyze assemble bench benchmark benchmarks build check checks checkstyle ci clippy
    compile cov coverage detekt doctest e2e eslint fmt format formatting jest ktlint lint linter
    linting mypy prettier pyright pytest rspec rubocop ruff runtest runtests scalafmt spec specs
    spotless staticcheck stylelint test tests tsc typecheck types typing unit unittest unittests
    validate verify vet vitest""".split()  # noqa: SIM905
)
_SHIPS = regex(r"deploy|publish|install|upload|push|release", re.I)
_OTHER_WORK = frozenset(
    """add bootstrap bump clean cleanup commit connected create db delete deps destroy docker down
    download drop fetch image images jib link live login migrate migration migrations nuke promote
    provision prune pull purge remote remove reset restore rm rollback seed send serve setup ship
    staging start submit sync tag teardown up update upgrade wipe""".split()  # noqa: SIM905
)
_WORD = regex(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")


def is_check(name: str, more: str = "") -> bool:
    """`test:unit`, `lint-fix` and `assembleDebug` are; `build:deploy` and `test-setup` are not.

    `more` are the last words of further names that are checks for one runner, as `all` is for make.
    """
    if not re.fullmatch(r"[\w:./@-]+", name) or _SHIPS.search(name):
        return False
    if name.rpartition(":")[2] in more.split():
        return True
    words = {word.lower() for word in _WORD.findall(name)}
    if words & {"and", "then"}:
        return words - {"and", "then"} <= _CHECKS
    if words & {"prod", "production"} and "build" not in words:
        return False
    return bool(words & _CHECKS) and not words & _OTHER_WORK


def ships(argument: str) -> bool:
    """Whether an argument tells a script to do more than check, as in `build.sh deploy`."""
    return _SHIPS.fullmatch(argument) is not None
