"""Makes a call's intent from a conversation."""

from collections.abc import Iterable

import pev
from pev.evidence.limits import INTENT_CHARS


def intent_from(newest_first: Iterable[str]) -> str | None:
    """The user's latest messages in order, for `pev.context(intent=...)`.

    None, which leaves the context as it is, if the host has given an intent or if this agent runs
    inside a tool. There the "user" is the model that called the tool.
    """
    with pev.context() as outer:
        if outer.intent is not None or outer.parent_run_id is not None:
            return None
    kept, size = [], 0
    for text in filter(str.strip, newest_first):
        kept.append(text)
        if (size := size + len(text)) >= INTENT_CHARS:
            break
    return "\n\n".join(reversed(kept))
