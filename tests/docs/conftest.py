import json

import pytest
from cli.shell import run

from replaykit.testing import ScriptedModel, ToolUse

# With no SDK, because several examples start a process, which would have to import it.
SUPPORT = """\
from pathlib import Path

import httpx

import replaykit

client = httpx.Client(base_url="{url}")


@replaykit.tool
def refund(order_id: str, amount: float) -> str:
    return "refunded"


@replaykit.agent
def support(message: str):
    if message == "crash":
        raise RuntimeError(message)
    messages = [dict(role="user", content=message)]
    while True:
        body = dict(
            model="claude-haiku-4-5",
            max_tokens=100,
            system=Path(__file__).parents[1].joinpath("prompts/support.md").read_text(),
            tools=[dict(name="refund", input_schema=dict(type="object"))],
            messages=messages,
        )
        [said] = client.post("/v1/messages", json=body).raise_for_status().json()["content"]
        if said["type"] == "text":
            return said["text"]
        result = dict(type="tool_result", tool_use_id=said["id"], content=refund(**said["input"]))
        messages += [dict(role="assistant", content=[said]), dict(role="user", content=[result])]
"""
CRM = """\
class CrmClient:
    def add_note(self, order_id, text):
        return "noted"
"""


def answer(request):
    if "tools" in request:
        if len(request["messages"]) > 1:
            return "I have refunded $49.90."
        amount = 499 if "generous" in request["system"] else 49.9
        return ToolUse("refund", {"order_id": "A-1", "amount": amount})
    if "points" in json.dumps(request.get("output_config")):
        return json.dumps({"points": ["Refunds the order."]})
    if "edits" in json.dumps(request):
        edit = {"path": "prompts/support.md", "old": "generous", "new": "brief"}
        return json.dumps({"reason": "It pays too much.", "edits": [edit]})
    return json.dumps({"scenarios": [{"name": "lost-parcel", "message": "My parcel is lost."}]})


@pytest.fixture
def shop(project, monkeypatch):
    """The project that the manual speaks of, with a script in every model's place."""
    with ScriptedModel(answer) as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-for-loopback")
        for name, text in {
            "shop/__init__.py": "",
            "shop/support.py": SUPPORT.format(url=model.url),
            "shop/crm.py": CRM,
            "prompts/support.md": "Be brief.",
        }.items():
            (project / name).parent.mkdir(exist_ok=True)
            (project / name).write_text(text)
        yield model


@pytest.fixture
def recorded(shop):
    run("record late-refund --agent shop.support:support -m 'Refund A-1 please.'")
    return shop
