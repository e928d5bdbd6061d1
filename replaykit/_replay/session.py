"""A trial's session: it records like any run, and stands between the agent and the world.

Each tool call is logged, and then either executes or gets an answer from the `ToolServer`. Each
request to a model goes through `Models`. Whatever a trial has started stays under its guard for
good, also after the trial has ended.
"""

from attrs import evolve

from replaykit._errors import CallRefused, UsageError
from replaykit._intercept.context import ACTIVE, RunContext, Watch
from replaykit._intercept.guard import refuse_if_stray
from replaykit._intercept.specs import AgentSpec, Args, Kwargs, ToolSpec
from replaykit._llm.request import ModelRequest
from replaykit._llm.request_log import RequestLog, refused
from replaykit._replay.fresh import FreshValues
from replaykit._replay.models import Models
from replaykit._replay.modes import Policy
from replaykit._replay.sources import ToolServer
from replaykit._replay.stopping import StoppableSession, TrialOver
from replaykit._replay.throttle import Pace
from replaykit._run.model import Run, ToolCall
from replaykit._suite.migrate import why_outdated
from replaykit._suite.project import Settings
from replaykit._suite.scenario import Scenario

MOST_CALLS = 20_000
_MOST_LATE_REQUESTS = 20


class TrialSession(StoppableSession):
    def __init__(
        self,
        scenario: Scenario,
        policy: Policy,
        settings: Settings,
        fresh: FreshValues,
        pace: Pace,
        model: str | None,
    ) -> None:
        super().__init__(settings, policy.guard(scenario))
        self.is_offline = not policy.sources.has_real_model
        self._scenario = scenario
        self._policy = policy
        self._fresh = fresh
        self.known_secrets = scenario.secrets
        self.tools = ToolServer(self, scenario, policy, fresh)
        self.models = Models(self, scenario, policy, fresh, pace, model)
        self.covers: list[tuple[int, ...]] = []
        """With the adaptive user, the recorded messages that each turn stands for."""
        self._late_requests = 0

    @property
    def is_in_turn(self) -> bool:
        return bool(self._turns) and not self._turns[-1].ended

    @property
    def is_executing(self) -> bool:
        return any(turn.is_executing for turn in self._turns)

    @property
    def requests(self) -> list[list[RequestLog]]:
        """Each turn's requests to models."""
        return [list(turn.requests) for turn in self._turns]

    @property
    def executed_calls(self) -> list[ToolCall]:
        """The calls that went to the real tool, with their results so far."""
        logs = [log for turn in self._turns for log in (*turn.calls, *turn.inner_calls)]
        return [log.call() for log in logs if log.stand_in is None]

    def unredacted(self) -> Run:
        """Return the run so far, with the scenario's names, effects and varying values."""
        run = self._fresh.run_as_recorded(self._scenario.in_own_terms(super().unredacted()))
        if not self.covers:
            return run
        covers = dict(enumerate(self.covers))
        turns = [evolve(turn, covers=covers.get(n, ())) for n, turn in enumerate(run.turns)]
        return evolve(run, turns=tuple(turns))

    def claims(self, context: RunContext) -> bool:
        return True

    def hides(self, name: str) -> bool:
        return self._scenario.override(name).use == "excluded"

    def meet_unguarded(self, why: str, live: bool) -> None:
        if self._policy.may_withhold(self.guard) or not live:
            self.stop(why, "error")
            raise TrialOver(why)

    def begin_turn(self, context: RunContext, agent: AgentSpec, args: Args, kwargs: Kwargs) -> None:
        """Do nothing, because the trial opens its own turns."""

    def begin_call(
        self, context: RunContext, tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        """Log a tool call and attach its answer, if it is served. Raise if it may not happen."""
        is_withheld = self.guard.blocks(tool)
        if self.call_count >= MOST_CALLS:
            self.stop(f"stopped after {MOST_CALLS} tool calls", "fail")
        if why := why_outdated(self._scenario.basis, tool.name, is_late=self.is_finishing):
            self.stop(why, "error")
        # Read first: a trial that is given up is stopped and then closed, and a call that came
        # between the two looks would otherwise execute with no log.
        is_closed = self.closed
        # A real tool that is under way may finish: half of its work could be worse than all.
        if self.stopped and (is_withheld or not context.inside_tool):
            raise TrialOver(f"{tool.name} was not executed: its trial is over")
        if is_closed:
            refuse_if_stray(tool)
        log = None
        if context.turn is not None and not is_closed:
            log = self.log_call(context, tool, args, kwargs)
        if log is not None:
            if answer := self.tools.answer(log):
                log.stand_in = answer.deliver
                log.is_served = True
            return self.traced(log)
        if is_withheld:
            why = (
                f"{tool.name} was called outside the agent's turns, where it cannot be answered "
                "from the recording"
            )
            self.stop(why, "error")
            raise CallRefused(why)
        return None

    def begin_request(self, context: RunContext, request: ModelRequest) -> RequestLog | None:
        if context.turn is None or (self.closed and not self.stopped):
            if self.is_offline and request.counts_tokens:  # A constructor can often do without.
                return refused(request, "tokens cannot be counted offline, outside a turn")
            self.pass_request(f"{request.endpoint}, outside the agent's turns,")
            return None
        with self._lock:
            if self.stopped and not context.inside_tool:
                self._late_requests += 1
            # An error response ends most agents, and frameworks clean up better after one.
            if self._late_requests > _MOST_LATE_REQUESTS:
                raise TrialOver("the model was not called: its trial is over")
            log = self.models.begin(request, context.inside_tool, self._turn_number(context))
            self.log_request(context, log)
        return log

    def pass_request(self, endpoint: str) -> None:
        if self.is_offline:
            why = (
                f"{endpoint} cannot be answered from the recording in offline mode. It was not sent"
            )
            self.stop(why, "error")
            raise TrialOver(why)

    def model(self) -> str | None:
        if (override := self.models.override) is None:
            return None
        override.is_agents_own = True
        return override.model


def refuse_inside_trial(what: str) -> None:
    """Raise inside a trial, where a new run would take the agent out from under the guard."""
    context = ACTIVE.get()
    if context and context.session.guard and context.session.claims(context):
        raise UsageError(f"{what} cannot be called from inside a replay.")
