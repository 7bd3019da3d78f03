"""Which files below a folder a recursive `grep` or `rg` would print from."""

import re
from fnmatch import fnmatchcase

import msgspec

from pev.shell._options import Options, read_options
from pev.shell._records import Segment
from pev.shell._table import look_up
from pev.shell._words import literal

_NO_CONTENT = "-l -c -q --files --files-with-matches --files-without-match --count --quiet"


class Search(msgspec.Struct, frozen=True):
    """The globs are tested against the name of a file or folder."""

    has_paths: bool
    """Without any, it searches the folder that it runs in."""
    only_files: list[str]
    skips_files: list[str]
    skips_folders: list[str]
    skips_hidden: bool = False
    skips_ignored: bool = False

    def reaches(self, name: str, *, is_folder: bool) -> bool:
        if _is_among(name, self.skips_folders if is_folder else self.skips_files):
            return False
        if self.only_files and not is_folder:
            return _is_among(name, self.only_files)
        return not (self.skips_hidden and name.startswith("."))


def search_of(segment: Segment, line: str) -> Search | None:
    """None if the command searches no folder, or shows only names and counts."""
    is_grep = segment.program in ("grep", "egrep", "fgrep")
    if not (is_grep or segment.program == "rg") or not (entry := look_up(segment.program)):
        return None
    options = read_options(entry, [literal(word) for word in segment.argv[1:]])
    if options.has(_NO_CONTENT + " -L" * is_grep):
        return None
    has_paths = len(options.operands) > (not options.has("-e -f --regexp --file"))
    if is_grep:
        if not options.has("-r -R -d --recursive --dereference-recursive --directories"):
            return None
        only, files, folders = (
            _globs(options, flag) for flag in ("--include", "--exclude", "--exclude-dir")
        )
        return Search(has_paths, only, files, folders)
    if not has_paths and re.search(rf"(?<!\|)\|&?\s*{re.escape(segment.text)}", line):
        return None  # it reads the pipe
    globs = _globs(options, "-g --glob --iglob")
    skipped = [glob[1:].removeprefix("**/") for glob in globs if glob.startswith("!")]
    flags = [flag for flag, _ in options.flags]
    unrestricted = flags.count("-u") + flags.count("--unrestricted")
    return Search(
        has_paths,
        [glob.rpartition("/")[2] for glob in globs if not glob.startswith("!")],
        skipped,
        [re.sub(r"/\**$", "", glob) for glob in skipped],
        skips_hidden=unrestricted < 2 and not options.has("-. --hidden"),
        skips_ignored=not (unrestricted or any(flag.startswith("--no-ignore") for flag in flags)),
    )


def _globs(options: Options, flags: str) -> list[str]:
    """With a choice in braces, as in `*.{ts,tsx}`, spelled out."""
    found = []
    for word in options.values(flags):
        if choice := re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", word.text):
            found += [choice[1] + each + choice[3] for each in choice[2].split(",")]
        else:
            found.append(word.text)
    return found


def _is_among(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
