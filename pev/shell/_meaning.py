"""Compares a command with a deny or ask rule by what it means, and not by how it is spelled.

The rule's flags and operands may stand anywhere among the command's, bundled, abbreviated or
under another name that the tables give as `same`.
"""

import functools
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import msgspec

from pev import _urls as urls
from pev.evidence.lazy_regex import regex
from pev.shell._options import marks, read_options
from pev.shell._records import Segment
from pev.shell._table import Entry, base_name, look_up
from pev.shell._words import FROM_INPUT, Word, literal

# Each starts the program that follows it, which is no segment of its own.
_LAUNCHER = regex(
    r"(?:python|pypy)(?: -[A-Za-z])* -m|npx|bunx|pnpx|uvx|uv(?= pip)|pipx run"
    r"|(?:npm|pnpm|yarn|bun) (?:exec|dlx|x)|mise (?:exec|x)"
)
_EXPANSION = regex(r"[$`]|\{.*(?:,|\.\.)|\{\}")


class _Arguments(msgspec.Struct):
    subcommands: list[Word] = []
    """The words that may be the first subcommand. Empty if the program has none."""
    flags: set[str] = set()
    """Each flag under all of its names."""
    unknown_flags: set[str] = set()
    """Those that the tables lack, which may be abbreviations."""
    values: list[tuple[str, Word]] = []
    """Each operand after `""`, and each flag's value after the flag."""
    may_add_flags: bool = False


def may_mean(glob: str, segment: Segment) -> bool:
    wanted = _rule_words(glob)
    if not wanted or not segment.argv:
        return False
    program = base_name(posixpath.basename(wanted[0].text))
    for name, *words in _invocations(segment):
        name_only = base_name(posixpath.basename(name.text).lower())
        is_named = fnmatchcase(name_only, program.lower())
        if is_named and "/" in wanted[0].text and not name.text.startswith("/"):
            is_named = fnmatchcase(
                posixpath.normpath(name.text), posixpath.normpath(wanted[0].text)
            )
        if is_named and _includes(_read(name_only, words), _read(name_only, wanted[1:])):
            return True
    return False


@functools.lru_cache(maxsize=1024)
def _rule_words(glob: str) -> list[Word]:
    try:
        return [literal(word) for word in shlex.split(glob) if word != "*"] * (glob[:1] != "*")
    except ValueError:
        return []


def _invocations(segment: Segment) -> Iterator[list[Word]]:
    known = len(segment.argv) if segment.known_words is None else segment.known_words
    words = [literal(text) for text in segment.argv[:known]]
    for text in segment.argv[known:]:
        found = _EXPANSION.search(text)
        words.append(Word(text, text[: found.start()], dynamic=True) if found else literal(text))
    yield words + [FROM_INPUT] * (segment.known_words == len(segment.argv))
    if match := _LAUNCHER.match(" ".join([base_name(segment.program), *segment.argv[1:6]])):
        rest = words[match[0].count(" ") + 1 :]
        for at, word in enumerate(rest[:8]):
            if word.text[:1] != "-":
                yield [literal(re.sub(r"(?<=.)@.*", "", word.text)), *rest[at + 1 :]]
                if not at or rest[at - 1].text[:1] != "-":
                    break


def _read(program: str, words: Sequence[Word]) -> _Arguments:
    """Follow the tables down through the subcommands, for as far as they go."""
    found, entry = _Arguments(), look_up(program) or Entry()
    while True:
        entry = msgspec.structs.replace(entry, runs=None)
        options, same = read_options(entry, words), _synonyms(entry.same)
        known = marks(entry.safe, entry.needs, entry.text, entry.folder, entry.unsafe, entry.output)
        for flag, value in options.flags:
            found.flags |= {flag, *(name for name in same if same[name] == same.get(flag))}
            if flag not in known and flag not in same:
                found.unknown_flags.add(flag)
            if value is not None:
                found.values.append((same.get(flag, flag), value))
        before_dashes = options.operands[: 1 if entry.commands else options.dashes_at]
        found.may_add_flags |= any(word.may_be_flag for word in before_dashes)
        operands = [word._replace(text=same.get(word.text, word.text)) for word in options.operands]
        if not (entry.commands and operands):
            found.values += [("", word) for word in operands]
            return found
        if not found.subcommands:
            found.subcommands = operands if options.ambiguous else operands[:1]
        found.values.append(("", operands[0]))
        words = options.operands[1:]
        inner = entry.commands.get(operands[0].text, Entry())
        entry = msgspec.structs.replace(inner, same=f"{entry.same} {inner.same}")


@functools.cache
def _synonyms(same: str) -> dict[str, str]:
    return {name: group.partition("|")[0] for group in same.split() for name in group.split("|")}


def _includes(command: _Arguments, rule: _Arguments) -> bool:
    if rule.subcommands and not any(_is(word, rule.subcommands[0]) for word in command.subcommands):
        return False
    if any(word.text[:1] == "+" for _, word in command.values) and rule.subcommands:
        command.flags |= (
            {"-f", "--force", "--force-with-lease"} if rule.subcommands[0].text == "push" else set()
        )
    for flag in rule.flags - _abbreviations(rule):
        named = any(fnmatchcase(each, flag) for each in command.flags)
        shortened = any(len(each) > 3 and flag.startswith(each) for each in command.unknown_flags)
        if not (named or shortened or command.may_add_flags):
            return False
    # An unknown flag's value reads as an operand or as a value, by whether `=` joins them.
    unused = [
        ("" if flag in command.unknown_flags else flag, word) for flag, word in command.values
    ]
    for flag, wanted in rule.values:
        flag = "" if flag in rule.unknown_flags else flag
        fitting = [each for each in unused if each[0] == flag and _is(each[1], wanted)]
        if not fitting and not (flag and command.may_add_flags):
            return False
        if fitting and not fitting[0][1].dynamic:
            unused.remove(fitting[0])
    return True


def _abbreviations(rule: _Arguments) -> set[str]:
    """A rule's `--forc` is read both as itself and as `--force`. Only the second need match."""
    return {
        short
        for short in rule.unknown_flags
        if any(flag != short and flag.startswith(short) for flag in rule.flags - rule.unknown_flags)
    }


def _is(word: Word, wanted: Word) -> bool:
    if word.dynamic:
        fixed = re.split(r"[*?\[]", wanted.text)[0]
        return fixed.startswith(word.prefix) or word.prefix.startswith(fixed)
    # `HEAD:main` and `+refs/heads/main` push to `main`.
    branch = word.text.rpartition(":")[2].removeprefix("+").removeprefix("refs/heads/")
    if (urls.is_url(word.text) or urls.is_url(wanted.text)) and urls.may_match(
        word.text, wanted.text
    ):
        return True
    texts = {word.text, posixpath.normpath(word.text), branch}
    home = posixpath.expanduser("~") + wanted.text[1:] if wanted.text[:2] == "~/" else wanted.text
    patterns = {wanted.text, posixpath.normpath(wanted.text), home}
    return any(fnmatchcase(text, pattern) for text in texts for pattern in patterns)
