"""Find what an agent said in what it returned."""

import itertools
from collections.abc import Mapping
from typing import Any

from replaykit._runs.values.kinds import kind_of
from replaykit._runs.values.paths import MISSING, lookup

_ASSISTANT = ("assistant", "ai", "model")
_TEXT_BLOCKS = ("text", "input_text", "output_text")
# Where result objects that are not data keep their answer.
_ANSWER_ATTRIBUTES = ("final_output", "output", "reply", "answer", "text", "content", "messages")
_ANSWER_KEYS = ("final_output", "final_answer", "output", "reply", "answer", "response")
_RESPONSE_TEXT = "response.output_text.delta"
_CHUNK_TEXT = ("text", "content", "delta", "delta.text", "choices.0.delta.content")
# Where the results of libraries keep theirs, by package and class.
_LIBRARY_ANSWERS = {
    "agents.RunResultBase": "final_output",
    "google.GenerateContentResponse": "text",
    "langgraph.GraphOutput": "value",
    "openai.Response": "output_text",
    "pydantic_ai.AgentRunResult": "output",
    "pydantic_ai.AgentRunResultEvent": "result",
    "pydantic_ai.StreamedRunResult": "_run_result",
}


def reply_in(result: Any) -> Any:
    """The text or structured value, or a transcript's last assistant text."""
    if isinstance(result, str):
        return result
    if (answer := _library_answer(result)) is not MISSING:
        return answer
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
    for chunk in reversed(chunks):
        if (reply := _snapshot_reply(chunk)) is not MISSING:
            return reply
    if any(lookup(chunk, "type") == "content_block_delta" for chunk in chunks):
        # anthropic follows each delta with an event of its own that says the same.
        chunks = [chunk for chunk in chunks if lookup(chunk, "type") != "text"]
    texts = [text for chunk in chunks if (text := _chunk_text(chunk)) is not None]
    if texts:
        return texts[-1] if _is_cumulative(texts) else "".join(texts)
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
    if not isinstance(role, str) and lookup(message, "type") == "AIMessageChunk":
        return "ai"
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


def _class_names(value: Any) -> list[str]:
    return [f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(value).__mro__]


def _library_answer(result: Any) -> Any:
    for name in _class_names(result):
        if name in _LIBRARY_ANSWERS:
            answer = lookup(result, _LIBRARY_ANSWERS[name])
            is_nested = _LIBRARY_ANSWERS[name] in ("value", "result", "_run_result")
            return reply_in(answer) if is_nested else answer
    if not _is_graph_state(result):
        return MISSING
    # A graph's other channels hold its working state, unless one is named as the answer.
    for key in ("structured_response", *_ANSWER_KEYS):
        if result.get(key) not in (None, ""):
            return result[key]
    return _last_assistant_text(result["messages"]) or MISSING


def _is_graph_state(value: Any) -> bool:
    messages = value.get("messages") if isinstance(value, Mapping) else None
    return isinstance(messages, list) and any(
        "langchain_core.BaseMessage" in _class_names(message) for message in messages[-1:]
    )


def _snapshot_reply(chunk: Any) -> Any:
    """The whole reply, if a chunk is a run's result, a graph's state or a node's update to it."""
    if "pydantic_ai.AgentRunResultEvent" in _class_names(chunk):
        return reply_in(chunk)
    parts = [chunk, *chunk.values()] if isinstance(chunk, Mapping) else []
    parts += chunk[-1].values() if _is_labelled(chunk) else []
    replies = (_library_answer(part) for part in parts if _is_graph_state(part))
    return next((reply for reply in replies if reply is not MISSING), MISSING)


def _is_labelled(chunk: Any) -> bool:
    """LangGraph puts the mode or the subgraph first, where a stream has several."""
    return isinstance(chunk, tuple) and len(chunk) > 1 and isinstance(chunk[-1], Mapping)


def _is_cumulative(texts: list[str]) -> bool:
    """Whether each chunk is all of the text so far, as in pydantic-ai's `stream_text`."""
    grows = all(later.startswith(text) for text, later in itertools.pairwise(texts))
    return grows and len(texts[-1]) > len(texts[0])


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
    if _is_labelled(chunk) and "langgraph_node" in chunk[-1]:
        chunk = chunk[0]
    if lookup(chunk, "type") == "raw_response_event":
        chunk = chunk.data
    kind = f"{role_of(chunk)} {lookup(chunk, 'type')}"
    if "tool" in kind.lower() or _repeats_or_is_aside(chunk):
        return None
    if role_of(chunk) == "ai":
        return content_text(lookup(chunk, "content"))
    found = (chunk, *(lookup(chunk, path) for path in _CHUNK_TEXT))
    return next((text for text in found if isinstance(text, str)), None)


def _repeats_or_is_aside(chunk: Any) -> bool:
    """Whether an SDK's event says again what its deltas said, or is reasoning or arguments."""
    kind = lookup(chunk, "type")
    return isinstance(kind, str) and kind.startswith("response.") and kind != _RESPONSE_TEXT
