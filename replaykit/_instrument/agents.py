"""`@replaykit.agent`."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, TypeVar, Unpack, overload

from replaykit._errors import UsageError, suggestion
from replaykit._instrument.active import ACTIVE, Args, Kwargs, Scope, Strand
from replaykit._instrument.intercept import Watch, intercept
from replaykit._instrument.registry import AGENTS
from replaykit._instrument.specs import AgentSpec, Factory, Signature
from replaykit._instrument.threads import current_strand, follow_threads
from replaykit._instrument.tools import function_name, names, require_parameters

F = TypeVar("F", bound=Callable[..., Any])
MARK = "__replaykit_agent__"
CAPTURE_VARIABLE = "REPLAYKIT_CAPTURE"
BeginTurn = Callable[[AgentSpec, Args, Kwargs], Watch | None]
_begin_captured: BeginTurn | None = None


class Options(TypedDict, total=False):
    name: str | None
    version: str | None
    message: str | Callable[[str], Any] | None
    reply: str | Callable[[Any], Any] | None
    history: str | None
    thread: str | None
    provide: Mapping[str, Factory]
    factory: Factory | None
    ignore: Iterable[str]


@overload
def agent(fn: F, /, **options: Unpack[Options]) -> F: ...
@overload
def agent(**options: Unpack[Options]) -> Callable[[F], F]: ...
def agent(fn: Any = None, /, **options: Unpack[Options]) -> Any:
    """Mark the function that answers one turn of a conversation. It can stay on in production.

    Args:
        name: What reports call it. By default, the function's name.
        version: The version of its instructions, kept with each run.
        message: Where the user's text goes: a dotted path into the arguments, or a function from
            the text to a dict of arguments. By default, the one required `str` parameter.
        reply: Where the reply is: a dotted path into the result, or a function of it.
        history: The path of the argument that holds the conversation so far.
        thread: The path of the conversation's id. Each trial gets a fresh one.
        provide: For each argument that is not an input, such as a connection, a function that
            makes it. It runs once a trial, and may be a context manager, sync or async.
        factory: For a method, such a function that makes the instance.
        ignore: Arguments to keep out of the recording. A trial leaves them at their defaults.
    """
    if fn is None:
        return functools.partial(agent, **options)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(agent(fn.__func__, **options))
    if not callable(fn) or isinstance(fn, type):
        raise UsageError(
            f"@replaykit.agent takes a function or a method, not a {type(fn).__name__}. "
            "Give options by keyword."
        )
    spec = make_spec(fn, options)
    wrapper = intercept(fn, functools.partial(_begin_turn, spec))
    setattr(wrapper, MARK, spec)
    AGENTS[spec.path()] = wrapper
    if os.environ.get(CAPTURE_VARIABLE, "").lower() not in ("", "0", "off", "false"):
        from replaykit._instrument.capture import capture_from_environment

        capture_from_environment()
    return wrapper


def hand_production_to(begin: BeginTurn | None) -> None:
    global _begin_captured
    _begin_captured = begin


def current_model(default: str) -> str:
    """The model that the running trial is meant to try, or else *default*.

    An agent needs this only to change providers. Call it in the agent or in a fixture.
    """
    strand = current_strand()
    return (strand and strand.scope.model()) or default


def make_spec(fn: Callable[..., Any], options: Options) -> AgentSpec:
    for option in options.keys() - Options.__annotations__.keys():
        hint = suggestion(option, Options.__annotations__)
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
        self._scope = Scope()
        super().__init__(Strand(self._scope))

    def returned(self, value: Any) -> Any:
        self._scope.closed = True
        return value

    def raised(self, error: BaseException) -> None:
        self._scope.closed = True


def _begin_turn(spec: AgentSpec, args: Args, kwargs: Kwargs) -> Watch | None:
    strand = ACTIVE.get()
    if strand is not None:
        watch = strand.scope.begin_turn(strand, spec, args, kwargs)
        if watch or strand.scope.claims(strand):
            return watch
    if _begin_captured and (watch := _begin_captured(spec, args, kwargs)):
        return watch
    follow_threads()
    return _ProductionTurn()
