"""Works out the files that a command names, and the folders that it may run in."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from pev.evidence.lazy_regex import regex
from pev.shell._options import Options
from pev.shell._records import NamedFile
from pev.shell._table import Entry
from pev.shell._words import FROM_INPUT, Word

Folders = tuple[str, ...]
"""Every folder that a command may run in, relative to where the line starts. Empty if unknown."""

_MOST_SPELLINGS = 64
_MOST_FOLDERS = 16
_LONGEST_PATH = 4096
_HOME = regex(r"(?:^|(?<==))\$(?:HOME|\{HOME\})(?=/|\Z)")
_HERE = regex(r"(?:^|(?<==))\$(?:PWD|\{PWD\}|\(pwd\))(?=/|\Z)")
# Each gives a number, or the id of a commit.
_NUMBER = regex(
    r"\$\((?:nproc|sysctl -n hw\.\w+|git merge-base [\w ./~^-]+|git rev-parse HEAD[~^\d]*)\)"
    r"|\$[?#$]"
)
_BRACES = regex(r"\{([^{},]*+,[^{}]*+)\}")
# Besides expansions: a sequence in braces, and a pattern that may be `..`.
_UNKNOWN = regex(r"[$`]|\{.*(?:,|\.\.)|[<>]\(|^~[-+\d]|(?:^|/)\.[*?\[][^/]*/")
_EXPANSION = regex(r"\$\(.*\)|`.*`|\$\{.*\}|\$\w*|\{.*\}|^~[-+\d]+", re.S)
_SEPARATORS = regex(r"[=,:@]")


class Names(msgspec.Struct):
    """The words of one command that name files and folders."""

    reads: list[Word] = []
    writes: list[Word] = []
    copies: list[tuple[Word, Word]] = []
    """A source and its destination, which may be a folder to put it in."""
    folders: list[Word] = []
    """The folders that the program enters first, as with `git -C sub`."""

    def add(self, entry: Entry, options: Options) -> None:
        """Note what the entry says of these flags and operands."""
        operands = options.operands
        self.folders += options.values(entry.folder)
        self.writes += options.values(entry.output)
        self.reads += options.maybe_files
        if entry.writes:
            self.writes += {"all": operands, "last": operands[-1:], "rest": operands[1:]}[
                entry.writes
            ]
        if entry.reads != "none" and entry.runs is None and not entry.commands:
            has_pattern = entry.reads == "rest" and not options.has("-e -f --regexp --file --files")
            self.reads += operands[has_pattern:]


def spellings(word: Word) -> list[str] | None:
    """What the word may become before file patterns are expanded. None if that is not known."""
    if not word.dynamic:
        return None if re.match(r"~[-+\d]", word.text) else [word.text]
    if word.filled_in or len(word.text) > _LONGEST_PATH:
        return None
    rest = "".join(word.text.partition("/")[1:])
    pending = [value + rest for value in word.values] or [word.text]
    found: list[str] = []
    while pending:
        text = _NUMBER.sub("0", _HERE.sub(".", _HOME.sub("~", pending.pop())))
        if "$" not in text and (match := _BRACES.search(text)):
            pending += [
                text[: match.start()] + x + text[match.end() :] for x in match[1].split(",")
            ]
        elif _UNKNOWN.search(text):
            return None
        else:
            found.append(text)
        if len(found) + len(pending) > _MOST_SPELLINGS:
            return None
    return found[::-1]


def enter(folders: Folders, word: Word) -> Folders:
    """Where `cd word` leads from each of the folders."""
    targets = spellings(word)
    if not targets or (word.dynamic and any(map(_is_pattern, targets))):
        return ()
    return distinct(path for target in targets for path in _from(folders, target))


def distinct(folders: Iterable[str]) -> Folders:
    found = tuple(dict.fromkeys(folders))
    too_much = len(found) > _MOST_FOLDERS or any(len(each) > _LONGEST_PATH for each in found)
    return () if too_much else found


def named_files(names: Names, folders: Folders, inner: Folders) -> tuple[NamedFile, ...]:
    """`inner` are the folders after the program's own flags, and the shell's are `folders`.

    Programs differ in which of the two their other arguments start from.
    """
    both = distinct(folders + inner) if folders and inner else ()
    files = [file for word in names.writes for file in _files(word, "write", both)]
    for source, destination in names.copies:
        for text in spellings(source) or ["*"]:
            name = posixpath.basename(text.rstrip("/"))
            for file in _files(destination, "write", both):
                form = "pattern" if file.form == "exact" and _is_pattern(name) else file.form
                files.append(msgspec.structs.replace(file, name_inside=name, form=form))
    written = {*names.writes, *names.folders, *(destination for _, destination in names.copies)}
    for word in names.reads:
        if word not in written:
            files += _files(word, "read", both)
    return tuple(dict.fromkeys(files))


def _files(word: Word, access: Literal["read", "write"], folders: Folders) -> Iterator[NamedFile]:
    texts = spellings(word)
    if word.prefix == "/dev/fd/" or (access == "read" and (word is FROM_INPUT or word.filled_in)):
        return
    for text in texts or [_EXPANSION.sub("*", word.text[:_LONGEST_PATH]) or "*"]:
        if text in ("", "-") or (access == "read" and ("\n" in text or text[0] == "!")):
            continue
        # A file may be part of a word: `HEAD:.env`, `if=.env`, `@.env`.
        parts = [text, *_SEPARATORS.split(text)] if access == "read" else [text]
        for part in filter(None, dict.fromkeys(parts[:_MOST_SPELLINGS])):
            paths = _from(folders, part)
            if texts is None or not paths:
                yield NamedFile(
                    path=paths[0] if paths else f"*/{part}", access=access, form="unknown"
                )
                continue
            form: Literal["exact", "pattern"] = "exact"
            if word.dynamic and _is_pattern(part):
                form = "pattern"
            yield from (NamedFile(path=path, access=access, form=form) for path in paths)


def _from(folders: Sequence[str], path: str) -> list[str]:
    if path.startswith(("/", "~")):
        return [path]
    return [path if folder == "." else posixpath.join(folder, path) for folder in folders]


def _is_pattern(text: str) -> bool:
    return any(char in text for char in "*?[")
