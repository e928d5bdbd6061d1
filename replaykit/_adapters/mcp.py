"""An MCP `Client` or `ClientSession`: each of the server's tools is a tool.

`list_tools` and `call_tool` are hooked in place. mcp 1 spells its fields as the protocol does,
as in `inputSchema`, and mcp 2 as Python does; `_field_of` reads either.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from attrs import evolve

from replaykit._errors import ToolError
from replaykit._intercept.frameworks import Adapter, is_a
from replaykit._intercept.hooks import (
    Call,
    Hook,
    WrapOptions,
    as_text,
    is_excluded,
    is_test_run,
    mark_as_wrapped,
    parse_if_json,
    read_only_hint,
)

_PASSING_ON: ContextVar[Any] = ContextVar("replaykit_mcp_client", default=None)
"""The client that is passing a request on to its session, which must not count it again."""


class Mcp(Adapter):
    needs = "mcp 1.25"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if not is_a(thing, "mcp.Client", "mcp.ClientSession"):
            return None
        if mark_as_wrapped(thing):
            options.announce_dispatcher("call_tool")
            _hook_methods(thing, options)
            if is_a(thing, "mcp.Client"):
                _hook_its_session(thing, options)
        return thing


def _hook_methods(session: Any, options: WrapOptions, client: Any = None) -> None:
    server = _Server(session, options, client)
    session.list_tools = server.list_tools
    session.call_tool = server.call_tool


def _hook_its_session(client: Any, options: WrapOptions) -> None:
    """Hook `client.session` too, which some libraries use, once connecting has made it."""
    cls = type(client)

    def session(self: Any) -> Any:
        own = cls.session.__get__(self)
        if mark_as_wrapped(own):
            _hook_methods(own, options, self)
        return own

    members = {"session": property(session), "__module__": cls.__module__}
    client.__class__ = type(cls.__name__, (cls,), members)


class _Server:
    """The server, as one client or session sees it."""

    def __init__(self, session: Any, options: WrapOptions, client: Any) -> None:
        self._session = session
        self._client = client
        self._list_tools = session.list_tools
        self._call_tool = session.call_tool
        self._options = options
        self._listed: dict[str, Any] = {}

    async def list_tools(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_passed_on():
            return await self._list_tools(*args, **kwargs)
        listing = await self._pass_on(self._list_tools, *args, **kwargs)
        for tool in listing.tools:
            self._listed[tool.name] = tool
            self._hook(tool.name)
        shown = [tool for tool in listing.tools if not is_excluded(tool.name)]
        if len(shown) == len(listing.tools):
            return listing
        return listing.model_copy(update={"tools": shown})  # The client may have cached it.

    async def call_tool(self, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self._is_passed_on():
            return await self._call_tool(name, arguments, *args, **kwargs)
        if name not in self._listed and is_test_run():
            await self._learn_hints()
        call = ServerCall(arguments or {}, _field_of(self._listed.get(name), "output_schema"))
        execute = functools.partial(
            self._pass_on, self._call_tool, name, arguments, *args, **kwargs
        )
        return await self._hook(name).acall(call, execute)

    def _is_passed_on(self) -> bool:
        """Check whether this session's client is already recording the call."""
        return self._client is not None and _PASSING_ON.get() is self._client

    async def _pass_on(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call the real method, and tell the session beneath not to record it again."""
        token = _PASSING_ON.set(self._session)
        try:
            return await method(*args, **kwargs)
        finally:
            _PASSING_ON.reset(token)

    async def _learn_hints(self) -> None:
        """List all of the server's tools for their hints, if the agent has not."""
        from mcp.types import PaginatedRequestParams

        seen = set()
        page: dict[str, Any] = {}
        with suppress(Exception):  # The agent did not ask for the list, and can do without.
            while True:
                cursor = _field_of(await self.list_tools(**page), "next_cursor")
                if not cursor or cursor in seen:
                    return
                seen.add(cursor)
                if is_a(self._session, "mcp.Client"):
                    page = {"cursor": cursor}
                else:
                    page = {"params": PaginatedRequestParams(cursor=cursor)}

    def _hook(self, name: str) -> Hook:
        hook = hook_for(name, self._listed.get(name), self._options)
        return evolve(hook, dispatcher=f"{self._options.prefix}call_tool")


def hook_for(name: str, listed: Any, options: WrapOptions) -> Hook:
    """Register a server's tool, with what the server's list says of it if we have seen that."""
    if listed is None:
        return options.hook(name, None)
    schema = _field_of(listed, "input_schema")
    return options.hook(name, listed.description, schema, read_only_hint(listed.annotations))


class ServerCall(Call):
    """A call whose result is a `CallToolResult`."""

    def __init__(self, arguments: Any, output_schema: dict[str, Any] | None) -> None:
        super().__init__(arguments)
        self._schema = output_schema

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        """Record a result that came as JSON text with that as data too, for rules to refer to."""
        texts = [getattr(block, "text", None) for block in result.content]
        if _is_unstructured(result) and len(texts) == 1 and parse_if_json(texts[0]) != texts[0]:
            result = result.model_copy()
            vars(result)[_spelling(result, "structured_content")] = parse_if_json(texts[0])
        store(result)

    def served(self, value: Any) -> Any:
        """Return a recorded result as the server sent it, or make one of a fake."""
        from mcp.types import Result

        if isinstance(value, Result):
            if _is_unstructured(value):
                vars(value)[_spelling(value, "structured_content")] = None
            return value
        structured = value if isinstance(value, dict) else None
        # A server puts any result that is not an object under this key.
        is_boxed = self._schema and list(self._schema.get("properties", ())) == ["result"]
        if is_boxed and list(structured or ()) != ["result"]:
            structured = {"result": value}
        return _result(value, structuredContent=structured)

    def served_error(self, error: Exception) -> Any:
        if type(error) is ToolError:
            return _result(str(error), isError=True)
        raise error


def _field_of(message: Any, name: str) -> Any:
    """Return a field of an MCP message, in either spelling, or None."""
    return getattr(message, _spelling(message, name), None)


def _spelling(message: Any, name: str) -> str:
    """Return a field's name as this release of mcp spells it: snake case or camel case."""
    if hasattr(message, name):
        return name
    first, second = name.split("_")
    return first + second.title()


def _is_unstructured(result: Any) -> bool:
    """Check for a tool's result in which the server itself set no structured content."""
    from mcp.types import CallToolResult

    if not isinstance(result, CallToolResult):
        return False
    return _spelling(result, "structured_content") not in result.model_fields_set


def _result(value: Any, **fields: Any) -> Any:
    """Make a `CallToolResult` whose text is the value."""
    from mcp.types import CallToolResult

    content = [{"type": "text", "text": as_text(value)}]
    return CallToolResult.model_validate({"content": content, **fields})


ADAPTER = Mcp()
