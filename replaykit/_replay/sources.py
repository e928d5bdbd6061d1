"""Answer the calls that a trial must not execute.

The scenario's own word comes first: a tool may be excluded or faked. Any other is served from the
recording: by `Script` where the path counts, and by `SafeScript` where only the outcome does.

Serving and judging are apart on purpose. A write with a wrong argument gets the nearest recorded
result, so that the run goes on and the criteria alone decide.
"""

import functools
import threading
from collections import Counter
from typing import NoReturn

from attrs import evolve

from replaykit._errors import AnswerNotAvailable, CallRefused
from replaykit._intercept import guard
from replaykit._intercept.specs import UNBOUND
from replaykit._replay.answers import Answer, StandIn, faked_answer, may_be_data, recorded_answer
from replaykit._replay.fresh import FreshValues
from replaykit._replay.options import Policy
from replaykit._replay.recorded import SafeScript, Script, call_key, evidence_of
from replaykit._replay.stopping import StoppableSession
from replaykit._run.decode import Unrestorable
from replaykit._run.model import Run, ToolCall
from replaykit._run.redaction import placeholders_in
from replaykit._session.logs import CallLog
from replaykit._suite.scenario import Fake, Scenario
from replaykit._text.facts import show, times
from replaykit.criteria._evaluate import meet_the_same_rules, rules_out
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Fault, Position, Status


class ToolServer:
    def __init__(
        self,
        session: StoppableSession,
        scenario: Scenario,
        policy: Policy,
        fresh: FreshValues,
    ) -> None:
        self.served_tools: set[str] = set()
        """By the names that the scenario gives them."""
        self.served_writes: list[CallLog] = []
        self.made_up: list[CallLog] = []
        """Those of them that got a bland value, for want of a recorded one."""
        self.real_reads: list[CallLog] = []
        """Those that the recording could not answer, and that executed or had been learned."""
        self.reworded: list[tuple[ToolCall, ToolCall]] = []
        """Each read that got the answer to a recorded search in other words, with that one."""
        self.served_as_text: set[str] = set()
        """The tools with no return annotation that were served a log's JSON as text."""
        self.ruled_out: CallLog | None = None
        """The write at which `guard_writes` made a live trial a safe one."""
        self._session = session
        self._scenario = scenario
        self._policy = policy
        self._fresh = fresh
        self._stand_ins = scenario.secrets.stand_ins
        self._runs = [scenario.basis, *scenario.accepted]
        self._script = functools.cache(lambda inner: Script(self._runs, inner=inner))
        self._safe_script = functools.cache(
            lambda inner: SafeScript(map(scenario.in_own_terms, self._runs), inner=inner)
        )
        self._learned = {call_key(call): call for call in (scenario.learned or Run()).tool_calls}
        self._faked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def answer(self, log: CallLog) -> Answer | None:
        """What the call gets in place of executing, or None if it is to execute."""
        with self._lock:
            if self._policy.guard_writes and not self._session.guard.withholds_writes:
                self._guard_write(log)
            try:
                if self._session.guard.blocks(log.tool):
                    return self._withheld(log)
                if log.tool.effect == "local":
                    return None
                if self._session.guard.withholds_writes and (answer := self._declared_read(log)):
                    return answer
            except Unrestorable as error:
                return self._refusal(log, f"cannot be served: its {error}", "error")
        if paths := list(placeholders_in(log.arguments, self._stand_ins)):
            why = (
                f"was not executed: {paths[0]} holds the placeholder for a recorded secret. "
                "Supply the secret through provide=, or replay in dry mode"
            )
            return self._refusal(log, why, "error")
        return None

    @property
    def out_of_order(self) -> list[ToolCall]:
        """The writes that the real tool might have rejected, or not, at that point."""
        return self._safe_script(False).out_of_order if self.served_writes else []

    def _withheld(self, log: CallLog) -> Answer:
        tool, call = log.tool, self._in_own_terms(log)
        self.served_tools.add(call.name)
        setting = self._scenario.override(tool.name)
        if setting.use == "excluded":
            return self._refusal(log, "is excluded from this scenario")
        known = self._script(log.is_inner).recorded(call.name)
        if UNBOUND in call.arguments and not any(UNBOUND in each.arguments for each in known):
            why = f"{tool.name}() was given arguments that do not fit its signature"
            return Answer(error=TypeError(why))
        if setting.is_faked:
            earlier_calls = self._faked[call.name]
            self._faked[call.name] += 1
            return faked_answer(setting.fake(earlier_calls), tool)
        if self._policy.follows_the_path or not self._session.guard.withholds_writes:
            return self._next_in_script(log, call)
        if self._is_write(log, call):
            return self._safe_write(log, call)
        if earlier := self._in_earlier_turn(log, call):
            return earlier
        recorded = self._safe_script(log.is_inner).read(call) or self._learned.get(call_key(call))
        return self._recorded(log, recorded) if recorded else self._unrecorded_read(log, call)

    def _next_in_script(self, log: CallLog, call: ToolCall) -> Answer:
        script = self._script(log.is_inner)
        if recorded := script.take(call):
            return self._recorded(log, recorded)
        if known := script.recorded(call.name):
            why = f"is one call too many: expected it {times(len(known))}"
        elif self._scenario.golden:
            why = "is not a tool that the golden called"
        else:
            why = "is to be served, and has nothing recorded"
        return self._refusal(log, f"{why}\n  called with {show(call.plain_args)}")

    def _safe_write(self, log: CallLog, call: ToolCall) -> Answer:
        self.served_writes.append(log)
        if recorded := self._safe_script(log.is_inner).write(call):
            return self._recorded(log, recorded)
        self.made_up.append(log)
        return faked_answer(Fake(returns=StandIn()), log.tool)

    def _declared_read(self, log: CallLog) -> Answer | None:
        """Recorded answers come first, because the real world has moved on since the golden."""
        call = self._in_own_terms(log)
        if self._is_write(log, call):  # The scenario's file says so, and it is the safer word.
            return self._safe_write(log, call)
        if log.is_inner:
            return None
        if earlier := self._in_earlier_turn(log, call):
            return earlier
        prefers_real = self._policy.prefers_real_reads
        if not prefers_real and (recorded := self._safe_script(False).read(call)):
            return self._recorded(log, recorded)
        if any(placeholders_in(log.arguments, self._stand_ins)):
            return self._unrecorded_read(log, call)
        self.real_reads.append(log)
        learned = self._learned.get(call_key(call))
        if learned and not self._policy.learn and not prefers_real:
            return self._recorded(log, learned)
        return None

    def _in_earlier_turn(self, log: CallLog, call: ToolCall) -> Answer | None:
        """Before `from_turn`, a read gets the golden's answer even if its arguments differ."""
        if call.turn >= self._policy.from_turn:
            return None
        recorded = self._script(log.is_inner).take(call)
        return self._recorded(log, recorded) if recorded else None

    def _unrecorded_read(self, log: CallLog, call: ToolCall) -> Answer:
        for recorded in self._safe_script(log.is_inner).reworded(call):
            if meet_the_same_rules(self._scenario.criteria, recorded, call, self._run_so_far()):
                self.reworded.append((call, recorded))
                return self._recorded(log, recorded)
        return Answer(error=AnswerNotAvailable(f"The answer of {log.tool.name} is not available."))

    def _guard_write(self, log: CallLog) -> None:
        """Make the trial a safe one from this call on, if the criteria already rule it out."""
        if log.is_inner or not self._is_write(log, self._in_own_terms(log)):
            return
        run = self._run_so_far()
        if not rules_out(self._scenario.pure_criteria, run, log.index):
            return
        self.ruled_out = log
        live = self._session.guard
        self._session.guard = evolve(live, withholds_writes=True)
        guard.exchange(live, self._session.guard)
        self._session.refuse_unwrapped()
        for index in Evidence(run).done_writes:
            if index != log.index:
                self._safe_script(False).note_write(run.tool_calls[index])

    def _is_write(self, log: CallLog, call: ToolCall) -> bool:
        """This chooses how a call is served. A guess never lets one execute."""
        known = Run(tools={log.tool.name: self._session.tool_info(log.tool)})
        return bool(evidence_of([call], self._scenario.in_own_terms(known).tools).done_writes)

    def _in_own_terms(self, log: CallLog) -> ToolCall:
        call = self._session.redact(log.call())
        return evolve(call, name=self._scenario.recorded_name(call.name))

    def _run_so_far(self) -> Run:
        return self._scenario.in_own_terms(self._session.run())

    def _recorded(self, log: CallLog, recorded: ToolCall) -> Answer:
        self.served_tools.add(recorded.name)
        if may_be_data(recorded, log.tool):
            self.served_as_text.add(log.tool.name)
        outcome = self._fresh.follow(recorded.outcome)
        ran_out = functools.partial(self._run_out, log)
        return recorded_answer(recorded, outcome, log.tool, self._script(log.is_inner), ran_out)

    def _run_out(self, log: CallLog) -> NoReturn:
        why = "cannot be served to its end: in the golden, the agent did not wait for that"
        raise self._refuse(log, why, "fail" if self._policy.mode != "safe" else "error")

    def _refusal(self, log: CallLog, why: str, status: Status = "fail") -> Answer:
        return Answer(error=self._refuse(log, why, status))

    def _refuse(self, log: CallLog, why: str, status: Status) -> CallRefused:
        """Stop the trial, and give the error for the agent."""
        run = self._session.unredacted()
        place = run.place(log.index) if 0 <= log.index < len(run.tool_calls) else "a late call"
        inner = " (called by another tool)" if log.is_inner else ""
        headline = f"{place}: {log.tool.name}{inner} {why}"
        position = Position.call(log.index)
        self._session.stop_for(
            Fault(headline, (), position, status, tool=log.tool.name, kind="refused call")
        )
        return CallRefused(headline)
