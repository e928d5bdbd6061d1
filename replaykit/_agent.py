"""`@replaykit.agent`: it marks a function, and turns capture on if the environment asks."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from replaykit._errors import UsageError
from replaykit._intercept.agents import AgentOptions, as_agent
from replaykit._production import CAPTURE_VARIABLE

F = TypeVar("F", bound=Callable[..., Any])


@overload
def agent(fn: F, /, **options: Unpack[AgentOptions]) -> F: ...
@overload
def agent(**options: Unpack[AgentOptions]) -> Callable[[F], F]: ...
def agent(fn: Any = None, /, **options: Unpack[AgentOptions]) -> Any:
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
    wrapper = as_agent(fn, options)
    if os.environ.get(CAPTURE_VARIABLE, "").lower() not in ("", "0", "off", "false"):
        from replaykit._production.capture import capture_from_environment

        capture_from_environment()
    return wrapper
