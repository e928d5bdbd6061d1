"""Ask the judge's model for JSON data that fits a schema.

    spent = Spent()
    data = open_model(project.settings).ask(prompt, schema, spent=spent)

Two kinds of trouble are dealt with here. A request that did not get through is sent again: after a
wait if the provider is busy, and in a plainer form if the server takes no schema. An answer that
cannot be used is asked for once more. Whatever remains is a `NoAnswer`.
"""

import base64
import binascii
import json
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from attrs import define, evolve, frozen

from replaykit._errors import ReplaykitError, UsageError
from replaykit._intercept.context import Activation
from replaykit._llm.anthropic import Messages
from replaykit._llm.api import (
    Api,
    Reading,
    is_providers_fault,
    is_throttling,
    retry_after,
    why_hopeless,
)
from replaykit._llm.content import tables
from replaykit._llm.openai import ChatCompletions
from replaykit._run.traffic import Json, ModelCall, Prices, priced
from replaykit._run.tree import Plain, Tree, nodes, plain, text_of
from replaykit._suite.project import JudgeSettings, Settings

# Take the images out of what the judge is to read, so that it can be shown them.
#
# As Base64 text, one screenshot is hundreds of thousands of tokens in which a model sees nothing.
# Each image is replaced by a label such as `<image 1>`, and follows the prompt under that label.

_MOST_IMAGES = 20
_MOST_BYTES = 3_750_000
"""Anthropic takes 5 MB of Base64."""
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_TYPE_KEYS = ("mimeType", "mime_type", "media_type", "mediaType")
_BASE64 = re.compile(
    r"(?:data:(?P<type>[\w.+/-]+);base64,)?"
    r"(?P<data>(?:[A-Za-z0-9+/]{76}\r?\n)+[A-Za-z0-9+/]*={0,2}|[A-Za-z0-9+/]{48,}={0,2})"
)
_LONG_TEXT = 2000
_MOST_LETTERS = 40
"""Base64 uses all of its alphabet. A long number, a hash or a gene does not."""


@frozen
class Image:
    label: str
    media_type: str
    base64: str


class Images:
    """The images of one question, each once. *trees* hold those that were given as bytes."""

    def __init__(self, trees: Iterable[Tree]) -> None:
        self.left_out: set[bytes] = set()
        """Those that were too large, or too many."""
        self._shown: dict[bytes, Image] = {}
        self._bytes: dict[str, bytes] = {}
        for tree in trees:
            for _, node in nodes(tree):
                if isinstance(node, bytes) and _media_type(node):
                    self._bytes[plain(node)] = node

    @property
    def shown(self) -> list[Image]:
        return list(self._shown.values())

    def labelled(self, data: Plain, declared_type: str | None = None) -> Plain:
        """The data with a label in place of each image."""
        if isinstance(data, list):
            return [self.labelled(item) for item in data]
        if isinstance(data, dict):
            declared_type = next((str(data[key]) for key in _TYPE_KEYS if key in data), None)
            return {key: self.labelled(item, declared_type) for key, item in data.items()}
        if not isinstance(data, str):
            return data
        if content := self._bytes.get(data):
            return self._label(content, _media_type(content) or "")
        return _BASE64.sub(lambda match: self._replacement(match, declared_type), data)

    def _replacement(self, match: re.Match[str], declared_type: str | None) -> str:
        try:
            content = base64.b64decode(match["data"])
        except binascii.Error:
            return match[0]
        if media_type := _media_type(content):
            return self._label(content, media_type)
        if len(match["data"]) < _LONG_TEXT or len(set(match["data"])) < _MOST_LETTERS:
            return match[0]
        declared_type = match["type"] or declared_type
        if declared_type in _SIGNATURES:
            return self._label(content, declared_type)
        return str(plain(content))  # A document or a sound, as it is shown when given as bytes.

    def _label(self, content: bytes, media_type: str) -> str:
        if content not in self._shown:
            if len(content) > _MOST_BYTES or len(self._shown) == _MOST_IMAGES:
                self.left_out.add(content)
                return f"<an image of {len(content)} bytes, not shown>"
            label = f"<image {len(self._shown) + 1}>"
            self._shown[content] = Image(label, media_type, base64.b64encode(content).decode())
        return self._shown[content].label


def _media_type(content: bytes) -> str | None:
    for media_type, signature in _SIGNATURES.items():
        if signature.match(content):
            return media_type
    return None


# How a question reaches the judge's model: Anthropic's API, or an OpenAI-compatible one.
#
# An endpoint writes one request and sends it once. Reading the answer and trying again are the same
# for both, and are in `models`.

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


# Ask the judge's model for JSON data that fits a schema.

Schema = dict[str, Any]

_FIRST_PAUSE = 0.5
_PATIENCE = 60
"""The seconds that one question may spend waiting for a busy provider."""
_MOST_DROPPED = 2
_WHOLE = ("end_turn", "stop", "stop_sequence", "eos", "eos_token")
_CUT_SHORT = ("max_tokens", "length")
_ABOUT_FORMAT = re.compile(
    r"response[_ ]format|output[_ ](config|format)|schema|json[_ ](object|mode)|structured|grammar",
    re.IGNORECASE,
)


class NoAnswer(ReplaykitError):
    """The model gave nothing that can be used. `raw` is what it gave instead."""

    def __init__(self, reason: str, raw: str = "", status: int | None = None) -> None:
        super().__init__(reason)
        self.raw = raw
        self.status = status


@define
class Spent:
    """What some questions have used, with the answers that were thrown away."""

    tokens: int = 0
    cost: float | None = 0.0
    """In US dollars. None once a price is unknown."""

    def add(self, call: ModelCall) -> None:
        self.tokens += call.input_tokens + call.output_tokens
        cost = call.cost
        self.cost = None if cost is None or self.cost is None else self.cost + cost


class Model:
    """The judge's model. Several threads may ask it at once, and no run records their requests."""

    def __init__(self, endpoint: Endpoint, prices: Prices) -> None:
        self.name = endpoint.model
        self._endpoint = endpoint
        self._prices = prices

    def ask(
        self,
        prompt: str,
        schema: Schema,
        *,
        system: str = "",
        images: Sequence[Image] = (),
        read: Callable[[Any], Any] | None = None,
        spent: Spent | None = None,
    ) -> Any:
        """The answer as JSON data, or what *read* makes of that. Raises NoAnswer.

        Not every server enforces the schema, so *read* should check the data. If it raises a
        UsageError, the model is asked once more. *spent* is charged even if there is no answer.
        """
        shape = f"Answer with one JSON object that fits this schema:\n{json.dumps(schema)}"
        question = Question(f"{system}\n\n{shape}".lstrip(), prompt, schema, tuple(images))
        for _ in range(2):
            body = self._answered(question)
            call = self._call(body)
            if spent is not None:
                spent.add(call)
            try:
                _require_whole(call, body)
                data = _json_in(call.text)
                return read(data) if read else data
            except UsageError as error:
                flaw = str(error)
            question = evolve(question, needs_room=call.stop_reason in _CUT_SHORT)
        raise NoAnswer(f"{flaw}. {self.name} replied {call.text[:200]!r}", call.text)

    def _answered(self, question: Question) -> Json:
        """The body of a response, in the strictest format that the server takes."""
        *stricter, plainest = self._endpoint.formats(question.schema)
        for json_format in stricter:
            try:
                return self._sent(question, json_format)
            except NoAnswer as error:
                if error.status not in (400, 404, 422) or not _ABOUT_FORMAT.search(error.raw):
                    raise
        return self._sent(question, plainest)

    def _sent(self, question: Question, json_format: Json) -> Json:
        """The body of a response, once the connection holds and the provider has time for us."""
        waited, pause, dropped = 0.0, _FIRST_PAUSE, 0
        while True:
            try:
                with Activation(None):
                    response = self._endpoint.post(question, json_format)
            except OSError as error:
                dropped += 1
                if dropped > _MOST_DROPPED or isinstance(error, TimeoutError):
                    raise NoAnswer(str(error)) from error
                wait = pause
            else:
                body = _body_of(response)
                problem = _error_in(body)
                if response.status == 200 and not problem:
                    return body
                wait = retry_after(response.headers, response.text) or pause
                if not _may_pass(response, problem) or waited + wait > _PATIENCE:
                    reason = f"HTTP {response.status}: {response.text[:200]}"
                    raise NoAnswer(reason, response.text, response.status)
            time.sleep(max(wait, 0))
            waited += max(wait, pause)
            pause *= 2

    def _call(self, body: Json) -> ModelCall:
        reading = Reading()
        with suppress(LookupError, TypeError, AttributeError):
            self._endpoint.api.read(body, reading)
            if "content" in body or body.get("choices"):
                return priced(reading.call(self.name), self._prices)
        raise NoAnswer("the response is not a model's", text_of(body))


def open_model(settings: Settings) -> Model:
    """The model of `[tool.replaykit.judge]`. Raises UsageError if its key is missing."""
    return Model(open_endpoint(settings.judge), settings.prices)


def object_schema(**properties: Schema) -> Schema:
    """The schema of an object with just these properties, as strict servers require it."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _body_of(response: Response) -> Json:
    with suppress(ValueError):
        if isinstance(body := json.loads(response.text), dict):
            return body
    return {"text": response.text}


def _error_in(body: Json) -> Any:
    """A gateway that has already said 200 reports an error in the body, or in a choice."""
    for part in [body, *tables(body.get("choices"))]:
        if part.get("error"):
            return part["error"]
    return None


def _may_pass(response: Response, problem: Any) -> bool:
    """Whether the same request may be answered later."""
    if why_hopeless(response.text):
        return False
    if response.status == 200:
        return is_providers_fault(200, problem)
    return response.status >= 500 or response.status == 408 or is_throttling(response.status, None)


def _require_whole(call: ModelCall, body: Json) -> None:
    for choice in tables(body.get("choices")):
        if refusal := (choice.get("message") or {}).get("refusal"):
            raise UsageError(f"it stopped with refusal ({refusal})")
    if call.stop_reason is None or call.stop_reason.lower() in _WHOLE:
        return
    reason = f"it stopped with {call.stop_reason}"
    for details in tables([body.get("stop_details")]):
        said = [str(details[key]) for key in ("category", "explanation") if details.get(key)]
        if said:
            reason += f" ({': '.join(said)})"
    raise UsageError(reason)


def _json_in(reply: str) -> Any:
    """The data in a reply. Unless a server enforces the schema, a model may put words around it."""
    with suppress(ValueError):
        return json.loads(reply)
    reply = reply.rpartition("</think>")[2]
    found, end = [], 0
    # An object in the middle of a sentence may be quoted from the run that is being judged.
    for opening in re.finditer(r"^[ \t]*(```(json)?[ \t]*)?(?=\{)", reply, re.MULTILINE):
        if opening.end() >= end:
            with suppress(ValueError):
                data, end = json.JSONDecoder().raw_decode(reply, opening.end())
                found.append(data)
    if len(found) != 1:
        raise UsageError("its reply is not JSON")
    return found[0]
