"""How a question reaches the judge's model: Anthropic's API, or an OpenAI-compatible one.

An endpoint writes one request and sends it once. Reading the answer and trying again are the same
for both, and are in `models`.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from attrs import frozen

from replaykit._errors import UsageError
from replaykit._instrument.providers.anthropic import Messages
from replaykit._instrument.providers.api import Api
from replaykit._instrument.providers.openai_chat import ChatCompletions
from replaykit._judge.images import Image
from replaykit._runs.traffic import Json
from replaykit._store.project import JudgeSettings

DEFAULT_MODEL = "claude-sonnet-5-6"
_TIMEOUT = 300
_USUAL_TOKENS, _MOST_TOKENS = 8192, 32_000


@frozen
class Question:
    system: str
    prompt: str
    schema: Json
    images: tuple[Image, ...] = ()
    needs_room: bool = False
    """Whether the last answer was cut short. Thinking counts against the limit on tokens."""


@frozen
class Response:
    status: int
    headers: Mapping[str, str]
    text: str


class Endpoint(ABC):
    api: Api
    """What reads its responses."""

    def __init__(self, model: str) -> None:
        self.model = model

    @abstractmethod
    def formats(self, schema: Json) -> list[Json]:
        """The settings that ask for JSON, strictest first. Not every server takes each."""

    @abstractmethod
    def post(self, question: Question, json_format: Json) -> Response:
        """Raises ConnectionError or TimeoutError."""


def open_endpoint(settings: JudgeSettings) -> Endpoint:
    """Raises UsageError if a key or a model is missing."""
    key = os.environ.get(settings.api_key_env or "", "").strip() or None
    if settings.api_key_env and not key:
        raise UsageError(
            f"The judge needs its API key in {settings.api_key_env}, which is not set."
        )
    if settings.base_url:
        _require_http(settings.base_url, "base_url in [tool.replaykit.judge]")
    if settings.provider == "anthropic":  # Its SDK reads ANTHROPIC_BASE_URL itself.
        return _Anthropic(settings.model or DEFAULT_MODEL, settings.base_url, key)
    if not settings.model:
        raise UsageError(
            'A judge with provider = "openai" needs a model in [tool.replaykit.judge].'
        )
    if settings.base_url:  # OPENAI_API_KEY was not issued for this endpoint.
        return _OpenAICompatible(settings.model, settings.base_url, key)
    key = key or os.environ.get("OPENAI_API_KEY")
    if not key:
        raise UsageError("The judge needs an API key in OPENAI_API_KEY, which is not set.")
    # As in OpenAI's SDK. Where this variable is set, the key is a gateway's and not OpenAI's.
    base_url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1").strip()
    _require_http(base_url, "OPENAI_BASE_URL")
    return _OpenAICompatible(settings.model, base_url, key)


def _require_http(url: str, setting: str) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise UsageError(f"{setting} must start with https:// or http://, not {url!r}.")


class _Anthropic(Endpoint):
    api = Messages()

    def __init__(self, model: str, base_url: str | None, key: str | None) -> None:
        import anthropic

        super().__init__(model)
        if base_url:  # The SDK adds the version itself.
            base_url = base_url.rstrip("/").removesuffix("/v1")
        client = anthropic.Anthropic(
            base_url=base_url, api_key=key, max_retries=0, timeout=_TIMEOUT
        )
        if not (client.api_key or client.auth_token or getattr(client, "credentials", None)):
            raise UsageError(
                "The judge needs an API key in ANTHROPIC_API_KEY, which is not set. "
                'For OpenAI or a compatible server, set provider = "openai" and a model under '
                "[tool.replaykit.judge] in pyproject.toml."
            )
        self._client = client

    def formats(self, schema: Json) -> list[Json]:
        return [{"output_config": {"format": {"type": "json_schema", "schema": schema}}}, {}]

    def post(self, question: Question, json_format: Json) -> Response:
        import anthropic

        try:
            response = self._client.messages.with_raw_response.create(
                model=self.model,
                max_tokens=_MOST_TOKENS if question.needs_room else _USUAL_TOKENS,
                system=question.system,
                messages=[{"role": "user", "content": _content(question, _image_block)}],
                extra_body=json_format,  # Older SDKs have no argument for it.
            ).http_response
        except anthropic.APIStatusError as error:
            response = error.response
        except anthropic.APITimeoutError as error:
            raise TimeoutError(f"{self._client.base_url} did not answer in time") from error
        except anthropic.APIError as error:
            raise ConnectionError(f"{self._client.base_url} cannot be reached: {error}") from error
        return Response(response.status_code, response.headers, response.text)


class _OpenAICompatible(Endpoint):
    api = ChatCompletions()

    def __init__(self, model: str, base_url: str, key: str | None) -> None:
        super().__init__(model)
        base = urlsplit(base_url)
        path = base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._url = base._replace(path=path).geturl()
        self._host = base.netloc.rpartition("@")[2]
        self._headers = {}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
            if "api-version=" in base.query:  # Azure's deployments look for it here.
                self._headers["api-key"] = key

    def formats(self, schema: Json) -> list[Json]:
        strict = {"name": "answer", "strict": True, "schema": schema}
        return [
            {"response_format": {"type": "json_schema", "json_schema": strict}},
            {"response_format": {"type": "json_object"}},
            {},
        ]

    def post(self, question: Question, json_format: Json) -> Response:
        import httpx

        messages = [
            {"role": "system", "content": question.system},
            {"role": "user", "content": _content(question, _image_part)},
        ]
        body = {"model": self.model, "messages": messages, **json_format}
        try:
            response = httpx.post(self._url, json=body, headers=self._headers, timeout=_TIMEOUT)
        except httpx.TimeoutException as error:
            raise TimeoutError(f"{self._host} did not answer in time") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ConnectionError(f"{self._host} cannot be reached: {error}") from error
        return Response(response.status_code, response.headers, response.text)


def _content(question: Question, written: Callable[[Image], Json]) -> Any:
    """The prompt, and then each image after the label that stands for it there."""
    if not question.images:
        return question.prompt
    content = [{"type": "text", "text": question.prompt}]
    for image in question.images:
        content += [{"type": "text", "text": image.label}, written(image)]
    return content


def _image_block(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}


def _image_part(image: Image) -> Json:
    url = f"data:{image.media_type};base64,{image.base64}"
    return {"type": "image_url", "image_url": {"url": url}}
