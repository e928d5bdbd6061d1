"""Stop a trial before the agent answers the model by executing a tool that we cannot see.

The guard holds only for wrapped tools. When the model asks for another, the agent's own code would
execute it. So each tool that a response asks for is looked at before the agent gets the response.
The golden tells which requests led to a wrapped call, and the toolbox which tools are wrapped now.
A wrapped tool vouches for a request only if it is this agent's, and not merely of the same name.
An outside agent's code cannot be looked at, so only what it has listed through our proxy counts.
"""

from replaykit._replay.modes import Policy
from replaykit._replay.stopping import StoppableSession
from replaykit._run.traffic import OfferedTool
from replaykit._suite.scenario import Scenario
from replaykit._text.names import is_named_as_output
from replaykit.criteria._verdict import START, Status

HOW_TO_WRAP = "Put @replaykit.tool on its function, or replaykit.wrap around its client or agent"
HOW_TO_PROXY = (
    "Have the agent get it from one of its `mcp` servers. If it changes nothing, declare it a read "
    "in `effects`. If it works in the scenario's workspace, list it in the agent's `local`"
)


def how_to_name(tool: str) -> str:
    """Advise on making a dispatcher's tool known before it is called."""
    return (
        "If the agent calls it through a wrapped function that takes the tool's name, declare it "
        f"there: replaykit.wrap(..., effect={{{tool!r}: 'write'}})"
    )


class ToolRequests:
    """Checks the tools that a trial's model asks for, by the names that the model knows."""

    def __init__(self, session: StoppableSession, scenario: Scenario, policy: Policy) -> None:
        self._session = session
        self._toolbox = session.toolbox
        self._policy = policy
        self._scenario = scenario
        self._offered = {tool.name: tool for tool in scenario.basis.offered}
        self._wrapped_in_golden: dict[str, OfferedTool] = {}
        """The tools whose requests led to a wrapped call when they were recorded."""
        asked_for = set()
        for run in (scenario.basis, *scenario.accepted):
            for tool in run.offered:
                if tool.wrapped_as:
                    self._wrapped_in_golden[tool.name] = tool
                if tool.asked_for and run.exchanges:
                    asked_for.add(tool.name)
        if not scenario.basis.exchanges:
            for call in scenario.basis.tool_calls:
                if call.delivery != "transcript":
                    self._wrapped_in_golden[call.name] = OfferedTool(
                        call.name, wrapped_as=call.name
                    )
        self._unwrapped_in_golden = asked_for - self._wrapped_in_golden.keys()
        """The tools whose requests did not."""
        self._named = [scenario.current_name(name) for name in scenario.tools]
        self._excludes = any(each.use == "excluded" for each in scenario.tools.values())

    def objection(self, name: str) -> str | None:
        """Stop the trial, and say why, if the agent must not be asked for that tool."""
        session = self._session
        offered = session.traffic.offered.get(name) or self._offered.get(name)
        if (offered and offered.hosted) or self._cannot_escape(name):
            return None
        if self.hides(name):
            return self._stop(name, "is excluded from this scenario", "fail")
        is_withheld = self._scenario.override(name).is_withheld
        if outside := session.outside:
            may_execute = name in outside.harmless_tools or not session.guard.withholds_writes
            if may_execute and not is_withheld:
                return None
            why = f"does not go through the MCP proxy, and so would really execute. {HOW_TO_PROXY}"
            return self._stop(name, why, "error")
        if self._policy.effects.get(name) == "read" and not is_withheld:
            return None  # The user has said that its code may execute.
        if self._is_output_schema(name):
            return None
        if not offered and session.traffic.knows_all_offers:
            return None  # The model made it up.
        # Behind a dispatcher, a tool that has never been called looks like an unwrapped one.
        may_be_wrapped = name not in self._unwrapped_in_golden and any(
            not route.announced for route in self._wrapped_in_golden.values()
        )
        if self._policy.follows_the_path and may_be_wrapped and name not in self._wrapped_in_golden:
            return self._stop(name, "is not a tool that the golden called", "fail")
        if session.guard.withholds_writes or (is_withheld and not may_be_wrapped):
            why = f"is not wrapped, and so would really execute. {self._remedy(name)}"
            return self._stop(name, why, "error")
        return None

    def hides(self, name: str) -> bool:
        """Check whether the scenario keeps that tool from the model."""
        if not self._excludes or self._toolbox.is_inert(name):
            return False
        if name in self._named:
            return self._session.hides(name)
        if route := self._wrapped_in_golden.get(name):
            return self._session.hides(self._scenario.current_name(route.wrapped_as or name))
        return self._session.hides(self._toolbox.name_for(name, self._named) or name)

    def _cannot_escape(self, name: str) -> bool:
        """Check whether a request for that tool executes nothing but what the guard lets it."""
        if outside := self._session.outside:
            return name in outside.listed_tools and name not in self._unwrapped_in_golden
        return self._toolbox.is_inert(name) or self._is_wrapped(name)

    def _is_wrapped(self, name: str) -> bool:
        """Check whether the agent will answer a request for that tool through a wrapped one."""
        if route := self._wrapped_in_golden.get(name):
            now = self._scenario.current_name(route.wrapped_as or name)
            if route.dispatcher:
                is_there = route.dispatcher in self._toolbox.dispatchers
            else:  # One that is wrapped only when it is needed has to be taken on trust.
                is_there = not route.announced
            if is_there or (self._toolbox.has(now) and self._toolbox.may_be_agents_own(now)):
                return True
        ours = self._toolbox.name_for(name)
        if ours is None:
            return False
        if (
            name in self._unwrapped_in_golden
        ):  # Against the golden's word, a likeness is not enough.
            return self._toolbox.is_agents_own(ours)
        return self._toolbox.may_be_agents_own(ours)

    def _is_output_schema(self, name: str) -> bool:
        """Check whether a request for that tool only gives the agent structured output.

        The golden decides if its model asked for the tool. Otherwise the request and the name do.
        """
        if name in self._unwrapped_in_golden or name in self._wrapped_in_golden:
            return False
        golden = self._scenario.basis
        calls = golden.model_calls if golden.exchanges and name in self._offered else ()
        is_in_golden = any(each.name == name for call in calls for each in call.tool_requests)
        looks_like_one = self._session.traffic.is_forced(name) and is_named_as_output(name)
        return (is_in_golden or looks_like_one) and not self._toolbox.has_function(name)

    def _remedy(self, name: str) -> str:
        """Say how to wrap a tool that is not wrapped."""
        route = self._wrapped_in_golden.get(name)
        if route and route.dispatcher:
            return (
                f"In the golden it went through {route.dispatcher}: put replaykit.wrap around that"
            )
        remedy = f"{HOW_TO_WRAP}, and record again" if self._scenario.golden else HOW_TO_WRAP
        if self._session.traffic.is_forced(name):
            return (
                f"{remedy}. If it is only a schema for structured output, declare it a read under "
                "[tool.replaykit.effects]"
            )
        if self._toolbox.dispatchers:
            return f"{remedy}. {how_to_name(name)}"
        return remedy

    def _stop(self, name: str, why: str, status: Status) -> str:
        """Stop the trial because of a request for a tool, and return the reason."""
        headline = f"the model asked for {name}, which {why}"
        self._session.stop(headline, status, START if status == "fail" else None)
        return headline
