"""What a trial does with the agent's requests to its models."""

from collections.abc import Mapping

from attrs import evolve

from replaykit._instrument import clock
from replaykit._instrument.providers.refusals import is_throttling, retry_after, why_hopeless
from replaykit._instrument.providers.request import ModelRequest
from replaykit._instrument.request_log import RequestLog
from replaykit._replay.serving.fresh import FreshValues
from replaykit._replay.serving.offline import Responder
from replaykit._replay.serving.override import Override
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
        fresh: FreshValues,
        pace: Pace,
        model: str | None,
    ) -> None:
        self.scope = scope
        self.pace = pace
        self.override = Override(model, scenario.basis) if model else None
        self.outage: str | None = None
        """How the last response broke off, if that was for overload."""
        self.tool_requests = ToolRequests(scope, scenario)
        runs = [scenario.basis, *scenario.accepted]
        self._responder = (
            Responder(runs, fresh, self.tool_requests.hides, scope.redact)
            if scope.is_offline
            else None
        )
        self._count = 0

    def begin(self, request: ModelRequest, in_tool: bool) -> RequestLog:
        if self.override and request.generates and not in_tool:
            request = self.override.applied(request)
        if (
            body := request.api.without(request.body, self.tool_requests.hides)
        ) is not request.body:
            request = evolve(request, body=body)
        log = _TrialRequest(self, request, in_tool)
        self._count += 1
        if self._responder:
            log.served = self._responder.take(request)
            if log.served is None:
                why, mismatches = self._responder.explain(request)
                self.scope.stop(f"model request {self._count} {why}", "fail", START, mismatches)
                log.refuse(f"this request {why}")
        return log

    def finish(self, is_complete: bool) -> None:
        """Note what can be seen only when the conversation is over."""
        scope = self.scope
        if self.outage and not is_complete:
            scope.stop(f"the provider broke off its response: {self.outage}", "error")
        if self._responder and is_complete and (unasked := self._responder.unasked):
            made = f"{self._count} of the {self._count + unasked}"
            scope.stop(f"the agent made only {made} recorded requests to its model", "fail")
        if self.override and (why := self.override.failure(scope.unredacted(), is_complete)):
            scope.stop(f"the override to {self.override.model} had no effect: {why}", "error")


class _TrialRequest(RequestLog):
    def __init__(self, models: Models, request: ModelRequest, in_tool: bool) -> None:
        super().__init__(models.scope, request, in_tool)
        self.holds_back = request.generates and not models.scope.is_offline
        self._models = models
        self._cleared: set[str] = set()
        self._tries = 0
        self._not_before = self._sent = clock.now()

    def delay(self) -> float:
        if not self.served and self._models.scope.stopped and not self.in_tool:
            self.refuse("the trial is over")
        if self.served:
            return 0.0
        if (rest := self._not_before - clock.now()) > 0:
            return min(rest, _LONGEST_SLEEP)
        self._sent = clock.now()
        return self._models.pace.hold(self._not_before)

    def should_retry(self, headers: Mapping[str, str]) -> bool:
        if self.served:
            return False
        pace, error = self._models.pace, self.reading.error
        if self.reading.has_begun or not is_throttling(self.status, error):
            pace.throttle.answered()
            return False
        self._tries += 1
        if why := why_hopeless(error):
            self._give_up(f"{why} ({self.error})")
        elif seconds := pace.back_off(self._sent, self._tries, wait := retry_after(headers, error)):
            self._not_before = clock.now() + seconds
        else:
            asked = f", and asks for a wait of {wait:g} s" if wait else ""
            self._give_up(
                f"the rate limit is too low for even one trial. The provider answered {self.error}"
                f"{asked}; throttle_budget allows {pace.throttle.budget:g} s"
            )
        return True

    def objection(self) -> str | None:
        if self.in_tool:
            return None
        guard = self._models.scope.guard
        if self.keeper.spoilt and (guard.dry or guard.withheld):
            return "the response could not be read, so it may ask for a tool that is not wrapped"
        for asked in self.reading.asked.values():
            if asked.name and asked.name not in self._cleared:
                if why := self._models.tool_requests.objection(asked.name):
                    return why
                self._cleared.add(asked.name)
        return None

    def feed(self, chunk: bytes) -> None:
        super().feed(chunk)
        is_cut = self.reading.has_begun and is_throttling(self.status, self.reading.error)
        self._models.outage = self.error if is_cut and not self.served else None

    def _give_up(self, why: str) -> None:
        """The next try is answered by us. Given the real refusal, an SDK would wait as told."""
        self._models.scope.stop(why, "error")
        self.refuse(why)
