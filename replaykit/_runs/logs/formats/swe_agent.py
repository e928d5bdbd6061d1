"""SWE-agent's history: Chat messages with fields of its own."""

from replaykit._errors import UsageError
from replaykit._runs.logs.events import LeftOut, Message
from replaykit._runs.logs.formats import openai_chat
from replaykit._runs.traffic import Json


def read_message(message: Json) -> Message | None:
    """A message that would be misread as a Chat message."""
    if "agent" not in message:
        return None
    if message.get("is_demo"):
        return Message(None, [], [LeftOut("a demonstration in the prompt")])
    if message.get("action") and "thought" in message and not message.get("tool_calls"):
        raise UsageError(
            "seems to be from a SWE-agent run without function calling. Its commands are only "
            "text, and cannot be read as calls."
        )
    if ids := message.get("tool_call_ids"):
        return openai_chat.read_message({**message, "tool_call_id": ids[0]})
    return None
