"""Read the messages of a conversation, in any of the shapes that SDKs and frameworks give them.

A message may be a dict or an object. It has a role, and content that is text or a list of blocks.
A *transcript* is a list of such messages.
"""

from collections.abc import Mapping
from typing import Any

from replaykit._run.classes import kind_of
from replaykit._run.tree import lookup

ASSISTANT = ("assistant", "ai", "model")
_USER = ("user", "human")
_TEXT_BLOCKS = ("text", "input_text", "output_text")


def members(value: Any) -> dict[str, Any]:
    """Return the direct parts of a container or a data object, by name or position."""
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if isinstance(value, tuple):
        return {str(index): item for index, item in enumerate(value)}
    if kind_of(type(value)) not in ("object", "model"):
        return {}
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: getattr(value, name, None) for name in names if not name.startswith("_")}


def role_of(message: Any) -> str | None:
    """Return who speaks, in lower case. Some messages say that in their type."""
    role = lookup(message, "role")
    if isinstance(role, str):
        return role.lower()
    kind = lookup(message, "type")
    if kind == "AIMessageChunk":
        return "ai"
    if kind in ("human", "ai", "tool", "system"):
        return str(kind)
    return None


def is_transcript(value: Any) -> bool:
    """Return whether a value is a list with a message from the user or the assistant."""
    if not isinstance(value, list | tuple):
        return False
    return any(
        role_of(item) in _USER + ASSISTANT and isinstance(lookup(item, "content"), str | list)
        for item in value
    )


def content_text(content: Any) -> str:
    """Return the text of a message's content, without its tool calls, results and thinking."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple):
        return ""
    texts = []
    for block in content:
        if isinstance(block, str):
            texts.append(block)
        elif lookup(block, "type") in _TEXT_BLOCKS:
            texts.append(lookup(block, "text"))
    return "\n".join(texts)


def last_assistant_text(messages: Any) -> str | None:
    """Return the last thing that the assistant said after the user last spoke."""
    for message in reversed(messages):
        text = content_text(lookup(message, "content"))
        if text and role_of(message) in ASSISTANT:
            return text
        if text and role_of(message) in _USER:
            break
    return None
