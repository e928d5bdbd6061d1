"""A LlamaIndex agent, a workflow of several, and their tools.

Each tool's `call` and `acall` are hooked in place. An agent asks its `get_tools` before each step,
so that is where we meet the tools that it retrieves or gains later.
"""

import functools
from collections.abc import Callable
from typing import Any

from replaykit._intercept.frameworks import Adapter, Driver, is_a
from replaykit._intercept.hooks import Call, WrapOptions, adopt_if_decorated, mark_as_wrapped
from replaykit._run.tree import MISSING

_AGENTS = ("llama_index.BaseWorkflowAgent", "llama_index.AgentWorkflow")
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
        super().__init__(kwargs)
        self._tool = tool
        self._args = args

    def arguments(self) -> dict[str, Any]:
        names = self._tool.metadata.get_parameters_dict().get("properties", ())
        return dict(zip(names, self._args, strict=False)) | dict(self.given)

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        """Record the text that the model reads, or the data if the text can be made from that."""
        raw = result.raw_output
        is_data = isinstance(raw, dict | list | int | float) and str(raw) == result.content
        store(raw if is_data else result.content)

    def served(self, value: Any) -> Any:
        from llama_index.core.tools import ToolOutput

        name = self._tool.metadata.get_name()
        return ToolOutput(content=str(value), tool_name=name, raw_input={}, raw_output=value)


ADAPTER = LlamaIndex()
