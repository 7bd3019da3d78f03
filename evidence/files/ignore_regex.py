"""Mends the regular expression that pathspec makes of a `.gitignore` pattern.

As pathspec writes it, each further star multiplies the time that a match can take. But the text
between two stars may as well match at the first place where it can, and then needs no second try.
"""

import re

_STAR = r"\[\^/\]\*"
_BETWEEN_STARS = rf"{_STAR}((?:\[\^/\](?![*+])|[^/])*?)(?={_STAR})"
_FOLDERS = r"\(\?:(\.\+/|/\.\+)\)\?"
_BETWEEN_FOLDERS = rf"{_FOLDERS}(?=(.*?){_FOLDERS})\2"
_FEWEST_FOLDERS = {".+/": "(?:.+?/)??", "/.+": "(?:/.+?)??"}


def mended(regex: str) -> re.Pattern[str]:
    """Its time grows with the lengths of pattern and path, whatever the number of stars."""
    regex = re.sub(_BETWEEN_STARS, r"(?>[^/]*?\1)", regex)
    regex = re.sub(_BETWEEN_FOLDERS, lambda m: f"(?>{_FEWEST_FOLDERS[m[1]]}{m[2]}(?=/))", regex)
    # In git, `[!a]` never stands for a slash, and `**` also spans a line break in a name.
    return re.compile(re.sub(r"(?<!\\)\[\^(?!/\])", "(?!/)[^", regex), re.DOTALL)
