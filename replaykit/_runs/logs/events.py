"""What a log can tell, in no format's own terms.

Every format tells the same story in its own words: the user said this, the model called that,
the call gave this, the agent replied. A reader translates its format into a list of these events.
"""

import json
from typing import Any, TypeAlias

from attrs import field, frozen
from attrs.validators import instance_of

from replaykit._runs.traffic import ModelCall, OfferedTool
from replaykit._runs.values.tree import Plain


@frozen
class Instructed:
    """A piece of the system prompt."""

    text: str


@frozen
class Offered:
    """The tools that the model was told of."""

    tools: list[OfferedTool]


@frozen
class Heard:
    """A message from the user."""

    text: str
    files: tuple[str, ...] = ()
    """What came with it, in words: "an image"."""


@frozen
class Said:
    """The agent's text, or its structured answer."""

    reply: Plain


def _by_name(arguments: Any) -> dict[str, Plain]:
    """Models do send broken JSON, which is kept as the text that it was."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            return {"arguments": arguments}
    return arguments if isinstance(arguments, dict) else {"arguments": arguments}


@frozen
class Called:
    """The agent called a tool."""

    id: Any
    name: str = field(validator=instance_of(str))
    arguments: dict[str, Plain] = field(converter=_by_name)


@frozen
class Answered:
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
class Counted:
    """A model answered, and the log says how many tokens that took."""

    model_call: ModelCall


@frozen
class Attached:
    """A file in a message, in words: "an image"."""

    what: str


@frozen
class LeftOut:
    """Something that a run cannot hold, in words, so that the user can be told."""

    what: str


Event: TypeAlias = Instructed | Offered | Heard | Said | Called | Answered | Counted | LeftOut
Part: TypeAlias = str | Attached | Event
"""A piece of a message. Whose its text and files are depends on the message's role."""


@frozen
class Message:
    """A message whose content has yet to be read."""

    role: str | None
    blocks: list[Any]
    """Its content, in any format."""
    parts: list[Part] = field(factory=list)
    """What it says outside its content."""


def run_by_provider(tool: object) -> LeftOut:
    """A recording does not hold such a call either: no agent or tool of the user's sees it."""
    return LeftOut(f"a call to {str(tool)[:60]}, which the provider ran itself")
