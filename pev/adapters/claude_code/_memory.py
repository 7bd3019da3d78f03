"""Claude Code's memory files, whose front matter it rewrites as it saves them.

It adds the time as `modified:`, so the saved file is never exactly what the call asked for.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from pev.adapters.claude_code._limits import HOOK_FILE_BYTES
from pev.adapters.claude_code._protected import expand_home, user_settings
from pev.evidence.lazy_regex import regex

_FRONT_MATTER = regex(r"\ufeff?---[ \t]*\r?\n(?:.*\n)*?---[ \t]*(?:\r?\n|\Z)")
_FOLDERS = {"memory", "agent-memory", "agent-memory-local"}
_PART_CHARS = 4000


def is_stamped(path: str, text: str, project: str) -> bool:
    """Whether Claude Code will change the front matter when it saves `text` at `path`."""
    if not (path.endswith(".md") and _FRONT_MATTER.match(text)):
        return False
    file = Path(os.path.realpath(path))
    configuration = Path(os.path.realpath(user_settings().parent))
    for spelling in (file, Path(os.path.abspath(path))):
        is_claudes = ".claude" in spelling.parts or spelling.is_relative_to(configuration)
        if is_claudes and _FOLDERS.intersection(spelling.parts):
            return True
    return any(file.is_relative_to(folder) for folder in _chosen_folders(project))


def certain_parts(texts: Sequence[str], before: str) -> list[str]:
    """The start and the end of the body, as far as all of `texts` agree on them."""
    bodies = [
        text[match.end() :].strip()
        for text in texts
        if (match := _FRONT_MATTER.match(text)) and ("\r" in before or "\r" not in text)
    ]
    start = _common_start(bodies)
    end = _common_start([body[::-1] for body in bodies])[::-1]
    return [part for part in dict.fromkeys([start, end]) if part]


def _common_start(texts: Sequence[str]) -> str:
    columns = islice(zip(*texts, strict=False), _PART_CHARS)
    return "".join(column[0] for column in takewhile(lambda c: len(set(c)) == 1, columns))


def _chosen_folders(project: str) -> Iterator[str]:
    """Each `autoMemoryDirectory` in Claude Code's settings."""
    folder = Path(os.environ.get("CLAUDE_PROJECT_DIR") or project, ".claude")
    for file in (user_settings(), folder / "settings.json", folder / "settings.local.json"):
        with suppress(OSError, ValueError, TypeError, LookupError, RecursionError):
            if file.is_file() and file.stat().st_size <= HOOK_FILE_BYTES:
                chosen = json.loads(file.read_bytes())["autoMemoryDirectory"]
                yield os.path.realpath(expand_home(chosen))
