"""LangChain tools, and the agents and LangGraph graphs that hold them."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from replaykit._instrument.adapters.hooks import (
    Call,
    Options,
    first_time,
    is_decorated,
    is_withheld,
)
from replaykit._instrument.patches import replace_once
from replaykit._instrument.registry import PSEUDO_TOOLS
from replaykit._runs.values.decode import decode
from replaykit._runs.values.encode import encode
from replaykit._runs.values.paths import lookup
from replaykit._runs.values.tree import map_text

_tools: Any = importlib.import_module("langchain_core.tools")
_models: Any = importlib.import_module("langchain_core.language_models")
_CALL_ID = "<tool call id>"


def wrap_graph(graph: Any, options: Options) -> Any:
    _follow_models()
    for tool in getattr(graph, "tools_by_name", {}).values():
        wrap_tool(tool, options)
    PSEUDO_TOOLS.update(_output_tools(getattr(graph, "func", None)))
    inner = [getattr(graph, name, None) for name in ("bound", "runnable")]
    for name in ("nodes", "subgraphs", "steps"):
        parts = getattr(graph, name, ())
        inner += parts.values() if isinstance(parts, dict) else parts
    for part in inner:
        if isinstance(part, _tools.BaseTool):
            wrap_tool(part, options)
        elif part is not None:
            wrap_graph(part, options)
    return graph


def wrap_tool(tool: Any, options: Options) -> Any:
    """Hook it beneath `invoke`, so that validation, callbacks and messages stay LangChain's."""
    _follow_models()
    functions = [fn for name in ("func", "coroutine") if (fn := getattr(tool, name, None))]
    if not first_time(tool) or (functions and all(is_decorated(tool.name, f) for f in functions)):
        return tool
    read_only = (tool.metadata or {}).get("readOnlyHint")
    hook = options.hook(tool.name, tool.description, {"properties": _parameters(tool)}, read_only)
    run, arun = tool._run, tool._arun

    @functools.wraps(run)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook.call(_ToolCall(tool, args, kwargs), lambda: run(*args, **kwargs))

    @functools.wraps(arun)
    async def ahooked(*args: Any, **kwargs: Any) -> Any:
        return await hook.acall(_ToolCall(tool, args, kwargs), lambda: arun(*args, **kwargs))

    vars(tool)["_run"] = hooked
    # Any other `_arun` only calls `_run` in a thread.
    if getattr(tool, "coroutine", type(tool)._arun is not _tools.BaseTool._arun):
        vars(tool)["_arun"] = ahooked
    return tool


def _parameters(tool: Any) -> Any:
    return tool.args_schema.get("properties", {}) if type(tool.args_schema) is dict else tool.args


class _ToolCall(Call):
    def __init__(self, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(kwargs)
        self._tool, self._args = tool, args

    def arguments(self) -> dict[str, Any]:
        names = _parameters(self._tool)
        given = dict(zip(names, self._args, strict=False))
        given |= self._tool._filter_injected_args(self.given)
        return {name: value for name, value in given.items() if name != "config" or name in names}

    def keep(self, result: Any, record: Callable[[Any], Any]) -> None:
        call_id = self._call_id()
        record(_replaced(result, call_id, _CALL_ID) if call_id else result)

    def served(self, value: Any) -> Any:
        if self._tool.response_format == "content_and_artifact" and not isinstance(value, tuple):
            value = value, None
        call_id = self._call_id()
        return _replaced(value, _CALL_ID, call_id) if call_id else value

    def _call_id(self) -> str | None:
        """The id of this call, if the tool is told it and so may quote it in a state update."""
        fields = getattr(self._tool.get_input_schema(), "model_fields", {})
        for name, value in self.given.items():
            marks = getattr(fields.get(name), "metadata", ())
            if any(_tools.InjectedToolCallId in (mark, type(mark)) for mark in marks):
                return str(value)
            if isinstance(call_id := getattr(value, "tool_call_id", None), str):
                return call_id
        return None


def _replaced(value: Any, old: str, new: str) -> Any:
    return decode(map_text(encode(value), lambda text: new if text == old else text), "result")


def _output_tools(node: Any) -> Any:
    """The structured-output tools of `create_agent`, which only its model node's closure has."""
    for name in ("_execute_model_sync", "_handle_model_output", "structured_output_tools"):
        if not inspect.isfunction(node) or name not in node.__code__.co_freevars:
            return ()
        node = inspect.getclosurevars(node).nonlocals[name]
    return node


@functools.cache
def _follow_models() -> None:
    """A graph binds its tools to its model out of our sight, so they are hidden at the model."""
    for name in ("generate", "agenerate", "stream", "astream"):
        replace_once(_models.BaseChatModel, name, _offer)


def _offer(generate: Any, /, *args: Any, **kwargs: Any) -> Any:
    tools = kwargs.get("tools")
    if isinstance(tools, list):
        if kwargs.get("ls_structured_output_format") and len(tools) == 1:
            PSEUDO_TOOLS.add(_name(tools[0]))
        shown = [tool for tool in tools if not is_withheld(_name(tool))]
        if len(shown) < len(tools):
            kwargs["tools"] = shown
            for option in () if shown else ("tools", "tool_choice", "parallel_tool_calls"):
                kwargs.pop(option, None)
    return generate(*args, **kwargs)


def _name(tool: Any) -> str:
    found = (lookup(tool, "name"), lookup(tool, "function.name"))
    return next((name for name in found if isinstance(name, str)), "")
