"""A tool call is governed however it is written, or else it is refused."""

import json

from tests.mcp_proxy.support import calls, received_lines, said
from tests.support import last_run, until

ORDER = '"method":"tools/call","params":{"name":"order"}'
MISSHAPEN = {
    f'[{{"id":1,"method":"ping"}},{{"id":2,{ORDER}}}]': "A batch cannot hold a tools/call",
    f'[[{{"id":1,{ORDER}}}]]': "must be a JSON object",
    f'{{"id":null,{ORDER}}}': "Give it an id",
    f'{{"id":1,{ORDER},"method":"ping"}}': "repeats a key",
    f'{{"id":1,"method":"ping",{ORDER}}}': "repeats a key",
    '{"id":1,"method":"tools/call","params":{"name":"order","name":"look"}}': "repeats a key",
    '{"id":1,"method":"tools/call","params":{"name":"note","arguments":{"n":9,"n":1}}}': "repeats",
    '{"id":1,"method":"tools/call","params":{"name":"look","Name":"order"}}': "taken for name",
    '{"id":1,"Method":"tools/call","params":{"name":"order"}}': "taken for method",
    '{"id":1,"method":"Tools/Call","params":{"name":"order"}}': "Spell the method",
    '{"id":1,"method":["tools/call"],"params":{"name":"order"}}': "method must be text",
    '{"id":1,"method":"tools/call","params":["order"]}': "params.name",
    '{"id":1,"method":"tools/call","params":{"name":"note","arguments":{"n":NaN}}}': "NaN",
    '{"id":1,"method":"tools/call","params":{"name":"note","arguments":{"n":1e999}}}': "infinity",
    f'{{"id":1,"method":"ping"}}{{"id":2,{ORDER}}}': "one JSON message on each line",
    f'{{"id":1,{ORDER}': "one JSON message on each line",
    f'{{"id":1,{ORDER},"x":{"[" * 600}{"]" * 600}}}': "nested deeper than 500",
    "7": "must be a JSON object",
    "[" * 100_000: "one JSON message on each line",
    f'{{"id":1,{ORDER}}}'.encode("utf-16-le"): "one JSON message on each line",
}


async def test_a_misshapen_call_is_answered_and_never_passed_on(proxy, harness):
    for count, (line, complaint) in enumerate(MISSHAPEN.items(), 1):
        proxy.write(line)
        await until(lambda count=count: len(proxy.messages) == count)
        answer = proxy.messages[-1]
        for error in answer if isinstance(answer, list) else [answer]:
            assert complaint in error["error"]["message"], line
    assert [error["id"] for error in proxy.messages[0]] == [1, 2]

    proxy.write(f"{{{ORDER}}}")
    proxy.write(f'{{"id":"last","method":"ping","x":\r{{"id":2,{ORDER}}}\r}}')
    await proxy.reply("last")
    assert [json.loads(line)["method"] for line in received_lines()] == ["ping"]
    assert len(proxy.messages) == len(MISSHAPEN) + 1, "a notification gets no answer"


async def test_an_escaped_method_is_governed_and_arguments_must_be_an_object(harness, start):
    proxy = await start("--wait", 0)
    proxy.write('{"id":"a","m\\u0065thod":"tools\\/call","params":{"name":"order"}}')
    assert "pending approval" in said((await proxy.reply("a"))["result"])
    for args in (None, [1], '{"n": 1}'):
        result = (await proxy.request("tools/call", name="note", arguments=args))["result"]
        assert result["isError"] and "must be an object" in said(result)
    assert "did not run" in said(await proxy.call("two\nlines"))
    assert calls() == []


async def test_what_goes_upstream_is_what_is_on_record(proxy, harness):
    params = '{"name":"note","arguments":{"self":100.000000000000000001}}'
    proxy.write(f'{{"id":"a","method":"tools/call","params":{params}}}')
    await proxy.reply("a")
    assert (await last_run(harness)).arguments == {"self": 100.0}
    assert '"arguments":{"self":100.0}' in received_lines()[-1]


async def test_the_reply_to_another_request_cannot_end_a_call(proxy, harness):
    id = proxy.begin("note", {"until": "never"})
    await until(calls)
    proxy.send(id=id, method="ping")
    await proxy.reply(id)
    assert (await last_run(harness)).status == "executing"
