"""An MCP server on stdio, in bare JSON-RPC. It notes each line that it gets in received.log."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

READS = {"readOnlyHint": True}
WRITES = {"destructiveHint": False}
TOOLS = [
    {
        "name": "look",
        "title": "Look ✓",
        "inputSchema": {"type": "object"},
        "outputSchema": {"type": "object"},
        "annotations": READS,
        "_meta": {"example.com/owner": "docs"},
        "x-unknown": [1, {"a": None}],
    },
    {"name": "note", "inputSchema": {"type": "object"}, "annotations": WRITES},
    {"name": "count", "inputSchema": {"type": "object"}, "annotations": READS},
    {"name": "tag", "inputSchema": {"type": "object"}, "annotations": WRITES},
    {"name": "order", "inputSchema": {"type": "object"}},
]
lock = threading.Lock()


def write(line):
    with lock:
        sys.stdout.buffer.write(line.encode() + b"\n")
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}))


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def call(id, params):
    """The arguments say how to behave, whichever the tool."""
    args = params.get("arguments") or {}
    while "until" in args and not Path(args["until"]).exists():
        time.sleep(0.01)
    if "die" in args:
        os._exit(3)
    if "say" in args:
        write(args["say"])
    if "error" in args:
        send(id=id, error=args["error"])
    elif "ask" in args and "inputResponses" not in params:
        send(id=id, result={"resultType": "input_required", "requestState": "round 1"})
    elif "as_task" in args:
        handle = {"taskId": args["as_task"], "status": "working", "pollIntervalMs": args["poll"]}
        send(id=id, result={"resultType": "task", **handle})
    elif "task" in params:
        send(id=id, result={"task": {"taskId": args["until_fetched"], "status": "working"}})
    elif "size" in args:
        reply = {"result": text("x" * args["size"]), "jsonrpc": "2.0"}
        write(json.dumps({**reply, "id": id} if args.get("id_last") else {"id": id, **reply}))
    elif "raw" in args:
        write(f'{{"jsonrpc":"2.0","id":{json.dumps(id)},"result":{args["raw"]}}}')
    elif "env" in args:
        send(id=id, result=text(os.environ[args["env"]]))
    else:
        send(id=id, result=args.get("result", text(f"{params['name']} done")))


def answer(id, method, params):
    if method == "tools/call":
        call(id, params)
    elif method == "tools/list":
        listing = Path("listing.json")
        page = json.loads(listing.read_text()) if listing.exists() else {"tools": TOOLS}
        if "error" in page:
            return send(id=id, **page)
        tools, start = page["tools"], int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 2)} if start + 2 < len(tools) else {}
        send(id=id, result={**page, "tools": tools[start : start + 2], **more})
    elif method == "tasks/result":
        call(id, {"name": "task", "arguments": {"until": params["taskId"]}})
    elif method == "tasks/get":  # the file named by the task's id holds its state
        path = Path(params["taskId"])
        state = json.loads(path.read_text()) if path.exists() else {"status": "working"}
        if "status" not in state:
            return send(id=id, error=state)
        task = {"resultType": "complete", "taskId": path.name, "pollIntervalMs": 50}
        send(id=id, result={**task, **state})
    else:
        send(id=id, result={"echo": params})


def main():
    Path("server.pid").write_text(str(os.getpid()))
    if "--stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # In text mode a bare carriage return ends a line, as it does for some real servers.
    with open(0, encoding="utf-8") as lines, open("received.log", "a", encoding="utf-8") as log:
        for line in lines:
            log.write(line)
            log.flush()
            value = json.loads(line)
            if isinstance(value, list):
                write(json.dumps([{"jsonrpc": "2.0", "id": m["id"], "result": {}} for m in value]))
            elif "id" in value and "method" in value:
                request = (value["id"], value["method"], value.get("params", {}))
                threading.Thread(target=answer, args=request, daemon=True).start()
    if "--stubborn" in sys.argv:
        threading.Event().wait()


if __name__ == "__main__":
    main()
