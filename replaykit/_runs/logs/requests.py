"""Read what stands around a list of messages: a request to a model, and its response.

A request gives the instructions and the tools beside the messages. A log often keeps the response
next to it, in the provider's own envelope. Both may be wrapped again by whatever wrote the log.
"""

from typing import Any

from replaykit._errors import UsageError
from replaykit._runs.logs.events import (
    Called,
    Event,
    Heard,
    Instructed,
    LeftOut,
    Offered,
    Said,
)
from replaykit._runs.logs.fields import as_list, counted, decoded, first, names_a_call, tables
from replaykit._runs.logs.messages import is_message, read_messages
from replaykit._runs.logs.offers import offered_tools
from replaykit._runs.values.tree import nodes

_SENT = (
    "messages",
    "contents",
    "history",
    "input",
    "inputs",
    "request",
    "request_body",
    "input_body_json",
    "body",
    "values",
    "channel_values",
    "new_message",
    "prompt",
)
_RECEIVED = ("response", "response_body", "output", "outputs", "completion")
_INSIDE_RESPONSE = ("message", "messages", "steps", *_RECEIVED, "output_body_json", "body")
_HELD = ("previous_response_id", "previous_message_id", "previous_interaction_id", "conversation")
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "system_prompt")


def sent_part(record: Any) -> Any:
    """What a record says was sent to the model or the agent. None if it has no such field."""
    if not isinstance(record, dict) or "role" in record:
        return None
    # In the Responses API, a `conversation` is only an id.
    if isinstance(record.get("conversation"), list) and "messages" not in record:
        return record["conversation"]
    return first(record, *_SENT)


def held_by_provider(record: Any) -> str | None:
    """The id of the response or the conversation that a request continues without repeating it."""
    for request in (record, sent_part(record)):
        held = first(request, *_HELD)
        if isinstance(held := first(held, "id") or held, str):
            return held
    return None


def received_part(record: Any) -> Any:
    """What a record says came back, if it keeps that apart."""
    if first(record, "choices", "candidates"):
        return {key: value for key, value in record.items() if key not in _SENT}
    return first(record, *_RECEIVED)


def read_record(record: Any) -> list[Event] | None:
    """A list of messages, or a request with or without its response. None if it is neither."""
    sent = read_request(record)
    received = received_part(record)
    if sent is None or received is None:
        return sent
    spoken = [event for event in sent if isinstance(event, Heard | Said | Called)]
    if "messages" in record and spoken and isinstance(spoken[-1], Said):
        return sent  # The response has been added to the messages.
    answer = read_response(received)
    if answer is None:
        return [*sent, LeftOut("a response in a form that we do not read")]
    if any(isinstance(event, Heard) for event in answer):  # It is the whole conversation again.
        sent = [event for event in sent if isinstance(event, Instructed | Offered)]
    # The Responses API gives the request's settings back.
    settings = [event for event in answer if isinstance(event, Instructed | Offered)]
    known = [event for event in sent if isinstance(event, Called) and event.id]
    if any(event in known for event in answer):
        return [*settings, *sent]
    return [*settings, *sent, *(event for event in answer if event not in settings)]


def read_request(request: Any) -> list[Event] | None:
    """A text, a message, a list of them, or an object that holds them. None if it is not."""
    if isinstance(request, str):
        return [Heard(request)]
    if isinstance(request, list):
        if len(request) == 1 and tables(request[0]):  # LangChain's batch of one.
            request = request[0]
        if request and all(isinstance(each, str) for each in request):
            return None
        return read_messages(request)
    sent = sent_part(request)
    if sent is None:
        return read_messages([request]) if first(request, "role", "parts") else None
    if isinstance(sent, str) and "messages" in request and isinstance(decoded(sent), str):
        return None
    events = read_request(_unpacked(sent))
    if events is None:
        return None
    if held_by_provider(request):
        events.append(LeftOut("any earlier turns, which the provider holds"))
    return [*_settings(request), *events]


def read_response(response: Any) -> list[Event] | None:
    """A text, a message, a list of them, or an envelope. None if it is not, and holds no call."""
    response = _unpacked(response)
    if isinstance(response, str):
        if response.lstrip().startswith(("data:", "event:")):
            raise UsageError("Its response is a stream's raw events. Log the whole response.")
        return [Said(response)] if response else []
    if isinstance(response, list) and all(map(is_message, response)):
        return read_messages(response, "assistant")
    if isinstance(response, dict) and (events := _enveloped(response)) is not None:
        return events
    for path, value in nodes(response):
        if value and isinstance(value, list | dict) and names_a_call(path.rpartition(".")[2]):
            raise UsageError("Its response holds calls in an unknown form, which would be lost.")
    return None


def _enveloped(response: dict[str, Any]) -> list[Event] | None:
    if first(response, "role", "parts", "lc") or response.get("type") == "ai":
        return read_messages([response], "assistant")
    if first(response, "tool_calls"):
        return read_messages([{**response, "role": "assistant"}])
    choices = first(response, "choices", "candidates", "generations")
    inside = first(response, *_INSIDE_RESPONSE, "content")
    if choices:
        inside = as_list(as_list(choices)[0])[0]
    if inside is None:
        return [] if response.get("error") else None
    events = read_response(inside)
    if events is None:
        return None
    model = first(response, "model", "model_version")
    usage = counted(model, first(response, "usage", "usage_metadata"))
    return [*_settings(response), *events, *usage]


def _settings(request: dict[str, Any]) -> list[Event]:
    """The instructions and the tools. Gemini's SDK has them in `config`."""
    events: list[Event] = []
    for settings in (request, request.get("config")):
        if given := first(settings, *_INSTRUCTIONS):
            events.append(Instructed(instructions_in(given)))
        for tools in (first(settings, "tools"), first(settings, "functions")):
            events.append(Offered(offered_tools(decoded(tools))))
        events.append(Offered(offered_tools(first(first(settings, "tool_config"), "tools"))))
    return [event for event in events if event != Offered([])]


def instructions_in(given: Any) -> str:
    """A system prompt that is a text, a list of blocks or a message."""
    texts = []
    for block in as_list(first(given, "parts") or given):
        text = block if isinstance(block, str) else first(block, "text", "content")
        if isinstance(text, str):
            texts.append(text)
    return "\n".join(texts)


def _unpacked(value: Any) -> Any:
    """The messages that a text holds as JSON. Other JSON is just what somebody said."""
    data = decoded(value)
    if data is value or isinstance(data, str):
        return value
    has_envelope = first(data, "messages", "contents", "choices", "candidates", "role", "object")
    has_messages = any(first(each, "role") for each in tables(data))
    return data if has_envelope or has_messages else value
