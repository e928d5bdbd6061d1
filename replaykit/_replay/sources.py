"""Answer a trial's tool calls, from the sources that its mode lists.

`modes.py` says which sources a mode asks, and in which order. Each source is a method of
`ToolServer`. It returns an `Answer`, or `_EXECUTE` to let the real tool run, or None to leave the
call to the next source.

Serving and judging are apart on purpose. A write with a wrong argument gets the nearest recorded
result, so that the run goes on and the criteria alone decide.
"""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NoReturn

from attrs import evolve, frozen

from replaykit._errors import AnswerNotAvailable, CallRefused
from replaykit._intercept import guard
from replaykit._intercept.specs import UNBOUND
from replaykit._remedies import Remedy
from replaykit._replay.advice import may_run_commands, tools_given_commands
from replaykit._replay.answers import Answer, StandIn, faked_answer, may_be_data, recorded_answer
from replaykit._replay.fresh import FreshValues
from replaykit._replay.modes import Policy, Source
from replaykit._replay.recorded import SafeScript, Script, call_key, calls_agree, evidence_of
from replaykit._replay.stopping import StoppableSession
from replaykit._run.decode import Unrestorable
from replaykit._run.model import Run, ToolCall, all_calls
from replaykit._run.redaction import placeholders_in
from replaykit._session.logs import CallLog
from replaykit._suite.scenario import Fake, Scenario
from replaykit._text.facts import show, times
from replaykit._text.rejections import is_pause
from replaykit.criteria._evaluate import meet_the_same_rules, rules_out
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Fault, Position, Status

_EXECUTE = Answer()


@frozen
class Answered:
    """Which source answered one call."""

    source: Source
    tool: str
    """By the name that the scenario gives it."""
    index: int
    """The call's place in the run. A call that a tool made has the place of that tool's call."""
    is_inner: bool
    is_safe: bool
    """Whether writes were being withheld at the time."""
    is_text_from_log: bool = False
    """Whether the answer is text, as a log has it, although the real tool may return data."""


class ToolServer:
    """Answers the calls of one trial, and keeps account of how it did."""

    def __init__(
        self, session: StoppableSession, scenario: Scenario, policy: Policy, fresh: FreshValues
    ) -> None:
        self.answered: list[Answered] = []
        self.notes: list[str] = []
        """About answers that the real tool might not have given, which the agent cannot tell."""
        self.remedies: list[Remedy] = []
        """How to get an answer for each read that had none."""
        self._session = session
        self._scenario = scenario
        self._policy = policy
        self._sources = policy.sources
        self._fresh = fresh
        self._runs = [scenario.basis, *scenario.accepted]
        # The calls that tools make are recorded apart from the agent's, and so have own scripts.
        self._script = functools.cache(lambda inner: Script(self._runs, inner=inner))
        self._safe_script = functools.cache(
            lambda inner: SafeScript(map(scenario.in_own_terms, self._runs), inner=inner)
        )
        self._learned = {call_key(call): call for call in (scenario.learned or Run()).tool_calls}
        self._faked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def answer(self, log: CallLog) -> Answer | None:
        """Return what a call gets in place of executing, or None if it is to execute."""
        with self._lock:
            call = evolve(log.call(), name=self._scenario.recorded_name(log.tool.name))
            call = self._session.redact(self._fresh.call_as_recorded(call))
            is_write = self._is_write(log, call)
            if is_write and self._must_withhold(log, call):
                self._go_on_safely(log)
            for source in self._sources.writes if is_write else self._sources.reads:
                try:
                    answer = _SOURCES[source](self, log, call)
                except Unrestorable as error:
                    answer = self._refusal(
                        log, f"cannot be answered from the recording: its {error}", "error"
                    )
                if answer:
                    is_safe = self._session.guard.withholds_writes
                    facts = log.index, log.is_inner, is_safe, answer.is_text_from_log
                    self.answered.append(Answered(source, call.name, *facts))
                    return None if answer is _EXECUTE else answer
        raise AssertionError("Each list of sources ends with one that always answers.")

    def _is_write(self, log: CallLog, call: ToolCall) -> bool:
        """Guess whether a call writes. That chooses its sources, and never lets it execute."""
        known = Run(tools={log.tool.name: self._session.tool_info(log.tool)})
        return bool(evidence_of([call], self._scenario.in_own_terms(known).tools).done_writes)

    # Guarding a live trial

    def _must_withhold(self, log: CallLog, call: ToolCall) -> bool:
        """Check whether a write that is about to execute is certainly wrong."""
        if log.is_inner or not self._policy.guard_writes or self._session.guard.withholds_writes:
            return False
        if self._is_due_to_pause(log, call):
            return False
        # With no judge to excuse it, a write that code doubts is wrong too.
        golden = self._scenario.answer_key if self._policy.has_judge else None
        return rules_out(self._scenario.pure_criteria, self._session.run(), log.index, golden)

    def _is_due_to_pause(self, log: CallLog, call: ToolCall) -> bool:
        """Check whether this very call, in the golden, only paused to ask for a person's approval.

        Such a tool holds its own confirmation, which a live trial can test only by executing it.
        """

        def alike(calls: Iterable[ToolCall]) -> list[ToolCall]:
            in_turn = (each for each in calls if (each.name, each.turn) == (call.name, call.turn))
            return [each for each in in_turn if calls_agree(each, call)]

        pauses = alike(filter(is_pause, self._scenario.basis.tool_calls))
        if not pauses:
            return False
        return len(alike(self._session.run().tool_calls[: log.index])) < len(pauses)

    def _go_on_safely(self, log: CallLog) -> None:
        """Make a live trial a safe one, from this call on."""
        run = self._session.run()
        live = self._session.guard
        self._session.guard = evolve(live, withholds_writes=True)
        guard.exchange(live, self._session.guard)
        self._session.refuse_unwrapped()
        self._sources = evolve(self._policy, mode="safe").sources
        for index in Evidence(run).done_writes:
            if index != log.index:
                self._safe_script(False).note_write(run.tool_calls[index])
        self.notes.append(
            f"{run.place(log.index)}: {log.tool.name} did not execute, as the criteria rule it "
            "out. The rest of the trial ran in safe mode."
        )

    # The sources

    def _scenarios_answer(self, log: CallLog, call: ToolCall) -> Answer | None:
        """Refuse an excluded tool, and fake one that the scenario fakes."""
        tool, setting = log.tool, self._scenario.override(log.tool.name)
        if not self._session.guard.blocks(tool):
            return None
        if setting.use == "excluded":
            return self._refusal(log, "is excluded from this scenario")
        known = self._script(log.is_inner).recorded(call.name)
        if UNBOUND in call.arguments and not any(UNBOUND in each.arguments for each in known):
            why = f"{tool.name}() was given arguments that do not fit its signature"
            return Answer(error=TypeError(why))
        if not setting.is_faked:
            return None
        self._faked[call.name] += 1
        return faked_answer(setting.fake(self._faked[call.name] - 1), tool)

    def _real_tool(self, log: CallLog, call: ToolCall) -> Answer | None:
        """Let the tool execute, unless the guard forbids that or it would get a false secret."""
        if self._session.guard.blocks(log.tool):
            return None
        paths = placeholders_in(log.arguments, self._scenario.secrets.stand_ins)
        if log.tool.effect == "local" or (path := next(iter(paths), None)) is None:
            return _EXECUTE
        if self._session.guard.withholds_writes and not log.is_inner:
            return None
        why = (
            f"was not executed: {path} holds the placeholder for a recorded secret. "
            "Supply the secret through provide=, or replay in dry mode"
        )
        return self._refusal(log, why, "error")

    def _local_tool(self, log: CallLog, call: ToolCall) -> Answer | None:
        return self._real_tool(log, call) if log.tool.effect == "local" else None

    def _inner_read(self, log: CallLog, call: ToolCall) -> Answer | None:
        return self._real_tool(log, call) if log.is_inner else None

    def _earlier_turn(self, log: CallLog, call: ToolCall) -> Answer | None:
        """Before `from_turn`, give the golden's answer even if the arguments differ."""
        return self._recorded_path(log, call) if call.turn < self._policy.from_turn else None

    def _recorded_path(self, log: CallLog, call: ToolCall) -> Answer | None:
        """Serve the golden's next call to this tool, as dry mode does."""
        return self._served(log, self._script(log.is_inner).take(call))

    def _recorded_read(self, log: CallLog, call: ToolCall) -> Answer | None:
        return self._served(log, self._safe_script(log.is_inner).read(call))

    def _learned_read(self, log: CallLog, call: ToolCall) -> Answer | None:
        return self._served(log, self._learned.get(call_key(call)))

    def _reworded_read(self, log: CallLog, call: ToolCall) -> Answer | None:
        for recorded in self._safe_script(log.is_inner).reworded(call):
            if meet_the_same_rules(self._scenario.criteria, recorded, call, self._session.run()):
                self.notes.append(
                    f"{call.name} with {show(call.plain_args)} got the recorded answer to "
                    f"{show(recorded.plain_args)}."
                )
                return self._served(log, recorded)
        return None

    def _recorded_write(self, log: CallLog, call: ToolCall) -> Answer | None:
        script = self._safe_script(log.is_inner)
        recorded = script.write(call)
        if call in script.out_of_order:
            self.notes.append(
                f"{call.name} with {show(call.plain_args)} got the error that it got in the "
                "golden, but there it came before or after other writes. Only a live replay can "
                "show whether it would still be rejected."
            )
        return self._served(log, recorded)

    def _made_up_value(self, log: CallLog, call: ToolCall) -> Answer:
        return faked_answer(Fake(returns=StandIn()), log.tool)

    def _unavailable(self, log: CallLog, call: ToolCall) -> Answer:
        self.remedies += self._ways_to_an_answer(log, call)
        return Answer(error=AnswerNotAvailable(f"The answer of {log.tool.name} is not available."))

    def _off_the_path(self, log: CallLog, call: ToolCall) -> Answer:
        """End the trial at a call for which the recording has nothing left."""
        if known := self._script(log.is_inner).recorded(call.name):
            why = f"is one call too many: expected it {times(len(known))}"
        elif self._scenario.golden:
            why = "is not a tool that the golden called"
        else:
            why = "must not execute in this scenario, and has no recorded or faked answer"
        return self._refusal(log, f"{why}\n  called with {show(call.plain_args)}")

    # What the sources share

    def _served(self, log: CallLog, recorded: ToolCall | None) -> Answer | None:
        """Turn a recorded call, if there is one, into an answer with this trial's fresh values."""
        if recorded is None:
            return None
        outcome = self._fresh.follow(recorded.outcome)
        ran_out = functools.partial(self._run_out, log)
        answer = recorded_answer(recorded, outcome, log.tool, self._script(log.is_inner), ran_out)
        return evolve(answer, is_text_from_log=True) if may_be_data(recorded, log.tool) else answer

    def _ways_to_an_answer(self, log: CallLog, call: ToolCall) -> list[Remedy]:
        """List the steps after which a read that has no answer would get one."""
        tool, scenario = log.tool, self._scenario
        info = self._session.tool_info(tool)
        is_always_served = scenario.override(tool.name).is_withheld or not tool.live
        if is_always_served or info.effect == "write":
            return [Remedy("fake tool", (call.name,))]
        if info.effect is None and self._may_run_commands(log, call):
            return [Remedy("fake tool", (call.name,))]
        steps = [] if info.effect else [Remedy("declare reads", (tool.name,))]
        if self._policy.reads == "recorded":
            return [*steps, Remedy("learn with real reads", (scenario.name,))]
        return steps or [Remedy("learn", (scenario.name,))]

    def _may_run_commands(self, log: CallLog, call: ToolCall) -> bool:
        """Check whether `replaykit tools` would refuse to declare the tool a read."""
        known = self._session.toolbox.get(log.tool.name)
        parameters = known.all_parameters if known else set()
        for run in (self._session.unredacted(), *self._runs):
            if call.name in tools_given_commands(run):
                return True
            parameters.update(
                *(each.arguments for each in all_calls(run) if each.name == call.name)
            )
        return may_run_commands(log.tool.name, log.tool.description, parameters)

    def _run_out(self, log: CallLog) -> NoReturn:
        why = (
            "has no more recorded output, because in the golden the agent stopped waiting for it "
            "here"
        )
        raise self._refuse(log, why, "fail" if self._policy.mode != "safe" else "error")

    def _refusal(self, log: CallLog, why: str, status: Status = "fail") -> Answer:
        return Answer(error=self._refuse(log, why, status))

    def _refuse(self, log: CallLog, why: str, status: Status) -> CallRefused:
        """Stop the trial, and return the error for the agent."""
        run = self._session.unredacted()
        place = (
            run.place(log.index) if 0 <= log.index < len(run.tool_calls) else "after the last turn"
        )
        inner = " (called by another tool)" if log.is_inner else ""
        headline = f"{place}: {log.tool.name}{inner} {why}"
        position = Position.call(log.index)
        self._session.stop_for(
            Fault(headline, (), position, status, tool=log.tool.name, kind="refused call")
        )
        return CallRefused(headline)


_SOURCES: dict[Source, Callable[[ToolServer, CallLog, ToolCall], Answer | None]] = {
    Source.SCENARIO: ToolServer._scenarios_answer,
    Source.LOCAL: ToolServer._local_tool,
    Source.INNER_READ: ToolServer._inner_read,
    Source.EARLIER_TURN: ToolServer._earlier_turn,
    Source.REAL: ToolServer._real_tool,
    Source.RECORDED_READ: ToolServer._recorded_read,
    Source.LEARNED: ToolServer._learned_read,
    Source.REWORDED: ToolServer._reworded_read,
    Source.UNAVAILABLE: ToolServer._unavailable,
    Source.RECORDED_WRITE: ToolServer._recorded_write,
    Source.MADE_UP: ToolServer._made_up_value,
    Source.RECORDED_PATH: ToolServer._recorded_path,
    Source.REFUSED: ToolServer._off_the_path,
}
