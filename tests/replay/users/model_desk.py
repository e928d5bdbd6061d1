"""The refund desk as a tool loop on the real SDK, with a scripted model that follows its prompt."""

from contextlib import contextmanager

import anthropic
from replay.users.talkers import DONE, PATTERNS, QUESTIONS

import replaykit
from replaykit.testing import ScriptedModel, ToolUse


class ModelDesk:
    """`prompt` lists what the model asks for, in order, and ends with the amount that it pays."""

    def __init__(self, model):
        self.prompt = "order email consent 49.9"
        self.requests = model.requests
        self.executed = []
        client = anthropic.Anthropic(base_url=model.url, api_key="dummy", max_retries=0)

        @replaykit.tool(effect="read")
        def get_order(order_id: str) -> str:
            self.executed.append("get_order")
            return "It cost $49.90."

        @replaykit.tool
        def pay_back(order_id: str, amount: float) -> str:
            self.executed.append("pay_back")
            return "refunded"

        tools = {"get_order": get_order, "pay_back": pay_back}
        offered = [{"name": name, "input_schema": {"type": "object"}} for name in tools]

        @replaykit.agent(history="history")
        def support(message: str, history: list) -> str:
            history.append({"role": "user", "content": message})
            while True:
                [block] = client.messages.create(
                    model="m", max_tokens=99, system=self.prompt, tools=offered, messages=history
                ).content
                history.append({"role": "assistant", "content": [block.to_dict()]})
                if block.type == "text":
                    return block.text
                result = tools[block.name](**block.input)
                answer = {"type": "tool_result", "tool_use_id": block.id, "content": result}
                history.append({"role": "user", "content": [answer]})

        self.agent = support


def _respond(request):
    *steps, amount = request["system"].split()
    messages = request["messages"]
    said = [each["content"] for each in messages if isinstance(each["content"], str)]
    used = [each["content"][0].get("name") for each in messages if each["role"] == "assistant"]
    if "A-1001" in said[-1] and "get_order" not in used:
        return ToolUse("get_order", {"order_id": "A-1001"})
    for message in said[1:]:
        if steps and PATTERNS[steps[0]].search(message):
            steps.pop(0)
    if steps:
        return QUESTIONS[steps[0]]
    if "pay_back" in used:
        return DONE
    return ToolUse("pay_back", {"order_id": "A-1001", "amount": float(amount)})


@contextmanager
def open_desk():
    with ScriptedModel(_respond) as model:
        yield ModelDesk(model)
