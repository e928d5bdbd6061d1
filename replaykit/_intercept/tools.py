"""`@replaykit.tool`, and the start of every tool's call.

However a tool was wrapped, each call of it comes to `begin_call`. That asks the active session,
which records or serves it. A call that belongs to no session goes through, unless the guard refuses
it.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args, overload

from replaykit._errors import UsageError, suggestion
from replaykit._intercept import guard
from replaykit._intercept.context import Watch, current_context, current_toolbox
from replaykit._intercept.framework_state import with_framework_state
from replaykit._intercept.specs import Args, Kwargs, Signature, ToolSpec
from replaykit._intercept.watch import intercept_unless_idle
from replaykit._run.model import Effect

F = TypeVar("F", bound=Callable[..., Any])
MARK = "__replaykit_tool__"


@overload
def tool(
    fn: F,
    /,
    *,
    name: str | None = None,
    effect: Effect | None = None,
    ignore: Iterable[str] = (),
    live: bool = True,
) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    effect: Effect | None = None,
    ignore: Iterable[str] = (),
    live: bool = True,
) -> Callable[[F], F]: ...
def tool(
    fn: Any = None,
    /,
    *,
    name: str | None = None,
    effect: Effect | None = None,
    ignore: Iterable[str] = (),
    live: bool = True,
) -> Any:
    """Make a function a tool: recorded in a golden, and served from it in a replay.

    Args:
        name: What scenarios call it. By default, the function's name.
        effect: `read`, `write`, or `local` if it touches nothing but the agent's own memory, and
            so may execute in every mode. A declared `read` may execute in safe mode. By default,
            it is guessed from the name and docstring, and executes only in live mode.
        ignore: Arguments to keep out of the recording, such as a connection.
        live: False to serve it from the recording in live trials too.
    """
    decorate = functools.partial(tool, name=name, effect=effect, ignore=ignore, live=live)
    if fn is None:
        return decorate
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(decorate(fn.__func__))
    if not callable(fn) or isinstance(fn, type):
        raise UsageError(
            f"@replaykit.tool takes a function, not a {type(fn).__name__}. Give options by "
            "keyword, and use replaykit.wrap for a client or a tool object."
        )
    spec = ToolSpec(
        name=name or function_name(fn),
        signature=Signature(fn),
        effect=checked_effect(effect),
        ignore=names(ignore),
        live=live,
        description=summary(fn),
    )
    require_parameters(spec.signature, "ignore", spec.ignore)
    return as_tool(spec)


def as_tool(spec: ToolSpec) -> Callable[..., Any]:
    """Add a tool to the toolbox, and return the wrapper to call in its function's place."""
    current_toolbox().add(spec)
    wrapper = intercept_unless_idle(spec.signature.fn, functools.partial(begin_call, spec))
    setattr(wrapper, MARK, spec)
    return wrapper


def begin_call(spec: ToolSpec, args: Args, kwargs: Kwargs) -> Watch | None:
    """Ask the active run what to do with a call. None lets it through."""
    if guard.INHERITED:
        guard.refuse_if_inherited(spec)
    context = current_context()
    if context is not None and context.session.claims(context):
        watch = context.session.begin_call(context, spec, args, kwargs)
        return watch and with_framework_state(watch, (*args, *kwargs.values()))
    guard.refuse_if_stray(spec)
    return None


def function_name(fn: Any) -> str:
    """Return the name of a function, a partial or a callable object."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    return str(getattr(fn, "__name__", type(fn).__name__))


def summary(fn: Any) -> str:
    """Return the first paragraph of a function's docstring."""
    return first_paragraph(fn.__doc__ if inspect.isroutine(fn) else None)


def first_paragraph(text: str | None) -> str:
    return " ".join((text or "").strip().partition("\n\n")[0].split())


def names(given: Iterable[str]) -> tuple[str, ...]:
    """Return an option's names as a tuple. A lone string is one name."""
    return (given,) if isinstance(given, str) else tuple(given)


def checked_effect(effect: Effect | None) -> Effect | None:
    """Return the effect, or raise if there is no such effect."""
    if effect is not None and effect not in get_args(Effect):
        raise UsageError(
            f"There is no effect {effect!r}. {suggestion(str(effect), get_args(Effect))}"
        )
    return effect


def require_parameters(signature: Signature, option: str, paths: Iterable[str]) -> None:
    """Raise unless each of an option's dotted paths starts at a parameter of the function."""
    for name in (path.partition(".")[0] for path in paths):
        if not signature.accepts(name):
            raise UsageError(
                f"{option}= names {name!r}, which is not a parameter of "
                f"{function_name(signature.fn)}. {suggestion(name, signature.named)}"
            )
