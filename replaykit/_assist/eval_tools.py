"""`replaykit.eval_tools`: functions with which an agent manages its own scenarios.

A model calls these, so nothing that it passes is trusted. It cannot name code that the project does
not name, weaken a recorded scenario, or have a writing tool execute. Each result is redacted and
cut short, and a mistake comes back as data.
"""

import functools
import json
import threading
from collections.abc import Callable, Iterable
from typing import Any, Literal

from replaykit._assist.agents import (
    agent_of,
    choose_agent,
    readable_scenarios,
    require_named_agent,
    survey,
)
from replaykit._assist.rehearsal import rehearse
from replaykit._assist.suggest import addressed_to_owner, faked_tools
from replaykit._authoring.exchange import named_checks, require_named_checks
from replaykit._authoring.writing import add_scenario
from replaykit._errors import ReplaykitError, UsageError, suggestion
from replaykit._remedies import Remedy
from replaykit._replay.options import select
from replaykit._replay.reporting import assemble_report
from replaykit._replay.targets import Agent
from replaykit._run.tree import shortened
from replaykit._suite.editor import edit_scenario, new_file
from replaykit._suite.history import find_trial, save_report
from replaykit._suite.project import Project, Root
from replaykit._suite.report import Report
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import ScenarioFile, find_folder, read_scenario
from replaykit._worker import call_for_agent, refuse_recursion

Result = dict[str, Any]

_READING_TOOLS = ("find_scenarios", "show_scenario", "read_results")
_OTHER_TOOLS = ("create_scenario", "edit_scenario", "run_scenarios", "compare_models")
_MOST_TRIALS = 10
_MOST_MODELS = 5
_running = threading.Lock()


def eval_tools(
    *,
    agent: Agent | None = None,
    root: Root = None,
    allow_code: bool = False,
    allow_recorded: bool = False,
) -> list[Callable[..., Result]]:
    """Return functions to find, create, edit and run scenarios, for use as an agent's tools.

    Their runs execute no writing tool. A mistake in a call comes back as `{"error": ...}`.

    Args:
        agent: The agent of new scenarios. By default, the one that the project names.
        root: The folder of scenarios. By default, `recordings` in the project.
        allow_code: Let them name agents and Python checks that the project does not yet name.
        allow_recorded: Let them change what a recorded scenario requires, or disable it.
    """
    project = Project.find(root)
    path = None if agent is None else choose_agent(project, agent)
    tools = _Tools(project, path, allow_code, allow_recorded)
    return [_as_tool(getattr(tools, name), project) for name in _READING_TOOLS + _OTHER_TOOLS]


class _Tools:
    """Each public method becomes a tool, and its docstring is what a model reads."""

    def __init__(
        self, project: Project, agent: str | None, allow_code: bool, allow_recorded: bool
    ) -> None:
        self._project, self._agent = project, agent
        self._allow_code, self._allow_recorded = allow_code, allow_recorded

    def find_scenarios(self, query: str = "") -> Result:
        """List the test scenarios whose name, opening message or tags contain the query."""
        found = [
            _summary(each)
            for each in readable_scenarios(self._project)
            if query.casefold() in " ".join([each.name, each.message, *each.tags]).casefold()
        ]
        return {"total": len(found), "scenarios": found}

    def show_scenario(self, name: str) -> Result:
        """Show one scenario's messages, and the criteria that a run of it must meet."""
        scenario = read_scenario(find_folder(self._project, name), self._project)
        return {
            **_summary(scenario),
            "agent": agent_of(scenario, self._project),
            "messages": [turn.message for turn in scenario.basis.turns],
            "expected_tools": list(scenario.expected_tools),
            "criteria": [each.to_dict() for each in scenario.criteria],
        }

    def read_results(self, name: str) -> Result:
        """Show the worst trial in a scenario's last run: its verdict, tool calls and reply."""
        find_folder(self._project, name)
        trial = find_trial(self._project, name, None)
        return {
            "scenario": name,
            "model": trial.requested_model or trial.model,
            "status": trial.verdict.status,
            "unmet": [check.explanation for check in trial.verdict.checks if check.faults],
            "tool_calls": [
                f"{call.name}({_text(call.plain_args)}) -> {call.error or _text(call.plain_result)}"
                for call in trial.run.tool_calls
            ],
            "reply": _text(trial.run.output),
        }

    def create_scenario(
        self,
        name: str,
        messages: list[str],
        criteria: str = "",
        expected_tools: list[str] | None = None,
        set: Literal["happy", "edge"] = "happy",
        agent: str = "",
    ) -> Result:
        """Add a test scenario. Tools that may write are faked whenever it runs.

        Args:
            name: A new short name, such as late-refund.
            messages: What the user says, one text for each turn.
            criteria: A JSON list, such as [{"kind": "output", "mentions": ["49.90"]},
                {"kind": "calls", "tool": "refund", "args": {"amount": 49.9}},
                {"kind": "never_calls", "tool": "delete"}, {"kind": "rubric", "text": "Is polite."}]
            expected_tools: In a happy scenario, the agent must call at least one of these.
            set: happy for an ordinary request, or edge for a difficult one.
            agent: The agent's import path, if the project has several.
        """
        refuse_recursion("create_scenario")
        project = self._project
        if agent and agent != self._agent and not self._allow_code:
            require_named_agent(project, agent)
        path = choose_agent(project, agent or self._agent)
        keys = addressed_to_owner(
            {"message": messages, "criteria": _parse_criteria(criteria) or []}, project
        )
        self._require_allowed(new_file(project, name, {"source": "suggested", **keys}))
        facts = survey(path, project)
        for tool in expected_tools or ():
            if tool not in facts.tools:
                raise UsageError(f"There is no tool {tool!r}. {suggestion(tool, facts.tools)}")
        keys |= {"set": set, "expected_tools": expected_tools, "tools": faked_tools(facts, {})}
        return _summary(add_scenario(project, name, agent=path, source="suggested", **keys))

    def edit_scenario(
        self,
        name: str,
        messages: list[str] | None = None,
        criteria: str = "",
        expected_tools: list[str] | None = None,
        tags: list[str] | None = None,
        enabled: bool | None = None,
    ) -> Result:
        """Replace parts of a scenario, given as for create_scenario. The others are kept."""
        refuse_recursion("edit_scenario")
        project = self._project
        scenario = read_scenario(find_folder(project, name), project)
        given = {
            "message": addressed_to_owner(messages, project),
            "criteria": _parse_criteria(criteria),
            "expected_tools": expected_tools,
            "tags": tags,
            "enabled": enabled,
        }
        keys = {key: value for key, value in given.items() if value is not None}
        shared = project.settings.criteria_for
        changes_criteria = tags is not None and shared(tags) != shared(scenario.tags)
        is_restricted = scenario.golden and not self._allow_recorded
        if is_restricted and (keys.keys() - {"tags"} or changes_criteria):
            raise UsageError(
                f"{name} was recorded, so only its tags may be changed, and not those that select "
                "the project's criteria.",
                Remedy("allow recorded"),
            )
        keys = project.redactor().redact(keys)
        with edit_scenario(scenario.path.parent) as editor:
            editor.set_keys(**keys)
            self._require_allowed(editor.file)
        return _summary(read_scenario(editor.folder, project))

    def run_scenarios(self, names: list[str] | None = None, trials: int = 1) -> Result:
        """Run scenarios, by name or glob, or else all. No tool that may write is executed."""
        return _scores(self._run(names or [], trials, []))

    def compare_models(
        self, models: list[str], names: list[str] | None = None, trials: int = 1
    ) -> Result:
        """Run scenarios with each of these model ids. No tool that may write is executed."""
        if not 1 <= len(models) <= _MOST_MODELS:
            raise UsageError(f"Give from 1 to {_MOST_MODELS} models.")
        by_model = self._run(names or [], trials, models).by(lambda trial: trial.requested_model)
        return {"models": [{"model": model, **_scores(each)} for model, each in by_model.items()]}

    def _require_allowed(self, file: ScenarioFile) -> None:
        """Raise if the file has a Python check that the project does not name yet."""
        if not self._allow_code:
            require_named_checks(file, named_checks(self._project))

    def _run(self, names: list[str], trials: int, models: list[str]) -> Report:
        """Rehearse the scenarios, and save and return one report of them all."""
        refuse_recursion("compare_models" if models else "run_scenarios")
        if type(trials) is not int or not 1 <= trials <= _MOST_TRIALS:
            raise UsageError(f"trials must be from 1 to {_MOST_TRIALS}, not {trials!r}.")
        # A trial may reach us through a process that is older than it, and so bears no mark.
        if not _running.acquire(blocking=False):
            raise UsageError("Scenarios are running already. Try again when they have finished.")
        try:
            reports = [self._rehearse(*each, trials, models) for each in self._by_agent(names)]
        finally:
            _running.release()
        report = assemble_report(
            self._project,
            [trial for each in reports for trial in each.trials],
            order=lambda trial: models.index(trial.requested_model) if trial.requested_model else 0,
            seconds=sum(each.seconds for each in reports),
            stopped=next((each.stopped for each in reports if each.stopped), None),
        )
        return save_report(self._project, report)

    def _by_agent(self, names: list[str]) -> list[tuple[str, list[str]]]:
        """Return each agent with its enabled scenarios among *names*.

        Each gets a process of its own, where no other agent's tool can pass for one of its.
        """
        project = self._project
        groups: dict[str, list[str]] = {}
        for folder in select(project, names).values():
            scenario = read_scenario(folder, project)
            if scenario.enabled:
                agent = choose_agent(project, agent_of(scenario, project) or self._agent)
                groups.setdefault(agent, []).append(scenario.name)
        if not groups:
            raise UsageError("There is nothing to run: each scenario is disabled.")
        return list(groups.items())

    def _rehearse(self, agent: str, names: list[str], trials: int, models: list[str]) -> Report:
        job = functools.partial(
            rehearse, names, root=self._project.root, agent=agent, trials=trials, models=models
        )
        return call_for_agent(agent, job, self._project).report


def _as_tool(method: Callable[..., Result], project: Project) -> Callable[..., Result]:
    """Return the method as a function whose results are redacted and short, errors included."""

    @functools.wraps(method)
    def tool(*args: Any, **kwargs: Any) -> Result:
        redact = project.redactor().redact
        try:
            result: Result = shortened(redact(method(*args, **kwargs)))
        except ReplaykitError as error:  # Some frameworks end the conversation on an exception.
            return {"error": redact(str(error))}
        return result

    tool.__qualname__ = method.__name__
    return tool


def _parse_criteria(text: str) -> list[Any] | None:
    """Return the list of criteria in a JSON text, or None if the text is empty."""
    try:
        data = json.loads(text) if text else None
    except (ValueError, TypeError) as error:
        raise UsageError(f"criteria is not JSON text: {error}.") from None
    return data if data is None or isinstance(data, list) else [data]


def _summary(scenario: Scenario) -> Result:
    return {
        "name": scenario.name,
        "source": scenario.source,
        "set": scenario.set,
        "enabled": scenario.enabled,
        "tags": list(scenario.tags),
        "message": scenario.message,
    }


def _scores(report: Report) -> Result:
    """Return a report's totals, and why each scenario that did not pass did not."""
    problems = {t.scenario: t.verdict for t in report.trials if not t.verdict.passed}
    return {
        "passed": report.passed,
        "summary": report.summary,
        "accuracy": round(report.accuracy, 3),
        "tokens": report.tokens,
        "cost": report.cost,
        "problems": [
            {"scenario": name, "status": verdict.status, "why": verdict.explanation}
            for name, verdict in problems.items()
        ],
    }


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def serve_mcp(tools: Iterable[Callable[..., Result]]) -> None:
    """Serve the tools over MCP's stdio. Agents run in other processes, away from its streams."""
    try:
        from mcp.server.mcpserver import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError
        from mcp.types import ToolAnnotations
    except ImportError:
        raise UsageError("replaykit mcp needs the mcp extra: pip install 'mcp>=2.4'.") from None

    def raising_its_errors(tool: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(tool)
        def call(**arguments: Any) -> Result:
            if "error" in (result := tool(**arguments)):
                raise ToolError(result["error"])
            return result

        return call

    server = MCPServer("replaykit")
    for tool in tools:
        hints = ToolAnnotations(read_only_hint=tool.__name__ in _READING_TOOLS)
        server.add_tool(raising_its_errors(tool), annotations=hints)
    server.run()
