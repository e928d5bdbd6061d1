"""The MCP proxy: it stands between an outside agent and one of its MCP servers.

To the agent it is a Streamable HTTP server that keeps no sessions, so a client may outlast a trial.
To the real server it is a client, which connects when the agent first asks for something. Each tool
call passes through the same hook as that of a wrapped MCP client, which executes it or serves it.
Resources and prompts are passed on as they are.
"""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
import psutil
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import ConnectionClosedError
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from replaykit._adapters.mcp import ServerCall, hook_for
from replaykit._errors import OutsideAgentError, ReplaykitError, ToolError
from replaykit._intercept.hooks import Hook, WrapOptions
from replaykit._outside.bridge import Bridge
from replaykit._outside.gateway import TRUSTED_CERTIFICATES
from replaykit._outside.processes import why_not_started
from replaykit._replay.stopping import TrialOver
from replaykit._session.process_tree import ProcessTree, has_mark, new_mark

_WIRE_NAMES = (
    *("{tool}", "{server}_{tool}", "{server}__{tool}"),
    *("mcp_{server}_{tool}", "mcp__{server}__{tool}"),
)
"""How agents name an MCP server's tool to their model."""


class McpProxy:
    """The bridge's route to one MCP server, which is *given* as a command or a URL."""

    def __init__(
        self, bridge: Bridge, name: str, given: tuple[str, ...], folder: Path, options: WrapOptions
    ) -> None:
        self._bridge = bridge
        self._name = name
        self._given = given
        self._folder = folder
        self._options = options
        self._tools: dict[str, types.Tool] = {}
        self._client: Client
        self._manager: StreamableHTTPSessionManager
        self._connection: asyncio.Task[None] | None = None
        self._is_ready = asyncio.Event()
        self._is_closing = asyncio.Event()
        self._requests = 0
        """How many the real server has yet to answer."""
        self._tree: ProcessTree | None = None
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._connection is None:
            authorization = Headers(scope=scope).get("authorization")
            self._connection = asyncio.create_task(self._stay_connected(authorization))
        await self._is_ready.wait()
        await self._manager.handle_request(scope, receive, send)

    def describe_wait(self) -> str | None:
        """Say so if the agent is waiting for this server."""
        is_starting = self._connection and not self._is_ready.is_set()
        if is_starting or self._requests:
            return self._with_output(f"waiting for the MCP server {self._name}")
        return None

    async def close(self, patience: float) -> None:
        """Disconnect, and give a server that we started that many seconds to end by itself."""
        self._is_closing.set()
        if self._connection:
            if self._tree:
                self._tree.note_members()
            await asyncio.wait([self._connection], timeout=patience)
            if self._tree:
                self._tree.kill()
            self._connection.cancel()
            await asyncio.wait([self._connection])
        self._log.close()

    # The connection to the real server.

    async def _stay_connected(self, authorization: str | None) -> None:
        """Hold the connection. It needs a task of its own, which its failure would cancel."""
        is_url = self._given[0].startswith(("http://", "https://"))
        transport = self._over_http(authorization) if is_url else self._over_stdio()
        try:
            async with Client(transport, cache=None, validate_tool_results=False) as self._client:
                await self._fetch_tools()
                self._manager = StreamableHTTPSessionManager(
                    self._server(), stateless=True, json_response=True
                )
                async with self._manager.run():
                    self._is_ready.set()
                    await self._is_closing.wait()
        except Exception as error:
            self._report_failure(error)

    @asynccontextmanager
    async def _over_http(self, authorization: str | None) -> AsyncIterator[Any]:
        """Connect with the credentials that the agent itself has for this server."""
        headers = {"authorization": authorization} if authorization else {}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, verify=TRUSTED_CERTIFICATES) as own,
            streamable_http_client(self._given[0], http_client=own) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        """Start the server. The library does not tell its process id, so we mark the process."""
        program, *arguments = self._given
        mark = new_mark()
        parameters = StdioServerParameters(
            command=program, args=arguments, env={**os.environ, mark: "1"}, cwd=self._folder
        )
        async with stdio_client(parameters, self._log) as streams:
            for child in psutil.Process().children():
                if has_mark(child, mark):
                    self._tree = ProcessTree(child.pid, mark)
            yield streams

    async def _fetch_tools(self) -> None:
        """Learn the server's tools, whose hints count even if the agent never lists them."""
        cursors: list[str | None] = [None] if self._client.server_capabilities.tools else []
        tools: dict[str, types.Tool] = {}
        for cursor in cursors:
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if page.next_cursor not in cursors:
                cursors.append(page.next_cursor)
        self._tools = tools

    async def _ask(self, request: Callable[[], Awaitable[Any]]) -> Any:
        """Make a request of the real server. If that has gone, the conversation ends."""
        self._requests += 1
        try:
            with self._bridge.aside():
                return await request()
        except ConnectionClosedError as error:
            self._report_failure(error)
            raise
        finally:
            self._requests -= 1

    def _report_failure(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        why = why_not_started(self._given, error) if isinstance(error, OSError) else repr(error)
        problem = self._with_output(f"the MCP server {self._name} failed: {why}")
        self._bridge.fail(OutsideAgentError(problem))

    def _with_output(self, problem: str) -> str:
        self._log.seek(0)
        return self._bridge.with_output(problem, self._log.read().encode())

    # The server that the agent sees.

    def _server(self) -> Server[Any]:
        """Return a server that offers what the real one does."""
        client, ask = self._client, self._ask
        handlers: dict[str, Any] = {
            "on_list_tools": self._list_tools,
            "on_call_tool": self._call_tool,
        }

        def listing(method: Any) -> Any:
            return lambda _, given: ask(lambda: method(cursor=given and given.cursor))

        if client.server_capabilities.resources:
            handlers |= {
                "on_list_resources": listing(client.list_resources),
                "on_list_resource_templates": listing(client.list_resource_templates),
                "on_read_resource": lambda _, given: ask(lambda: client.read_resource(given.uri)),
            }
        if client.server_capabilities.prompts:
            handlers |= {
                "on_list_prompts": listing(client.list_prompts),
                "on_get_prompt": lambda _, given: ask(
                    lambda: client.get_prompt(given.name, given.arguments)
                ),
            }
        name = client.server_info.name if client.server_info else self._name
        server: Server[Any] = Server(name, instructions=client.instructions, **handlers)
        return server

    async def _list_tools(self, _: Any, given: Any) -> types.ListToolsResult:
        """List the tools but for those that the trial excludes, and note them as the agent's."""
        session, shown = self._bridge.session, []
        await self._ask(self._fetch_tools)
        for tool in self._tools.values():
            hook = self._hook(tool.name)
            if not session.hides(hook.name):
                shown.append(tool)
                for pattern in _WIRE_NAMES:
                    wire_name = pattern.format(server=self._name, tool=tool.name)
                    session.toolbox.add_wire_name(wire_name, hook.name)
                    self._bridge.listed_tools.add(wire_name)
        return types.ListToolsResult(tools=shown)

    async def _call_tool(self, _: Any, given: types.CallToolRequestParams) -> Any:
        """Have the run execute a call or serve it."""
        tool = self._tools.get(given.name)
        call = ServerCall(given.arguments or {}, tool.output_schema if tool else None)

        def execute() -> Awaitable[Any]:
            return self._ask(lambda: self._client.call_tool(given.name, given.arguments))

        try:
            with self._bridge.in_turn():
                return await self._hook(given.name).acall(call, execute)
        except (ToolError, ReplaykitError) as error:
            return call.served_error(ToolError(str(error)))
        except TrialOver as error:
            self._bridge.fail(error)
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    def _hook(self, name: str) -> Hook:
        with self._bridge.in_turn():
            return hook_for(name, self._tools.get(name), self._options)
