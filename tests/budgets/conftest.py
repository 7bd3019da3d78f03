from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import pytest

import pev


class Shop:
    """A refund tool on a harness whose clock the test moves."""

    def __init__(self, path, approver=None):
        self.now = datetime.now(UTC).replace(microsecond=0)
        self.harness = pev.Harness(path, approver=approver, clock=lambda: self.now)
        self.paid = []
        self.error = None

        @self.harness.tool
        async def refund(amount=None, order=None):
            self.paid.append(amount)
            if self.error is not None:
                raise self.error
            return "Refunded."

        self.refund = refund

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    async def call(self, amount=None, order=None, **context):
        """The word ran, or else the error that says why it did not."""
        with pev.context(**{"wait": False, **context}):
            try:
                await self.refund(amount, order)
            except pev.RunError as error:
                return error
        return "ran"

    async def endings(self, *amounts, **context):
        return [ending(await self.call(amount, **context)) for amount in amounts]

    async def used(self, index=0):
        return {use.holder: str(use.used) for use in (await self.harness.budgets())[index].uses}


def ending(answer):
    if isinstance(answer, pev.ApprovalPending):
        return "asks"
    return answer if answer == "ran" else answer.run.reason_code


@pytest.fixture
async def open_shop(configure):
    async with AsyncExitStack() as stack:

        async def open_one(*budgets, approver=None, **keys):
            budgets = [{"tool": "refund", **budget} for budget in budgets]
            shop = Shop(configure(budgets=budgets, **keys), approver)
            await stack.enter_async_context(shop.harness)
            return shop

        yield open_one
