"""Stop a trial before the agent answers the model by executing a tool that we cannot see.

The guard holds only for wrapped tools. When the model asks for another, the agent's own code would
execute it. So each tool that a response asks for is looked at before the agent gets the response.
The golden tells which requests led to a wrapped call, and the registry which tools are wrapped now.
A wrapped tool vouches for a request only if it is this agent's, and not merely of the same name.
"""

import functools
import gc
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from replaykit._intercept import toolbox
from replaykit._intercept.context import owner_of
from replaykit._intercept.proxy import Proxy
from replaykit._intercept.specs import ToolSpec
from replaykit._intercept.toolbox import is_name_for, our_name
from replaykit._replay.options import Policy
from replaykit._replay.stopping import StoppableSession
from replaykit._run.traffic import OfferedTool
from replaykit._suite.scenario import Scenario
from replaykit.criteria._verdict import START, Status

# Which wrapped tools an agent could call at all.
#
# The process may have wrapped another agent's tool of the same name as one that this agent leaves
# unwrapped. So a name is not enough. This follows what the agent's code refers to, through
# closures,
# the globals that it names, and objects, and gathers the wrapped things on the way. It runs none of
# that code. Where it cannot tell, it says so, and the name has to do.

_MOST_OBJECTS = 200_000
_FINDS_BY_NAME = {"globals", "getattr", "vars", "eval", "exec", "import_module", "modules"}
_ADAPTERS = "replaykit._adapters"
_WRAP = "replaykit._intercept.wrap"


class Reach:
    def __init__(self, roots: Iterable[Any]) -> None:
        self.tools: dict[str, ToolSpec] = {}
        self._has_client = False
        self._has_framework = False
        seen: dict[int, Any] = {}
        waiting = list(roots)
        while waiting and len(seen) < _MOST_OBJECTS:
            thing = waiting.pop()
            if id(thing) not in seen and type(thing) not in (str, int, float, bytes):
                seen[id(thing)] = thing
                waiting += self._visit(thing)
        self._is_whole = not waiting

    def holds(self, name: str) -> bool:
        """Whether the agent has a wrapped tool that the model knows by that name."""
        return self._has_framework or any(is_name_for(name, ours) for ours in self.tools)

    def may_hold(self, name: str) -> bool:
        """The tools of a wrapped client or dispatcher are made only as they are used."""
        return self.holds(name) or self._has_client or not self._is_whole

    def _visit(self, thing: Any) -> Iterable[Any]:
        cls = type(thing)
        if cls is ToolSpec:
            self.tools[thing.name] = thing
            return ()
        module = thing.__globals__.get("__name__") if cls is FunctionType else cls.__module__
        self._has_client |= issubclass(cls, Proxy) or module == _WRAP
        self._has_framework |= str(module).startswith(_ADAPTERS)
        if cls is FunctionType:
            return _used_by(thing)
        if issubclass(cls, type):
            is_users = _is_users(sys.modules.get(thing.__module__))
            return [*vars(thing).values(), *thing.__bases__] if is_users else ()
        if issubclass(cls, ModuleType):
            return list(vars(thing).values()) if _is_users(thing) else ()
        return () if cls is FrameType else gc.get_referents(thing)


def _used_by(function: FunctionType) -> Iterator[Any]:
    yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
    yield vars(function)
    if owner_of(function.__code__.co_filename) != "user":
        return
    names = set(_names_in(function.__code__))
    if names & _FINDS_BY_NAME:
        yield from list(function.__globals__.values())
    for name in names:
        yield function.__globals__.get(name)
        # It may import a module when it runs.
        yield sys.modules.get(name)
        yield sys.modules.get(f"{function.__globals__.get('__package__')}.{name}")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_users(module: ModuleType | None) -> bool:
    """One with no file may be a notebook's."""
    if module is None or module.__name__ in sys.builtin_module_names:
        return False
    return owner_of(vars(module).get("__file__") or "") == "user"


# Stop a trial before the agent answers the model by executing a tool that we cannot see.

HOW_TO_WRAP = "Put @replaykit.tool on its function, or replaykit.wrap around its client or agent"


def how_to_name(tool: str) -> str:
    return f"If a dispatcher has it, say so: replaykit.wrap(..., effect={{{tool!r}: 'write'}})"


class ToolRequests:
    """Its methods take a tool's name as the model knows it."""

    def __init__(self, session: StoppableSession, scenario: Scenario, policy: Policy) -> None:
        self._session = session
        self._policy = policy
        self._scenario = scenario
        self._offered = {tool.name: tool for tool in scenario.basis.offered}
        self._routes: dict[str, OfferedTool] = {}
        """The tools whose requests led to a wrapped call when they were recorded."""
        asked_for = set()
        for run in (scenario.basis, *scenario.accepted):
            for tool in run.offered:
                if tool.wrapped_as:
                    self._routes[tool.name] = tool
                if tool.asked_for and run.exchanges:
                    asked_for.add(tool.name)
        if not scenario.basis.exchanges:
            for call in scenario.basis.tool_calls:
                if call.delivery != "transcript":
                    self._routes[call.name] = OfferedTool(call.name, wrapped_as=call.name)
        self._unwrapped = asked_for - self._routes.keys()
        """Those whose requests did not."""
        self._named = [scenario.current_name(name) for name in scenario.tools]
        self._excludes = any(each.use == "excluded" for each in scenario.tools.values())

    def objection(self, name: str) -> str | None:
        """Stop the trial, and say why, if the agent must not be asked for that tool."""
        session = self._session
        offered = session.traffic.offered.get(name) or self._offered.get(name)
        if name in toolbox.PSEUDO_TOOLS or (offered and offered.hosted) or self._is_wrapped(name):
            return None
        if self.hides(name):
            return self._stop(name, "is excluded from this scenario", "fail")
        if (
            self._policy.effects.get(name) == "read"
            and not self._scenario.override(name).is_withheld
        ):
            return None  # The user has said that its code may execute.
        if not offered and session.traffic.knows_all_offers:
            return None  # The model made it up.
        # Behind a dispatcher, a tool that has never been called looks like an unwrapped one.
        may_be_wrapped = name not in self._unwrapped and any(
            not route.announced for route in self._routes.values()
        )
        if self._policy.follows_the_path and may_be_wrapped and name not in self._routes:
            return self._stop(name, "is not a tool that the golden called", "fail")
        is_withheld = self._scenario.override(name).is_withheld and not may_be_wrapped
        if session.guard.withholds_writes or is_withheld:
            why = f"is not wrapped, and so would really execute. {self._remedy(name)}"
            return self._stop(name, why, "error")
        return None

    def hides(self, name: str) -> bool:
        """Whether the scenario keeps that tool from the model."""
        if not self._excludes or name in toolbox.PSEUDO_TOOLS:
            return False
        if name in self._named:
            return self._session.hides(name)
        if route := self._routes.get(name):
            return self._session.hides(self._scenario.current_name(route.wrapped_as or name))
        return self._session.hides(our_name(name, self._named) or name)

    def _is_wrapped(self, name: str) -> bool:
        if route := self._routes.get(name):
            now = self._scenario.current_name(route.wrapped_as or name)
            if route.dispatcher:
                is_there = route.dispatcher in toolbox.DISPATCHERS
            else:  # One that is wrapped only when it is needed has to be taken on trust.
                is_there = not route.announced
            if is_there or (toolbox.is_tool(now) and self._is_the_agents(now)):
                return True
        ours = our_name(name)
        if ours is None:
            return False
        if name in self._unwrapped:  # Against the golden's word, a likeness is not enough.
            return self._reach.holds(ours)
        return self._is_the_agents(ours)

    def _is_the_agents(self, tool: str) -> bool:
        return tool in self._session.known_tools() or self._reach.may_hold(tool)

    @functools.cached_property
    def _reach(self) -> Reach:
        return Reach(self._session.agent_parts)

    def _remedy(self, name: str) -> str:
        route = self._routes.get(name)
        if route and route.dispatcher:
            return (
                f"In the golden it went through {route.dispatcher}: put replaykit.wrap around that"
            )
        remedy = f"{HOW_TO_WRAP}, and record again" if self._scenario.golden else HOW_TO_WRAP
        if toolbox.DISPATCHERS:
            return f"{remedy}. {how_to_name(name)}"
        return remedy

    def _stop(self, name: str, why: str, status: Status) -> str:
        headline = f"the model asked for {name}, which {why}"
        self._session.stop(headline, status, START if status == "fail" else None)
        return headline
