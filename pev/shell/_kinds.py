"""Finds the kinds of work that a command does, from the tables in `kinds/`.

This is asked only of a command that is not read-only. Whatever those tables do not account for,
such as an unknown flag, counts as another effect, which no rule about kinds allows.
"""

import posixpath
import re
from collections.abc import Callable, Sequence

from pev.shell._command import SYSTEM_FOLDERS, Command, Work
from pev.shell._files import spellings
from pev.shell._options import Options, marks, read_options
from pev.shell._records import KINDS
from pev.shell._scripts import sed_only_reads
from pev.shell._table import KIND_TABLES, Entry, look_up, sections
from pev.shell._targets import is_check, ships
from pev.shell._variables import suits
from pev.shell._words import Word, literal

# Whatever the tool, these would make a check run inline code, install, or reach further.
_BEYOND_A_CHECK = (
    r"(?i)--?(?:eval|exec|shell|command|cmd|global|system|(?:auto-?)?install|publish|deploy|push"
    r"|upload)\b|(?:-|/dev/stdin)$|.*(?:\bdata:|\b(?:https?|git|ssh)://(?!localhost\b|127\.0\.0\.1\b))"
)
_MOST_LAUNCHERS = 4


def find_work(command: Command) -> Work:
    work = Work()
    _program([part for word in command.words for part in _expanded(word)], work)
    work.require(work.kinds and all(suits(word, work.kinds) for word in command.assignments))
    if "check" in work.kinds:
        work.names.reads += command.assignments
        # A value may hold further arguments, as in `-ldflags "-o /tmp/x"`.
        spaced = [word for word in work.names.reads if " " in word.text and not word.dynamic]
        work.names.reads += [literal(part) for word in spaced for part in word.text.split()]
    return work


def _expanded(word: Word) -> list[Word]:
    """Expand what is certain. The rules look at what a file pattern matches on disk."""
    texts = spellings(word) if word.dynamic and len(word.values) < 2 else None
    if texts is None:
        return [word]
    return [
        Word(text, "-" if text[0] == "-" else "./", dynamic=True, many=True)
        if re.search(r"[*?\[]", text)
        else literal(text)
        for text in texts
        if text
    ]


def _program(words: list[Word], work: Work) -> None:
    if not words or words[0].dynamic:
        work.require(False)
        return
    folder, slash, name = words[0].text.rpartition("/")
    is_project_file = bool(slash) and folder not in SYSTEM_FOLDERS
    if entry := look_up(name, KIND_TABLES):
        is_probe = len(words) == 2 and words[1].text in entry.probes.split()
        _apply(Entry(safe="*", kinds="check") if is_probe else entry, words[1:], work, "")
    elif is_project_file:
        _script(words, work)
    if is_project_file:
        work.require(work.kinds == ("check",))
        work.names.reads.append(words[0])


def _apply(entry: Entry, words: Sequence[Word], work: Work, kinds: str) -> None:
    """`kinds` are those of the entry above, which hold unless this one has its own."""
    kinds = entry.kinds or kinds
    options = read_options(entry, words)
    operands = options.operands
    if entry.takes_any_flag:
        work.require(not options.has(entry.unsafe))
    else:
        work.require(all(doubt in marks(entry.output) for doubt in options.doubts))
    work.require(not entry.needs or options.has(entry.needs))
    work.require(entry.operands is None or len(operands) <= entry.operands)
    work.names.add(entry, options)
    own = words[: len(words) - len(operands)] if entry.commands or entry.runs is not None else words
    texts = options.values(entry.text)
    for word in own:
        if word.dynamic and any(word.text.endswith(text.text) for text in texts):
            work.require(not word.splits and word not in operands)
            continue
        work.require((found := spellings(word)) is not None and not word.splits)
        for refused in filter(None, (entry.refuse, _BEYOND_A_CHECK * (kinds == "check"))):
            work.require(not any(re.match(refused, text, re.S) for text in found or ()))
    if entry.commands:
        _subcommand(entry, operands, work, kinds)
        return
    if entry.targets and not _targets_are_checks(entry, options):
        work.require(False)
        return
    if entry.judge not in _LAUNCHERS:
        work.kinds = tuple(kind for kind in KINDS if kind in kinds.split())
    if entry.judge:
        KIND_JUDGES[entry.judge](entry, options, work)


def _subcommand(entry: Entry, operands: list[Word], work: Work, kinds: str) -> None:
    """The key `-` is for no subcommand, and `*` for a first operand that is not listed."""
    if not operands:
        inner = entry.commands.get("-")
    elif operands[0].text not in ("-", "*") and (inner := entry.commands.get(operands[0].text)):
        operands = operands[1:]
    else:
        inner = entry.commands.get("*")
    if inner is not None:
        _apply(inner, operands, work, kinds)


def _targets_are_checks(entry: Entry, options: Options) -> bool:
    """`all`: each operand is a target. `first`: the others are arguments of the first."""
    names = [word.text for word in options.operands]
    if entry.targets == "first":
        if not names or options.ambiguous_first or any(map(ships, names[1:])):
            return False
        return is_check(names[0]) and not options.operands[0].dynamic
    if any(word.dynamic for word in options.operands):
        return False
    others = [name for name in names if not (entry.also and re.fullmatch(entry.also, name))]
    # An `also` that matches the empty text admits the default target. A test with its filter may
    # be one operand, as for sbt.
    if not others:
        by_default = bool(entry.also) and re.fullmatch(entry.also, "") is not None
        return any(is_check(name.partition(" ")[0]) for name in names) or (
            by_default and "clean" not in names
        )
    return all(is_check(name, entry.words) for name in others)


def _script(words: list[Word], work: Work) -> None:
    """A file of the project is a check if its name says so, as `scripts/lint.sh` does."""
    stem = posixpath.splitext(posixpath.basename(words[0].text))[0]
    if is_check(stem) and not words[0].dynamic and not any(ships(word.text) for word in words):
        _apply(Entry(safe="*"), words[1:], work, "check")
        work.names.reads.append(words[0])


def _launch(words: list[Word], work: Work) -> None:
    work.launchers += 1
    if work.launchers <= _MOST_LAUNCHERS:
        _program(words, work)
    work.require(work.kinds == ("check",))


def _node_tool(entry: Entry, options: Options, work: Work) -> None:
    """`npx NAME` fetches a package that is missing, so NAME must be a known tool of npm's."""
    if options.operands and options.operands[0].text in sections("kinds/javascript"):
        _launch(options.operands, work)


def _script_or_node_tool(entry: Entry, options: Options, work: Work) -> None:
    """`yarn NAME` runs the script of that name, or else the installed tool."""
    if options.operands and options.operands[0].text in sections("kinds/javascript"):
        _launch(options.operands, work)
    else:
        script = Entry(safe="*", targets="first", refuse=entry.refuse, folder=entry.folder)
        _apply(script, options.operands, work, "check")


def _interpreter(entry: Entry, options: Options, work: Work) -> None:
    words = options.operands
    if options.has("-m"):
        if words and words[0].text in sections("kinds/python"):
            _launch(words, work)
    elif options.has("-c -l"):
        _apply(Entry(), words, work, "check")  # `ruby -c` and `php -l` check a file's syntax
    elif words and posixpath.basename(words[0].text) in _PROJECT_TOOLS:
        _launch(words, work)
        work.names.reads.append(words[0])
    elif words:
        _script(words, work)


def _cmake(entry: Entry, options: Options, work: Work) -> None:
    targets = [*options.values("-t --target"), *options.operands[1:]]
    work.require(all(is_check(word.text, "all") or word.text.isdigit() for word in targets))


def _dotnet(entry: Entry, options: Options, work: Work) -> None:
    """MSBuild's flags may start with a slash, and then only their values can be files."""
    work.names.reads[:] = [
        literal(re.sub(r"^/[a-zA-Z]+:|^/nologo$", "", word.text)) if not word.dynamic else word
        for word in work.names.reads
    ]


def _activate(entry: Entry, options: Options, work: Work) -> None:
    work.require([word.text.endswith("/bin/activate") for word in options.operands] == [True])


def _export(entry: Entry, options: Options, work: Work) -> None:
    work.require(all("=" in word.prefix and suits(word, work.kinds) for word in options.operands))


def _copy(entry: Entry, options: Options, work: Work) -> None:
    sources, folders = options.operands, options.values("-t --target-directory")
    if not folders:
        sources, folders = sources[:-1], sources[-1:]
    work.require(sources and not any(word.many for word in folders))
    work.names.copies += [(source, folder) for source in sources for folder in folders]


def _move(entry: Entry, options: Options, work: Work) -> None:
    _copy(entry, options, work)
    work.names.writes += [source for source, _ in work.names.copies]


def _sed(entry: Entry, options: Options, work: Work) -> None:
    scripts, files = options.values("-e --expression"), options.operands
    if files and not files[0].text:
        files = files[1:]
    if not scripts:
        scripts, files = files[:1], files[1:]
    work.require(files and all(not w.dynamic and sed_only_reads(w.text) for w in scripts))
    work.names.writes += files
    for suffix in options.values("-i --in-place"):
        work.require(re.fullmatch(r"[\w.~-]*", suffix.text))
        work.names.writes += [word._replace(text=word.text + suffix.text) for word in files]


def _checkout(entry: Entry, options: Options, work: Work) -> None:
    """Git takes an operand that is no branch for a file, and overwrites it."""
    work.require(options.dashes_at is None)
    if not options.has("-b"):
        work.names.writes += options.operands


def _request(entry: Entry, options: Options, work: Work) -> None:
    """`gh api` posts as soon as it has a field. GraphQL reads by posting, too."""
    methods = {word.text.upper() for word in options.values("-X --method")}
    fields = options.values("-f -F --field --raw-field")
    work.require(not any(word.dynamic or "=@" in word.text for word in fields))
    if [word.text for word in options.operands] == ["graphql"]:
        work.require(not any("mutation" in word.text for word in fields))
    else:
        work.require(methods == {"GET"} or not (methods or fields))


def _first_is_verb(entry: Entry, options: Options, work: Work) -> None:
    verb = options.operands[0].text if options.operands else ""
    work.require(re.fullmatch(entry.also, verb) and not options.ambiguous_first)


def _verb_after_groups(entry: Entry, options: Options, work: Work) -> None:
    """`gcloud run services list`: the first operand that is no known group must be a verb."""
    words = [word.text for word in options.operands]
    verb = next((word for word in words if word not in entry.also.split()), "")
    # The description of what runs code holds its environment.
    work.require(verb != "describe" or not {"run", "functions", "builds"} & set(words))
    work.require(verb in ("list", "describe", "show", "read", "ls") and not options.ambiguous_first)


_PROJECT_TOOLS = {
    "manage.py",
    "artisan",
    "console",
    "gradlew",
    "mvnw",
    "phpunit",
    "phpstan",
    "pest",
    "pint",
}
_Judge = Callable[[Entry, Options, Work], None]
_LAUNCHERS: dict[str, _Judge] = {
    "interpreter": _interpreter,
    "launcher": lambda entry, options, work: _launch(options.operands, work),
    "node-tool": _node_tool,
    "toolchain": lambda entry, options, work: _launch([literal("cargo"), *options.operands], work),
    "workspace": lambda entry, options, work: _launch(
        [literal("yarn"), *options.operands[1:]], work
    ),
    "script-or-node-tool": _script_or_node_tool,
}
"""These take their kinds from the program or script that they start."""
KIND_JUDGES: dict[str, _Judge] = {
    **_LAUNCHERS,
    "activate": _activate,
    "checkout": _checkout,
    "cmake": _cmake,
    "copy": _copy,
    "dotnet": _dotnet,
    "export": _export,
    "first-is-verb": _first_is_verb,
    "move": _move,
    "request": _request,
    "sed": _sed,
    "verb-after-groups": _verb_after_groups,
}
