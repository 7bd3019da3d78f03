"""Regular expressions that are compiled when first used.

The hook starts a process for each event, and most events need few of the patterns that it imports.
"""

import re
from typing import Any, cast


class LazyRegex:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(*self._source), name)
        setattr(self, name, found)
        return found


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """For a module's constant. Call its methods, since the functions of `re` do not take it."""
    return cast("re.Pattern[str]", LazyRegex(pattern, flags))
