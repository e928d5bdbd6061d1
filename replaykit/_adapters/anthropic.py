"""The tools of anthropic's tool runner.

There is no agent object here: the runner is given a list of tools each time. So each tool is put
behind a proxy, and the list is one that leaves out what a trial excludes.
"""

import inspect
from collections.abc import Iterator
from typing import Any

from replaykit._errors import UsageError
from replaykit._intercept.frameworks import Adapter, is_a
from replaykit._intercept.hooks import Call, Options, as_text, is_decorated, is_withheld
from replaykit._intercept.proxy import Proxy

_TOOLS = (
    "anthropic.BaseFunctionTool",
    "anthropic.BetaBuiltinFunctionTool",
    "anthropic.BetaAsyncBuiltinFunctionTool",
)


class Anthropic(Adapter):
    needs = "anthropic 0.75"

    def wrap(self, thing: Any, options: Options) -> Any:
        if is_a(thing, "anthropic.BaseRunnableToolset"):
            raise UsageError(
                f"replaykit.wrap cannot guard anthropic's {thing.toolset_name} toolset. Give it to "
                "the runner beside the wrapped tools, and wrap the client that it drives."
            )
        return _wrap_tool(thing, options) if is_a(thing, *_TOOLS) else None

    def tool_list(self, tools: list[Any]) -> list[Any] | None:
        return OfferedTools(tools) if any(is_a(tool, *_TOOLS) for tool in tools) else None


class OfferedTools(list[Any]):
    """The runner copies its tools as it starts, which is when a trial can leave some out."""

    def __iter__(self) -> Iterator[Any]:
        for tool in super().__iter__():
            if not is_withheld(getattr(tool, "name", "")):
                yield tool

    def __add__(self, others: list[Any]) -> list[Any]:
        return OfferedTools([*super().__iter__(), *others])


def _wrap_tool(tool: Any, options: Options) -> Any:
    if is_decorated(tool.name, getattr(tool, "func", None)):
        return tool
    definition = tool.to_dict()
    hook = options.hook(tool.name, definition.get("description"), definition.get("input_schema"))

    def attribute(name: str, value: Any) -> Any:
        if name == "call":
            return hook.around(value, lambda input: _RunnerCall(input))
        if name in ("func", "__call__"):
            bind = inspect.signature(value).bind
            return hook.around(value, lambda *args, **kw: Call(bind(*args, **kw).arguments))
        return value

    return Proxy(tool, attribute)


class _RunnerCall(Call):
    def served(self, value: Any) -> Any:
        """The API takes text or content blocks, and a fake may be any data."""
        if value is None or _are_blocks(value):
            return value
        return as_text(value)


def _are_blocks(value: Any) -> bool:
    if not isinstance(value, list | tuple):
        return False
    return all(isinstance(each, dict) and "type" in each for each in value)


ADAPTER = Anthropic()
