"""How `pev show` prints a bundle."""

from collections.abc import Iterable, Iterator

from pev.cli.output import moment
from pev.evidence import Bundle, Check
from pev.evidence.reports import wording
from pev.terminal import Field, block, fields, hanging


def describe_bundle(bundle: Bundle, room: int | None) -> Iterator[str]:
    yield f"Bundle {bundle.id}"
    yield from fields(
        [
            ("Title", bundle.title),
            ("Summary", bundle.summary),
            ("Of run", bundle.run_id),
            ("Session", bundle.source_session_id),
            ("Actor", bundle.actor_id),
            ("Confidence", bundle.confidence),
            ("Tags", ", ".join(bundle.tags)),
            ("Created", moment(bundle.created_at_utc)),
            ("Updated", moment(bundle.updated_at_utc)),
            *(("Item", ": ".join(filter(None, (i.title, i.summary)))) for i in bundle.items),
        ],
        room,
    )
    yield from fields([("Checks", f"{len(bundle.checks) or 'none'}")], room)
    yield from check_lines(bundle.checks, room)
    yield from fields(_notes(bundle), room)


def check_lines(checks: Iterable[Check], room: int | None) -> Iterator[str]:
    for check in checks:
        name = check.name or check.command or check.id
        yield from hanging(
            f"    {check.status:<10}", f"{name}: {check.summary}" if check.summary else name, room
        )
        if check.doubt:
            yield from hanging(" " * 14, check.doubt, room)
        if check.status != "passed":
            for text in (check.error, check.details):
                if text and text not in check.summary:
                    yield from block(text.rstrip("\n"), room, indent=14)


def _notes(bundle: Bundle) -> list[Field]:
    reviews = [
        f"{one.decision or 'reviewed'} by {one.reviewer}" + (f": {one.notes}" if one.notes else "")
        for one in bundle.human_reviews
    ]
    return [
        *(("Risk", wording.risk(risk)) for risk in bundle.risks),
        *(("Assumes", wording.assumption(one)) for one in bundle.assumptions),
        *(("Untested", wording.untested(area)) for area in bundle.untested_areas),
        *(("Review", review) for review in reviews),
    ]
