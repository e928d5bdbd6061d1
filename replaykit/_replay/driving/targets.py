"""Find the agent to run, and how to make what it needs.

An agent is usually a function of the user's. It may also be a framework's object or a web
endpoint, for which the framework's adapter gives a function that takes the turns.
"""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, cast

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._instrument.agents import MARK, Options, make_spec
from replaykit._instrument.frameworks import READING, Driver, adapters
from replaykit._instrument.intercept import delivery_of
from replaykit._instrument.registry import AGENTS
from replaykit._instrument.specs import AgentSpec, Factory, Signature
from replaykit._instrument.unguarded import runs_tools
from replaykit._instrument.wrap import wrap
from replaykit._replay.driving.importing import import_function, import_path, run_setup
from replaykit._runs.values.classes import find_class, importable
from replaykit._store.project import Project

Agent = Callable[..., Any] | str | object
"""A function, a framework's agent, or the import path of either."""


@frozen
class Target:
    spec: AgentSpec
    """Its function is the one to call. For a method, that takes the instance first."""
    fixtures: Mapping[str, Factory]
    """What to make for each trial, by the parameter that takes it."""
    one_at_a_time: bool = False
    """Whether its conversations must not overlap."""

    @functools.cached_property
    def is_async(self) -> bool:
        return delivery_of(self.spec.signature.fn) in ("awaitable", "async stream")


def find_target(agent: Agent | None, project: Project, reading: int = READING) -> Target:
    """*reading* is that of the golden, whose trials must call a function as it was called then."""
    run_setup(project)
    if agent is None:
        raise UsageError(
            "No agent is named. Pass one, as in --agent shop.support:support, "
            "or set agent in [tool.replaykit]."
        )
    fn: Any
    fn, owner = _resolve(agent, project) if isinstance(agent, str) else (agent, None)
    if not inspect.isfunction(fn) and (driver := _driver_for(fn, READING)):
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
    spec = evolve(spec, signature=Signature(fn), reading=reading)
    if not spec.signature.receiver and (driver := _driver_for(fn, reading)):
        spec = _driven(spec, driver)

    settings = project.settings
    fixtures = _fixtures(spec, project)
    if receiver := spec.signature.receiver:
        owner = find_class(spec.path().rpartition(".")[0]) if owner is None else owner
        factory = import_function(settings.factory, project) if settings.factory else spec.factory
        fixtures[receiver] = (
            (lambda: owner) if receiver == "cls" else factory or _maker(owner, spec)
        )
    return Target(spec, fixtures)


def _require_function(found: Any, agent: Agent) -> None:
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
    fixtures = {name: make for name, make in spec.provide.items() if spec.signature.accepts(name)}
    for name, path in project.settings.provide.items():
        if name in spec.signature.named:
            fixtures[name] = import_function(path, project)
    return fixtures


def _driver_for(thing: Any, reading: int) -> Driver | None:
    for adapter in adapters(reading):
        if driver := adapter.driver(thing):
            return driver
    return None


def _object_target(thing: Any, path: str, driver: Driver, project: Project) -> Target:
    if driver.has_tools:
        wrap(thing)
    named = make_spec(driver.turn, cast(Options, {"name": path.rpartition(":")[2]}))
    spec = _driven(getattr(driver.turn, MARK, named), driver)
    spec = evolve(spec, object_path=path)
    return Target(spec, _fixtures(spec, project), driver.one_at_a_time)


def _driven(spec: AgentSpec, driver: Driver) -> AgentSpec:
    """What the user has declared wins over the driver's options."""
    options = {name: value for name, value in driver.options.items() if not getattr(spec, name)}
    options["provide"] = {**driver.options["provide"], **spec.provide}
    return evolve(spec, signature=Signature(driver.turn), **options)


def _path_of(thing: Any) -> str:
    """An import path for an object. If it has none, only this process can find it again."""
    for module_name, module in list(sys.modules.items()):
        is_library = "site-packages" in (getattr(module, "__dict__", {}).get("__file__") or "")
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
    """The function and, for a method, its class. What this process has decorated comes first."""
    class_path, _, method = path.rpartition(".")
    is_method = ":" in class_path and not class_path.endswith("<locals>")
    owner = find_class(class_path) if is_method else None
    fn = AGENTS.get(path) or getattr(owner, method, None) or import_path(path, project)
    # Its turns were recorded inside any outer decorator, so that must not be applied again.
    return AGENTS.get(path, fn), (owner or find_class(class_path) if is_method else None)


def _maker(owner: Any, spec: AgentSpec) -> Factory:
    """How to get a new instance of a class, or another like a given one."""
    cls = owner if isinstance(owner, type) else type(owner)
    parameters = Signature(cls).named.values()
    if owner is not None and not isinstance(owner, type) and parameters:
        return functools.partial(_copy, owner)
    if owner is None or any(each.default is each.empty for each in parameters):
        raise UsageError(
            f"Each trial of {spec.path()} needs a new instance, and its class takes arguments. "
            "Give @replaykit.agent a factory=, or set factory in [tool.replaykit]."
        )
    return cls


def _copy(instance: Any) -> Any:
    """Its clients are shared, but not the lists and dicts in which it keeps a conversation."""
    twin = copy.copy(instance)
    for name, value in getattr(instance, "__dict__", {}).items():
        if isinstance(value, list | dict | set):
            vars(twin)[name] = copy.copy(value)
    return twin
