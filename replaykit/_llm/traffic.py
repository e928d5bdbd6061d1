"""A run's requests to models, and the tool calls that their responses led to.

When a model asks for a tool and a wrapped tool is then called to match, the call *claims* that
request. So a golden knows which of the offered tools are wrapped, and under which names. A request
that nothing claims was answered by code that we cannot see, which a dry run must not reach.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping

from attrs import evolve

from replaykit._intercept.specs import ToolSpec, declared_effect
from replaykit._intercept.toolbox import Toolbox
from replaykit._llm.api import Asked, later_system_texts
from replaykit._llm.request_log import RequestLog
from replaykit._run.model import Effect, Run, ToolCall, ToolInfo, Turn, given_arguments
from replaykit._run.stamps import fingerprint
from replaykit._run.traffic import Json, OfferedTool, RequestParts
from replaykit._run.tree import Plain, lookup, plain, text_of, walk
from replaykit._text.commands import runs_commands
from replaykit._text.names import guess_effect, is_named_as_output, is_named_as_write
from replaykit.criteria._evidence import Evidence

Claim = tuple[RequestLog, Hashable]
"""A response, and one of the tools that it asked for."""
_OPEN_RESPONSES = 256
_SHORTEST_TERM = 3
_TOOL_CHOICES = (
    *("tool_choice", "function_call", "generation_config.tool_choice", "tool_config"),
    *("toolConfig.toolChoice", "toolConfig.functionCallingConfig"),
)
_ARGUMENTS = {"input", "arguments", "args"}
"""Where each API has the arguments of a call that is sent back to the model."""


class TrafficLog:
    """A run's requests to models, the tools that they offered, and which of those are wrapped."""

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self.offered: dict[str, OfferedTool] = {}
        self.knows_all_offers = True
        self._parts = RequestParts()
        self._instructions: dict[str | None, str] = {}
        self._prompts: dict[str, None] = {}
        self.logs: list[RequestLog] = []
        self._claimed: set[Claim] = set()
        self._known_when_offered: dict[str, frozenset[str]] = {}
        self._forced: set[str] = set()
        """The tools that some request left the model no choice but to call."""
        self._look_ups: dict[str, int] = {}
        """For each handler that read through a wrapped tool, how many parts had been sent."""

    def add(self, log: RequestLog) -> None:
        """Keep a request and note the tools that it offers.

        What a wrapped tool asks of a model is its own affair. It is not kept, and is never served.
        """
        if log.in_tool:
            return
        api, body = log.request.api, log.request.body
        log.stored = self._parts.add(log.request.whole)
        self.logs.append(log)
        if not log.request.generates:
            return
        if api.has_stored_tools(body) or self._is_unknown_response(api.continues(body)):
            self.knows_all_offers = False
        self._prompts[prompt := api.instructions(body)] = None
        self._prompts |= dict.fromkeys(later_system_texts(body.get(api.conversation)))
        if not self._instructions.get(log.model):
            self._instructions[log.model] = prompt
        offers = list(api.offered(body))
        self._forced.update(_forced_tools(body, offers))
        if new := {tool.name: tool for tool in offers if tool.name not in self.offered}:
            self.offered |= new
            self._known_when_offered |= dict.fromkeys(
                new, frozenset(self._toolbox.names()).union(self._toolbox.dispatchers)
            )

    def claim(self, tool: ToolSpec, call: ToolCall) -> Claim | None:
        """Find the model's request that a call answers, and mark the offered tool as wrapped."""
        waiting, is_name_for = list(self._unclaimed()), self._toolbox.is_name_for
        found = [each for each in waiting if is_name_for(each[1].name, tool.name)]
        if not found and not any(is_name_for(name, tool.name) for name in self.offered):
            found = [each for each in waiting if self._hands_over(each[1], tool, call)]
        if not found:
            return None
        claim, asked = next((each for each in found if _has_asked_values(call, each[1])), found[0])
        self._claimed.add(claim)
        if (offer := self.offered.get(asked.name)) and offer.wrapped_as is None:
            known = self._known_when_offered[asked.name]
            if not is_name_for(asked.name, tool.name) and not _may_write(tool):
                self._look_ups[asked.name] = len(self._parts.parts)
            self.offered[asked.name] = evolve(
                offer,
                wrapped_as=tool.name,
                announced=tool.name in known,
                dispatcher=tool.dispatcher if tool.dispatcher in known else None,
            )
        return claim

    def completed(self, run: Run, masked: Callable[[str], str] = str) -> Run:
        """Return a run with what only its traffic can tell: instructions, offers and requests.

        *masked* takes out of a prompt what is new in each run, which is no change to that prompt.
        """
        if not self.logs:
            return run
        asked = {each.name for log in self.logs for each in list(log.reading.asked.values())}
        asked = {name for name in asked if not self._executes_nothing(name, run)}
        tools = [self._checked_look_up(tool, run) for tool in self.offered.values()]
        tools += self._unoffered_tools(run)
        offered = tuple(evolve(tool, asked_for=tool.name in asked) for tool in tools)
        run = evolve(run, offered=offered)
        main = run.main_call
        # Where no model answered, as when offline mode refuses, what was first asked still counts.
        model = main.requested_model if main else next(iter(self._instructions), None)
        instructions = masked(self._instructions.get(model, ""))
        return evolve(
            run,
            tools=_with_descriptions(self._toolbox, run.tools, offered),
            instructions=instructions,
            prompts=tuple(map(masked, filter(None, self._prompts))),
            request_parts=tuple(self._parts.parts),
            request_links=tuple(self._parts.links),
            version=run.version or (fingerprint(instructions) if instructions else None),
        )

    def is_forced(self, name: str) -> bool:
        """Check whether some request has left the model no choice but to call a tool."""
        return name in self._forced

    def _executes_nothing(self, name: str, run: Run) -> bool:
        """Check whether a tool is only a schema, by which the agent gets structured output.

        No function stands behind such a tool, but the agent could still act on its arguments in
        code of its own. So two more things must speak for it, of these three: the model was forced
        to call it, its name suits a schema, and its arguments are the reply.
        """
        if self._toolbox.is_inert(name):
            return True
        if name not in self.offered or self.offered[name].wrapped_as:
            return False
        is_reply = any(_is_reply(name, turn) for turn in run.turns)
        suits = is_named_as_output(name) or (is_reply and not is_named_as_write(name))
        if sum([self.is_forced(name), suits, is_reply]) < 2:
            return False
        return (is_reply or not self._was_answered(name)) and not self._toolbox.has_function(name)

    def _was_answered(self, name: str) -> bool:
        """Check whether a call of a tool was sent back to the model, as it is with its result."""
        sent = (node for node in walk(self._parts.parts) if isinstance(node, dict))
        return any(each.get("name") == name and _ARGUMENTS & each.keys() for each in sent)

    def _checked_look_up(self, tool: OfferedTool, run: Run) -> OfferedTool:
        """Return an offered tool, marked as not wrapped if its handler did more than look up.

        A handler that reads through a wrapped tool counts as that tool only if it gives the model
        what it has read. If it answers with something else, it has done something else.
        """
        if tool.name not in self._look_ups:
            return tool
        call = next((each for each in run.tool_calls if each.name == tool.wrapped_as), None)
        found = _search_terms(call.plain_result) - _leaf_texts(call.plain_args) if call else set()
        told = "\n".join(_leaf_texts(self._parts.parts[self._look_ups[tool.name] :]))
        if not found or not told or any(term in told for term in found):
            return tool
        return evolve(tool, wrapped_as=None, announced=False, dispatcher=None)

    def _unoffered_tools(self, run: Run) -> list[OfferedTool]:
        """Return the tools that no request offered, and that the agent may have executed anyway.

        An agent that does not know a tool tells the model so. These ended their turn instead.
        """
        last_calls = [call for turn in run.turns for call in turn.model_calls[-1:]]
        names = {each.name for call in last_calls for each in call.tool_requests}
        names -= self.offered.keys()
        if names:
            names &= {asked.name for _, asked in self._unclaimed()}
        return [OfferedTool(name) for name in sorted(names)]

    def _is_unknown_response(self, response_id: str | None) -> bool:
        """Check whether a request goes on from a response that this run has not seen."""
        if response_id is None:
            return False
        return not any(log.reading.id == response_id for log in reversed(self.logs))

    def _unclaimed(self) -> Iterator[tuple[Claim, Asked]]:
        """Yield the models' requests for tools that no call has answered, newest first."""
        for log in reversed(self.logs[-_OPEN_RESPONSES:]):
            for key, asked in list(log.reading.asked.items()):
                if (log, key) not in self._claimed:
                    yield (log, key), asked

    def _hands_over(self, asked: Asked, tool: ToolSpec, call: ToolCall) -> bool:
        """Check whether the agent's own handler passed a request on to a wrapped tool.

        A handler that only looks something up through one must not count: its write would execute.
        """
        if self._toolbox.is_inert(asked.name) or not _has_asked_values(call, asked):
            return False
        offer = self.offered.get(asked.name, OfferedTool(asked.name))
        tools = {
            tool.name: ToolInfo(tool.effect, tool.description),
            asked.name: ToolInfo(None, offer.description),
        }
        effect = Evidence(Run(tools=tools)).effect
        return effect(tool.name) in ("write", effect(asked.name))


def _forced_tools(body: Json, offers: list[OfferedTool]) -> set[str]:
    """Return the tool that a request's settings name, or its only tool if it demands a call."""
    settings = [lookup(body, path) for path in _TOOL_CHOICES]
    words = {node for node in walk(settings) if isinstance(node, str)}
    words |= {key for node in walk(settings) if isinstance(node, dict) for key in node}
    names = {tool.name for tool in offers if not tool.hosted}
    if len(names) == 1 and not words.isdisjoint(("any", "ANY", "required")):
        return names
    return names & words if len(names & words) == 1 and "auto" not in words else set()


def _is_reply(name: str, turn: Turn) -> bool:
    """Check whether a turn's reply is data that holds all that the model last gave to a tool."""
    reply = plain(turn.reply)
    last = [call for call in turn.model_calls if not call.in_tool][-1:]
    asked = [each for call in last for each in call.tool_requests if each.name == name]
    if not asked or not isinstance(reply, dict | list):
        return False
    given = _leaf_texts(asked[-1].args)
    return bool(given) and given <= _leaf_texts(reply)


def _may_write(tool: ToolSpec) -> bool:
    run = Run(tools={tool.name: ToolInfo(tool.effect, tool.description)})
    return Evidence(run).effect(tool.name) == "write"


def _search_terms(data: Plain) -> set[str]:
    """Return the keys and values in data, except those so short that any text could hold them."""
    keys = {key for node in walk(data) if isinstance(node, dict) for key in node}
    return {term for term in (*map(str, keys), *_leaf_texts(data)) if len(term) >= _SHORTEST_TERM}


def _has_asked_values(call: ToolCall, asked: Asked) -> bool:
    """Check whether a call has every value that the model gave."""
    given = given_arguments(call)
    if not (wanted := _leaf_texts(asked.request().args)):
        return not given
    texts = _leaf_texts(call.plain_args)
    steps = {step for text in texts if "/" in text for step in text.split("/")}
    return wanted <= texts | steps


def _leaf_texts(data: Plain) -> set[str]:
    """Return each scalar in data as text, with 1.0 the same as 1."""
    leaves = (node for node in walk(data) if not isinstance(node, dict | list | None))
    return {text_of(leaf).removesuffix(".0") for leaf in leaves}


def _with_descriptions(
    toolbox: Toolbox, tools: dict[str, ToolInfo], offered: tuple[OfferedTool, ...]
) -> dict[str, ToolInfo]:
    """Return the tools, with the description from its offer for each that has none."""
    described = dict(tools)
    for offer in offered:
        name = offer.wrapped_as or toolbox.name_for(offer.name, tools) or ""
        if name in described and not described[name].description:
            described[name] = evolve(described[name], description=offer.description)
    return described


def idle_tools(
    toolbox: Toolbox,
    offered: Iterable[OfferedTool],
    listed: Container[str],
    in_settings: Mapping[str, Effect],
) -> dict[str, ToolInfo]:
    """Return the wrapped tools that a model was offered and that are not *listed* already.

    A run knows a tool from its calls. It lists these too, so that a scenario states their effects,
    and the user can correct a guess before some trial calls one.
    """
    found = {}
    for offer in offered:
        if offer.hosted or offer.wrapped_as:
            continue
        name = toolbox.name_for(offer.name)
        if name is None or name in listed or not (known := toolbox.get(name)):
            continue
        info = known.info
        effect = declared_effect(name, info.effect, in_settings)
        description = info.description or offer.description
        # Stated as a read, its calls would no longer be judged by the commands that they give.
        if effect is None and runs_commands(name) and guess_effect(name, description) == "read":
            continue
        found[name] = ToolInfo(effect, description)
    return found
