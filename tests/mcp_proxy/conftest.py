import asyncio

import pytest

from tests.mcp_proxy.support import PEV_MCP, SERVER, Peer


@pytest.fixture
async def start(tmp_path):
    """Start `pev mcp` with these options, by default before the scripted server."""
    peers = []

    async def start_one(*options, server=SERVER):
        with open(tmp_path / "stderr.log", "ab") as errors:
            process = await asyncio.create_subprocess_exec(
                *PEV_MCP,
                *map(str, options),
                *(["--", *server] if server else []),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                limit=2**26,
            )
        peers.append(Peer(process))
        return peers[-1]

    yield start_one
    for peer in peers:
        if peer.process.returncode is None:
            peer.process.terminate()
        await peer.close()
    if peers:
        errors = (tmp_path / "stderr.log").read_text()
        assert "Traceback" not in errors and "fault in pev" not in errors, errors


@pytest.fixture
async def proxy(harness, start):
    return await start()
