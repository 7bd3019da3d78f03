"""Gathers the facts about a call that policy needs: its arguments, its paths and its risk."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pev._tools.arguments import Arguments, BadArguments
from pev._tools.context import Context, for_callback, using
from pev._tools.declaration import Paths, Tool
from pev.evidence.records.approvals import Edit
from pev.evidence.records.base import RISKS, Risk
from pev.evidence.records.runs import ReasonCode, Run
from pev.evidence.redaction import Redactor, redact
from pev.evidence.values import record_error, secrets_in
from pev.verifiers.call import Call


class Refusal(Exception):
    """Why a call must not run. `setting` names the setting that says so, if there is one."""

    def __init__(self, code: ReasonCode, reason: str, setting: str | None = None) -> None:
        self.code: ReasonCode = code
        self.reason = reason
        self.setting = setting or code


class ProposedCall(Struct, frozen=True):
    """A call that has not been judged yet."""

    tool: Tool
    context: Context
    arguments: Arguments
    directory: str = ""
    redactor: Redactor = redact
    stated_risk: Risk | None = None
    """What the tool's risk function answered."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    has_relative_paths: bool = False
    problem: Refusal | None = None
    """The arguments are unreadable or the risk function failed, so the call cannot be judged."""
    path_problem: Refusal | None = None
    """Its paths are unknown. That refuses the call only if it is governed."""
    capture_problem: str | None = None
    """Why its workspace cannot be captured. That is found only as the call is about to start."""
    edit: Edit | None = None
    """An approver's changes, which `arguments` include."""

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(self.reads + self.writes))

    def as_call(self, result: Any = None, error: str | None = None, run: Run | None = None) -> Call:
        """The call as the user's functions see it, with a fresh copy of the arguments."""
        return Call(
            self.tool.name,
            self.arguments.copy(),
            result=result,
            error=error,
            session_id=self.context.session_id,
            actor_id=self.context.actor_id,
            directory=self.directory,
            run=run,
        )


def propose(tool: Tool, args: Any, context: Context, directory: str | None = None) -> ProposedCall:
    """The facts that the arguments alone give. A fault in them is the result's `problem`.

    `directory` is for a call that was made elsewhere than in the working directory.
    """
    try:
        arguments = Arguments(args)
    except BadArguments as error:
        problem = Refusal("invalid_arguments", str(error))
        return ProposedCall(tool, context, Arguments({}), problem=problem)
    redactor = redactor_for(tool, arguments)
    call = ProposedCall(tool, context, arguments, directory or directory_of(tool), redactor)
    if not (tool.reads or tool.writes):
        return call
    try:
        values = arguments.values
        return _with_paths(
            call, _named_paths(tool.reads, values), _named_paths(tool.writes, values)
        )
    except Refusal as refusal:
        return replace(call, path_problem=refusal.with_traceback(None))


async def ask_policy_functions(call: ProposedCall, seconds: float) -> ProposedCall:
    """Add what the tool's `risk`, `reads` and `writes` functions say, each within `seconds`."""
    tool = call.tool
    if call.problem is None and callable(tool.risk):
        try:
            call = replace(call, stated_risk=await _ask(call, "risk", tool.risk, _as_risk, seconds))
        except Refusal as refusal:
            call = replace(call, problem=refusal.with_traceback(None))
    if call.problem is not None:
        return call
    found: dict[str, list[str]] = {"reads": [], "writes": []}
    try:
        for keyword, paths in found.items():
            for function in filter(callable, getattr(tool, keyword)):
                paths += await _ask(call, keyword, function, _as_paths, seconds)
        return _with_paths(call, found["reads"], found["writes"])
    except Refusal as refusal:
        return replace(call, path_problem=refusal.with_traceback(None))


async def intended_content(call: ProposedCall, seconds: float) -> bytes | None:
    """What the tool says that it will write to its one file. Raises `Refusal` if it fails to."""
    source = call.tool.content
    if source is None or len(call.writes) != 1:
        return None
    if not callable(source):
        return _as_content(call.arguments.values.get(source))
    content: bytes | None = await _ask(call, "content", source, _as_content, seconds)
    return content


def redactor_for(tool: Tool, arguments: Arguments) -> Redactor:
    secrets = list(secrets_in(arguments.values, tool.secrecy))
    return Redactor(secrets) if secrets else redact


def directory_of(tool: Tool) -> str:
    """The working directory, unless the tool has its own. Empty if it has been deleted."""
    if tool.confinement is not None:
        return tool.confinement.directory
    try:
        return os.getcwd()
    except OSError:
        return ""


def _named_paths(sources: Paths, values: Mapping[str, Any]) -> list[str]:
    paths = []
    for name in sources:
        if isinstance(name, str) and values.get(name) is not None:
            try:
                paths += _as_paths(values[name])
            except (TypeError, ValueError, OSError):
                reason = f"The argument {name} must be a path, or paths."
                raise Refusal("invalid_arguments", reason) from None
    return paths


def _with_paths(call: ProposedCall, reads: Sequence[str], writes: Sequence[str]) -> ProposedCall:
    def joined(known: tuple[str, ...], paths: Sequence[str]) -> tuple[str, ...]:
        # Only the tool knows whether it expands "~", so both places are covered.
        spellings = (spelled for path in paths for spelled in (os.path.expanduser(path), path))
        whole = (_absolute(os.path.join(call.directory, path)) for path in spellings)
        return tuple(dict.fromkeys([*known, *whole]))

    relative = call.has_relative_paths or not all(map(os.path.isabs, [*reads, *writes]))
    try:
        reads, writes = joined(call.reads, reads), joined(call.writes, writes)
    except OSError:
        reason = "A path is relative, and the working directory is gone."
        raise Refusal("invalid_arguments", reason) from None
    return replace(call, reads=reads, writes=writes, has_relative_paths=relative)


async def _ask(
    call: ProposedCall,
    keyword: str,
    function: Callable[[Call], Any],
    read: Callable[[Any], Any],
    seconds: float,
) -> Any:
    # Imported here, so that a process which only judges plain calls loads no event loop.
    import anyio

    from pev.verifiers.callbacks import call_back

    with anyio.move_on_after(seconds), using(for_callback(call.context)):
        try:
            return read(await call_back(function, call.as_call()))
        except Exception as error:
            problem = f"The tool's {keyword} function failed: "
            raise Refusal("gate_error", problem + record_error(error, call.redactor)) from None
    raise Refusal("gate_error", f"The tool's {keyword} function gave no answer in {seconds:g} s.")


def _as_risk(answer: Any) -> Risk:
    for risk in RISKS:
        if isinstance(answer, str) and answer.lower() == risk:
            return risk
    raise ValueError(f"it must return one of {', '.join(RISKS)}")


def _as_paths(value: Any) -> list[str]:
    many = isinstance(value, Iterable) and not isinstance(value, str | bytes | dict)
    paths = [os.fsdecode(path) for path in (value if many else [value])]
    if not all(path and b"\0" not in os.fsencode(path) for path in paths):
        raise ValueError("a path is empty or holds a NUL")
    return paths


def _absolute(path: str) -> str:
    # After a link, ".." leads where the system says, and not where the text suggests.
    folder, dots, rest = path.rpartition(f"{os.pardir}{os.sep}")
    if dots and (not folder or folder.endswith(os.sep)):
        path = os.path.join(os.path.realpath(folder + dots), rest.lstrip(os.sep))
    return os.path.abspath(path)


def _as_content(value: Any) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace")
    return bytes(value) if isinstance(value, bytes | bytearray) else None
