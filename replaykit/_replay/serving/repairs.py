"""Mend a request that the provider rejects because of something that the replay itself did.

There are two such things. A trial hands the agent the golden's history, whose thinking blocks are
bound to the prompt and the model of that day. And `--model` swaps in a model that may write fewer
tokens than the agent's framework asks of its own. Nothing is changed until the provider objects.
From then on the trial's requests are mended as they are sent, and the run keeps the agent's own.
"""

import re
from functools import cached_property
from typing import Any

from attrs import evolve

from replaykit._instrument.providers.api import tables
from replaykit._instrument.providers.request import ModelRequest
from replaykit._reports.scenario import Scenario
from replaykit._runs.traffic import Json
from replaykit._runs.values.tree import nodes

_ABOUT_THINKING = re.compile(r"thinking|signature", re.IGNORECASE)
_ABOUT_LIMIT = re.compile(r"max\w*[ _]?(\w+ )?tokens", re.IGNORECASE)
_LIMIT_KEYS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
)
_SETTINGS_KEYS = ("generationConfig", "generation_config", "inferenceConfig")
_LEAST_LIMIT = 1000


class Repairs:
    """*swapped_in* is the model that the trial tries in place of the agent's, if any."""

    def __init__(self, scenario: Scenario, swapped_in: str | None) -> None:
        self._scenario = scenario
        self._swapped_in = swapped_in
        self._drops_old_thinking = False
        self._most_tokens: int | None = None

    def learn(self, rejection: str, request: ModelRequest) -> None:
        """Take note of why a request got a 400."""
        if _ABOUT_THINKING.search(rejection):
            self._drops_old_thinking = True
        if self._is_swapped(request) and _ABOUT_LIMIT.search(rejection):
            asked = max(_limits(request.body), default=0)
            # The message names the limit, in words that differ from provider to provider.
            numbers = [int(digits) for digits in re.findall(r"\b\d{1,9}\b", rejection)]
            if lower := [number for number in numbers if _LEAST_LIMIT <= number < asked]:
                self._most_tokens = max(lower)
                if f"{self._most_tokens} (exclusive)" in rejection:
                    self._most_tokens -= 1

    def applied(self, request: ModelRequest) -> ModelRequest:
        """The same object, if there is nothing to mend."""
        body = request.body
        if self._drops_old_thinking and isinstance(body.get("messages"), list):
            body = {**body, "messages": list(map(self._without_old_thinking, body["messages"]))}
        if self._most_tokens and self._is_swapped(request):
            body = _limited(body, self._most_tokens)
        return request if body == request.body else evolve(request, body=body)

    def _is_swapped(self, request: ModelRequest) -> bool:
        return self._swapped_in is not None and request.model == self._swapped_in

    def _without_old_thinking(self, message: Any) -> Any:
        """The trial's own blocks stay: if the provider rejects those, the agent is at fault."""
        if not isinstance(message, dict) or not tables(message.get("content")):
            return message
        blocks = [b for b in message["content"] if _signature(b) not in self._recorded_texts]
        return {**message, "content": blocks} if blocks else message

    @cached_property
    def _recorded_texts(self) -> set[str]:
        texts = set()
        for turn in self._scenario.basis.turns:
            responses = [exchange.response for exchange in turn.exchanges]
            for _, node in nodes([turn.arguments, responses]):
                if isinstance(node, str) and node:
                    texts.add(node)
        return texts


def _signature(block: Any) -> str | None:
    """What binds a block of thinking to its conversation, in Messages and in Converse."""
    match block:
        case {"type": "thinking", "signature": str(signature)}:
            return signature
        case {"type": "redacted_thinking", "data": str(signature)}:
            return signature
        case {"reasoningContent": {"reasoningText": {"signature": str(signature)}}}:
            return signature
    return None


def _limits(body: Json) -> list[int]:
    places = [body, *tables([body.get(key) for key in _SETTINGS_KEYS])]
    values = [place.get(key) for place in places for key in _LIMIT_KEYS]
    return [value for value in values if isinstance(value, int)]


def _limited(settings: Json, most: int) -> Json:
    changed = dict(settings)
    for key, value in settings.items():
        if key in _LIMIT_KEYS and isinstance(value, int):
            changed[key] = min(value, most)
        elif key in _SETTINGS_KEYS and isinstance(value, dict):
            changed[key] = _limited(value, most)
    return changed
