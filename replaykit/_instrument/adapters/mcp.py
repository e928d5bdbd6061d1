"""An MCP `Client` or `ClientSession`: each of the server's tools is a tool."""

import functools
import importlib
from contextlib import suppress
from typing import Any

from attrs import evolve

from replaykit._errors import ToolError
from replaykit._instrument.adapters.hooks import (
    Call,
    Hook,
    Options,
    as_text,
    first_time,
    is_recording,
    is_withheld,
    parsed,
)

_types: Any = importlib.import_module("mcp.types")


def wrap_session(session: Any, options: Options) -> Any:
    if first_time(session):
        options.announce_dispatcher("call_tool")
        server = _Server(session, options)
        session.list_tools, session.call_tool = server.list_tools, server.call_tool
    return session


class _Server:
    def __init__(self, session: Any, options: Options) -> None:
        self._list_tools, self._call_tool = session.list_tools, session.call_tool
        self._is_session = not hasattr(type(session), "session")
        self._options = options
        self._listed: dict[str, Any] = {}

    async def list_tools(self, *args: Any, **kwargs: Any) -> Any:
        listing = await self._list_tools(*args, **kwargs)
        for tool in listing.tools:
            self._listed[tool.name] = tool
            self._hook(tool.name)
        shown = [tool for tool in listing.tools if not is_withheld(tool.name)]
        if len(shown) == len(listing.tools):
            return listing
        return listing.model_copy(update={"tools": shown})  # The client may have cached it.

    async def call_tool(self, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        if name not in self._listed and is_recording():
            await self._learn_hints()
        call = _ServerCall(arguments or {}, getattr(self._listed.get(name), "output_schema", None))
        execute = functools.partial(self._call_tool, name, arguments, *args, **kwargs)
        hook = evolve(self._hook(name), dispatcher=f"{self._options.prefix}call_tool")
        return await hook.acall(call, execute)

    async def _learn_hints(self) -> None:
        with suppress(Exception):  # The agent did not ask for the list, and can do without.
            cursors = [(await self.list_tools()).next_cursor]
            while cursors[-1] and cursors[-1] not in cursors[:-1]:
                params = _types.PaginatedRequestParams(cursor=cursors[-1])
                page = {"params": params} if self._is_session else {"cursor": cursors[-1]}
                cursors.append((await self.list_tools(**page)).next_cursor)

    def _hook(self, name: str) -> Hook:
        if (tool := self._listed.get(name)) is None:
            return self._options.hook(name, None)
        read_only = getattr(tool.annotations, "read_only_hint", None)
        return self._options.hook(name, tool.description, tool.input_schema, read_only)


class _ServerCall(Call):
    def __init__(self, arguments: Any, output_schema: dict[str, Any] | None) -> None:
        super().__init__(arguments)
        self._schema = output_schema

    def keep(self, result: Any, record: Any) -> None:
        """Rules can refer to the fields of a result, even one that came as JSON text alone."""
        texts = [getattr(block, "text", None) for block in result.content]
        if _is_unstructured(result) and len(texts) == 1 and parsed(texts[0]) != texts[0]:
            result = result.model_copy()
            vars(result)["structured_content"] = parsed(texts[0])
        record(result)

    def served(self, value: Any) -> Any:
        if isinstance(value, _types.Result):
            if _is_unstructured(value):
                vars(value)["structured_content"] = None
            return value
        structured = value if isinstance(value, dict) else None
        # A server puts any result that is not an object under this key.
        is_boxed = self._schema and list(self._schema.get("properties", ())) == ["result"]
        if is_boxed and list(structured or ()) != ["result"]:
            structured = {"result": value}
        return _result(value, structured_content=structured)

    def served_error(self, error: Exception) -> Any:
        if type(error) is ToolError:
            return _result(str(error), is_error=True)
        raise error


def _is_unstructured(result: Any) -> bool:
    is_call = isinstance(result, _types.CallToolResult)
    return is_call and "structured_content" not in result.model_fields_set


def _result(value: Any, **fields: Any) -> Any:
    content = [_types.TextContent(type="text", text=as_text(value))]
    return _types.CallToolResult(content=content, **fields)
