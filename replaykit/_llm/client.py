"""Ask a model for JSON data that fits a schema, on any API that we record.

    spent = Spent()
    data = open_model(project.settings).ask(prompt, schema, spent=spent)

A `Model` comes from the judge's settings, from a request that the agent was seen to make, or from a
provider's usual environment variables. Each API writes the question in its own form.

Two kinds of trouble are dealt with here. A request that did not get through is sent again: after a
wait if the provider is busy, and in a plainer form if the server takes no schema. An answer that
cannot be used is asked for once more. Whatever remains is a `NoAnswer`.
"""

import base64
import binascii
import json
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol
from urllib.parse import urlsplit

from attrs import define, evolve, frozen

from replaykit._errors import ReplaykitError, UsageError
from replaykit._intercept.context import Activation
from replaykit._llm.anthropic import Messages
from replaykit._llm.api import (
    Address,
    Api,
    Image,
    Question,
    Reading,
    is_providers_fault,
    is_throttling,
    retry_after,
    variable,
    why_hopeless,
)
from replaykit._llm.bedrock import signed
from replaykit._llm.openai import ChatCompletions, openai_address
from replaykit._llm.request import ModelRequest, api_of
from replaykit._llm.request_log import RequestLog
from replaykit._run import clock
from replaykit._run.model import Run
from replaykit._run.traffic import Json, ModelCall, Prices, priced
from replaykit._run.tree import Plain, Tree, plain, walk
from replaykit._suite.project import Settings

Schema = dict[str, Any]

DEFAULT_MODEL = "claude-sonnet-5-6"
_TIMEOUT = 300
_FIRST_PAUSE = 0.5
_PATIENCE = 60
"""The seconds that one question may spend waiting for a provider in trouble."""
_MOST_DROPPED = 2
_WHOLE = ("end_turn", "stop", "stop_sequence", "eos", "eos_token", "completed")
_CUT_SHORT = ("max_tokens", "length")
_ABOUT_FORMAT = re.compile(
    r"format|output[_ ]?config|schema|json[_ ](object|mode)|structured|grammar", re.IGNORECASE
)


class NoAnswer(ReplaykitError):
    """The model gave nothing that can be used. `raw` is what it gave instead."""

    def __init__(self, reason: str, raw: str = "", status: int | None = None) -> None:
        super().__init__(reason)
        self.raw = raw
        self.status = status

    @property
    def is_outage(self) -> bool:
        """Whether the provider was out of reach or in trouble, rather than the model unable."""
        if self.status is None:
            return not self.raw and isinstance(self.__cause__, OSError)
        return self.status >= 500 or self.status in (408, 429)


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


class Pacing(Protocol):
    """A trial's share of a replay's rate limit. See `Pace`."""

    def hold(self, since: float) -> float: ...

    def back_off(self, sent: float, tries: int, asked: float | None) -> float | None: ...

    def answered(self) -> None: ...


@frozen
class _Response:
    status: int
    headers: Mapping[str, str]
    text: str


class Model:
    """A model that we ask ourselves. Threads may share it, and no run records their requests."""

    def __init__(
        self,
        name: str,
        api: Api,
        address: Address,
        prices: Prices,
        post: Callable[[Json], _Response] | None = None,
    ) -> None:
        """*post* sends a body once, and raises OSError if it cannot. By default, httpx does."""
        self.name = name
        self.identity = f"{name} at {_host(address)} ({api.name})"
        """The model, its host and its API, without any secret."""
        self._api = api
        self._address = address
        self._prices = prices
        self._post = post or partial(_post, address)

    def ask(
        self,
        prompt: str,
        schema: Schema,
        *,
        system: str = "",
        images: Sequence[Image] = (),
        read: Callable[[Any], Any] | None = None,
        spent: Spent | None = None,
        pace: Pacing | None = None,
    ) -> Any:
        """Return the answer as JSON data, or what *read* makes of that. Raises NoAnswer.

        Not every server enforces the schema, so *read* should check the data. If it raises a
        UsageError, the model is asked once more. *spent* is charged even if there is no answer.
        With a trial's *pace*, the request waits for its turn under the replay's rate limit.
        """
        shape = f"Answer with one JSON object that fits this schema:\n{json.dumps(schema)}"
        system = f"{system}\n\n{shape}".lstrip()
        question = Question(self.name, system, prompt, schema, tuple(images))
        for _ in range(2):
            reading = self._send_in_any_format(question, pace)
            call = priced(reading.call(self.name), self._prices)
            if spent is not None:
                spent.add(call)
            _require_whole_prompt(question, call)
            try:
                _require_whole_answer(reading)
                data = _json_in(call.text)
                return read(data) if read else data
            except UsageError as error:
                flaw = str(error)
            question = evolve(question, needs_room=call.stop_reason in _CUT_SHORT)
        raise NoAnswer(f"{flaw}. {self.name} replied {call.text[:200]!r}", call.text)

    def _send_in_any_format(self, question: Question, pace: Pacing | None) -> Reading:
        """Return the answer to a question, asked in the strictest form that the server takes."""
        *stricter, plainest = self._api.question_bodies(question, self._address.settings)
        for body in stricter:
            try:
                return self._send(body, pace)
            except NoAnswer as error:
                if error.status not in (400, 404, 422) or not _ABOUT_FORMAT.search(error.raw):
                    raise
        return self._send(plainest, pace)

    def _send(self, body: Json, pace: Pacing | None) -> Reading:
        """Return the answer to a request, once the connection holds and the provider has time."""
        patience, refusals = _Patience(), 0
        while True:
            ready = clock.now()
            while pace and (seconds := pace.hold(ready)):
                time.sleep(seconds)
            sent = clock.now()
            try:
                with Activation(None):
                    response = self._post(body)
            except OSError as error:
                time.sleep(patience.after_dropped(error))
                continue
            reading = self._read(response)
            is_throttled = is_throttling(response.status, reading.error)
            if pace and not is_throttled:
                pace.answered()
            if response.status == 200 and not reading.error:
                return reading
            asked = retry_after(response.headers, response.text)
            if not _may_pass(response, reading.error):
                wait = None
            elif pace and is_throttled:
                refusals += 1
                wait = pace.back_off(sent, refusals, asked)
            else:
                wait = patience.after_refusal(asked)
            if wait is None:
                reason = f"HTTP {response.status}: {response.text[:200]}"
                raise NoAnswer(reason, response.text, response.status)
            time.sleep(wait)

    def _read(self, response: _Response) -> Reading:
        """Read a response. A gateway that has already said 200 reports an error in the body."""
        if response.status != 200:
            return Reading(error=response.text)
        reading = Reading()
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            body = json.loads(response.text)
            self._api.read(body, reading)
            reading.error = body.get("error") or reading.error
            if reading.error or reading.text or reading.stop_reason:
                return reading
        raise NoAnswer("the response is not a model's answer", response.text)


def object_schema(**properties: Schema) -> Schema:
    """Return the schema of an object with just these properties, as strict servers require."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


# Finding a model.

# These describe one request of the agent's, and not the account that it was sent for.
_OWN_TO_A_REQUEST = re.compile(
    r"content-|accept|transfer-encoding|connection|.*idempotency|.*-beta|.*request-id|x-stainless-"
    r"|amz-sdk-|x-amzn-bedrock-accept|traceparent|tracestate|baggage"
)
_OWN_QUERIES = ("alt", "beta", "stream")


def open_model(settings: Settings, golden: Run | None = None) -> Model:
    """Return the model of `[tool.replaykit.judge]`, or else the *golden's*, or else Anthropic's.

    Raises UsageError if its key is missing.
    """
    judge = settings.judge
    if golden and not judge.is_given and (model := goldens_model(golden, settings)):
        return model
    key = variable(judge.api_key_env or "")
    if judge.api_key_env and not key:
        raise UsageError(f"The judge needs its API key in {judge.api_key_env}, which is not set.")
    if judge.base_url:
        _require_http(judge.base_url, "base_url in [tool.replaykit.judge]")
    if judge.provider == "anthropic":
        return _anthropic_model(judge.model or DEFAULT_MODEL, judge.base_url, key, settings.prices)
    if not judge.model:
        raise UsageError(
            'A judge with provider = "openai" needs a model in [tool.replaykit.judge].'
        )
    if not judge.base_url:  # OPENAI_API_KEY was not issued for a server that the settings name.
        key = key or variable("OPENAI_API_KEY")
        if not key:
            raise UsageError("The judge needs an API key in OPENAI_API_KEY, which is not set.")
    api = ChatCompletions()
    address = openai_address(judge.base_url, key, api.name)
    _require_http(address.url, "OPENAI_BASE_URL")
    return Model(judge.model, api, address, settings.prices)


def agents_model(logs: Sequence[RequestLog], model: str | None, settings: Settings) -> Model | None:
    """Return *model* at the address of the agent's last successful request over the network.

    A request in which the agent asked for *model* comes first, even if the trial put in another.
    With no *model*, that of the request is asked. Returns None if there is no such request, or if
    it went to a `ScriptedModel`.
    """
    answered = [
        (log, log.address)
        for log in logs
        if log.address and log.request.generates and log.status == 200 and not log.error
    ]
    candidates = [pair for pair in answered if pair[1].model == model] or answered
    if not candidates:
        return None
    log, address = candidates[-1]
    name = model or address.model
    if log.is_scripted or not name:
        return None
    url = urlsplit(address.url)
    request = ModelRequest(log.request.api, log.request.endpoint, url.path, {})
    if name != address.model:
        request = request.with_model(name)
    api, path = request.api.question_route(request.path)
    query = [pair for pair in url.query.split("&") if pair.partition("=")[0] not in _OWN_QUERIES]
    url = url._replace(path=path, query="&".join(query))
    address = evolve(address, url=url.geturl(), headers=_account_headers(address.headers))
    return Model(name, api, address, settings.prices)


def goldens_model(golden: Run, settings: Settings) -> Model | None:
    """Return a golden's main model by its provider's usual variables, or None if they are unset."""
    main = golden.main_call
    name = (main.requested_model or main.model) if main else None
    for turn in golden.turns if name else ():
        for call, exchange in zip(turn.model_calls, turn.exchanges, strict=False):
            if call is main:
                return usual_model(exchange.endpoint, str(name), settings)
    return None


def usual_model(endpoint: str, model: str, settings: Settings) -> Model | None:
    """Return *model* by the usual variables of a recorded endpoint's provider. None if unset."""
    api = api_of(endpoint)
    address = api.usual_address(model)
    if address is None:
        return None
    _require_http(address.url, f"The base URL for {api.provider}")
    url = urlsplit(address.url)
    api, path = api.question_route(url.path)
    address = evolve(address, url=url._replace(path=path).geturl())
    return Model(model, api, address, settings.prices)


def _account_headers(headers: dict[str, str]) -> dict[str, str]:
    """Return the headers of the agent's request that say who is asking."""
    kept = {name: value for name, value in headers.items() if not _OWN_TO_A_REQUEST.match(name)}
    # Anthropic takes an OAuth token only together with this beta.
    if oauth := re.search(r"oauth-[\w-]+", headers.get("anthropic-beta", "")):
        kept["anthropic-beta"] = oauth[0]
    return kept


def _require_http(url: str, setting: str) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise UsageError(f"{setting} must start with https:// or http://.")


def _anthropic_model(name: str, base_url: str | None, key: str | None, prices: Prices) -> Model:
    """Return a model that is asked through Anthropic's SDK, which finds its own credentials."""
    import anthropic

    if base_url:  # The SDK adds the version itself.
        base_url = base_url.rstrip("/").removesuffix("/v1")
    client = anthropic.Anthropic(base_url=base_url, api_key=key, max_retries=0, timeout=_TIMEOUT)
    if not (client.api_key or client.auth_token or getattr(client, "credentials", None)):
        raise UsageError(
            "The judge needs an API key in ANTHROPIC_API_KEY, which is not set. "
            'For OpenAI or a compatible server, set provider = "openai" and a model under '
            "[tool.replaykit.judge] in pyproject.toml."
        )
    address = Address(str(client.base_url))

    def post(body: Json) -> _Response:
        extra = dict(body)  # Older SDKs have no argument for the schema.
        required = {field: extra.pop(field) for field in ("model", "max_tokens", "messages")}
        try:
            response = client.messages.with_raw_response.create(
                **required, extra_body=extra
            ).http_response
        except anthropic.APIStatusError as error:
            response = error.response
        except anthropic.APITimeoutError as error:
            raise TimeoutError(f"{_host(address)} did not answer in time") from error
        except anthropic.APIError as error:
            raise ConnectionError(f"{_host(address)} cannot be reached: {error}") from error
        return _Response(response.status_code, response.headers, response.text)

    return Model(name, Messages(), address, prices, post)


# Sending a request, and checking the answer.

# A tokenizer cuts a text at about these places before it looks anything up.
_TOKEN_PIECE = re.compile(r"[A-Za-z]+|\d{1,3}|[^\x00-\x7f]{1,4}|[!-/:-@\[-`{-~]++(?![A-Za-z])")
_SMALLEST_CONTEXT = 2048
_LEAST_SHARE_READ = 0.7


class _Patience:
    """The growing waits of one request, which is given up after a minute of them."""

    def __init__(self) -> None:
        self._waited = 0.0
        self._pause = _FIRST_PAUSE
        self._dropped = 0

    def after_dropped(self, error: OSError) -> float:
        """Return the seconds to wait after a failed connection, or raise NoAnswer."""
        self._dropped += 1
        wait = self.after_refusal(None)
        if wait is None or self._dropped > _MOST_DROPPED or isinstance(error, TimeoutError):
            raise NoAnswer(str(error)) from error
        return wait

    def after_refusal(self, asked: float | None) -> float | None:
        """Return the seconds to wait, as the provider *asked* if it did, or None to give up."""
        wait = max(asked or self._pause, 0)
        if self._waited + wait > _PATIENCE:
            return None
        self._waited += max(wait, self._pause)
        self._pause *= 2
        return wait


def _post(address: Address, body: Json) -> _Response:
    """Send a body to an address, once. Raises ConnectionError or TimeoutError."""
    import httpx

    content = json.dumps(body).encode()
    headers = {**address.headers, "content-type": "application/json", "accept": "application/json"}
    headers = signed(address.signer, address.url, headers, content)
    try:
        response = httpx.post(address.url, content=content, headers=headers, timeout=_TIMEOUT)
    except httpx.TimeoutException:
        raise TimeoutError(f"{_host(address)} did not answer in time") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        # Any other error may quote a header or the URL, and so a key.
        cause = error if isinstance(error, httpx.NetworkError) else type(error).__name__
        raise ConnectionError(f"{_host(address)} cannot be reached: {cause}") from None
    return _Response(response.status_code, response.headers, response.text)


def _host(address: Address) -> str:
    """Return the host and the port of an address, without a user or a password."""
    return urlsplit(address.url).netloc.rpartition("@")[2]


def _may_pass(response: _Response, error: Any) -> bool:
    """Check whether a request that failed may be answered later."""
    if why_hopeless(response.headers, response.text):
        return False
    if response.status == 200:
        return is_providers_fault(200, error)
    return response.status >= 500 or response.status == 408 or is_throttling(response.status, None)


def _require_whole_prompt(question: Question, call: ModelCall) -> None:
    """Raise NoAnswer if the model was given far fewer tokens than the question has at the least.

    Some servers, such as Ollama, cut a long prompt and answer as if nothing had happened.
    """
    text = f"{question.system}\n{question.prompt}"
    least = min(len(_TOKEN_PIECE.findall(text)), len(text) // 3)
    if least > _SMALLEST_CONTEXT and 0 < call.input_tokens < least * _LEAST_SHARE_READ:
        raise NoAnswer(
            f"the server cut the prompt short: {question.model} read {call.input_tokens} of about "
            f"{least} tokens. Give it a larger context",
            call.text,
        )


def _require_whole_answer(reading: Reading) -> None:
    """Raise UsageError if the model refused, or stopped before the end of its answer."""
    if reading.refusal:
        raise UsageError(f"it stopped with refusal ({reading.refusal})")
    if reading.stop_reason is not None and reading.stop_reason.lower() not in _WHOLE:
        raise UsageError(f"it stopped with {reading.stop_reason}")


def _json_in(reply: str) -> Any:
    """Return the data in a reply, around which a model may have put words. Raises UsageError."""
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


# Taking the images out of what a model is to read, so that it can be shown them.
#
# As Base64 text, one screenshot is hundreds of thousands of tokens in which a model sees nothing.
# Each image is replaced by a label such as `<image 1>`, and follows the prompt under that label.

_MOST_IMAGES = 20
_MOST_BYTES = 3_750_000
"""Anthropic takes 5 MB of Base64."""
_MOST_BYTES_IN_ALL = 12_000_000
"""As Base64, this leaves room for a prompt in the 20 MB that Gemini and Bedrock take."""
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


class Images:
    """The images of one question, each once. *trees* hold those that were given as bytes."""

    def __init__(self, trees: Iterable[Tree]) -> None:
        self.left_out: set[bytes] = set()
        """Those that were too large, or too many."""
        self._shown: dict[bytes, Image] = {}
        self._bytes: dict[str, bytes] = {}
        for tree in trees:
            for node in walk(tree):
                if isinstance(node, bytes) and _media_type(node):
                    self._bytes[plain(node)] = node

    @property
    def shown(self) -> list[Image]:
        return list(self._shown.values())

    def labelled(self, data: Plain, declared_type: str | None = None) -> Plain:
        """Return the data with a label in place of each image."""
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
        """Return what stands for some Base64: a label, a summary, or the text if it is no file."""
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
        """Return the label of an image, or a note if the question has no room for it."""
        if content not in self._shown:
            room = min(_MOST_BYTES, _MOST_BYTES_IN_ALL - sum(map(len, self._shown)))
            if len(content) > room or len(self._shown) == _MOST_IMAGES:
                self.left_out.add(content)
                return f"<an image of {len(content)} bytes, not shown>"
            label = f"<image {len(self._shown) + 1}>"
            self._shown[content] = Image(label, media_type, base64.b64encode(content).decode())
        return self._shown[content].label


def _media_type(content: bytes) -> str | None:
    """Return the type of an image by its first bytes, or None if it is no image."""
    for media_type, signature in _SIGNATURES.items():
        if signature.match(content):
            return media_type
    return None
