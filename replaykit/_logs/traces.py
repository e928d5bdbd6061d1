"""Read the steps of a trace, and find the traces that belong to one conversation.

Of a trace's steps only the agent's own matter: the times that it asked a model, the tools that it
ran, and the outermost step, which may say what the agent was given and what it gave back.

A trace is usually one turn. Traces make one conversation if they name the same session, or if one
starts from where another ended.
"""

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cached_property

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._llm.content import (
    Call,
    Event,
    Instructions,
    LeftOut,
    Reply,
    Result,
    ToolList,
    Usage,
    UserMessage,
    decoded,
    first,
)
from replaykit._logs.conversation import Conversation
from replaykit._logs.formats import is_output_tool
from replaykit._logs.messages import continued_id, read_request, read_response
from replaykit._logs.spans import Step
from replaykit._run.tree import leaves


@frozen
class ModelStep:
    """A step in which a model was asked, with its request and response read into events."""

    step: Step
    request: list[Event]
    response: list[Event]

    @property
    def opening(self) -> list[Event]:
        """The start of the request, which the later requests of the same exchange share."""
        instructions = [event for event in self.request if isinstance(event, Instructions)]
        heard = [event for event in self.request if isinstance(event, UserMessage)]
        return [*instructions[:1], *heard[:1]]

    @property
    def has_tools(self) -> bool:
        """Whether the model was offered a tool, or has used one."""
        events = [*self.request, *self.response, *self.step.work.beside]
        offers = any(isinstance(event, ToolList) and event.tools for event in events)
        return offers or any(isinstance(event, Call | Result) for event in events)


class Trace:
    """The steps of one trace that the agent itself took, read and in order."""

    def __init__(self, steps: list[Step]) -> None:
        steps = sorted(steps, key=lambda step: step.start)
        self._by_id = {step.id: step for step in steps}
        self.start = steps[0].start
        self.session = next((step.session for step in steps if step.session), None)
        self.notes: list[Event] = []
        self._parents = {
            step: self._by_id.get(step.parent or "") for step in steps if step.parent is not None
        }
        self._parents |= self._agents_run_by_tools(steps)
        own = self._outside_tools(steps)
        # Each instrumented library on the way to a model adds a span. The innermost saw the most.
        models = [step for step in own if step.work.kind == "model" and step.work.input]
        around = {outer for step in models for outer in self._ancestors(step)}
        self.model_steps = {step: _read_model_step(step) for step in models if step not in around}
        self.steps = [step for step in own if step in self.model_steps or step.work.kind != "model"]
        self.given: list[Event] = []
        """What the agent was given, if the outermost step that says so can be read."""
        self.gave: list[Event] = []
        if agent := self._agents_step():
            self.notes += agent.work.beside
            # It is the user's own data, which may be anything.
            with suppress(UsageError):
                self.given = read_request(agent.work.input) or []
                self.gave = read_response(agent.work.output) or []

    def _agents_step(self) -> Step | None:
        """Return the outermost step that has an input, and holds all that models and tools did."""
        candidates = {step for step in self.steps if step.work.kind == "other" and step.work.input}
        for step in self.steps:
            if step.work.kind != "other":
                candidates &= set(self._ancestors(step))
        in_order = [step for step in self.steps if step in candidates]
        return min(in_order, key=lambda step: len(list(self._ancestors(step))), default=None)

    def _agents_run_by_tools(self, steps: list[Step]) -> dict[Step, Step]:
        """Return the tool that ran each subagent, where the tracer shows the two side by side.

        Such an agent works only while the tool does, and is prompted with one of its arguments.
        """
        tools = [step for step in steps if step.work.kind == "tool" and step.end]
        first_requests: dict[Step, Step] = {}
        for step in steps:
            agent = self._parents.get(step)
            if step.work.kind == "model" and agent and agent.work.kind == "other":
                first_requests.setdefault(agent, step)
        found = {}
        for agent, request in first_requests.items():
            for tool in tools:
                is_during = tool.start <= agent.start <= agent.end <= tool.end
                if is_during and _is_prompted_by(request, tool):
                    found[agent] = tool
        return found

    def _outside_tools(self, steps: list[Step]) -> list[Step]:
        """Return the steps that are not inside a tool, and note each call that is.

        What a tool does by itself is not the agent's doing, in a recording either.
        """
        own = []
        for step in steps:
            tools = [
                outer.work.tool for outer in self._ancestors(step) if outer.work.kind == "tool"
            ]
            if not tools:
                own.append(step)
            elif step.work.kind == "tool" and step.work.tool not in tools:
                self.notes.append(LeftOut(f"a call to {step.work.tool} that {tools[-1]} made"))
        return own

    def _ancestors(self, step: Step) -> Iterator[Step]:
        """Yield the steps that a step is inside, innermost first."""
        seen = {step}
        while (parent := self._parents.get(step)) and parent not in seen:
            seen.add(step := parent)
            yield step

    @cached_property
    def main(self) -> ModelStep | None:
        """Where the agent's own exchange with its model starts, as against a guardrail's."""
        model_steps = list(self.model_steps.values())
        with_tools = [model_step for model_step in model_steps if model_step.has_tools]
        like_the_last = [
            model_step
            for model_step in model_steps
            if model_step.opening == model_steps[-1].opening
        ]
        return next(iter(with_tools or like_the_last), None)

    def starts_from(self) -> list[Hashable]:
        """Return the marks of an earlier trace that this one would continue."""
        marks: list[Hashable] = [("session", self.session)] if self.session else []
        if self.main:
            if held := continued_id(self.main.step.work.input):
                marks.append(("held", held))
            elif not self.session:
                marks.append(_history_key(self.main.request))
        return marks

    def ends_at(self) -> list[Hashable]:
        """Return the marks by which a later trace may continue this one."""
        marks: list[Hashable] = [("session", self.session)]
        for last in list(self.model_steps.values())[-1:]:
            marks.append(("held", str(first(last.step.work.output, "id"))))
            marks.append(("held", continued_id(last.step.work.input)))
            if story := _history_key([*last.request, *last.response]):
                marks.append(story)
        return marks


def group_traces(traces: list[Trace]) -> list[list[Trace]]:
    """Return the traces of each conversation, in order."""
    found: list[list[Trace]] = []
    open_ends: dict[Hashable, list[Trace]] = {}
    for trace in sorted(traces, key=lambda trace: trace.start):
        continued = [mark for mark in trace.starts_from() if mark in open_ends]
        thread = open_ends.pop(continued[0]) if continued else []
        if not thread:
            found.append(thread)
        thread.append(trace)
        open_ends |= dict.fromkeys(trace.ends_at(), thread)
    return found


def _is_prompted_by(request: Step, tool: Step) -> bool:
    """Check whether the last message in a request to a model holds an argument of a tool's."""
    with suppress(UsageError):
        if message := _last_user_message(read_request(request.work.input) or []):
            texts = [leaf for _, leaf in leaves(tool.work.input) if isinstance(leaf, str)]
            return any(text and text in message.text for text in texts)
    return False


def _read_model_step(step: Step) -> ModelStep:
    request = read_request(step.work.input)
    if request is None:
        raise UsageError("A request to a model is in a form that replaykit does not read.")
    response = read_response(step.work.output)
    if response is None:  # A structured answer, which the tracer has parsed.
        response = [Reply(step.work.output)] if step.work.output else []
    return ModelStep(step, request, response[_start_of_answer(response) :])


def _start_of_answer(response: list[Event]) -> int:
    """Return where the answer starts. Some tracers give the whole conversation as the response."""
    places = [place for place, event in enumerate(response) if isinstance(event, UserMessage)]
    return places[-1] + 1 if places else 0


def _end_of_history(events: list[Event]) -> int:
    """Return where the messages start that the agent has not yet acted on."""
    places = [n for n, event in enumerate(events) if isinstance(event, Reply | Call | Result)]
    return places[-1] + 1 if places else 0


def _history_key(events: list[Event]) -> tuple[Hashable, ...]:
    """Return a key for what the user said and the agent called, up to the agent's last act."""
    acts = [event for event in events if isinstance(event, UserMessage | Reply | Call)]
    acts = acts[: _end_of_history([*acts])]
    return tuple(_event_key(act) for act in acts if not isinstance(act, Reply) or act is acts[-1])


def _event_key(event: UserMessage | Reply | Call | Result) -> Hashable:
    """Return what stays the same when a request repeats an event. A call's id may not."""
    match event:
        case UserMessage(text):
            return "heard", text.strip()
        case Reply(reply):
            return "said", json.dumps(decoded(str(reply).strip()), sort_keys=True)
        case Call(name=name, arguments=arguments):
            return "called", name, json.dumps(arguments, sort_keys=True)
    return "answered", repr(evolve(event, failed=False))


_ADKS_SUM_OF_A_BATCH = "(merged tools)"


def join_traces(thread: list[Trace]) -> Conversation:
    """Return the conversation that these traces make together."""
    joiner = _Joiner()
    for trace in thread:
        joiner.read(trace)
    return joiner.conversation


class _Joiner:
    """Joins the traces of one conversation into that conversation.

    A trace shows one thing many times: each request to a model repeats all that came before, and a
    call shows in the response that asks for it, in the tool's own span and in every later request.
    So the steps are read in the order of time, and each adds only what is new. A call that any one
    of them shows is kept.

    Not every request is the user's. A guardrail, a second agent or a writer of titles is sent a
    prompt of its own in the user's role. Such a request, an *aside*, adds its calls but never a
    turn.
    """

    def __init__(self) -> None:
        self.conversation = Conversation()
        self._added: Counter[Hashable] = Counter()
        """How often each event has been added so far."""
        self._in_view: Counter[Hashable] = Counter()
        """How often the next request would repeat each, as it may not hold the earlier turns."""
        self._has_replied = False

    def read(self, trace: Trace) -> None:
        """Add what is new in the next trace."""
        main = trace.main
        message = _last_user_message(trace.given)
        self._add_opening(main.request if main else trace.given, message)
        has_begun = False
        for step in trace.steps:
            model_step = trace.model_steps.get(step)
            if model_step is None:
                self._add_tool_step(step)
            elif model_step is main:
                has_begun = True
                self._add_settings(model_step.response)
                self._add_response(model_step, is_aside=False)
            elif has_begun:
                self._add_later_request(model_step, is_one_turn=message is not None)
        self._add_ending(trace.gave)
        for note in trace.notes:
            self.conversation.add(note)

    def _add_opening(self, request: list[Event], message: UserMessage | None) -> None:
        """Add the history in a trace's first request, and the user's message that ends it."""
        if not self.conversation.turns:
            for note in request:
                if isinstance(note, LeftOut):
                    self.conversation.add(note)
        start = _end_of_history(request)
        self._add_settings(request)
        self._add_new(request[:start], self._added)
        heard = [event for event in request[start:] if isinstance(event, UserMessage)]
        self._added.update(map(_event_key, heard))
        if message and _is_wrapped_in(message, heard, is_first=not self.conversation.turns):
            if message not in heard:
                self._added[_event_key(message)] += 1
            heard = [message]
        for event in heard:
            self.conversation.add(event)
            self._has_replied = False
        self._in_view = _keys(request)

    def _add_later_request(self, model_step: ModelStep, is_one_turn: bool) -> None:
        """Add what is new in a request after a trace's first, and its response.

        Only a request that repeats the agent's answer can bring the user's next message.
        """
        acts = [event for event in model_step.request if isinstance(event, Reply | Call)]
        heard: list[Event] = [
            event for event in model_step.request if isinstance(event, UserMessage)
        ]
        goes_on = not heard or any(_event_key(act) in self._in_view for act in acts)
        is_aside = not goes_on and self._has_replied and not model_step.has_tools
        if (is_one_turn or not goes_on) and _keys(heard) - self._in_view:
            self._in_view |= _keys(heard)
            what = "a prompt in the user's role that seems to be the agent's own"
            self.conversation.add(LeftOut(f"{what}, with its answer" if is_aside else what))
        if not is_aside:
            self._add_new(model_step.request, self._in_view)
        self._add_response(model_step, is_aside)

    def _add_response(self, model_step: ModelStep, is_aside: bool) -> None:
        """Add a model's response, its tools and its tokens. An aside's text is no reply."""
        beside = model_step.step.work.beside
        if any(isinstance(event, Usage) for event in model_step.response):
            beside = [event for event in beside if not isinstance(event, Usage)]
        offers = [event for event in model_step.request if isinstance(event, ToolList)]
        for event in [*offers, *model_step.response, *beside]:
            if not isinstance(event, Instructions) and not (is_aside and isinstance(event, Reply)):
                self._add(event)

    def _add_tool_step(self, step: Step) -> None:
        """Add a tool's own span. Its result stands until a request shows what the model got."""
        work = step.work
        waiting = [call for call in self.conversation.waiting if not call.finished]
        named = [call for call in waiting if call.name == work.tool]
        if work.kind != "tool" and not named:
            return
        if work.is_reply:
            for call in named:
                self.conversation.remove(call)
            self._add(Reply(_tool_output(work.output)))
            return
        if is_output_tool(work.tool) or work.tool == _ADKS_SUM_OF_A_BATCH:
            return
        seen = Call(work.call_id, work.tool, work.input or {})
        same_id = [call for call in waiting if call.id and call.id == work.call_id]
        same_arguments = [call for call in named if call.arguments == seen.arguments]
        if candidates := same_id or same_arguments or named:
            call = candidates[0]
        else:
            self._add(seen)
            call = self.conversation.waiting[-1]
        call.finished, call.failed = True, step.error is not None
        call.result = step.error or _tool_output(work.output)
        call.known = call.failed or work.output is not None

    def _add_ending(self, gave: list[Event]) -> None:
        """Add what the agent gave back, which is the reply unless it only wraps the model's."""
        self._add_new([event for event in gave if isinstance(event, Call | Result)], self._added)
        acts = [event for event in gave if isinstance(event, UserMessage | Reply | Call)]
        if acts and isinstance(acts[-1], Reply) and self.conversation.turns:
            reply = self.conversation.turns[-1].reply
            if not (self._has_replied and str(reply) in str(acts[-1].reply)):
                self._add(acts[-1])

    def _add_settings(self, events: list[Event]) -> None:
        """Add a request's tools and, in the first turn only, its instructions."""
        is_first = not any(turn.is_answered for turn in self.conversation.turns)
        for event in events:
            if isinstance(event, ToolList) or (is_first and isinstance(event, Instructions)):
                self.conversation.add(event)

    def _add_new(self, events: list[Event], known: Counter[Hashable]) -> None:
        """Add those of these events that stand here more often than they are *known*."""
        ids = [call.id for call in self.conversation.calls if call.id]
        has_calls = any(isinstance(event, Call) for event in events)
        seen: Counter[Hashable] = Counter()
        for event in events:
            if not isinstance(event, UserMessage | Reply | Call | Result):
                continue
            seen[key := _event_key(event)] += 1
            is_new = seen[key] > known[key]
            if is_new and isinstance(event, Call):
                is_new = event.id not in ids
            elif is_new and isinstance(event, Result) and (has_calls or event.id in ids):
                # If its call has a result already, the agent has only shortened that since.
                is_new = self.conversation.call_for(event) is not None
            if is_new:
                self._add(event)

    def _add(self, event: Event) -> None:
        """Add an event to the conversation, and count it."""
        self.conversation.add(event)
        if isinstance(event, UserMessage | Reply | Call | Result):
            self._added[_event_key(event)] += 1
            self._in_view[_event_key(event)] += 1
            self._has_replied = isinstance(event, Reply)


def _keys(events: list[Event]) -> Counter[Hashable]:
    """Count the messages, calls and results among some events, by their keys."""
    acts = (event for event in events if isinstance(event, UserMessage | Reply | Call | Result))
    return Counter(map(_event_key, acts))


def _last_user_message(events: list[Event]) -> UserMessage | None:
    return next((event for event in reversed(events) if isinstance(event, UserMessage)), None)


def _is_wrapped_in(message: UserMessage, heard: list[UserMessage], is_first: bool) -> bool:
    """Check whether the model got the user's *message* inside a template, or not as a message."""
    if not heard:
        return is_first
    has_files = any(each.files for each in heard)
    return not has_files and any(message.text.strip() in each.text for each in heard)


def _tool_output(output: object) -> object:
    """Return a tool's result without the JSON encoding or the LangChain message around it."""
    value = decoded(output)
    message = first(value, "kwargs", "data") or value
    if first(message, "tool_call_id") and "content" in message:
        return message["content"]
    return value if isinstance(value, str) else output
