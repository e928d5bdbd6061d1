"""The tools of anthropic's tool runner."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from replaykit._errors import UsageError
from replaykit._instrument.adapters.hooks import (
    Call,
    Hook,
    Options,
    as_text,
    is_decorated,
    is_withheld,
)
from replaykit._instrument.proxy import Proxy


class OfferedTools(list[Any]):
    """The runner copies its tools as it starts, which is when a trial can leave some out."""

    def __iter__(self) -> Iterator[Any]:
        return (each for each in super().__iter__() if not is_withheld(getattr(each, "name", "")))

    def __add__(self, others: list[Any]) -> list[Any]:
        return OfferedTools([*super().__iter__(), *others])


def wrap_tool(tool: Any, options: Options) -> Any:
    if is_decorated(tool.name, getattr(tool, "func", None)):
        return tool
    definition = tool.to_dict()
    hook = options.hook(tool.name, definition.get("description"), definition.get("input_schema"))

    def attribute(name: str, value: Any) -> Any:
        if name == "call":
            return _hooked(hook, value, lambda input: _RunnerCall(input))
        if name in ("func", "__call__"):
            bind = inspect.signature(value).bind
            return _hooked(hook, value, lambda *args, **kw: Call(bind(*args, **kw).arguments))
        return value

    return Proxy(tool, attribute)


def refuse_toolset(toolset: Any, options: Options) -> NoReturn:
    raise UsageError(
        f"replaykit.wrap cannot guard anthropic's {toolset.toolset_name} toolset. Give it to the "
        "runner beside the wrapped tools, and wrap the client that it drives."
    )


def _hooked(hook: Hook, fn: Any, describe: Callable[..., Call]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return hook.call(describe(*args, **kwargs), lambda: fn(*args, **kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await hook.acall(describe(*args, **kwargs), lambda: fn(*args, **kwargs))

    return functools.wraps(fn)(acall if inspect.iscoroutinefunction(fn) else call)


class _RunnerCall(Call):
    def served(self, value: Any) -> Any:
        """The API takes text or content blocks, and a fake may be any data."""
        is_list = isinstance(value, list | tuple)
        are_blocks = is_list and all(isinstance(each, dict) and "type" in each for each in value)
        return value if are_blocks or value is None else as_text(value)
