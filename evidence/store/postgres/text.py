"""PostgreSQL's text cannot hold a NUL, so NUL and its escape are each stored as two characters.

A document needs none of this: JSON has no raw control characters.
"""

import re
from typing import Any

_ESCAPED = re.compile("\x01([\x01\x02])")


def escape(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01")
    if isinstance(value, list):
        return [escape(item) for item in value]
    if isinstance(value, dict):
        return {key: escape(item) for key, item in value.items()}
    return value


def unescape(value: Any) -> Any:
    if isinstance(value, str) and "\x01" in value:
        return _ESCAPED.sub(lambda found: chr(ord(found[1]) - 1), value)
    return value
