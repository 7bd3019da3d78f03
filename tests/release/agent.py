"""What the recorded stores were made with, so that their calls can be repeated."""

from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

SETTINGS = {"harness": {"executionMode": "plan-execute-verify"}}
WHO = {"session_id": "s1", "actor_id": "agent", "channel_id": "chat", "sender_id": "user"}
# If any of these were digested anew in another way, a repeated call would run a second time.
ARGUMENTS = {
    "json": {"text": "é\ud800", "numbers": [1, -(2**70), 0.5, float("inf")], "none": None},
    "plain": (True, b"\xff", {1, 2}, frozenset("a")),
    "times": [date(2026, 1, 2), datetime(2026, 1, 2, 3, tzinfo=UTC)],
    "others": [Decimal("1.10"), UUID(int=1), PurePosixPath("a/b")],
}
