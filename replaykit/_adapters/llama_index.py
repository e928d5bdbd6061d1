"""A LlamaIndex agent, a workflow of several, and their tools.

Each tool's `call` and `acall` are hooked in place. An agent asks its `get_tools` before each step,
so that is where we meet the tools that it retrieves or gains later.
"""

import copy
import functools
from collections.abc import Callable, Coroutine
from typing import Any

from replaykit._intercept.framework_state import Change, Snapshot, apply_changes
from replaykit._intercept.frameworks import Adapter, Driver, FrameworkState, is_a
from replaykit._intercept.hooks import (
    Call,
    WrapOptions,
    adopt_if_decorated,
    is_test_run,
    mark_as_wrapped,
)
from replaykit._run.classes import find_class, name_of
from replaykit._run.tree import MISSING

_AGENTS = ("llama_index.BaseWorkflowAgent", "llama_index.AgentWorkflow")
_WAITING = "workflows.WaitingForEvent"
"""Raised through a tool that waits for a person. The tool is called again with the answer."""
_OWN_STATE = ("memory", "scratchpad", "current_reasoning", "current_tool_calls", "num_tool_calls")
_OUTPUT = "llama_index.AgentOutput"


class LlamaIndex(Adapter):
    needs = "llama-index-core 0.14"
    contexts = ("workflows.Context",)

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, "llama_index.BaseTool"):
            return _wrapped_tool(thing, options)
        if not is_a(thing, *_AGENTS):
            return None
        _wrap_agent(thing, options)
        return thing

    def state_of(self, context: Any) -> FrameworkState | None:
        return _Store(context.store) if is_test_run() and is_a(context, *self.contexts) else None

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, *_AGENTS):
            return None

        async def turn(message: str, conversation: dict[str, Any]) -> Any:
            return await thing.run(user_msg=message, **conversation)

        conversation = functools.partial(_new_conversation, thing)
        return Driver(turn=turn, provide={"conversation": conversation})

    def reply(self, result: Any) -> Any:
        if not is_a(result, _OUTPUT):
            return MISSING
        return result.structured_response or result.response.content

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        outputs = [chunk for chunk in chunks if is_a(chunk, _OUTPUT)]
        return self.reply(outputs[-1]) if outputs else MISSING


def _new_conversation(agent: Any) -> dict[str, Any]:
    """Return a context, and the memory that a run makes by default but does not keep."""
    from llama_index.core.memory import ChatMemoryBuffer
    from llama_index.core.workflow import Context

    first = agent.agents[agent.root_agent] if is_a(agent, "llama_index.AgentWorkflow") else agent
    return {"ctx": Context(agent), "memory": ChatMemoryBuffer.from_defaults(llm=first.llm)}


def _wrap_agent(agent: Any, options: WrapOptions) -> None:
    if not mark_as_wrapped(agent):
        return
    get_tools = agent.get_tools

    async def current_tools(*args: Any, **kwargs: Any) -> list[Any]:
        return [_wrapped_tool(tool, options) for tool in await get_tools(*args, **kwargs)]

    vars(agent)["get_tools"] = current_tools
    members = agent.agents.values() if is_a(agent, "llama_index.AgentWorkflow") else [agent]
    for member in members:
        for tool in member.tools or ():
            _wrapped_tool(tool, options)


def _wrapped_tool(tool: Any, options: WrapOptions) -> Any:
    """Hook a tool, and return it as an async one. A hand-off takes effect in every mode."""
    from llama_index.core.tools import adapt_to_async_tool

    tool = adapt_to_async_tool(tool)
    name = tool.metadata.get_name()
    function = tool.real_fn if is_a(tool, "llama_index.FunctionTool") else None
    if not mark_as_wrapped(tool) or adopt_if_decorated(name, function):
        return tool
    description = tool.metadata.description
    if description.startswith(f"{name}("):  # The signature comes first.
        description = description.partition("\n")[2]

    def describe(*args: Any, **kwargs: Any) -> Call:
        return _ToolCall(tool, args, kwargs)

    if name == "handoff" and getattr(function, "__module__", "").startswith("llama_index."):
        route = options.hook(name, "Hand over to another agent.", read_only=False)
        acall = tool.acall

        async def hand_off(**kwargs: Any) -> Any:
            await route.note(Call({"to_agent": kwargs.get("to_agent")}))
            return await acall(**kwargs)

        tool.acall = hand_off
        return tool
    hook = options.hook(name, description, tool.metadata.get_parameters_dict())
    tool.call = hook.around(tool.call, describe)
    tool.acall = hook.around(tool.acall, describe)
    return tool


class _ToolCall(Call):
    def __init__(self, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(kwargs, kwargs.values())
        self._tool = tool
        self._args = args

    def arguments(self) -> dict[str, Any]:
        names = self._tool.metadata.get_parameters_dict().get("properties", ())
        return dict(zip(names, self._args, strict=False)) | dict(self.given)

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        """Record what the model reads: its blocks, its text, or the data that gives that text."""
        raw = result.raw_output
        if [block.block_type for block in result.blocks] not in ([], ["text"]):
            store(list(result.blocks))
        elif isinstance(raw, dict | list | int | float) and str(raw) == result.content:
            store(raw)
        else:
            store(result.content)

    def served(self, value: Any) -> Any:
        from llama_index.core.tools import ToolOutput

        name = self._tool.metadata.get_name()
        are_blocks = value and isinstance(value, list) and all(map(_is_block, value))
        said = {"blocks": value} if are_blocks else {"content": str(value)}
        return ToolOutput(tool_name=name, raw_input={}, raw_output=value, **said)

    def error_to_record(self, error: BaseException) -> BaseException:
        return _with_event_type(error, name_of) if is_a(error, _WAITING) else error

    def served_error(self, error: Exception) -> Any:
        raise _with_event_type(error, find_class) if is_a(error, _WAITING) else error


def _is_block(value: Any) -> bool:
    return type(value).__module__.startswith("llama_index.") and hasattr(value, "block_type")


def _with_event_type(waiting: Any, convert: Callable[[Any], Any]) -> BaseException:
    """Copy a request to wait, with the class that it waits for converted to or from its name."""
    waiter = copy.copy(waiting.add)
    object.__setattr__(waiter, "event_type", convert(waiter.event_type))
    converted: BaseException = type(waiting)(waiter)
    return converted


class _Store(FrameworkState):
    """A workflow's `ctx.store`, without what the agent itself keeps there."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._before = Snapshot(self._data())

    def changes(self) -> list[Change]:
        return self._before.changes(self._data())

    def apply(self, changes: list[Change]) -> None:
        _at_once(self.apply_async(changes))

    async def apply_async(self, changes: list[Change]) -> None:
        for key, value in apply_changes(self._data(), changes).items():
            await self._store.set(key, value)

    def _data(self) -> dict[str, Any]:
        state = _at_once(self._store.get_state())
        entries = state.items() if hasattr(state, "items") else state
        return {key: value for key, value in entries if key not in _OWN_STATE}


def _at_once(step: Coroutine[Any, Any, Any]) -> Any:
    """Return the result of a store's async method. A store in memory never really waits."""
    try:
        step.send(None)
    except StopIteration as end:
        return end.value
    step.close()
    raise RuntimeError("the workflow's state is not in memory")


ADAPTER = LlamaIndex()
