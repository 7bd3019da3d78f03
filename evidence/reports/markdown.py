"""A report as Markdown for a pull request.

Whatever a user or an agent wrote stands in a code span or a fenced block. Escapes would not do:
GitHub links addresses and notifies @names in any other text.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from pev.evidence import limits
from pev.evidence.records.files import FileChange
from pev.evidence.records.reports import Report, ReportedCheck, ReportedDecision, ReportedRun
from pev.evidence.text import count, shorten, visible

_TITLES = {
    "verified": "Verified",
    "unchecked": "Not checked",
    "failed": "Failed",
    "open": "Not finished",
    "undone": "Undone",
    "stopped": "Stopped",
}
_SHOWN, _SHOWN_FILES = 4, 10
_FOLDED_CHARS = 2500
_SPAN_CHARS = 300


def render(report: Report) -> str:
    blocks = [f"## {_TITLES[report.verdict]}", report.summary, *_notices(report)]
    files = sorted(report.changes, key=lambda change: change.change != "deleted")
    failing_first = sorted(report.checks, key=lambda c: (not c.superseded, c.status != "passed"))[
        ::-1
    ]
    for name, title, lines in (
        ("asked", "Asked", [_code(text) for text in report.asked]),
        ("claim", "The agent said", [_code(report.claim)] if report.claim else []),
        ("open", "Still open", [_noted(run) for run in report.open]),
        ("checks", "Checks", [_check(check) for check in failing_first]),
        ("unenforced", "Ran without enforcement", [_noted(run) for run in report.unenforced]),
        ("scopes", "Tasks and plans", [_scope(run) for run in report.scopes[::-1]]),
        ("changes", "Files", [_file(change, report.folder) for change in files]),
        (
            "commands",
            "Commands" + ", latest first" * (len(report.commands) > 1),
            [_command(run) for run in report.commands[::-1]],
        ),
        ("otherCalls", "Calls", [_other_call(run) for run in report.other_calls[::-1]]),
        ("failures", "Failed calls", [_noted(run) for run in report.failures[::-1]]),
        ("decisions", "Decisions", [_decision(one) for one in report.decisions[::-1]]),
        ("risks", "Risks", [_code(text) for text in report.risks]),
        ("assumptions", "Assumptions", [_code(text) for text in report.assumptions]),
        ("untestedAreas", "Not checked", [*_gaps(report), *map(_code, report.untested_areas)]),
    ):
        shown = _SHOWN_FILES if name == "changes" else _SHOWN
        blocks += _section(title, lines, shown, report.omitted.get(name, 0))
    footer = _footer(report)
    room = limits.REPORT_MARKDOWN_CHARS - sum(len(block) + 2 for block in (*blocks, footer))
    outputs = [(_code(c.name), "", c.details) for c in failing_first if c.details]
    blocks += (folded := _folded_blocks("Output of checks", outputs, room // 4))
    room -= sum(len(block) + 2 for block in folded)
    diffs = [(_path(c, report.folder), "diff", c.diff) for c in report.changes if c.diff]
    return "\n\n".join([*blocks, *_folded_blocks("Diffs", diffs, room), footer]) + "\n"


def _notices(report: Report) -> Iterator[str]:
    if report.observed:
        calls = f"{report.observed:,} of {count(report.calls, 'call')}"
        whole = report.observed == report.calls
        lead = "Nothing was enforced." if whole else "Not everything was enforced."
        yield f"**{lead}** {calls} ran in observe mode, where no rule asks or refuses."
    if report.pruned:
        yield f"**Incomplete.** The content of {count(report.pruned, 'run')} has been pruned."


def _section(title: str, lines: Sequence[str], shown: int, omitted: int) -> Iterator[str]:
    if not lines:
        return
    if len(lines) == 1 and not omitted:
        yield f"**{title}:** {lines[0]}"
        return
    yield "\n".join([f"**{title}**", *(f"- {line}" for line in lines[:shown])])
    folded, room = [], _FOLDED_CHARS
    for line in lines[shown:]:
        if (room := room - len(line) - 3) < 0:
            break
        folded.append(f"- {line}")
    if more := len(lines[shown:]) + omitted:
        if left_out := more - len(folded):
            folded.append(f"- {left_out:,} more not listed here")
        yield _details(f"{more:,} more", "\n".join(folded))


def _folded_blocks(title: str, parts: Sequence[tuple[str, str, str]], room: int) -> list[str]:
    """Each part is a label, a language and a text."""
    blocks = []
    room -= 200  # for the frame
    for label, language, text in parts:
        if len(block := f"{label}\n\n{_fenced(language, text)}") + 2 <= room:
            blocks.append(block)
            room -= len(block) + 2
    if left_out := len(parts) - len(blocks):
        blocks.append(f"{left_out:,} more would not fit. `pev report --json` has them.")
    return [_details(title, "\n\n".join(blocks))] if parts else []


def _details(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _footer(report: Report) -> str:
    statuses = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in report.statuses.items())
    calls = count(report.calls, "call") + (f" ({statuses})" if statuses else "")
    actors = ", ".join(map(_code, report.actors[:_SHOWN])) + ", ..." * (len(report.actors) > _SHOWN)
    return (
        f"{report.kind.capitalize()} {_code(report.id)}{actors and f' of {actors}'}: {calls}, "
        f"from {report.started_at_utc:%Y-%m-%d %H:%M} to {report.updated_at_utc:%Y-%m-%d %H:%M} "
        "UTC. Only governed calls are on record."
    )


def _gaps(report: Report) -> Iterator[str]:
    if report.unchecked:
        tools = [f"{n:,} {_code(tool, 60)}" for tool, n in report.unchecked_tools.items()]
        named = ", ".join(tools[:_SHOWN]) + ", ..." * (len(tools) > _SHOWN)
        yield f"{count(report.unchecked, 'call')} had no check of the effect ({named})."
    if report.uncaptured:
        yield f"{count(report.uncaptured, 'call')} had no record made of any changes to files."


def _call(run: ReportedRun | ReportedDecision) -> str:
    return _code(f"{run.tool_name} {run.subject}".strip(), 120)


def _noted(run: ReportedRun) -> str:
    note = f": {_code(run.note)}" if run.note else ""
    undone = ", undone" if run.status == "rolled_back" else ""
    return f"{_call(run)}{note} ({_code(run.run_id)}{undone})"


def _scope(run: ReportedRun) -> str:
    return f"{run.status.replace('_', ' ')}: {_call(run)} ({_code(run.run_id)})"


def _other_call(run: ReportedRun) -> str:
    status = "" if run.status == "verified" and run.note else f" {run.status.replace('_', ' ')}."
    return f"{_call(run)}:{status} {run.note or ''}".rstrip()


def _command(run: ReportedRun) -> str:
    ending = "no exit code" if run.exit_code is None else f"exit {run.exit_code}"
    ending = f"**{ending}**" if run.exit_code else ending
    status = "" if run.status == "verified" else f", {run.status.replace('_', ' ')}"
    later = "; files changed afterwards" if run.changed_after else ""
    return f"{_code(run.subject or run.tool_name, 120)}: {ending}{status}{later}"


def _check(check: ReportedCheck) -> str:
    if check.superseded:
        return f"failed earlier: {_code(check.name, 120)}, {_code(check.summary, 160)}"
    status = check.status.replace("_", " ")
    line = f"{status if check.status == 'passed' else f'**{status}**'}: {_code(check.name, 120)}"
    if check.exit_code is not None:
        line += f", exit {check.exit_code}"
    if check.status == "passed" and check.exit_code:
        line += ", **which contradicts it**"
    if check.summary and check.status != "passed":
        line += f", {_code(check.summary)}"
    line += "; added by hand" * check.by_hand
    return line + "; **files changed afterwards**" * check.changed_after


def _decision(decision: ReportedDecision) -> str:
    by = f" by {_code(decision.by, 60)}" if decision.by else ""
    reason = f", saying {_code(decision.reason)}" if decision.reason else ""
    return f"{decision.action}{by}: {_call(decision)}{reason}"


def _file(change: FileChange, folder: str | None) -> str:
    kind = "**deleted**" if change.change == "deleted" else change.change
    line = f"{kind} {_path(change, folder)}"
    if change.diff:
        lines = re.sub(r"(?m)^--- a/.*\n\+\+\+ b/.*\n(?=@@)", "", change.diff).split("\n")
        added, removed = (sum(one.startswith(sign) for one in lines) for sign in "+-")
        line += f" +{added:,} -{removed:,}"
    # A summary goes on after a semicolon only if there is something to beware of.
    _, _, caveat = change.summary.partition("; ")
    return f"{line} ({_code(caveat, 120)})" if caveat else line


def _path(change: FileChange, folder: str | None) -> str:
    path = PurePath(change.path)
    within = folder is not None and path.is_relative_to(folder)
    text = str(path.relative_to(folder or "") if within else path)
    return _code(text if len(text) <= _SPAN_CHARS else f"...{text[3 - _SPAN_CHARS :]}")


def _code(text: str, limit: int = _SPAN_CHARS) -> str:
    line = shorten(visible(text[: limit + 1]), limit).strip() or " "
    if len(line) + 2 * len(_ticks(line, 1)) > limit + 30:  # the backticks around it count too
        line = shorten(line, limit // 3)
    ticks = _ticks(line, 1)
    gap = " " * ("`" in (line[0], line[-1]))
    return f"{ticks}{gap}{line}{gap}{ticks}"


def _fenced(language: str, text: str) -> str:
    lines = (line.removesuffix("\r").split("\t") for line in text.rstrip("\n").split("\n"))
    body = "\n".join("\t".join(map(visible, parts)) for parts in lines)
    return f"{_ticks(body, 3)}{language}\n{body}\n{_ticks(body, 3)}"


def _ticks(text: str, least: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
