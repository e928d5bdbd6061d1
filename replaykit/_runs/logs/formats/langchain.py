"""LangChain's messages, as LangGraph also keeps them in its state.

They are dumped in three ways: flat by `model_dump`, under `data` by `messages_to_dict`, and under
`kwargs` by `dumpd`, which is also how LangChain for JavaScript writes them.
"""

from replaykit._runs.logs.events import Called, Message, Part, run_by_provider
from replaykit._runs.logs.fields import as_list, counted, first
from replaykit._runs.logs.formats import openai_chat
from replaykit._runs.traffic import Json

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
}


def read_message(message: Json) -> Message | None:
    """A message that has a type in place of a role."""
    kind, fields = message.get("type"), message
    if kind == "constructor" and "lc" in message:
        kind, fields = message["id"][-1], message["kwargs"]
    elif isinstance(message.get("data"), dict):
        fields = message["data"]
    if "role" in message or "content" not in fields:
        return None
    if "role" in fields:
        return openai_chat.read_message(fields)
    role = _ROLES.get(str(kind).removesuffix("Chunk").removesuffix("Message").lower())
    if role is None:
        return None
    if role == "tool":
        return Message(role, [], [openai_chat.tool_result(fields)])
    about = fields.get("response_metadata")
    usage = fields.get("usage_metadata") or first(about, "token_usage", "usage")
    parts: list[Part] = [*_calls(fields), *counted(first(about, "model_name", "model"), usage)]
    return Message(role, as_list(fields["content"]), parts)


def read_block(block: Json, kind: str) -> list[Part] | None:
    """One of the standard blocks, in which LangChain restates a provider's own."""
    if kind in ("tool_call", "invalid_tool_call") and "args" in block:
        return [Called(block.get("id"), block["name"], block["args"] or {})]
    if kind == "server_tool_call":
        return [run_by_provider(block.get("name"))]
    if kind == "server_tool_result":
        return []
    return None


def _calls(fields: Json) -> list[Called]:
    """A call whose arguments were not JSON is listed apart, but may have been answered too."""
    listed = [*as_list(fields.get("tool_calls")), *as_list(fields.get("invalid_tool_calls"))]
    return openai_chat.calls_in({**fields, "tool_calls": listed})
