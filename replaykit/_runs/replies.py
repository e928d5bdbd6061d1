"""Find what an agent said in what it returned."""

from collections.abc import Mapping
from typing import Any

from replaykit._runs.kinds import kind_of
from replaykit._runs.paths import lookup

_ASSISTANT = ("assistant", "ai", "model")
_TEXT_BLOCKS = ("text", "input_text", "output_text")
# Where result objects that are not data keep their answer.
_ANSWER_ATTRIBUTES = ("final_output", "output", "reply", "answer", "text", "content", "messages")
_CHUNK_TEXT = ("text", "content", "delta", "delta.text", "choices.0.delta.content")


def reply_in(result: Any) -> Any:
    """The text or structured value, or a transcript's last assistant text."""
    if isinstance(result, str):
        return result
    if is_transcript(result):
        return _last_assistant_text(result)
    if role_of(message := _unwrapped(result)) in _ASSISTANT:
        return content_text(lookup(message, "content"))
    if kind_of(type(result)) == "opaque":
        answers = (getattr(result, name, None) for name in _ANSWER_ATTRIBUTES)
        answer = next((each for each in answers if each is not None and not callable(each)), None)
        return result if answer is None else reply_in(answer)
    # The tool results in a transcript would mention every fact, whatever the agent went on to say.
    for name, member in members(result).items():
        if is_transcript(member):
            rest = {key: value for key, value in members(result).items() if key != name}
            texts = [value for value in rest.values() if isinstance(value, str)]
            said = _last_assistant_text(member)
            return said if said in texts or (said and not texts) else _only_or_all(rest)
    return result


def reply_in_stream(chunks: list[Any]) -> Any:
    """The chunks' joined text, or else the chunks themselves."""
    texts = [text for chunk in chunks if (text := _chunk_text(chunk)) is not None]
    if texts:
        return "".join(texts)
    last = reply_in(chunks[-1]) if chunks else None
    return last if isinstance(last, str) or not chunks else chunks


def members(value: Any) -> dict[str, Any]:
    """The direct parts of a container or data object, by name or position."""
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if isinstance(value, tuple):
        return {str(index): item for index, item in enumerate(value)}
    if kind_of(type(value)) not in ("object", "model"):
        return {}
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: getattr(value, name, None) for name in names if not name.startswith("_")}


def role_of(message: Any) -> str | None:
    role = lookup(message, "role")
    if not isinstance(role, str) and lookup(message, "type") in ("human", "ai", "tool", "system"):
        role = lookup(message, "type")
    return role.lower() if isinstance(role, str) else None


def is_transcript(value: Any) -> bool:
    speakers = ("user", "human", *_ASSISTANT)
    return isinstance(value, list | tuple) and any(
        role_of(item) in speakers and isinstance(lookup(item, "content"), str | list)
        for item in value
    )


def content_text(content: Any) -> str:
    """The text of a message's content, without its tool calls, results and thinking."""
    if not isinstance(content, list | tuple):
        return content if isinstance(content, str) else ""
    return "\n".join(
        block if isinstance(block, str) else lookup(block, "text")
        for block in content
        if isinstance(block, str) or lookup(block, "type") in _TEXT_BLOCKS
    )


def _unwrapped(response: Any) -> Any:
    message = lookup(response, "choices.0.message")
    return message if role_of(message) else response


def _only_or_all(parts: dict[str, Any]) -> Any:
    return next(iter(parts.values())) if len(parts) == 1 else parts or None


def _last_assistant_text(messages: Any) -> str | None:
    for message in reversed(messages):
        text = content_text(lookup(message, "content"))
        if text and role_of(message) in _ASSISTANT:
            return text
        if text and role_of(message) in ("user", "human"):
            break  # Anything earlier answered an earlier turn.
    return None


def _chunk_text(chunk: Any) -> str | None:
    if isinstance(chunk, bytes):
        return chunk.decode(errors="replace")
    if "tool" in f"{role_of(chunk)} {lookup(chunk, 'type')}":
        return None
    found = (chunk, *(lookup(chunk, path) for path in _CHUNK_TEXT))
    return next((text for text in found if isinstance(text, str)), None)
