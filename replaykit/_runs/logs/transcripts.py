"""Read the messages that OpenAI's Chat and Responses APIs and Anthropic's Messages API use."""

from collections.abc import Iterable, Mapping
from typing import Any

from replaykit._errors import UsageError, suggestion
from replaykit._runs.logs.conversation import Conversation
from replaykit._runs.logs.offers import offered_tools
from replaykit._runs.replies import content_text, role_of
from replaykit._runs.traffic import ModelCall
from replaykit._runs.values.encode import encode
from replaykit._runs.values.tree import plain

Message = dict[str, Any]
_CONTENT = (str, list, type(None))
_ROLES = ("user", "assistant", "tool", "function", "system", "developer")


def read_conversation(messages: Iterable[Any] | Mapping[str, Any]) -> Conversation:
    listed = _logged_messages(messages) if isinstance(messages, Mapping) else messages
    if isinstance(listed, str | bytes | Mapping) or not isinstance(listed, Iterable):
        raise UsageError("A transcript is a list of messages, or an object with a `messages` list.")
    reader = _Reader()
    if isinstance(messages, Mapping):
        for key in ("system", "instructions"):
            reader.log.instruct(content_text(plain(encode(messages.get(key)))))
        for key in ("tools", "functions"):
            reader.log.offer(offered_tools(plain(encode(messages.get(key)))))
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
    return reader.log


def _logged_messages(logged: Mapping[str, Any]) -> Any:
    if "messages" in logged:
        return logged["messages"]
    # The Responses API keeps what was sent apart from what came back.
    sent, received = logged.get("input"), logged.get("output") or []
    sent = [{"role": "user", "content": sent}] if isinstance(sent, str) else sent
    return [*sent, *received] if isinstance(sent, list) and isinstance(received, list) else None


class _Reader:
    def __init__(self) -> None:
        self.log = Conversation()

    def read(self, message: Message) -> None:
        role, kind = role_of(message), message.get("type")
        if role in ("user", "assistant") and not isinstance(message.get("content"), _CONTENT):
            raise UsageError("has content that is neither text nor a list of blocks.")
        if kind == "function_call":
            self.log.call(message.get("call_id"), message["name"], message["arguments"])
        elif kind == "custom_tool_call":
            self.log.call(message.get("call_id"), message["name"], {"input": message["input"]})
        elif kind in ("function_call_output", "custom_tool_call_output"):
            self._result(message.get("call_id"), message["output"], False)
        elif role == "user":
            self._user(message["content"])
        elif role == "assistant":
            self._assistant(message)
        elif role in ("tool", "function"):
            self._result(message.get("tool_call_id"), message["content"], message.get("is_error"))
        elif role in ("system", "developer"):
            self.log.instruct(content_text(message.get("content")))
        elif role is None and kind is None:
            raise KeyError("role")
        elif role is not None and role not in _ROLES:
            raise UsageError(f"has the unknown role {role!r}. {suggestion(role, _ROLES)}")

    def _user(self, content: Any) -> None:
        results = _blocks(content, "tool_result")
        for block in results:
            self._result(block["tool_use_id"], block.get("content"), block.get("is_error"))
        if not results:
            self.log.hear(content_text(content))

    def _assistant(self, message: Message) -> None:
        for block in _blocks(message.get("content"), "tool_use"):
            self.log.call(block.get("id"), block["name"], block["input"])
        for call in message.get("tool_calls") or ():
            if custom := call.get("custom"):
                self.log.call(call.get("id"), custom["name"], {"input": custom["input"]})
            else:
                self.log.call(
                    call.get("id"), call["function"]["name"], call["function"]["arguments"]
                )
        if legacy := message.get("function_call"):
            self.log.call(None, legacy["name"], legacy["arguments"])
        self.log.say(content_text(message.get("content")) or message.get("refusal") or "")
        if usage := message.get("usage"):
            sent = usage.get("input_tokens") or usage.get("prompt_tokens") or 0
            received = usage.get("output_tokens") or usage.get("completion_tokens") or 0
            self.log.count(ModelCall(message.get("model"), sent, received))

    def _result(self, call_id: str | None, content: Any, is_error: bool | None) -> None:
        if content and _blocks(content, "text") == content:
            content = content_text(content)
        self.log.answer(call_id, content, is_error is True)


def _blocks(content: Any, kind: str) -> list[Message]:
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]
