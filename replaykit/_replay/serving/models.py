"""What a trial does with the agent's requests to its models."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from attrs import evolve

from replaykit._instrument import registry
from replaykit._instrument.naming import our_name
from replaykit._instrument.providers.refusals import is_throttling, retry_after, why_hopeless
from replaykit._instrument.providers.request import ModelRequest
from replaykit._instrument.recording.requests import RequestLog
from replaykit._replay.serving.fresh import FreshValues
from replaykit._replay.serving.offline import Responder
from replaykit._replay.serving.override import Override
from replaykit._replay.serving.throttle import Pace
from replaykit._reports.scenario import Scenario
from replaykit._runs.traffic import OfferedTool
from replaykit.criteria._position import START

if TYPE_CHECKING:
    from replaykit._replay.serving.scope import TrialScope

HOW_TO_WRAP = "Put @replaykit.tool on its function, or replaykit.wrap around its client or agent"
_LONGEST_SLEEP = 0.5


def how_to_name(tool: str) -> str:
    return f"If a dispatcher has it, say so: replaykit.wrap(..., effect={{{tool!r}: 'write'}})"


class Models:
    def __init__(
        self,
        scope: "TrialScope",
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
        self._scenario = scenario
        runs = [scenario.basis, *scenario.accepted]
        self._routes = {t.name: t for run in runs for t in run.offered if t.wrapped_as}
        if not scenario.basis.exchanges:
            called = (c.name for c in scenario.basis.tool_calls if c.delivery != "transcript")
            self._routes |= {name: OfferedTool(name, wrapped_as=name) for name in called}
        self._unwrapped = {t.name for run in runs for t in run.offered if t.asked_for}
        self._unwrapped -= self._routes.keys()
        self._offered = {tool.name: tool for tool in scenario.basis.offered}
        self._named = [scenario.current_name(name) for name in scenario.tools]
        self._excludes = any(each.use == "excluded" for each in scenario.tools.values())
        self._responder = (
            Responder(runs, fresh, self._hides, scope.redact) if scope.is_offline else None
        )
        self._count = 0

    def begin(self, request: ModelRequest, in_tool: bool) -> RequestLog:
        if self.override and request.generates and not in_tool:
            request = self.override.applied(request)
        if (body := request.api.without(request.body, self._hides)) is not request.body:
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

    def objection(self, name: str) -> str | None:
        """Stop the trial if the agent would answer a request for that tool by executing it."""
        offered = self.scope.ledger.offered.get(name) or self._offered.get(name)
        if name in registry.PSEUDO_TOOLS or (offered and offered.hosted) or self._is_wrapped(name):
            return None
        # Behind a dispatcher, a tool that has never been called looks like an unwrapped one.
        may_be_wrapped = name not in self._unwrapped and any(
            not route.announced for route in self._routes.values()
        )
        why = f"the model asked for {name}, which "
        if self._hides(name):
            self.scope.stop(why := f"{why}is excluded from this scenario", "fail", START)
        elif not offered and self.scope.ledger.knows_all_offers:
            return None  # The model made it up.
        elif self.scope.guard.dry and may_be_wrapped and name not in self._routes:
            self.scope.stop(why := f"{why}is not a tool that the golden called", "fail", START)
        elif self.scope.guard.dry or (
            self._scenario.override(name).is_withheld and not may_be_wrapped
        ):
            why += f"is not wrapped, and so would really execute. {self._remedy(name)}"
            self.scope.stop(why, "error")
        else:
            return None
        return why

    def _is_wrapped(self, name: str) -> bool:
        if route := self._routes.get(name):
            now = self._scenario.current_name(route.wrapped_as or name)
            if route.dispatcher:
                is_there = route.dispatcher in registry.DISPATCHERS
            else:  # One that is wrapped only when it is needed has to be taken on trust.
                is_there = not route.announced
            if is_there or registry.is_tool(now):
                return True
        return our_name(name) is not None

    def _remedy(self, name: str) -> str:
        if (route := self._routes.get(name)) and route.dispatcher:
            return (
                f"In the golden it went through {route.dispatcher}: put replaykit.wrap around that"
            )
        remedy = f"{HOW_TO_WRAP}, and record again" if self._scenario.golden else HOW_TO_WRAP
        return f"{remedy}. {how_to_name(name)}" if registry.DISPATCHERS else remedy

    def _hides(self, name: str) -> bool:
        if not self._excludes or name in registry.PSEUDO_TOOLS:
            return False
        route = self._routes.get(name)
        ours = self._scenario.current_name(route.wrapped_as or name) if route else None
        if name in self._named or not (ours := ours or our_name(name, self._named)):
            return self.scope.hides(name)
        return self.scope.hides(ours)


class _TrialRequest(RequestLog):
    def __init__(self, models: Models, request: ModelRequest, in_tool: bool) -> None:
        super().__init__(models.scope, request, in_tool)
        self.holds_back = request.generates and not models.scope.is_offline
        self._models = models
        self._cleared: set[str] = set()
        self._tries = 0
        self._not_before = self._sent = time.monotonic()

    def delay(self) -> float:
        if not self.served and self._models.scope.stopped and not self.in_tool:
            self.refuse("the trial is over")
        if self.served:
            return 0.0
        if (rest := self._not_before - time.monotonic()) > 0:
            return min(rest, _LONGEST_SLEEP)
        self._sent = time.monotonic()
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
            self._not_before = time.monotonic() + seconds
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
        if self.recorder.spoilt and (guard.dry or guard.withheld):
            return "the response could not be read, so it may ask for a tool that is not wrapped"
        for asked in self.reading.asked.values():
            if asked.name and asked.name not in self._cleared:
                if why := self._models.objection(asked.name):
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
