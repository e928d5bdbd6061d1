"""Tell a request to a model from all the others that a program sends."""

import json
import re
from collections.abc import Mapping

from attrs import evolve, frozen

from replaykit._instrument.providers.anthropic import Messages
from replaykit._instrument.providers.api import Api
from replaykit._instrument.providers.gemini import GenerateContent
from replaykit._instrument.providers.openai_chat import ChatCompletions
from replaykit._instrument.providers.openai_responses import Responses
from replaykit._runs.traffic import Json

_APIS = (Messages(), ChatCompletions(), Responses(), GenerateContent())
_POLL = re.compile(r"/(responses/resp_[^/]+)$")
# These generate nothing, but an agent cannot run offline without them.
_SUPPORTING = re.compile(
    r"[/:](messages/count_tokens|embeddings|moderations|(conversations|responses)(/.+)?"
    r"|countTokens|embedContent|batchEmbedContents)$"
)
_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic\w*)/|Agents/|pydantic-ai/|.*google-genai-sdk")


@frozen
class ModelRequest:
    api: Api
    endpoint: str
    """The same for every host and model."""
    path: str
    body: Json
    generates: bool = False

    @property
    def model(self) -> str | None:
        return match["model"] if (match := self._model_in_path()) else self.body.get("model")

    def with_model(self, model: str) -> "ModelRequest":
        if match := self._model_in_path():
            start, stop = match.span("model")
            path = self.path[:start] + model.removeprefix("models/") + self.path[stop:]
            return evolve(self, path=path)
        return evolve(self, body={**self.body, "model": model})

    @property
    def whole(self) -> Json:
        """The body, with the model even if that is in the path."""
        return {"model": self.model, **self.body} if self._model_in_path() else self.body

    def _model_in_path(self) -> re.Match[str] | None:
        match = self.api.path.search(self.path) if self.generates else None
        return match if match and match.groupdict().get("model") else None


def recognise(
    method: str, path: str, headers: Mapping[str, str], content: bytes
) -> ModelRequest | None:
    for api in _APIS if method == "POST" else ():
        if api.path.search(path) and api.fits(body := _json_object(content)):
            streamed = "?stream" * (":stream" in path)
            return ModelRequest(api, f"POST {api.name}{streamed}", path, body, generates=True)
    if method == "GET" and (match := _POLL.search(path)):
        return ModelRequest(Responses(), f"GET {match[1]}", path, {})
    if match := _SUPPORTING.search(path):
        body = _json_object(content)
        if is_from_sdk(headers) or ("model" in body and body.keys() & {"input", "messages"}):
            return ModelRequest(Api(), f"{method} {match[1]}", path, body)
    return None


def is_from_sdk(headers: Mapping[str, str]) -> bool:
    return "anthropic-version" in headers or bool(_SDK.match(headers.get("user-agent", "")))


def api_of(endpoint: str) -> Api:
    name = endpoint.removeprefix("POST ").removesuffix("?stream")
    return next((api for api in _APIS if api.name == name), Api())


def _json_object(content: bytes) -> Json:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}
