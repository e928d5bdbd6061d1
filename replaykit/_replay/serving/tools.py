"""Answer the calls that a trial must not execute.

The scenario's own word comes first: a tool may be excluded or faked. Any other is served from the
recording. Serving and judging are apart on purpose. A call with a wrong argument gets the nearest
recorded result, so that the run goes on and the criteria alone decide.
"""

import functools
import threading
from collections import Counter
from typing import NoReturn

from attrs import evolve

from replaykit._errors import CallRefused
from replaykit._instrument.recording.calls import CallLog
from replaykit._instrument.specs import UNBOUND
from replaykit._replay.serving.answers import Answer, faked_answer, recorded_answer
from replaykit._replay.serving.fresh import FreshValues
from replaykit._replay.serving.script import Script
from replaykit._replay.serving.stopping import StoppableScope
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import ToolCall
from replaykit._runs.secrets.redact import placeholders_in
from replaykit._runs.values.decode import Unrestorable
from replaykit.criteria._meaning.text import show, times
from replaykit.criteria._position import Position
from replaykit.criteria._verdict import Fault, Status


class ToolServer:
    def __init__(self, scope: StoppableScope, scenario: Scenario, fresh: FreshValues) -> None:
        self._scope = scope
        self._scenario = scenario
        self._fresh = fresh
        self._runs = [scenario.basis, *scenario.accepted]
        self._scripts: dict[bool, Script] = {}
        self._faked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def answer(self, log: CallLog) -> Answer | None:
        """What the call gets in place of executing, or None if it is to execute."""
        if not self._scope.guard.blocks(log.tool):
            return self._unless_it_holds_a_placeholder(log)
        try:
            with self._lock:
                return self._served(log)
        except Unrestorable as error:
            return self._refusal(log, f"cannot be served: its {error}", "error")

    def _unless_it_holds_a_placeholder(self, log: CallLog) -> Answer | None:
        paths = [] if log.tool.effect == "local" else list(placeholders_in(log.arguments))
        if not paths:
            return None
        why = (
            f"was not executed: {paths[0]} holds the placeholder for a recorded secret. "
            "Supply the secret through provide=, or replay in dry mode"
        )
        return self._refusal(log, why, "error")

    def _served(self, log: CallLog) -> Answer:
        tool = log.tool
        setting = self._scenario.override(tool.name)
        if setting.use == "excluded":
            return self._refusal(log, "is excluded from this scenario")
        script = self._script(log.is_inner)
        call = evolve(self._scope.redact(log.call()), name=self._scenario.recorded_name(tool.name))
        known = script.recorded(call.name)
        if UNBOUND in call.arguments and not any(UNBOUND in each.arguments for each in known):
            why = f"{tool.name}() was given arguments that do not fit its signature"
            return Answer(error=TypeError(why))
        if setting.is_faked:
            earlier_calls = self._faked[call.name]
            self._faked[call.name] += 1
            return faked_answer(setting.fake(earlier_calls), tool)
        if recorded := script.take(call):
            return self._recorded(log, recorded)
        if known:
            why = f"is one call too many: expected it {times(len(known))}"
        elif self._scenario.golden:
            why = "is not a tool that the golden called"
        else:
            why = "is to be served, and has nothing recorded"
        return self._refusal(log, f"{why}\n  called with {show(call.plain_args)}")

    def _recorded(self, log: CallLog, recorded: ToolCall) -> Answer:
        outcome = self._fresh.follow(recorded.outcome)
        ran_out = functools.partial(self._run_out, log)
        return recorded_answer(recorded, outcome, log.tool, self._script(log.is_inner), ran_out)

    def _script(self, inner: bool) -> Script:
        if inner not in self._scripts:
            self._scripts[inner] = Script(self._runs, inner=inner)
        return self._scripts[inner]

    def _run_out(self, log: CallLog) -> NoReturn:
        why = "cannot be served to its end: in the golden, the agent did not wait for that"
        raise self._refuse(log, why, "fail")

    def _refusal(self, log: CallLog, why: str, status: Status = "fail") -> Answer:
        return Answer(error=self._refuse(log, why, status))

    def _refuse(self, log: CallLog, why: str, status: Status) -> CallRefused:
        """Stop the trial, and give the error for the agent."""
        run = self._scope.unredacted()
        place = run.place(log.index) if 0 <= log.index < len(run.tool_calls) else "a late call"
        inner = " (called by another tool)" if log.is_inner else ""
        headline = f"{place}: {log.tool.name}{inner} {why}"
        position = Position.call(log.index)
        self._scope.stop_for(
            Fault(headline, (), position, status, tool=log.tool.name, kind="refused call")
        )
        return CallRefused(headline)
