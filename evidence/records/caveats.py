"""What every view says of a run whose status alone would promise too much."""

from pev.evidence.records.runs import Run

UNCHECKED = "The tool reported success; its effect was not checked."


def word_caveat(exit_code: int | None, *, unchecked: bool) -> str:
    """Empty if there is nothing to say."""
    if not exit_code:
        return UNCHECKED * unchecked
    return f"The command exited with {exit_code}." + " Its effect was not checked." * unchecked


def exit_code(run: Run) -> int | None:
    return run.outcome.exit_code if run.outcome else None


def is_unchecked(run: Run) -> bool:
    """Whether the only sign that the call succeeded is the tool's own word."""
    succeeded = run.outcome is not None and run.outcome.error is None
    return succeeded and run.verification is not None and not run.verification.effect_checked


def caveat(run: Run) -> str:
    return word_caveat(exit_code(run), unchecked=is_unchecked(run))


def with_caveat(text: str, run: Run) -> str:
    return f"{text} {caveat(run)}".rstrip()
