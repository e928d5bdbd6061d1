"""What a trial does with the agent's requests to its models.

Before a request goes, it may get another model and lose the tools that the scenario excludes.
Offline it is then answered from the recording, as it is in the turns before `from_turn`. Otherwise
it waits for its turn under the rate limit, and is sent again if the provider is busy or if a repair
will help. Whatever comes back is checked for tools that are not wrapped.
"""

from collections.abc import Mapping

from attrs import evolve

from replaykit._instrument import clock
from replaykit._instrument.providers.refusals import is_throttling, retry_after, why_hopeless
from replaykit._instrument.providers.request import ModelRequest
from replaykit._instrument.request_log import RequestLog
from replaykit._replay.serving.earlier_turns import EarlierTurns
from replaykit._replay.serving.fresh import FreshValues
from replaykit._replay.serving.offline import Responder
from replaykit._replay.serving.override import Override
from replaykit._replay.serving.policy import Policy
from replaykit._replay.serving.repairs import Repairs
from replaykit._replay.serving.stopping import StoppableScope
from replaykit._replay.serving.throttle import Pace
from replaykit._replay.serving.tool_requests import ToolRequests
from replaykit._reports.scenario import Scenario
from replaykit.criteria._position import START

_LONGEST_SLEEP = 0.5


class Models:
    def __init__(
        self,
        scope: StoppableScope,
        scenario: Scenario,
        policy: Policy,
        fresh: FreshValues,
        pace: Pace,
        model: str | None,
    ) -> None:
        self.scope = scope
        self.pace = pace
        self.override = Override(model, scenario.basis) if model else None
        self.repairs = Repairs(scenario, model)
        self.tool_requests = ToolRequests(scope, scenario, policy)
        self.responder: Responder | None = None
        if scope.is_offline:
            runs = [scenario.basis, *scenario.accepted]
            self.responder = Responder(runs, fresh, self.tool_requests.hides, scope.redact)
        self._earlier: EarlierTurns | None = None
        if policy.from_turn > 1:
            hides = self.tool_requests.hides
            self._earlier = EarlierTurns(
                scenario.basis, policy.from_turn, fresh, hides, scope.redact
            )
        self._count = 0

    def begin(self, request: ModelRequest, in_tool: bool, turn: int) -> RequestLog:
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
                self.scope.stop(f"model request {self._count} {why}", "fail", START, mismatches)
                log.refuse(f"this request {why}")
        return log

    def _in_earlier_turn(
        self, earlier: EarlierTurns, request: ModelRequest, turn: int
    ) -> RequestLog:
        log = _TrialRequest(self, request, in_tool=False)
        log.holds_back = False
        log.served = earlier.take_next(request, turn)
        if log.served is None:
            why = "a request to the model has no recorded response"
            self._cannot_serve(turn, why)
            log.refuse(why)
        return log

    def _cannot_serve(self, turn: int, why: str) -> None:
        advice = "Start from an earlier turn, or record the scenario again"
        self.scope.stop(f"turn {turn} cannot be served: {why}. {advice}", "error")

    def end_turn(self, turn: int) -> None:
        """A served turn that was cut short leaves another conversation than the golden's."""
        if self._earlier and self._earlier.has_responses_left(turn):
            self._cannot_serve(turn, "the agent made fewer requests to its model than the golden")

    def finish(self, is_complete: bool) -> None:
        """Note what can be seen only when the conversation is over."""
        scope = self.scope
        if self.responder and is_complete and (unasked := self.responder.unasked):
            made = f"{self._count} of the {self._count + unasked}"
            scope.stop(f"the agent made only {made} recorded requests to its model", "fail")
        if self.override and (why := self.override.failure(scope.unredacted(), is_complete)):
            scope.stop(f"the override to {self.override.model} had no effect: {why}", "error")


class _TrialRequest(RequestLog):
    def __init__(self, models: Models, request: ModelRequest, in_tool: bool) -> None:
        super().__init__(models.scope, request, in_tool)
        self.holds_back = request.generates and not models.scope.is_offline
        self._models = models
        self._outgoing = request
        self._cleared: set[str] = set()
        self._refusals = 0
        self._not_before = self._sent_at = clock.now()

    def delay(self) -> float:
        if not self.served and self._models.scope.stopped and not self.in_tool:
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
            self._back_off(retry_after(headers, self.reading.error))
            return True
        self._models.pace.throttle.answered()
        if self.status != 400:
            return False
        repairs = self._models.repairs
        repairs.learn(self.error or "", self._outgoing)
        return repairs.applied(self._outgoing) is not self._outgoing

    def objection(self) -> str | None:
        if self.in_tool:
            return None
        guard = self._models.scope.guard
        if self.keeper.spoilt and (guard.withholds_writes or guard.withheld):
            return "the response could not be read, so it may ask for a tool that is not wrapped"
        for asked in self.reading.asked.values():
            if asked.name and asked.name not in self._cleared:
                if why := self._models.tool_requests.objection(asked.name):
                    return why
                self._cleared.add(asked.name)
        return None

    def _back_off(self, asked_wait: float | None) -> None:
        pace = self._models.pace
        self._refusals += 1
        if why := why_hopeless(self.reading.error):
            self._give_up(f"{why} ({self.error})")
        elif seconds := pace.back_off(self._sent_at, self._refusals, asked_wait):
            self._not_before = clock.now() + seconds
        else:
            asked = f", and asks for a wait of {asked_wait:g} s" if asked_wait else ""
            self._give_up(
                f"the rate limit is too low for even one trial. The provider answered {self.error}"
                f"{asked}; throttle_budget allows {pace.throttle.budget:g} s"
            )

    def _give_up(self, why: str) -> None:
        """The next try is answered by us. Given the real refusal, an SDK would wait as told."""
        self._models.scope.stop(why, "error")
        self.refuse(why)
