"""Whether a grant covers a call."""

import os
import re
from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from pev._policy.judgement import Judgement
from pev._policy.selectors import Subject, surely_selects
from pev.evidence.records.approvals import is_met
from pev.evidence.records.ledger import Grant
from pev.settings.types import Condition, Selector, WorkspaceSettings


def covers(grant: Grant, maker: str, judgement: Judgement) -> bool:
    """A grant counts as its maker's approval, so that alone must be enough."""
    call = judgement.call
    args = {
        name: test if isinstance(test, str) else Condition(above=test.above, below=test.below)
        for name, test in grant.args.items()
        if not _spells(test, call.arguments.values.get(name))
    }
    # A grant's relative globs start from the call's own folder.
    settings = replace(judgement.policy.settings, directory=None, workspace=WorkspaceSettings())
    selector, subject = (
        Selector(tool=grant.tool, args=args),
        Subject(call, settings, judgement.line),
    )
    return (
        judgement.risk != "critical"
        and not judgement.needs_person
        and is_met(judgement.quorum, [maker])
        and grant.session_id in (None, call.context.session_id)
        and grant.actor_id in (None, call.context.actor_id)
        and surely_selects(selector, subject)
        and _covers_folder(grant, subject)
        and _covers_line(selector, subject)
    )


def _spells(pattern: object, value: Any) -> bool:
    """Whether the glob is just this text with its wildcards escaped, as a request's grant has."""
    return isinstance(value, str | PurePath) and pattern == re.sub(r"[*?[]", r"[\g<0>]", str(value))


def _covers_folder(grant: Grant, subject: Subject) -> bool:
    call = subject.call
    if grant.directory in (None, call.redactor(call.directory)):
        return True
    names = (path.name for path in subject.argument_paths if path.certainty == "sure")
    if subject.line is None and not call.has_relative_paths and all(map(os.path.isabs, names)):
        return True
    return os.path.realpath(grant.directory or "") == os.path.realpath(call.directory)


def _covers_line(selector: Selector, subject: Subject) -> bool:
    """A grant for `git *` must not cover `git status; rm x`."""
    line, name = subject.line, (subject.call.tool.command or "command").casefold()
    glob = next((glob for key, glob in selector.args.items() if key.casefold() == name), None)
    if line is None or not isinstance(glob, str) or glob in ("*", line.command):
        return True
    from pev._policy.coverage import Coverage

    coverage = Coverage([Selector(command=glob)], subject, line) if glob.strip() else None
    return coverage is not None and bool(coverage.used) and not coverage.gaps
