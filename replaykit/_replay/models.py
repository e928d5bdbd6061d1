"""What a trial does with the agent's requests to its models.

Before a request goes, it may get another model and lose the tools that the scenario excludes.
Offline it is then answered from the recording, as it is in the turns before `from_turn`. Otherwise
it waits for its turn under the rate limit, and is sent again if the provider is busy or if a repair
will help. Whatever comes back is checked for tools that are not wrapped.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from attrs import evolve

from replaykit._llm.api import is_throttling, retry_after, why_hopeless
from replaykit._llm.content import tables
from replaykit._llm.request import ModelRequest
from replaykit._llm.request_log import RequestLog
from replaykit._replay.fresh import FreshValues
from replaykit._replay.modes import Policy
from replaykit._replay.offline import EarlierTurns, Responder
from replaykit._replay.stopping import StoppableSession
from replaykit._replay.throttle import Pace
from replaykit._replay.tool_requests import ToolRequests
from replaykit._run import clock
from replaykit._run.model import Run
from replaykit._run.traffic import Json
from replaykit._run.tree import nodes
from replaykit._suite.scenario import Scenario
from replaykit.criteria._verdict import START

_LONGEST_SLEEP = 0.5


class Models:
    """Decides for one trial what becomes of each request to a model."""

    def __init__(
        self,
        session: StoppableSession,
        scenario: Scenario,
        policy: Policy,
        fresh: FreshValues,
        pace: Pace,
        model: str | None,
    ) -> None:
        self.session = session
        self.pace = pace
        self.override = Override(model, scenario.basis) if model else None
        self.repairs = Repairs(scenario, model)
        self.tool_requests = ToolRequests(session, scenario, policy)
        self.responder: Responder | None = None
        if session.is_offline:
            runs = [scenario.basis, *scenario.accepted]
            self.responder = Responder(runs, fresh, self.tool_requests.hides, session.redact)
        self._earlier: EarlierTurns | None = None
        if policy.from_turn > 1:
            hides = self.tool_requests.hides
            self._earlier = EarlierTurns(
                scenario.basis, policy.from_turn, fresh, hides, session.redact
            )
        self._count = 0

    def begin(self, request: ModelRequest, in_tool: bool, turn: int) -> RequestLog:
        """Return the log for a new request, with its recorded response if it is to be served."""
        if self._earlier and self._earlier.serves(turn) and not in_tool:
            return self._in_earlier_turn(self._earlier, request, turn)
        if self.override and request.generates and not in_tool:
            request = self.override.applied(request)
        body = request.api.without(request.body, self.tool_requests.hides)
        if body is not request.body:
            request = evolve(request, body=body)
        log = _TrialRequest(self, request, in_tool)
        self._count += 1
        if self.responder:
            log.served = self.responder.take(request)
            if log.served is None:
                why, mismatches = self.responder.explain(request)
                self.session.stop(f"model request {self._count} {why}", "fail", START, mismatches)
                log.refuse(f"this request {why}")
        return log

    def _in_earlier_turn(
        self, earlier: EarlierTurns, request: ModelRequest, turn: int
    ) -> RequestLog:
        """Return the log for a request in a turn before `from_turn`, which is always served."""
        log = _TrialRequest(self, request, in_tool=False)
        log.holds_back = False
        log.served = earlier.take_next(request, turn)
        if log.served is None:
            why = "a request to the model has no recorded response"
            self._cannot_serve(turn, why)
            log.refuse(why)
        return log

    def _cannot_serve(self, turn: int, why: str) -> None:
        """End the trial as an error, because a turn before `from_turn` cannot be served."""
        advice = "Start from an earlier turn, or record the scenario again"
        self.session.stop(
            f"turn {turn} cannot be taken from the recording: {why}. {advice}", "error"
        )

    def end_turn(self, turn: int) -> None:
        """End the trial if a served turn was cut short, as the conversation is then another."""
        if self._earlier and self._earlier.has_responses_left(turn):
            self._cannot_serve(turn, "the agent made fewer requests to its model than the golden")

    def finish(self, is_complete: bool) -> None:
        """End the trial if recorded requests were not made, or the override had no effect."""
        session = self.session
        if self.responder and is_complete and (unasked := self.responder.unasked):
            made = f"{self._count} of the {self._count + unasked}"
            session.stop(
                f"the agent made only {made} requests to its model that the golden made", "fail"
            )
        if self.override and (why := self.override.failure(session.unredacted(), is_complete)):
            session.stop(
                f"the agent did not switch to the model {self.override.model}: {why}", "error"
            )


class _TrialRequest(RequestLog):
    """A trial's request, which waits for its turn, is retried, and has its response checked."""

    def __init__(self, models: Models, request: ModelRequest, in_tool: bool) -> None:
        super().__init__(models.session, request, in_tool)
        self.holds_back = request.generates and not models.session.is_offline
        self._models = models
        self._outgoing = request
        self._cleared: set[str] = set()
        self._refusals = 0
        self._not_before = self._sent_at = clock.now()

    def delay(self) -> float:
        if not self.served and self._models.session.stopped and not self.in_tool:
            self.refuse("the trial is over")
        if self.served:
            return 0.0
        self.last_heard = now = clock.now()  # Our own waiting is no silence of the provider's.
        if now < self._not_before:
            return min(self._not_before - now, _LONGEST_SLEEP)
        self._sent_at = now
        return self._models.pace.hold(self._not_before)

    def outgoing(self) -> ModelRequest:
        self._outgoing = self._models.repairs.applied(self.request)
        return self._outgoing

    def sent(self) -> None:
        super().sent()
        self._outgoing = self.request

    def should_retry(self, headers: Mapping[str, str]) -> bool:
        if self.served:
            return False
        if not self.reading.has_begun and is_throttling(self.status, self.reading.error):
            self._back_off(headers)
            return True
        self._models.pace.answered()
        if self.status != 400:
            return False
        repairs = self._models.repairs
        repairs.learn(self.error or "", self._outgoing)
        return repairs.applied(self._outgoing) is not self._outgoing

    def objection(self) -> str | None:
        if self.in_tool:
            return None
        guard = self._models.session.guard
        if self.keeper.spoilt and (guard.withholds_writes or guard.withheld):
            return (
                "the model's response could not be read, so it was stopped in case it asks for a "
                "tool that is not wrapped"
            )
        for asked in self.reading.asked.values():
            if asked.name and asked.name not in self._cleared:
                if why := self._models.tool_requests.objection(asked.name):
                    return why
                self._cleared.add(asked.name)
        return None

    def _back_off(self, headers: Mapping[str, str]) -> None:
        """Set the time of the next try after a refusal, or give up if waiting will not help."""
        pace = self._models.pace
        self._refusals += 1
        asked_wait = retry_after(headers, self.reading.error)
        if why := why_hopeless(headers, self.reading.error):
            self._give_up(f"{why} ({self.error})")
        elif seconds := pace.back_off(self._sent_at, self._refusals, asked_wait):
            self._not_before = clock.now() + seconds
        else:
            asked = f", and asks for a wait of {asked_wait:g} s" if asked_wait else ""
            self._give_up(
                "the rate limit is too low for even one trial. The provider answered "
                f"{self.error}{asked}; the throttle_budget setting allows "
                f"{pace.throttle.budget:g} s of waiting"
            )

    def _give_up(self, why: str) -> None:
        """End the trial, and answer the next try ourselves.

        Given the provider's own refusal, an SDK would wait for as long as that says.
        """
        self._models.session.stop(why, "error")
        self.refuse(why)


_ADVICE = "Have the agent get its model's name from replaykit.current_model(default)"


class Override:
    """Tries a scenario with another model in place of its main one.

    Only the requests for the model that did the work are changed, so a guardrail keeps its own. A
    trial that passed says nothing about a model that never answered, so afterwards we check that it
    did.
    """

    def __init__(self, model: str, golden: Run) -> None:
        self.model = model
        self.is_agents_own = False
        """Whether the agent has asked which model to use, and so makes the change itself."""
        self._then = golden.main_call
        self._main = self._then.requested_model if self._then else None
        self._helpers = {call.requested_model for call in golden.model_calls} - {self._main, None}
        self._had_tools = bool(golden.tool_calls)
        self._has_swapped = False

    def applied(self, request: ModelRequest) -> ModelRequest:
        """Return the request with the other model, if it is for the main one."""
        if self.is_agents_own or not self._is_main(request):
            return request
        self._main, self._has_swapped = request.model, True
        return request.with_model(self.model)

    def failure(self, run: Run, is_complete: bool) -> str | None:
        """Return why a run says nothing about the model that it was meant to try, or None."""
        if not is_complete and not (run.model_calls and run.model_calls[-1].error):
            return None  # It ended for a reason of its own.
        if self.is_agents_own and not run.model_calls:
            return None  # Its client is one that we cannot see.
        calls = [call for call in run.model_calls if self._names_override(call.requested_model)]
        if not calls:
            seen = ", ".join(sorted({str(call.requested_model) for call in run.model_calls}))
            what = f"the agent asked only for {seen}" if seen else "no call to a model was seen"
            return f"{what}. {_ADVICE}"
        if not (answers := [call.model for call in calls if not call.error]):
            return (
                f"the provider answered {calls[-1].error}\n  To try another provider's model, "
                "have the agent choose its client by replaykit.current_model(default)"
            )
        then, now = self._then, run.main_call
        # With no golden to go by, the first model that was asked may have been only a guardrail.
        if not then and now and not self._names_override(now.requested_model):
            return f"the work was done by {now.requested_model}. {_ADVICE}"
        is_unchanged = then and set(answers) == {then.model} and self.model != then.requested_model
        if is_unchanged and not _is_same_model(self.model, str(answers[0])):
            return f"{answers[0]} answered, as it did in the golden"
        return None

    def _is_main(self, request: ModelRequest) -> bool:
        """Check whether a request is for the main model, which may be newer than the golden."""
        if request.model in (self._main, self.model):
            return True
        has_tools = any(request.api.offered(request.body))
        is_new = not self._has_swapped and request.model not in self._helpers
        return is_new and (has_tools or not self._had_tools)

    def _names_override(self, requested: str | None) -> bool:
        """Check whether an id is the override's, with or without a provider's name in front."""
        return bool(requested) and (
            self.model.endswith(str(requested)) or str(requested).endswith(self.model)
        )


def _is_same_model(requested: str, answered: str) -> bool:
    """Check whether one id is the other, but for a provider in front or a version behind."""
    stem = requested.rpartition("/")[2].rpartition(":")[2].removesuffix("-latest")
    _, found, rest = answered.partition(stem or requested)
    return bool(found) and not any(map(str.isalpha, rest))


_ABOUT_THINKING = re.compile(r"thinking|signature", re.IGNORECASE)
_ABOUT_LIMIT = re.compile(r"max\w*[ _]?(\w+ )?tokens", re.IGNORECASE)
_LIMIT_KEYS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
)
_SETTINGS_KEYS = ("generationConfig", "generation_config", "inferenceConfig")
_LEAST_LIMIT = 1000


class Repairs:
    """Mends a request that the provider rejects because of something that the replay itself did.

    There are two such things. A trial hands the agent the golden's history, whose thinking blocks
    are bound to the prompt and the model of that day. And `--model` swaps in a model, *swapped_in*,
    that may write fewer tokens than the agent's framework asks of its own. Nothing is changed until
    the provider objects. From then on the trial's requests are mended as they are sent, and the run
    keeps the agent's own.
    """

    def __init__(self, scenario: Scenario, swapped_in: str | None) -> None:
        self._scenario = scenario
        self._swapped_in = swapped_in
        self._drops_old_thinking = False
        self._most_tokens: int | None = None

    def learn(self, rejection: str, request: ModelRequest) -> None:
        """Take note of why a request got a 400."""
        if _ABOUT_THINKING.search(rejection):
            self._drops_old_thinking = True
        if self._is_swapped(request) and _ABOUT_LIMIT.search(rejection):
            asked = max(_limits(request.body), default=0)
            # The message names the limit, in words that differ from provider to provider.
            numbers = [int(digits) for digits in re.findall(r"\b\d{1,9}\b", rejection)]
            if lower := [number for number in numbers if _LEAST_LIMIT <= number < asked]:
                self._most_tokens = max(lower)
                if f"{self._most_tokens} (exclusive)" in rejection:
                    self._most_tokens -= 1

    def applied(self, request: ModelRequest) -> ModelRequest:
        """Return the mended request: the same object, if there is nothing to mend."""
        body = request.body
        if self._drops_old_thinking and isinstance(body.get("messages"), list):
            body = {**body, "messages": list(map(self._without_old_thinking, body["messages"]))}
        if self._most_tokens and self._is_swapped(request):
            body = _limited(body, self._most_tokens)
        return request if body == request.body else evolve(request, body=body)

    def _is_swapped(self, request: ModelRequest) -> bool:
        return self._swapped_in is not None and request.model == self._swapped_in

    def _without_old_thinking(self, message: Any) -> Any:
        """Return a message without the golden's blocks of thinking.

        The trial's own blocks stay: if the provider rejects those, the agent is at fault.
        """
        if not isinstance(message, dict) or not tables(message.get("content")):
            return message
        blocks = [b for b in message["content"] if _signature(b) not in self._recorded_texts]
        return {**message, "content": blocks} if blocks else message

    @cached_property
    def _recorded_texts(self) -> set[str]:
        """Every text in the golden's inputs and responses, which includes their signatures."""
        texts = set()
        for turn in self._scenario.basis.turns:
            responses = [exchange.response for exchange in turn.exchanges]
            for _, node in nodes([turn.arguments, responses]):
                if isinstance(node, str) and node:
                    texts.add(node)
        return texts


def _signature(block: Any) -> str | None:
    """Return what binds a block of thinking to its conversation, in Messages and in Converse."""
    match block:
        case {"type": "thinking", "signature": str(signature)}:
            return signature
        case {"type": "redacted_thinking", "data": str(signature)}:
            return signature
        case {"reasoningContent": {"reasoningText": {"signature": str(signature)}}}:
            return signature
    return None


def _limits(body: Json) -> list[int]:
    """Return a request's limits on output tokens, under any API's key."""
    places = [body, *tables([body.get(key) for key in _SETTINGS_KEYS])]
    values = [place.get(key) for place in places for key in _LIMIT_KEYS]
    return [value for value in values if isinstance(value, int)]


def _limited(settings: Json, most: int) -> Json:
    """Return a request's body with each limit on output tokens lowered to *most*."""
    changed = dict(settings)
    for key, value in settings.items():
        if key in _LIMIT_KEYS and isinstance(value, int):
            changed[key] = min(value, most)
        elif key in _SETTINGS_KEYS and isinstance(value, dict):
            changed[key] = _limited(value, most)
    return changed
