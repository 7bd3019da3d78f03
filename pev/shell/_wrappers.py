"""Judges for the programs that run other commands. `judge` in a table names one."""

import re
from fnmatch import fnmatchcase
from itertools import takewhile

from pev.evidence.lazy_regex import regex
from pev.shell._command import Command, Finding
from pev.shell._options import Options
from pev.shell._words import FROM_INPUT, Unparsed, Word, literal

_FIND_SWITCHES = regex(
    r"[(),!]|-(?:[HLPEXdsx]|O\d|a|and|o|or|not|print0?|ls|prune|quit|true|false|empty|depth|xdev"
    r"|mount|follow|daystart|noleaf|nouser|nogroup|readable|writable|executable|(?:no)?warn)"
)
_FIND_TESTS = regex(
    r"-(?:i?(?:name|path|regex|wholename|lname)|x?type|(?:max|min)depth|[acmB](?:time|min)|size"
    r"|[ac]?newer|newer[acmB][acmBt]|perm|user|group|[ug]id|inum|links|samefile|fstype|used"
    r"|regextype|printf)"
)
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_OUTPUTS = ("-fprint", "-fprint0", "-fprintf", "-fls")
# Other shells find commands or redirects in these where bash finds none.
_BASH_ONLY = regex(r"&>>? *[^\s;&|]++[ \t]+[^\s;&|]|\$'|\[\[|(?<!\$)\(\(")
_DOWNLOADERS = {"curl", "wget", "fetch", "http", "https", "xh", "aria2c", "nc", "ncat"}


def wrapped(outer: Command, words: list[Word], assignments: list[Word] | None = None) -> Command:
    text = " ".join(word.text for word in [*(assignments or []), *words] if word is not FROM_INPUT)
    feeds = [redirect for redirect in outer.redirects if redirect.operator in ("<<", "<<<")]
    return Command(text, words, assignments or [], feeds, outer.inputs)


def _joined(words: list[Word]) -> Word:
    text = " ".join(word.text for word in words)
    return Word(text, "", dynamic=True) if any(word.dynamic for word in words) else literal(text)


def _filled(words: list[Word], mark: str, starts: str, many: bool = False) -> list[Word]:
    """The words, knowing that `mark` gives way to some text that begins with `starts`."""
    filled = []
    for word in words:
        before, found, _ = word.prefix.partition(mark)
        if mark in word.text:
            prefix = before + starts if found else before
            word = Word(word.text, prefix, True, many or word.many, word.splits, filled_in=True)
        filled.append(word)
    return filled


def _find(command: Command, options: Options, finding: Finding) -> None:
    words, at = command.words, 1
    finding.names.reads[:] = takewhile(lambda word: word.text[:1] not in "-(!", words[1:])
    while at < len(words):
        word, text = words[at], words[at].text
        at += 1
        if text in _FIND_RUNS:
            end = at
            while end < len(words) and not (
                words[end].text == ";" or (words[end].text == "+" and words[end - 1].text == "{}")
            ):
                end += 1
            if _may_end_early(words[at:end]):
                finding.raise_risk("An expansion could end `find -exec` early and add an action.")
            many = end < len(words) and words[end].text == "+"
            inner = wrapped(command, _filled(words[at:end], "{}", "./", many))
            inner.inputs = [*inner.inputs, Command(command.text, words[: at - 1])]
            finding.runs.append(inner)
            finding.runs_elsewhere |= text.endswith("dir")
            at = end + 1
        elif text == "-delete":
            finding.raise_risk("`find -delete` deletes whatever it finds in a tree.", "critical")
        elif text in _FIND_OUTPUTS:
            finding.raise_risk(f"`find {text}` writes a file.")
            finding.writes(words[at : at + 1])
        elif _FIND_TESTS.fullmatch(text):
            at += at < len(words) and not words[at].many
        elif word.may_be_flag and _may_be_action(word):
            finding.raise_risk(f"`{text}` could expand to an action of `find`.")
        elif text[:1] == "-" and not _FIND_SWITCHES.fullmatch(text):
            finding.raise_risk(f"`find {text}` is not known to be read-only.")


def _may_end_early(words: list[Word]) -> bool:
    ended = False
    for word in words:
        unknown = word.dynamic and (word.splits or word.prefix in ("", ";", "+", "{", "{}"))
        acts = word.text in ("-delete", *_FIND_RUNS, *_FIND_OUTPUTS) or word.may_be_flag
        if (ended and acts) or (unknown and word.many):
            return True
        ended |= unknown
    return False


def _may_be_action(word: Word) -> bool:
    if word.splits or re.search(r"[$`{\[]", word.text) or not word.many:
        return True
    return any(fnmatchcase(name, word.text) for name in ("-delete", *_FIND_RUNS, *_FIND_OUTPUTS))


def _xargs(command: Command, options: Options, finding: Finding) -> None:
    words = options.operands or [literal("echo")]
    if options.has("-I -i --replace -J"):
        for mark in options.values("-I -i --replace -J") or [literal("{}")]:
            if mark.dynamic or not mark.text:
                raise Unparsed("what `xargs` replaces")
            words = _filled(words, mark.text, "")
    # -J, or a count after -I, makes xargs append its input after all.
    if not options.has("-I -i --replace") or options.has("-L -l -n --max-lines --max-args"):
        words = [*words, FROM_INPUT]
    finding.runs[:] = [wrapped(command, words)]


def _env(command: Command, options: Options, finding: Finding) -> None:
    if strings := options.values("-S --split-string"):
        finding.runs[:] = [_joined([literal("env"), *strings, *options.operands])]
    elif options.operands and options.operands[0].text == "-":
        finding.runs[:] = [wrapped(command, [literal("env"), *options.operands[1:]])]


def _command(command: Command, options: Options, finding: Finding) -> None:
    if options.has("-v -V"):
        finding.runs.clear()


def _interpreter(command: Command, options: Options, finding: Finding) -> None:
    """Running a download is critical; giving one as data to a script is not."""
    arguments = [word for word in command.words[1:] if word.text[:1] != "-"]
    from_input = not arguments or arguments[0].dynamic or arguments[0].text == "/dev/stdin"
    if from_input or any(word.text in ("-", "-s") for word in command.words[1:2]):
        _runs_download(command, finding)


def _runs_download(command: Command, finding: Finding) -> None:
    for source in command.inputs:
        if any(word.text.rpartition("/")[2] in _DOWNLOADERS for word in source.words[:4]):
            finding.raise_risk("It runs code straight from a download.", "critical")


def _shell(command: Command, options: Options, finding: Finding) -> None:
    finding.runs.clear()
    first = options.operands[:1]
    if first and first[0].text[:1] == "+":
        raise Unparsed("a shell's options")
    if options.has("-c"):
        scripts = first
    elif first and first[0].text != "-" and not options.has("-s"):
        finding.names.reads += options.operands
        if not options.has("-n"):
            finding.raise_risk(f"It runs the script `{first[0].text}`.")
        _interpreter(command, options, finding)
        return
    else:
        scripts = command.documents
        finding.raise_risk("It runs the commands that it is fed.")
    if any(word.dynamic for word in options.values("-o")):
        finding.raise_risk("The shell's options are only known at run time.")
    if command.program != "bash" and any(_BASH_ONLY.search(script.text) for script in scripts):
        finding.runs.append(Word("", "", dynamic=True))
    if not scripts or scripts[0].dynamic:
        finding.raise_risk("It runs commands that are only known at run time.")
        _runs_download(command, finding)
    finding.runs += scripts or [Word("", "", dynamic=True)]


def _evaluate(command: Command, options: Options, finding: Finding) -> None:
    """For a program that joins its operands and hands them to a shell."""
    script = _joined(options.operands)
    finding.runs[:] = [script]
    if script.dynamic:
        _runs_download(command, finding)


def _dash_c(command: Command, options: Options, finding: Finding) -> None:
    for flag, value in zip(command.words, command.words[1:], strict=False):
        if re.fullmatch(r"-[a-z]*c|--command|--run", flag.text):
            finding.runs[:] = [value]
        elif value.text.startswith("--command="):
            finding.runs[:] = [value._replace(text=value.text.partition("=")[2])]


def _script(command: Command, options: Options, finding: Finding) -> None:
    """On BSD and macOS, the command follows the name of the log file."""
    finding.writes(options.operands[:1])
    finding.runs[:] = [wrapped(command, options.operands[1:])] if options.operands[1:] else []
    if options.has("-c --command") or any(word.text[:1] == "-" for word in options.operands[1:2]):
        _dash_c(command, options, finding)


def _first_is_script(command: Command, options: Options, finding: Finding) -> None:
    finding.runs += options.operands[:1]


def _fd(command: Command, options: Options, finding: Finding) -> None:
    for at, word in enumerate(command.words):
        if word.text in ("-x", "-X", "--exec", "--exec-batch"):
            finding.runs.append(wrapped(command, [*command.words[at + 1 :], FROM_INPUT]))
            return


WRAPPER_JUDGES = {
    "command": _command,
    "dash-c": _dash_c,
    "env": _env,
    "evaluate": _evaluate,
    "fd": _fd,
    "find": _find,
    "first-is-script": _first_is_script,
    "interpreter": _interpreter,
    "script": _script,
    "shell": _shell,
    "xargs": _xargs,
}
