"""A conversation that was read from a log.

It is told a log's events in order. It cuts them into turns, pairs each result with its call, and
keeps a list of what it had to leave out. The run model then makes a `Run` of it.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, TypeAlias

from attrs import define, field, frozen
from attrs.validators import instance_of

from replaykit._errors import ToolError, UsageError
from replaykit._run.encode import encode
from replaykit._run.messages import content_text
from replaykit._run.model import NOT_LOGGED, Run, ToolCall, ToolInfo, Turn
from replaykit._run.traffic import Json, ModelCall, OfferedTool
from replaykit._run.tree import Plain, plain

# What a log can tell, in no format's own terms.
#
# Every format tells the same story in its own words: the user said this, the model called that,
# the call gave this, the agent replied. A reader translates its format into a list of these events.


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


# A conversation that was read from a log.


@define(eq=False)
class LoggedCall:
    """A call to a tool, with its result once that has been read."""

    id: Any
    name: str
    arguments: dict[str, Plain]
    turn: int
    batch: int
    """Calls made together share a number, counted from 1 in each turn."""
    result: Plain = None
    failed: bool = False
    finished: bool = False
    known: bool = True
    """False if it finished, but the log does not say what it gave."""


@define
class LoggedTurn:
    """A message from the user, and all that the agent did about it."""

    message: str | None
    reply: Plain = None
    calls: list[LoggedCall] = field(factory=list)
    model_calls: list[ModelCall] = field(factory=list)

    @property
    def is_answered(self) -> bool:
        """Whether the agent said or did anything."""
        return self.reply is not None or bool(self.calls)


class Conversation:
    """The turns so far, and what the model was told beforehand."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.turns: list[LoggedTurn] = []
        self.instructions = ""
        self.offered: dict[str, OfferedTool] = {}
        self.left_out: dict[str, list[int]] = {}
        """What a run cannot hold, in words, and the turns that it was in."""
        self.waiting: list[LoggedCall] = []
        """The calls that have no final result."""
        self._follows_a_result = False
        for event in events:
            self.add(event)

    @property
    def calls(self) -> list[LoggedCall]:
        """Those of every turn."""
        return [call for turn in self.turns for call in turn.calls]

    def add(self, event: Event) -> None:
        """Take the next event of the log."""
        match event:
            case Instructed(text):
                self._instruct(text)
            case Offered(tools):
                for tool in tools:
                    self.offered.setdefault(tool.name, tool)
            case Heard():
                self._hear(event)
            case Said(reply) if self.turns:
                self.turns[-1].reply = reply
            case Said():
                self._leave_out("what the agent said before the user's first message")
            case Called():
                self._call(event)
            case Answered():
                self._answer(event)
            case Counted(model_call) if self.turns:
                self.turns[-1].model_calls.append(model_call)
            case LeftOut(what):
                self._leave_out(what)
        if isinstance(event, Said | Called | Answered):
            self._follows_a_result = isinstance(event, Answered)

    def call_for(self, answer: Answered) -> LoggedCall | None:
        """The waiting call that a result belongs to."""
        if answer.id:
            for call in self.waiting:
                if call.id == answer.id:
                    return call
        fitting = [call for call in self.waiting if not (answer.id and call.id)]
        named = [call for call in fitting if call.name == answer.name] or fitting
        recent = [call for call in named if call.turn == len(self.turns)] or named
        return recent[0] if recent else None

    def _instruct(self, text: str) -> None:
        if text in self.instructions:
            return  # Some logs repeat the prompt with each request.
        if any(turn.is_answered for turn in self.turns):
            self._leave_out("a later system message")
        else:
            self.instructions = f"{self.instructions}\n{text}" if self.instructions else text

    def _hear(self, heard: Heard) -> None:
        if heard.files and self._follows_a_result:
            # Where a tool's result can only be text, frameworks send its files as the user.
            for file in heard.files:
                self._leave_out(f"{file} that a tool returned")
            return
        self._follows_a_result = False
        last = self.turns[-1] if self.turns else None
        if last and last.message and not last.is_answered:
            last.message += f"\n\n{heard.text}"  # The model saw both before it answered.
        else:
            self.turns.append(LoggedTurn(heard.text))
        for file in heard.files:
            self._leave_out(f"{file} that the user sent, which the agent will not get in a replay")

    def _call(self, called: Called) -> None:
        if not self.turns:
            self.turns.append(LoggedTurn(None))
        calls = self.turns[-1].calls
        batch = calls[-1].batch if calls else 1
        if calls and calls[-1].finished:
            batch += 1
        calls.append(LoggedCall(called.id, called.name, called.arguments, len(self.turns), batch))
        self.waiting.append(calls[-1])

    def _answer(self, answer: Answered) -> None:
        call = self.call_for(answer)
        if call is None:
            whose = str(answer.id or answer.name or "a call")[:80]
            raise UsageError(f"The transcript holds the result of {whose}, which nobody made.")
        call.result, call.known, call.finished = answer.result, answer.known, True
        call.failed = call.failed or answer.failed
        if answer.final:
            self.waiting.remove(call)

    def _leave_out(self, what: str) -> None:
        turns = self.left_out.setdefault(what, [])
        if self.turns and len(self.turns) not in turns[-1:]:
            turns.append(len(self.turns))


def logged_run(conversation: Conversation) -> Run:
    """The run that a conversation from a log stands for.

    A log cannot tell which tools are wrapped, so its offered tools claim nothing about that.
    """
    turns = []
    for logged in conversation.turns:
        turn = Turn(
            message=logged.message,
            reply=encode(logged.reply),
            tool_calls=tuple(_logged_call(call) for call in logged.calls),
            model_calls=tuple(logged.model_calls),
            partial=not all(call.finished for call in logged.calls),
        )
        turns.append(turn)
    offered = tuple(conversation.offered.values())
    tools = {tool.name: ToolInfo(None, tool.description) for tool in offered if not tool.hosted}
    return Run(tuple(turns), tools, instructions=conversation.instructions, offered=offered)


def _logged_call(call: LoggedCall) -> ToolCall:
    outcome = encode(call.result) if call.known else NOT_LOGGED
    return ToolCall(
        call.name,
        {name: encode(value) for name, value in call.arguments.items()},
        outcome=None if call.failed else outcome,
        raised=encode(ToolError(call.result)) if call.failed else None,
        delivery="transcript",
        finished=call.finished,
        turn=call.turn,
        batch=call.batch,
    )


# Look things up in logged data, whichever way its writer spelt or packed them.

_CALL_WORDS = re.compile(r"(tool|function).?(call|use|invo|request)|_call$", re.IGNORECASE)


def first(data: Any, *names: str) -> Any:
    """The first of these fields that is set. A name is also tried in camel case."""
    if isinstance(data, dict):
        for name in names:
            for spelling in (name, _camel(name)):
                if data.get(spelling) is not None:
                    return data[spelling]
    return None


def tables(value: Any) -> list[Json]:
    """The objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_list(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty list, and anything else as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def decoded(value: Any) -> Any:
    """Traces hold data as JSON text, and some encode it twice. Other text stays as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = plain(json.loads(value))
        except (ValueError, RecursionError):
            break
    return value


def result_of(content: Any) -> Any:
    """A tool's result. One that is only blocks of text is that text."""
    is_blocks = isinstance(content, list) and content and tables(content) == content
    if is_blocks and all(block.get("type") in ("text", "input_text") for block in content):
        return content_text(content)
    return content


def names_a_call(name: object) -> bool:
    """Whether a field or a type that we do not know sounds as if it held a call to a tool."""
    return isinstance(name, str) and bool(_CALL_WORDS.search(name))


def counted(model: Any, usage: Any) -> list[Event]:
    """The tokens of one response, in any provider's words."""
    if not usage or not isinstance(usage, dict):
        return []

    def count(*names: str, within: Any = usage) -> int:
        number = first(within, *names)
        return number if type(number) is int else 0

    sent = count("input_tokens", "prompt_tokens", "prompt_token_count", "request_tokens")
    received = count(
        "output_tokens", "completion_tokens", "candidates_token_count", "response_tokens"
    )
    # Anthropic and Bedrock count cached input apart. The others include it.
    read_apart = count("cache_read_input_tokens")
    written_apart = count("cache_creation_input_tokens", "cache_write_input_tokens")
    details = first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    read = count("cache_read_tokens", "cached_content_token_count")
    call = ModelCall(
        model=model if isinstance(model, str) else None,
        input_tokens=sent + read_apart + written_apart,
        output_tokens=received + count("thoughts_token_count"),
        cache_read_tokens=read_apart
        or read
        or count("cached_tokens", "cache_read", within=details),
        cache_write_tokens=written_apart or count("cache_write_tokens"),
    )
    return [Counted(call)]


@cache
def _camel(name: str) -> str:
    head, *rest = name.split("_")
    return head + "".join(word.title() for word in rest)


# A step of a trace, in no tracer's own terms, and what the formats need to make one.


@frozen(kw_only=True)
class Work:
    """What was done in a step: a model was asked, a tool ran, or anything else."""

    kind: Literal["model", "tool", "other"]
    input: Any = None
    """A model's request, a tool's arguments, or what an agent was given."""
    output: Any = None
    tool: str = ""
    call_id: Any = None
    beside: list[Event] = field(factory=list)
    """The tools and the tokens, where they are kept apart from the request and the response."""


@frozen(kw_only=True, eq=False)
class Step:
    """A span, an observation, or a line in a log of requests."""

    work: Work
    trace: str
    id: str = ""
    parent: str | None = None
    session: str | None = None
    start: float = 0.0
    error: str | None = None


def nested(attributes: Json, prefix: str) -> Any:
    """Rebuild the value that was flattened into `prefix.0.role`, `prefix.0.content` and so on."""
    root: Json = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".")
            table = root
            for name in path:
                table = table.setdefault(name, {})
            table[last] = value
    return _with_lists(root) if root else attributes.get(prefix)


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value and all(key.isdecimal() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}
