"""Parks a call on a LangGraph interrupt, and finds the answer to it.

`interrupt()` matches answers to questions by their order. The calls of one ToolNode run in no
fixed order, and a tool may interrupt too, so an approval could reach the wrong question. An answer
is therefore taken from among the task's resume values by the run that it names, and is not left
there: once entered, it is in pev's store.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt

import pev
from pev.adapters._governor import Governor, Parked, ToolCall, is_request

_lock = threading.Lock()
_in_flight: dict[int, set[asyncio.Event]] = {}


@asynccontextmanager
async def wait_for_siblings(config: RunnableConfig) -> AsyncIterator[None]:
    """Hold an interrupt back until the node's other calls have ended or paused too.

    An async ToolNode pauses at its first interrupt and abandons the rest, which would lose their
    answers, or cut a tool off midway.
    """
    done = asyncio.Event()
    key = id(_scratchpad(config) or done)
    siblings = _in_flight.setdefault(key, set())
    siblings.add(done)
    try:
        yield
    except GraphInterrupt:
        done.set()
        for sibling in list(siblings):
            await sibling.wait()
        raise
    finally:
        done.set()
        siblings.remove(done)
        if not siblings:
            del _in_flight[key]


async def take_answer(
    governor: Governor, call: ToolCall, config: RunnableConfig
) -> pev.Decision | None:
    pad = _scratchpad(config)
    if pad is None or (not pad.resume and pad.get_null_resume(False) is None):
        return None
    runs = await governor.runs(call)
    if not runs:
        return None
    ids = [run.id for run in runs]
    # With no other question in the task, an answer need not say which it is for.
    only_question = _is_alone(call, config) and all(map(is_request, runs))

    def is_ours(value: Any) -> bool:
        return only_question if _run_named(value) is None else _run_named(value) in ids

    with _lock:
        taken = [value for value in pad.resume if is_ours(value)]
        pad.resume[:] = [value for value in pad.resume if not is_ours(value)]
        if (fresh := pad.get_null_resume(False)) is not None and is_ours(fresh):
            pad.get_null_resume(True)
            # LangGraph keeps a value that named no interrupt across resumes, so it is the oldest.
            taken.insert(0, fresh)
    answers = [value for value in taken if _run_named(value) in (None, ids[0])]
    return _decision(answers[-1]) if answers else None


def pause(parked: Parked, call: ToolCall, config: RunnableConfig) -> NoReturn:
    request = parked.request
    if parked.run.call_id != call.id:
        # The tool has asked questions of its own. Each `interrupt()` returns and saves one of
        # their answers for the tool's next entry, until there is none left and it raises.
        with _lock:
            while True:
                interrupt(request)
    namespace = config.get("configurable", {}).get("checkpoint_ns", "")
    raise GraphInterrupt([Interrupt.from_ns(request, namespace)])


def _scratchpad(config: RunnableConfig) -> Any:
    """Where the task keeps its resume values. The calls of one node share it."""
    return config.get("configurable", {}).get(CONFIG_KEY_SCRATCHPAD)


def _is_alone(call: ToolCall, config: RunnableConfig) -> bool:
    """`create_agent` sends each call to a task of its own; a ToolNode on an edge gets them all."""
    path = config.get("metadata", {}).get("langgraph_path") or [None]
    agent = config.get("metadata", {}).get("ls_integration") == "langchain_create_agent"
    return call.batch_size == 1 or (agent and path[0] == "__pregel_push")


def _run_named(value: Any) -> Any:
    return value.get("run_id") if isinstance(value, Mapping) else None


def _decision(value: Any) -> pev.Decision | None:
    """Anything but a plain yes or no decides nothing, and only asks to go on."""
    said = value if isinstance(value, Mapping) else {"approved": value}
    if not isinstance(said.get("approved"), bool):
        return None
    return pev.Decision(said["approved"], said.get("by") or "langgraph", said.get("reason"))
