"""What we need to know about an API, and what its responses are read into."""

import json
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar

from attrs import define, field

from replaykit._runs.traffic import Json, ModelCall, OfferedTool, ToolRequest

Hidden = Callable[[str], bool]
Piece = tuple[Hashable, Json, str]
"""Which text a piece of a stream belongs to, and the table and key at which it stands."""
_MOST_TOKENS = 10**12


def _text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < _MOST_TOKENS else 0


def joined(pieces: list[Any]) -> str:
    return "".join([piece for piece in pieces if isinstance(piece, str)])


@define
class Asked:
    """A request for a tool, whose arguments may still be arriving."""

    name: str = field(default="", converter=str)
    args: Any = None
    json_pieces: list[str] = field(factory=list)

    def request(self) -> ToolRequest:
        if not (text := joined(self.json_pieces)):
            return ToolRequest(self.name, self.args or {})
        try:
            return ToolRequest(self.name, json.loads(text))
        except (ValueError, RecursionError):
            return ToolRequest(self.name, text)


@define
class Reading:
    """What a response has said so far. A value of the wrong type reads as a missing one."""

    id: str | None = field(default=None, converter=_text_or_none)
    model: str | None = field(default=None, converter=_text_or_none)
    stop_reason: str | None = field(default=None, converter=_text_or_none)
    input_tokens: int = field(default=0, converter=_count)
    output_tokens: int = field(default=0, converter=_count)
    cache_read_tokens: int = field(default=0, converter=_count)
    cache_write_tokens: int = field(default=0, converter=_count)
    cache_write_1h_tokens: int = field(default=0, converter=_count)
    text: list[str] = field(factory=list)
    asked: dict[Hashable, Asked] = field(factory=dict)
    error: Any = None
    has_begun: bool = False
    """Whether a stream has gone beyond announcing itself."""

    def call(self, requested_model: str | None) -> ModelCall:
        """What has been read, as a run keeps it."""
        return ModelCall(
            self.model or requested_model,
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            cache_write_1h_tokens=self.cache_write_1h_tokens,
            requested_model=requested_model,
            stop_reason=self.stop_reason,
            text=joined(self.text),
            tool_requests=tuple(asked.request() for asked in list(self.asked.values())),
        )


class Api:
    """This base serves for the endpoints that generate nothing, such as a count of tokens."""

    name: ClassVar[str] = ""
    provider: ClassVar[str] = ""
    """Whose API it is, as OpenTelemetry's `gen_ai.provider.name` spells that."""
    path: ClassVar[re.Pattern[str]]
    """Its group `model`, if it matches, names the model in place of the body."""
    conversation: ClassVar[str] = "messages"
    """The key of the conversation in a request."""
    tool_settings: ClassVar[tuple[str, ...]] = ("tool_choice", "parallel_tool_calls")

    def fits(self, body: Json) -> bool:
        """Other services have paths like a model's, but not bodies."""
        return isinstance(body.get(self.conversation), list) and "model" in body

    def instructions(self, body: Json) -> str:
        return ""

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        return map(self.tool, tables(body.get("tools")))

    def has_stored_tools(self, body: Json) -> bool:
        """Whether the model may know of tools that the request does not list."""
        return False

    def tool(self, entry: Json) -> OfferedTool:
        return OfferedTool(str(entry.get("name")))

    def without(self, body: Json, hidden: Hidden) -> Json:
        """The body without some tools: the same object, if it offers none of them."""
        if not any(hidden(tool.name) for tool in self.offered(body)):
            return body
        changed = {**body, "tools": self.tools_without(tables(body.get("tools")), hidden)}
        dropped = ["tools"] * (not changed["tools"])
        for key in self.tool_settings:
            if not changed["tools"] or any(map(hidden, _names_in(body.get(key)))):
                dropped.append(key)
        return {key: value for key, value in changed.items() if key not in dropped}

    def tools_without(self, tools: list[Json], hidden: Hidden) -> list[Json]:
        return [entry for entry in tools if not hidden(self.tool(entry).name)]

    def read(self, body: Json, reading: Reading) -> None:
        """Take in a whole response."""

    def read_event(self, event: Json, reading: Reading) -> None:
        """Take in one event of a stream."""

    def pieces(self, event: Json) -> Iterator[Piece]:
        return iter(())


def tables(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_in(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in tables(content) if block.get("text"))


def system_texts(messages: Any) -> list[str]:
    """The instructions that open a conversation."""
    texts = []
    for message in tables(messages):
        if message.get("role") not in ("system", "developer"):
            break
        texts.append(text_in(message.get("content")))
    return texts


def _names_in(setting: Any) -> Iterator[str]:
    if isinstance(setting, dict):
        for key, value in setting.items():
            if key == "name":
                yield value
            elif key == "allowedFunctionNames":
                yield from value
            else:
                yield from _names_in(value)
    for each in tables(setting):
        yield from _names_in(each)
