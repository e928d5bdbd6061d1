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
from replaykit._runs.logs import strangers
from replaykit._runs.logs.conversation import Conversation
from replaykit._runs.logs.fields import decoded, first
from replaykit._runs.logs.formats import adk, claude_code, langfuse, otlp
from replaykit._runs.logs.joining import joined
from replaykit._runs.logs.messages import is_message, read_messages
from replaykit._runs.logs.requests import read_record, received_part, sent_part
from replaykit._runs.logs.steps import Step, Work
from replaykit._runs.logs.traces import Trace, threads
from replaykit._runs.values.encode import encode
from replaykit._runs.values.tree import plain

_LISTS = ("conversations", "sessions", "threads", "exchanges", "data")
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
    """The conversation in a value that is to hold just one, and may hold an SDK's objects."""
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
    """Every conversation in a log's data. Raises UsageError if it is no log that we read."""
    with _understood():
        return _conversations(plain(encode(logged)))


def _conversations(data: Any) -> list[Found]:
    if cases := adk.cases(data):
        return [_found(partial(_case, case), adk.case_name(case)) for case in cases]
    if adk.is_session(data):
        return [_found(partial(_record, data))]
    if isinstance(data, list) and claude_code.fits(data):
        return [_found(partial(_listed, each)) for each in claude_code.sessions(data)]
    if sources := _trace_sources(data):
        lines = enumerate(data if isinstance(data, list) else [])
        others = {n: each for n, each in lines if _is_record(each) and not _trace_sources([each])}
        return [*_traced(sources), *_records(others)]
    strangers.refuse_known(data)
    if sent_part(data) is None and isinstance(first(data, *_LISTS), list):
        data = first(data, *_LISTS)
    if holds_many(data):
        return _records(dict(enumerate(data)))
    if len(interleaved := _by_conversation(data)) > 1:
        return [_found(partial(_listed, messages)) for messages in interleaved]
    return [Found(_record(data))]


def _trace_sources(data: Any) -> list[Callable[[], Iterable[Step]]]:
    """For each trace in the data, a function that reads its steps."""
    by_trace: dict[str, list[Any]] = {}
    for span in otlp.spans(data):
        by_trace.setdefault(otlp.trace_of(span), []).append(span)
    return [
        *(partial(map, otlp.step, spans) for spans in by_trace.values()),
        *(partial(langfuse.steps, trace) for trace in langfuse.traces(data)),
    ]


def holds_many(data: Any) -> bool:
    """Whether that is a list of whole conversations or requests, as against one of messages."""
    if not isinstance(data, list):
        return False
    whole = sum(map(_is_record, data))
    return whole > sum(map(is_message, data))


def _is_record(item: Any) -> bool:
    if isinstance(item, list):
        return not item or not isinstance(item[0], str)
    return (sent_part(item) is not None and not is_message(item)) or adk.is_session(item)


def _by_conversation(data: Any) -> list[list[Any]]:
    """A table of messages may hold many conversations, and say in each row whose that is."""
    by_id: dict[str, list[Any]] = {}
    for message in data if isinstance(data, list) else []:
        owner = first(message, "conversation_id", "session_id", "thread_id")
        if owner is None or "role" not in message:
            return []
        by_id.setdefault(str(owner), []).append(message)
    return list(by_id.values())


def _records(records: dict[int, Any]) -> list[Found]:
    """A request that was logged with its response may be continued by a later one."""
    found = []
    requests: dict[Trace, int] = {}
    for index, record in records.items():
        received = received_part(record)
        if not isinstance(decoded(received), dict | list):
            found.append(_found(partial(_record, record), first(record, "name"), index))
            continue
        work = Work(kind="model", input=record, output=decoded(received))
        try:
            with _understood():
                requests[Trace([Step(work=work, trace=str(index), start=index)])] = index
        except UsageError as error:
            found.append(Found(None, str(error), index=index))
    for thread in threads(list(requests)):
        index = requests[thread[0]]
        read = partial(joined, thread) if thread[1:] else partial(_record, records[index])
        found.append(_found(read, first(records[index], "name"), index))
    return sorted(found, key=lambda each: each.index or 0)


def _traced(sources: list[Callable[[], Iterable[Step]]]) -> list[Found]:
    """The conversations in some traces. Those that show no agent at work are passed over."""
    traces, broken = [], []
    for steps in sources:
        try:
            with _understood():
                trace = Trace(list(steps()))
        except UsageError as error:
            broken.append(Found(None, str(error)))
            continue
        if trace.askings or trace.given:
            traces.append(trace)
        elif any(step.work.kind == "tool" for step in trace.steps):
            broken.append(Found(None, _NO_CONTENT))
    if not traces and not broken:
        raise UsageError(_NO_CONTENT)
    return [*(_found(partial(joined, thread)) for thread in threads(traces)), *broken]


def _case(case: dict[str, Any]) -> Conversation:
    return _listed(adk.case_messages(case))


def _listed(messages: list[Any]) -> Conversation:
    return Conversation(read_messages(messages))


def _record(record: Any) -> Conversation:
    if adk.is_session(record):
        return _listed(adk.session_messages(record))
    strangers.refuse_known(record)
    is_readable = isinstance(record, list | dict) and not strangers.is_other_list(record)
    events = read_record(record) if is_readable else None
    if events is None:
        raise UsageError(strangers.described(record))
    return Conversation(events)


def _found(read: Callable[[], Conversation], name: Any = None, index: int | None = None) -> Found:
    try:
        with _understood():
            return Found(read(), name=name, index=index)
    except UsageError as error:
        return Found(None, str(error), name, index)


@contextmanager
def _understood() -> Iterator[None]:
    """The readers take a format's shapes for granted. This says so where a log breaks them."""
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
