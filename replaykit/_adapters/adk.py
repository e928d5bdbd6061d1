"""Google's Agent Development Kit: an agent with all that are beneath it, an app or a runner.

Each tool's `run_async` is hooked in place. Many tools exist only for one request, such as those of
a toolset and the one that transfers to another agent. So each agent also gets two callbacks, which
hook a tool as it is offered and as it is about to run.

A tool may change the session's state or the course of the run through its context. Those *actions*
and the artifacts that it saves are its `FrameworkState`.
"""

import copy
import functools
import uuid
from typing import Any

from replaykit._intercept.framework_state import Snapshot
from replaykit._intercept.frameworks import Adapter, Driver, FrameworkState, Unguardable, is_a
from replaykit._intercept.hooks import (
    Call,
    WrapOptions,
    add_inert_tools,
    adopt_if_decorated,
    is_excluded,
    is_test_run,
    mark_as_wrapped,
    read_only_hint,
)
from replaykit._intercept.watch import delivery_of
from replaykit._run.tree import MISSING, lookup

_AGENTS = (
    "google.adk.BaseAgent",
    "google.adk.Workflow",
    "google.adk.App",
    "google.adk.Runner",
)
_TOOL = "google.adk.BaseTool"
_TOOLSET = "google.adk.BaseToolset"
_EVENT = "google.adk.Event"
_EXECUTE_NOTHING = ("set_model_response", "finish_task")
_ACTIONS = ("state_delta", "transfer_to_agent", "escalate", "skip_summarization", "route")
_SERVICES = ("session_service", "artifact_service", "memory_service", "credential_service")
_USER = "user"


class Adk(Adapter):
    needs = "google-adk 1.21"
    contexts = ("google.adk.ReadonlyContext",)

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if not is_a(thing, _TOOL, _TOOLSET, *_AGENTS):
            return None
        _wrap(thing, options)
        return thing

    def state_of(self, context: Any) -> FrameworkState | None:
        is_a_tools = is_a(context, *self.contexts) and hasattr(context, "function_call_id")
        return _Actions(context) if is_a_tools else None

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, *_AGENTS):
            return None
        conversation = functools.partial(_new_session, thing)
        return Driver(turn=_turn, provide={"conversation": conversation})

    def reply(self, result: Any) -> Any:
        if is_a(result, _EVENT):
            return _text_of(result)
        return self.reply_in_stream(result) if type(result) is list else MISSING

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        if not chunks or not is_a(chunks[-1], _EVENT):
            return MISSING
        for event in reversed(chunks):
            if is_a(event, _EVENT) and event.is_final_response() and (text := _text_of(event)):
                return text
        return getattr(chunks[-1], "output", None)


def _text_of(event: Any) -> str:
    parts = (event.content and event.content.parts) or []
    return "".join(part.text for part in parts if part.text and not part.thought)


def _wrap(thing: Any, options: WrapOptions) -> None:
    """Wrap a tool, toolset, agent, app or runner, and all that it holds."""
    if is_a(thing, _TOOL):
        _wrap_tool(thing, options)
    elif is_a(thing, _TOOLSET):
        _wrap_toolset(thing, options)
    elif is_a(thing, "google.adk.LlmAgent"):
        _wrap_agent(thing, options)
    inner = [getattr(thing, name, None) for name in ("agent", "tool")]
    if is_a(thing, "google.adk.App"):
        inner.append(thing.root_agent)
    elif is_a(thing, "google.adk.BaseAgent"):
        inner += thing.sub_agents
    elif is_a(thing, "google.adk.Workflow") and thing.graph:
        inner += thing.graph.nodes
    for part in inner:
        if is_a(part, _TOOL, "google.adk.BaseNode", *_AGENTS):
            _wrap(part, options)


def _wrap_agent(agent: Any, options: WrapOptions) -> None:
    """Hook an agent's tools, and add the callbacks that hook those it gains during a run."""
    from google.adk.tools import FunctionTool

    if agent.code_executor and not is_a(agent.code_executor, "google.adk.BuiltInCodeExecutor"):
        raise Unguardable(
            f"The code_executor of {agent.name} runs the model's code outside any tool. "
            "Write a function that runs the code, and give that to the agent as a tool instead."
        )
    if not mark_as_wrapped(agent):
        return

    def before_model(callback_context: Any, llm_request: Any) -> None:
        for tool in llm_request.tools_dict.values():
            _wrap(tool, options)

    def before_tool(tool: Any, args: Any, tool_context: Any) -> None:
        _wrap(tool, options)

    agent.before_model_callback = [before_model, *agent.canonical_before_model_callbacks]
    agent.before_tool_callback = [before_tool, *agent.canonical_before_tool_callbacks]
    for index, tool in enumerate(agent.tools):
        if callable(tool) and not is_a(tool, _TOOL, _TOOLSET, "google.adk.BaseNode"):
            agent.tools[index] = FunctionTool(tool)
        _wrap(agent.tools[index], options)


def _wrap_toolset(toolset: Any, options: WrapOptions) -> None:
    """Hook a toolset's tools each time that they are listed, and leave out the excluded."""
    if not mark_as_wrapped(toolset):
        return
    get_tools = toolset.get_tools_with_prefix

    async def current_tools(*args: Any, **kwargs: Any) -> list[Any]:
        tools = await get_tools(*args, **kwargs)
        for tool in tools:
            _wrap(tool, options)
        return [tool for tool in tools if not is_excluded(tool.name)]

    toolset.get_tools_with_prefix = current_tools


def _wrap_tool(tool: Any, options: WrapOptions) -> None:
    """Hook a tool's `run_async`. A transfer to another agent takes effect in every mode."""
    from google.adk.tools import BaseTool

    is_hosted = type(tool).run_async is BaseTool.run_async
    if (
        is_hosted
        or not mark_as_wrapped(tool)
        or adopt_if_decorated(tool.name, getattr(tool, "func", None))
    ):
        return
    run = tool.run_async
    if tool.name in _EXECUTE_NOTHING:
        add_inert_tools(tool.name)
    elif tool.name == "transfer_to_agent":
        route = options.hook(tool.name, "Hand over to another agent.", read_only=False)

        async def transfer(*, args: Any, tool_context: Any) -> Any:
            await route.note(Call({"agent_name": args.get("agent_name")}))
            return await run(args=args, tool_context=tool_context)

        tool.run_async = transfer
    else:
        hints = lookup(tool, "raw_mcp_tool.annotations")
        hook = options.hook(tool.name, tool.description, None, read_only_hint(hints))
        function = getattr(tool, "func", None)
        streams = callable(function) and "stream" in delivery_of(function)

        def describe(*, args: Any, tool_context: Any) -> Call:
            is_watched = streams and is_test_run()
            return Call(args, [_NodeActions(tool_context) if is_watched else tool_context])

        tool.run_async = hook.around(run, describe)


class _Actions(FrameworkState):
    key = "adk_actions"

    def __init__(self, context: Any) -> None:
        self._context = context
        self._artifacts: list[dict[str, Any]] = []
        self._save_artifact = context.save_artifact
        if is_test_run():  # Production is not to hold on to whole files.
            context.save_artifact = self._save_and_keep

    def changes(self) -> dict[str, Any]:
        actions = self._context.actions
        taken = {name: value for name in _ACTIONS if (value := getattr(actions, name, None))}
        if confirmation := actions.requested_tool_confirmations.get(self._context.function_call_id):
            taken["confirmation"] = {"hint": confirmation.hint, "payload": confirmation.payload}
        if self._artifacts:
            taken["artifacts"] = self._artifacts
        return taken

    def apply(self, changes: dict[str, Any]) -> None:
        for name, taken in changes.items():
            if name == "state_delta":
                self._context.state.update(taken)
            elif name == "confirmation":
                self._context.request_confirmation(**taken)
            elif name in _ACTIONS:
                setattr(self._context.actions, name, taken)

    async def apply_async(self, changes: dict[str, Any]) -> None:
        from google.genai.types import Part

        self.apply(changes)
        for each in changes.get("artifacts", ()):
            await self._save_artifact(each["filename"], Part.model_validate(each["part"]))

    async def _save_and_keep(self, filename: str, artifact: Any, *args: Any, **kwargs: Any) -> Any:
        version = await self._save_artifact(filename, artifact, *args, **kwargs)
        part = artifact if isinstance(artifact, dict) else artifact.model_dump(exclude_none=True)
        self._artifacts.append({"filename": filename, "part": part})
        return version


class _NodeActions(_Actions):
    """For a generator, which ADK runs with another context. Only the session shows what it set."""

    def __init__(self, context: Any) -> None:
        super().__init__(context)
        self._before = Snapshot(context.state.to_dict())

    def changes(self) -> dict[str, Any]:
        state = self._context.state.to_dict()
        keys = [change["path"][0] for change in self._before.changes(state)]
        delta = {key: state.get(key) for key in keys}
        return super().changes() | ({"state_delta": delta} if delta else {})


async def _new_session(thing: Any) -> tuple[Any, str]:
    """Return a runner and a session id. Its services are in memory, never production's."""
    from google.adk.runners import InMemoryRunner

    if is_a(thing, "google.adk.Runner"):
        runner, in_memory = copy.copy(thing), InMemoryRunner(thing.agent)
        for service in _SERVICES:
            setattr(runner, service, getattr(in_memory, service))
    elif is_a(thing, "google.adk.App"):
        runner = InMemoryRunner(app=thing)
    else:
        runner = InMemoryRunner(thing)
    return runner, str(uuid.uuid4())


async def _turn(message: str, conversation: tuple[Any, str], state: Any = None) -> list[Any]:
    from google.genai.types import Content, Part

    runner, session = conversation
    key = {"app_name": runner.app_name, "user_id": _USER, "session_id": session}
    if await runner.session_service.get_session(**key) is None:
        await runner.session_service.create_session(**key, state=state)
    content = Content(role="user", parts=[Part(text=message)])
    events = runner.run_async(user_id=_USER, session_id=session, new_message=content)
    return [event async for event in events]


ADAPTER = Adk()
