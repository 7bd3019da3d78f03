"""Judges for the programs whose arguments a table cannot describe. `judge` in a table names one."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from pev.shell._command import Command, Finding
from pev.shell._scripts import awk_only_reads, sed_only_reads
from pev.shell._table import Options
from pev.shell._variables import harmless
from pev.shell._words import UNSEEN, Unparsed, Word, literal

Judge = Callable[[Command, Options, Finding], None]

_FIND_SWITCHES = re.compile(
    r"[(),!]|-(?:[HLPEXdsx]|O\d|a|and|o|or|not|print0?|ls|prune|quit|true|false|empty|depth|xdev"
    r"|mount|follow|daystart|noleaf|nouser|nogroup|readable|writable|executable|(?:no)?warn)"
)
_FIND_TESTS = re.compile(
    r"-(?:i?(?:name|path|regex|wholename|lname)|x?type|(?:max|min)depth|[acmB](?:time|min)|size"
    r"|[ac]?newer|newer[acmB][acmBt]|perm|user|group|[ug]id|inum|links|samefile|fstype|used"
    r"|regextype|printf)"
)
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_OUTPUTS = ("-fprint", "-fprint0", "-fprintf", "-fls")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_DROPS = re.compile(
    r"\bdrop\s+(?:database|schema|table|keyspace)\b|\btruncate\s+\w|\bflush(?:all|db)\b"
    r"|\.drop(?:database)?\s*\(|\bdelete\s+from\s+[\w.\"`]+\s*(?:;|$)",
    re.I | re.M,
)
_DOWNLOADERS = {"curl", "wget", "fetch", "http", "https", "xh", "aria2c", "nc", "ncat"}


def wrapped(outer: Command, words: list[Word], assignments: list[Word] | None = None) -> Command:
    text = " ".join(word.text for word in [*(assignments or []), *words] if word is not UNSEEN)
    feeds = [redirect for redirect in outer.redirects if redirect.operator in ("<<", "<<<")]
    return Command(text, words, assignments or [], feeds, outer.inputs)


def _joined(words: list[Word]) -> Word:
    text = " ".join(word.text for word in words)
    return Word(text, "", dynamic=True) if any(word.dynamic for word in words) else literal(text)


def _filled(words: list[Word], mark: str, starts: str, many: bool = False) -> list[Word]:
    """The words, knowing that `mark` gives way to some text that begins with `starts`."""
    return [
        Word(word.text, (word.text.partition(mark)[0] + starts)[: _sure(word)], True, many)
        if mark in word.text and not word.many
        else word
        for word in words
    ]


def _sure(word: Word) -> int | None:
    return len(word.prefix) if word.dynamic else None


def _find(command: Command, options: Options, finding: Finding) -> None:
    words, at = command.words, 1
    while at < len(words):
        word, text = words[at], words[at].text
        at += 1
        if text in _FIND_RUNS:
            end = at
            while end < len(words) and not (
                words[end].text == ";" or (words[end].text == "+" and words[end - 1].text == "{}")
            ):
                end += 1
            if any(each.dynamic and (each.splits or not each.prefix) for each in words[at:end]):
                finding.object("An expansion could end `find -exec` early and add an action.")
            many = end < len(words) and words[end].text == "+"
            finding.runs.append(wrapped(command, _filled(words[at:end], "{}", "./", many)))
            at = end + 1
        elif text == "-delete":
            finding.object("`find -delete` deletes files throughout a tree.", "critical")
        elif text in _FIND_OUTPUTS:
            finding.object(f"`find {text}` writes a file.")
            finding.writes += [each.text for each in words[at : at + 1]]
        elif _FIND_TESTS.fullmatch(text):
            at += at < len(words) and not words[at].many
        elif word.may_be_flag and _may_be_action(word):
            finding.object(f"`{text}` could expand to an action of `find`.")
        elif text[:1] == "-" and not _FIND_SWITCHES.fullmatch(text):
            finding.object(f"`find {text}` is not known to be read-only.")


def _may_be_action(word: Word) -> bool:
    if word.splits or re.search(r"[$`{\[]", word.text) or not word.many:
        return True
    return any(fnmatchcase(name, word.text) for name in ("-delete", *_FIND_RUNS, *_FIND_OUTPUTS))


def _xargs(command: Command, options: Options, finding: Finding) -> None:
    words = options.operands or [literal("echo")]
    if options.has("-I -i --replace -J"):
        for mark in options.values("-I -i --replace -J") or [literal("{}")]:
            if mark.dynamic:
                raise Unparsed("what `xargs` replaces")
            words = _filled(words, mark.text, "")
    # -J, or a count after -I, makes xargs append its input after all.
    if not options.has("-I -i --replace") or options.has("-L -l -n --max-lines --max-args"):
        words = [*words, UNSEEN]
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
            finding.object("It runs code straight from a download.", "critical")


def _shell(command: Command, options: Options, finding: Finding) -> None:
    finding.runs.clear()
    first = options.operands[:1]
    if first and first[0].text[:1] == "+":
        raise Unparsed("a shell's options")
    if options.has("-c"):
        scripts = first
    elif first and first[0].text != "-" and not options.has("-s"):
        if not options.has("-n"):
            finding.object(f"It runs the script `{first[0].text}`.")
        _interpreter(command, options, finding)
        return
    else:
        scripts = command.documents
        finding.object("It runs the commands that it is fed.")
    if not scripts or scripts[0].dynamic:
        finding.object("It runs commands that are only known at run time.")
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


def _first_is_script(command: Command, options: Options, finding: Finding) -> None:
    finding.runs += options.operands[:1]


def _sed(command: Command, options: Options, finding: Finding) -> None:
    scripts, files = options.values("-e --expression"), options.operands
    if options.has("-i") and files and not files[0].text:
        files = files[1:]
    if not options.has("-e --expression -f --file"):
        scripts, files = files[:1], files[1:]
    if options.has("-i -I --in-place"):
        finding.writes += [word.text for word in files]
    for script in scripts:
        if script.dynamic or not sed_only_reads(script.text):
            finding.object("The sed script may write a file or run a command.")


def _awk(command: Command, options: Options, finding: Finding) -> None:
    for program in options.operands[:1]:
        if program.dynamic or not awk_only_reads(program.text):
            finding.object("The awk program may write a file or run a command.")
    if any(word.text.startswith("/inet") for word in options.operands):
        finding.object("gawk opens a connection for a file under /inet.")


def _test(command: Command, options: Options, finding: Finding) -> None:
    words, double = command.words[1:], command.program == "[["
    for at, word in enumerate(words):
        after = words[at + 1 : at + 2]
        # Bash evaluates a subscript in the name after -v, and any substitution in that.
        names = word.text == "-v" or (word.may_be_flag and not double)
        unsafe = names and any(each.dynamic or "[" in each.text for each in after)
        if double and word.text in _COMPARISONS:
            sides = words[max(at - 1, 0) : at] + after
            unsafe = not all(re.fullmatch(r"-?\d+|\$[?#]|\$\{#\w+\}", s.text) for s in sides)
        if unsafe or (word.many and word.may_be_flag and not double):
            finding.object("The test may evaluate a value as arithmetic, which can run commands.")


def _printf(command: Command, options: Options, finding: Finding) -> None:
    for word in command.words[1:2]:
        if word.may_be_flag or word.text.startswith("-v"):
            finding.object("`printf` may assign a variable.")
    if any(re.search(r"%[-+ #\d.*hl]*n", word.text) for word in command.words[1:3]):
        finding.object("`printf` assigns a variable with %n.")


def _names(command: Command, options: Options, finding: Finding) -> None:
    exported = command.program == "export" or options.has("-x")
    for word in options.operands + options.values("-a"):
        # `declare` reads a quoted "(...)" as an array, and expands it again.
        again = command.program != "export" and "=" in word.text and word.text[-1] == ")"
        if again or not harmless(word, exported=exported):
            finding.object(f"Changing `{word.text.partition('=')[0]}` may change what runs later.")


def _set(command: Command, options: Options, finding: Finding) -> None:
    named = r"errexit|nounset|pipefail|xtrace|verbose|noglob|noclobber"
    for word in command.words[1:]:
        if word.text == "--":
            return
        if not re.fullmatch(rf"[-+][euxvfEC]*o?|{named}", word.text):
            finding.object(f"`set {word.text}` may change how later commands are read.")


def _date(command: Command, options: Options, finding: Finding) -> None:
    if not options.has("-j") and any(word.prefix[:1] != "+" for word in options.operands):
        finding.object("`date` with this operand sets the clock.")


def _tar(command: Command, options: Options, finding: Finding) -> None:
    archives = options.values("-f --file")
    if any(":" in word.text or word.dynamic for word in archives):
        finding.object("`tar` takes an archive name with a colon as another host's.")
    if options.has("-c --create -r --append -u --update --delete"):
        finding.writes += [word.text for word in archives if word.text != "-"]


def _dd(command: Command, options: Options, finding: Finding) -> None:
    finding.writes += [word.text[3:] for word in options.operands if word.text[:3] == "of="]


def _copy(command: Command, options: Options, finding: Finding) -> None:
    if not options.has("-t --target-directory") and len(options.operands) > 1:
        finding.writes.append(options.operands[-1].text)


def _sweeping(command: Command, options: Options, finding: Finding) -> None:
    everything = r"(/[a-z]*|~|\$HOME|\$\{HOME\}|\.\.?|\.git)/?\*?|\*"
    recursive = options.has("-R --recursive") or (command.program == "rm" and options.has("-r"))
    for word in options.operands if recursive else ():
        local = word.text[:1] in ".*" and command.program != "rm"
        if re.fullmatch(everything, word.text) and not local:
            finding.object(f"It changes everything under `{word.text}`.", "critical")


def _database(command: Command, options: Options, finding: Finding) -> None:
    for each in (command, *command.inputs):
        if any(_DROPS.search(word.text.removeprefix("-e")) for word in each.words + each.documents):
            finding.object("It drops or empties a database or table.", "critical")


def _git_push(command: Command, options: Options, finding: Finding) -> None:
    if any(word.text[:1] in ("+", ":") and len(word.text) > 1 for word in options.operands):
        finding.object("The refspec overwrites or deletes a remote branch.", "critical")


def _git_checkout(command: Command, options: Options, finding: Finding) -> None:
    if options.has("-S --staged") and not options.has("-W --worktree"):
        return
    if any(word.text in (".", "./", ":/", "*") for word in options.operands):
        finding.object("It discards every uncommitted change.", "critical")


def _git_config(command: Command, options: Options, finding: Finding) -> None:
    words = [word.text for word in options.operands]
    reads = words[:1] in (["get"], ["list"]) or (len(words) == 1 and "." in words[0])
    if options.has("--get --get-all --get-regexp --get-urlmatch -l --list"):
        return
    if not reads or any(word.dynamic for word in options.operands):
        finding.object("It changes git's settings.")


def _git_settings(command: Command, options: Options, finding: Finding) -> None:
    cosmetic = r"(color\.[\w.]+|core\.quotepath|log\.date|diff\.renames)=.*|core\.pager=(cat)?"
    for word in options.values("-c"):
        if word.dynamic or not re.fullmatch(cosmetic, word.text, re.I):
            finding.object(f"The setting `{word.text}` may make git run a program.")


def _git_reflog(command: Command, options: Options, finding: Finding) -> None:
    for word in options.operands[:1]:
        if word.text in ("expire", "delete", "drop"):
            finding.object("It removes the record of earlier commits.", "critical")
        elif word.text == "write" or word.dynamic:
            finding.object("It may change the reflog.")


def _git_clean(command: Command, options: Options, finding: Finding) -> None:
    if options.has("-f --force") and not options.has("-n --dry-run"):
        finding.object("`git clean -f` deletes files that git has no copy of.", "critical")


def _unzip(command: Command, options: Options, finding: Finding) -> None:
    operands = len(options.operands)
    if any(word.text[:1] == "-" for word in command.words[len(command.words) - operands :]):
        finding.object("`unzip` takes a flag after the archive as a name, and extracts.")


def _sysctl(command: Command, options: Options, finding: Finding) -> None:
    if any(word.dynamic or "=" in word.text for word in options.operands):
        finding.object("`sysctl` may change a kernel setting.")


def _fd(command: Command, options: Options, finding: Finding) -> None:
    for at, word in enumerate(command.words):
        if word.text in ("-x", "-X", "--exec", "--exec-batch"):
            finding.runs.append(wrapped(command, [*command.words[at + 1 :], UNSEEN]))
            return


def _in_place(command: Command, options: Options, finding: Finding) -> None:
    if options.has("-i --inplace --in-place"):
        finding.writes += [word.text for word in options.operands[1:]]


JUDGES: dict[str, Judge] = {
    "awk": _awk,
    "command": _command,
    "copy": _copy,
    "dash-c": _dash_c,
    "database": _database,
    "date": _date,
    "dd": _dd,
    "env": _env,
    "evaluate": _evaluate,
    "fd": _fd,
    "find": _find,
    "first-is-script": _first_is_script,
    "git-checkout": _git_checkout,
    "git-clean": _git_clean,
    "git-config": _git_config,
    "git-push": _git_push,
    "git-reflog": _git_reflog,
    "git-settings": _git_settings,
    "in-place": _in_place,
    "interpreter": _interpreter,
    "names": _names,
    "printf": _printf,
    "sed": _sed,
    "set": _set,
    "shell": _shell,
    "sweeping": _sweeping,
    "sysctl": _sysctl,
    "tar": _tar,
    "test": _test,
    "unzip": _unzip,
    "xargs": _xargs,
}
