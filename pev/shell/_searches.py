"""Which files below a folder a command would read without naming them."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise, product, takewhile

import msgspec

from pev.shell._options import Options, read_options
from pev.shell._records import Segment
from pev.shell._table import Entry, look_up
from pev.shell._words import literal

_GREP_NAMES = "-l -c -q --files-with-matches --files-without-match --count --quiet"
# The flags with which a program shows only names or counts.
_NO_CONTENT = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "ag", "ack"), f"{_GREP_NAMES} -L"),
    "rg": f"{_GREP_NAMES} --files",
    "diff": "-q --brief",
    "git grep": f"{_GREP_NAMES} -L --name-only",
    "git diff": "--quiet --name-only --name-status --stat --numstat --shortstat",
}
_LISTERS = ("find", "fd", "fdfind", "ls", "git ls-files")
_EXCLUDED_BY_GIT = r"^:(?:[!^]|\(exclude\))"
_MOST_CHOICES = 256
_SKIPPED_NAME = r"([*.])/([^/]+)(?:/\*|(?<=\*))"


class Search(msgspec.Struct, frozen=True):
    """The globs are tested against the name of a file or folder."""

    has_paths: bool
    """Without any, it searches the folder that it runs in."""
    only_files: list[str] = []
    skips_files: list[str] = []
    skips_folders: list[str] = []
    skips_at_start: list[str] = []
    """Files and folders that it skips only in the folder where it starts."""
    only_paths: list[str] = []
    """These are tested against a file's path, as `./src/a.py`, and their `*` spans slashes."""
    skips_hidden: bool = False
    skips_ignored: bool = False
    depth: float = math.inf
    """With 1, it enters no folder below those that it starts from."""
    by_git: bool = False
    """It reads an ignored file only if that is tracked, and an operand may be a revision."""
    from_top: bool = False
    """It may search the whole repository."""

    def reaches(self, path: str, *, is_folder: bool) -> bool:
        """`path` starts with `./`, which is the folder where the search starts."""
        folder, _, name = path.rpartition("/")
        if folder == "." and _is_among(name, self.skips_at_start):
            return False
        if self.only_paths and not (is_folder or _is_among(path, self.only_paths)):
            return False
        if _is_among(name, self.skips_folders if is_folder else self.skips_files):
            return False
        if self.only_files and not is_folder:
            return _is_among(name, self.only_files)
        return not (self.skips_hidden and name.startswith("."))


def searches_of(segment: Segment, line: str) -> Iterator[Search]:
    """Its own search, and those that give it files. Empty if it shows only names and counts."""
    name, options = _read(segment.argv)
    if name in _LISTERS or options.has(_NO_CONTENT.get(name, "")):
        return
    own = _SEARCHES[name](options) if name in _SEARCHES else None
    may_read_pipe = own and not own.has_paths and name in ("rg", "ag", "ack")
    if own and not (may_read_pipe and re.search(rf"(?<!\|)\|&?\s*{re.escape(segment.text)}", line)):
        yield own
    yield from filter(None, map(search_by, segment._fed_by))


def search_by(argv: Sequence[str]) -> Search | None:
    """The files that a command searches or lists, if it is known to look into folders."""
    name, options = _read(argv)
    if name == "find":
        return _find(argv[1:])
    return _SEARCHES[name](options) if name in _SEARCHES else None


def _read(argv: Sequence[str]) -> tuple[str, Options]:
    name = argv[0].rpartition("/")[2] if argv else ""
    entry = look_up(name) or Entry()
    options = read_options(entry, [*map(literal, argv[1:])])
    if name == "git" and options.operands:
        first, *rest = options.operands
        return f"git {first.text}", read_options(entry.commands.get(first.text, Entry()), rest)
    return name, options


def _paths_after_pattern(options: Options) -> list[str]:
    has_pattern = not options.has("-e -f --regexp --file --files")
    return [word.text for word in options.operands[has_pattern:]]


def _grep(options: Options) -> Search | None:
    if not options.has("-r -R -d --recursive --dereference-recursive --directories"):
        return None
    only, files, folders = (
        _globs(options, flag) for flag in ("--include", "--exclude", "--exclude-dir")
    )
    return Search(bool(_paths_after_pattern(options)), only, files, folders)


def _rg(options: Options) -> Search:
    globs = _globs(options, "-g --glob --iglob")
    skipped = [glob[1:].removeprefix("**/") for glob in globs if glob.startswith("!")]
    flags = [flag for flag, _ in options.flags]
    unrestricted = flags.count("-u") + flags.count("--unrestricted")
    paths, wanted = _paths_after_pattern(options), [glob for glob in globs if glob[:1] != "!"]
    # A glob with a slash starts from the folder that `rg` runs in, whichever it searches.
    knows_paths = set(paths) <= {"."} and not options.has("--iglob --glob-case-insensitive")
    return Search(
        bool(paths),
        [glob.rpartition("/")[2] for glob in wanted],
        skipped,
        [re.sub(r"/\**$", "", glob) for glob in skipped],
        only_paths=[*map(_rg_path, wanted)] if knows_paths else [],
        skips_hidden=unrestricted < 2 and not options.has("-. --hidden"),
        skips_ignored=not (unrestricted or any(flag.startswith("--no-ignore") for flag in flags)),
    )


def _rg_path(glob: str) -> str:
    """A glob for `only_paths` that matches all that this one of `rg` does."""
    if re.search(r"[$`\\\[]", glob):
        return "*"
    start = "./" if "/" in glob else "*/"
    return start + re.sub(r"^\.?/", "", glob).replace("**/", "*")


def _ack(options: Options) -> Search:
    folders = _globs(options, "--ignore-dir")
    return Search(bool(_paths_after_pattern(options)), skips_folders=folders)


def _ag(options: Options) -> Search:
    skipped = _globs(options, "--ignore --ignore-dir")
    return Search(
        bool(_paths_after_pattern(options)),
        skips_files=skipped,
        skips_folders=skipped,
        skips_hidden=not options.has("-u --unrestricted --hidden"),
        skips_ignored=not options.has("-u -U -a --unrestricted --skip-vcs-ignores --all-types"),
    )


def _fd(options: Options) -> Search:
    skipped = _globs(options, "-E --exclude")
    return Search(
        len(options.operands) > 1 or options.has("--search-path --base-directory"),
        [f"*.{ending.lstrip('.')}" for ending in _globs(options, "-e --extension")],
        skipped,
        skipped,
        skips_hidden=not options.has("-H -u --hidden --unrestricted"),
        skips_ignored=not options.has("-I -u --no-ignore --no-ignore-vcs --unrestricted"),
    )


def _ls(options: Options) -> Search:
    return Search(
        bool(options.operands),
        skips_hidden=not options.has("-a -A -f --all --almost-all"),
        depth=math.inf if options.has("-R --recursive") else 1,
    )


def _diff(options: Options) -> Search:
    skipped = _globs(options, "-x --exclude")
    depth = math.inf if options.has("-r --recursive") else 1
    return Search(True, skips_files=skipped, skips_folders=skipped, depth=depth)


def _git(pathspecs: Sequence[str], *, with_ignored: bool) -> Search:
    wanted = [each for each in pathspecs if not re.match(_EXCLUDED_BY_GIT, each)]
    skipped = [re.sub(_EXCLUDED_BY_GIT, "", each) for each in pathspecs if each not in wanted]
    patterns = [each for each in wanted if re.search(r"[*?\[]|^:", each)]
    from_top = any(each.startswith((":", "..", "/")) for each in patterns)
    starts_here = not from_top and (bool(patterns) or set(wanted) <= {"."})
    return Search(
        bool(wanted) and not patterns,
        only_files=[*map(_last_name, patterns)] if patterns == wanted else [],
        skips_files=[each for each in skipped if each.startswith("*")],
        skips_at_start=[re.sub(r"/\**$", "", each) for each in skipped if starts_here],
        skips_ignored=not with_ignored,
        by_git=True,
        from_top=from_top,
    )


def _git_grep(options: Options) -> Search:
    paths = _paths_after_pattern(options)
    if options.dashes_at:
        paths = [word.text for word in options.operands[options.dashes_at :]]
    return _git(paths, with_ignored=options.has("--no-index --no-exclude-standard"))


def _git_ls_files(options: Options) -> Search:
    has_others = options.has("-o --others") and not options.has("--exclude-standard")
    paths = [word.text for word in options.operands]
    return _git(paths, with_ignored=has_others or options.has("-i --ignored"))


def _find(words: Sequence[str]) -> Search | None:
    """Only tests of names, paths and depth narrow it. It may list what the others leave out."""
    words = words[len([*takewhile(("-H", "-L", "-P").__contains__, words)]) :]
    roots = [*takewhile(lambda word: word[:1] not in "-(!", words)]
    has_paths = bool(roots) and not any(re.search("[$`]", root) for root in roots)
    tests = ["!" if word == "-not" else word for word in words[len(roots) :]]
    if ("!", "(") in pairwise(tests) or ("!", "!") in pairwise(tests):
        return Search(has_paths)
    # A file that is listed passes every test of one alternative, however they are bracketed.
    alternatives: list[list[str]] = [[]]
    for word in tests:
        if word in ("-o", "-or", ","):
            alternatives.append([])
        else:
            alternatives[-1].append(word)
    only = [_name_globs(each)[:1] for each in alternatives]
    paths = [_plain(_values(each, "-path", negated=False))[:1] for each in alternatives]
    starts_here = roots in ([], ["."])
    sole = alternatives[0] if len(alternatives) == 1 else []
    if _values(sole, "-type", negated=False) == ["d"]:
        return None
    skipped_paths = _values(sole, "-path", negated=True)
    names = [m for each in skipped_paths if (m := re.fullmatch(_SKIPPED_NAME, each))]
    anywhere = [m[2] for m in names if m[1] == "*"]
    depths = [each for each in _values(tests, "-maxdepth", negated=False) if each.isdecimal()]
    return Search(
        has_paths,
        only_files=[globs[0] for globs in only] if all(only) else [],
        skips_files=_values(sole, "-name", negated=True) + [n for n in anywhere if n[-1] == "*"],
        skips_folders=anywhere,
        skips_at_start=[m[2] for m in names if m[1] == "." and starts_here],
        only_paths=[globs[0] for globs in paths] if starts_here and all(paths) else [],
        depth=int(depths[-1][:9]) if depths else math.inf,
    )


def _values(tests: Sequence[str], test: str, *, negated: bool) -> list[str]:
    """The values of one of find's tests, where it stands before anything is printed or run."""
    early = [*takewhile(lambda word: not word.startswith(("-print", "-exec", "-ok")), tests)]
    triples = zip(["", *early], early, early[1:], strict=False)
    return [value for sign, name, value in triples if name == test and (sign == "!") == negated]


def _name_globs(tests: Sequence[str]) -> list[str]:
    """Each is a glob that the name of a file must match, to pass these tests of `find`."""
    any_case = [
        re.sub("[A-Za-z]", lambda m: f"[{m[0].lower()}{m[0].upper()}]", glob)
        for glob in _values(tests, "-iname", negated=False)
        if "[" not in glob
    ]
    paths = map(_last_name, _values(tests, "-path", negated=False))
    return _plain([*_values(tests, "-name", negated=False), *any_case, *paths])


def _plain(globs: Sequence[str]) -> list[str]:
    """Those that narrow a search, and that `fnmatchcase` reads as `find` does."""
    return [glob for glob in globs if glob != "*" and not re.search(r"[$`\\]|\[[\^\[]", glob)]


def _last_name(pattern: str) -> str:
    """A glob for the name of a file whose path matches a pattern in which `*` spans slashes."""
    last = pattern.rpartition("/")[2]
    if not last or re.search(r"[$`\[?]|^:", last):
        return "*"
    return f"*{last.rpartition('*')[2]}" if "*" in last else last


def _globs(options: Options, flags: str) -> list[str]:
    return [glob for word in options.values(flags) for glob in _spelled_out(word.text)]


def _spelled_out(glob: str) -> list[str]:
    """A glob for each choice in braces, as in `{src,lib}/*.{ts,tsx}`, unless there are too many."""
    parts = re.split(r"\{([^{}]*)\}", glob)
    choices = [part.split(",") if at % 2 else [part] for at, part in enumerate(parts)]
    if math.prod(map(len, choices)) > max(_MOST_CHOICES, len(glob)):
        return [glob]
    return ["".join(each) for each in product(*choices)]


def _is_among(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


_SEARCHES: dict[str, Callable[[Options], Search | None]] = {
    **dict.fromkeys(("grep", "egrep", "fgrep"), _grep),
    **dict.fromkeys(("fd", "fdfind"), _fd),
    "ack": _ack,
    "ag": _ag,
    "diff": _diff,
    "git diff": lambda options: Search(True) if options.has("--no-index") else None,
    "git grep": _git_grep,
    "git ls-files": _git_ls_files,
    "ls": _ls,
    "rg": _rg,
}
