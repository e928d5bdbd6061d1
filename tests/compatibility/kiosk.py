"""The outside agent of the third release's files, or with the argument `server`, its MCP server."""

import json
import os
import sys
import urllib.request


def post(url, **body):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    headers["x-api-key"] = os.environ["ANTHROPIC_API_KEY"]
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))


def mcp(method, **params):
    url = os.environ["REPLAYKIT_MCP_STOCK"]
    return post(url, jsonrpc="2.0", id=1, method=method, params=params)["result"]


def answer(message):
    listed = mcp("tools/list")["tools"]
    tools = [{"name": tool["name"], "input_schema": {"type": "object"}} for tool in listed]
    messages = [{"role": "user", "content": message}]
    while True:
        url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
        reply = post(url, model="claude-haiku-4-5", max_tokens=99, tools=tools, messages=messages)
        [said] = reply["content"]
        if said["type"] == "text":
            return said["text"]
        [content] = mcp("tools/call", name=said["name"], arguments=said["input"])["content"]
        result = {"type": "tool_result", "tool_use_id": said["id"], "content": content["text"]}
        messages += [
            {"role": "assistant", "content": [said]},
            {"role": "user", "content": [result]},
        ]


def reserve(flower: str, count: int) -> str:
    """Put flowers aside."""
    return f"{count} {flower} are put aside."


if sys.argv[1] == "server":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("stock", log_level="ERROR")
    server.tool()(reserve)
    server.run()
else:
    for line in sys.stdin:
        print(json.dumps({"reply": answer(json.loads(line)["message"])}), flush=True)
