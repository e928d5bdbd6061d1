"""Tell a request to a model from all the others that a program sends.

Any host will do, since people use gateways and local servers. So a request is known by the end of
its path together with the shape of its body. A few endpoints generate nothing, such as a count of
tokens, and are recognised only because an agent cannot run offline without them.
"""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from attrs import evolve, frozen

from replaykit._intercept.frameworks import is_user_agent
from replaykit._llm.anthropic import InvokeMessages, Messages
from replaykit._llm.api import Api
from replaykit._llm.bedrock import Converse, Invoke, InvokeConverse
from replaykit._llm.gemini import GenerateContent, Interactions
from replaykit._llm.ollama import OllamaChat, OllamaGenerate
from replaykit._llm.openai import ChatCompletions, Responses
from replaykit._run.traffic import Json

# Where several share a path, the first whose body fits is the one.
APIS = (
    Messages(),
    Converse(),
    InvokeMessages(),
    InvokeConverse(),
    ChatCompletions(),
    Invoke(),
    Responses(),
    GenerateContent(),
    Interactions(),
    OllamaChat(),
    OllamaGenerate(),
)
_STREAMED = re.compile(r":stream|-stream$")
_SUPPORTING = re.compile(
    r"[/:](messages/count_tokens|embeddings|moderations|(conversations|responses)(/.+)?"
    r"|countTokens|embedContent|batchEmbedContents|api/(embed|show|tags|ps))$"
)
_SUPPORTING_AT_AWS = re.compile(r"/(?:model/.+/(count-tokens)|guardrail/.+/version/[^/]+/(apply))$")
# The clouds put these where the id of a model stands.
_NOT_GENERATING = re.compile(r"/models/count-tokens:|/model/[^/]*(embed|rerank)[^/]*/invoke$")
_COUNTING = re.compile(r"count[_-]tokens|countTokens|responses/input_tokens")
_DEPLOYMENT = re.compile(r"/deployments/(?P<model>[^/]+)/")
_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic\w*)/|ollama-python/|.*google-genai-sdk")


@frozen
class ModelRequest:
    """A request to a model's provider, with the API that it belongs to."""

    api: Api
    endpoint: str
    """The same for every host and model."""
    path: str
    """As it is sent, with its escapes."""
    body: Json
    generates: bool = False

    @property
    def model(self) -> str | None:
        if match := self._model_in_path():
            return unquote(match["model"])
        return self.body.get("model")

    @property
    def counts_tokens(self) -> bool:
        return bool(_COUNTING.search(self.path))

    def with_model(self, model: str) -> "ModelRequest":
        """Return the same request to another model."""
        if match := self._model_in_path():
            return evolve(self, path=_path_with_model(match, model.removeprefix("models/")))
        changed = evolve(self, body={**self.body, "model": model})
        if match := _DEPLOYMENT.search(self.path):  # Azure goes by this, whatever the body says.
            return evolve(changed, path=_path_with_model(match, model))
        return changed

    @property
    def whole(self) -> Json:
        """The body, with the model even if that is in the path."""
        return {"model": self.model, **self.body} if self._model_in_path() else self.body

    def _model_in_path(self) -> re.Match[str] | None:
        match = _match_path(self.api, self.path)
        return match if match and "model" in match.groupdict() else None


def recognise(
    method: str, path: str, headers: Mapping[str, str], content: bytes | str
) -> ModelRequest | None:
    """Return an HTTP request as a request to a model, or None if it is not one."""
    if method == "POST":
        apis = [api for api in APIS if _match_path(api, path)]
        body = _json_object(content) if apis else {}
        for api in apis:
            if api.fits(body):
                endpoint = f"POST {api.name}"
                if _STREAMED.search(path):
                    endpoint += "?stream"
                generates = not _NOT_GENERATING.search(path)
                return ModelRequest(api, endpoint, path, body, generates)
    elif method == "GET" and (poll := _recognise_poll(path, headers)):
        return poll
    if match := _SUPPORTING_AT_AWS.search(path):
        return ModelRequest(Api(), f"{method} {match[1] or match[2]}", path, _json_object(content))
    if match := _SUPPORTING.search(path):
        body = _json_object(content)
        if is_from_sdk(headers) or ("model" in body and body.keys() & {"input", "messages"}):
            return ModelRequest(Api(), f"{method} {match[1]}", path, body)
    return None


def is_from_sdk(headers: Mapping[str, str]) -> bool:
    """Check whether a model provider's client sends a request, to whichever endpoint."""
    sender = headers.get("user-agent", "")
    return "anthropic-version" in headers or bool(_SDK.match(sender)) or is_user_agent(sender)


def api_of(endpoint: str) -> Api:
    """Return the API of a recorded endpoint."""
    name = endpoint.removeprefix("POST ").removesuffix("?stream")
    return next((api for api in APIS if api.name == name), Api())


def _recognise_poll(path: str, headers: Mapping[str, str]) -> ModelRequest | None:
    """Return a GET as the request for a response that is made in the background, if it is."""
    for api in APIS:
        match = api.poll.search(path) if api.poll else None
        # Only OpenAI's ids have a form by which to know them.
        if match and (is_from_sdk(headers) or "/resp_" in path):
            return ModelRequest(api, f"GET {match[1]}", path, {})
    return None


def _match_path(api: Api, path: str) -> re.Match[str] | None:
    for pattern in api.paths:
        if match := pattern.search(path):
            return match
    return None


def _path_with_model(match: re.Match[str], model: str) -> str:
    """Return the matched path with another model in place of its `model` group."""
    start, stop = match.span("model")
    return match.string[:start] + quote(model, safe=":@") + match.string[stop:]


def _json_object(content: bytes | str) -> Json:
    """Return a body as JSON, or an empty object if it is not a JSON object."""
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}
