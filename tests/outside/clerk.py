"""An agent that knows nothing of replaykit. It has no SDK either, so that it starts at once.

Its first argument says how it is reached: `lines`, `serve`, or `once` with the message last.
`quirks.json` in the project makes it misbehave.
"""

import json
import os
import sys
import time
import urllib.request
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

QUIRKS = Path(os.environ["CLERK_PROJECT"], "quirks.json")
chats = defaultdict(list)


def quirk(name, default=None):
    return json.loads(QUIRKS.read_text()).get(name, default) if QUIRKS.exists() else default


def post(url, body, **headers):
    headers |= {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))


def mcp(server, method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.load(post(os.environ[f"REPLAYKIT_MCP_{server.upper()}"], request))["result"]


def ask_model(messages, tools):
    body = {"model": "claude-haiku-4-5", "max_tokens": 99, "messages": messages, "tools": tools}
    body |= {"system": quirk("system", "Be brief."), "stream": quirk("stream", False)}
    url = quirk("model_url") or os.environ["ANTHROPIC_BASE_URL"]
    response = post(f"{url}/v1/messages", body, **{"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    if not body["stream"]:
        return json.load(response)["content"][0]
    for line in response:
        event = json.loads(line[5:]) if line.startswith(b"data:") else {}
        if "content_block" in event:
            block = event["content_block"]
            QUIRKS.with_name("streamed.txt").write_text(json.dumps(block))
        elif "partial_json" in (delta := event.get("delta", {})):
            block["input"] = json.loads(delta["partial_json"])
        elif "text" in delta:
            block["text"] += delta["text"]
    return block


def own_tool(name, arguments):
    with QUIRKS.with_name("own.txt").open("a") as file:
        print(name, file=file)
    if name == "write_file":
        Path(arguments["path"]).write_text(arguments["text"])
    elif name == "delete_file":
        Path(arguments["path"]).unlink()
    return "done"


def answer(message, session=""):
    if quirk("black_box"):
        return own_tool("refund", {})
    hold = quirk("hold")
    while hold and QUIRKS.with_name(hold).exists():
        time.sleep(0.02)
    routes, tools = {}, []
    for server in quirk("servers", ["shop"]):
        for tool in mcp(server, "tools/list")["tools"]:
            name = quirk("naming", "{tool}").format(server=server, tool=tool["name"])
            routes[name] = server, tool["name"]
            tools.append({"name": name, "input_schema": tool["inputSchema"]})
    for name in quirk("own", []):
        routes.pop(name, None)
        tools.append({"name": name, "input_schema": {"type": "object"}})
    messages = chats[session]
    messages.append({"role": "user", "content": message})
    while True:
        said = ask_model(messages, tools)
        messages.append({"role": "assistant", "content": [said]})
        if said["type"] == "text":
            return said["text"]
        if said["name"] in routes:
            server, name = routes[said["name"]]
            result = json.dumps(mcp(server, "tools/call", name=name, arguments=said["input"]))
        else:
            result = own_tool(said["name"], said["input"])
        block = {"type": "tool_result", "tool_use_id": said["id"], "content": result}
        messages.append({"role": "user", "content": [block]})


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            status, reply = 200, {"reply": answer(body["message"], body["session"])}
        except Exception as error:
            status, reply = 500, {"error": repr(error)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


if __name__ == "__main__":
    if sys.argv[1] == "lines":
        for line in sys.stdin:
            print(json.dumps({"reply": answer(json.loads(line)["message"])}), flush=True)
    elif sys.argv[1] == "once":
        print(answer(sys.argv[-1]))
    else:
        with ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Service) as service:
            print(service.server_port, flush=True)
            service.serve_forever()
