"""Delivers the outbox to one receiver, at least once, by the Standard Webhooks specification."""

import hmac
import time
from base64 import b64encode
from datetime import timedelta

import anyio

from pev._run.announcements import endpoint_of
from pev._run.desk import log
from pev.evidence.store import Message, Store
from pev.settings.types import Webhook

BACKOFF_SECONDS = (1, 3, 10, 30, 120, 600, 1800, 3600, 7200, 14400, 28800, 28800)
_TIMEOUT_SECONDS = 10
# Until then no other process sends the message, so this is also the delay that a kill causes.
_CLAIM_SECONDS = 3


class Courier:
    def __init__(self, store: Store, webhook: Webhook, index: int) -> None:
        self._store = store
        self._webhook = webhook
        self._name = f"webhooks[{index}]"
        self._endpoint = endpoint_of(webhook)
        self._busy = anyio.Lock()

    async def deliver(self) -> None:
        """Send whatever is due."""
        async with self._busy:
            while messages := await self._store.claim_messages(
                self._endpoint, self._store.now() + timedelta(seconds=_CLAIM_SECONDS)
            ):
                async with anyio.create_task_group() as tasks:
                    for message in messages:
                        tasks.start_soon(self._attempt, message)

    async def _attempt(self, message: Message) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_claim, message)
            failure = await self._post(message)
            tasks.cancel_scope.cancel()
        if failure is None:
            await self._store.delete_message(message.id)
            return
        attempts = message.attempts + 1
        if attempts > len(BACKOFF_SECONDS):
            log.error(
                "%s: gave up on %s after %d attempts: %s", self._name, message.id, attempts, failure
            )
            await self._store.postpone_message(message.id, attempts, None)
        else:
            log.warning("%s: %s will be sent again: %s", self._name, message.id, failure)
            await self._postpone(message, attempts, BACKOFF_SECONDS[attempts - 1])

    async def _keep_claim(self, message: Message) -> None:
        while True:
            await anyio.sleep(_CLAIM_SECONDS / 3)
            await self._postpone(message, message.attempts, _CLAIM_SECONDS)

    async def _postpone(self, message: Message, attempts: int, seconds: float) -> None:
        due = self._store.now() + timedelta(seconds=seconds)
        await self._store.postpone_message(message.id, attempts, due)

    async def _post(self, message: Message) -> str | None:
        """None if it was delivered; else why not, in words that leave out the URL."""
        try:
            import aiohttp

            url, key = self._webhook.target(self._name)
            timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
            async with (
                aiohttp.ClientSession(timeout=timeout) as session,
                session.post(
                    url,
                    data=message.body.encode(),
                    headers=_headers(message, key),
                    allow_redirects=False,
                ) as reply,
            ):
                return None if 200 <= reply.status < 300 else f"status {reply.status}"
        except Exception as error:
            return type(error).__name__


def _headers(message: Message, key: bytes | None) -> dict[str, str]:
    timestamp = str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": timestamp,
    }
    if key is not None:
        signed = f"{message.id}.{timestamp}.{message.body}".encode()
        headers["webhook-signature"] = (
            f"v1,{b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
        )
    return headers
