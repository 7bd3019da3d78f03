"""The JSON Schema of a settings file, for editors."""

from typing import Any

import msgspec

from pev.settings.types import HarnessSettings


def json_schema() -> dict[str, Any]:
    """The plain spelling of the settings. pev itself also takes other letter cases."""
    (harness,), definitions = msgspec.json.schema_components([HarnessSettings])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "pev settings",
        "type": "object",
        "properties": {
            "harness": harness,
            "OpenClaw": {"type": "object", "properties": {"harness": harness}},
        },
        "$defs": msgspec.json.decode(msgspec.json.encode(definitions)),
    }
