"""A pydantic-ai agent.

Each run of an agent assembles one toolset, and we put ours around that. The public ways to do so
hold only for a new agent or inside a `with` block, while `wrap` must change an existing agent for
good. So this needs one private name, `Agent._get_toolset`.
"""

import dataclasses
import functools
from typing import Any

from replaykit._errors import ToolError, UsageError
from replaykit._intercept.frameworks import Adapter, Driver, is_a
from replaykit._intercept.hooks import (
    Call,
    Hook,
    WrapOptions,
    add_inert_tools,
    adopt_if_decorated,
    is_excluded,
    mark_as_wrapped,
    read_only_hint,
)
from replaykit._intercept.replies import reply_in
from replaykit._run.tree import MISSING, lookup


class PydanticAi(Adapter):
    needs = "pydantic-ai 1.39"
    user_agent = "pydantic-ai/"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, "pydantic_ai.AbstractToolset", "pydantic_ai.Tool"):
            kind = type(thing).__name__
            raise UsageError(f"Wrap the pydantic-ai Agent that uses this {kind} instead.")
        if not is_a(thing, "pydantic_ai.AbstractAgent"):
            return None
        _wrap_agent(thing, options)
        return thing

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, "pydantic_ai.AbstractAgent"):
            return None

        async def turn(message: str, conversation: list[Any], deps: Any = None) -> Any:
            result = await thing.run(message, message_history=conversation, deps=deps)
            conversation[:] = result.all_messages()
            return result

        return Driver(turn=turn, provide={"conversation": list})

    def reply(self, result: Any) -> Any:
        if is_a(result, "pydantic_ai.AgentRunResult"):
            return result.output
        if is_a(result, "pydantic_ai.AgentRunResultEvent"):
            return result.result.output
        if is_a(result, "pydantic_ai.StreamedRunResult"):
            # All its public ways to the output must be awaited.
            return reply_in(lookup(result, "_run_result"))
        return MISSING

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        for chunk in reversed(chunks):
            if is_a(chunk, "pydantic_ai.AgentRunResultEvent"):
                return chunk.result.output
        return MISSING


def _wrap_agent(agent: Any, options: WrapOptions) -> None:
    """Put our toolset around the one that each run of the agent assembles."""
    while hasattr(agent, "wrapped"):
        agent = agent.wrapped
    assemble = agent._get_toolset
    if not mark_as_wrapped(agent):
        return
    ours = _toolset_class()
    agent._get_toolset = lambda *args, **kwargs: ours(assemble(*args, **kwargs), options)
    for toolset in agent.toolsets:
        if is_a(toolset, "pydantic_ai.FunctionToolset"):
            for tool in toolset.tools.values():
                _hook(tool.tool_def, tool.function, options)


@functools.cache
def _toolset_class() -> Any:
    """Return our toolset's class, which can be defined only once the library is imported."""
    from pydantic_ai.toolsets import WrapperToolset

    @dataclasses.dataclass
    class Toolset(WrapperToolset):  # type: ignore[misc]
        wrapped: Any
        options: WrapOptions

        async def get_tools(self, ctx: Any) -> dict[str, Any]:
            tools = await self.wrapped.get_tools(ctx)
            for tool in tools.values():
                _hook(tool.tool_def, _function_of(tool), self.options)
            return {name: tool for name, tool in tools.items() if not is_excluded(name)}

        async def call_tool(self, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
            execute = functools.partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
            hook = _hook(tool.tool_def, _function_of(tool), self.options)
            if hook is None:
                return await execute()
            return await hook.acall(_AgentCall(tool_args), execute)

    return Toolset


def _hook(definition: Any, function: Any, options: WrapOptions) -> Hook | None:
    """Add a tool to the toolbox, and return its hook, or None if its calls need none."""
    purpose = getattr(definition, "tool_kind", None)
    if definition.kind == "output" or purpose in ("tool-search", "capability-load"):
        add_inert_tools(definition.name)
        return None
    # An external tool is executed by the caller, and is safe only if it is wrapped there.
    if definition.kind == "external" or adopt_if_decorated(definition.name, function):
        return None
    hints = getattr(definition, "annotations", None) or lookup(definition.metadata, "annotations")
    schema = definition.parameters_json_schema
    return options.hook(definition.name, definition.description, schema, read_only_hint(hints))


def _function_of(tool: Any) -> Any:
    """Return the user's function behind a toolset's tool, if there is one."""
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    function = lookup(tool, "call_func.__self__.function")
    return None if function is MISSING else function


class _AgentCall(Call):
    def served_error(self, error: Exception) -> Any:
        """Raise the library's own exception where a scenario fakes one by name."""
        import pydantic_ai

        name, _, message = str(error).partition(":")
        if type(error) is ToolError and name in ("ModelRetry", "ToolFailed"):
            raise getattr(pydantic_ai, name)(message.strip()) from None
        raise error


ADAPTER = PydanticAi()
