"""The tools of anthropic's tool runner.

There is no agent object here: the runner is given a list of tools each time. So each tool is put
behind a proxy, and the list is one that leaves out what a trial excludes.
"""

import inspect
from collections.abc import Iterator
from typing import Any

from replaykit._errors import UsageError
from replaykit._intercept.frameworks import Adapter, is_a
from replaykit._intercept.hooks import Call, WrapOptions, adopt_if_decorated, as_text, is_excluded
from replaykit._intercept.proxy import Proxy

_TOOLS = (
    "anthropic.BaseFunctionTool",
    "anthropic.BetaBuiltinFunctionTool",
    "anthropic.BetaAsyncBuiltinFunctionTool",
)


class Anthropic(Adapter):
    needs = "anthropic 0.75"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, "anthropic.BaseRunnableToolset"):
            raise UsageError(
                f"replaykit.wrap cannot guard anthropic's {thing.toolset_name} toolset. Give it to "
                "the runner beside the wrapped tools, and wrap the client that it drives."
            )
        return _wrap_tool(thing, options) if is_a(thing, *_TOOLS) else None

    def tool_list(self, tools: list[Any]) -> list[Any] | None:
        return OfferedTools(tools) if any(is_a(tool, *_TOOLS) for tool in tools) else None


class OfferedTools(list[Any]):
    """A list that leaves out what a trial excludes, as the runner copies it at its start."""

    def __iter__(self) -> Iterator[Any]:
        for tool in super().__iter__():
            if not is_excluded(getattr(tool, "name", "")):
                yield tool

    def __add__(self, others: list[Any]) -> list[Any]:
        return OfferedTools([*super().__iter__(), *others])


def _wrap_tool(tool: Any, options: WrapOptions) -> Any:
    """Put a tool behind a proxy that hooks both the runner's call and a direct one."""
    if adopt_if_decorated(tool.name, getattr(tool, "func", None)):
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
        """Return a fake as text, unless it is content blocks: the API takes nothing else."""
        if value is None or _are_blocks(value):
            return value
        return as_text(value)


def _are_blocks(value: Any) -> bool:
    if not isinstance(value, list | tuple):
        return False
    return all(isinstance(each, dict) and "type" in each for each in value)


ADAPTER = Anthropic()
