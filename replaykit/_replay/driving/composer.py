"""Turn a user's text into an agent's arguments, and keep the history that it expects back.

A chat, a written scenario and an imported log have only texts. The agent's declaration says where
a text goes, and whether it takes a history or a thread id. If the agent keeps the history itself,
in the list that it was given or in one that it returns, that list goes into the next turn.
"""

import re
import typing
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from replaykit._errors import UsageError
from replaykit._instrument.specs import AgentSpec
from replaykit._runs.replies import is_transcript, members
from replaykit._runs.values.convert import convert
from replaykit._runs.values.kinds import kind_of
from replaykit._runs.values.paths import MISSING, assign, lookup


class Composer:
    def __init__(self, spec: AgentSpec) -> None:
        self._spec = spec
        self._thread = str(uuid.uuid4())
        self._history: list[Any] = []
        self._sent = 0
        """How long the history was when it was last handed to the agent."""
        self._message_list = _message_list(spec)

    def inputs(self, text: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments for a turn. Those *given* are JSON data or files."""
        spec, data = self._spec, dict(given)
        if text is not None and callable(spec.message):
            made = spec.message(text)
            data |= made if self._are_arguments(made) else {self._first_parameter(): made}
        elif text is not None and self._message_list:
            self._history.append({"role": "user", "content": text})
        elif text is not None:
            if spec.message_path is None:
                raise UsageError(
                    f"It is not clear which parameter of {spec.name} takes the user's text. "
                    'Say so with @replaykit.agent(message="request.text").'
                )
            _put(data, spec.message_path, text)
        if (path := self._history_path) and lookup(data, path) is MISSING:
            _put(data, path, self._history)
        if spec.thread and lookup(data, spec.thread) is MISSING:
            is_int = spec.signature.hint(spec.thread) is int and "." not in spec.thread
            _put(data, spec.thread, uuid.UUID(self._thread).int % 2**31 if is_int else self._thread)
        self._sent = len(self._history)
        return {name: self._typed(name, value) for name, value in data.items()}

    def start_from(self, inputs: dict[str, Any]) -> None:
        """Take the history from the arguments of a recorded turn, before the agent gets them."""
        if (path := self._history_path) and isinstance(held := lookup(inputs, path), list):
            self._history, self._sent = held, len(held)

    def add_history(self, text: str | None, inputs: dict[str, Any]) -> None:
        """Put the history into arguments that were made in another way."""
        if path := self._history_path:
            if self._message_list:
                self._history.append({"role": "user", "content": text})
            assign(inputs, path, self._history)
            self._sent = len(self._history)

    def heard(self, text: str | None, inputs: dict[str, Any], result: Any, reply: Any) -> None:
        """Take the history from the agent if it keeps one. Otherwise add the exchange to it."""
        if self._history_path is None:
            return
        held = [result, *members(result).values(), lookup(inputs, self._history_path)]
        longer = [each for each in held if isinstance(each, list) and len(each) > self._sent]
        if own := [each for each in longer if is_transcript(each) or each is held[-1]]:
            self._history = own[0]
            return
        if not self._message_list:
            self._history.append({"role": "user", "content": text})
        self._history.append({"role": "assistant", "content": reply})

    @property
    def _history_path(self) -> str | None:
        return self._message_list or self._spec.history

    def _are_arguments(self, made: Any) -> bool:
        return isinstance(made, Mapping) and all(map(self._spec.signature.accepts, made))

    def _first_parameter(self) -> str:
        return next(name for name in self._spec.signature.named if name not in self._spec.provide)

    def _typed(self, name: str, value: Any) -> Any:
        hint = self._spec.signature.hint(name) if name in self._spec.signature.named else Any
        if value is self._history and not any(map(_is_record, typing.get_args(hint))):
            return value
        if hint is Any or type(value) not in (dict, list, str, int, float, bool):
            return value
        try:
            return convert(value, hint)
        except UsageError as error:
            raise UsageError(
                f"The input does not fit {name} of {self._spec.name}: {error}"
            ) from None


def _message_list(spec: AgentSpec) -> str | None:
    """The path of the list of messages that the text belongs in, if there is one."""
    path = spec.message_path or ""
    if indexed := re.match(r"(.+?)\.-?\d+(\.|$)", path):
        return indexed[1]
    hint = spec.signature.hint(path) if path in spec.signature.named else None
    if path == spec.history or (typing.get_origin(hint) or hint) in (list, Sequence):
        return path
    return None


def _is_record(hint: Any) -> bool:
    return isinstance(hint, type) and kind_of(hint) in ("model", "object")


def _put(data: dict[str, Any], path: str, value: Any) -> None:
    key, _, rest = path.partition(".")
    if not rest:
        data[key] = value
    elif isinstance(inner := data.get(key, {}), dict):
        data[key] = dict(inner)
        _put(data[key], rest, value)
