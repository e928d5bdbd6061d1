"""A scenario made ready to run: its mode settled, its code imported, its names checked."""

import difflib
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from attrs import evolve, frozen

from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._intercept.guard import Guard
from replaykit._intercept.specs import declared_effect
from replaykit._intercept.toolbox import PROCESS_TOOLBOX, Toolbox
from replaykit._intercept.wrap import why_unguarded
from replaykit._llm.client import Model
from replaykit._llm.http_clients import stand_in_keys
from replaykit._options import Mode
from replaykit._replay.answers import StandIn
from replaykit._replay.modes import Policy
from replaykit._replay.options import Options
from replaykit._replay.targets import Target, find_target, guarded_imports, import_function
from replaykit._replay.tool_requests import how_to_name
from replaykit._run.model import Run
from replaykit._suite.migrate import why_outdated
from replaykit._suite.project import Project
from replaykit._suite.scenario import EVERY_TOOL, Scenario
from replaykit._suite.scenario_file import ScenarioFile, read_scenario, scenario_folders
from replaykit._suite.trial import Trial
from replaykit.criteria import Calls, Criterion, NeverCalls, Python
from replaykit.criteria._criterion import innermost, rules_in, tools_in
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._rules import From


@frozen
class Plan:
    """What all the trials of one scenario share."""

    scenario: Scenario
    policy: Policy
    target: Target
    functions: dict[str, Callable[..., Any]]
    """The Python checks, by import path."""
    import_guard: Guard
    """It stays with the processes that were started on import, such as a module's pool."""
    users_model: Model | None = None
    """The model that plays the adaptive user."""

    @classmethod
    def make(cls, scenario: Scenario, options: Options) -> "Plan":
        policy = options.policy(scenario)
        if policy.follows_the_path and not scenario.golden:
            raise ScenarioError(
                f"{scenario.name} has no golden, so it cannot run in {policy.mode} mode. "
                "Record one, or run it in safe mode."
            )
        if scenario.goal and not policy.is_adaptive:
            raise ScenarioError(
                f"{scenario.name} has a goal, which only the adaptive user can follow. Replay it "
                "without choosing the scripted user."
            )
        if why := why_outdated(scenario.basis):
            raise ScenarioError(f"{scenario.name} was not run: {why}")
        require_earlier_turns(scenario, policy.from_turn, options.project)
        if scenario.source == "suggested":
            scenario = _with_guessed_results(scenario)
        if policy.mode != "offline":
            return cls._imported(scenario, policy, options)
        _require_traffic(scenario, options.project)
        try:
            return cls._imported(scenario, policy, options)
        except UsageError:
            # Only now: a module that loads its real key from a file would keep the stand-in.
            with stand_in_keys():
                return cls._imported(scenario, policy, options)

    @classmethod
    def _imported(cls, scenario: Scenario, policy: Policy, options: Options) -> "Plan":
        project, guard = options.project, policy.guard(scenario)
        functions = {}
        with guarded_imports(guard, policy.mode == "offline"):
            agent = options.agent or scenario.agent or project.settings.agent
            target = find_target(agent, project)
            for criterion in scenario.criteria:
                for part in innermost(criterion):
                    if isinstance(part, Python):
                        functions[part.function] = import_function(part.function, project)
        if policy.withholds_writes and target.spec.path() in project.settings.outside:
            _require_seen_before(target.spec.path(), scenario, project)
        if why := why_unguarded(policy.may_withhold(guard)):
            if policy.mode == "live" and not why_unguarded(bool(guard.withheld)):
                why += " To run it live anyway, switch guard_writes off."
            raise UsageError(f"{scenario.name} was not run, as its tools could execute: {why}")
        return cls(scenario, policy, target, functions, guard)

    @property
    def mode(self) -> Mode:
        return self.policy.mode

    @functools.cached_property
    def minted(self) -> list[From]:
        """The rules for the ids that tools create anew in each trial, which a message may quote."""
        criteria = () if self.policy.follows_the_path else self.scenario.criteria
        return [rule for each in criteria for rule in rules_in(each) if isinstance(rule, From)]

    @functools.cached_property
    def unconfirmed_tools(self) -> dict[str, ScenarioError]:
        """The result of `require_known_tools`. Read it after the fixtures, which may wrap tools."""
        return require_known_tools(self.scenario, self.target.toolbox)

    def trial(self, **fields: Any) -> Trial:
        if self.policy.is_adaptive:
            fields["user"] = "adaptive"
        if self.policy.from_turn > 1:
            fields["from_turn"] = self.policy.from_turn
        return trial_of(self.scenario, mode=self.mode, **fields)

    def is_withdrawn(self) -> bool:
        """Check whether a live scenario's file has since changed its word on what may execute.

        A run may wait for a go-ahead, or for earlier trials, long after it was planned. Whoever
        switches a scenario off meanwhile, or fakes a tool in it, expects no real write.
        """
        if self.mode != "live":
            return False
        try:
            now = ScenarioFile.read(self.scenario.path).keys
        except ScenarioError:
            return True
        planned = self.scenario
        return (now.enabled, now.mode, now.tools) != (True, planned.saved_mode, planned.tools)

    def real_writes(self) -> tuple[set[str], set[str]]:
        """Name the writing tools that would execute: those that the golden called, and the rest."""
        scenario = self.scenario
        if self.policy.withholds_writes:
            return set(), set()
        known = self.target.toolbox.tools()
        used = {scenario.current_name(call.name) for call in scenario.basis.tool_calls}
        infos = dict(scenario.basis.tools)
        for name, tool in known.items():
            effect = declared_effect(name, tool.info.effect, self.policy.effects)
            infos[name] = evolve(tool.info, effect=effect)
        evidence = Evidence(scenario.in_own_terms(Run(tools=infos)))
        real = {
            name
            for name in used | known.keys()
            if not scenario.override(name).is_withheld and (name not in known or known[name].live)
            if evidence.effect(scenario.recorded_name(name)) == "write"
        }
        return real & used, real - used

    def hosted_tools(self) -> set[str]:
        """Name the tools that the provider will execute although writes are withheld."""
        offered = self.scenario.basis.offered if self.mode in ("safe", "dry") else ()
        hosted = {tool.name for tool in offered if tool.hosted}
        return {name for name in hosted if self.scenario.override(name).use != "excluded"}


def _with_guessed_results(scenario: Scenario) -> Scenario:
    """Let the fakes that a model wrote give way to a bland value, if they do not fit the tool."""
    tools = dict(scenario.tools)
    for name, setting in tools.items():
        if setting.returns is not None:
            tools[name] = evolve(setting, returns=StandIn(setting.returns))
    return evolve(scenario, tools=tools)


def trial_of(scenario: Scenario, **fields: Any) -> Trial:
    return Trial(
        scenario=scenario.name,
        golden=scenario.golden or Run(),
        set=scenario.set,
        message=scenario.message,
        is_smoke_test=scenario.is_smoke_test,
        **fields,
    )


def _require_traffic(scenario: Scenario, project: Project) -> None:
    if not project.settings.model_traffic:
        raise UsageError(
            "Offline mode needs recorded model calls, and model_traffic = false in pyproject.toml "
            "switches those off."
        )
    if not scenario.basis.exchanges:
        raise ScenarioError(
            f"{scenario.name} has no recorded model calls, so it cannot run offline. Record it "
            "again with a model client that replaykit can see, or use dry mode."
        )


def _require_seen_before(agent: str, scenario: Scenario, project: Project) -> None:
    """Raise unless a recording shows that an outside agent uses our gateway or our proxy.

    If this scenario was not recorded with that agent, any other that was will do.
    """

    def is_recording_of_agent(run: Run | None) -> bool:
        return bool(run and run.agent == agent and all(turn.arguments for turn in run.turns))

    def goldens() -> Iterator[Run]:
        if is_recording_of_agent(scenario.golden):
            yield scenario.basis
            return
        for folder in scenario_folders(project).values():
            with suppress(ScenarioError):
                if is_recording_of_agent((other := read_scenario(folder, project)).golden):
                    yield other.basis

    if not any(golden.exchanges or golden.tool_calls for golden in goldens()):
        raise ScenarioError(
            f"{scenario.name} was not run: no golden shows model or MCP traffic of {agent}, so "
            "replaykit could not stop its writes. Have it read the URLs of its model and its MCP "
            "servers from its environment, and record it. Or replay in live mode, where its "
            "writes really execute."
        )


def _require_known_arguments(
    toolbox: Toolbox, criterion: Criterion, runs: list[Run], place: str
) -> None:
    """Raise if a ban names a misspelt argument, since such a ban could never fail.

    An argument that is nothing like a known one is let through: the tool may have gained it.
    """
    for ban in innermost(criterion):
        if isinstance(ban, NeverCalls) or (isinstance(ban, Calls) and ban._fewest == 0):
            calls = [call for run in runs for call in run.tool_calls if call.name == ban.tool]
            known = {name for call in calls for name in call.arguments}
            if tool := toolbox.get(ban.tool or ""):
                known |= tool.parameters
            for name in {path.partition(".")[0] for path in ban.args} - known:
                if close := _nearly(name, known):
                    raise ScenarioError(
                        f"{place}: unknown argument {name!r}. Did you mean {close!r}?"
                    )


def require_known_tools(
    scenario: Scenario, toolbox: Toolbox = PROCESS_TOOLBOX
) -> dict[str, ScenarioError]:
    """Raise if a scenario names a tool that does not exist.

    A misspelt name would make a ban useless, or let a tool that was to be served execute. But a
    criterion may name a dispatcher's tool, which only a run can confirm. Those names are returned,
    each with the error for `require_confirmed` to raise.
    """
    runs = [scenario.basis, *scenario.accepted]
    known = {name for run in runs for name in (*run.tools, *(c.name for c in run.tool_calls))}
    # A tool can be taken out of a request whether or not it is wrapped.
    offered = {tool.name for run in runs for tool in run.offered}
    known |= {name for name in offered if scenario.override(name).use == "excluded"}
    # To state the effect of a tool that was only offered asks nothing of it, so it may be gone.
    offered_as = offered | {tool.wrapped_as for run in runs for tool in run.offered}
    for number, criterion in enumerate(scenario.file_criteria, 1):
        _require_known_arguments(toolbox, criterion, runs, f"{scenario.path}, criterion {number}")
    # The project's criteria may name the tools of other agents: see `misspelt_project_tools`.
    for criterion in scenario.project_criteria:
        _require_known_arguments(toolbox, criterion, runs, "pyproject.toml, criteria")
        for name in tools_in(criterion):
            if (old := scenario.recorded_name(name)) != name:
                raise ScenarioError(
                    f"A criterion in pyproject.toml names {name!r}, which {scenario.path} knows "
                    f"as {old!r}. Remove `renamed` from that file, and record the scenario again."
                )
    unconfirmed = {}
    for place, name in _named_tools(scenario):
        if (
            place.startswith("[tools")
            and name in offered_as
            and _has_only_an_effect(scenario, name)
        ):
            continue
        if name not in known and not toolbox.has(name):
            valid = known | toolbox.names()
            error = _unknown_tool(toolbox, f"{scenario.path}, {place}", name, valid)
            is_misspelt = name not in offered and _nearly(name, valid)
            if is_misspelt or place.startswith("[tools") or not toolbox.may_dispatch(name):
                raise error
            unconfirmed[name] = error
        if place.startswith("criterion") and (old := scenario.recorded_name(name)) != name:
            raise ScenarioError(
                f"{scenario.path}, {place}: this file knows {name!r} as {old!r}, its name in the "
                "golden. Use that name here."
            )
    return unconfirmed


def misspelt_project_tools(project: Project, runs: Iterable[Run]) -> Iterator[str]:
    """Warn of each tool in the project's criteria that is unknown, and nearly a known one.

    A ban on it could never fail. It is no error, because it may be a tool of another agent than
    those that have been imported, or that made these *runs*.
    """
    named = {name for each in project.settings.criteria for name in tools_in(each.criterion)}
    if named:
        known = PROCESS_TOOLBOX.names() | {name for run in runs for name in run.tools}
        for name in sorted(named - known):
            if close := _nearly(name, known):
                yield f"A criterion in pyproject.toml names {name!r}. Did you mean {close!r}?"


def _has_only_an_effect(scenario: Scenario, tool: str) -> bool:
    setting = scenario.tools.get(tool)
    return setting is not None and not setting.is_overridden and not setting.renamed


def require_confirmed(unconfirmed: dict[str, ScenarioError], run: Run) -> None:
    """Raise for each unconfirmed tool that a run neither called nor offered to its model.

    An offer does not count if the model asked for the tool and no wrapper saw the call.
    """
    idle = [tool.name for tool in run.offered if not tool.asked_for and not tool.hosted]
    for name, error in unconfirmed.items():
        if name not in run.tools and not any(
            PROCESS_TOOLBOX.is_name_for(each, name) for each in idle
        ):
            raise error


def _named_tools(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Yield each tool's name in a scenario's file, with the place where it stands."""
    for name, setting in scenario.tools.items():
        if name != EVERY_TOOL:
            yield f"[tools.{name}]", name
        if setting.renamed:
            yield f"[tools.{name}]", setting.renamed
    yield from (("expected_tools", name) for name in scenario.expected_tools)
    for number, criterion in enumerate(scenario.file_criteria, 1):
        yield from ((f"criterion {number}", name) for name in sorted(tools_in(criterion)))


def _unknown_tool(toolbox: Toolbox, place: str, name: str, valid: set[str]) -> ScenarioError:
    hint = f" {how_to_name(name)}." if toolbox.may_dispatch(name) else ""
    return ScenarioError(f"{place}: unknown tool {name!r}. {suggestion(name, valid)}{hint}")


def _nearly(name: str, valid: set[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0.81)), None)


def require_earlier_turns(scenario: Scenario, from_turn: int, project: Project) -> None:
    """Raise unless the turns before *from_turn* can be served, model and all."""
    if from_turn == 1:
        return
    cannot = f"so it cannot start from turn {from_turn}"
    if scenario.golden is None:
        raise ScenarioError(f"{scenario.name} has no golden, {cannot}. Record one.")
    if (count := len(scenario.golden.turns)) < from_turn:
        turns = "1 turn" if count == 1 else f"{count} turns"
        raise ScenarioError(f"{scenario.name} has only {turns}, {cannot}.")
    if not project.settings.model_traffic:
        raise UsageError(
            "A replay from a later turn needs recorded model calls, and model_traffic = false in "
            "pyproject.toml switches those off."
        )
    if not scenario.golden.exchanges:
        raise ScenarioError(
            f"{scenario.name} has no recorded model calls, {cannot}. Record it again with a "
            "model client that replaykit can see, or replay it whole."
        )
