"""Judges for the programs whose arguments a table cannot describe. `judge` in a table names one."""

import re
from collections.abc import Callable

from pev.shell._command import Command, Finding
from pev.shell._scripts import awk_only_reads, sed_only_reads
from pev.shell._table import Options
from pev.shell._variables import harmless
from pev.shell._wrappers import WRAPPER_JUDGES

Judge = Callable[[Command, Options, Finding], None]

_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_DROPS = re.compile(
    r"\bdrop\s+(?:database|schema|table|keyspace)\b|\btruncate\s+\w|\bflush(?:all|db)\b"
    r"|\.drop(?:database)?\s*\(|\bdelete\s+from\s+[\w.\"`]+\s*(?:;|$)",
    re.I | re.M,
)


def _unzip(command: Command, options: Options, finding: Finding) -> None:
    if options.late:
        finding.object("`unzip` takes a flag after the archive as a name, and extracts.")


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
        again = command.program != "export" and (word.dynamic or word.text.endswith(")"))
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
    if options.late:
        finding.object("`git config` takes a flag after the name as its new value.")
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


def _sysctl(command: Command, options: Options, finding: Finding) -> None:
    if any(word.dynamic or "=" in word.text for word in options.operands):
        finding.object("`sysctl` may change a kernel setting.")


def _in_place(command: Command, options: Options, finding: Finding) -> None:
    if options.has("-i --inplace --in-place"):
        finding.writes += [word.text for word in options.operands[1:]]


JUDGES: dict[str, Judge] = {
    **WRAPPER_JUDGES,
    "awk": _awk,
    "copy": _copy,
    "database": _database,
    "date": _date,
    "dd": _dd,
    "git-checkout": _git_checkout,
    "git-clean": _git_clean,
    "git-config": _git_config,
    "git-push": _git_push,
    "git-reflog": _git_reflog,
    "git-settings": _git_settings,
    "in-place": _in_place,
    "names": _names,
    "printf": _printf,
    "sed": _sed,
    "set": _set,
    "sweeping": _sweeping,
    "sysctl": _sysctl,
    "tar": _tar,
    "test": _test,
    "unzip": _unzip,
}
