"""A smolagents agent, the agents that it manages, and their tools.

Each tool's `forward` is hooked in place. A `CodeAgent` calls the same tool objects from the code
that its model wrote, so those calls are seen and served too. The rest of that code really runs.
"""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from replaykit._intercept.frameworks import Adapter, Driver, Unguardable, is_a
from replaykit._intercept.hooks import (
    WrapOptions,
    add_inert_tools,
    adopt_if_decorated,
    call_by_names,
    mark_as_wrapped,
)
from replaykit._run.tree import MISSING

_AGENT = "smolagents.MultiStepAgent"


class Smolagents(Adapter):
    needs = "smolagents 1.23"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, "smolagents.Tool"):
            _wrap_tool(thing, options)
        elif is_a(thing, _AGENT):
            _wrap_agent(thing, options)
        else:
            return None
        return thing

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, _AGENT):
            return None
        provide = {"conversation": functools.partial(_borrowed, thing)}
        return Driver(turn=_turn, provide=provide, one_at_a_time=True)

    def reply(self, result: Any) -> Any:
        if is_a(result, "smolagents.RunResult", "smolagents.FinalAnswerStep"):
            return _plain(result.output)
        return MISSING

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        return self.reply(chunks[-1])


def _plain(answer: Any) -> Any:
    """Return an answer as a plain `str` if it is the library's kind of text."""
    return answer.to_raw() if is_a(answer, "smolagents.AgentText") else answer


def _wrap_agent(agent: Any, options: WrapOptions) -> None:
    if is_a(getattr(agent, "python_executor", None), "smolagents.RemotePythonExecutor"):
        raise Unguardable(
            "It sends its tools to another machine to be run. "
            'Write `executor_type="local"` in the agent that you record and replay.'
        )
    for tool in agent.tools.values():
        _wrap_tool(tool, options)
    for name, managed in agent.managed_agents.items():
        add_inert_tools(name)  # It runs in every mode, and its own tools are wrapped.
        _wrap_agent(managed, options)


def _wrap_tool(tool: Any, options: WrapOptions) -> None:
    if type(tool).__module__.startswith("smolagents.") and is_a(tool, "smolagents.FinalAnswerTool"):
        add_inert_tools(tool.name)
    elif mark_as_wrapped(tool) and not adopt_if_decorated(tool.name, tool.forward):
        hook = options.hook(tool.name, tool.description)
        tool.forward = hook.around(tool.forward, call_by_names(tool.inputs))


@contextmanager
def _borrowed(agent: Any) -> Iterator[Any]:
    """Lend an agent to one conversation, and then put its memory and variables back."""
    steps = list(agent.memory.steps)
    holders = [each for each in (agent, getattr(agent, "python_executor", None)) if each]
    states = [copy.copy(holder.state) for holder in holders]
    try:
        yield agent
    finally:
        agent.memory.steps = steps
        for holder, state in zip(holders, states, strict=True):
            holder.state = state


def _turn(message: str, conversation: Any) -> Any:
    return _plain(conversation.run(message, reset=False))


ADAPTER = Smolagents()
