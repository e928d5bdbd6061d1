"""Choose the recorded response to a request, by what the request says.

Requests may come in any order, so each is compared with all that are left. Two are alike if they
differ only in what changes from run to run by itself: clocks, folders, fresh ids and redacted
secrets. Our own comparison decides that, and deepdiff only shows what remains of a request that
nothing answers.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from replaykit._llm.api import Hidden
from replaykit._llm.request import ModelRequest, api_of
from replaykit._llm.request_log import Served
from replaykit._replay.fresh import FreshValues, Parts
from replaykit._run import streams
from replaykit._run.model import Run
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.stamps import unstamped_pair
from replaykit._run.traffic import ABANDONED, Exchange, Json, joined_request
from replaykit._run.tree import MISSING, Difference, differences, text_of
from replaykit.criteria._verdict import Mismatch

_TOOL_KEYS = ("description", "input_schema", "inputSchema", "parameters")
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
                self._unused[_bucket(exchange.endpoint, self._body(recorded))].append(recorded)

    @property
    def following(self) -> Run:
        """The run from which the last response came."""
        return self._following

    @property
    def unasked(self) -> int:
        """How many of the recorded requests the agent has not made."""
        # One that the agent abandoned may now be called off before it is even sent.
        needed = [each for each in self._following.exchanges if each.failure != ABANDONED]
        return max(len(needed) - self._served, 0)

    def take(self, request: ModelRequest) -> Served | None:
        """Return the recorded response to a request, or None. Each is given only once."""
        body = request.whole
        candidates = self._unused[_bucket(request.endpoint, body)]
        candidates.sort(key=lambda each: each.run is not self._following)
        # Requests that were made together may differ in nothing but a date.
        equal = (each for each in candidates if self._body(each) == body)
        chosen = next(equal, None) or self._first_alike(candidates, body)
        # The recording may have a stand-in where the agent has the real value.
        chosen = chosen or self._first_alike(candidates, self._redact(body))
        if chosen is None:
            return None
        candidates.remove(chosen)
        self._following = chosen.run
        if chosen.exchange.failure != ABANDONED:
            self._served += 1
        return self._response(chosen.exchange)

    def explain(self, request: ModelRequest) -> tuple[str, tuple[Mismatch, ...]]:
        """Return why nothing answers a request, and how it differs from the nearest one left."""
        body = self._redact(request.whole)
        left = [each for group in self._unused.values() for each in group]
        left = [each for each in left if each.run is self._following]
        if not left:
            return f"is one too many: the golden made {len(self._following.exchanges)}", ()
        same_endpoint = [each for each in left if each.exchange.endpoint == request.endpoint]
        if not same_endpoint:
            mismatch = Mismatch("endpoint", left[0].exchange.endpoint, request.endpoint)
            return "differs from the recording", (mismatch,)
        same_length = self._unused[_bucket(request.endpoint, body)]
        candidates = [each for each in same_endpoint if each in same_length] or same_endpoint[:1]
        comparison = _Comparison(self._following, self._fresh, self._redact)
        pairs = [
            comparison.differing_parts(self._body(each), body) or ({}, {}) for each in candidates
        ]
        nearest = min((differences(old, new) for old, new in pairs), key=_distance)
        why = "differs from the recording"
        if len(nearest) > _MOST_SHOWN:
            why += f" in {len(nearest)} places"
        return why, tuple(map(_as_mismatch, nearest[:_MOST_SHOWN]))

    def _first_alike(self, candidates: list[_Recorded], body: Json) -> _Recorded | None:
        """Return the first recorded request that differs from *body* only in what may vary.

        The response to it may repeat those parts, so they are paired with this trial's.
        """
        for recorded in candidates:
            comparison = _Comparison(recorded.run, self._fresh, self._redact)
            if not comparison.differing_parts(self._body(recorded), body):
                for old, new in comparison.varied:
                    self._fresh.learn_parts(old, new)
                return recorded
        return None

    def _body(self, recorded: _Recorded) -> Json:
        """Return the body of a recorded request, without the tools that this trial hides."""
        run, exchange = recorded.run, recorded.exchange
        body = joined_request(exchange.request, run.request_links, run.request_parts)
        return api_of(exchange.endpoint).without(body, self._hidden)

    def _response(self, exchange: Exchange) -> Served:
        """Return a recorded response, with this trial's fresh values in it."""
        response = self._fresh.follow(exchange.response)
        if isinstance(response, bytes):
            chunks = [response] if exchange.status else []
        elif streams.parser_for(exchange.content_type):
            texts = self._fresh.follow(list(exchange.texts))
            chunks = list(
                streams.write_stream(exchange.content_type, response, texts, exchange.cuts)
            )
        else:
            chunks = [json.dumps(response).encode()]
        # If the SDK tried again when this was recorded, it may do so now without waiting.
        headers = {"content-type": exchange.content_type, "retry-after-ms": "1", **exchange.headers}
        silence = exchange.seconds * 2 + 1 if exchange.failure == ABANDONED else 0.0
        return Served(exchange.status, headers, chunks, exchange.failure, silence)


class _Comparison:
    """Compares a request of a recorded run with one of this trial."""

    def __init__(self, run: Run, fresh: FreshValues, redact: Callable[[Any], Any]) -> None:
        self._run, self._fresh, self._redact = run, fresh, redact
        self.varied: list[tuple[Parts, Parts]] = []
        """The varying parts of each two texts that were alike."""

    def differing_parts(self, old: Any, new: Any, key: Any = None) -> tuple[Any, Any] | None:
        """Return both values without the parts that are alike, or None if nothing is left."""
        if old == new:
            return None
        if isinstance(old, str):
            return self._differing_texts(old, new, key)
        if isinstance(old, list) and isinstance(new, list):
            rest = self.differing_parts(*_keyed(old, new))
            # deepdiff can line up a list of plain values, if it is given all of it.
            is_flat = not any(isinstance(item, dict | list) for item in old + new)
            return (old, new) if rest and is_flat and len(old) != len(new) else rest
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return old, new
        old_rest, new_rest = dict(old), dict(new)
        for shared in old.keys() & new.keys():
            if rest := self.differing_parts(old[shared], new[shared], shared):
                old_rest[shared], new_rest[shared] = rest
            else:
                del old_rest[shared], new_rest[shared]
        return (old_rest, new_rest) if old_rest or new_rest else None

    def _differing_texts(self, old: str, new: Any, key: Any) -> tuple[Any, Any] | None:
        """Return a recorded text and a new value with marks for what may vary, or None if alike."""
        given = new
        if PLACEHOLDER.search(old) and isinstance(new, str | int):
            [new] = self._redact({str(key): new}).values()
        if not isinstance(new, str) or key == "model":  # The date in a model's id is no stamp.
            return old, given
        _, old_parts = self._fresh.varying.split(old)
        then, _ = self._fresh.varying.split(self._fresh.follow(old))
        now, new_parts = self._fresh.varying.split(new)
        then, now = unstamped_pair(then, now, self._run.started)
        # The golden may have recognised a secret by a later use, which this trial has yet to make.
        known = PLACEHOLDER.split(then)[::2]
        if then != now and not (
            known[1:] and re.fullmatch(r"\S*".join(map(re.escape, known)), now)
        ):
            return then, now
        self.varied.append((old_parts, new_parts))
        return None


def _bucket(endpoint: str, body: Json) -> tuple[str, int]:
    """Return what requests that are alike have in common, so that few need comparing."""
    conversation = body.get(api_of(endpoint).conversation)
    return endpoint, len(conversation) if isinstance(conversation, list) else 0


def _keyed(old: list[Any], new: list[Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Return two lists as dicts whose keys pair their items.

    Tools are paired by name, so that a new one does not displace the rest.
    """
    old_tools = {_tool_name(each): each for each in old}
    new_tools = {_tool_name(each): each for each in new}
    are_distinct = len(old_tools) == len(old) and len(new_tools) == len(new)
    if are_distinct and None not in old_tools and None not in new_tools:
        return old_tools, new_tools
    return dict(enumerate(old)), dict(enumerate(new))


def _tool_name(entry: Any) -> str | None:
    """Return the name in a tool's definition, or None if *entry* is something else."""
    if not isinstance(entry, dict):
        return None
    own = entry.get("function") or entry.get("toolSpec") or entry
    if isinstance(own, dict) and not own.keys().isdisjoint(_TOOL_KEYS):
        return name if isinstance(name := own.get("name"), str) else None
    return None


def _distance(found: list[Difference]) -> tuple[int, float]:
    """Return a key that sorts fewer and smaller differences first."""
    from rapidfuzz.fuzz import ratio

    return len(found), -sum(ratio(str(each.old), str(each.new)) for each in found)


def _as_mismatch(difference: Difference) -> Mismatch:
    """Return a difference for display, with both sides from just before where they part."""
    old, new = difference.old, difference.new
    are_texts = isinstance(old, str) and isinstance(new, str)
    if not are_texts:
        old, new = _as_text(old), _as_text(new)
        if old == new:  # As 1 and "1" are.
            old, new = json.dumps(difference.old), json.dumps(difference.new)
    shared = 0
    while shared < min(len(old), len(new)) and old[shared] == new[shared]:
        shared += 1
    start = max(shared - _LEAD, 0)
    old, new = _excerpt(old, start), _excerpt(new, start)
    if are_texts:
        old, new = json.dumps(old, ensure_ascii=False), json.dumps(new, ensure_ascii=False)
    return Mismatch(difference.path, old, new)


def _as_text(value: Any) -> str:
    return "nothing" if value is MISSING else text_of(value)


def _excerpt(text: str, start: int) -> str:
    part = text[start : start + _WIDTH]
    if start:
        part = f"…{part}"
    if len(text) > start + _WIDTH:
        part = f"{part}…"
    return part


class EarlierTurns(Responder):
    """Answers the requests to a model in the turns before `from_turn`, without comparing them.

    The prompt may well have changed: that is what the later turns are to test. So each request gets
    the next response that was recorded in its turn. Only where a turn has several kinds of request,
    such as a guardrail's beside the main one, does it matter what the request looks like.
    """

    def __init__(
        self,
        golden: Run,
        from_turn: int,
        fresh: FreshValues,
        hidden: Hidden,
        redact: Callable[[Any], Any],
    ) -> None:
        super().__init__([golden], fresh, hidden, redact)
        self._left = [list(turn.exchanges) for turn in golden.turns[: from_turn - 1]]

    def serves(self, turn: int) -> bool:
        """Check whether a turn is one of those that are served from the recording."""
        return turn <= len(self._left)

    def take_next(self, request: ModelRequest, turn: int) -> Served | None:
        """Return the turn's next response in the form that the request asks for, or None."""
        body, left = request.whole, self._left[turn - 1]

        usable = []
        for exchange in left:
            recorded = self._body(_Recorded(self._following, exchange))
            streams_alike = bool(recorded.get("stream")) == bool(body.get("stream"))
            offers_alike = bool(recorded.get("tools")) == bool(body.get("tools"))
            if exchange.endpoint == request.endpoint and streams_alike:
                usable.append(
                    ((offers_alike, recorded.get("model") == body.get("model")), exchange)
                )
        if not usable:
            return None
        _, chosen = max(usable, key=lambda pair: pair[0])
        left.remove(chosen)
        return self._response(chosen)

    def has_responses_left(self, turn: int) -> bool:
        """Check whether the agent has made fewer requests in a served turn than the golden."""
        left = self._left[turn - 1] if self.serves(turn) else []
        return any(exchange.failure != ABANDONED for exchange in left)
