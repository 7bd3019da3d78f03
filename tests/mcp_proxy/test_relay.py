"""What the proxy only passes on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from pev.cli import main
from tests.mcp_proxy.scripted_server import TOOLS
from tests.mcp_proxy.support import PEV_MCP, SERVER, calls, received, received_lines, said
from tests.support import last_run, run_in, until

MEGABYTE = 1024 * 1024


async def test_every_page_and_field_of_a_listing_passes_and_the_last_tool_is_governed(
    harness, start
):
    proxy = await start("--wait", 0)
    pages = [(await proxy.request("tools/list"))["result"]]
    while "nextCursor" in pages[-1]:
        pages.append((await proxy.request("tools/list", cursor=pages[-1]["nextCursor"]))["result"])
    assert [len(page["tools"]) for page in pages] == [2, 2, 1]
    assert [tool for page in pages for tool in page["tools"]] == TOOLS

    assert "pending approval" in said(await proxy.call("order"))
    assert said(await proxy.call("tag")) == "tag done"
    assert [run.risk_level for run in await harness.runs()] == ["medium", "high"]
    assert len(proxy.messages) == 5, "the proxy's own listing is not the client's business"


async def test_messages_keep_their_bytes_in_both_directions(proxy, harness):
    question = '{"jsonrpc":"2.0", "id":1,"method":"sampling/createMessage","x":1.10,"y":"é"}'
    sent = [
        '{"jsonrpc":"2.0","method":"x/unknown",  "params":{"n":1e2,"é":"\\ud800"},"extra":null}',
        '{"jsonrpc":"2.0","id":1,"result":{"model":"m"},"extra":[]}',
        '[{"jsonrpc":"2.0","id":"a","method":"ping"}, {"jsonrpc":"2.0","id":"b","method":"ping"}]',
        '{"jsonrpc":"2.0","id":"c","method":"tools/call","params":{"name":"look","x":  1.0}}',
    ]
    for line in sent:
        proxy.write(line)
    await proxy.reply("c")
    assert [line for line in received_lines() if "tools/list" not in line] == sent
    assert [reply["id"] for reply in proxy.messages[0]] == ["a", "b"]
    assert await harness.runs() == []

    result = '{"content":[],"x-unknown":0.12345678901234567890, "big":1e400}'
    await proxy.call("note", {"say": question, "raw": result}, extra={"kept": True})
    assert proxy.lines[-2] == question.encode()
    assert result.encode() in proxy.lines[-1]
    assert calls()[-1]["params"]["extra"] == {"kept": True}


async def test_the_server_gets_the_whole_environment_and_its_noise_stays_off_stdout(
    harness, start, monkeypatch
):
    monkeypatch.setenv("SOME_SETTING", "blue")
    proxy = await start()
    assert said(await proxy.call("look", {"env": "SOME_SETTING", "say": "Ready!"})) == "blue"
    assert await proxy.close() == 0
    assert len(proxy.lines) == 1
    assert "not a message: Ready!" in Path("stderr.log").read_text()


async def test_a_megabyte_passes_whole_either_way(proxy):
    for tool in ("look", "note"):
        assert said(await proxy.call(tool, {"size": MEGABYTE})) == "x" * MEGABYTE
        assert said(await proxy.call(tool, {"text": "y" * MEGABYTE})) == f"{tool} done"
        assert calls()[-1]["params"]["arguments"] == {"text": "y" * MEGABYTE}


async def test_a_message_over_the_limit_fails_its_own_request_only(harness, start):
    proxy = await start("--max-message-bytes", 50_000)
    bystander = proxy.begin("look", {"until": "go"})
    for args in ({"size": MEGABYTE}, {"size": 50_001, "id_last": True}, {"text": "y" * 50_001}):
        error = (await proxy.reply(proxy.begin("look", args)))["error"]
        assert "limit of 50,000 bytes" in error["message"]
        assert "--max-message-bytes" in error["message"]

    governed = await proxy.call("note", {"size": MEGABYTE})
    assert governed["isError"] and "limit of 50,000 bytes" in said(governed)
    assert (await last_run(harness)).reason_code == "outcome_unknown"

    proxy.send(id="asked by the server", result={"text": "y" * 50_001})
    Path("go").touch()
    assert said((await proxy.reply(bystander))["result"]) == "look done"
    await until(lambda: '"asked by the server","error"' in received_lines()[-1])


async def test_cancelling_an_ungoverned_call_is_passed_on(proxy):
    id = proxy.begin("look", {"until": "never"})
    await until(calls)
    await proxy.cancel(id)
    [cancellation] = await until(lambda: received("notifications/cancelled"))
    assert cancellation["params"]["requestId"] == calls()[0]["id"] == id


async def test_with_pev_off_it_only_relays(start, tmp_path):
    Path("pev.json").write_text('{"harness": {}}')
    proxy = await start()
    assert said(await proxy.call("order")) == "order done"
    proxy.write(batch := json.dumps([{"id": 9, "method": "tools/call"}]))
    await until(lambda: len(proxy.messages) == 2)
    assert received_lines()[1:] == [batch]
    assert not (tmp_path / ".pev").exists()


def test_requests_from_a_file_are_all_answered(configure):
    configure()
    call = {"jsonrpc": "2.0", "method": "tools/call"}
    lines = [{**call, "id": name, "params": {"name": name}} for name in ("look", "note", "order")]
    Path("input").write_text("\n".join(map(json.dumps, lines)))
    with open("input") as source:
        done = subprocess.run([*PEV_MCP, "--", *SERVER], stdin=source, capture_output=True)
    answers = {m["id"]: said(m["result"]) for m in map(json.loads, done.stdout.splitlines())}
    assert "pending approval" in answers.pop("order")
    assert (done.returncode, answers) == (0, {"look": "look done", "note": "note done"})


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a killed process's child")
@pytest.mark.parametrize("ending", ["close", "terminate", "kill"])
async def test_even_a_stubborn_server_ends_with_the_proxy(harness, start, ending):
    launcher = ["sh", "-c", '"$@"; true', "sh"] if ending == "close" else []
    proxy = await start(server=[*launcher, *SERVER, "--stubborn"])
    await proxy.request("ping")
    pid = Path("server.pid").read_text()
    assert is_running(pid)
    (proxy.process.stdin.close if ending == "close" else getattr(proxy.process, ending))()
    await proxy.ended()
    await until(lambda: not is_running(pid))


async def test_a_proxy_that_is_stopped_in_mid_call_leaves_the_outcome_unknown(proxy, harness):
    proxy.begin("note", {"until": "never"})
    await until(calls)
    proxy.process.terminate()
    await proxy.ended()
    assert (await run_in(harness, "escalated")).reason_code == "caller_cancelled"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "Give either the server's command"),
        (["--url", "http://localhost/mcp", "--", "server"], "Give either the server's command"),
        (["--url", "http://a..b/"], "--url: Give an http://"),
        (["--url", "localhost:80"], "--url: Give an http://"),
        (["--url", "http://localhost/", "--header", "Bearer hunter2"], "--header: Write it as"),
        (["--url", "http://localhost/", "--header", "A: env:UNSET_HERE"], "UNSET_HERE is not set"),
        (["--session", "", "--", *SERVER], "--session: Give a name"),
        (["--config", "missing.json", "--", *SERVER], "missing.json"),
    ],
)
def test_bad_usage_is_explained_and_starts_nothing(configure, words, complaint):
    configure()
    done = CliRunner().invoke(main, ["mcp", *words])
    assert (done.exit_code, done.stdout) == (2, "")
    assert complaint in done.stderr and "hunter2" not in done.stderr
    assert not os.path.exists("server.pid")


async def test_a_command_that_is_not_there_is_named(harness, start):
    assert await (await start(server=["no-such-server"])).ended() == 2
    assert "Cannot start no-such-server: No such file" in Path("stderr.log").read_text()
