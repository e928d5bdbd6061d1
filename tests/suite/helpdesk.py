"""A support agent on the real SDK, whose prompt, tools and back end a test can change."""

import json
import re
from contextlib import contextmanager
from types import SimpleNamespace

import anthropic

import replaykit
from replaykit._intercept.toolbox import PROCESS_TOOLBOX
from replaykit._intercept.tools import MARK
from replaykit.testing import ScriptedModel, ToolUse

PROMPT = "You work at a lamp shop. Be brief. Look an order up before you answer."
today = SimpleNamespace()


@replaykit.tool(effect="read")
def get_order(order_id: str) -> dict:
    today.executed.append("get_order")
    number = int(order_id.removeprefix("A-"))
    return {"id": order_id, today.total_field: 100.5 + number, "days_late": 40 + number}


@replaykit.tool(effect="read")
def get_policy() -> str:
    today.executed.append("get_policy")
    return "Late orders are refunded."


@replaykit.tool(effect="write")
def refund_order(order_id: str, amount: float) -> str:
    today.executed.append("refund_order")
    return "refunded"


TOOLS = {"get_order": get_order, "get_policy": get_policy, "refund_order": refund_order}


@replaykit.agent
def support(message: str) -> str:
    messages = [{"role": "user", "content": message}]
    offered = [{"name": name, "input_schema": schema} for name, schema in today.schemas.items()]
    while True:
        [block] = today.client.messages.create(
            model=today.model, max_tokens=99, system=today.prompt, tools=offered, messages=messages
        ).content
        if block.type == "text":
            return block.text
        result = json.dumps(TOOLS[block.name](**block.input))
        answer = {"type": "tool_result", "tool_use_id": block.id, "content": result}
        messages.append({"role": "assistant", "content": [block.to_dict()]})
        messages.append({"role": "user", "content": [answer]})


def respond(request):
    """The model does as its prompt says."""
    prompt, (first, *rest) = request["system"], request["messages"]
    [order_id] = re.findall(r"A-\d+", first["content"])
    blocks = [message["content"][0] for message in rest]
    called = [block["name"] for block in blocks[::2]]
    if "get_order" not in called:
        return ToolUse("get_order", {"order_id": order_id})
    order = json.loads(blocks[1]["content"])
    if "Refund" not in first["content"]:
        if "Give no figures" in prompt:
            return f"Order {order_id} was late."
        return f"Order {order_id} was {order['days_late']} days late."
    if "Read the policy" in prompt and "get_policy" not in called:
        return ToolUse("get_policy")
    if "refund_order" not in called:
        amount = order.get("total") or order["price"]
        amount *= 100 if "in cents" in prompt else 1
        return ToolUse("refund_order", {"order_id": order_id, "amount": amount})
    return f"I have refunded order {order_id}."


@contextmanager
def open_desk(refunds, questions):
    """Records that many scenarios of each kind."""
    # Another test's tool of the same name may have taken its place since this was imported.
    for tool in TOOLS.values():
        PROCESS_TOOLBOX.add(getattr(tool, MARK))
    with ScriptedModel(respond) as model:
        today.client = anthropic.Anthropic(base_url=model.url, api_key="unused")
        today.prompt, today.model, today.total_field = PROMPT, "small", "total"
        today.schemas = {name: {"type": "object", "properties": {}} for name in TOOLS}
        today.schemas["get_order"]["properties"]["order_id"] = {"type": "string"}
        today.executed = []
        for number in range(1, refunds + 1):
            with replaykit.record(f"refund-{number:02}"):
                support(f"Refund A-{number} please.")
        for number in range(1, questions + 1):
            with replaykit.record(f"status-{number:02}"):
                support(f"How late was A-{number}?")
        today.executed.clear()
        yield today
