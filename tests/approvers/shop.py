"""A refund tool whose payments the tests can count."""

import pytest

import pev

TWO = {"tool": "refund", "args": {"amount": {"above": 500}}, "effect": "ask", "approvals": 2}
ONE = {"tool": "refund", "args": {"amount": {"above": 100}}, "effect": "ask"}


def declare(harness, **options):
    """The tool, and the list of what it has paid."""
    paid = []

    @harness.tool(goal="Refund {amount}", **options)
    async def refund(order, amount, note="none", api_key=None):
        paid.append((order, amount))
        return f"Refunded {amount}."

    return refund, paid


async def park(tool, *args, **kwargs):
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending) as pending:
        await tool(*args, **kwargs)
    return pending.value.run
