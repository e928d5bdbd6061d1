"""Agents that run in another process, in any language: `[tool.replaykit.outside.NAME]`.

To the rest of replaykit, such an agent is an async function with one fixture. The function hands
each message to the command or the service (`agents`), and waits for the reply. Meanwhile that
process sends its requests for a model to our `gateway`, and its tool calls to our MCP `proxy`. Both
stand behind one small server on loopback, the `bridge`, and make each request and call as part of
the turn, as a Python agent would. So this package has no policy, and knows nothing of modes.
"""

import functools
import importlib
from pathlib import Path

from replaykit._errors import UsageError, suggestion
from replaykit._intercept.frameworks import Driver
from replaykit._suite.project import Project


def driver_for(name: str, project: Project) -> Driver:
    """Return how to hold a conversation with an outside agent."""
    settings = project.settings.outside[name]
    _require_extras(needs_mcp=bool(settings.mcp))
    from replaykit._outside.agents import OutsideConversation

    async def with_workspace(
        message: str, session_id: str, outside: OutsideConversation, workspace: Path | None = None
    ) -> object:
        return await outside.take_turn(message, session_id, workspace)

    async def without_workspace(
        message: str, session_id: str, outside: OutsideConversation
    ) -> object:
        return await outside.take_turn(message, session_id, None)

    return Driver(
        turn=with_workspace if settings.command else without_workspace,
        provide={"outside": functools.partial(OutsideConversation, name, project)},
        options={"message": "message", "thread": "session_id"},
        has_tools=False,
        # A service that is already running has one address for us, whichever trial it is serving.
        one_at_a_time=not settings.command,
    )


def service_environment(name: str, project: Project) -> dict[str, str]:
    """Return the variables to set for a service that the user starts."""
    if name not in project.settings.outside:
        hint = suggestion(name, project.settings.outside)
        raise UsageError(f"There is no outside agent {name!r}. {hint}")
    if project.settings.outside[name].command:
        raise UsageError(f"{name} has a command, so replaykit starts it and sets its variables.")
    _require_extras(needs_mcp=False)
    from replaykit._outside.agents import fixed_address, variables_for

    return variables_for(fixed_address(name, project), project.settings.outside[name])


def _require_extras(needs_mcp: bool) -> None:
    """Import the extras, which is too slow to do on the trials' event loop, or say how to."""
    needed = {"bridge": "web", "proxy": "mcp"} if needs_mcp else {"bridge": "web"}
    for module, extra in needed.items():
        try:
            importlib.import_module(f"{__name__}.{module}")
        except ImportError as error:
            raise UsageError(
                f"This outside agent needs the {extra} extra, and an MCP server needs mcp 2.4 or "
                f"later ({error}). In a checkout of replaykit, run: "
                "pip install '.[web,mcp]' 'mcp>=2.4'"
            ) from None
