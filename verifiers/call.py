"""A tool call as the user's callbacks see it."""

import os
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn, Self

from pev.evidence.errors import PevError
from pev.evidence.records.runs import Fidelity, Run
from pev.evidence.redaction import MASK, Redactor, redact
from pev.evidence.values import summarize

_WHY = {
    "redacted": "was redacted",
    "preview": "was too large to record",
    "described": "is not JSON",
}
_QUOTED_CHARS = 200
_ONE_LINE = str.maketrans({"\n": r"\n", "\r": r"\r", "\t": r"\t"})

Changed = Callable[[str], bool | None]


class Unavailable(PevError):
    """A callback asked for a value of which the record holds only a mask or a preview."""


class Call:
    """What a check, a `rollback` function or a `risk` function is given.

    `args` maps each argument's name to its value, defaults included. `result` is what the tool
    returned, and `error` the text of its failure; both are None until it has run. `directory` is
    the working directory in which the call was made.

    Once it has a run, `run_id` names that, and `idempotency_key` is a key to send to the other
    system, which all linked attempts at the call share. `edit` has an approver's changes, if any.
    """

    def __init__(
        self,
        tool_name: str,
        args: Mapping[str, Any],
        *,
        result: Any = None,
        error: str | None = None,
        session_id: str | None = None,
        actor_id: str | None = None,
        directory: str | None = None,
        run: Run | None = None,
    ) -> None:
        self.run_id = run.id if run else None
        self.idempotency_key = run.idempotency_key or run.id if run else None
        self.edit = run.edit if run else None
        self.tool_name = tool_name
        self.args = args
        self.error = error
        self.session_id = session_id
        self.actor_id = actor_id
        self._directory = directory
        self._result = result
        self._redactor: Redactor = redact
        self._changed: Changed = lambda path: None

    @property
    def result(self) -> Any:
        return self._result

    @property
    def directory(self) -> str:
        return self._directory or os.getcwd()

    def changed(self, path: str | os.PathLike[str]) -> bool | None:
        """Whether the tool changed this path or anything under it; None if no snapshot says."""
        return self._changed(os.path.join(self.directory, path))

    def __repr__(self) -> str:
        # Without the values, which may be secret.
        return f"<Call of {self.tool_name}({', '.join(self.args)})>"


def informed(call: Call, redactor: Redactor, changed: Changed) -> Call:
    """Give a call what the built-in checks need: its secrets, and its snapshots."""
    call._redactor, call._changed = redactor, changed
    return call


def safe_text(call: Call, text: str, path: str = "") -> str:
    """Text from the world, fit for the record. It is withheld if the call's secrets are unknown."""
    from pev.evidence.files.diffs import redact_content

    return redact_content(path, text, call._redactor)


def safe_word(call: Call, word: str) -> str:
    """Text made only of arguments that the check was able to read."""
    return word if isinstance(call, RecordedCall) else call._redactor(word)


def quoted(call: Call, text: str, path: str = "") -> str:
    """A short excerpt. It is redacted first, since a cut could leave half of a secret."""
    return one_line(summarize(safe_text(call, text, path), _QUOTED_CHARS))


def one_line(text: str) -> str:
    """Text that is already redacted, in quotes and with its line breaks spelled out."""
    return f'"{text.translate(_ONE_LINE)}"'


class RecordedCall(Call):
    """A call rebuilt from its run. Reading a value that is not on record raises `Unavailable`."""

    def __init__(self, run: Run, *, elsewhere: bool = False) -> None:
        super().__init__(
            run.tool_name,
            _RecordedArguments(self),
            error=run.outcome.error if run.outcome else None,
            session_id=run.source_session_id,
            actor_id=run.actor_id,
            run=run,
        )
        self._run = run
        self._elsewhere = elsewhere
        self.missed: str | None = None
        """What was asked for in vain; set even if the callback swallows the exception."""

    def with_result(self, result: Any) -> Self:
        self._result = [result]
        return self

    @property
    def result(self) -> Any:
        if self._result is not None:
            return self._result[0]
        if self._run.outcome is None:
            self._miss("the tool's result is unknown")
        return self._restore("the result", self._run.outcome.result, self._run.outcome.fidelity)

    @property
    def directory(self) -> str:
        if self._elsewhere:
            self._miss(f"the call's files are on the host {self._run.host}")
        if not self._run.directory or MASK in self._run.directory:
            self._miss("the working directory is unknown")
        return self._run.directory

    def argument(self, name: str) -> Any:
        value = self._run.arguments[name]
        return self._restore(f"the argument {name}", value, self._run.argument_fidelity.get(name))

    def _restore(self, what: str, value: Any, fidelity: Fidelity | None) -> Any:
        if fidelity is None:
            return value
        if fidelity.form == "path":
            return Path(value)
        if fidelity.is_decimal:
            return Decimal(str(value))
        self._miss(f"{what} {_WHY[fidelity.form]}")

    def _miss(self, why: str) -> NoReturn:
        self.missed = why
        raise Unavailable(f"The true value is not on record: {why}.")


class _RecordedArguments(Mapping[str, Any]):
    def __init__(self, call: RecordedCall) -> None:
        self._call = call

    def __getitem__(self, name: str) -> Any:
        return self._call.argument(name)

    def __contains__(self, name: object) -> bool:
        return name in self._call._run.arguments

    def __iter__(self) -> Iterator[str]:
        return iter(self._call._run.arguments)

    def __len__(self) -> int:
        return len(self._call._run.arguments)
