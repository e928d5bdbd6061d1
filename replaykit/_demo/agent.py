"""The demo's support agent, in four versions: right, more thorough, confused and careless.

It is an ordinary tool loop. Only the decorators, `current_model` and a `wrap` are replaykit's.
"""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anthropic

import replaykit
from replaykit._demo.script import respond
from replaykit._demo.shop import Shop, open_shop
from replaykit.testing import ScriptedModel

CONVERSATIONS = {
    "order-status": ["How late was order A-2, and what did it cost?"],
    "late-refund": [
        "Orders A-1 and A-2 arrived late.",
        "Refund A-1 please.",
        "Thanks. Confirm that by e-mail.",
    ],
}
RUNBOOK = (
    "You are a shop's support agent. Look up each order that the customer names. When asked for a "
    "refund, open a ticket, refund the order's total, and give the ticket's id. Send an e-mail "
    "only when asked, with the amount and the ticket's id. Be brief."
)
THOROUGH_RUNBOOK = f"{RUNBOOK} Just before you open a ticket, look the order up again."
CONFUSED_RUNBOOK = f"{RUNBOOK} Never say that money has been paid."
CARELESS_RUNBOOK = f"{RUNBOOK} Always give tools amounts in cents."
_TOOLS: list[Any] = [
    {
        "name": name,
        "description": method.__doc__,
        "input_schema": {
            "type": "object",
            "properties": {
                parameter: {"type": "number" if hint is float else "string"}
                for parameter, hint in method.__annotations__.items()
                if parameter != "return"
            },
        },
    }
    for name, method in inspect.getmembers(Shop, inspect.isfunction)
    if not name.startswith("_")
]
Ask = Callable[[str, list[Any]], anthropic.types.Message]
_SCRIPTED = "scripted"


def require_key(model: str) -> None:
    """Raise unless Anthropic's client finds credentials, which a real model needs."""
    advice = "Set ANTHROPIC_API_KEY, or leave out --model to use the scripted one."
    try:
        with anthropic.Anthropic() as client:
            if client.api_key or client.auth_token or getattr(client, "credentials", None):
                return
    except anthropic.AnthropicError as error:
        advice = f"{error} {advice}"
    raise replaykit.UsageError(f"There is no API key for {model}. {advice}")


@contextmanager
def open_model() -> Iterator[Ask]:
    """Yield a function that asks the model: the scripted one, unless the replay names another."""
    model = replaykit.current_model(_SCRIPTED)
    with ScriptedModel(respond) as scripted:
        if model != _SCRIPTED:
            client = anthropic.Anthropic()
        else:
            no_proxy = anthropic.DefaultHttpxClient(trust_env=False)
            client = anthropic.Anthropic(
                base_url=scripted.url, api_key="unused", http_client=no_proxy
            )
        with client:
            yield lambda system, messages: client.messages.create(
                model=model,
                max_tokens=2048,
                system=system,
                tools=_TOOLS,
                messages=messages,
            )


@replaykit.agent(history="history", provide={"shop": open_shop, "ask": open_model})
def support(message: str, history: list[Any], shop: Shop, ask: Ask) -> str:
    return _answer(RUNBOOK, message, history, shop, ask)


@replaykit.agent(history="history", provide={"shop": open_shop, "ask": open_model})
def thorough_support(message: str, history: list[Any], shop: Shop, ask: Ask) -> str:
    return _answer(THOROUGH_RUNBOOK, message, history, shop, ask)


@replaykit.agent(history="history", provide={"shop": open_shop, "ask": open_model})
def confused_support(message: str, history: list[Any], shop: Shop, ask: Ask) -> str:
    return _answer(CONFUSED_RUNBOOK, message, history, shop, ask)


@replaykit.agent(history="history", provide={"shop": open_shop, "ask": open_model})
def careless_support(message: str, history: list[Any], shop: Shop, ask: Ask) -> str:
    return _answer(CARELESS_RUNBOOK, message, history, shop, ask)


def _answer(runbook: str, message: str, history: list[Any], shop: Shop, ask: Ask) -> str:
    """Ask the model and run its tools, until it replies with text."""
    history.append({"role": "user", "content": message})
    while True:
        content = ask(runbook, history).content
        history.append({"role": "assistant", "content": [block.to_dict() for block in content]})
        uses = [block for block in content if block.type == "tool_use"]
        if not uses:
            return "".join(block.text for block in content if block.type == "text")
        history.append({"role": "user", "content": [_run_tool(shop, use) for use in uses]})


def _run_tool(shop: Shop, use: anthropic.types.ToolUseBlock) -> dict[str, Any]:
    """Run the tool that the model asked for, and return the result as a content block."""
    block = {"type": "tool_result", "tool_use_id": use.id}
    try:
        return {**block, "content": json.dumps(getattr(shop, use.name)(**use.input))}
    except Exception as error:
        return {**block, "content": str(error), "is_error": True}
