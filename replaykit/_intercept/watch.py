"""Watch a function from its call to its end, whether it returns, awaits or streams.

A wrapper must be of the same kind as its function, because frameworks look at that to decide how
to call it. So there are four, and one is picked when the function is decorated. Each asks for a
watch, runs the function's own code inside it, and reports every chunk and the end.

A coroutine or a generator runs none of its code when it is called, so it cannot look for a trial
then, and it may be started after that trial is over. But Python binds its defaults at the call. So
those wrappers have one hidden keyword, and for a tool its default is the running trials' guards.
"""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from replaykit._intercept import context as active
from replaykit._intercept import guard
from replaykit._intercept.context import Watch
from replaykit._intercept.specs import Args, Kwargs
from replaykit._run.model import Delivery

Function = Callable[..., Any]
Guards = tuple[guard.Guard, ...]


class _Unwatched(Watch):
    """A watch that does nothing, for an async generator that is let through."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exc_info: Any) -> None:
        pass


Begin = Callable[[Args, Kwargs], Watch | None]


def intercept(fn: Function, begin: Begin) -> Function:
    """Return a function of the same kind as *fn* that asks *begin* for a watch on each call."""
    return functools.wraps(fn)(_WRAPPERS[delivery_of(fn)](fn, begin))


def intercept_unless_idle(fn: Function, begin: Begin) -> Function:
    """Wrap as `intercept` does, but let a plain call straight through if no run is active."""
    watched = intercept(fn, begin)
    if delivery_of(fn) != "value":
        watched.__kwdefaults__ = guard.AT_CALL
        return watched

    @functools.wraps(fn)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # By way of their modules: cloudpickle sends this function by value, and in the process
        # that receives it, that process's run and guards must count.
        if active.ACTIVE.get() is None and not guard.IN_FORCE:
            return fn(*args, **kwargs)
        return watched(*args, **kwargs)

    return wrapper


def delivery_of(fn: Function) -> Delivery:
    """Return how a function gives its result: at once, when awaited, or as a stream."""
    for candidate in (fn, type(fn).__call__):
        if inspect.iscoroutinefunction(candidate):
            return "awaitable"
        if inspect.isasyncgenfunction(candidate):
            return "async stream"
        if inspect.isgeneratorfunction(candidate):
            return "stream"
    return "value"


def _plain(fn: Function, begin: Begin) -> Function:
    """Wrap a plain function. If it returns a coroutine or a generator, that is watched too."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        watch = begin(args, kwargs)
        if watch is None:
            return fn(*args, **kwargs)
        with watch:
            result = watch.stand_in(None) if watch.stand_in else fn(*args, **kwargs)
        if lazy := _LAZY.get(type(result)):
            # Such as an async function behind an ordinary decorator: the work is still to come.
            watch.stand_in = None
            return _WRAPPERS[lazy](lambda: result, lambda *_: watch)()
        return watch.returned(result)

    return wrapper


def _coroutine(fn: Function, begin: Begin) -> Function:
    """Wrap an async function."""

    async def wrapper(*args: Any, _replaykit_guards: Guards = (), **kwargs: Any) -> Any:
        watch = _begin_late(begin, args, kwargs, _replaykit_guards)
        if watch is None:
            return await fn(*args, **kwargs)
        with watch:
            result = await _start(watch, "awaitable", fn, args, kwargs)
        return watch.returned(result)

    return wrapper


def _generator(fn: Function, begin: Begin) -> Function:
    """Wrap a generator function, passing on `send`, `throw` and `close`."""

    def wrapper(
        *args: Any, _replaykit_guards: Guards = (), **kwargs: Any
    ) -> Generator[Any, Any, Any]:
        watch = _begin_late(begin, args, kwargs, _replaykit_guards)
        if watch is None:
            return (yield from fn(*args, **kwargs))
        with watch:
            stream = _start(watch, "stream", fn, args, kwargs)
        resume, sent = stream.send, None
        while True:
            with watch:
                try:
                    chunk = resume(sent)
                except StopIteration as end:
                    result = end.value
                    break
            watch.yielded(chunk)
            try:
                resume, sent = stream.send, (yield chunk)
            except GeneratorExit:
                with watch:
                    stream.close()
                    raise
            except BaseException as error:
                resume, sent = stream.throw, error
        return watch.returned(result)

    return wrapper


def _async_generator(fn: Function, begin: Begin) -> Function:
    """Wrap an async generator function, passing on `asend`, `athrow` and `aclose`."""

    async def wrapper(
        *args: Any, _replaykit_guards: Guards = (), **kwargs: Any
    ) -> AsyncGenerator[Any, Any]:
        watch = _begin_late(begin, args, kwargs, _replaykit_guards) or _Unwatched(None)
        with watch:
            stream = _start(watch, "async stream", fn, args, kwargs)
        resume, sent = functools.partial(_first_step, stream), None
        while True:
            with watch:
                try:
                    chunk = await resume(sent)
                except StopAsyncIteration:
                    break
            watch.yielded(chunk)
            try:
                resume, sent = stream.asend, (yield chunk)
            except GeneratorExit:
                with watch:
                    await stream.aclose()
                    raise
            except BaseException as error:
                resume, sent = stream.athrow, error
        watch.returned(None)

    return wrapper


def _begin_late(begin: Begin, args: Args, kwargs: Kwargs, guards: Guards) -> Watch | None:
    """Ask for a watch as a coroutine or generator starts, under the guards of its call."""
    if not guards:
        return begin(args, kwargs)
    with guard.recalling(guards):
        return begin(args, kwargs)


def _first_step(stream: AsyncGenerator[Any, Any], sent: None) -> Any:
    """Start a stream that only its wrapper will close.

    An event loop closes every stream that it has seen start, all at once. It would then close this
    one while the wrapper is doing so, which is an error.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=hooks.finalizer and _leave_to_wrapper)
    try:
        return stream.asend(sent)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _leave_to_wrapper(stream: AsyncGenerator[Any, Any]) -> None:
    """Do nothing when a stream is collected, since its wrapper closes it."""


def _start(watch: Watch, delivery: Delivery, fn: Function, args: Args, kwargs: Kwargs) -> Any:
    """Call the function, or the stand-in that answers in its place."""
    watch.delivery = delivery
    return watch.stand_in(delivery) if watch.stand_in else fn(*args, **kwargs)


_WRAPPERS: dict[Delivery, Callable[[Function, Begin], Function]] = {
    "value": _plain,
    "awaitable": _coroutine,
    "stream": _generator,
    "async stream": _async_generator,
}
_LAZY: dict[type, Delivery] = {
    CoroutineType: "awaitable",
    GeneratorType: "stream",
    AsyncGeneratorType: "async stream",
}
