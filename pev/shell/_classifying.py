"""Turns a command line into segments, following what each command runs in its turn."""

import functools
import re
from itertools import chain

from pev.evidence.lazy_regex import regex
from pev.evidence.records.base import RISKS, Risk
from pev.shell._command import NETWORK, Command, Finding, Redirect, Work
from pev.shell._files import Folders, Names, distinct, enter, named_files, spellings
from pev.shell._limits import COMMAND_NESTING
from pev.shell._parser import Budget
from pev.shell._programs import judge_program
from pev.shell._records import KINDS, Classification, NamedFile, Segment
from pev.shell._syntax import find_commands
from pev.shell._variables import harmless
from pev.shell._words import FROM_INPUT, Unparsed, Word

_STREAM = regex(r"/dev/(?:null|stdout|stderr|tty|fd/[12])")
_DISK = regex(r"/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|r?disk|mapper/|md\d|dm-|loop\d|k?mem$)")
_SOURCES = 8
_SURROGATE = regex("[\ud800-\udfff]")


def classify(command: str) -> Classification:
    """Judge a bash command line without running it. Thread-safe, and never raises for a string.

    Whatever cannot be shown to be read-only is at least high risk.
    """
    line = _Line()
    # A lone surrogate would keep the result from being encoded.
    text = command if command.isascii() else _SURROGATE.sub("\ufffd", command)
    if text != command:
        line.not_understood(text, "it is not valid Unicode")
    try:
        line.script(text, 0, [], (".",))
    except RecursionError:
        line.not_understood(text, "it is nested too deeply")
    except Exception as error:
        # A fault here must not end the agent's turn. What is not understood needs approval.
        line.not_understood(text, f"the classifier failed with {type(error).__name__}")
    risk: Risk = RISKS[max((RISKS.index(segment.risk) for segment in line.segments), default=0)]
    return Classification(
        command=text,
        read_only=risk == "low",
        risk=risk,
        parsed=line.parsed,
        segments=tuple(line.segments),
    )


class _Line:
    def __init__(self) -> None:
        self.budget = Budget()
        self.segments: list[Segment] = []
        self.parsed = True
        self.moves: list[tuple[Command, Folders]] = []
        """Each `cd` so far, and where it leads."""

    def not_understood(self, text: str, why: str) -> None:
        self.parsed = False
        reason = f"Not understood: {why}."
        self.segments.append(Segment(text=text, read_only=False, risk="high", reason=reason))

    def script(self, text: str, depth: int, inputs: list[Command], start: Folders) -> None:
        commands: list[Command] = []
        problem = None
        try:
            find_commands(text, self.budget, depth, commands)
        except Unparsed as error:
            problem = str(error)
        first_move = len(self.moves)
        for command in commands:
            if command.words or command.assignments or command.redirects:
                command.inputs += inputs
                self.command(command, depth, _folders(command, start, self.moves[first_move:]))
        if problem:
            self.not_understood(text, problem)

    def command(self, command: Command, depth: int, folders: Folders) -> None:
        try:
            if depth > COMMAND_NESTING:
                raise Unparsed("it is nested too deeply")
            if depth:
                self.budget.spend(chars=len(command.text))
            finding = _judge(command)
            work = _work(command, finding)
            inner = functools.reduce(enter, work.names.folders, folders)
            files = _files(command, work.names, folders, inner)
            self.budget.spend(files=len(files))
        except Unparsed as error:
            self.not_understood(command.text, str(error))
            return
        _judge_redirects(command, finding)
        if command.kind == "loop" and finding.risk == "low":
            return
        if command.program in ("cd", "pushd", "popd"):
            inner = self.destination(command, folders)
            self.moves.append((command, inner))
        place = len(self.segments)
        self.follow(command, finding, depth, () if finding.runs_elsewhere else inner)
        self.segments.insert(place, _segment(command, finding, work, files, inner))

    def follow(self, command: Command, finding: Finding, depth: int, folders: Folders) -> None:
        """Add the segments of what a wrapper runs, and give it their risk."""
        first = len(self.segments)
        for inner in finding.runs:
            if isinstance(inner, Command):
                self.command(inner, depth + 1, folders)
                continue
            if inner.dynamic:
                why = "what it runs is only known at run time"
                self.not_understood(inner.text or command.text, why)
            self.script(inner.text, depth + 1, command.inputs, folders)
        if finding.risk == "low" and finding.runs:
            finding.reason = f"`{command.program}` runs only what is read-only."
        for segment in self.segments[first:]:
            finding.raise_risk(segment.reason, segment.risk)

    def destination(self, cd: Command, folders: Folders) -> Folders:
        words = [word for word in cd.words[1:] if word.text not in ("-L", "-P", "-e", "--")]
        if cd.program == "popd" or [word.text for word in words] == ["-"]:
            earlier = [(".",), *(folders for _, folders in self.moves)]
            return distinct(chain(*earlier)) if self.moves and all(earlier) else ()
        if not words and cd.program == "cd":
            return ("~",)
        if len(words) != 1 or words[0].text[:1] in "-+" or (cd.repeats and ".." in words[0].text):
            return ()
        return enter(folders, words[0])


def _folders(command: Command, start: Folders, moves: list[tuple[Command, Folders]]) -> Folders:
    """A `cd` may have failed, or have been in a subshell, unless `&&` leads from it to here."""
    folders = start
    for cd, reached in moves:
        if cd in command.after or not reached:
            folders = reached
        elif folders:
            folders = distinct(folders + reached)
    return folders


def _judge(command: Command) -> Finding:
    """What the command itself does, without its redirects and what it wraps."""
    if command.kind == "evaluation":
        return Finding("It evaluates or assigns a variable, whose value can run commands.", "high")
    if command.kind == "function":
        name = re.escape(command.words[0].text.removesuffix("()"))
        if re.search(rf"[\s{{(;]{name}\s*\|\s*{name}\s*&", command.text):
            return Finding("The function copies itself without end.", "critical")
        return Finding("It defines a function, which changes what a name runs.", "high")
    finding = judge_program(command) if command.words else Finding("It runs no program.")
    finding.names.writes[:] = filter(_is_file, finding.names.writes)
    for word in command.assignments:
        name = word.text.partition("=")[0]
        if command.kind == "loop":
            word = Word(name, name)
        splitting = name == "IFS" and command.program == "read"
        if not splitting and not harmless(word, exported=bool(command.words)):
            finding.raise_risk(f"Setting `{name}` may change what a program runs or writes.")
    for word in _written(finding.names):
        _judge_write(word, finding)
    return finding


def _work(command: Command, finding: Finding) -> Work:
    if finding.risk == "low":
        return Work(names=finding.names)
    from pev.shell._kinds import find_work

    work = find_work(command) if command.kind == "simple" else Work(other_effects=True)
    work.require(finding.risk != "critical")
    if work.other_effects:
        work.names = finding.names
    return work


def _files(
    command: Command, names: Names, folders: Folders, inner: Folders
) -> tuple[NamedFile, ...]:
    redirected = Names(
        reads=[target for operator, target in command.redirects if operator == "<"],
        writes=_redirect_targets(command),
    )
    # What `find` or `xargs` fills in may be any name that the commands before it spell.
    given = [word for source in _sources(command, names) for word in source.words[1:]]
    names.reads += [word for word in given if word.text[:1] != "-" and spellings(word)]
    names.writes[:] = filter(_is_file, names.writes)
    names.reads[:] = filter(_is_file, names.reads)
    redirected.reads[:] = filter(_is_file, redirected.reads)
    return named_files(names, folders, inner) + named_files(redirected, folders, folders)


def _sources(command: Command, names: Names) -> list[Command]:
    return command.inputs[-_SOURCES:] if any(word.filled_in for word in names.reads) else []


def _judge_redirects(command: Command, finding: Finding) -> None:
    for redirect in filter(_connects, command.redirects):
        finding.raise_risk(f"The redirect of `{redirect.target.text}` may open a connection.")
    for word in _redirect_targets(command):
        _judge_write(word, finding)


def _judge_write(word: Word, finding: Finding) -> None:
    if not word.text:
        finding.raise_risk("It writes to files that are only known at run time.")
    finding.raise_risk(f"It writes to `{word.text}`.")
    if _DISK.match(word.text):
        finding.raise_risk(f"It overwrites the device `{word.text}`.", "critical")


def _written(names: Names) -> list[Word]:
    return [*names.writes, *filter(_is_file, (folder for _, folder in names.copies))]


def _is_file(word: Word) -> bool:
    return word.text != "-" and not _STREAM.fullmatch(word.text)


def _redirect_targets(command: Command) -> list[Word]:
    return [each.target for each in command.redirects if _has_effect(each) and not _connects(each)]


def _connects(redirect: Redirect) -> bool:
    operator, target = redirect
    return _has_effect(redirect) and (operator == "<" or target.text.startswith(NETWORK))


def _has_effect(redirect: Redirect) -> bool:
    operator, target = redirect
    if operator in ("<<", "<<<", "<&"):
        return False
    if operator == "<":
        if target.dynamic and any(path.startswith(target.prefix) for path in NETWORK):
            return True
        return target.prefix.startswith(NETWORK)
    if operator == ">&" and re.fullmatch(r"[0-9]+-?|-", target.text):
        return False
    to_process = target.dynamic and target.prefix == "/dev/fd/" and target.text[:2] == ">("
    return not (to_process or _STREAM.fullmatch(target.text))


def _segment(
    command: Command, finding: Finding, work: Work, files: tuple[NamedFile, ...], folders: Folders
) -> Segment:
    words, redirects = command.words, tuple(filter(_has_effect, command.redirects))
    known = next((at for at, word in enumerate(words) if word.dynamic), None)
    others = [*command.assignments, *(target for _, target in redirects)]
    targets = _redirect_targets(command)
    written = _written(finding.names) + targets
    return Segment(
        text=command.text,
        argv=tuple(word.text for word in words if word is not FROM_INPUT),
        program=command.program if command.kind == "simple" else "",
        read_only=finding.risk == "low",
        risk=finding.risk,
        reason=finding.reason,
        writes=tuple(dict.fromkeys(word.text for word in written if word.text)),
        dynamic=known is not None or any(word.dynamic for word in others),
        assignments=tuple(word.text for word in command.assignments),
        redirects=tuple((operator, target.text) for operator, target in redirects),
        known_words=known,
        subcommand_at=finding.subcommand_at,
        _files=files,
        _folders=folders,
        _fed_by=tuple(tuple(w.text for w in each.words) for each in _sources(command, work.names)),
        kinds=tuple(kind for kind in KINDS if kind in work.kinds or (kind == "edit" and targets)),
        other_effects=work.other_effects or any(map(_connects, redirects)),
    )
