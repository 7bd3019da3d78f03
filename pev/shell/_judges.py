"""Judges for the programs whose arguments a table cannot describe. `judge` in a table names one."""

import re
from collections.abc import Callable

from pev.evidence.lazy_regex import regex
from pev.shell._command import Command, Finding
from pev.shell._options import Options
from pev.shell._scripts import awk_only_reads, sed_only_reads
from pev.shell._variables import harmless
from pev.shell._words import literal
from pev.shell._wrappers import WRAPPER_JUDGES

Judge = Callable[[Command, Options, Finding], None]

_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
# No branch can have most of these, and few have an extension.
_LIKE_A_FILE = r"^[.:/~]|[*?\[]|/\.|/$|\.(?!x$)[A-Za-z]\w*$"
_HARMLESS_GIT_SETTINGS = r"(?i)(user|color|advice|branch|push|pull|fetch|init|log|status)\.[\w./-]+"
_DROPS = regex(
    r"\bdrop\s+(?:database|schema|table|keyspace)\b|\btruncate\s+\w|\bflush(?:all|db)\b"
    r"|\.drop(?:database)?\s*\(|\bdelete\s+from\s+[\w.\"`]+\s*(?:;|$)",
    re.I | re.M,
)


def _unzip(command: Command, options: Options, finding: Finding) -> None:
    if options.late_flag:
        finding.raise_risk("`unzip` takes a flag after the archive as a name, and extracts.")


def _sed(command: Command, options: Options, finding: Finding) -> None:
    scripts, files = options.values("-e --expression"), options.operands
    if options.has("-i") and files and not files[0].text:
        files = files[1:]
    if not options.has("-e --expression -f --file"):
        scripts, files = files[:1], files[1:]
    finding.names.reads += files
    if options.has("-i -I --in-place"):
        finding.writes(files)
    for script in scripts:
        if script.dynamic or not sed_only_reads(script.text):
            finding.raise_risk("The sed script may write a file or run a command.")


def _awk(command: Command, options: Options, finding: Finding) -> None:
    for program in options.operands[:1]:
        if program.dynamic or not awk_only_reads(program.text):
            finding.raise_risk("The awk program may write a file or run a command.")
    if any(word.text.startswith("/inet") for word in options.operands):
        finding.raise_risk("gawk opens a connection for a file under /inet.")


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
            finding.raise_risk(
                "The test may evaluate a value as arithmetic, which can run commands."
            )


def _printf(command: Command, options: Options, finding: Finding) -> None:
    for word in command.words[1:2]:
        if word.may_be_flag or word.text.startswith("-v"):
            finding.raise_risk("`printf` may assign a variable.")
    if any(re.search(r"%[-+ #\d.*hl]*n", word.text) for word in command.words[1:3]):
        finding.raise_risk("`printf` assigns a variable with %n.")


def _names(command: Command, options: Options, finding: Finding) -> None:
    exported = command.program == "export" or options.has("-x")
    for word in options.operands + options.values("-a"):
        # `declare` reads a quoted "(...)" as an array, and expands it again.
        again = command.program != "export" and (word.dynamic or word.text.endswith(")"))
        if again or not harmless(word, exported=exported):
            finding.raise_risk(
                f"Changing `{word.text.partition('=')[0]}` may change what runs later."
            )


def _set(command: Command, options: Options, finding: Finding) -> None:
    named = r"errexit|nounset|pipefail|xtrace|verbose|noglob|noclobber"
    for word in command.words[1:]:
        if word.text == "--":
            return
        if not re.fullmatch(rf"[-+][euxvfEC]*o?|{named}", word.text):
            finding.raise_risk(f"`set {word.text}` may change how later commands are read.")


def _date(command: Command, options: Options, finding: Finding) -> None:
    if not options.has("-j") and any(word.prefix[:1] != "+" for word in options.operands):
        finding.raise_risk("`date` with this operand sets the clock.")


def _tar(command: Command, options: Options, finding: Finding) -> None:
    archives = options.values("-f --file")
    if any(":" in word.text or word.dynamic for word in archives):
        finding.raise_risk("`tar` takes an archive name with a colon as another host's.")
    if options.has("-c --create -r --append -u --update --delete"):
        finding.writes(archives)


def _dd(command: Command, options: Options, finding: Finding) -> None:
    for word in options.operands:
        if word.text.startswith("of="):
            finding.writes([word._replace(text=word.text[3:], prefix=word.prefix[3:])])


def _copy(command: Command, options: Options, finding: Finding) -> None:
    sources, folders = options.operands, options.values("-t --target-directory")
    if not folders and len(sources) > 1:
        sources, folders = sources[:-1], sources[-1:]
    if command.program.endswith("mv"):
        finding.writes(sources)
    finding.names.copies += [(source, folder) for source in sources for folder in folders]


def _recursive(command: Command, options: Options, finding: Finding) -> None:
    everything = r"(/[a-z]*|~|\$HOME|\$\{HOME\}|\.\.?|\.git)/?\*?|\*"
    recursive = options.has("-R --recursive") or (command.program == "rm" and options.has("-r"))
    for word in options.operands if recursive else ():
        local = word.text[:1] in ".*" and command.program != "rm"
        if re.fullmatch(everything, word.text) and not local:
            finding.raise_risk(f"It changes everything under `{word.text}`.", "critical")


def _database(command: Command, options: Options, finding: Finding) -> None:
    for each in (command, *command.inputs):
        if any(_DROPS.search(word.text.removeprefix("-e")) for word in each.words + each.documents):
            finding.raise_risk("It drops or empties a database or table.", "critical")


def _git_push(command: Command, options: Options, finding: Finding) -> None:
    if any(word.text[:1] in ("+", ":") and len(word.text) > 1 for word in options.operands):
        finding.raise_risk("The refspec overwrites or deletes a remote branch.", "critical")


def _git_checkout(command: Command, options: Options, finding: Finding) -> None:
    operands = options.operands
    if options.has("-b --orphan -t --track -d --detach") and options.dashes_at is None:
        return
    names_files = len(operands) > 1 or options.dashes_at not in (None, len(operands))
    if names_files or any(re.search(_LIKE_A_FILE, word.text) for word in operands):
        finding.raise_risk("`git checkout` of files discards their changes.", "critical")
    finding.writes(operands[options.dashes_at or len(operands) > 1 :])


def _git_restore(command: Command, options: Options, finding: Finding) -> None:
    if options.has("-W --worktree") or not options.has("-S --staged"):
        finding.raise_risk("`git restore` discards uncommitted changes.", "critical")
        finding.writes(options.operands)


def _git_config(command: Command, options: Options, finding: Finding) -> None:
    words = [word.text for word in options.operands]
    reads = words[:1] in (["get"], ["list"]) or (len(words) == 1 and "." in words[0])
    if options.late_flag:
        finding.raise_risk("`git config` takes a flag after the name as its new value.")
    if options.has("--get --get-all --get-regexp --get-urlmatch -l --list"):
        return
    if not reads or any(word.dynamic for word in options.operands):
        finding.raise_risk("It changes git's settings.")
        key = next((word for word in words if word not in ("set", "unset")), "")
        if not re.fullmatch(_HARMLESS_GIT_SETTINGS, key) or key.lower() == "init.templatedir":
            file = "~/.gitconfig" if options.has("--global") else ".git/config"
            finding.writes(options.values("-f --file") or [literal(file)])


def _git_settings(command: Command, options: Options, finding: Finding) -> None:
    cosmetic = r"(color\.[\w.]+|core\.quotepath|log\.date|diff\.renames)=.*|core\.pager=(cat)?"
    for word in options.values("-c"):
        if word.dynamic or not re.fullmatch(cosmetic, word.text, re.I):
            finding.raise_risk(f"The setting `{word.text}` may make git run a program.")


def _git_reflog(command: Command, options: Options, finding: Finding) -> None:
    for word in options.operands[:1]:
        if word.text in ("expire", "delete", "drop"):
            finding.raise_risk("It removes the record of earlier commits.", "critical")
        elif word.text == "write" or word.dynamic:
            finding.raise_risk("It may change the reflog.")


def _git_clean(command: Command, options: Options, finding: Finding) -> None:
    if not options.has("-n --dry-run"):
        finding.raise_risk("`git clean` deletes files that git has no copy of.", "critical")


def _sysctl(command: Command, options: Options, finding: Finding) -> None:
    if any(word.dynamic or "=" in word.text for word in options.operands):
        finding.raise_risk("`sysctl` may change a kernel setting.")


def _in_place(command: Command, options: Options, finding: Finding) -> None:
    if options.has("-i --inplace --in-place"):
        finding.writes(options.operands[1:])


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
    "git-restore": _git_restore,
    "git-settings": _git_settings,
    "in-place": _in_place,
    "names": _names,
    "printf": _printf,
    "sed": _sed,
    "set": _set,
    "recursive": _recursive,
    "sysctl": _sysctl,
    "tar": _tar,
    "test": _test,
    "unzip": _unzip,
}
