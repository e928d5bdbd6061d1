"""Read the messages that OpenAI's Chat and Responses APIs and Anthropic's Messages API use."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from attrs import define, evolve, field

from replaykit._errors import ToolError, UsageError, suggestion
from replaykit._runs.model import ModelCall, ToolCall, Turn
from replaykit._runs.replies import content_text, role_of
from replaykit._runs.values.encode import encode
from replaykit._runs.values.tree import plain

Message = dict[str, Any]
_CONTENT = (str, list, type(None))
_ROLES = ("user", "assistant", "tool", "function", "system", "developer")


def read_turns(messages: Iterable[Any] | Mapping[str, Any]) -> tuple[Turn, ...]:
    listed = _logged_messages(messages) if isinstance(messages, Mapping) else messages
    if isinstance(listed, str | bytes | Mapping) or not isinstance(listed, Iterable):
        raise UsageError("A transcript is a list of messages, or an object with a `messages` list.")
    reader = _Reader()
    for number, message in enumerate(listed, 1):
        try:
            reader.read(plain(encode(message)))
        except KeyError as error:
            raise UsageError(f"Message {number} of the transcript lacks {error}.") from error
        except (AttributeError, TypeError) as error:
            raise UsageError(
                f"Message {number} of the transcript is not an OpenAI or Anthropic message."
            ) from error
        except UsageError as error:
            raise UsageError(f"Message {number} of the transcript {error}") from None
    return tuple(turn.finish() for turn in reader.turns)


def _logged_messages(logged: Mapping[str, Any]) -> Any:
    if "messages" in logged:
        return logged["messages"]
    # The Responses API keeps what was sent apart from what came back.
    sent, received = logged.get("input"), logged.get("output") or []
    sent = [{"role": "user", "content": sent}] if isinstance(sent, str) else sent
    return [*sent, *received] if isinstance(sent, list) and isinstance(received, list) else None


@define
class _OpenTurn:
    message: str | None
    reply: str | None = None
    calls: list[ToolCall] = field(factory=list)
    model_calls: list[ModelCall] = field(factory=list)

    def finish(self) -> Turn:
        return Turn(
            message=self.message,
            reply=self.reply,
            tool_calls=tuple(self.calls),
            model_calls=tuple(self.model_calls),
            partial=not all(call.finished for call in self.calls),
        )


class _Reader:
    def __init__(self) -> None:
        self.turns: list[_OpenTurn] = []
        self._unanswered: list[tuple[str | None, _OpenTurn, int]] = []

    def read(self, message: Message) -> None:
        role, kind = role_of(message), message.get("type")
        if role in ("user", "assistant") and not isinstance(message.get("content"), _CONTENT):
            raise UsageError("has content that is neither text nor a list of blocks.")
        if kind == "function_call":
            self._call(message.get("call_id"), message["name"], message["arguments"])
        elif kind == "custom_tool_call":
            self._call(message.get("call_id"), message["name"], {"input": message["input"]})
        elif kind in ("function_call_output", "custom_tool_call_output"):
            self._result(message.get("call_id"), message["output"], False)
        elif role == "user":
            self._user(message["content"])
        elif role == "assistant":
            self._assistant(message)
        elif role in ("tool", "function"):
            self._result(message.get("tool_call_id"), message["content"], message.get("is_error"))
        elif role is None and kind is None:
            raise KeyError("role")
        elif role is not None and role not in _ROLES:
            raise UsageError(f"has the unknown role {role!r}. {suggestion(role, _ROLES)}")

    def _user(self, content: Any) -> None:
        results = _blocks(content, "tool_result")
        for block in results:
            self._result(block["tool_use_id"], block.get("content"), block.get("is_error"))
        if results:
            return
        text = content_text(content)
        last = self.turns[-1] if self.turns else None
        if last and last.message and last.reply is None and not last.calls:
            last.message += f"\n\n{text}"  # The model saw both before it answered.
        else:
            self.turns.append(_OpenTurn(text))

    def _assistant(self, message: Message) -> None:
        for block in _blocks(message.get("content"), "tool_use"):
            self._call(block.get("id"), block["name"], block["input"])
        for call in message.get("tool_calls") or ():
            if custom := call.get("custom"):
                self._call(call.get("id"), custom["name"], {"input": custom["input"]})
            else:
                self._call(call.get("id"), call["function"]["name"], call["function"]["arguments"])
        if legacy := message.get("function_call"):
            self._call(None, legacy["name"], legacy["arguments"])
        if not self.turns:
            return  # A greeting: nobody has asked anything yet.
        turn = self.turns[-1]
        turn.reply = content_text(message.get("content")) or message.get("refusal") or turn.reply
        if usage := message.get("usage"):
            sent = usage.get("input_tokens") or usage.get("prompt_tokens") or 0
            received = usage.get("output_tokens") or usage.get("completion_tokens") or 0
            turn.model_calls.append(ModelCall(message.get("model"), sent, received))

    def _call(self, call_id: str | None, name: str, arguments: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(name)
        if not self.turns:
            self.turns.append(_OpenTurn(None))
        turn = self.turns[-1]
        last = turn.calls[-1] if turn.calls else None
        batch = last.batch + last.finished if last else 1
        self._unanswered.append((call_id, turn, len(turn.calls)))
        turn.calls.append(
            ToolCall(
                name,
                _arguments(arguments),
                delivery="transcript",
                finished=False,
                turn=len(self.turns),
                batch=batch,
            )
        )

    def _result(self, call_id: str | None, content: Any, is_error: bool | None) -> None:
        # Some providers send no ids. Their results come in the order of the calls.
        waiting = [each for each in self._unanswered if not call_id or each[0] == call_id]
        if not waiting:
            raise UsageError(f"is the result of {call_id or 'a call'}, which nobody made.")
        _, turn, index = waiting[0]
        self._unanswered = [each for each in self._unanswered if each is not waiting[0]]
        if content and _blocks(content, "text") == content:
            content = content_text(content)
        call = evolve(turn.calls[index], finished=True)
        turn.calls[index] = (
            evolve(call, raised=encode(ToolError(content)))
            if is_error is True
            else evolve(call, outcome=encode(content))
        )


def _blocks(content: Any, kind: str) -> list[Message]:
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def _arguments(arguments: Any) -> dict[str, Any]:
    """Models do send broken JSON. It is kept as the text that it was."""
    try:
        parsed = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        parsed = arguments
    named = parsed if isinstance(parsed, dict) else {"arguments": parsed}
    return {name: encode(value) for name, value in named.items()}
