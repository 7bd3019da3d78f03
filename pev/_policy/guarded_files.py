"""The files whose change is of high risk, whatever an allow rule says.

They are pev's own, and those that can make a reading command, such as `git status`, run a program.
"""

import os
import re
from collections.abc import Iterator

from pev._policy.path_globs import places_of
from pev._policy.paths import as_path, role_of
from pev._policy.selectors import Subject
from pev.evidence.lazy_regex import regex

_CODE_FILE = regex(
    r"/(?:\.git|\.config/(?:git|gh|fish|direnv|bat|ripgrep)|\.docker/cli-plugins|etc/profile\.d)(?:/|\Z)"
    r"|/(?:\.gitconfig|etc/gitconfig|\.gitattributes|\.hg/hgrc|\.hgrc"
    r"|\.(?:bash(?:rc|_profile|_login|_aliases)|profile|z(?:shrc|shenv|profile|login)|envrc)"
    r"|etc/(?:profile|bash\.bashrc|environment|ld\.so\.preload)"
    r"|\.(?:ripgreprc|ackrc|lesskey|lessfilter|npmrc)|\.(?:ssh|kube|aws)/config"
    r"|\.docker/config\.json"
    r"|(?:site|user)customize\.py|site-packages/[^/]+\.pth)\Z",
    re.I,
)


def runs_code(place: str) -> bool:
    """Whether the file at this absolute path can make a reading command run a program."""
    folder, name = os.path.split(place)
    return (
        _CODE_FILE.search(place) is not None
        # Git takes any folder with these two for a repository.
        or name == "HEAD"
        or (name == "config" and os.path.lexists(os.path.join(folder, "HEAD")))
        or (folder in os.environ.get("PATH", "").split(os.pathsep) and _is_known_program(name))
    )


def _is_known_program(name: str) -> bool:
    from pev.shell._table import look_up

    return look_up(name) is not None


def changed_by(subject: Subject) -> str | None:
    """A sentence about the first of them that a call which can write is to change."""
    for name, places in _written(subject):
        if any(map(runs_code, places)):
            return f"It changes `{name}`, which can make a reading command run a program."
        if any(map(subject.is_own, places)):
            return f"It changes `{name}`, which is one of pev's own files."
    return None


def _written(subject: Subject) -> Iterator[tuple[str, list[str]]]:
    """Each path as the call names it, and where that may lead."""
    call = subject.call
    named = call.writes or [
        path
        for name, value in call.arguments.values.items()
        if role_of(name) == "path" and name not in call.tool.reads and (path := as_path(value))
    ]
    for path in named:
        yield path, places_of(path, call.directory)
    for segment in subject.line.segments if subject.line else ():
        for file in () if segment.read_only else subject.paths_of(segment):
            if file.writes:
                yield file.name, file.places
