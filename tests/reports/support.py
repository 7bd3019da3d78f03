from contextlib import suppress
from pathlib import Path

import pev
from tests.support import last_run

SESSIONS = "/admin/harness/pev/sessions"


def write_file(path, text):
    Path(path).write_text(text)


async def write(harness, path, text, **options):
    with suppress(pev.RunError):
        arguments = {"path": f"w/{path}", "text": text}
        await harness.execute("write", arguments, write_file, writes=["path"], **options)
    return await last_run(harness)


def net(report):
    return {change.path.rpartition("/w/")[2]: change for change in report.changes}


def hunk_lines(change):
    return [line for line in change.diff.splitlines()[2:] if line[0] in "+-"]
