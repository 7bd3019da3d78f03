"""Which variables can be set without changing what a later command runs or writes."""

import re

from pev.shell._words import Word

_NAME = re.compile(r"[A-Za-z_]\w*", re.A)
_HARMLESS_EXPORTS = re.compile(
    r"LC_[A-Z]+|LANG|LANGUAGE|TZ|TERM|COLUMNS|LINES|NO_COLOR|FORCE_COLOR|CLICOLOR(_FORCE)?|CI"
    r"|GREP_COLORS?|LS_COLORS|TIME_STYLE|QUOTING_STYLE|GIT_OPTIONAL_LOCKS|GIT_TERMINAL_PROMPT"
)
_PAGERS = re.compile(r"(GIT_|MAN|SYSTEMD_)?PAGER=(cat)?")
# An assignment reaches other programs only if the variable is exported already. These often are,
# or else steer the shell itself; the integer ones evaluate what they are given.
_STEERING = re.compile(
    r"(LD|DYLD|GIT|XDG|SSH|NODE|NPM|PIP|JAVA|RUBY|RUST|RUSTUP|CARGO|TAR|XZ|GCONV|MALLOC)_.*"
    r"|(BASH|PYTHON|PERL|LESS|HIST|MAN|ZSH|ZDOT|PROMPT|POSIX|GLIBC).*"
    r"|.*(PAGER|EDITOR|OPTS?|OPTIONS|_CONFIG|_CONFIG_PATH|_HOME|_PROXY|_proxy)"
    r"|[A-Z]*PATH|(cd|f|man|module_)?path|GO(ROOT|FLAGS|ENV|TOOLCHAIN|PROXY)"
    r"|IFS|ENV|HOME|PWD|OLDPWD|SHELL|VISUAL|BROWSER|TMPDIR|TAPE|GZIP|BZIP2?|UNZIP|ZIPINFO|PS[0-4]"
    r"|GLOBIGNORE|EXECIGNORE|S?RANDOM|SECONDS|OPTIND|MAILCHECK|(READ)?NULLCMD"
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
    return not exported and not _STEERING.fullmatch(name)
