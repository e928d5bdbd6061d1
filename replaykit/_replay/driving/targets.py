"""Find the agent to run, and how to make what it needs."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._instrument.agents import MARK, make_spec
from replaykit._instrument.intercept import delivery_of
from replaykit._instrument.registry import AGENTS
from replaykit._instrument.specs import AgentSpec, Factory, Signature
from replaykit._replay.driving.importing import import_function, run_setup
from replaykit._runs.values.classes import find_class
from replaykit._store.project import Project

Agent = Callable[..., Any] | str


@frozen
class Target:
    spec: AgentSpec
    """Its function is the one to call. For a method, that takes the instance first."""
    fixtures: Mapping[str, Factory]
    """What to make for each trial, by the parameter that takes it."""

    @functools.cached_property
    def is_async(self) -> bool:
        return delivery_of(self.spec.signature.fn) in ("awaitable", "async stream")


def find_target(agent: Agent | None, project: Project) -> Target:
    run_setup(project)
    if agent is None:
        raise UsageError(
            "No agent is named. Pass one, as in --agent shop.support:support, "
            "or set agent in [tool.replaykit]."
        )
    fn, owner = _resolve(agent, project) if isinstance(agent, str) else (agent, None)
    if not callable(fn) or isinstance(fn, type):
        raise UsageError(f"An agent is a function or a method, not {fn!r}.")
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

    settings, named = project.settings, spec.signature.named
    fixtures = {name: make for name, make in spec.provide.items() if spec.signature.accepts(name)}
    fixtures |= {n: import_function(p, project) for n, p in settings.provide.items() if n in named}
    if receiver := spec.signature.receiver:
        owner = find_class(spec.path().rpartition(".")[0]) if owner is None else owner
        factory = import_function(settings.factory, project) if settings.factory else spec.factory
        fixtures[receiver] = (
            (lambda: owner) if receiver == "cls" else factory or _maker(owner, spec)
        )
    return Target(spec, fixtures)


def _resolve(path: str, project: Project) -> tuple[Any, Any]:
    """The function and, for a method, its class. What this process has decorated comes first."""
    class_path, _, method = path.rpartition(".")
    is_method = ":" in class_path and not class_path.endswith("<locals>")
    owner = find_class(class_path) if is_method else None
    fn = AGENTS.get(path) or getattr(owner, method, None) or import_function(path, project)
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
