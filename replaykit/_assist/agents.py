"""Find a project's agents, choose one, and learn what its code says about it.

A *survey* imports an agent in a fresh process, where no write can execute, and lists its inputs and
tools. It needs no recording.

`find_agents` only parses the project's files, and never imports them. An agent is a function or a
method with `@replaykit.agent`, or an object that a module builds with a framework, such as
`Agent(...)`. Nothing else is found, so whoever can name an agent cannot run just any function.
"""

import ast
import functools
import inspect
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from attrs import evolve, frozen

from replaykit._authoring.exchange import named_agents
from replaykit._authoring.record import is_required
from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._intercept.agents import MARK
from replaykit._intercept.toolbox import KnownTool
from replaykit._remedies import Remedy
from replaykit._replay.modes import Policy
from replaykit._replay.targets import Agent, Target, find_target, guarded_imports
from replaykit._run.model import Run
from replaykit._suite.editor import save_settings
from replaykit._suite.project import Project
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import read_scenario, scenario_folders
from replaykit._worker import call_for_agent, import_deadline


def choose_agent(project: Project, given: Agent | None) -> str:
    """Return the import path of the agent that was given, or else of the project's own."""
    if isinstance(given, str):
        return given
    if given is not None:
        if not hasattr(given, MARK):
            raise UsageError(f"{given!r} is not an agent. Put @replaykit.agent on it.")
        return str(getattr(given, MARK).path(getattr(given, "__self__", None)))
    named = sorted(named_agents(project))
    if project.settings.agent or len(named) == 1:
        return project.settings.agent or named[0]
    problem = f"There are several agents: {', '.join(named)}" if named else "No agent is named"
    raise UsageError(f"{problem}.", Remedy("name agent"))


def require_named_agent(project: Project, agent: str) -> None:
    """Raise unless the project names this agent.

    This is for a path that comes from a model or a request, since importing it runs its module.
    """
    if agent not in (named := named_agents(project)):
        raise UsageError(f"This project names no agent {agent!r}. {suggestion(agent, named)}")


def agent_of(scenario: Scenario, project: Project) -> str | None:
    """Return the agent that a scenario names, or else the project's default."""
    return scenario.agent or project.settings.agent


def readable_scenarios(project: Project) -> Iterable[Scenario]:
    """Yield the project's scenarios, and pass over those that cannot be read."""
    for folder in scenario_folders(project).values():
        with suppress(ScenarioError):
            yield read_scenario(folder, project)


def scenarios_of(project: Project, agent: str) -> list[Scenario]:
    """Return the readable scenarios that belong to this agent, or to none."""
    return [
        each for each in readable_scenarios(project) if agent_of(each, project) in (agent, None)
    ]


# Surveying an agent.


@frozen
class Survey:
    """What importing an agent shows about it."""

    docstring: str
    takes_text: bool
    inputs: dict[str, str]
    """The types of the arguments that it needs beside the text."""
    optional_inputs: tuple[str, ...]
    """The further arguments that it takes, and can do without."""
    tools: dict[str, KnownTool]
    parameters: tuple[str, ...] = ()

    def with_inputs_of(self, goldens: Iterable[Run]) -> "Survey":
        """Add what only recordings show: the keys of a graph's input, and that it is no chat."""
        firsts = [golden.turns[0] for golden in goldens]
        keys = {key for turn in firsts for key in turn.arguments or ()} - set(self.parameters)
        is_no_chat = keys and all(turn.message is None for turn in firsts)
        return evolve(
            self,
            optional_inputs=(*self.optional_inputs, *sorted(keys)),
            takes_text=self.takes_text and not is_no_chat,
        )

    @property
    def reads(self) -> list[str]:
        """The tools that are declared to read, and may execute."""
        return [
            name for name, each in self.tools.items() if each.info.effect == "read" and each.live
        ]


def survey(agent: str, project: Project) -> Survey:
    """Import an agent, and describe it.

    That happens in a fresh process if possible, since this one may know other agents' tools too.
    """
    return call_for_agent(agent, functools.partial(_survey, agent, project.root), project)


def import_agent(agent: str, root: Path) -> Target:
    """Import an agent in this process. No tool that writes can execute meanwhile."""
    project = Project.find(root)
    policy = Policy(mode="safe", effects=project.settings.effects)
    guard = policy.guard(Scenario(name=agent, path=root))
    with import_deadline(project), guarded_imports(guard):
        return find_target(agent, project)


def _survey(agent: str, root: Path) -> Survey:
    """Do the work of `survey` in this process."""
    target = import_agent(agent, root)
    spec, signature = target.spec, target.spec.signature
    paths = filter(None, [spec.message_path, spec.history, spec.thread])
    filled = {*target.fixtures, *(path.partition(".")[0] for path in paths)}
    free = [] if callable(spec.message) else [n for n in signature.named if n not in filled]
    required = [name for name in free if is_required(name, target)]
    inputs = {name: inspect.formatannotation(signature.hint(name)) for name in required}
    optional = tuple(name for name in free if name not in required)
    takes_text = bool(spec.message or spec.message_path)
    docstring, tools = inspect.getdoc(signature.fn) or "", target.toolbox.tools()
    return Survey(docstring, takes_text, inputs, optional, tools, tuple(signature.named))


# Finding agents in the project's files.

_NOT_SOURCE = {"build", "dist", "node_modules", "site-packages", "tests"}
# `replaykit.agent(fn)`, `Agent(...)`, `create_agent(...)` and `builder.compile()`.
_BUILDS_AGENT = re.compile(r"(.*\.)?(\w*[aA]gent|Crew)|(?!re\.|regex\.).+\.compile")


def find_agents(project: Project) -> list[str]:
    """Return the import paths of the agents that the project's files define."""
    found = []
    for path in _source_files(project.folder):
        try:
            source = path.read_bytes()
            tree = ast.parse(source) if re.search(rb"[aA]gent|[gG]raph|Crew", source) else None
        except (OSError, SyntaxError, ValueError):
            continue
        module = _module_name(path, project.folder)
        found += [f"{module}:{name}" for name in _agents_in(tree.body if tree else [])]
    return sorted(set(found))


def name_agent(project: Project, given: str) -> str:
    """Add an agent to `[tool.replaykit]`, and return its import path.

    It becomes the default if the project names no other.
    """
    module, _, name = given.strip().rpartition(":")
    module = re.sub(r"[/\\]", ".", module.removesuffix(".py")).removeprefix("src.")
    agent, found = f"{module}:{name}", find_agents(project)
    if agent not in found:
        hint = f" {suggestion(given, found)}" if found else ""
        raise UsageError(
            f"The project's files define no agent {given!r}. An agent is a function with "
            f"@replaykit.agent on it, and its path looks like shop.support:support.{hint}"
        )
    if agent not in (named := named_agents(project)):
        if named:
            save_settings(project, {agent: {}}, table=("agents",))
        else:
            save_settings(project, {"agent": agent})
    return agent


def _source_files(root: Path) -> Iterator[Path]:
    """Yield the importable Python files, without those of tests, builds and environments."""
    for folder, subfolders, files in os.walk(root):
        if "pyvenv.cfg" in files or "conda-meta" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = [n for n in subfolders if n.isidentifier() and n not in _NOT_SOURCE]
        for name in files:
            if name.endswith(".py") and name.removesuffix(".py").isidentifier():
                yield Path(folder, name)


def _module_name(path: Path, root: Path) -> str:
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    return name.removeprefix("src.").removesuffix(".__init__")


def _agents_in(statements: list[ast.stmt]) -> Iterator[str]:
    """Yield the names of the agents that these statements define, a method's with its class."""
    for node in statements:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if any(_callee(each).split(".")[-1] == "agent" for each in node.decorator_list):
                    yield node.name
            case ast.ClassDef():
                methods = [each for each in node.body if not isinstance(each, ast.Assign)]
                yield from (f"{node.name}.{name}" for name in _agents_in(methods))
            case (
                ast.Assign(targets=[ast.Name(name)], value=ast.Call() as call)
                | ast.AnnAssign(target=ast.Name(name), value=ast.Call() as call)
            ) if _BUILDS_AGENT.fullmatch(_callee(call)):
                yield name


def _callee(node: ast.expr) -> str:
    """Return the name of what is called: `Agent` for `Agent[Deps]("x")`."""
    if isinstance(node, ast.Call):
        return _callee(node.func)
    return _callee(node.value) if isinstance(node, ast.Subscript) else ast.unparse(node)
