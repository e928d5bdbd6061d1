"""Ask the judge's model for JSON data that fits a schema.

    spent = Spent()
    data = open_model(project.settings).ask(prompt, schema, spent=spent)

Two kinds of trouble are dealt with here. A request that did not get through is sent again: after a
wait if the provider is busy, and in a plainer form if the server takes no schema. An answer that
cannot be used is asked for once more. Whatever remains is a `NoAnswer`.
"""

import json
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from attrs import define, evolve

from replaykit._errors import ReplaykitError, UsageError
from replaykit._instrument.active import Activation
from replaykit._instrument.providers.api import Reading, tables
from replaykit._instrument.providers.refusals import (
    is_providers_fault,
    is_throttling,
    retry_after,
    why_hopeless,
)
from replaykit._judge.endpoints import Endpoint, Question, Response, open_endpoint
from replaykit._judge.images import Image
from replaykit._runs.prices import Prices
from replaykit._runs.traffic import Json, ModelCall, priced
from replaykit._runs.values.tree import text_of
from replaykit._store.project import Settings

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
