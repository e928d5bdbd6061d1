"""What a conversation with a model can hold, in no provider's own terms.

Every format tells the same story in its own words: the user said this, the model called that, the
call gave this, the agent replied. Each API's file translates its blocks of content into the classes
here, both for live responses and for imported logs. The functions at the end look things up in JSON
of any shape and spelling.
"""

import json
from functools import cache
from typing import Any, TypeAlias

from attrs import Factory, field, frozen
from attrs.validators import instance_of

from replaykit._run.messages import content_text
from replaykit._run.traffic import Json, ModelCall, OfferedTool
from replaykit._run.tree import Plain, plain


@frozen
class Instructions:
    """A piece of the system prompt."""

    text: str


@frozen
class ToolList:
    """The tools that the model was told of."""

    tools: list[OfferedTool]


@frozen
class UserMessage:
    """A message from the user."""

    text: str
    files: tuple[str, ...] = ()
    """What came with it, in words: "an image"."""


@frozen
class Reply:
    """The agent's text, or its structured answer."""

    reply: Plain


def _arguments_of(call: "Call") -> dict[str, Plain]:
    """Return a call's arguments by name. Models do send broken JSON, which is kept as text."""
    arguments = call.given
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            return {"arguments": arguments}
    return arguments if isinstance(arguments, dict) else {"arguments": arguments}


@frozen
class Call:
    """The agent called a tool."""

    id: Any
    name: str = field(validator=instance_of(str))
    given: Any = field(eq=False)
    """The arguments as the format has them: an object or JSON text. None if they are missing."""
    arguments: dict[str, Plain] = Factory(_arguments_of, takes_self=True)


@frozen
class Result:
    """A tool gave its result. Without an id, it goes by the tool's name, and then by order."""

    id: Any
    result: Plain
    name: str | None = None
    failed: bool = False
    final: bool = True
    """False if a later result for the same call is to replace this one."""
    known: bool = True
    """False if the log says that the call was made, but not what it gave."""


@frozen
class Usage:
    """A model answered, and the log says how many tokens that took."""

    model_call: ModelCall


@frozen
class Attachment:
    """A file in a message, in words: "an image"."""

    what: str


@frozen
class LeftOut:
    """Something that a run cannot hold, in words, so that the user can be told."""

    what: str


Event: TypeAlias = Instructions | ToolList | UserMessage | Reply | Call | Result | Usage | LeftOut
Part: TypeAlias = str | Attachment | Event
"""A piece of a message. Whose its text and files are depends on the message's role."""


def run_by_provider(tool: object) -> LeftOut:
    """Return the note that stands for a call to a tool that the provider ran.

    A recording does not hold such a call either: no agent or tool of the user's sees it.
    """
    return LeftOut(f"a call to {str(tool)[:60]}, which the provider ran itself")


# Looking things up in JSON.


def first(data: Any, *names: str) -> Any:
    """Return the first of these fields that is set. A name is also tried in camel case."""
    if isinstance(data, dict):
        for name in names:
            for spelling in (name, _camel_case(name)):
                if data.get(spelling) is not None:
                    return data[spelling]
    return None


def arguments_in(call: Json) -> Any:
    """Return a call's arguments. Logs mix the formats' names for them, and none may be lost."""
    return first(call, "arguments", "args", "input", "parameters", "params") or {}


def tables(value: Any) -> list[Json]:
    """Return the JSON objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, None as an empty list, and anything else as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def decoded(value: Any) -> Any:
    """Return the data in a JSON text, which may be encoded twice. Other values stay as they are."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = plain(json.loads(value))
        except (ValueError, RecursionError):
            break
    return value


def result_of(content: Any) -> Any:
    """Return a tool's result, as one text if its content is only blocks of text."""
    is_blocks = isinstance(content, list) and content and tables(content) == content
    if is_blocks and all(block.get("type") in ("text", "input_text") for block in content):
        return content_text(content)
    return content


@cache
def _camel_case(name: str) -> str:
    head, *rest = name.split("_")
    return head + "".join(word.title() for word in rest)
