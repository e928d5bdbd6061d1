"""Examine a scenario without running its agent.

A checkup says whether the scenario can be run, whether its own good runs pass its criteria, which
mistakes those criteria would miss, and what in its folder is out of date.
"""

import asyncio
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from replaykit._draft.strength import Strength, Unchecked, measure, unchecked_in
from replaykit._errors import ReplaykitError, ReplaykitWarning, ScenarioError, suggestion
from replaykit._intercept.agents import AGENTS
from replaykit._intercept.context import Activation
from replaykit._intercept.specs import UNBOUND, AgentSpec, Signature, ToolSpec, declared_effect
from replaykit._intercept.toolbox import PROCESS_TOOLBOX, Toolbox
from replaykit._intercept.tools import MARK, begin_call
from replaykit._intercept.watch import intercept
from replaykit._replay.event_loop import SharedLoop
from replaykit._replay.judging import Judges
from replaykit._replay.options import Options, select
from replaykit._replay.plan import Plan, misspelt_project_tools, require_known_tools
from replaykit._replay.scheduler import Job, Scheduler
from replaykit._run.model import Run, ToolCall, ToolInfo, Turn
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.tree import Plain, Typed, lookup
from replaykit._suite.changes import json_type, shape_changes
from replaykit._suite.files import write_files
from replaykit._suite.history import last_trial
from replaykit._suite.project import Project
from replaykit._suite.recordings import is_same_run, read_run, readable_text, text_path, text_state
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import (
    GOLDEN_FILE,
    LEARNED_FILE,
    SAMPLE_FILE,
    accepted_files,
    read_scenario,
)
from replaykit._text.facts import show
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Status


@frozen
class Checkup:
    """What `replaykit check` found in one scenario."""

    name: str
    status: Status
    """`error` if it cannot be run, and `fail` if it is stale or one of its good runs fails."""
    problem: str = ""
    strength: Strength | None = None
    stale: tuple[str, ...] = ()
    """How its recorded calls and results no longer fit the tools."""
    not_reread: tuple[str, ...] = ()
    """The reads that were to be called again, and could not be compared."""
    stale_texts: tuple[Path, ...] = ()
    """The text files that do not say what their recordings hold."""
    missing_texts: tuple[Path, ...] = ()
    """A recording from the first release has none, which is no fault."""
    unchecked: tuple[Unchecked, ...] = ()
    secrets: tuple[str, ...] = ()
    """Where its recordings hold a secret. This never quotes one."""


def check_scenarios(
    project: Project, names: Sequence[str], fresh_reads: bool = False, write_text: bool = False
) -> list[Checkup]:
    """Examine the scenarios with these names or globs, or all of them.

    With *fresh_reads*, the declared reads execute. With *write_text*, text files are renewed.
    """
    checkups, scenarios = [], []
    for name, folder in select(project, names).items():
        secrets: tuple[str, ...] = ()
        try:
            scenarios.append(scenario := read_scenario(folder, project))
            secrets = scenario.secrets.places if scenario.golden or scenario.sample else ()
            if write_text:
                _write_texts(scenario)
            checkup = _checkup(scenario, project)
            checkup = _with_staleness(checkup, scenario, project, fresh_reads)
        except ReplaykitError as error:
            checkup = Checkup(name, "error", str(error))
        checkups.append(evolve(checkup, secrets=secrets))
    for warning in _idle_project_criteria(project, scenarios, are_all=not names):
        warnings.warn(warning, ReplaykitWarning, stacklevel=2)
    return checkups


def examine(scenario: Scenario) -> Checkup:
    """Do the part of a checkup that needs only the scenario's files, and imports nothing."""
    if scenario.golden is None:
        return Checkup(scenario.name, "pass")
    criteria = scenario.pure_criteria
    runs = {"the golden": scenario.golden}
    runs |= {f"accepted run {number}": run for number, run in enumerate(scenario.accepted, 1)}
    for title, run in runs.items():
        verdict = evaluate(
            scenario.in_own_terms(run), criteria, mode=scenario.mode, golden=scenario.answer_key
        )
        if not verdict.passed:
            return Checkup(scenario.name, "fail", f"{title} does not pass: {verdict.explanation}")
    strength, left_out = strength_of(scenario), tuple(unchecked(scenario))
    return Checkup(scenario.name, "pass", strength=strength, unchecked=left_out)


def unchecked(scenario: Scenario) -> list[Unchecked]:
    """List the answers and writes that no criterion covers, and the values the golden made up."""
    if scenario.golden is None:
        return []
    return unchecked_in(scenario.in_own_terms(scenario.golden), scenario.criteria)


def strength_of(scenario: Scenario, most_writes: int = 50) -> Strength:
    """Measure how many mistakes, made in copies of the golden, the criteria catch.

    What takes a trial to decide, such as a Python check, gets no credit.
    """
    criteria = scenario.pure_criteria
    return measure(scenario.in_own_terms(scenario.basis), criteria, scenario.mode, most_writes)


def _idle_project_criteria(
    project: Project, scenarios: Sequence[Scenario], are_all: bool
) -> Iterator[str]:
    """Warn of a misspelt tool or tag in the project's criteria, which would check nothing."""
    yield from misspelt_project_tools(project, (scenario.basis for scenario in scenarios))
    used = {tag for scenario in scenarios for tag in scenario.tags}
    for tag in sorted({tag for each in project.settings.criteria for tag in each.tags} - used):
        if are_all:
            hint = f" {suggestion(tag, used)}" if used else ""
            yield f"No scenario has the tag {tag!r}, which a criterion in pyproject.toml has.{hint}"


def _with_staleness(
    checkup: Checkup, scenario: Scenario, project: Project, fresh_reads: bool
) -> Checkup:
    """Add what is out of date to a checkup, which then fails."""
    # First, because it makes the fixtures, and so the tools in those become known.
    findings = _reread(project, scenario) if fresh_reads and scenario.golden else _Findings()
    stale = (*_stale_calls(project, scenario), *findings.stale)
    texts = _text_states(scenario)
    stale_texts = tuple(path for path, state in texts.items() if state == "stale")
    return evolve(
        checkup,
        status="fail" if stale or stale_texts else checkup.status,
        stale=stale,
        not_reread=tuple(findings.unchecked),
        stale_texts=stale_texts,
        missing_texts=tuple(path for path, state in texts.items() if state == "missing"),
    )


def _checkup(scenario: Scenario, project: Project) -> Checkup:
    """Examine a scenario, and raise if its agent cannot be imported or a tool is unknown."""
    if scenario.agent or project.settings.agent:
        # However it is to run, no tool may execute while its agent is imported.
        options = Options.checked({"root": project.root, "mode": "dry"})
        Plan.make(evolve(scenario, golden=scenario.basis), options)
    require_known_tools(scenario)
    return examine(scenario)


# What in a scenario's folder is out of date
#
# A recording is served for as long as it is kept, so dry and offline replays can go on passing
# after the real tools have changed. Here each recorded call is held to its tool as that is today:
# to the signature of the function, and to the schema that the model was given in the last replay.


def _stale_calls(project: Project, scenario: Scenario) -> list[str]:
    """List how the golden's calls no longer fit their tools. The agent must be imported."""
    golden = scenario.basis
    offered = {t.wrapped_as: t.schema for t in golden.offered if isinstance(t.schema, dict)}
    agent = scenario.agent or project.settings.agent or ""
    found = []
    for call in golden.tool_calls:
        name = scenario.current_name(call.name)
        # A call that was wrong even then, or that was read from a log, proves no change.
        is_comparable = not call.error and call.delivery != "transcript"
        if is_comparable and UNBOUND not in call.arguments and name in PROCESS_TOOLBOX.own:
            known = set(_call_misfits(call, offered.get(call.name, {})))
            described = golden.tools.get(call.name, ToolInfo()).description
            # Of several that may be this agent's, the better fit counts.
            misfits = [
                [each for each in _call_misfits(call, schema) if each not in known]
                for schema in _own_schemas(name, described, agent)
            ]
            found += [f"{name} {each}" for each in min(misfits, key=len, default=[])]
    try:
        trial = last_trial(project, scenario.name)
    except ScenarioError:  # A damaged history is no fault of the scenario's.
        trial = None
    if trial and trial.run.offered and is_same_run(trial.golden, golden):
        found += _request_misfits(golden, trial.run)
    return list(dict.fromkeys(found))


def _text_states(scenario: Scenario) -> dict[Path, str]:
    """Say of each recording's text file whether it is `current`, `stale` or `missing`."""
    states: dict[Path, str] = {}
    for path, run in _recordings(scenario).items():
        state = text_state(path, run)
        if state == "stale" and scenario.secrets.places:  # It may show what is now hidden.
            state = text_state(path, read_run(path))
        states[text_path(path)] = state
    return states


def _write_texts(scenario: Scenario) -> list[Path]:
    """Write the text files that are stale or missing, without any secret of an old recording."""
    states = _text_states(scenario)
    files = {}
    for path, run in _recordings(scenario).items():
        if states[text_path(path)] != "current":
            files[text_path(path)] = readable_text(run).encode()
    write_files(files)
    return list(files)


def _recordings(scenario: Scenario) -> dict[Path, Run]:
    """Return each of a scenario's runs by the path of its file."""
    folder = scenario.path.parent
    runs = {folder / GOLDEN_FILE: scenario.golden, folder / SAMPLE_FILE: scenario.sample}
    runs[folder / LEARNED_FILE] = scenario.learned
    runs |= dict(zip(accepted_files(folder), scenario.accepted, strict=False))
    return {path: run for path, run in runs.items() if run is not None}


def _own_schemas(name: str, described: str, agent: str) -> Iterator[Mapping[str, Any]]:
    """Yield the schemas of the tools of that name that may be this agent's.

    Its own may be wrapped only once it runs, and then all that we know is another agent's. So
    among several agents, a tool must be in this one's package or be described as it was recorded.
    """
    is_alone = len(AGENTS) <= 1
    for (module, description), schema in PROCESS_TOOLBOX.own[name].schemas.items():
        if is_alone or description == described or _package(module) == _package(agent):
            yield schema


def _package(path: str) -> str:
    return path.partition(":")[0].partition(".")[0]


def _call_misfits(call: ToolCall, schema: Mapping[str, Any]) -> Iterator[str]:
    """Yield the ways in which a recorded call does not fit a tool's schema."""
    arguments = {}
    for name, value in call.plain_args.items():
        if name in call.defaults and name not in schema.get("required", ()):
            continue  # The agent did not give it, so it may go.
        # The type of a value that JSON does not have, such as a Decimal, cannot be told.
        arguments[name] = None if isinstance(call.arguments.get(name), Typed) else value
    return _misfits(arguments, schema)


def _request_misfits(golden: Run, latest: Run) -> Iterator[str]:
    """Yield the ways in which the golden's tool requests no longer fit the schemas on offer.

    Only a misfit that is new counts, since a model does not always keep to its schema.
    """
    then = {tool.name: tool.schema for tool in golden.offered}
    now = {tool.name: tool.schema for tool in latest.offered}
    for model_call in golden.model_calls:
        for asked in model_call.tool_requests:
            old, new = then.get(asked.name), now.get(asked.name)
            if isinstance(old, dict) and isinstance(new, dict) and isinstance(asked.args, dict):
                known = set(_misfits(asked.args, old))
                misfits = [each for each in _misfits(asked.args, new) if each not in known]
                yield from (f"{asked.name} {each}" for each in misfits)


def _misfits(arguments: dict[str, Plain], schema: Mapping[str, Any]) -> Iterator[str]:
    """Yield the arguments that a JSON schema lacks, needs or refuses, each in a few words."""
    properties = schema.get("properties")
    if not isinstance(properties, Mapping):
        return
    for name in schema.get("required") or ():
        if name not in arguments:
            yield f"now needs the argument {name}"
    for name, value in arguments.items():
        if name not in properties:
            if not schema.get("additionalProperties"):
                yield f"no longer takes the argument {name}"
        elif isinstance(properties[name], Mapping) and not _fits(value, properties[name]):
            yield f"no longer takes {show(value)} as {name}"


def _fits(value: Plain, schema: Mapping[str, Any]) -> bool:
    """Check a value against a schema's `type` and `enum`. A null or a hidden secret always fits."""
    if value is None or (isinstance(value, str) and PLACEHOLDER.search(value)):
        return True
    if isinstance(choices := schema.get("enum"), list) and value not in choices:
        return False
    stated = schema.get("type") or json_type(value)
    types = stated if isinstance(stated, list) else [stated]
    return json_type(value) in ["number" if each == "integer" else each for each in types]


# Call a golden's reads again, and see whether their results still have the recorded shape.
#
# This is a safe trial in which a stand-in takes the agent's place, and makes the recorded calls. So
# the agent's fixtures exist, a write inside a read is withheld, and a call that hangs times out. No
# model is asked, and only tools that are declared to read are called.


@frozen
class _Findings:
    """What came of calling the reads again."""

    stale: list[str] = field(factory=list)
    unchecked: list[str] = field(factory=list)
    """The reads that could not be compared, and why."""


def _reread(project: Project, scenario: Scenario) -> _Findings:
    """Call the golden's declared reads again, and compare the shapes of their results."""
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
        project_criteria=(),
        expected_tools=(),
        workspace=None,
    )
    policy = evolve(plan.policy, user="scripted")
    job = Job(evolve(plan, scenario=bare, policy=policy, target=target), None, 1)
    with Activation(None):
        [trial] = Scheduler(options, Judges(options)).trials([job], SharedLoop(None))

    findings = _Findings(unchecked=reader.skipped)
    if len(trial.run.tool_calls) != len(reader.called) or not trial.verdict.passed:
        findings.unchecked.append(f"the reads were not compared: {trial.verdict.explanation}")
        return findings
    for old, new in zip(reader.called, trial.run.tool_calls, strict=True):
        if new.error:
            findings.unchecked.append(f"{old.name} was not compared: it raised {new.error}")
        else:
            changes = shape_changes(old.plain_result, new.plain_result)
            findings.stale.extend(f"{old.name}'s result: {change}" for change in changes)
    return _Findings(list(dict.fromkeys(findings.stale)), list(dict.fromkeys(findings.unchecked)))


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
                    asyncio.run(_consume(result))
                elif inspect.isgenerator(result):
                    list(result)

    async def read_async(self, /, **fixtures: Any) -> None:
        for call in self._calls(fixtures):
            with suppress(Exception):
                await _consume(call())

    def _calls(self, fixtures: Mapping[str, Any]) -> list[Callable[[], Any]]:
        """Prepare the reads to make. Only once the *fixtures* exist are all tools known."""
        scenario = self._scenario
        toolbox = Toolbox(PROCESS_TOOLBOX, [self._agent, *fixtures.values()])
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
            known = toolbox.get(name)
            # One that is wrapped inside a turn is not known yet.
            info = known.info if known else scenario.basis.tools.get(call.name, ToolInfo())
            if declared_effect(name, info.effect, self._effects) != "read":
                self.skipped.append(f"{name} was not called: it is not declared to read")
            elif known and not known.live:
                self.skipped.append(f"{name} was not called: it has live=False")
            elif known and (tool := _callable_tool(name, list(fixtures.values()), toolbox)):
                given = {key: value for key, value in call.args.items() if key not in call.defaults}
                args, kwargs = getattr(tool, MARK).signature.call_arguments(given)
                calls.append(functools.partial(tool, *args, **kwargs))
                self.called.append(call)
            else:
                self.skipped.append(
                    f"{name} was not called: it can be reached only through its agent"
                )
        return calls


def _callable_tool(name: str, fixtures: Sequence[Any], toolbox: Toolbox) -> Any:
    """Find a tool to call: a fixture's method, a function of the agent's, or a client's method."""
    for fixture in fixtures:
        for path in (name, name.partition(".")[2]):
            spec = getattr(method := lookup(fixture, path), MARK, None) if path else None
            if isinstance(spec, ToolSpec) and spec.name == name and not spec.unpack:
                return method
    spec = toolbox.spec(name)
    if spec is None and (method := toolbox.client_method(name)):
        spec = ToolSpec(name=name, signature=Signature(method), effect="read")
    if spec is None or type(spec) is not ToolSpec or spec.unpack or spec.signature.receiver:
        return None
    wrapper = intercept(spec.signature.fn, functools.partial(begin_call, spec))
    setattr(wrapper, MARK, spec)
    return wrapper


async def _consume(result: Any) -> None:
    """Await a result, or read a stream to its end."""
    if inspect.isawaitable(result):
        await result
    elif inspect.isasyncgen(result):
        async for _ in result:
            pass
    elif inspect.isgenerator(result):
        list(result)
