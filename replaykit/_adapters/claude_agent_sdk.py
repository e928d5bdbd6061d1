"""claude-agent-sdk: its options, a client, an in-process server, or that server's tools.

The agent's loop runs in a child process, so its requests to the model are out of our sight. Its
tools are of two kinds. Those of an in-process server execute here, and are hooked like any other.
All the rest execute in the child: built-in tools such as Bash, and those of other MCP servers. The
child asks our `PreToolUse` hook before each of these. We record it as a call, and where it must not
execute we deny it, giving the recorded result as the reason.

In *bare* mode the child asks no hook, so a trial that withholds tools does not start it. We also
read along with the child's output, for a tool that executed unasked and for a provider's outage.
"""

import dataclasses
import importlib.metadata
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, aclosing, nullcontext
from pathlib import Path
from typing import Any

from attrs import evolve

from replaykit._adapters.mcp import ServerCall, hook_for
from replaykit._errors import ToolError, UsageError
from replaykit._intercept.context import (
    Activation,
    RunContext,
    Session,
    Watch,
    as_model_call,
    current_context,
    logged,
)
from replaykit._intercept.frameworks import Adapter, Driver, Unguardable, is_a
from replaykit._intercept.hooks import (
    Call,
    Hook,
    WrapOptions,
    adopt_if_decorated,
    as_text,
    is_excluded,
    is_wrapped,
    mark_as_wrapped,
    parse_if_json,
    read_only_hint,
)
from replaykit._intercept.patches import replace_once
from replaykit._intercept.tools import begin_call
from replaykit._run.tree import MISSING, lookup

_OPTIONS = "claude_agent_sdk.ClaudeAgentOptions"
_RESULT = "claude_agent_sdk.ResultMessage"
_HOOKS_ALWAYS_RUN = (0, 1, 48)
"""In earlier releases, `query` may close its pipe to the child before a hook is asked."""
_EXECUTE_NOTHING = ("Agent", "Task", "StructuredOutput", "TodoWrite", "ToolSearch")
"""The first two run a sub-agent, whose own tools come through the hook."""
_LOCAL = ("Skill", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate")
"""These change only what the child has in mind, which a denial would not."""
_BARE_VARIABLE = "CLAUDE_CODE_SIMPLE"
_BARE_ADVICE = f"Run it without --bare and {_BARE_VARIABLE}"
_OUTAGES = ("authentication_failed", "billing_error", "rate_limit", "server_error")


class ClaudeAgentSdk(Adapter):
    needs = "claude-agent-sdk 0.1.48"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, _OPTIONS):
            _wrap_options(thing, options)
        elif is_a(thing, "claude_agent_sdk.ClaudeSDKClient"):
            if thing._query is not None and not is_wrapped(thing.options):
                raise Unguardable(
                    "It has connected without replaykit's hooks. Write `replaykit.wrap(options)` "
                    "before the client is made."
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

        async def turn(
            message: str, conversation: dict[str, Any], workspace: Path | None = None
        ) -> Any:
            options = dataclasses.replace(thing, **conversation, cwd=workspace or thing.cwd)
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
    replace_once(transports.SubprocessCLITransport, "read_messages", _read_child)


def _our_hooks(transport: Any) -> "_ChildTools | None":
    """Return our hooks among the options of a child process, if they were wrapped."""
    matchers = (transport._options.hooks or {}).get("PreToolUse", ())
    owners = [getattr(hook, "__self__", None) for each in matchers for hook in each.hooks]
    return next((each for each in owners if isinstance(each, _ChildTools)), None)


async def _start_child(connect: Callable[..., Awaitable[None]], transport: Any) -> None:
    """Start the SDK's child process. With our hooks in it, it stands for the model."""
    hooks, context = _our_hooks(transport), current_context()
    if context and (copy := context.session.working_folder):
        _require_inside(copy, transport._options, context.session)
    if hooks and context and (guard := context.session.guard):
        given = transport._options
        if _is_bare(given) and _has_tools_of_its_own(given):
            why = (
                "claude-agent-sdk would skip replaykit's hooks and execute its tools. "
                f"{_BARE_ADVICE}"
            )
            context.session.meet_unguarded(why, hooks.options.live)
        if guard.withholds_writes:
            transport._options = _without_shell_in_skills(given)
    with as_model_call() if hooks else nullcontext():
        await connect(transport)


def _require_inside(workspace: Path, given: Any, session: Session) -> None:
    """Raise unless the child is to work in the run's copy, as its local tools really execute."""
    if _has_tools_of_its_own(given) and not Path(given.cwd or "").resolve().is_relative_to(
        workspace
    ):
        why = "claude-agent-sdk would work outside the workspace. Give its options cwd=workspace"
        session.spoil(why)
        raise UsageError(f"{why}.")


def _is_bare(given: Any) -> bool:
    """Check whether a flag, a variable or a setting puts the child in bare mode."""
    environment = {**os.environ, **given.env}
    home = Path(environment.get("HOME") or Path.home())
    project = Path(given.cwd or "", ".claude")
    files = {
        "user": Path(environment.get("CLAUDE_CONFIG_DIR") or home / ".claude", "settings.json"),
        "project": project / "settings.json",
        "local": project / "settings.local.json",
    }
    sources = files if given.setting_sources is None else given.setting_sources
    settings = [_own_settings(given), *(_settings_in(files[each]) for each in sources)]
    values = [
        environment.get(_BARE_VARIABLE),
        *(lookup(s, f"env.{_BARE_VARIABLE}") for s in settings),
    ]
    return "bare" in given.extra_args or any(
        str(value).strip().lower() in ("1", "true", "yes", "on") for value in values
    )


def _has_tools_of_its_own(given: Any) -> bool:
    """Check whether the child has built-in tools, or servers that are not in this process."""
    servers = given.mcp_servers
    return given.tools != [] or (bool(servers) and len(_in_process_servers(given)) != len(servers))


def _without_shell_in_skills(given: Any) -> Any:
    """Return options under which a skill loads without running the commands in its text."""
    settings = {**_own_settings(given), "disableSkillShellExecution": True}
    flags = {flag: value for flag, value in given.extra_args.items() if flag != "settings"}
    return dataclasses.replace(given, settings=json.dumps(settings), extra_args=flags)


def _own_settings(given: Any) -> dict[str, Any]:
    """Return the settings that the options give, as JSON or as the path of a file."""
    text = str(given.extra_args.get("settings") or given.settings or "{}").strip()
    return (
        dict(json.loads(text))
        if text.startswith("{")
        else _settings_in(Path(given.cwd or "", text))
    )


def _settings_in(file: Path) -> dict[str, Any]:
    data = parse_if_json(file.read_text(encoding="utf-8-sig")) if file.is_file() else None
    return data if isinstance(data, dict) else {}


async def _read_child(read: Callable[..., Any], transport: Any) -> AsyncIterator[Any]:
    """Pass on the child's messages, and look at each for what our hooks cannot tell."""
    hooks = _our_hooks(transport)
    output = hooks and _ChildOutput(hooks)
    async with aclosing(read(transport)) as messages:
        async for message in messages:
            if output:
                output.read(message)
            yield message


class _ChildOutput:
    """The messages of one child process."""

    def __init__(self, hooks: "_ChildTools") -> None:
        self._hooks = hooks
        self._uses: dict[str, Any] = {}
        """The model's requests for tools that have no result yet, by id."""
        self._asked: set[str] = set()
        """The ids of those that the child has asked a hook about."""
        self._error: str | None = None

    @logged
    def read(self, message: Any) -> None:
        context = current_context()
        if context is None:
            return
        if lookup(message, "request.input.hook_event_name") == "PreToolUse":
            self._asked.add(message["request"].get("tool_use_id"))
        if message.get("type") == "assistant":
            self._error = message.get("error")
        if message.get("type") == "result" and message.get("is_error") and self._error in _OUTAGES:
            context.session.spoil(f"claude-agent-sdk got an error from the provider: {self._error}")
        content = lookup(message, "message.content")
        for block in content if isinstance(content, list) else ():
            if block.get("type") == "tool_use":
                self._uses[block["id"]] = block
            elif use := self._uses.pop(block.get("tool_use_id"), None):
                # The child answers a request that it cannot carry out before it asks any hook.
                is_invalid = "<tool_use_error>" in as_text(block.get("content"))
                if use["id"] not in self._asked and not is_invalid:
                    self._hooks.note_unasked(context.session, use, block)
                self._asked.discard(use["id"])


def _in_process_servers(given: Any) -> dict[str, Any]:
    servers = given.mcp_servers if isinstance(given.mcp_servers, dict) else {}
    return {name: each["instance"] for name, each in servers.items() if _is_in_process(each)}


class _ChildTools:
    """The calls that the child process executes, from its question to its report."""

    def __init__(self, given: Any, options: WrapOptions) -> None:
        self._given = given
        self.options = options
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

    def note_unasked(self, session: Session, use: Any, result: Any) -> None:
        """Record a tool that the child executed without asking. A trial cannot allow that."""
        name = use["name"]
        if not self._is_the_childs(name):
            return
        if session.guard:
            session.spoil(
                f"claude-agent-sdk executed {name} without asking replaykit's hook. {_BARE_ADVICE}"
            )
            return
        with _in_a_turn():
            self._hook(name).call(Call(use["input"]), lambda: result.get("content"))

    def _is_the_childs(self, name: str) -> bool:
        """Check whether a tool does something, and does that in the child process."""
        return name not in _EXECUTE_NOTHING and not self._is_wrapped_here(name)

    def _hook(self, name: str) -> Hook:
        # Before the SDK had `skills`, nothing could keep a skill from running its commands.
        is_local = name in _LOCAL and (name != "Skill" or hasattr(self._given, "skills"))
        if is_local and not self.options.effect_of(name):
            return evolve(self.options, effect="local").hook(name, None)
        return self.options.hook(name, None)

    def _denial(self, name: str, arguments: Any, use_id: str) -> str | None:
        """Begin a call, and return what the model is to read in its place, or None to execute."""
        if not self._is_the_childs(name):
            return None
        watch = begin_call(self._hook(name), (Call(arguments),), {})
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
        prefixes = {key: f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', key)}__" for key in servers}
        owners = [each for key, each in servers.items() if name.startswith(prefixes[key])]
        if len(owners) != 1 or not _is_in_process(owners[0]):
            return False
        _wrap_server(owners[0]["instance"], self.options)  # It may have been added since.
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
