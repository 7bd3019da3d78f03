"""Tells from the name of a script or target whether it builds, tests, lints or formats."""

import re

from pev.evidence.lazy_regex import regex

# Whatever these are applied to, it is tested, linted or built.
_ALWAYS_CHECKS = frozenset(
    """assemble bench benchmark benchmarks build checkstyle clippy compile coverage detekt doctest
    e2e eslint jest ktlint lint linter linting mypy prettier pyright pytest rspec rubocop ruff
    runtest runtests scalafmt spotless staticcheck stylelint test tests tsc typecheck unittest
    unittests vitest""".split()  # noqa: SIM905
)
# These may mean something else, as in `format-disk` and `check-in`.
_CHECKS = _ALWAYS_CHECKS | frozenset(
    """analyse analyze check checks ci cov fmt format formatting spec specs types typing unit
    validate verify vet""".split()  # noqa: SIM905
)
_ABOUT_CODE = frozenset(
    """all api app apply backend black c changed client code codegen config cpp cs css debug dev
    diff doc docs examples fast files fix frontend full generated go headers html imports
    integration java js json kotlin lib license licenses links local lock main markdown md only
    project proto py python quick race report rs run rust sh shell source sources spelling sql src
    staged strict style swift syntax toml ts type ui watch web write yaml
    yml""".split()  # noqa: SIM905
)
_SHIPS = regex(r"deploy|publish|install|upload|push|release", re.I)
_OTHER_WORK = frozenset(
    """add bootstrap bump burn clean cleanup cluster commit connected create db delete deps destroy
    disk docker down download drop erase fetch flash image images infra jib kill link live login
    migrate migration migrations nuke promote provision prune pull purge reboot remote remove reset
    restart restore rm rollback seed send serve setup ship shutdown staging start stop submit sync
    tag teardown truncate up update upgrade wipe""".split()  # noqa: SIM905
)
_WORD = regex(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")


def is_check(name: str, more: str = "") -> bool:
    """`test:unit`, `lint-fix` and `assembleDebug` are; `test-setup` and `format-disk` are not.

    `more` are the last words of further names that are checks for one runner, as `all` is for make.
    """
    if not re.fullmatch(r"[\w:./@-]+", name) or _SHIPS.search(name):
        return False
    if name.rpartition(":")[2] in more.split():
        return True
    words = set(_words(name))
    if words & {"and", "then"}:
        return words - {"and", "then"} <= _CHECKS
    if words & {"prod", "production"} and "build" not in words:
        return False
    # Gradle's `:app:check` starts with the name of a project.
    own = name.rpartition(":")[2] if name.startswith(":") else name
    return not words & _OTHER_WORK and _names_a_check(own)


def _names_a_check(name: str) -> bool:
    """An unknown word must be what is tested, as in `test-auth`, `auth-test` or `a:test:e2e`."""
    parts = [[word for word in _words(part) if word not in _ABOUT_CODE] for part in name.split(":")]
    words = [word for part in parts for word in part]
    ends = [*(part[0] for part in parts if part), *_words(name)[-1:]]
    return bool(words) and (_CHECKS.issuperset(words) or not _ALWAYS_CHECKS.isdisjoint(ends))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def ships(argument: str) -> bool:
    """Whether an argument tells a script to do more than check, as in `build.sh deploy`."""
    return _SHIPS.fullmatch(argument) is not None
