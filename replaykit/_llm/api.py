"""What we need to know about a model API, and what its responses are read into.

An `Api` is the one place that knows a provider's format. It answers questions about a request's
body: its instructions, its tools, and how it would read without some of them. It reads a response,
whole or event by event, into a `Reading`, which is the same for every API. It writes the questions
that we ask a model ourselves. Imported logs are read with the same methods. An `Api` keeps no
state, and must put up with a body of any shape.
"""

import email.utils
import json
import os
import re
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import dropwhile, takewhile
from typing import Any, ClassVar

from attrs import define, field, frozen

from replaykit._llm.content import Call, Part, decoded, first, tables
from replaykit._run.streams import Piece
from replaykit._run.traffic import Json, ModelCall, OfferedTool, ToolRequest
from replaykit._run.tree import text_of

Hidden = Callable[[str], bool]
Paths = tuple[re.Pattern[str], ...]
STAND_IN_KEY = "offline"
"""What an offline replay puts into a variable for an API key that is missing."""
SCRIPTED_HEADER = "x-replaykit-scripted"
"""Marks the responses of a `ScriptedModel`, which must never be taken for a real judge."""
_MOST_TOKENS = 10**12


def _text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _count(value: Any) -> int:
    """Return a plausible number of tokens as it is, and anything else as 0."""
    return int(value) if isinstance(value, int | float) and 0 < value < _MOST_TOKENS else 0


def _joined(pieces: list[Any]) -> str:
    return "".join([piece for piece in pieces if isinstance(piece, str)])


@define
class Asked:
    """A request for a tool, whose arguments may still be arriving."""

    name: str = field(default="", converter=str)
    args: Any = None
    json_pieces: list[str] = field(factory=list)

    def request(self) -> ToolRequest:
        """Return the request as it stands so far. Arguments that are not JSON stay text."""
        if not (text := _joined(self.json_pieces)):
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
    refusal: str = ""
    """Why the model declined to answer, if the provider says."""
    has_begun: bool = False
    """Whether a stream has gone beyond announcing itself."""
    has_ended: bool = False
    """Whether a stream has sent what comes last, although it may not have said why it stopped."""

    def add(self, key: Hashable, parts: list[Part] | None) -> None:
        """Take in the text and calls of one block. A stream continues a call under its *key*."""
        for part in parts or ():
            if isinstance(part, str):
                self.text.append(part)
            elif isinstance(part, Call) and isinstance(part.given, str):
                self.asked[key] = Asked(part.name, json_pieces=[part.given])
            elif isinstance(part, Call):
                self.asked[key] = Asked(part.name, part.given)

    def call(self, requested_model: str | None) -> ModelCall:
        """Return what has been read, as a run keeps it."""
        return ModelCall(
            self.model or requested_model,
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            cache_write_1h_tokens=self.cache_write_1h_tokens,
            requested_model=requested_model,
            stop_reason=self.stop_reason,
            text=_joined(self.text),
            tool_requests=tuple(asked.request() for asked in list(self.asked.values())),
        )


@frozen
class Image:
    """An image that follows a prompt, in which its label stands for it."""

    label: str
    media_type: str
    base64: str

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@frozen
class Question:
    """A question of our own to a model, whose answer is to be JSON that fits a schema."""

    model: str
    system: str
    prompt: str
    schema: Json
    images: tuple[Image, ...] = ()
    needs_room: bool = False
    """Whether the last answer was cut short. Thinking counts against the limit on tokens."""

    def blocks(
        self, text_block: Callable[[str], Json], image_block: Callable[[Image], Json]
    ) -> list[Json]:
        """Return the prompt, and then each image after its label, as an API's blocks."""
        blocks = [text_block(self.prompt)]
        for image in self.images:
            blocks += [text_block(image.label), image_block(image)]
        return blocks

    def content(self, image_block: Callable[[Image], Json], text_type: str = "text") -> Any:
        """Return those blocks for an API that gives each a type, or the bare prompt if it can."""
        if not self.images:
            return self.prompt
        return self.blocks(lambda text: {"type": text_type, "text": text}, image_block)


@frozen(repr=False)
class Address:
    """Where a request to a model goes, with its credentials. It is never stored or shown."""

    url: str
    headers: dict[str, str] = field(factory=dict)
    signer: Any = None
    """botocore's signer, if each request must be signed for AWS."""
    model: str | None = None
    """The model that the agent asked for there, before a trial put in another."""
    settings: Json = field(factory=dict)
    """The API's `kept_settings`, as the agent sent them."""


class Api:
    """A model API's format. This base serves for endpoints that generate nothing."""

    name: ClassVar[str] = ""
    provider: ClassVar[str] = ""
    """Whose API it is, as OpenTelemetry's `gen_ai.provider.name` spells that."""
    paths: ClassVar[Paths] = ()
    """A group `model` names the model in place of the body."""
    poll: ClassVar[re.Pattern[str] | None] = None
    """The path at which a response that is made in the background is fetched."""
    conversation: ClassVar[str] = "messages"
    """The key of the conversation in a request."""
    tool_settings: ClassVar[tuple[str, ...]] = ("tool_choice", "parallel_tool_calls")
    kept_settings: ClassVar[tuple[str, ...]] = ()
    """The keys of the agent's request that a question of ours to the same model must repeat."""

    def fits(self, body: Json) -> bool:
        """Check that a body has what this API requires, whatever other keys it has.

        Other services have paths like a model's, and a request to one of them may be a write.
        """
        return self.conversation in body and "model" in body

    def instructions(self, body: Json) -> str:
        """Return a request's system prompt."""
        return ""

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        """Yield the tools that a request offers to the model."""
        return map(self.tool, tables(body.get("tools")))

    def has_stored_tools(self, body: Json) -> bool:
        """Check whether the model may know of tools that the request does not list."""
        return False

    def continues(self, body: Json) -> str | None:
        """Return the id of an earlier response whose tools the server keeps for this request."""
        return None

    def tool(self, entry: Json) -> OfferedTool:
        """Return the tool that one entry in a request's list of tools describes."""
        return function_tool(entry)

    def without(self, body: Json, hidden: Hidden) -> Json:
        """Return the body without the hidden tools: the same object, if it offers none of them."""
        if not any(hidden(tool.name) for tool in self.offered(body)):
            return body
        changed = {**body, "tools": self.tools_without(tables(body.get("tools")), hidden)}
        for key in self.tool_settings:
            if not changed["tools"] or any(map(hidden, names_in(body.get(key)))):
                changed.pop(key, None)
        if not changed["tools"]:
            del changed["tools"]
        return changed

    def tools_without(self, tools: list[Json], hidden: Hidden) -> list[Json]:
        """Return a request's list of tools without the hidden ones."""
        return [entry for entry in tools if not hidden(self.tool(entry).name)]

    def read_headers(self, headers: Mapping[str, str], reading: Reading) -> None:
        """Take in what a response says outside its body."""

    def read(self, body: Json, reading: Reading) -> None:
        """Take in a whole response."""

    def read_event(self, event: Json, reading: Reading) -> None:
        """Take in one event of a stream. By default it has the shape of a whole response."""
        reading.has_begun |= "error" not in event
        self.read(event, reading)

    def read_usage(self, usage: Json, reading: Reading) -> None:
        """Take in a response's counts of tokens."""

    def read_block(self, block: Json) -> list[Part] | None:
        """Return what one block of a message says, or None if this API has no such block."""
        return None

    def pieces(self, event: Json) -> Iterator[Piece]:
        """Yield the places at which an event may hold a piece of a longer text."""
        return iter(())

    def question_route(self, path: str) -> tuple["Api", str]:
        """Return the API and the path for a question of ours, given a path that the agent used."""
        return self, path.removesuffix("-with-response-stream")

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        """Return the bodies that ask a question, strictest first. Not every server takes each."""
        raise NotImplementedError

    def usual_address(self, model: str) -> Address | None:
        """Return the address that the provider's usual variables give, or None if unset."""
        return None


def variable(*names: str) -> str | None:
    """Return the first of these environment variables that is set to a real value."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next((value for value in values if value and value != STAND_IN_KEY), None)


def function_tool(definition: Json, hosted: bool = False) -> OfferedTool:
    """Return the tool that has this name, description and schema. APIs differ only in the keys."""
    schema = decoded(first(definition, "parameters", "input_schema", "parameters_json_schema"))
    description = str(definition.get("description") or "")
    return OfferedTool(str(definition.get("name")), description, schema, hosted)


def text_in(content: Any) -> str:
    """Return the text of a message's content, which may be a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in tables(content) if block.get("text"))


def system_texts(messages: Any) -> list[str]:
    """Return the texts of the system messages that open a conversation."""
    return [text_in(each.get("content")) for each in takewhile(_is_system, tables(messages))]


def later_system_texts(messages: Any) -> list[str]:
    """Return the texts of the other system messages, such as a reminder at the end."""
    later = dropwhile(_is_system, tables(messages))
    return [text_in(each.get("content")) for each in later if _is_system(each)]


def _is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def names_in(setting: Any) -> Iterator[str]:
    """Yield the tools that a setting such as `tool_choice` names."""
    if isinstance(setting, dict):
        for key, value in setting.items():
            if key == "name":
                yield value
            elif key == "allowedFunctionNames":
                yield from value
            else:
                yield from names_in(value)
    for each in tables(setting):
        yield from names_in(each)


# Why a provider did not answer, and whether waiting will help.
#
# Providers agree on little here. An overload may be a 429, a 529, a 503 or an error inside a 200,
# and an empty account a 400, a 402 or a 429. So each function looks at the status and at the words.

_OVERLOAD = re.compile(
    r"[Oo]verloaded|rate_limit|RESOURCE_EXHAUSTED|UNAVAILABLE|\"code\": ?\"?429|slow_down"
    r"|throttlingException|serviceUnavailableException|server busy"
)
_NO_CREDIT = re.compile(
    r"insufficient[ _](quota|balance|credits|funds)|billing_(hard|not|error)|spend(ing)?[ _]limit"
    r"|usage limits|credit balance|budget has been exceeded|service ?quota",
    re.IGNORECASE,
)
_DAILY_LIMIT = re.compile(r"per[ -]?day|daily (limit|quota)", re.IGNORECASE)
_TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"API_KEY_INVALID|api[ _-]key (not valid|expired)|(invalid|incorrect)[ _]api[ _-]key"
    r"|organization has been disabled|location is not supported",
    re.IGNORECASE,
)
_BAD_REQUEST = re.compile(
    r"invalid_request|invalid_prompt|context_length|INVALID_ARGUMENT|validationException"
    r"|\"code\": ?\"?400"
)
# The key, the account, the provider's proxy, its patience, its model and its load.
_NOT_THE_REQUEST = (401, 402, 403, 407, 408, 424, 429, 498, 499)


def is_throttling(status: int, error: Any) -> bool:
    """Check whether an error says that the provider has more requests than it will take."""
    if status in (429, 529):
        return True
    # Any other 4xx is about the request, and may quote a tool called get_rate_limit.
    return not 400 <= status < 500 and _says(_OVERLOAD, error)


def why_hopeless(headers: Mapping[str, str], error: Any) -> str | None:
    """Return why a refusal will still stand after any wait that a test can afford, or None."""
    if _says(_NO_CREDIT, error):
        return "the account's quota or spending limit is used up"
    if _says(_TOO_LARGE, error):
        return "one request is larger than the account's rate limit"
    if _says(_DAILY_LIMIT, error):
        return "the account's quota for the day is used up"
    if headers.get("x-should-retry") == "false":
        return "the provider says not to retry"
    return None


def is_providers_fault(status: int, error: Any) -> bool:
    """Check whether a healthy provider, with a good key and account, would have answered."""
    if status >= 500 or status in _NOT_THE_REQUEST:
        return True
    if status >= 400:
        return _says(_NO_CREDIT, error) or _says(_BAD_KEY, error)
    return bool(error) and not _says(_BAD_REQUEST, error)


def retry_after(headers: Mapping[str, str], error: Any) -> float | None:
    """Return the seconds that a provider asks us to wait, if it says."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    match = re.search(r'"retryDelay": "(\d+(\.\d+)?)s"', text_of(error))
    return float(match[1]) if match else None


def _says(pattern: re.Pattern[str], error: Any) -> bool:
    return bool(error and pattern.search(text_of(error)))
