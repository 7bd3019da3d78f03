"""Sends the outbox to one receiver, at least once, by the Standard Webhooks specification."""

import hmac
import logging
import random
import time
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, timedelta

import anyio

from pev._runtime.outbox import endpoint_of
from pev.evidence.proxies import proxy_for
from pev.evidence.store import Message, Store
from pev.settings.types import Webhook

log = logging.getLogger("pev")

BACKOFF_SECONDS = (1, 3, 10, 30, 120, 600, 1800, 3600, 7200, 14400, 28800, 43200, 86400, 86400)
_JITTER = 0.1
_TIMEOUT_SECONDS = 15
# No other process sends a claimed message for this long, so it is also the delay after a kill.
_CLAIM_SECONDS = 3
_MAX_CONCURRENT = 16
_GONE = 410
_OVERLOADED = (429, 502, 504)
_MAX_OVERLOAD_PAUSE_SECONDS = 60
_MAX_RETRY_AFTER_SECONDS = 86400


@dataclass(frozen=True)
class _Failure:
    cause: str
    """For the log. It never has the URL, which may be a secret."""
    status: int | None = None
    retry_after: float | None = None


class WebhookSender:
    """Starts with one request at a time, and allows one more after each success."""

    def __init__(self, store: Store, webhook: Webhook, index: int) -> None:
        self._store = store
        self._webhook = webhook
        self._name = f"webhooks[{index}]"
        self._endpoint = endpoint_of(webhook)
        self._delivering = anyio.Lock()
        self._requests = anyio.CapacityLimiter(1)
        self._paused_until = 0.0
        self._gone = False

    async def deliver(self) -> None:
        """Send every message that is due."""
        async with self._delivering:
            while messages := await self._store.claim_messages(
                self._endpoint, self._store.now() + timedelta(seconds=_CLAIM_SECONDS)
            ):
                async with anyio.create_task_group() as tasks:
                    for message in messages:
                        tasks.start_soon(self._deliver_one, message)

    async def _deliver_one(self, message: Message) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._renew_claim, message)
            async with self._requests:
                attempts, delay = await self._attempt(message)
            tasks.cancel_scope.cancel()
        if attempts is None:
            await self._store.delete_message(message.id)
        else:
            await self._postpone(message, attempts, delay)

    async def _attempt(self, message: Message) -> tuple[int | None, float | None]:
        """The attempts so far (None once delivered), and the seconds to the next (None: never)."""
        if self._gone:
            return message.attempts, None
        if (pause := self._paused_until - time.monotonic()) > 0:
            # The pause is stored as the message's due time, so other processes keep to it too.
            return message.attempts, pause
        failure = await self._post(message)
        if failure is None:
            self._requests.total_tokens = min(self._requests.total_tokens + 1, _MAX_CONCURRENT)
            return None, None
        return message.attempts + 1, self._back_off(message, failure)

    def _back_off(self, message: Message, failure: _Failure) -> float | None:
        """Slow down or stop if the receiver asks for it, and return the message's next delay."""
        if failure.status == _GONE:
            self._gone = True
            log.error(
                "%s: the receiver answered 410 Gone, so this process sends it nothing more. "
                "Correct or remove the webhook, then restart.",
                self._name,
            )
            return None
        is_last = message.attempts >= len(BACKOFF_SECONDS)
        jitter = random.uniform(1, 1 + _JITTER)
        delay = BACKOFF_SECONDS[-1 if is_last else message.attempts] * jitter
        pause = failure.retry_after
        if pause is None and failure.status in _OVERLOADED:
            pause = min(delay, _MAX_OVERLOAD_PAUSE_SECONDS)
        if pause is not None:
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            self._requests.total_tokens = 1
        if is_last:
            log.error("%s: gave up on %s: %s", self._name, message.id, failure.cause)
            return None
        log.warning("%s: %s will be sent again: %s", self._name, message.id, failure.cause)
        return max(delay, pause or 0)

    async def _renew_claim(self, message: Message) -> None:
        while True:
            await anyio.sleep(_CLAIM_SECONDS / 3)
            await self._postpone(message, message.attempts, _CLAIM_SECONDS)

    async def _postpone(self, message: Message, attempts: int, seconds: float | None) -> None:
        due = None if seconds is None else self._store.now() + timedelta(seconds=seconds)
        await self._store.postpone_message(message.id, attempts, due)

    async def _post(self, message: Message) -> _Failure | None:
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
                    proxy=proxy_for(url),
                ) as reply,
            ):
                if 200 <= reply.status < 300:
                    return None
                retry_after = _retry_after(reply.headers.get("Retry-After", ""))
                return _Failure(f"status {reply.status}", reply.status, retry_after)
        except Exception as error:
            return _Failure(type(error).__name__)


def _retry_after(header: str) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or as an HTTP date."""
    from email.utils import parsedate_to_datetime

    if header.isdecimal():
        return min(float(header), _MAX_RETRY_AFTER_SECONDS)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
        return min(max(seconds, 0), _MAX_RETRY_AFTER_SECONDS)
    return None


def _headers(message: Message, key: bytes | None) -> dict[str, str]:
    timestamp = str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": timestamp,
    }
    if key is not None:
        signed = f"{message.id}.{timestamp}.{message.body}".encode()
        signature = b64encode(hmac.digest(key, signed, "sha256")).decode()
        headers["webhook-signature"] = f"v1,{signature}"
    return headers
