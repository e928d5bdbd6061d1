"""What a safe trial could not show the agent, and what that means for its verdict.

A *gap* is a read that got no true answer: nothing was recorded and the tool could not execute, or
it executed and its back end was out of reach. That never counts against the agent. A wrong write is
wrong all the same. But if the agent merely left something undone or unsaid after a gap, we cannot
tell whether it would have with the answer, and the trial is an error. The same goes for an
agent that raises after a write was given a made-up value.
"""

import functools
import re
from collections.abc import Iterator, Sequence

from attrs import evolve

from replaykit._instrument import registry
from replaykit._instrument.specs import declared_effect
from replaykit._replay.advice import command, how_to_declare, may_run_commands, tools_given_commands
from replaykit._replay.plans import Plan
from replaykit._replay.serving.safe import was_unanswered
from replaykit._replay.serving.tools import ToolServer
from replaykit._runs.model import Effect, Run, ToolCall, ToolInfo, all_calls
from replaykit._runs.secrets.redact import PLACEHOLDER
from replaykit._runs.values.tree import unstorable
from replaykit._store.project import Project
from replaykit._store.toml_text import key_text
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._foresight import is_asked_for
from replaykit.criteria._meaning.text import listed, show
from replaykit.criteria._position import Position
from replaykit.criteria._verdict import Check, Fault, Verdict

_OUT_OF_REACH = re.compile(r"Connect|Timeout|Network|OperationalError|URLError|gaierror")
_OWN_DOING = ("forbidden call", "extra call", "wrong order", "refused call", "over budget")
_MOST_NAMED = 3


class Gaps:
    """*run* is the trial's, once it is closed."""

    def __init__(self, plan: Plan, server: ToolServer, run: Run, project: Project) -> None:
        self._plan = plan
        self._project = project
        self._server = server
        self._run = run
        calls = run.tool_calls
        self._real = [log.index for log in server.real_reads if log.index < len(calls)]
        self._gaps = [index for index, call in enumerate(calls) if was_unanswered(call)]
        self._gaps += [index for index in self._real if was_out_of_reach(calls[index])]
        inner = [call for turn in run.turns for call in turn.inner_calls]
        self._starved = {c.within: c for c in inner if was_unanswered(c) and c.within in self._real}
        """By the index of a real read, a call of its own that got no answer."""
        self._gaps = sorted({*self._gaps, *(i for i in self._real if i in self._starved)})

    def excused_run(self) -> Run:
        """The run to score, in which those reads did not fail."""
        if not self._gaps:
            return self._run
        gaps = [self._run.tool_calls[index] for index in self._gaps]
        turns = []
        for turn in self._run.turns:
            calls = [evolve(c, raised=None) if c in gaps else c for c in turn.tool_calls]
            turns.append(evolve(turn, tool_calls=tuple(calls)))
        return evolve(self._run, turns=tuple(turns))

    def excuse(self, checks: Sequence[Check]) -> tuple[Check, ...]:
        """Make errors of the failures, if a gap could explain every one of them."""
        faults = [fault for check in checks for fault in check.faults]
        if not all(map(self._may_follow_from_a_gap, faults)):
            return tuple(checks)
        return tuple(
            evolve(check, faults=tuple(evolve(each, status="error") for each in check.faults))
            for check in checks
        )

    def notes(self, verdict: Verdict) -> Iterator[str]:
        """What to say beside the verdict."""
        if (log := self._server.ruled_out) and log.index < len(self._run.tool_calls):
            yield (
                f"{self._run.place(log.index)}: {log.tool.name} did not execute, as the criteria "
                "rule it out. The trial went on in safe mode."
            )
        yield from list(dict.fromkeys(map(self._describe, self._gaps)))[:_MOST_NAMED]
        yield from list(dict.fromkeys(self._makeshifts()))[:_MOST_NAMED]
        cause = verdict.cause
        if cause and cause.kind == "raised" and (tools := self._made_up_before(cause.position)):
            yield (
                f"{listed(tools)} gave a made-up value, as none is recorded. To choose one, set "
                f"returns under [tools.{key_text(tools[0])}]."
            )
        if cause and cause.kind == "raised" and (tools := sorted(self._server.served_as_text)):
            yield (
                f"{listed(tools)} gave text, as the log has it. If the real tool returns data, "
                "annotate its return type, such as `-> dict`."
            )
        written = [log.index for log in self._server.served_writes]
        late = [index for index in self._real if written and index > written[0]]
        if late and not verdict.passed:
            tools = sorted({self._run.tool_calls[index].name for index in late})
            yield (
                f"{listed(tools)} gave a real answer after a write that was only served, so it "
                "could not show that write. If that misled the agent, replay live."
            )

    def learned(self) -> list[ToolCall]:
        """The real answers that are fit to be served later."""
        # To serve a read whose own calls write would hide those from the criteria.
        writing = {log.index for log in self._server.served_writes if log.is_inner}
        found = []
        for index in self._real:
            call = self._run.tool_calls[index]
            is_whole = call.finished and not unstorable([call.outcome, call.raised], "")
            if is_whole and index not in self._gaps and index not in writing:
                found.append(evolve(call, turn=1, batch=1, seconds=0.0))
        return found

    def _makeshifts(self) -> Iterator[str]:
        """The answers that may not be those of the real tool, although the agent cannot tell."""
        server, calls = self._server, self._run.tool_calls
        for log in server.served_writes:
            if log.is_inner and log.index in self._real:
                yield (
                    f"{calls[log.index].name} is declared to read, but called {log.tool.name}, "
                    "which did not execute. If that only reads too, declare it."
                )
        for call in server.out_of_order:
            yield (
                f"{call.name} with {show(call.plain_args)} was rejected when it was recorded, at "
                "another point among the writes. Only a live run can show whether it is here."
            )
        if self._plan.mode == "safe":  # Dry and offline, the criteria for the path say this.
            yield from _redacted_reads(self._run)
        for call, recorded in server.reworded:
            yield (
                f"{call.name} with {show(call.plain_args)} got the recorded answer to "
                f"{show(recorded.plain_args)}."
            )

    def _may_follow_from_a_gap(self, fault: Fault) -> bool:
        if fault.kind == "raised" and self._made_up_before(fault.position):
            return True
        if not self._gaps:
            return False
        if fault.kind == "wrong argument" and fault.position.is_call:
            # The nearest call to a missing write may be a right one, of two refunds say.
            index = fault.position.calls
            is_write = index in Evidence(self._run).done_writes
            return not is_write or is_asked_for(self._plan.scenario.criteria, self._run, index)
        return fault.kind not in _OWN_DOING and fault.position >= Position.call(self._gaps[0])

    def _made_up_before(self, position: Position) -> list[str]:
        logs = [log for log in self._server.made_up if Position.call(log.index) < position]
        return sorted({log.tool.name for log in logs})

    def _describe(self, index: int) -> str:
        call = self._run.tool_calls[index]
        call = self._starved.get(index, call)
        read = f"{call.name} with {show(call.plain_args)}"
        if not was_unanswered(call):
            return f"{read} could not reach its back end: {call.error}"
        return f"{read} has no recorded answer. {self._remedy(call.name)}"

    @functools.cached_property
    def undeclared_reads(self) -> tuple[str, ...]:
        """The tools with no answer that a person could declare to read, by their current names."""
        calls = [self._starved.get(index, self._run.tool_calls[index]) for index in self._gaps]
        tools = sorted({call.name for call in calls if was_unanswered(call)})
        free = [tool for tool in tools if not self._obstacle(tool) and not self._declared(tool)]
        return tuple(map(self._plan.scenario.current_name, free))

    def _remedy(self, tool: str) -> str:
        """Say how to get an answer. For a real one, the tool has to execute as a declared read."""
        scenario = self._plan.scenario
        if obstacle := self._obstacle(tool):
            return (
                f"It {obstacle}, so none can be learned. Record a run that makes this call, or set "
                f"returns under [tools.{key_text(tool)}]."
            )
        reads = ["--reads", "real"] if self._plan.policy.reads == "recorded" else []
        learn = command(self._project, "replay", scenario.name, "--learn", *reads)
        if self._declared(tool):
            return f"To store one: {learn}"
        declare = how_to_declare(self._project, self.undeclared_reads)
        return f"{declare} && {learn}" if reads else declare

    def _declared(self, tool: str) -> Effect | None:
        name = self._plan.scenario.current_name(tool)
        known = registry.TOOLS.get(name)
        return declared_effect(
            name, known.info.effect if known else None, self._plan.policy.effects
        )

    def _obstacle(self, tool: str) -> str | None:
        """Why a tool could not execute even if it were declared to read."""
        scenario = self._plan.scenario
        known = registry.TOOLS.get(name := scenario.current_name(tool))
        if scenario.override(name).is_withheld or (known and not known.live):
            return "is always served"
        if self._declared(tool) == "write":
            return "is declared to write"
        if not self._declared(tool) and self._runs_commands(tool, known):
            return "may write, depending on what it is given"
        return None

    def _runs_commands(self, tool: str, known: registry.KnownTool | None) -> bool:
        scenario = self._plan.scenario
        parameters = known.all_parameters if known else set()
        for run in (self._run, scenario.basis, *scenario.accepted):
            if tool in tools_given_commands(run):
                return True
            for call in all_calls(run):
                if call.name == tool:
                    parameters.update(call.arguments)
        description = self._run.tools.get(tool, ToolInfo()).description
        return may_run_commands(scenario.current_name(tool), description, parameters)


def _redacted_reads(run: Run) -> Iterator[str]:
    """All redacted values look alike, so such a read gets the recorded answer whatever it asks."""
    evidence = Evidence(run)
    for index, call in enumerate(evidence.calls):
        if not call.served or was_unanswered(call) or not evidence.only_reads(index):
            continue
        for name, value in call.plain_args.items():
            if isinstance(value, str) and PLACEHOLDER.fullmatch(value):
                yield f"{call.name}'s argument {name} is redacted, so any value gets its answer."


def was_out_of_reach(call: ToolCall) -> bool:
    return call.raised is not None and bool(_OUT_OF_REACH.search(call.raised.class_name))
