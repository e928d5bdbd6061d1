"""Call a golden's reads again, and see whether their results still have the recorded shape.

This is a safe trial in which a stand-in takes the agent's place, and makes the recorded calls. So
the agent's fixtures exist, a write inside a read is withheld, and a call that hangs times out. No
model is asked, and only tools that are declared to read are called.
"""

import asyncio
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from attrs import evolve, field, frozen

from replaykit._instrument import registry
from replaykit._instrument.active import Activation
from replaykit._instrument.intercept import intercept
from replaykit._instrument.specs import AgentSpec, Signature, ToolSpec, declared_effect
from replaykit._instrument.tools import MARK, begin_call
from replaykit._replay.driving.loop import SharedLoop
from replaykit._replay.options import Options
from replaykit._replay.plans import Plan
from replaykit._replay.serving.reach import Reach
from replaykit._replay.supervisor import Job, Supervisor
from replaykit._reports.scenario import Scenario
from replaykit._reports.shapes import shape_changes
from replaykit._runs.model import Run, ToolCall, ToolInfo, Turn
from replaykit._runs.values.paths import lookup
from replaykit._store.project import Project
from replaykit.criteria._evidence import Evidence


@frozen
class Findings:
    stale: list[str] = field(factory=list)
    unchecked: list[str] = field(factory=list)
    """The reads that could not be compared, and why."""


def reread(project: Project, scenario: Scenario) -> Findings:
    options = Options.checked({"root": project.root, "mode": "safe", "reads": "fresh"})
    plan = Plan.make(scenario, options)
    reader = _Reader(scenario, project, plan.target.spec.signature.fn)
    stand_in = reader.read_async if plan.target.is_async else reader.read
    target = evolve(plan.target, spec=AgentSpec(signature=Signature(stand_in), name="check"))
    # One turn with no inputs and no criteria. The golden stays, to answer a write inside a read.
    opening = Run((Turn(arguments={}),), scenario.basis.tools)
    bare = evolve(
        plan.scenario,
        golden=opening,
        accepted=(scenario.basis,),
        criteria=(),
        generated=(),
        expected_tools=(),
    )
    policy = evolve(plan.policy, user="scripted")
    job = Job(evolve(plan, scenario=bare, policy=policy, target=target), None, 1)
    with Activation(None):
        [trial] = Supervisor(options, None, None).trials([job], SharedLoop(None))

    findings = Findings(unchecked=reader.skipped)
    if len(trial.run.tool_calls) != len(reader.called) or not trial.verdict.passed:
        findings.unchecked.append(f"the reads were not compared: {trial.verdict.explanation}")
        return findings
    for old, new in zip(reader.called, trial.run.tool_calls, strict=True):
        if new.error:
            findings.unchecked.append(f"{old.name} was not compared: it raised {new.error}")
        else:
            changes = shape_changes(old.plain_result, new.plain_result)
            findings.stale.extend(f"{old.name}'s result: {change}" for change in changes)
    return Findings(list(dict.fromkeys(findings.stale)), list(dict.fromkeys(findings.unchecked)))


class _Reader:
    """The stand-in for the agent. What a read raises is in the recording, so it goes on."""

    def __init__(self, scenario: Scenario, project: Project, agent: Callable[..., Any]) -> None:
        self._agent = agent
        self.called: list[ToolCall] = []
        self.skipped: list[str] = []
        self._scenario = scenario
        self._effects = project.settings.effects

    def read(self, /, **fixtures: Any) -> None:
        for call in self._calls(fixtures):
            with suppress(Exception):
                if inspect.isawaitable(result := call()) or inspect.isasyncgen(result):
                    asyncio.run(_finished(result))
                elif inspect.isgenerator(result):
                    list(result)

    async def read_async(self, /, **fixtures: Any) -> None:
        for call in self._calls(fixtures):
            with suppress(Exception):
                await _finished(call())

    def _calls(self, fixtures: Mapping[str, Any]) -> list[Callable[[], Any]]:
        """Only now that the fixtures exist are all tools known."""
        scenario = self._scenario
        reach = Reach([self._agent, *fixtures.values()])
        calls: list[Callable[[], Any]] = []
        evidence = Evidence(scenario.in_own_terms(scenario.basis))
        for call in scenario.basis.tool_calls:
            name = scenario.current_name(call.name)
            is_repeat = any(
                (e.name, e.arguments) == (call.name, call.arguments) for e in self.called
            )
            is_read = evidence.effect(call.name) == "read"
            if not is_read or call.error or is_repeat or scenario.override(name).is_withheld:
                continue
            known = registry.TOOLS.get(name)
            # One that is wrapped inside a turn is not known yet.
            info = known.info if known else scenario.basis.tools.get(call.name, ToolInfo())
            if declared_effect(name, info.effect, self._effects) != "read":
                self.skipped.append(f"{name} was not called: it is not declared to read")
            elif known and not known.live:
                self.skipped.append(f"{name} was not called: it has live=False")
            elif known and (tool := _callable_tool(name, list(fixtures.values()), reach)):
                given = {key: value for key, value in call.args.items() if key not in call.defaults}
                args, kwargs = getattr(tool, MARK).signature.call_arguments(given)
                calls.append(functools.partial(tool, *args, **kwargs))
                self.called.append(call)
            else:
                self.skipped.append(f"{name} was not called: only its agent can call it")
        return calls


def _callable_tool(name: str, fixtures: Sequence[Any], reach: Reach) -> Any:
    """A method of a fixture, a function that the agent uses, or a method of a wrapped client."""
    for fixture in fixtures:
        for path in (name, name.partition(".")[2]):
            spec = getattr(method := lookup(fixture, path), MARK, None) if path else None
            if isinstance(spec, ToolSpec) and spec.name == name and not spec.unpack:
                return method
    spec = reach.tools.get(name)
    if spec is None and (method := registry.client_method(name)):
        spec = ToolSpec(name=name, signature=Signature(method), effect="read")
    if spec is None or type(spec) is not ToolSpec or spec.unpack or spec.signature.receiver:
        return None
    wrapper = intercept(spec.signature.fn, functools.partial(begin_call, spec))
    setattr(wrapper, MARK, spec)
    return wrapper


async def _finished(result: Any) -> None:
    if inspect.isawaitable(result):
        await result
    elif inspect.isasyncgen(result):
        async for _ in result:
            pass
    elif inspect.isgenerator(result):
        list(result)
