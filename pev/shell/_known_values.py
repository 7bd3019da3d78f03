"""What a `for` list or an assignment tells of a variable: often that it is no flag or socket."""

import re
from collections.abc import Sequence

from pev.shell._command import NETWORK, Command
from pev.shell._words import Word

_SET_BY_BASH = {"_", "REPLY", "DIRSTACK", "FUNCNAME", "SHELLOPTS", "MAPFILE", "OPTARG"}
_MAY_ASSIGN = {
    *("read", "declare", "typeset", "local", "readonly", "export", "unset"),
    *("eval", "command", "builtin", "time"),
}


def narrow(name: str, values: Sequence[Word], body: Sequence[Command]) -> None:
    """Give a known beginning to the body's words that start with the variable `name`."""
    if not values or name in _SET_BY_BASH or not name.isidentifier():
        return
    for command in body:
        assigned = [word.text.partition("=")[0].rstrip("+") for word in command.assignments]
        if name in assigned or command.program in _MAY_ASSIGN:
            return
    plain = all(re.match(r"[\w./]", value.prefix) and not value.splits for value in values)
    whole = all(not value.dynamic and re.fullmatch(r"[\w./-]+", value.text) for value in values)
    local = all(_is_local(value) for value in values)
    exact = not any(value.splits or re.search(r"\s", value.text) for value in values)
    texts = tuple(value.text for value in values) if exact else ()
    for command in body:
        for at, word in enumerate(command.words):
            if word.variable == name:
                word = word._replace(values=texts)
                if plain and local and (whole or not word.splits):
                    word = word._replace(prefix="./", splits=False)
                command.words[at] = word
        for at, redirect in enumerate(command.redirects):
            if redirect.target.variable == name and local:
                target = redirect.target._replace(prefix="./", values=texts)
                command.redirects[at] = redirect._replace(target=target)


def _is_local(value: Word) -> bool:
    if re.match(r"[*?\[]", value.text) and not value.splits:
        return True
    near = any(path.startswith(value.prefix) or value.prefix.startswith(path) for path in NETWORK)
    return not near and not value.splits
