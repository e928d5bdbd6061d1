"""Find the conversations in logged data, by its content alone.

The formats that wrap whole conversations are tried first: evalsets, sessions and traces. What is
left is a transcript, or a list of them. Each conversation is read by itself, so that one that
cannot be read does not cost the others.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from attrs import frozen

from replaykit._errors import UsageError
from replaykit._llm.content import (
    decoded,
    first,
    tables,
)
from replaykit._logs import sessions
from replaykit._logs.conversation import Conversation
from replaykit._logs.files import WHAT_WE_READ
from replaykit._logs.messages import (
    is_message,
    read_messages,
    read_record,
    received_part,
    sent_part,
)
from replaykit._logs.spans import Step, StepReader, Work, traces_in
from replaykit._logs.traces import Trace, group_traces, join_traces
from replaykit._run.encode import encode
from replaykit._run.tree import plain

_LISTS = ("conversations", "sessions", "threads", "exchanges", "data")
_MESSAGE_KEYS = {"role", "content", "parts", "kwargs", "data", "call_id"}
_NO_CONTENT = (
    "It seems to be a trace, but no span holds a message. Have the instrumentation capture the "
    "content of messages, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
)


@frozen
class Found:
    """A conversation in a log, or why it cannot be read."""

    conversation: Conversation | None
    problem: str = ""
    name: Any = None
    """What the log calls it."""
    index: int | None = None
    """Where it starts, if the log is a list of conversations."""


def only_conversation(logged: Any) -> Conversation:
    """Return the conversation in a value that must hold just one, and may have SDK objects."""
    if isinstance(logged, Mapping):
        logged = dict(logged)
    elif isinstance(logged, str | bytes):
        raise UsageError("A transcript is a list of messages, or an object with a `messages` list.")
    elif isinstance(logged, Iterable) and not hasattr(logged, "model_dump"):
        logged = list(logged)
    found = find_conversations(logged)
    if len(found) != 1:
        raise UsageError(
            f"It holds {len(found)} conversations. Give one, or use `replaykit import` for all."
        )
    if found[0].conversation is None:
        raise UsageError(found[0].problem)
    return found[0].conversation


def find_conversations(logged: Any) -> list[Found]:
    """Return every conversation in a log's data. Raises UsageError if it is no log that we read."""
    with _explaining_bad_shapes():
        return _conversations(plain(encode(logged)))


def _conversations(data: Any) -> list[Found]:
    """Return the conversations in plain data, by the first format that it fits."""
    if cases := sessions.adk_cases(data):
        return [
            _try_reading(partial(_read_case, case), sessions.adk_case_name(case)) for case in cases
        ]
    if sessions.is_adk_session(data):
        return [_try_reading(partial(_read_record, data))]
    if claude_code := sessions.claude_code_sessions(data):
        return [_try_reading(partial(_read_messages, messages)) for messages in claude_code]
    if sources := traces_in(data):
        lines = enumerate(data if isinstance(data, list) else [])
        others = {n: each for n, each in lines if _is_record(each) and not traces_in([each])}
        return [*_found_in_traces(sources), *_found_in_records(others)]
    if sent_part(data) is None and isinstance(first(data, *_LISTS), list):
        data = first(data, *_LISTS)
    if holds_many(data):
        return _found_in_records(dict(enumerate(data)))
    if len(interleaved := _by_conversation(data)) > 1:
        return [_try_reading(partial(_read_messages, messages)) for messages in interleaved]
    return [Found(_read_record(data))]


def holds_many(data: Any) -> bool:
    """Check whether data is a list of whole conversations or requests, and not of messages."""
    if not isinstance(data, list):
        return False
    whole = sum(map(_is_record, data))
    return whole > sum(map(is_message, data))


def _is_record(item: Any) -> bool:
    """Check whether an item of a list is a whole conversation or request."""
    if isinstance(item, list):
        return not item or not isinstance(item[0], str)
    return (sent_part(item) is not None and not is_message(item)) or sessions.is_adk_session(item)


def _by_conversation(data: Any) -> list[list[Any]]:
    """Return the messages of each conversation, if each says which conversation it is in."""
    by_id: dict[str, list[Any]] = {}
    for message in data if isinstance(data, list) else []:
        owner = first(message, "conversation_id", "session_id", "thread_id")
        if owner is None or "role" not in message:
            return []
        by_id.setdefault(str(owner), []).append(message)
    return list(by_id.values())


def _found_in_records(records: dict[int, Any]) -> list[Found]:
    """Return the conversations in some records, which are keyed by their place in the log.

    A request that was logged with its response may be continued by a later one.
    """
    found = []
    requests: dict[Trace, int] = {}
    for index, record in records.items():
        received = received_part(record)
        if not isinstance(decoded(received), dict | list):
            found.append(_try_reading(partial(_read_record, record), first(record, "name"), index))
            continue
        work = Work(kind="model", input=record, output=decoded(received))
        try:
            with _explaining_bad_shapes():
                requests[Trace([Step(work=work, trace=str(index), start=index)])] = index
        except UsageError as error:
            found.append(Found(None, str(error), index=index))
    for thread in group_traces(list(requests)):
        index = requests[thread[0]]
        read = partial(join_traces, thread) if thread[1:] else partial(_read_record, records[index])
        found.append(_try_reading(read, first(records[index], "name"), index))
    return sorted(found, key=lambda each: each.index or 0)


def _found_in_traces(sources: list[StepReader]) -> list[Found]:
    """Return the conversations in some traces. Those that show no agent at work are passed over."""
    traces, broken = [], []
    for steps in sources:
        try:
            with _explaining_bad_shapes():
                trace = Trace(list(steps()))
        except UsageError as error:
            broken.append(Found(None, str(error)))
            continue
        if trace.model_steps or trace.given:
            traces.append(trace)
        elif any(step.work.kind == "tool" for step in trace.steps):
            broken.append(Found(None, _NO_CONTENT))
    if not traces and not broken:
        raise UsageError(_NO_CONTENT)
    return [
        *(_try_reading(partial(join_traces, thread)) for thread in group_traces(traces)),
        *broken,
    ]


def _read_case(case: dict[str, Any]) -> Conversation:
    return _read_messages(sessions.adk_case_messages(case))


def _read_messages(messages: list[Any]) -> Conversation:
    return Conversation(read_messages(messages))


def _read_record(record: Any) -> Conversation:
    """Return the conversation in a session, a list of messages, or a request and its response."""
    if sessions.is_adk_session(record):
        return _read_messages(sessions.adk_session_messages(record))
    is_readable = isinstance(record, list | dict) and not _is_other_list(record)
    events = read_record(record) if is_readable else None
    if events is None:
        raise UsageError(_why_unread(record))
    return Conversation(events)


def _try_reading(
    read: Callable[[], Conversation], name: Any = None, index: int | None = None
) -> Found:
    """Return the conversation that *read* gives, or else why it cannot be read."""
    try:
        with _explaining_bad_shapes():
            return Found(read(), name=name, index=index)
    except UsageError as error:
        return Found(None, str(error), name, index)


@contextmanager
def _explaining_bad_shapes() -> Iterator[None]:
    """Turn the errors of a reader, which takes a format's shapes for granted, into a UsageError."""
    try:
        yield
    except UsageError:
        raise
    except KeyError as error:
        raise UsageError(f"A part of it lacks {error}.") from error
    except (AttributeError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise UsageError(
            "A part of it does not have the shape that its format gives it."
        ) from error
    except RecursionError:
        raise UsageError("It is nested too deeply.") from None


def _is_other_list(data: Any) -> bool:
    """Check whether data is a list of objects of which none has any key of a message."""
    if not isinstance(data, list) or not data or tables(data) != data:
        return False
    return not any(item.keys() & _MESSAGE_KEYS for item in data)


def _why_unread(data: Any) -> str:
    """Return why some data is no transcript, without quoting any of it."""
    if first(data, "choices", "candidates", "output"):
        return "It seems to be a model's response alone. Give the request too, as `input`."
    return f"It is in no format that replaykit reads. {WHAT_WE_READ}"
