"""Ask a model for JSON that fits a schema: Anthropic's, or any behind an OpenAI-compatible API."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from attrs import define, frozen

from replaykit._errors import ReplaykitError, UsageError
from replaykit._instrument.active import Activation
from replaykit._instrument.providers.refusals import is_out_of_credit, is_throttling, retry_after
from replaykit._runs.model import ModelCall
from replaykit._store.project import JudgeSettings

T = TypeVar("T")
Schema = dict[str, Any]

DEFAULT_MODEL = "claude-sonnet-5-6"
_MOST_TOKENS = 8192
_TIMEOUT = 300
_PATIENCE = 60
"""The seconds that one question may spend waiting out a rate limit."""


class NoAnswer(ReplaykitError):
    def __init__(self, reason: str, raw: str = "") -> None:
        super().__init__(reason)
        self.raw = raw


@define
class Spent:
    tokens: int = 0
    cost: float | None = 0.0
    """None once a price is unknown."""


@frozen
class _Response:
    status: int
    headers: Mapping[str, str]
    text: str


@frozen
class _Completion:
    text: str
    flaw: str | None
    """Why it is not a whole answer."""
    input_tokens: int
    output_tokens: int


class Model(ABC):
    def __init__(self, name: str) -> None:
        self.name = name

    def ask(
        self, system: str, prompt: str, schema: Schema, read: Callable[[Any], T], spent: Spent
    ) -> T:
        """What *read* makes of the answer. One that it rejects with a UsageError is asked again."""
        for _ in range(2):
            completion = self._complete(system, prompt, schema)
            self._charge(completion, spent)
            try:
                if not (flaw := completion.flaw):
                    return read(json.loads(completion.text))
            except json.JSONDecodeError:
                flaw = "its reply is not JSON"
            except UsageError as error:
                flaw = str(error)
        raise NoAnswer(f"{flaw}. {self.name} replied {completion.text[:200]!r}", completion.text)

    def _complete(self, system: str, prompt: str, schema: Schema) -> _Completion:
        waited, pause = 0.0, 0.5
        while True:
            with Activation(None):  # These calls are no part of any run.
                response = self._post(system, prompt, schema)
            if response.status == 200:
                try:
                    return self._completion(json.loads(response.text))
                except (ValueError, LookupError, TypeError):
                    raise NoAnswer("the response is not a model's", response.text) from None
            wait = retry_after(response.headers, response.text) or pause
            is_passing = is_throttling(response.status, response.text) or response.status >= 500
            if not is_passing or is_out_of_credit(response.text) or waited + wait > _PATIENCE:
                raise NoAnswer(f"HTTP {response.status}: {response.text[:200]}", response.text)
            time.sleep(max(wait, 0))
            waited, pause = waited + max(wait, pause), pause * 2

    def _charge(self, completion: _Completion, spent: Spent) -> None:
        cost = ModelCall(self.name, completion.input_tokens, completion.output_tokens).cost
        spent.tokens += completion.input_tokens + completion.output_tokens
        spent.cost = None if cost is None or spent.cost is None else spent.cost + cost

    @abstractmethod
    def _post(self, system: str, prompt: str, schema: Schema) -> _Response: ...

    @abstractmethod
    def _completion(self, body: Any) -> _Completion: ...


def open_model(settings: JudgeSettings) -> Model:
    """Raises UsageError if a key is missing."""
    key = os.environ.get(settings.api_key_env or "")
    if settings.api_key_env and not key:
        raise UsageError(
            f"The judge needs its API key in {settings.api_key_env}, which is not set."
        )
    if settings.provider == "anthropic":
        return _Anthropic(settings.model or DEFAULT_MODEL, settings.base_url, key)
    if not settings.model:
        raise UsageError(
            'A judge with provider = "openai" needs a model in [tool.replaykit.judge].'
        )
    # OpenAI's key goes to OpenAI only.
    if not settings.base_url and not (key := key or os.environ.get("OPENAI_API_KEY")):
        raise UsageError("The judge needs an API key in OPENAI_API_KEY, which is not set.")
    return _OpenAICompatible(settings.model, settings.base_url or "https://api.openai.com/v1", key)


def object_schema(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


class _Anthropic(Model):
    def __init__(self, name: str, base_url: str | None, key: str | None) -> None:
        import anthropic

        super().__init__(name)
        self._client = client = anthropic.Anthropic(
            base_url=base_url, api_key=key, max_retries=0, timeout=_TIMEOUT
        )
        if not (client.api_key or client.auth_token or client.credentials):
            raise UsageError(
                "The judge needs an API key in ANTHROPIC_API_KEY, which is not set. "
                "To use another judge, see [tool.replaykit.judge]."
            )

    def _post(self, system: str, prompt: str, schema: Schema) -> _Response:
        import anthropic

        try:
            response = self._client.messages.with_raw_response.create(
                model=self.name,
                max_tokens=_MOST_TOKENS,
                system=system,
                messages=[{"role": "user", "content": prompt}],
                output_config={"format": {"type": "json_schema", "schema": schema}},
            ).http_response
        except anthropic.APIStatusError as error:
            response = error.response
        except anthropic.APIError as error:
            raise NoAnswer(f"{self._client.base_url} cannot be reached: {error}") from error
        return _Response(response.status_code, response.headers, response.text)

    def _completion(self, body: Any) -> _Completion:
        text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
        flaw = (
            None if body["stop_reason"] == "end_turn" else f"it stopped with {body['stop_reason']}"
        )
        return _Completion(
            text, flaw, body["usage"]["input_tokens"], body["usage"]["output_tokens"]
        )


class _OpenAICompatible(Model):
    def __init__(self, name: str, base_url: str, key: str | None) -> None:
        super().__init__(name)
        self._url = f"{base_url.rstrip('/')}/chat/completions"
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def _post(self, system: str, prompt: str, schema: Schema) -> _Response:
        import httpx

        body = {
            "model": self.name,
            "messages": [
                {"role": "system", "content": system},
                {"role": "user", "content": prompt},
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            },
        }
        try:
            response = httpx.post(self._url, json=body, headers=self._headers, timeout=_TIMEOUT)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise NoAnswer(f"{self._url} cannot be reached: {error}") from error
        return _Response(response.status_code, response.headers, response.text)

    def _completion(self, body: Any) -> _Completion:
        choice, usage = body["choices"][0], body.get("usage") or {}
        refusal = choice["message"].get("refusal")
        stop = "refusal" if refusal else choice.get("finish_reason") or "stop"
        return _Completion(
            refusal or choice["message"].get("content") or "",
            None if stop == "stop" else f"it stopped with {stop}",
            usage.get("prompt_tokens") or 0,
            usage.get("completion_tokens") or 0,
        )
