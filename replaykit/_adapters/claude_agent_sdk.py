"""claude-agent-sdk: its options, a client, an in-process server, or that server's tools.

The agent's loop runs in a child process, so its requests to the model are out of our sight. Its
tools are of two kinds. Those of an in-process server execute here, and are hooked like any other.
All the rest execute in the child: built-in tools such as Bash, and those of other MCP servers. The
child asks our `PreToolUse` hook before each of these. We record it as a call, and where it must not
execute we deny it, giving the recorded result as the reason.
"""

import dataclasses
import importlib.metadata
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from replaykit._adapters.mcp import ServerCall, hook_for
from replaykit._errors import ToolError
from replaykit._intercept.context import (
    Activation,
    RunContext,
    Watch,
    as_model_call,
    current_context,
)
from replaykit._intercept.frameworks import Adapter, Driver, Unguardable, is_a
from replaykit._intercept.hooks import (
    Call,
    WrapOptions,
    adopt_if_decorated,
    as_text,
    is_excluded,
    is_wrapped,
    mark_as_wrapped,
    read_only_hint,
)
from replaykit._intercept.patches import replace_once
from replaykit._intercept.tools import begin_call
from replaykit._run.tree import MISSING

_OPTIONS = "claude_agent_sdk.ClaudeAgentOptions"
_RESULT = "claude_agent_sdk.ResultMessage"
_HOOKS_ALWAYS_RUN = (0, 1, 48)
"""In earlier releases, `query` may close its pipe to the child before a hook is asked."""
_EXECUTE_NOTHING = ("Agent", "Task", "StructuredOutput", "TodoWrite", "ToolSearch")
"""The first two run a sub-agent, whose own tools come through the hook."""


class ClaudeAgentSdk(Adapter):
    needs = "claude-agent-sdk 0.1.48"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, _OPTIONS):
            _wrap_options(thing, options)
        elif is_a(thing, "claude_agent_sdk.ClaudeSDKClient"):
            if thing._query is not None and not is_wrapped(thing.options):
                raise Unguardable(
                    "It has connected without our hooks. Write `replaykit.wrap(options)` before "
                    "the client is made."
                )
            _wrap_options(thing.options, options)
        elif is_a(thing, "claude_agent_sdk.SdkMcpTool"):
            _wrap_tool(thing, options)
        elif _is_in_process(thing):
            _wrap_server(thing["instance"], options)
        else:
            return None
        return thing

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, _OPTIONS):
            return None
        from claude_agent_sdk import query

        async def turn(message: str, conversation: dict[str, Any]) -> Any:
            options = dataclasses.replace(thing, **conversation)
            messages = [each async for each in query(prompt=message, options=options)]
            for result in messages:
                if is_a(result, _RESULT):
                    conversation["resume"] = result.session_id
            return messages

        return Driver(turn=turn, provide={"conversation": dict})

    def reply(self, result: Any) -> Any:
        if is_a(result, _RESULT):
            return result.structured_output or result.result
        return self.reply_in_stream(result) if type(result) is list else MISSING

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        results = [chunk for chunk in chunks if is_a(chunk, _RESULT)]
        return self.reply(results[-1]) if results else MISSING


def _is_in_process(server: Any) -> bool:
    """Check for the settings of an MCP server that runs in this process."""
    return type(server) is dict and server.get("type") == "sdk" and "instance" in server


def _in_a_turn() -> AbstractContextManager[None]:
    """Count the block as part of the current turn, even on a task that is older than that.

    A client may connect before the first turn, and its reader makes the calls of them all.
    """
    run_context = current_context()
    if run_context is None or run_context.turn is not None or not run_context.session.is_test_run:
        return nullcontext()
    # Once the first turn has ended, a call counts for the latest.
    return Activation(RunContext(run_context.session, turn=1))


def _wrap_options(given: Any, options: WrapOptions) -> None:
    """Wrap the in-process servers, and add the hooks that see the child's own tools."""
    from claude_agent_sdk import HookMatcher

    installed = importlib.metadata.version("claude-agent-sdk")
    if tuple(map(int, re.findall(r"\d+", installed)[:3])) < _HOOKS_ALWAYS_RUN:
        raise Unguardable(
            f"Release {installed} may not run hooks. Install {ADAPTER.needs} or later."
        )
    if not mark_as_wrapped(given):
        return
    options.announce_dispatcher("claude")
    for server in _in_process_servers(given).values():
        _wrap_server(server, options)
    child = _ChildTools(given, options)
    hooks = dict(given.hooks or {})
    ours = {
        "PreToolUse": child.before,
        "PostToolUse": child.after,
        "PostToolUseFailure": child.after,
    }
    for event, callback in ours.items():
        hooks[event] = [*hooks.get(event, ()), HookMatcher(hooks=[callback])]
    given.hooks = hooks
    transports = importlib.import_module("claude_agent_sdk._internal.transport.subprocess_cli")
    replace_once(transports.SubprocessCLITransport, "connect", _start_child)


async def _start_child(connect: Callable[..., Awaitable[None]], transport: Any) -> None:
    """Start the SDK's child process. With our hooks in it, it stands for the model."""
    matchers = (transport._options.hooks or {}).get("PreToolUse", ())
    owners = [getattr(hook, "__self__", None) for each in matchers for hook in each.hooks]
    with as_model_call() if any(isinstance(o, _ChildTools) for o in owners) else nullcontext():
        await connect(transport)


def _in_process_servers(given: Any) -> dict[str, Any]:
    servers = given.mcp_servers if isinstance(given.mcp_servers, dict) else {}
    return {name: each["instance"] for name, each in servers.items() if _is_in_process(each)}


class _ChildTools:
    """The calls that the child process executes, from its question to its report."""

    def __init__(self, given: Any, options: WrapOptions) -> None:
        self._given = given
        self._options = options
        self._executing: dict[str, Watch] = {}

    async def before(self, request: Any, use_id: str, context: Any) -> dict[str, Any]:
        """Answer the child's question whether a tool may execute."""
        # If a hook raises, the tool executes.
        try:
            with _in_a_turn():
                denial = self._denial(request["tool_name"], request["tool_input"], use_id)
        except BaseException as error:
            denial = str(error) or "It was not executed."
        if denial is None:
            return {}
        decision = {"permissionDecision": "deny", "permissionDecisionReason": denial}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    async def after(self, report: Any, use_id: str, context: Any) -> dict[str, Any]:
        """Record the result of a tool that the child has executed."""
        if watch := self._executing.pop(use_id, None):
            if "tool_response" in report:
                watch.returned(report["tool_response"])
            else:
                watch.raised(ToolError(report.get("error")))
        return {}

    def _denial(self, name: str, arguments: Any, use_id: str) -> str | None:
        """Begin a call, and return what the model is to read in its place, or None to execute."""
        if name in _EXECUTE_NOTHING or self._is_wrapped_here(name):
            return None
        watch = begin_call(self._options.hook(name, None), (Call(arguments),), {})
        if watch is None:
            return None
        if watch.stand_in is None:
            self._executing[use_id] = watch
            return None
        with watch:
            value = watch.stand_in("value")
        result = as_text(watch.returned(value))
        return f"This is a replay, so take {name} as done, with this result: {result}"

    def _is_wrapped_here(self, name: str) -> bool:
        """Check whether a tool is an in-process server's, and could be no other server's."""
        servers = self._given.mcp_servers if isinstance(self._given.mcp_servers, dict) else {}
        owners = [each for key, each in servers.items() if name.startswith(f"mcp__{key}__")]
        if len(owners) != 1 or not _is_in_process(owners[0]):
            return False
        _wrap_server(owners[0]["instance"], self._options)  # It may have been added since.
        return True


def _wrap_server(server: Any, options: WrapOptions) -> None:
    """Hook an in-process server's handlers for listing and calling tools."""
    if not mark_as_wrapped(server):
        return
    options.announce_dispatcher("claude")
    if hasattr(server, "get_request_handler"):
        _wrap_handlers(server, options)
    else:
        _wrap_handlers_of_mcp_1(server.request_handlers, options)


def _wrap_handlers(server: Any, options: WrapOptions) -> None:
    calling = server.get_request_handler("tools/call")
    listing = server.get_request_handler("tools/list")
    if calling is None or listing is None:
        return

    async def list_tools(context: Any, params: Any) -> Any:
        return _offered(await listing.handler(context, params), options)

    async def call_tool(context: Any, params: Any) -> Any:
        tools = await listing.handler(context, None)
        return await _call(params, tools, options, lambda: calling.handler(context, params))

    server.add_request_handler("tools/list", listing.params_type, list_tools)
    server.add_request_handler("tools/call", calling.params_type, call_tool)


def _wrap_handlers_of_mcp_1(handlers: dict[Any, Any], options: WrapOptions) -> None:
    types: Any = importlib.import_module("mcp.types")
    calling = handlers.get(types.CallToolRequest)
    listing = handlers.get(types.ListToolsRequest)
    if calling is None or listing is None:
        return

    async def list_tools(request: Any) -> Any:
        return types.ServerResult(_offered((await listing(request)).root, options))

    async def call_tool(request: Any) -> Any:
        async def execute() -> Any:
            return (await calling(request)).root

        tools = (await listing(None)).root
        return types.ServerResult(await _call(request.params, tools, options, execute))

    handlers[types.ListToolsRequest] = list_tools
    handlers[types.CallToolRequest] = call_tool


def _offered(listing: Any, options: WrapOptions) -> Any:
    """Add a server's tools to the toolbox, and return their list without the excluded."""
    for tool in listing.tools:
        hook_for(tool.name, tool, options)
    shown = [tool for tool in listing.tools if not is_excluded(tool.name)]
    return listing.model_copy(update={"tools": shown})


async def _call(
    params: Any, listing: Any, options: WrapOptions, execute: Callable[[], Awaitable[Any]]
) -> Any:
    """Execute or serve a call of an in-process server's tool."""
    listed = next((tool for tool in listing.tools if tool.name == params.name), None)
    hook = hook_for(params.name, listed, options)
    with _in_a_turn():
        return await hook.acall(ServerCall(params.arguments or {}, None), execute)


def _wrap_tool(tool: Any, options: WrapOptions) -> None:
    if not mark_as_wrapped(tool) or adopt_if_decorated(tool.name, tool.handler):
        return
    hints = getattr(tool, "annotations", None)
    hook = options.hook(tool.name, tool.description, None, read_only_hint(hints))
    handler = tool.handler

    async def hooked(arguments: Any) -> Any:
        with _in_a_turn():
            return await hook.acall(_HandlerCall(arguments), lambda: handler(arguments))

    tool.handler = hooked


class _HandlerCall(Call):
    def served(self, value: Any) -> Any:
        """Return a fake in the form of a handler's result."""
        if isinstance(value, dict) and isinstance(value.get("content"), list):
            return value
        return {"content": [{"type": "text", "text": as_text(value)}]}


ADAPTER = ClaudeAgentSdk()
