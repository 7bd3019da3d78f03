"""Finds what the user typed, in Claude Code's transcript of the session.

Its `UserPromptSubmit` event would not do: that also comes for a subagent's result.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pev.adapters.claude_code._limits import HOOK_TRANSCRIPT_BYTES
from pev.evidence.lazy_regex import regex

_NOT_TYPED = ("isMeta", "isSidechain", "isCompactSummary", "toolUseResult", "sourceToolUseID")
_COMMAND = regex(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)
# Claude Code wraps what it adds in a tag, such as <task-notification> or <bash-stdout>.
_ADDED = regex(r"\s*(<[a-z][\w-]*[ >]|\[Request interrupted)")


def user_texts(path: Any) -> Iterator[str]:
    """Newest first. There are none if the file cannot be read."""
    for line in reversed(_end_of(path).split(b"\n")):
        # Inside a JSON string these quotes would be escaped, so only an entry's own fields match.
        if (b'"user"' in line or b'"queued_command"' in line) and b'"tool_result"' not in line:
            with suppress(ValueError, RecursionError):
                yield from reversed(_typed(json.loads(line)))


def _end_of(path: Any) -> bytes:
    with suppress(OSError, ValueError):
        if isinstance(path, str) and os.path.isfile(path := os.path.expanduser(path)):
            with open(path, "rb") as file:
                file.seek(max(0, os.path.getsize(path) - HOOK_TRANSCRIPT_BYTES))
                return file.read(HOOK_TRANSCRIPT_BYTES)
    return b""


def _typed(entry: Any) -> list[str]:
    match entry:
        case {"type": "user", "message": {"content": content}}:
            origin = entry.get("origin")
        case {"attachment": {"type": "queued_command", "prompt": content} as queued}:
            origin = queued.get("origin") if queued.get("commandMode") == "prompt" else {}
        case _:
            return []
    is_human = origin is None or (isinstance(origin, dict) and origin.get("kind") == "human")
    if not is_human or any(entry.get(flag) for flag in _NOT_TYPED):
        return []
    blocks = content if isinstance(content, list) else [{"text": content}]
    texts = (block.get("text") for block in blocks if isinstance(block, dict))
    return [_own_words(text) for text in texts if isinstance(text, str)]


def _own_words(text: str) -> str:
    if text.startswith("<command-"):
        return " ".join(words for _, words in _COMMAND.findall(text[:10_000])).strip()
    return "" if _ADDED.match(text) else text
