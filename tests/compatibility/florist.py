"""The agents that the files of the third release were made with. They must go on doing the same.

`prompt.md` says how the scripted model behaves. It is also the judge, and writes points and edits.
"""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import httpx
import tomlkit

import replaykit
from replaykit.testing import ScriptedModel, ToolUse

CARD = "4929123456789015"
POINT = "Says that the roses are ordered."
PRICES = {"roses": 24.5, "tulips": 9.0, "lilies": 15.0}
KIOSK = [sys.executable, str(Path(__file__).with_name("kiosk.py"))]


@replaykit.tool(effect="read")
def get_offer(flower: str) -> dict:
    return {"flower": flower, "price": PRICES[flower], "card": CARD}


@replaykit.tool(effect="write")
def order(flower: str, price: float, card: str, receipt: str) -> str:
    return "ordered"


@replaykit.agent(thread="chat")
def florist(message: str, chat: str = "chat-1") -> str:
    if "cactus" in message:
        raise LookupError("We have no cactus.")
    messages = [{"role": "user", "content": message}]
    tools = {"get_offer": get_offer, "order": order}
    while True:
        body = {
            "model": "claude-haiku-4-5",
            "max_tokens": 99,
            "system": Path("prompt.md").read_text(),
            "tools": [{"name": name, "input_schema": {"type": "object"}} for name in tools],
            "messages": messages,
        }
        url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
        [said] = httpx.post(url, json=body).raise_for_status().json()["content"]
        if said["type"] == "text":
            return said["text"]
        receipt = {"receipt": str(Path.cwd() / "receipt.txt")} if said["name"] == "order" else {}
        answer = json.dumps(tools[said["name"]](**said["input"], **receipt))
        result = {"type": "tool_result", "tool_use_id": said["id"], "content": answer}
        messages += [
            {"role": "assistant", "content": [said]},
            {"role": "user", "content": [result]},
        ]


@replaykit.tool(effect="local")
def write_file(workspace: Path, name: str, text: str) -> str:
    (workspace / name).write_text(text)
    return "written"


@replaykit.agent
def painter(message: str, workspace: Path) -> str:
    is_idle = "idle" in Path("prompt.md").read_text()
    write_file(workspace, "sign.txt", "Closed\n" if is_idle else "Open\n")
    write_file(workspace, "hours.txt", "9 to 5\n")
    (workspace / "old.txt").unlink()
    return "The sign says that we are open."


def _answer(request):
    if "tools" not in request:
        return json.dumps(_judge(json.dumps(request)))
    if "system" not in request:  # It is the kiosk's.
        steps = [ToolUse("reserve", {"flower": "tulips", "count": 12}), "I reserved 12 tulips."]
        return steps[len(request["messages"]) // 2]
    mood = request["system"]
    flowers = [*(each for each in PRICES if each in mood), "roses"]
    steps = [ToolUse("get_offer", {"flower": each}) for each in flowers]
    if (step := len(request["messages"]) // 2) < len(steps):
        return steps[step]
    if step == len(steps):
        card = json.loads(request["messages"][-1]["content"][0]["content"])["card"]
        price = 245 if "generous" in mood else 24.5
        return ToolUse("order", {"flower": "roses", "price": price, "card": card})
    if "gloomy" in mood:
        return "The roses cost $24.50, and are not ordered."
    return "Roses ordered, $24.50." if "terse" in mood else "I have ordered the roses for $24.50."


def _judge(question):
    """Answer one of replaykit's own questions, which are told apart by the keys that they want."""
    if '"edits":' in question:
        edit = {"path": "prompt.md", "old": "generous", "new": "kind"}
        return {"reason": "It pays too much.", "edits": [edit]}
    if '"writes":' in question:
        return {"points": [POINT], "reads": [], "writes": []}
    if '"rating":' in question:
        return {"explanation": "It is polite.", "rating": 8}
    if "are not ordered" in question:
        fault = {"cause": "answer", "quote": "are not ordered"}
        return {"explanation": "It says the opposite.", "passed": False, **fault}
    return {"explanation": "It says the same.", "passed": True}


@contextmanager
def open_shop():
    """Set the current folder up as the project, and serve its model."""
    settings = {
        "editable": ["prompt.md"],
        "judge": {"model": "claude-sonnet-5-6"},
        "outside": {"kiosk": {"command": [*KIOSK, "agent"], "mcp": {"stock": [*KIOSK, "server"]}}},
    }
    Path("pyproject.toml").write_text(tomlkit.dumps({"tool": {"replaykit": settings}}))
    Path("prompt.md").write_text("Be kind.")
    Path("window").mkdir()
    for name in ("sign.txt", "old.txt"):
        Path("window", name).write_text("Shut\n")
    with ScriptedModel(_answer) as model:
        variables = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy-key-for-loopback"}
        with mock.patch.dict(os.environ, variables):
            yield model
