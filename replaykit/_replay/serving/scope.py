"""A trial's scope: it decides, call by call, what executes and what is served."""

import functools
import os
import tempfile
from collections import defaultdict
from typing import Any, NoReturn

from attrs import evolve

from replaykit._errors import CallRefused, UsageError
from replaykit._instrument.active import ACTIVE, Args, Kwargs, Strand
from replaykit._instrument.guard import Guard, refuse_if_stray
from replaykit._instrument.intercept import Watch
from replaykit._instrument.providers.request import ModelRequest
from replaykit._instrument.recording.logs import CallLog
from replaykit._instrument.recording.requests import RequestLog
from replaykit._instrument.recording.scope import RecordingScope
from replaykit._instrument.specs import UNBOUND, AgentSpec, ToolSpec
from replaykit._replay.serving.answers import Answer, faked_answer, recorded_answer
from replaykit._replay.serving.fresh import FreshValues
from replaykit._replay.serving.models import Models
from replaykit._replay.serving.script import Script
from replaykit._replay.serving.throttle import Pace
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Delivery
from replaykit._runs.secrets.redact import placeholders_in
from replaykit._runs.values.decode import Unrestorable
from replaykit._store.project import Settings
from replaykit.criteria._evaluate import Mode
from replaykit.criteria._meaning.text import show, times
from replaykit.criteria._position import Position
from replaykit.criteria._verdict import Fault, Mismatch, Status

MOST_CALLS = 20_000
_MOST_LATE_REQUESTS = 20


class TrialOver(BaseException):
    """Ends an agent that goes on after its trial has been stopped, even one that catches all."""


class TrialScope(RecordingScope):
    guard: Guard

    def __init__(
        self,
        scenario: Scenario,
        mode: Mode,
        settings: Settings,
        fresh: FreshValues,
        pace: Pace,
        model: str | None,
    ) -> None:
        super().__init__(settings.redact, sees_models=settings.model_traffic)
        self.is_offline = mode == "offline"
        self.faults: list[Fault] = []
        self.stopped = False
        self.guard = guard_for(scenario, mode)
        self._scenario = scenario
        self._fresh = fresh
        self._scripts: dict[bool, Script] = {}
        self.models = Models(self, scenario, fresh, pace, model)
        self._late_requests = 0
        self._faked: dict[str, int] = defaultdict(int)

    def stop(
        self,
        headline: str,
        status: Status,
        position: Position | None = None,
        mismatches: tuple[Mismatch, ...] = (),
    ) -> None:
        """Note why the trial cannot go on. Only the first reason counts."""
        position = position or Position.gap(self.call_count)
        self._stop_for(Fault(headline, mismatches, position, status))

    def _stop_for(self, fault: Fault) -> None:
        with self._lock:
            if not self.stopped and not self.closed:
                self.faults.append(fault)
                self.stopped = True

    @property
    def is_in_turn(self) -> bool:
        return any(not turn.ended for turn in self._turns[-1:])

    @property
    def is_executing(self) -> bool:
        return any(turn.is_executing for turn in self._turns)

    def has_started(self, task: object) -> bool:
        return task in self._work

    def claims(self, strand: Strand) -> bool:
        """For ever: what a trial started stays under its guard."""
        return True

    def hides(self, name: str) -> bool:
        return self._scenario.override(name).use == "excluded"

    def begin_turn(self, strand: Strand, agent: AgentSpec, args: Args, kwargs: Kwargs) -> None:
        """The trial opens its own turns."""

    def begin_call(
        self, strand: Strand, tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        withheld = self.guard.blocks(tool)
        if self.call_count >= MOST_CALLS:
            self.stop(f"stopped after {MOST_CALLS} tool calls", "fail")
        # A real tool that is under way may finish: half of its work could be worse than all.
        if self.stopped and (withheld or not strand.inside_tool):
            raise TrialOver(f"{tool.name} was not executed: its trial is over")
        if self.closed:
            refuse_if_stray(tool)
        in_turn = strand.turn is not None and not self.closed
        with self._lock:
            log = self.log_call(strand, tool, args, kwargs) if in_turn else None
            position = self.call_count - 1
        if log is None:
            if withheld:
                why = "was called outside the agent's turns, where it cannot be served"
                self._refuse(f"{tool.name} {why}", "error")
        elif withheld:
            log.stand_in = functools.partial(self._serve, log, tool, position)
        elif tool.effect != "local" and (path := next(iter(placeholders_in(log.arguments)), None)):
            why = (
                f"was not executed: {path} holds the placeholder for a recorded secret. "
                "Supply the secret through provide=, or replay in dry mode"
            )
            log.stand_in = lambda delivery: self._refuse_call(log, position, why, "error")
        return (log and self.spans and self.spans.call(log)) or log

    def begin_request(self, strand: Strand, request: ModelRequest) -> RequestLog | None:
        if strand.turn is None or (self.closed and not self.stopped):
            self.pass_request(f"{request.endpoint}, outside the agent's turns,")
            return None
        with self._lock:
            self._late_requests += self.stopped and not strand.inside_tool
            # An error response ends most agents, and frameworks clean up better after one.
            if self._late_requests > _MOST_LATE_REQUESTS:
                raise TrialOver("the model was not called: its trial is over")
            log = self.models.begin(request, strand.inside_tool)
            self.log_request(strand, log)
        return log

    def pass_request(self, endpoint: str) -> None:
        if self.is_offline:
            why = f"{endpoint} cannot be served offline. It was not sent"
            self.stop(why, "error")
            raise TrialOver(why)

    def model(self) -> str | None:
        if (override := self.models.override) is None:
            return None
        override.is_agents_own = True
        return override.model

    def _serve(self, log: CallLog, tool: ToolSpec, position: int, delivery: Delivery | None) -> Any:
        try:
            answer = self._answer(log, tool, position)
        except Unrestorable as error:
            self._refuse_call(log, position, f"cannot be served: its {error}", "error")
        return answer.deliver(delivery)

    def _answer(self, log: CallLog, tool: ToolSpec, position: int) -> Answer:
        setting = self._scenario.override(tool.name)
        if setting.use == "excluded":
            self._refuse_call(log, position, "is excluded from this scenario")
        script = self._script(log.is_inner)
        call = evolve(self.redact(log.call()), name=self._scenario.recorded_name(tool.name))
        known = script.recorded(call.name)
        if UNBOUND in call.arguments and not any(UNBOUND in each.arguments for each in known):
            raise TypeError(f"{tool.name}() was given arguments that do not fit its signature")
        if setting.is_faked:
            with self._lock:
                self._faked[call.name] += 1
                return faked_answer(setting.fake(self._faked[call.name] - 1), tool)
        with self._lock:
            recorded = script.take(call)
        if recorded is None:
            too_many = f"is one call too many: expected it {times(len(known))}"
            unknown = (
                "is not a tool that the golden called"
                if self._scenario.golden
                else "is to be served, and has nothing recorded"
            )
            why = too_many if known else unknown
            self._refuse_call(log, position, f"{why}\n  called with {show(call.plain_args)}")
        why = "cannot be served to its end: in the golden, the agent did not wait for that"
        ran_out = functools.partial(self._refuse_call, log, position, why)
        return recorded_answer(
            recorded, self._fresh.follow(recorded.outcome), tool, script, ran_out
        )

    def _script(self, inner: bool) -> Script:
        with self._lock:
            if inner not in self._scripts:
                runs = [self._scenario.basis, *self._scenario.accepted]
                self._scripts[inner] = Script(runs, inner=inner)
            return self._scripts[inner]

    def _refuse_call(
        self, log: CallLog, position: int, why: str, status: Status = "fail"
    ) -> NoReturn:
        run = self.unredacted()
        place = run.place(position) if 0 <= position < len(run.tool_calls) else "a late call"
        inner = " (called by another tool)" if log.is_inner else ""
        headline, tool = f"{place}: {log.tool.name}{inner} {why}", log.tool.name
        at = Position.call(position)
        self._stop_for(Fault(headline, (), at, status, tool=tool, kind="refused call"))
        raise CallRefused(headline)

    def _refuse(self, headline: str, status: Status) -> NoReturn:
        self.stop(headline, status)  # First, because the agent may swallow the error.
        raise CallRefused(headline)


def refuse_inside_trial(what: str) -> None:
    """A run of its own would take the agent out from under the trial's guard."""
    strand = ACTIVE.get()
    if strand and strand.scope.guard and strand.scope.claims(strand):
        raise UsageError(f"{what} cannot be called from inside a replay.")


def guard_for(scenario: Scenario, mode: Mode) -> Guard:
    settings = {scenario.current_name(name): each for name, each in scenario.tools.items()}
    return Guard(
        notes=os.path.join(tempfile.gettempdir(), f"replaykit-{os.urandom(16).hex()}"),
        dry=mode != "live",
        withheld=tuple(name for name, each in settings.items() if each.is_withheld),
        permitted=tuple(name for name, each in settings.items() if each.use == "real"),
    )
