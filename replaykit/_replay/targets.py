"""Find the agent to run, and how to make what it needs.

An agent is usually a function of the user's. It may also be a framework's object or a web endpoint,
for which the framework's adapter gives a function that takes the turns, or a command or a service,
for which `_outside` does. Importing an agent runs the user's code, which may call tools, so that
happens under a guard too.
"""

import copy
import functools
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from attrs import define, evolve, field, frozen

from replaykit._errors import CallRefused, UsageError, suggestion
from replaykit._intercept.agents import AGENTS, MARK, AgentOptions, make_spec
from replaykit._intercept.context import Activation, RunContext, Session
from replaykit._intercept.frameworks import Driver, adapters
from replaykit._intercept.guard import Guard, keep
from replaykit._intercept.processes import patch_processes
from replaykit._intercept.specs import (
    WORKSPACE,
    AgentSpec,
    Args,
    Factory,
    Kwargs,
    Signature,
    ToolSpec,
    owner_of,
)
from replaykit._intercept.threads import patch_threads
from replaykit._intercept.toolbox import PROCESS_TOOLBOX, Toolbox
from replaykit._intercept.watch import delivery_of
from replaykit._intercept.wrap import runs_tools, wrap
from replaykit._llm.http_clients import patch_http_clients
from replaykit._llm.request import ModelRequest
from replaykit._llm.request_log import RequestLog, refused
from replaykit._remedies import Remedy
from replaykit._run.classes import find_class, importable
from replaykit._suite.project import Project, is_outside_name

Agent = Callable[..., Any] | str | object
"""A function, a framework's agent, or the import path of either."""


@frozen
class Target:
    """An agent that is ready to be called."""

    spec: AgentSpec
    """Its function is the one to call. For a method, that takes the instance first."""
    fixtures: Mapping[str, Factory]
    """What to make for each trial, by the parameter that takes it."""
    one_at_a_time: bool = False
    """Whether its conversations must not overlap."""

    @functools.cached_property
    def toolbox(self) -> Toolbox:
        """The agent's tools, as far as they are known before it runs."""
        return Toolbox(PROCESS_TOOLBOX, [self.spec.signature.fn, *self.fixtures.values()])

    @functools.cached_property
    def is_async(self) -> bool:
        return delivery_of(self.spec.signature.fn) in ("awaitable", "async stream")

    def working_in(self, folder: Path | None) -> "Target":
        """Return the target with a run's copy of its workspace as a fixture, if there is one."""
        if folder is None:
            return self
        require_workspace_parameter(self.spec)
        return evolve(self, fixtures={**self.fixtures, WORKSPACE: lambda: folder})


def require_workspace_parameter(spec: AgentSpec) -> None:
    """Raise unless an agent can be told where its copy is. It would otherwise work elsewhere."""
    if WORKSPACE not in spec.signature.named:
        raise UsageError(
            f"{spec.name} cannot be given a workspace. It takes a function with the parameter "
            f"`{WORKSPACE}: Path`, claude-agent-sdk's options, or a command."
        )


def find_target(agent: Agent | None, project: Project) -> Target:
    """Import the agent if it is given by its path, and work out how to call it."""
    run_setup(project)
    if agent is None:
        raise UsageError("No agent is named.", Remedy("name agent"))
    if isinstance(agent, str) and agent in project.settings.outside:
        # By name, as the adapters are loaded: that package builds on this one.
        driver = importlib.import_module("replaykit._outside").driver_for(agent, project)
        return _object_target(None, agent, driver, project)
    if isinstance(agent, str) and is_outside_name(agent) and project.settings.outside:
        hint = suggestion(agent, project.settings.outside)
        raise UsageError(f"There is no outside agent {agent!r}. {hint}")
    fn: Any
    fn, owner = _resolve(agent, project) if isinstance(agent, str) else (agent, None)
    if not inspect.isfunction(fn) and (driver := _driver_for(fn)):
        path = agent if isinstance(agent, str) else _path_of(fn)
        return _object_target(fn, path, driver, project)
    _require_function(fn, agent)
    declared = fn.func if isinstance(fn, functools.partial) else fn
    spec: AgentSpec = getattr(declared, MARK, None) or make_spec(fn, {})
    if (
        inspect.ismethod(spec.signature.fn)
        and getattr(fn, "__wrapped__", None) == spec.signature.fn
    ):
        fn = spec.signature.fn  # From `agent(bot.chat)`.
    if inspect.ismethod(fn):
        owner, fn = fn.__self__, fn.__func__
    spec = evolve(spec, signature=Signature(fn))
    if not spec.signature.receiver and (driver := _driver_for(fn)):
        spec = _with_driver(spec, driver)

    settings = project.settings
    fixtures = _fixtures(spec, project)
    if receiver := spec.signature.receiver:
        owner = find_class(spec.path().rpartition(".")[0]) if owner is None else owner
        factory = import_function(settings.factory, project) if settings.factory else spec.factory
        fixtures[receiver] = (
            (lambda: owner) if receiver == "cls" else factory or _instance_factory(owner, spec)
        )
    return Target(spec, fixtures)


def _require_function(found: Any, agent: Agent) -> None:
    """Raise unless what was *found* for the agent can be called for a turn."""
    if callable(found) and not isinstance(found, type):
        return
    if runs_tools(found):
        raise UsageError(
            f"replaykit cannot hold a conversation with a {type(found).__name__} as it stands. "
            "Write a function that takes the user's text and runs it, and name that as the agent."
        )
    if isinstance(agent, str) and not callable(found):
        raise UsageError(f"{agent} is not a function: its type is {type(found).__name__}.")
    raise UsageError(f"An agent is a function or a method, not {found!r}.")


def _fixtures(spec: AgentSpec, project: Project) -> dict[str, Factory]:
    """Return the makers of the agent's fixtures. The settings win over the decorator."""
    fixtures = {name: make for name, make in spec.provide.items() if spec.signature.accepts(name)}
    for name, path in project.settings.provide.items():
        if name in spec.signature.named:
            fixtures[name] = import_function(path, project)
    return fixtures


def _driver_for(thing: Any) -> Driver | None:
    for adapter in adapters():
        if driver := adapter.driver(thing):
            return driver
    return None


def _object_target(thing: Any, path: str, driver: Driver, project: Project) -> Target:
    """Wrap a framework's object, and make a target of its driver's function."""
    if driver.has_tools:
        wrap(thing)
    named = make_spec(driver.turn, cast(AgentOptions, {"name": path.rpartition(":")[2]}))
    spec = _with_driver(getattr(driver.turn, MARK, named), driver)
    spec = evolve(spec, object_path=path)
    return Target(spec, _fixtures(spec, project), driver.one_at_a_time)


def _with_driver(spec: AgentSpec, driver: Driver) -> AgentSpec:
    """Return the spec with a driver's function and options. The user's own options win."""
    options = {name: value for name, value in driver.options.items() if not getattr(spec, name)}
    options["provide"] = {**driver.provide, **spec.provide}
    return evolve(spec, signature=Signature(driver.turn), **options)


def _path_of(thing: Any) -> str:
    """Return an import path for an object. If it has none, only this process can find it."""
    for module_name, module in list(sys.modules.items()):
        is_library = owner_of(getattr(module, "__dict__", {}).get("__file__") or "") == "package"
        if is_library or module_name.partition(".")[0] in sys.stdlib_module_names:
            continue
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is thing and not name.startswith("_"):
                path = f"{importable(module_name)}:{name}"
                if module_name == "__main__":  # A script or a notebook is not to be imported.
                    AGENTS[path] = thing
                return path
    path = f"__main__:<locals>.{type(thing).__name__}"
    AGENTS[path] = thing
    return path


def _resolve(path: str, project: Project) -> tuple[Any, Any]:
    """Return the function at a path and, for a method, its class.

    What this process has decorated comes first, so that a notebook's agent is found.
    """
    class_path, _, method = path.rpartition(".")
    is_method = ":" in class_path and not class_path.endswith("<locals>")
    owner = find_class(class_path) if is_method else None
    fn = AGENTS.get(path) or getattr(owner, method, None) or import_path(path, project)
    # Its turns were recorded inside any outer decorator, so that must not be applied again.
    return AGENTS.get(path, fn), (owner or find_class(class_path) if is_method else None)


def _instance_factory(owner: Any, spec: AgentSpec) -> Factory:
    """Return a function that makes a new instance of a class, or another like a given one."""
    cls = owner if isinstance(owner, type) else type(owner)
    parameters = Signature(cls).named.values()
    if owner is not None and not isinstance(owner, type) and parameters:
        return functools.partial(_copy_instance, owner)
    if owner is None or any(each.default is each.empty for each in parameters):
        raise UsageError(
            f"Each trial of {spec.path()} needs a new instance, and its class takes arguments. "
            "Give @replaykit.agent a factory=, or set factory in [tool.replaykit]."
        )
    return cls


def _copy_instance(instance: Any) -> Any:
    """Copy an agent's instance, sharing its clients but not the containers that hold a chat."""
    twin = copy.copy(instance)
    for name, value in getattr(instance, "__dict__", {}).items():
        if isinstance(value, list | dict | set):
            vars(twin)[name] = copy.copy(value)
    return twin


# Importing what a scenario or a setting names.


def import_path(path: str, project: Project) -> Any:
    """Return the object at `module:name`, with the project's own folders searched first."""
    module_name, _, name = path.rpartition(":")
    if not module_name or not name:
        meant = ":".join(path.rsplit(".", 1)) if re.fullmatch(r"[\w.]+\.(?!py$)\w+", path) else None
        advice = (
            f"Did you mean {meant}?" if meant else "An import path looks like shop.support:support."
        )
        raise UsageError(f"{path!r} is not an import path. {advice}")
    if "<locals>" in name or module_name == "__main__":
        raise UsageError(f"{path} cannot be imported. Define it at the top level of a module.")
    module_name = re.sub(r"[/\\]", ".", module_name.removesuffix(".py")).lstrip(".")
    for folder in (Path.cwd(), *_source_folders(project.folder)):
        if folder.is_dir() and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
            _ADDED_PATHS.add(str(folder))
    known = set(AGENTS)
    try:
        found = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        # An agent that was decorated above the failing line must not be found by the next look.
        for agent in AGENTS.keys() - known:
            if agent.partition(":")[0] not in sys.modules:
                del AGENTS[agent]
        raise UsageError(f"{path} cannot be imported: {type(error).__name__}: {error}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{path}: there is no {part!r}. {suggestion(part, _names_in(found))}")
        found = getattr(found, part)
    return found


def _names_in(owner: Any) -> Iterator[str]:
    """Yield its public names, but for classes that it only imports, such as a framework's Agent."""
    for name in dir(owner):
        value = inspect.getattr_static(owner, name, None)
        is_borrowed = isinstance(value, type) and inspect.getmodule(value) is not owner
        if not name.startswith("_") and not is_borrowed:
            yield name


def import_function(path: str, project: Project) -> Any:
    """Return the function at `module:name`, or raise if that is something else."""
    if not callable(found := import_path(path, project)):
        raise UsageError(f"{path} is not a function: its type is {type(found).__name__}.")
    return found


def run_setup(project: Project) -> None:
    """Call the project's `setup` function, once in each process."""
    if project.settings.setup:
        _call_once(import_function(project.settings.setup, project))


@functools.cache
def _call_once(setup: Any) -> None:
    if delivery_of(setup) != "value":
        raise UsageError(
            "The setup function must not be async or a generator. Put what has to be awaited or "
            "closed in provide or factory."
        )
    try:
        setup()
    except Exception as error:
        raise UsageError(f"The setup function raised {type(error).__name__}: {error}") from error


@contextmanager
def guarded_imports(guard: Guard, offline: bool = False) -> Iterator[None]:
    """Refuse the calls that *guard* blocks while modules are imported inside the block.

    A module may call tools as it is imported: itself, through its agent, or in a thread.
    """
    patch_threads()
    patch_processes()
    if offline:
        patch_http_clients()
    session = _ImportSession(guard, offline)
    try:
        with Activation(RunContext(session)):
            yield
    finally:
        session.closed = True
        keep(guard)
    # The module may have swallowed the error.
    if refused := [*session.refused, *guard.take_refusals()]:
        raise _refusal(refused[0])


class _ImportSession(Session):
    """Refuses what a module must not do on import: blocked tools and, offline, models."""

    guard: Guard

    def __init__(self, guard: Guard, offline: bool) -> None:
        super().__init__()
        self.sees_models = self.is_offline = offline
        self.guard = guard
        self.refused: list[str] = []

    def begin_call(self, context: RunContext, tool: ToolSpec, args: Args, kwargs: Kwargs) -> None:
        if self.guard.blocks(tool):
            self.refused.append(tool.name)
            raise _refusal(tool.name)

    def begin_request(self, context: RunContext, request: ModelRequest) -> RequestLog | None:
        if request.counts_tokens and not self.closed:  # A constructor can often do without.
            return refused(request, "tokens cannot be counted offline, on import")
        self.pass_request(request.endpoint)
        return None

    def pass_request(self, endpoint: str) -> None:
        if not self.closed:
            self.refused.append(f"The model ({endpoint})")
            raise _refusal(self.refused[-1])


def _refusal(tool: str) -> CallRefused:
    return CallRefused(
        f"{tool} is called on import or in setup, and this replay must not execute it. "
        'Move the call under `if __name__ == "__main__":`, or into the agent.'
    )


# Several projects in one process, as when pytest runs a whole monorepo.


@define
class _SetAside:
    """A project's modules and agents, while another project's have their names."""

    modules: dict[str, ModuleType] = field(factory=dict)
    agents: dict[str, Any] = field(factory=dict)


_PROJECTS: dict[Path, _SetAside] = {}
"""By folder, the projects that have been replayed in this process."""
_ADDED_PATHS: set[str] = set()
"""What we have put into `sys.path`. A neighbour that is installed stays there to be imported."""


@contextmanager
def own_modules(project: Project) -> Iterator[None]:
    """Let imports inside the block find this project's modules, and never a neighbour's.

    Python keeps one module of each name, so of two projects with an `agent.py`, the second would
    run the first one's. The neighbours' modules are set aside for the block, and then put back.
    """
    folder = project.folder.resolve()
    own = _PROJECTS.setdefault(folder, _SetAside())
    neighbours = _PROJECTS.keys() - {folder, *folder.parents}
    foreign = _foreign_packages(folder, neighbours)
    others = _take_out(foreign | {name.partition(".")[0] for name in own.modules})
    _put_back(own)
    paths = list(sys.path)
    hidden = {each for each in _ADDED_PATHS.intersection(paths) if _project_of(each) in neighbours}
    first = [str(each) for each in reversed(_source_folders(folder))]
    # pytest puts the folder of each test file there, so a neighbour's may come before this one.
    is_crowded = bool(foreign or hidden) or not set(first).isdisjoint(paths)
    if is_crowded:
        sys.path[:] = [*first, *(each for each in paths if each not in hidden)]
    try:
        yield
    finally:
        _PROJECTS[folder] = _take_out({name.partition(".")[0] for name in others.modules})
        _put_back(others)
        if is_crowded:
            sys.path[:] = dict.fromkeys([*paths, *sys.path])


def _foreign_packages(folder: Path, neighbours: set[Path]) -> set[str]:
    """Return the imported packages of other projects that could pass for this project's.

    That is all of a neighbour that has been replayed, and any whose name this project has too.
    """
    foreign, settled = set(), {"__main__", *sys.stdlib_module_names}
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if package in settled or not (file := getattr(module, "__dict__", {}).get("__file__")):
            continue
        settled.add(package)  # Its first file decides, as a library may have thousands.
        owner = _project_of(os.path.dirname(file)) if owner_of(file) == "user" else None
        if owner not in (None, folder) and (owner in neighbours or _provides(folder, package)):
            foreign.add(package)
    return foreign


def _provides(folder: Path, package: str) -> bool:
    """Check whether a project has a module or a package of that name."""
    return any(
        (each / f"{package}.py").is_file() or any((each / package).glob("*.py"))
        for each in _source_folders(folder)
    )


@functools.lru_cache(maxsize=4096)
def _project_of(directory: str) -> Path | None:
    """Return the nearest folder upwards that has a `pyproject.toml`."""
    path = Path(directory).resolve()
    return next(
        (each for each in (path, *path.parents) if (each / "pyproject.toml").is_file()), None
    )


def _source_folders(folder: Path) -> tuple[Path, Path]:
    return folder / "src", folder


def _take_out(packages: set[str]) -> _SetAside:
    """Make the process forget some packages, with their submodules and their agents."""

    def take(table: dict[str, Any]) -> dict[str, Any]:
        names = [name for name in list(table) if re.split("[.:]", name)[0] in packages]
        return {name: table.pop(name) for name in names}

    return _SetAside(take(sys.modules), take(AGENTS)) if packages else _SetAside()


def _put_back(set_aside: _SetAside) -> None:
    sys.modules.update(set_aside.modules)
    AGENTS.update(set_aside.agents)
