"""Tells one call from another."""

import hmac
import json
from hashlib import sha256
from typing import NamedTuple

from pev._policy.proposal import ProposedCall
from pev._tools.arguments import Arguments


class Identity(NamedTuple):
    digest: str
    """Of the tool and its arguments. Calls that share it are called alike."""
    key: str
    """Of the session, the call id and the digest. A repeat of the call shares it."""


def identify(call: ProposedCall, salt: bytes) -> Identity:
    digest = argument_digest(salt, call.tool.name, call.arguments)
    key = json.dumps([call.context.session_id, call.context.call_id, digest])
    return Identity(digest, sha256(key.encode()).hexdigest()[:40])


def argument_digest(salt: bytes, tool_name: str, arguments: Arguments) -> str:
    return hmac.digest(salt, arguments.digest + tool_name.encode(), "sha256").hex()
