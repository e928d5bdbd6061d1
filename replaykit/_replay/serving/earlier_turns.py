"""Answer the requests to a model in the turns before `from_turn`, without comparing them.

The prompt may well have changed: that is what the later turns are to test. So each request gets
the next response that was recorded in its turn. Only where a turn has several kinds of request,
such as a guardrail's beside the main one, does it matter what the request looks like.
"""

from collections.abc import Callable
from typing import Any

from replaykit._instrument.providers.api import Hidden
from replaykit._instrument.providers.request import ModelRequest
from replaykit._instrument.request_log import Served
from replaykit._replay.serving.fresh import FreshValues
from replaykit._replay.serving.offline import Responder
from replaykit._runs.model import Run
from replaykit._runs.traffic import ABANDONED, Exchange, Json, joined_request


class EarlierTurns(Responder):
    def __init__(
        self,
        golden: Run,
        from_turn: int,
        fresh: FreshValues,
        hidden: Hidden,
        redact: Callable[[Any], Any],
    ) -> None:
        super().__init__([golden], fresh, hidden, redact)
        self._golden = golden
        self._left = [list(turn.exchanges) for turn in golden.turns[: from_turn - 1]]

    def serves(self, turn: int) -> bool:
        return turn <= len(self._left)

    def take_next(self, request: ModelRequest, turn: int) -> Served | None:
        """None if the turn has no more responses in the form that the request asks for."""
        body, left = request.whole, self._left[turn - 1]

        def likeness(exchange: Exchange) -> tuple[bool, bool]:
            recorded = self._request(exchange)
            offers_alike = bool(recorded.get("tools")) == bool(body.get("tools"))
            return offers_alike, recorded.get("model") == body.get("model")

        usable = []
        for exchange in left:
            streams_alike = bool(self._request(exchange).get("stream")) == bool(body.get("stream"))
            if exchange.endpoint == request.endpoint and streams_alike:
                usable.append(exchange)
        if not usable:
            return None
        chosen = max(usable, key=likeness)
        left.remove(chosen)
        return self._response(chosen)

    def has_responses_left(self, turn: int) -> bool:
        """Whether the agent has made fewer requests in a served turn than the golden did."""
        left = self._left[turn - 1] if self.serves(turn) else []
        return any(exchange.failure != ABANDONED for exchange in left)

    def _request(self, exchange: Exchange) -> Json:
        golden = self._golden
        return joined_request(exchange.request, golden.request_links, golden.request_parts)
