"""Choose the recorded response to a request, by what the request says."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from attrs import frozen

from replaykit._instrument.providers import events
from replaykit._instrument.providers.api import Hidden
from replaykit._instrument.providers.request import ModelRequest, api_of
from replaykit._instrument.request_log import Served
from replaykit._replay.serving.fresh import FreshValues
from replaykit._runs.model import Run
from replaykit._runs.secrets.redact import PLACEHOLDER
from replaykit._runs.stamps import unstamped
from replaykit._runs.traffic import Exchange, Json, joined_request
from replaykit._runs.values.paths import MISSING
from replaykit._runs.values.tree import text_of
from replaykit.criteria._verdict import Mismatch

Difference = tuple[str, Any, Any]
_MOST_SHOWN = 8
_WIDTH = 100
_LEAD = 30


@frozen(eq=False)
class _Recorded:
    run: Run
    exchange: Exchange


class Responder:
    """One trial's progress through the recorded traffic. The first run is the golden."""

    def __init__(
        self, runs: Sequence[Run], fresh: FreshValues, hidden: Hidden, redact: Callable[[Any], Any]
    ) -> None:
        self._fresh, self._hidden, self._redact = fresh, hidden, redact
        self._following = runs[0]
        self._served = 0
        self._unused: dict[tuple[str, int], list[_Recorded]] = defaultdict(list)
        for run in runs:
            for exchange in run.exchanges:
                recorded = _Recorded(run, exchange)
                self._unused[_kind(exchange.endpoint, self._body(recorded))].append(recorded)

    @property
    def unasked(self) -> int:
        """How many of the recorded requests the agent has not made."""
        return max(len(self._following.exchanges) - self._served, 0)

    def take(self, request: ModelRequest) -> Served | None:
        body = request.whole
        alike = self._unused[_kind(request.endpoint, body)]
        alike.sort(key=lambda each: each.run is not self._following)
        # Requests that were made together may differ in nothing but a date.
        chosen = next((each for each in alike if self._body(each) == body), None) or next(
            (each for each in alike if not any(self._differences(self._body(each), body))), None
        )
        if chosen is None:
            return None
        alike.remove(chosen)
        self._following = chosen.run
        self._served += 1
        return self._response(chosen.exchange)

    def explain(self, request: ModelRequest) -> tuple[str, tuple[Mismatch, ...]]:
        """Why nothing answers a request, and how it differs from the nearest that is left."""
        body = self._redact(request.whole)
        kind = _kind(request.endpoint, body)
        left = [each for group in self._unused.values() for each in group]
        left = [each for each in left if each.run is self._following]
        if not left:
            return f"is one too many: the golden made {len(self._following.exchanges)}", ()
        same = [each for each in left if each.exchange.endpoint == request.endpoint]
        if not same:
            mismatch = Mismatch("endpoint", left[0].exchange.endpoint, request.endpoint)
            return "differs from the recording", (mismatch,)
        candidates = [each for each in same if each in self._unused[kind]] or same[:1]
        nearest = min(
            (list(self._differences(self._body(each), body)) for each in candidates), key=_distance
        )
        more = f" in {len(nearest)} places" * (len(nearest) > _MOST_SHOWN)
        return f"differs from the recording{more}", tuple(map(_shown, nearest[:_MOST_SHOWN]))

    def _body(self, recorded: _Recorded) -> Json:
        run, exchange = recorded.run, recorded.exchange
        body = joined_request(exchange.request, run.request_links, run.request_parts)
        return api_of(exchange.endpoint).without(body, self._hidden)

    def _response(self, exchange: Exchange) -> Served:
        response = self._fresh.follow(exchange.response)
        if events.is_stream(exchange.content_type):
            texts = self._fresh.follow(list(exchange.texts))
            chunks = list(events.written(response, texts, exchange.cuts))
        else:
            chunks = [response if isinstance(response, bytes) else json.dumps(response).encode()]
        return Served(exchange.status, exchange.content_type, chunks)

    def _differences(self, old: Any, new: Any, path: str = "") -> Iterator[Difference]:
        if old == new:
            return
        if isinstance(old, list) and isinstance(new, list):
            old, new = _keyed(old, new)
        if isinstance(old, dict) and isinstance(new, dict):
            for key in old | new:
                place = f"{path}.{key}" if path else str(key)
                yield from self._differences(old.get(key, MISSING), new.get(key, MISSING), place)
        elif not (isinstance(old, str) and self._reads_alike(old, new, path)):
            yield path, old, new

    def _reads_alike(self, old: str, new: Any, path: str) -> bool:
        key = path.rpartition(".")[2]
        if PLACEHOLDER.search(old) and isinstance(new, str | int):
            [new] = self._redact({key: new}).values()
        if not isinstance(new, str) or key == "model":  # The date in a model's id is no stamp.
            return False
        # The golden may have recognised a secret by a later use, which this trial has yet to make.
        known = PLACEHOLDER.split(unstamped(self._fresh.follow(old)))[::2]
        if len(known) == 1:
            return known[0] == unstamped(new)
        return bool(re.fullmatch(r"\S*".join(map(re.escape, known)), unstamped(new)))


def _kind(endpoint: str, body: Json) -> tuple[str, int]:
    conversation = body.get(api_of(endpoint).conversation)
    return endpoint, len(conversation) if isinstance(conversation, list) else 0


def _keyed(old: list[Any], new: list[Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Tools are paired by name, so that a new one does not displace the rest."""
    by_name = [{_tool_name(each): each for each in side} for side in (old, new)]
    if all(
        len(n) == len(side) and None not in n for n, side in zip(by_name, (old, new), strict=True)
    ):
        return by_name[0], by_name[1]
    return dict(enumerate(old)), dict(enumerate(new))


def _tool_name(entry: Any) -> str | None:
    own = entry.get("function", entry) if isinstance(entry, dict) else None
    if isinstance(own, dict) and own.keys() & {"description", "input_schema", "parameters"}:
        return name if isinstance(name := own.get("name"), str) else None
    return None


def _distance(differences: list[Difference]) -> tuple[int, float]:
    from rapidfuzz.fuzz import ratio

    return len(differences), -sum(ratio(str(old), str(new)) for _, old, new in differences)


def _shown(difference: Difference) -> Mismatch:
    """Both sides, from just before where they part."""
    path, *sides = difference
    are_texts = all(isinstance(side, str) for side in sides)
    old, new = (
        "nothing" if side is MISSING else unstamped(side) if are_texts else text_of(side)
        for side in sides
    )
    if old == new:
        old, new = map(json.dumps, sides)
        are_texts = False
    shared = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    start = max((min(len(old), len(new)) if shared is None else shared) - _LEAD, 0)

    def excerpt(text: str) -> str:
        part = "…" * bool(start) + text[start : start + _WIDTH] + "…" * (len(text) > start + _WIDTH)
        return json.dumps(part, ensure_ascii=False) if are_texts else part

    return Mismatch(path, excerpt(old), excerpt(new))
