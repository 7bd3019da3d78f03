"""Which variables can be set without changing what a later command runs or writes."""

import re
from collections.abc import Sequence

from pev.evidence.lazy_regex import regex
from pev.shell._words import Word

_NAME = regex(r"[A-Za-z_]\w*", re.A)
_HARMLESS_EXPORTS = regex(
    r"LC_[A-Z]+|LANG|LANGUAGE|TZ|TERM|COLUMNS|LINES|NO_COLOR|FORCE_COLOR|CLICOLOR(_FORCE)?|CI"
    r"|GREP_COLORS?|LS_COLORS|TIME_STYLE|QUOTING_STYLE|GIT_OPTIONAL_LOCKS|GIT_TERMINAL_PROMPT"
)
_PAGERS = regex(r"(GIT_|MAN|SYSTEMD_)?PAGER=(cat)?")
# An assignment reaches other programs only if the variable is exported already. These often are,
# or else change how the shell works; the integer ones evaluate what they are given.
_INFLUENTIAL = regex(
    r"(LD|DYLD|GIT|XDG|SSH|NODE|NPM|PIP|JAVA|RUBY|RUST|RUSTUP|CARGO|TAR|XZ|GCONV|MALLOC)_.*"
    r"|(BASH|PYTHON|PERL|LESS|HIST|MAN|ZSH|ZDOT|PROMPT|POSIX|GLIBC).*"
    r"|.*(PAGER|EDITOR|OPTS?|OPTIONS|_CONFIG|_CONFIG_PATH|_HOME|_PROXY|_proxy)"
    r"|[A-Z]*PATH|(cd|f|man|module_)?path|GO(ROOT|FLAGS|ENV|TOOLCHAIN|PROXY)"
    r"|IFS|ENV|HOME|PWD|OLDPWD|SHELL|VISUAL|BROWSER|TMPDIR|TAPE|GZIP|BZIP2?|UNZIP|ZIPINFO|PS[0-4]"
    r"|GLOBIGNORE|EXECIGNORE|S?RANDOM|SECONDS|OPTIND|MAILCHECK|(READ)?NULLCMD"
)
# What may be set for each kind of work. A project's own variables cannot be listed, so for a check
# the list is of those that choose a program, or a place to fetch from or to install in.
_FOR_KIND = {
    "commit": r"GIT_(EDITOR=(true|:)|(AUTHOR|COMMITTER)_(NAME|EMAIL|DATE)=.*)",
    "remote_read": r"(AWS_(PROFILE|(DEFAULT_)?REGION)|GH_REPO)=[\w./-]+|(AWS|GH)_PAGER=(cat)?",
    "check": r"(NODE_ENV|NODE_NO_WARNINGS|RUST_(BACKTRACE|LOG|TEST_THREADS)|CARGO_TERM_COLOR"
    r"|PYTHON(PATH|UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|WARNINGS))=[\w.,:=/-]*"
    r"|NODE_OPTIONS=--(max.old.space.size=\d+|experimental-vm-modules)"
    r"|(RUST|RUSTDOC)FLAGS=-D ?warnings|(CC|CXX)=(gcc|g\+\+|clang|clang\+\+)",
}
_CHOOSES_A_PROGRAM = (
    r"(?i)(npm|yarn|pnpm|bun|deno|uv|poetry|bundle|gem|composer|gradle|maven|mvn|cmake|ccache|mise"
    r"|just|gh|aws|azure|docker|kube|helm|cloudsdk|tf|dotnet|msbuild|pytest|tox|nox|make)(_.*|files)?"
    r"|.*(flags|wrapper|runner|cmd|command|shell|bin|exe|executable|prefix|destdir|kubeconfig)"
    r"|cc|cxx|cpp|ld|ar|as|fc|rm|go|rustc|rustdoc|rustfmt|node|gocacheprog|goauth"
    r"|.*(deploy|publish|install|upload|push).*"
)


def suits(assignment: Word, kinds: Sequence[str]) -> bool:
    """Whether work of these kinds is still just that with this variable set."""
    if harmless(assignment, exported=True):
        return True
    if any(re.fullmatch(_FOR_KIND[kind], assignment.text) for kind in kinds if kind in _FOR_KIND):
        return not assignment.dynamic
    name, _, value = assignment.text.partition("=")
    return (
        "check" in kinds
        and harmless(assignment, exported=False)
        and not re.fullmatch(_CHOOSES_A_PROGRAM, name)
        and re.fullmatch(r"[\w.,:=/*+-]*", value) is not None
        and "://" not in value
    )


def harmless(assignment: Word, *, exported: bool) -> bool:
    """`assignment` is `NAME=value`, or a bare name that is about to get a value."""
    name = assignment.text.partition("=")[0].removesuffix("+")
    if not _NAME.fullmatch(name) or (assignment.dynamic and "=" not in assignment.prefix):
        return False
    if _HARMLESS_EXPORTS.fullmatch(name):
        return True
    if "=" in assignment.text and _PAGERS.fullmatch(assignment.text):
        return True
    return not exported and not _INFLUENTIAL.fullmatch(name)
