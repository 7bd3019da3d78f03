"""OpenTelemetry spans, by the GenAI conventions for tool execution.

pev never imports OpenTelemetry. A program that has not imported it has no tracer to write to.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pev.errors import ApprovalPending, RunError
from pev.evidence.records.runs import Run


def _api() -> Any:
    return sys.modules.get("opentelemetry.trace")


def current_parent() -> tuple[str, str] | None:
    """The ids of the caller's trace and span."""
    span = _api() and _api().get_current_span().get_span_context()
    return (f"{span.trace_id:032x}", f"{span.span_id:016x}") if span and span.is_valid else None


class ToolSpan:
    """Set `run` as soon as there is one. Neither arguments nor error texts go on the span."""

    run: Run | None = None


@contextmanager
def tool_span(name: str, begun: Run | None = None) -> Iterator[ToolSpan]:
    """A span around a call or, for a run that was `begun` elsewhere, from its start until now."""
    handle, api = ToolSpan(), _api()
    handle.run = begun
    if api is None:
        yield handle
        return
    with api.get_tracer("pev").start_as_current_span(
        f"execute_tool {name}",
        attributes={
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
        },
        record_exception=False,
        set_status_on_exception=False,
        **_continuing(api, begun),
    ) as span:
        failure = None
        try:
            yield handle
        except BaseException as error:
            handle.run = error.run if isinstance(error, RunError) else handle.run
            failure = None if isinstance(error, ApprovalPending) else type(error).__qualname__
            raise
        finally:
            if (run := handle.run) is not None:
                span.set_attributes(_attributes(run))
                failure = failure or (run.reason_code if run.status == "failed" else None)
            if failure is not None:
                span.set_attribute("error.type", failure)
                span.set_status(api.StatusCode.ERROR)


def _continuing(api: Any, run: Run | None) -> dict[str, Any]:
    if run is None:
        return {}
    options: dict[str, Any] = {"start_time": int(run.started_at_utc.timestamp() * 1e9)}
    if run.trace_id and run.span_id:
        sampled = api.TraceFlags(api.TraceFlags.SAMPLED)
        parent = api.SpanContext(int(run.trace_id, 16), int(run.span_id, 16), True, sampled)
        options["context"] = api.set_span_in_context(api.NonRecordingSpan(parent))
    return options


def _attributes(run: Run) -> dict[str, Any]:
    found = {
        "gen_ai.tool.call.id": run.call_id,
        "gen_ai.conversation.id": run.source_session_id,
        "pev.run.id": run.id,
        "pev.run.status": run.status,
        "pev.run.reason_code": run.reason_code,
        "pev.run.risk": run.risk_level,
        "pev.run.effect_checked": run.verification and run.verification.effect_checked,
    }
    return {name: value for name, value in found.items() if value is not None}
