"""Judges one program and its arguments by its entry in the tables."""

import re
from collections.abc import Sequence

from pev.shell._command import RESERVED, SYSTEM_FOLDERS, Command, Finding
from pev.shell._judges import JUDGES
from pev.shell._options import Options, read_options
from pev.shell._table import Entry, look_up
from pev.shell._words import Unparsed, Word, literal
from pev.shell._wrappers import wrapped


def judge_program(command: Command) -> Finding:
    first, program = command.words[0], command.program
    finding = Finding(f"`{program}` only reads.")
    if first.dynamic:
        finding.raise_risk("The program is only known at run time.")
    elif "/" in first.text and first.text.rpartition("/")[0] not in SYSTEM_FOLDERS:
        finding.raise_risk(f"`{first.text}` is not a system program, so it could do anything.")
    if "/" in first.text and not first.dynamic and finding.risk != "low":
        finding.names.reads.append(first)
    entry = look_up(program)
    if entry is None:
        finding.raise_risk(f"`{program}` is not a program that is known to be read-only.")
        # A file system that ignores case runs rm for RM.
        if (entry := look_up(program.lower())) is None:
            _name_all(command.words[1:], finding)
            return finding
    words = command.words[1:]
    if len(words) == 1 and words[0].text in entry.probes.split():
        return finding
    if entry.judge == "tar" and words and words[0].text.isalpha():
        words = _with_dashes(words[0].text, words[1:])
    _apply(entry, program, words, command, finding)
    return finding


def _name_all(words: Sequence[Word], finding: Finding) -> None:
    """Any argument of an unknown command may be a file."""
    finding.names.add(Entry(), read_options(Entry(), words))


def _with_dashes(letters: str, rest: list[Word]) -> list[Word]:
    """In tar's old style, `tar cfC a.tar src`, the values follow all the letters."""
    words = []
    for letter in letters:
        words.append(literal(f"-{letter}"))
        if letter in "bCfFgHIKLNTVX" and rest:
            words.append(rest.pop(0))
    return words + rest


def _apply(
    entry: Entry, name: str, words: Sequence[Word], command: Command, finding: Finding
) -> None:
    options = read_options(entry, words)
    operands = options.operands
    if entry.does:
        finding.raise_risk(f"`{name}` {entry.does}.")
    if options.doubts and not entry.takes_any_flag:
        finding.raise_risk(f"`{name}` with `{options.doubts[0]}` is not known to be read-only.")
    for word in words if entry.refuse else ():
        if re.match(entry.refuse, word.text):
            finding.raise_risk(f"`{name}` with `{word.text}` is not known to be read-only.")
    if not (entry.needs and options.has(entry.needs)):
        if entry.operands is not None:
            if len(operands) + options.late_flag > entry.operands or any(
                word.many for word in operands
            ):
                finding.raise_risk(f"`{name}` with these operands may change something.")
        elif entry.needs:
            finding.raise_risk(f"`{name}` is read-only only with `{entry.needs.split()[0]}`.")
    for needed in entry.critical:
        if all(_present(choice.split("|"), options) for choice in needed.split()):
            spelled = " ".join([name, *(choice.split("|")[0] for choice in needed.split())])
            finding.raise_risk(f"`{spelled}` destroys what may not be recoverable.", "critical")
    finding.names.add(entry, options)
    finding.runs_elsewhere |= entry.elsewhere
    if entry.runs is not None:
        _unwrap(entry, name, options, command, finding)
    if entry.judge:
        JUDGES[entry.judge](command, options, finding)
    if entry.commands:
        _descend(entry, name, operands, command, finding)


def _present(choices: list[str], options: Options) -> bool:
    words = [flag for flag, _ in options.flags] + [word.text for word in options.operands]
    return any(choice in words for choice in choices)


def _unwrap(entry: Entry, name: str, options: Options, command: Command, finding: Finding) -> None:
    if options.ambiguous and not entry.does and entry.judge != "shell":
        finding.runs.append(Word("", "", dynamic=True))
    if any(word.many for word in options.operands[: entry.runs]):
        raise Unparsed(f"which command `{name}` runs")
    words = options.operands = options.operands[entry.runs :]
    count = 0
    if name in ("env", "sudo", "time"):
        while count < len(words) and "=" in words[count].prefix and not words[count].splits:
            count += 1
    if count < len(words):
        if words[count].text in RESERVED:
            raise Unparsed(f"the keyword {words[count].text} after `{name}`")
        finding.runs.append(wrapped(command, words[count:], words[:count]))
    elif count and name == "time":
        finding.runs.append(wrapped(command, [], words))


def _descend(
    entry: Entry, name: str, operands: list[Word], command: Command, finding: Finding
) -> None:
    if not operands:
        if "-" not in entry.commands:
            finding.raise_risk(f"`{name}` alone is not known to be read-only.")
        return
    if finding.subcommand_at is None:
        finding.subcommand_at = len(command.words) - len(operands)
    name = f"{name} {operands[0].text}"
    if operands[0].text == "-" or (inner := entry.commands.get(operands[0].text)) is None:
        finding.raise_risk(f"`{name}` is not known to be read-only.")
        _name_all(operands[1:], finding)
        return
    if finding.risk == "low":
        finding.reason = f"`{name}` only reads."
    _apply(inner, name, operands[1:], command, finding)
