"""Find the conversations in logged data, by its content alone.

The formats that wrap whole conversations are tried first: evalsets, sessions and traces. What is
left is a transcript, or a list of them. Each conversation is read by itself, so that one that
cannot be read does not cost the others.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import Any

from attrs import field, frozen

from replaykit._errors import UsageError
from replaykit._logs import sessions as adk
from replaykit._logs import sessions as claude_code
from replaykit._logs import spans as langfuse
from replaykit._logs import spans as otlp
from replaykit._logs.conversation import Conversation, Step, Work, as_list, decoded, first, tables
from replaykit._logs.messages import (
    is_message,
    read_messages,
    read_record,
    received_part,
    sent_part,
)
from replaykit._logs.traces import Trace, joined, threads
from replaykit._run.encode import encode
from replaykit._run.tree import plain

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
    refuse_known(data)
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
    refuse_known(record)
    is_readable = isinstance(record, list | dict) and not is_other_list(record)
    events = read_record(record) if is_readable else None
    if events is None:
        raise UsageError(described(record))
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


# Turn a file into data: JSON, JSON Lines, or else nothing.
#
# The content decides, since logs are saved under any name. A file of several JSON values is the
# list
# of them, whether each has one line or, as a console prints them, many. A broken value is noted
# with
# its line, and reading goes on at the next line that starts one.

_SPACE = re.compile(r"[\s\ufeff]*")
_NEXT_VALUE = re.compile(r"\n(?=[{\[])")
_LINES = (".jsonl", ".ndjson")
_MOST_BROKEN_LINES = 200


@frozen
class Parsed:
    """What a file of JSON holds."""

    data: Any
    lines: list[int] = field(factory=list)
    """If it is JSON Lines, the line that each item of the data starts on."""
    broken: list[str] = field(factory=list)
    """What is wrong with each line that is not among them."""


def text_in(content: bytes, source: str) -> str:
    """The text of a file."""
    refuse_binary(content, source)
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None


def is_named_as_lines(source: str) -> bool:
    """Whether a file's name promises JSON Lines."""
    return PurePath(source).suffix.lower() in _LINES


def parse_json(text: str, source: str) -> Parsed | None:
    """None if neither the text nor the file's name says that it is meant as JSON."""
    suffix = PurePath(source).suffix.lower()
    if suffix not in (".json", *_LINES) and not text.lstrip().startswith(("{", "[")):
        return None
    try:
        parsed, first_error = _values(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as JSON: {error}.") from None
    if len(parsed.data) == 1 and not parsed.broken:
        [only] = parsed.data
        is_one_line = suffix in _LINES and not isinstance(only, list | dict)
        return parsed if is_one_line else Parsed(only)
    # What follows an error in a list are its items, which are no lines of their own.
    is_broken_list = first_error is not None and text.lstrip().startswith("[")
    if parsed.data and (suffix in _LINES or not is_broken_list):
        return parsed
    if suffix in (".csv", ".tsv"):
        return None  # Its title starts with a bracket.
    raise UsageError(f"{source} is not valid JSON: {first_error or 'it is empty'}.")


def _values(text: str) -> tuple[Parsed, json.JSONDecodeError | None]:
    """Each value in the text, and the error if the very first is broken."""
    parsed, first_error = Parsed([]), None
    decoder = json.JSONDecoder()
    position, line, counted = 0, 1, 0
    while (position := _after_space(text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if not parsed.data and not parsed.broken:
                first_error = error
            parsed.broken.append(f"line {line} is not valid JSON: {error.msg}.")
            if len(parsed.broken) > _MOST_BROKEN_LINES:
                many = f"over {_MOST_BROKEN_LINES} lines are broken, and {parsed.broken[0]}"
                raise ValueError(many.removesuffix(".")) from None
            following = _NEXT_VALUE.search(text, position)
            position = following.end() if following else len(text)
        else:
            parsed.data.append(value)
            parsed.lines.append(line)
    return parsed, first_error


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


# Say what something seems to be, when it is not a log that we read.
#
# People try whatever file they have. A refusal helps if it names the kind of file and what to give
# instead. It never quotes more of the file than a few of its keys.

_GIVE_MESSAGES = "Give the conversation's messages instead."
_GIVE_CSV = "Put its tests in a CSV file, with `__expected` columns."
# The keys that an object has, what that makes it, and what to do.
_BY_KEYS = (
    ({"run_type", "inputs"}, "a LangSmith run", _GIVE_MESSAGES),
    ({"prompts", "providers"}, "a promptfoo configuration", _GIVE_CSV),
    ({"vars", "assert"}, "promptfoo's tests", _GIVE_CSV),
    ({"evalId", "results"}, "promptfoo's results", _GIVE_CSV),
    ({"mapping", "current_node"}, "a ChatGPT export", _GIVE_MESSAGES),
    ({"chat_messages", "uuid"}, "a Claude.ai export", _GIVE_MESSAGES),
    ({"from", "value"}, "in ShareGPT's format", "Give messages with `role` and `content`."),
    ({"timestamp", "type", "payload"}, "a Codex session", _GIVE_MESSAGES),
    ({"resourceLogs"}, "OpenTelemetry's logs", "Export the traces instead."),
    ({"resourceMetrics"}, "OpenTelemetry's metrics", "Export the traces instead."),
    ({"cells", "nbformat"}, "a Jupyter notebook", _GIVE_MESSAGES),
)
_BY_START = {
    b"PK\x03\x04": "an Excel workbook or another ZIP archive. Save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV UTF-8",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"PAR1": "a Parquet file. Save it as JSON Lines",
    b"SQLite format": "an SQLite database. Save its conversations as JSON Lines",
    b"%PDF": "a PDF document. Give a log in JSON, or cases in CSV",
    b"\xff\xfe": "UTF-16 text. Save it as UTF-8",
    b"\xfe\xff": "UTF-16 text. Save it as UTF-8",
}
_OF_A_MESSAGE = {"role", "content", "parts", "kwargs", "data", "call_id"}
_YAML_KEY = re.compile(r"^(?:- +)?([\w-]+):(?: |$)", re.MULTILINE)


def refuse_known(data: Any) -> None:
    """Refuse the data of a tool that we know but do not read, before it is misread."""
    for sample in tables(as_list(data))[:1]:
        for inner in [sample, *tables(sample.get("conversations"))[:1]]:
            for keys, what, remedy in _BY_KEYS:
                if keys <= inner.keys() and "role" not in inner:
                    raise UsageError(f"It seems to be {what}, which we do not read. {remedy}")


def is_other_list(data: Any) -> bool:
    """Whether that is a list of objects of which none has anything of a message."""
    if not isinstance(data, list) or not data or tables(data) != data:
        return False
    return not any(item.keys() & _OF_A_MESSAGE for item in data)


def described(data: Any) -> str:
    """Why some data is no transcript."""
    if first(data, "choices", "candidates", "output"):
        return "It seems to be a model's response alone. Give the request too, as `input`."
    what = "a list of texts" if isinstance(data, list) else "a single value"
    if isinstance(data, dict):
        what = f"an object with the keys {some(list(data))}" if data else "an empty object"
    elif is_other_list(data):
        what = f"a list of objects with the keys {some(list(data[0]))}" if data[0] else "empty"
    return (
        f"It seems to be {what}. "
        "A transcript is a list of messages, or an object with a `messages` list."
    )


def refuse_binary(content: bytes, source: str) -> None:
    """Refuse a file whose first bytes say that it is not UTF-8 text."""
    for start, what in _BY_START.items():
        if content.startswith(start):
            raise UsageError(f"{source} seems to be {what}.")


def described_text(text: str) -> str | None:
    """What a text seems to be that is neither JSON nor a table of cases."""
    keys = set(_YAML_KEY.findall(text))
    if keys & {"prompts", "providers", "vars"}:
        return f"a promptfoo configuration in YAML, which we do not read. {_GIVE_CSV}"
    if text.lstrip().startswith("<"):
        return "HTML or XML. Give a log in JSON, or cases in CSV."
    if text.lstrip().startswith(("data:", "event:")):
        return "a stream's raw events. Log the request and the whole response."
    if len(keys) > 1:
        return "YAML or a chat in plain text. Give a log in JSON, or cases in CSV."
    return None


def some(names: list[str]) -> str:
    """The first few names, each cut short."""
    shown = ", ".join(repr(name[:24]) for name in names[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown
