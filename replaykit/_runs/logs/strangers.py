"""Say what something seems to be, when it is not a log that we read.

People try whatever file they have. A refusal helps if it names the kind of file and what to give
instead. It never quotes more of the file than a few of its keys.
"""

import re
from typing import Any

from replaykit._errors import UsageError
from replaykit._runs.logs.fields import as_list, first, tables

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
