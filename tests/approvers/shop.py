"""A refund tool whose payments the tests can count."""

from msgspec.structs import replace

import pev
from pev.settings.types import AuditSettings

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


async def proved(harness, id):
    """What the run's receipt proves. On PostgreSQL there is no key until one is made."""
    async with pev.Harness(replace(harness.settings, audit=AuditSettings(key="pev.key"))) as signer:
        await signer.rotate_key()
        return " ".join(
            pev.verify_receipt(await signer.receipt(id), await signer.public_keys()).summary
        )
