"""Governed tools as Temporal activities.

A worker serves `activities(harness, *tools)`, and a workflow calls `as_activity(tool)(...)`.
"""

from pev.adapters._extras import needs_extra

with needs_extra("temporal"):
    from pev.adapters._temporal_worker import activities
    from pev.adapters._temporal_workflow import as_activity

__all__ = ["activities", "as_activity"]
