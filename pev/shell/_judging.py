"""Turns a command line into segments, following what each command runs in its turn."""

import re

from pev.evidence.limits import COMMAND_NESTING
from pev.evidence.records.base import RISKS, Risk
from pev.shell._command import NETWORK, Command, Finding, Redirect
from pev.shell._parser import Budget
from pev.shell._programs import judge_program
from pev.shell._records import Classification, Segment
from pev.shell._syntax import find_commands
from pev.shell._variables import harmless
from pev.shell._words import UNSEEN, Unparsed, Word

_STREAM = re.compile(r"/dev/(?:null|stdout|stderr|tty|fd/[12])")
_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|r?disk|mapper/|md\d|dm-|loop\d|k?mem$)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def classify(command: str) -> Classification:
    """Judge a bash command line without running it. Never raises for a string.

    Whatever cannot be shown to be read-only is at least high risk.
    """
    line = _Line()
    # A lone surrogate would keep the result from being encoded.
    text = command if command.isascii() else _SURROGATE.sub("\ufffd", command)
    if text != command:
        line.give_up(text, "it is not valid Unicode")
    try:
        line.script(text, 0, [])
    except RecursionError:
        line.give_up(text, "it is nested too deeply")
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

    def give_up(self, text: str, why: str) -> None:
        self.parsed = False
        reason = f"Not understood: {why}."
        self.segments.append(Segment(text=text, read_only=False, risk="high", reason=reason))

    def script(self, text: str, depth: int, inputs: list[Command]) -> None:
        commands: list[Command] = []
        problem = None
        try:
            find_commands(text, self.budget, depth, commands)
        except Unparsed as error:
            problem = str(error)
        for command in commands:
            if command.words or command.assignments or command.redirects:
                command.inputs += inputs
                self.command(command, depth)
        if problem:
            self.give_up(text, problem)

    def command(self, command: Command, depth: int) -> None:
        try:
            if depth > COMMAND_NESTING:
                raise Unparsed("it is nested too deeply")
            if depth:
                self.budget.spend(chars=len(command.text))
            finding = _judge(command)
        except Unparsed as error:
            self.give_up(command.text, str(error))
            return
        if command.kind == "loop" and finding.risk == "low":
            return
        place = len(self.segments)
        for inner in finding.runs:
            if isinstance(inner, Command):
                self.command(inner, depth + 1)
                continue
            if inner.dynamic:
                self.give_up(inner.text or command.text, "what it runs is only known at run time")
            self.script(inner.text, depth + 1, command.inputs)
        if finding.risk == "low" and finding.runs:
            finding.reason = f"`{command.program}` runs only what is read-only."
        for segment in self.segments[place:]:
            finding.object(segment.reason, segment.risk)
        self.segments.insert(place, _segment(command, finding))


def _judge(command: Command) -> Finding:
    if command.kind == "evaluation":
        return Finding("It evaluates or assigns a variable, whose value can run commands.", "high")
    if command.kind == "function":
        name = re.escape(command.words[0].text.removesuffix("()"))
        if re.search(rf"[\s{{(;]{name}\s*\|\s*{name}\s*&", command.text):
            return Finding("The function copies itself without end.", "critical")
        return Finding("It defines a function, which changes what a name runs.", "high")
    finding = judge_program(command) if command.words else Finding("It runs no program.")
    for word in command.assignments:
        name = word.text.partition("=")[0]
        if command.kind == "loop":
            word = Word(name, name)
        splitting = name == "IFS" and command.program == "read"
        if not splitting and not harmless(word, exported=bool(command.words)):
            finding.object(f"Setting `{name}` may change what a program runs or writes.")
    for operator, target in filter(_has_effect, command.redirects):
        if target.text.startswith(NETWORK) or operator == "<":
            finding.object(f"The redirect of `{target.text}` may open a network connection.")
        else:
            finding.object(f"It writes to `{target.text}`.")
            finding.writes.append(target.text)
    if "" in finding.writes:
        finding.object("It writes to files that are only known at run time.")
    finding.writes = [path for path in finding.writes if path and not _STREAM.fullmatch(path)]
    for path in finding.writes:
        finding.object(f"It writes to `{path}`.")
        if _DISK.match(path):
            finding.object(f"It overwrites the device `{path}`.", "critical")
    return finding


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


def _segment(command: Command, finding: Finding) -> Segment:
    words, redirects = command.words, tuple(filter(_has_effect, command.redirects))
    known = next((at for at, word in enumerate(words) if word.dynamic), None)
    others = [*command.assignments, *(target for _, target in redirects)]
    return Segment(
        text=command.text,
        argv=tuple(word.text for word in words if word is not UNSEEN),
        program=command.program if command.kind == "simple" else "",
        read_only=finding.risk == "low",
        risk=finding.risk,
        reason=finding.reason,
        writes=tuple(dict.fromkeys(finding.writes)),
        dynamic=known is not None or any(word.dynamic for word in others),
        assignments=tuple(word.text for word in command.assignments),
        redirects=tuple((operator, target.text) for operator, target in redirects),
        known_words=known,
        subcommand_at=finding.subcommand_at,
    )
