"""What makes a function an agent: each call of it is a turn of the run in progress.

With no run in progress the call is production's. It then gets a session of its own, so that its
tools are never mistaken for those of a trial in the same process.

A turn lasts until its response has been sent. A web endpoint may return before it has done any
work, and leave that to the body of a streamed response. So when an agent returns, an adapter may
take over its watch and end it later.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

from replaykit._errors import UsageError, suggestion
from replaykit._intercept import guard
from replaykit._intercept.context import (
    ACTIVE,
    ForwardingWatch,
    RunContext,
    Session,
    Watch,
    current_context,
    log_fault,
)
from replaykit._intercept.frameworks import adapters
from replaykit._intercept.specs import AgentSpec, Args, Factory, Kwargs, Signature
from replaykit._intercept.threads import patch_threads
from replaykit._intercept.tools import function_name, names, require_parameters
from replaykit._intercept.watch import Begin, Function, intercept

MARK = "__replaykit_agent__"
AGENTS: dict[str, Callable[..., Any]] = {}
"""By import path. A later definition, as in a notebook, replaces an earlier one."""
BeginTurn = Callable[[AgentSpec, Args, Kwargs], Watch | None]
_begin_captured: BeginTurn | None = None


class AgentOptions(TypedDict, total=False):
    """The options of `@replaykit.agent`, which describes them."""

    name: str | None
    version: str | None
    message: str | Callable[[str], Any] | None
    reply: str | Callable[[Any], Any] | None
    history: str | None
    thread: str | None
    provide: Mapping[str, Factory]
    factory: Factory | None
    ignore: Iterable[str]


def as_agent(fn: Callable[..., Any], options: AgentOptions) -> Callable[..., Any]:
    """Register an agent, and return the wrapper to call in its function's place."""
    spec = make_spec(fn, options)
    wrapper = intercept_turns(fn, functools.partial(_begin_turn, spec))
    setattr(wrapper, MARK, spec)
    AGENTS[spec.path()] = wrapper
    return wrapper


def hand_production_to(begin: BeginTurn | None) -> None:
    """Have *begin* open the turns that belong to no run, to capture them. None stops that."""
    global _begin_captured
    _begin_captured = begin


def current_model(default: str) -> str:
    """Return the model that the running trial is meant to try, or else *default*.

    An agent needs this only to change providers. Call it in the agent or in a fixture.
    """
    context = current_context()
    return (context and context.session.model()) or default


def make_spec(fn: Callable[..., Any], options: AgentOptions) -> AgentSpec:
    """Return an agent's spec, or raise if the options do not fit its function."""
    for option in options.keys() - AgentOptions.__annotations__.keys():
        hint = suggestion(option, AgentOptions.__annotations__)
        raise UsageError(f"@replaykit.agent has no option {option!r}. {hint}")
    given: dict[str, Any] = {**options}
    given["name"] = options.get("name") or function_name(fn)
    given["ignore"] = names(options.get("ignore", ()))
    given["version"] = None if options.get("version") is None else str(options["version"])
    spec = AgentSpec(signature=Signature(fn), **given)
    for option in ("message", "history", "thread"):
        if isinstance(path := getattr(spec, option), str):
            require_parameters(spec.signature, option, [path])
    require_parameters(spec.signature, "provide", spec.provide)
    require_parameters(spec.signature, "ignore", spec.ignore)
    for name, factory in spec.provide.items():
        _require_function(factory, "provide", repr(name))
    if spec.factory is not None:
        _require_function(spec.factory, "factory", "the instance")
        if not spec.signature.receiver and not inspect.ismethod(fn):
            raise UsageError("factory= is only for a method. Make an argument with provide=.")
    return spec


def _require_function(given: Any, option: str, product: str) -> None:
    if not callable(given):
        raise UsageError(f"{option}= needs a function that makes {product}, not the value itself.")


class _ProductionTurn(Watch):
    """Marks the calls of a production agent, so that no dry trial takes them for its own."""

    def __init__(self) -> None:
        self._session = Session()
        super().__init__(RunContext(self._session))

    def returned(self, value: Any) -> Any:
        self._session.closed = True
        return value

    def raised(self, error: BaseException) -> None:
        self._session.closed = True


def _begin_turn(spec: AgentSpec, args: Args, kwargs: Kwargs) -> Watch | None:
    """Return the watch for a call of an agent: the active run's, or else production's."""
    context = ACTIVE.get()
    if context is not None:
        watch = context.session.begin_turn(context, spec, args, kwargs)
        if watch or context.session.claims(context):
            return watch
    if guard.is_only_replaying:
        return None  # It is some trial's, so its calls are strays.
    if _begin_captured and (watch := _begin_captured(spec, args, kwargs)):
        return watch
    patch_threads()
    return _ProductionTurn()


def intercept_turns(fn: Function, begin: Begin) -> Function:
    """Wrap an agent's function as `intercept` does, with each turn lasting until it is sent."""

    def begin_turn(args: Args, kwargs: Kwargs) -> Watch | None:
        watch = begin(args, kwargs)
        return watch and _UntilSent(watch, [*args, *kwargs.values()])

    return intercept(fn, begin_turn)


class _UntilSent(ForwardingWatch):
    """Offers a turn's result to the adapters before it ends the turn."""

    def __init__(self, turn: Watch, arguments: list[Any]) -> None:
        super().__init__(turn)
        self._arguments = arguments

    def returned(self, value: Any) -> Any:
        try:
            for adapter in adapters():
                if adapter.follow(value, self._arguments, self.inner):
                    return value
        except Exception as error:  # A fault of ours must not reach the caller.
            log_fault("following a response", error)
        return self.inner.returned(value)
