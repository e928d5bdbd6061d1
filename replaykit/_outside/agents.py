"""Hand an outside agent the user's messages, and read its replies.

There are four ways to reach one, and a class for each:

- `_LineCommand` starts once for a conversation, and exchanges one line of JSON for each turn.
- `_TurnCommand` starts for each turn, with the message among its arguments.
- `_StartedService` starts once for a conversation, on a port of its own, and is asked over HTTP.
- `_RunningService` is asked in the same way, but the user has started it.

The first three get the address of their own conversation's bridge, so their trials can overlap. A
running service has one address for us, and nothing in its requests says which conversation they
are for. So it holds one conversation at a time.
"""

import asyncio
import json
import os
import re
import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Self, cast

import filelock
import httpx
from attrs import asdict, evolve

from replaykit._errors import OutsideAgentError, UsageError
from replaykit._intercept.context import RunContext, current_context
from replaykit._intercept.hooks import WrapOptions
from replaykit._outside.bridge import HOST, Bridge, BridgeAddress
from replaykit._outside.gateway import PROVIDERS, TRUSTED_CERTIFICATES, Gateway, gateway_variables
from replaykit._outside.processes import GRACE_SECONDS, Child
from replaykit._run.convert import convert
from replaykit._run.model import Effect
from replaykit._run.streams import parser_for
from replaykit._run.tree import MISSING, lookup, rebuild
from replaykit._session.session import RecordingSession
from replaykit._suite.files import write_files
from replaykit._suite.project import OutsideSettings, Project

_POLL_SECONDS = 0.02


class OutsideConversation:
    """The fixture of an outside agent. It starts the agent and its bridge in the first turn."""

    def __init__(self, name: str, project: Project) -> None:
        self._name = name
        self._project = project
        self._settings = project.settings.outside[name]
        self._session = cast(RecordingSession, cast(RunContext, current_context()).session)
        self._bridge = Bridge(self._session)
        self._proxies: list[Any] = []
        self._agent: _Agent | None = None
        self._exits = AsyncExitStack()
        self._is_cut_short = False
        self.listed_tools = self._bridge.listed_tools
        # With no workspace, a local tool would work on the user's own files.
        local = self._settings.local if self._session.workspace else ()
        self._local: dict[str, Effect] = dict.fromkeys(local, "local")
        reads = [name for name, effect in project.settings.effects.items() if effect == "read"]
        self.harmless_tools: dict[str, Effect] = {**dict.fromkeys(reads, "read"), **self._local}

    async def __aenter__(self) -> Self:
        self._session.outside = self
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        is_cut_short = self._is_cut_short or self._bridge.failure.done()
        patience = 0 if is_cut_short else self._project.settings.settle
        with self._bridge.aside():
            async with self._exits:
                if self._agent:
                    await self._agent.finish(patience)
                await self._bridge.close()
                closing = [proxy.close(patience or GRACE_SECONDS) for proxy in self._proxies]
                await asyncio.gather(*closing)

    async def take_turn(self, message: str, session_id: str, workspace: Path | None) -> Any:
        """Return the agent's reply to a message."""
        bridge = self._bridge
        bridge.turn = cast(RunContext, current_context()).turn
        # A trial has a timeout of its own. This one is for a recording.
        timeout = None if self._session.guard else self._project.settings.timeout
        self._is_cut_short = True
        with bridge.aside():
            asking = asyncio.create_task(self._ask(message, session_id, workspace))
        either: list[asyncio.Future[Any]] = [asking, bridge.failure]
        try:
            if not (await asyncio.wait(either, timeout=timeout, return_when="FIRST_COMPLETED"))[0]:
                raise OutsideAgentError(f"timed out after {timeout:g} s, {self.describe_wait()}")
        finally:
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)
        if bridge.failure.done():
            raise bridge.failure.result()
        reply = asking.result()
        self._is_cut_short = False
        return reply

    def describe_wait(self) -> str:
        """Say what the run is waiting for, with the last output of that."""
        for_server = next(filter(None, (proxy.describe_wait() for proxy in self._proxies)), None)
        return for_server or (self._agent.describe_wait() if self._agent else "before it started")

    async def _ask(self, message: str, session_id: str, workspace: Path | None) -> Any:
        if self._agent is None:
            folder = self._project.folder
            values = {"project": str(folder), "workspace": str(workspace or folder)}
            await self._add_routes(values)
            kind = _kind_of(self._settings)
            values["session"] = session_id
            self._agent = kind(self._name, self._project, self._bridge, values)
            await self._agent.start()
        return await self._agent.ask(message)

    async def _add_routes(self, values: dict[str, str]) -> None:
        """Give the bridge a gateway for each provider, and a proxy for each MCP server."""
        bridge, servers = self._bridge, self._settings.mcp
        client = httpx.AsyncClient(verify=TRUSTED_CERTIFICATES)
        await self._exits.enter_async_context(client)
        for route, provider in PROVIDERS.items():
            bridge.routes[route] = Gateway(bridge, provider, client)
        for name, given in servers.items():
            from replaykit._outside.proxy import McpProxy

            prefix = f"{name}." if len(servers) > 1 else ""  # Their tools may have the same names.
            is_in_workspace = any("{workspace}" in each for each in given)
            options = WrapOptions(prefix, self._local if is_in_workspace else None, (), live=True)
            filled = tuple(_filled(each, values) for each in given)
            self._proxies.append(McpProxy(bridge, name, filled, self._project.folder, options))
            bridge.routes[f"mcp-{name}"] = self._proxies[-1]


def variables_for(address: BridgeAddress, settings: OutsideSettings) -> dict[str, str]:
    """Return the environment variables that lead an agent to the bridge at that address."""
    variables = dict(gateway_variables(address))
    for name in settings.mcp:
        variables[f"REPLAYKIT_MCP_{name.upper().replace('-', '_')}"] = address.url(f"mcp-{name}")
    return variables


class _Agent(ABC):
    """One way to reach an outside agent, for the length of one conversation."""

    default_reply_path = "reply"

    def __init__(self, name: str, project: Project, bridge: Bridge, values: dict[str, str]) -> None:
        self._name = name
        self._project = project
        self._bridge = bridge
        self._values = values
        """What the placeholders stand for."""
        self._settings = project.settings.outside[name]
        given = self._settings.reply
        self._reply_path = self.default_reply_path if given is None else given
        self._variables: dict[str, str] = {}
        self._child: Child | None = None

    async def start(self) -> None:
        """Open the bridge, and get ready for the first message."""
        address = await self._bridge.open(BridgeAddress())
        self._variables = variables_for(address, self._settings)

    @abstractmethod
    async def ask(self, message: str) -> Any:
        """Return the reply to a message, or raise OutsideAgentError."""

    async def finish(self, patience: float) -> None:
        """End the agent's process. Work that it has left running may take *patience* seconds."""
        if self._child:
            await self._child.end()

    def describe_wait(self) -> str:
        return self._bridge.with_output(f"waiting for {self._name} to reply", self._last_output())

    async def _start_child(self, **values: str) -> Child:
        """Start the command, with these *values* for placeholders besides the usual ones."""
        values |= self._variables | self._values
        command = [_filled(argument, values) for argument in self._settings.command]
        folder = values["workspace"]
        direct = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), HOST]))
        own = {"PWD": folder, "NO_PROXY": direct, "no_proxy": direct}
        self._child = await Child.start(command, folder, {**os.environ, **self._variables, **own})
        return self._child

    def _reply_in(self, answer: bytes) -> Any:
        """Return the reply in an answer, or raise if the answer has another form."""
        with suppress(ValueError, RecursionError):
            if not self._reply_path:
                return answer.decode("utf-8-sig").strip()
            if (reply := lookup(json.loads(answer), self._reply_path)) is not MISSING:
                return reply
        wanted = f'JSON with "{self._reply_path}"' if self._reply_path else "UTF-8 text"
        raise self._error(f"{self._name} answered with something other than {wanted}")

    def _exit_error(self, child: Child) -> OutsideAgentError:
        return self._error(f"{self._name} ended with status {child.status} before it replied")

    def _error(self, problem: str) -> OutsideAgentError:
        return OutsideAgentError(self._bridge.with_output(problem, self._last_output()))

    def _last_output(self) -> bytes:
        return bytes(self._child.output) if self._child else b""


def _kind_of(settings: OutsideSettings) -> type[_Agent]:
    if settings.url:
        return _StartedService if settings.command else _RunningService
    takes_message = any("{message}" in argument for argument in settings.command)
    return _TurnCommand if takes_message else _LineCommand


def _filled(template: str, values: Mapping[str, str]) -> str:
    """Fill in a text's placeholders, in one pass, so that no value is read as a template."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)


# Commands.


class _LineCommand(_Agent):
    async def ask(self, message: str) -> Any:
        child = self._child or await self._start_child()
        if child.has_unread_text:  # It would pass for the next reply.
            raise self._error(
                f"{self._name} printed more than its one line of reply. Have it log to stderr"
            )
        child.write(json.dumps({"message": message}))
        if (line := await child.read_line()) is None:
            raise self._exit_error(child)
        return self._reply_in(line)

    async def finish(self, patience: float) -> None:
        if self._child:
            self._child.close_input()
            await self._child.wait(patience)
        await super().finish(patience)


class _TurnCommand(_Agent):
    default_reply_path = ""

    async def ask(self, message: str) -> Any:
        command = self._settings.command
        could_be_options = command[: command.index("--")] if "--" in command else command
        if message.startswith("-") and "{message}" in could_be_options:
            raise OutsideAgentError(
                f"the message starts with a dash, so {self._name} could take it for an option. "
                'In its command, put "--" before "{message}", or write "--option={message}"'
            )
        child = await self._start_child(message=message)
        child.close_input()
        answer = await child.read_to_end()
        if child.status:
            raise self._exit_error(child)
        return self._reply_in(answer)


# Services.


class _Service(_Agent):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._messages: list[dict[str, Any]] = []
        self._answer = bytearray()
        """As much of the latest response's body as has arrived."""

    async def ask(self, message: str) -> Any:
        self._messages.append({"role": "user", "content": message})
        self._answer.clear()
        try:
            response = await self._post(self._request(message))
        except (httpx.RequestError, httpx.InvalidURL) as error:
            if self._child:
                await self._child.wait(GRACE_SECONDS)  # For its last words, if it has crashed.
            problem = f"{self._name} gave no answer at {self._url}: {type(error).__name__}"
            raise self._error(problem) from None
        if not response.is_success:
            raise self._error(f"{self._name} answered {response.status_code}")
        reply = self._reply_in_response(response)
        self._messages.append({"role": "assistant", "content": reply})
        return reply

    def _last_output(self) -> bytes:
        return super()._last_output().rstrip() + b"\n" + self._answer

    @property
    def _url(self) -> str:
        return _filled(str(self._settings.url), self._values)

    def _request(self, message: str) -> httpx.Request:
        """Return the request for a turn. The body is filled in as data, and so stays valid JSON."""

        def fill(node: Any) -> Any:
            if node == "{messages}":
                return self._messages
            values = self._values | {"message": message}
            return _filled(node, values) if isinstance(node, str) else node

        headers = httpx.Headers({"content-type": "application/json"})
        for name, value in self._settings.headers.items():
            headers[name] = _filled(os.path.expandvars(value), self._values)
        content = json.dumps(rebuild(self._settings.body, fill))
        return httpx.Request("POST", self._url, headers=headers, content=content)

    async def _post(self, request: httpx.Request) -> httpx.Response:
        """Send a request, and gather the body of its response."""
        async with httpx.AsyncClient(verify=TRUSTED_CERTIFICATES, trust_env=False) as client:
            response = await client.send(request, stream=True)
            async for chunk in response.aiter_bytes():
                self._answer += chunk
            return response

    def _reply_in_response(self, response: httpx.Response) -> Any:
        """Return the reply, which in a stream of events is each event's piece of it, joined."""
        answer = bytes(self._answer)
        if self._reply_path and (parser := parser_for(response.headers.get("content-type", ""))):
            events = [*parser.feed(answer), *parser.finish()]
            found = [lookup(event.get("json"), self._reply_path) for event in events]
            if pieces := [each for each in found if isinstance(each, str)]:
                return "".join(pieces)
        return self._reply_in(answer)


class _StartedService(_Service):
    async def start(self) -> None:
        await super().start()
        port = _free_port()
        self._values["port"] = self._variables["PORT"] = str(port)
        child = await self._start_child()
        while child.status is None:
            with suppress(OSError):
                _, writer = await asyncio.open_connection(httpx.URL(self._url).host, port)
                writer.close()
                return
            await child.wait(_POLL_SECONDS)
        raise self._exit_error(child)

    def describe_wait(self) -> str:
        if self._messages:
            return super().describe_wait()
        return str(self._error(f"waiting for {self._name} to listen at {self._url}"))


class _RunningService(_Service):
    """A service that the user has started. A lock file keeps other conversations out of it.

    We cannot stop it when a trial is given up. So the lock is then kept until it has answered or
    hung up, and its calls meanwhile reach no bridge, rather than that of the next trial.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._lock = filelock.FileLock(_state_file(self._name, self._project, "lock"))
        self._posting: asyncio.Task[httpx.Response] | None = None

    async def start(self) -> None:
        while not self._lock.is_locked:
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                await asyncio.sleep(_POLL_SECONDS)
        address = fixed_address(self._name, self._project)
        try:
            await self._bridge.open(address)
        except OSError as error:
            raise OutsideAgentError(
                f"the gateway cannot listen on port {address.port}: {error.strerror}. For another "
                f"port, delete {_state_file(self._name, self._project, 'json')} and start "
                f"the service again, with the variables of `replaykit env {self._name}`"
            ) from None

    async def finish(self, patience: float) -> None:
        await self._bridge.close()
        if self._posting and not self._posting.done():
            self._posting.add_done_callback(lambda _: self._lock.release())
        else:
            self._lock.release()

    def describe_wait(self) -> str:
        if self._lock.is_locked:
            return super().describe_wait()
        return f"while {self._name} was busy with another conversation. If it hangs, restart it"

    async def _post(self, request: httpx.Request) -> httpx.Response:
        self._posting = asyncio.create_task(super()._post(request))
        return await asyncio.shield(self._posting)


# Addresses.


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def fixed_address(name: str, project: Project) -> BridgeAddress:
    """Return the bridge's address for a service that the user starts. It is chosen once."""
    path = _state_file(name, project, "json")
    with suppress(OSError, ValueError, UsageError):
        return cast(BridgeAddress, convert(json.loads(path.read_bytes()), BridgeAddress))
    address = BridgeAddress(_free_port())
    write_files({path: json.dumps(asdict(address)).encode()})
    return address


def _state_file(name: str, project: Project, suffix: str) -> Path:
    """Return a file about a running service, which is the same for every folder of scenarios."""
    usual = evolve(project, root=project.folder / project.settings.root)
    return usual.make_state(f"outside-{name}.{suffix}")
