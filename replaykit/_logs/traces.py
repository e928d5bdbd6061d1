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
from replaykit._logs.conversation import (
    Answered,
    Called,
    Conversation,
    Counted,
    Event,
    Heard,
    Instructed,
    LeftOut,
    Offered,
    Said,
    Step,
    decoded,
    first,
)
from replaykit._logs.messages import held_by_provider, is_output_tool, read_request, read_response


@frozen
class Asking:
    """A model's step, read."""

    step: Step
    request: list[Event]
    response: list[Event]

    @property
    def opening(self) -> list[Event]:
        """The start of the request, which the later requests of the same exchange share."""
        instructions = [event for event in self.request if isinstance(event, Instructed)]
        heard = [event for event in self.request if isinstance(event, Heard)]
        return [*instructions[:1], *heard[:1]]

    @property
    def has_tools(self) -> bool:
        """Whether the model was offered a tool, or has used one."""
        events = [*self.request, *self.response, *self.step.work.beside]
        offers = any(isinstance(event, Offered) and event.tools for event in events)
        return offers or any(isinstance(event, Called | Answered) for event in events)


class Trace:
    """The steps of one trace that the agent itself took, read and in order."""

    def __init__(self, steps: list[Step]) -> None:
        steps = sorted(steps, key=lambda step: step.start)
        self._by_id = {step.id: step for step in steps}
        self.start = steps[0].start
        self.session = next((step.session for step in steps if step.session), None)
        self.notes: list[Event] = []
        own = self._outside_tools(steps)
        # Each instrumented library on the way to a model adds a span. The innermost saw the most.
        models = [step for step in own if step.work.kind == "model" and step.work.input]
        around = {outer for step in models for outer in self._around(step)}
        self.askings = {step: _read(step) for step in models if step not in around}
        self.steps = [step for step in own if step in self.askings or step.work.kind != "model"]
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
        """The outermost step that has an input, and holds all that the models and tools did."""
        candidates = {step for step in self.steps if step.work.kind == "other" and step.work.input}
        for step in self.steps:
            if step.work.kind != "other":
                candidates &= set(self._around(step))
        in_order = [step for step in self.steps if step in candidates]
        return min(in_order, key=lambda step: len(list(self._around(step))), default=None)

    def _outside_tools(self, steps: list[Step]) -> list[Step]:
        """What a tool does by itself is not the agent's doing, in a recording either."""
        own = []
        for step in steps:
            tools = [outer.work.tool for outer in self._around(step) if outer.work.kind == "tool"]
            if not tools:
                own.append(step)
            elif step.work.kind == "tool" and step.work.tool not in tools:
                self.notes.append(LeftOut(f"a call to {step.work.tool} that {tools[-1]} made"))
        return own

    def _around(self, step: Step) -> Iterator[Step]:
        seen = {step}
        while step.parent in self._by_id and (step := self._by_id[step.parent]) not in seen:
            seen.add(step)
            yield step

    @cached_property
    def main(self) -> Asking | None:
        """Where the agent's own exchange with its model starts, as against a guardrail's."""
        askings = list(self.askings.values())
        with_tools = [asking for asking in askings if asking.has_tools]
        like_the_last = [asking for asking in askings if asking.opening == askings[-1].opening]
        return next(iter(with_tools or like_the_last), None)

    def starts_from(self) -> list[Hashable]:
        """The marks of a trace that this one would continue."""
        marks: list[Hashable] = [("session", self.session)] if self.session else []
        if self.main:
            if held := held_by_provider(self.main.step.work.input):
                marks.append(("held", held))
            elif not self.session:
                marks.append(_story(self.main.request))
        return marks

    def ends_at(self) -> list[Hashable]:
        """The marks by which a later trace may continue this one."""
        marks: list[Hashable] = [("session", self.session)]
        for last in list(self.askings.values())[-1:]:
            marks.append(("held", str(first(last.step.work.output, "id"))))
            marks.append(("held", held_by_provider(last.step.work.input)))
            if story := _story([*last.request, *last.response]):
                marks.append(story)
        return marks


def threads(traces: list[Trace]) -> list[list[Trace]]:
    """The traces of each conversation, in order."""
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


def _read(step: Step) -> Asking:
    request = read_request(step.work.input)
    if request is None:
        raise UsageError("A request to a model is in a form that we do not read.")
    response = read_response(step.work.output)
    if response is None:  # A structured answer, which the tracer has parsed.
        response = [Said(step.work.output)] if step.work.output else []
    return Asking(step, request, response[_start_of_answer(response) :])


def _start_of_answer(response: list[Event]) -> int:
    """Some tracers give the whole conversation as the response."""
    places = [place for place, event in enumerate(response) if isinstance(event, Heard)]
    return places[-1] + 1 if places else 0


def end_of_history(events: list[Event]) -> int:
    """Where the messages start that the agent has not yet acted on."""
    places = [n for n, event in enumerate(events) if isinstance(event, Said | Called | Answered)]
    return places[-1] + 1 if places else 0


def _story(events: list[Event]) -> tuple[Hashable, ...]:
    """What the user said and the agent called, up to the agent's last word or call."""
    acts = [event for event in events if isinstance(event, Heard | Said | Called)]
    acts = acts[: end_of_history([*acts])]
    return tuple(key_of(act) for act in acts if not isinstance(act, Said) or act is acts[-1])


def key_of(event: Heard | Said | Called | Answered) -> Hashable:
    """What stays the same when a request repeats an event. A call's id may not."""
    match event:
        case Heard(text):
            return "heard", text.strip()
        case Said(reply):
            return "said", json.dumps(decoded(str(reply).strip()), sort_keys=True)
        case Called(name=name, arguments=arguments):
            return "called", name, json.dumps(arguments, sort_keys=True)
    return "answered", repr(evolve(event, failed=False))


# Join the traces of one conversation into that conversation.
#
# A trace tells one thing many times: each request to a model repeats all that came before, and a
# call shows in the response that asks for it, in the tool's own span and in every later request. So
# the steps are read in the order of time, and each adds only what is new. A call that any one of
# them shows is kept.
#
# Not every request is the user's. A guardrail, a second agent or a writer of titles is sent a
# prompt
# of its own in the user's role. Such a request adds its calls, but never a turn.

_ADKS_SUM_OF_A_BATCH = "(merged tools)"


def joined(thread: list[Trace]) -> Conversation:
    """The conversation that these traces tell."""
    joiner = _Joiner()
    for trace in thread:
        joiner.read(trace)
    return joiner.conversation


class _Joiner:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self._told: Counter[Hashable] = Counter()
        """How often each event has been told so far."""
        self._in_view: Counter[Hashable] = Counter()
        """How often the next request would repeat each, as it may not hold the earlier turns."""
        self._has_replied = False

    def read(self, trace: Trace) -> None:
        main = trace.main
        message = _last_heard(trace.given)
        self._open(main.request if main else trace.given, message)
        has_begun = False
        for step in trace.steps:
            asking = trace.askings.get(step)
            if asking is None:
                self._tool(step)
            elif asking is main:
                has_begun = True
                self._settings(asking.response)
                self._response(asking, is_aside=False)
            elif has_begun:
                self._later_request(asking, is_one_turn=message is not None)
        self._close(trace.gave)
        for note in trace.notes:
            self.conversation.add(note)

    def _open(self, request: list[Event], message: Heard | None) -> None:
        """Tell the history in a trace's first request, and the message that ends it."""
        if not self.conversation.turns:
            for note in request:
                if isinstance(note, LeftOut):
                    self.conversation.add(note)
        start = end_of_history(request)
        self._settings(request)
        self._repeat(request[:start], self._told)
        heard = [event for event in request[start:] if isinstance(event, Heard)]
        self._told.update(map(key_of, heard))
        if message and _stands_for(message, heard, is_first=not self.conversation.turns):
            if message not in heard:
                self._told[key_of(message)] += 1
            heard = [message]
        for event in heard:
            self.conversation.add(event)
            self._has_replied = False
        self._in_view = _keys(request)

    def _later_request(self, asking: Asking, is_one_turn: bool) -> None:
        """Only a request that repeats the agent's answer can bring the user's next message."""
        acts = [event for event in asking.request if isinstance(event, Said | Called)]
        heard: list[Event] = [event for event in asking.request if isinstance(event, Heard)]
        goes_on = not heard or any(key_of(act) in self._in_view for act in acts)
        is_aside = not goes_on and self._has_replied and not asking.has_tools
        if (is_one_turn or not goes_on) and _keys(heard) - self._in_view:
            self._in_view |= _keys(heard)
            what = "a prompt in the user's role that seems to be the agent's own"
            self.conversation.add(LeftOut(f"{what}, with its answer" if is_aside else what))
        if not is_aside:
            self._repeat(asking.request, self._in_view)
        self._response(asking, is_aside)

    def _response(self, asking: Asking, is_aside: bool) -> None:
        beside = asking.step.work.beside
        if any(isinstance(event, Counted) for event in asking.response):
            beside = [event for event in beside if not isinstance(event, Counted)]
        offers = [event for event in asking.request if isinstance(event, Offered)]
        for event in [*offers, *asking.response, *beside]:
            if not isinstance(event, Instructed) and not (is_aside and isinstance(event, Said)):
                self._tell(event)

    def _tool(self, step: Step) -> None:
        """A tool's own span gives a result, until a request shows what the model was given."""
        work = step.work
        waiting = [call for call in self.conversation.waiting if not call.finished]
        named = [call for call in waiting if call.name == work.tool]
        if work.kind != "tool" and not named:
            return
        if is_output_tool(work.tool) or work.tool == _ADKS_SUM_OF_A_BATCH:
            return
        seen = Called(work.call_id, work.tool, work.input or {})
        same_id = [call for call in waiting if call.id and call.id == work.call_id]
        same_arguments = [call for call in named if call.arguments == seen.arguments]
        if candidates := same_id or same_arguments or named:
            call = candidates[0]
        else:
            self._tell(seen)
            call = self.conversation.waiting[-1]
        call.finished, call.failed = True, step.error is not None
        call.result = step.error or _returned(work.output)
        call.known = call.failed or work.output is not None

    def _close(self, gave: list[Event]) -> None:
        """What the agent gave back has the last word, unless it only wraps the model's."""
        self._repeat([event for event in gave if isinstance(event, Called | Answered)], self._told)
        acts = [event for event in gave if isinstance(event, Heard | Said | Called)]
        if acts and isinstance(acts[-1], Said) and self.conversation.turns:
            reply = self.conversation.turns[-1].reply
            if not (self._has_replied and str(reply) in str(acts[-1].reply)):
                self._tell(acts[-1])

    def _settings(self, events: list[Event]) -> None:
        """A prompt that differs in later turns, as by the time of day, is not worth a word."""
        is_first = not any(turn.is_answered for turn in self.conversation.turns)
        for event in events:
            if isinstance(event, Offered) or (is_first and isinstance(event, Instructed)):
                self.conversation.add(event)

    def _repeat(self, events: list[Event], known: Counter[Hashable]) -> None:
        """Tell those of these events that stand here more often than they are *known*."""
        ids = [call.id for call in self.conversation.calls if call.id]
        has_calls = any(isinstance(event, Called) for event in events)
        seen: Counter[Hashable] = Counter()
        for event in events:
            if not isinstance(event, Heard | Said | Called | Answered):
                continue
            seen[key := key_of(event)] += 1
            is_new = seen[key] > known[key]
            if is_new and isinstance(event, Called):
                is_new = event.id not in ids
            elif is_new and isinstance(event, Answered) and (has_calls or event.id in ids):
                # If its call has a result already, the agent has only shortened that since.
                is_new = self.conversation.call_for(event) is not None
            if is_new:
                self._tell(event)

    def _tell(self, event: Event) -> None:
        self.conversation.add(event)
        if isinstance(event, Heard | Said | Called | Answered):
            self._told[key_of(event)] += 1
            self._in_view[key_of(event)] += 1
            self._has_replied = isinstance(event, Said)


def _keys(events: list[Event]) -> Counter[Hashable]:
    acts = (event for event in events if isinstance(event, Heard | Said | Called | Answered))
    return Counter(map(key_of, acts))


def _last_heard(events: list[Event]) -> Heard | None:
    return next((event for event in reversed(events) if isinstance(event, Heard)), None)


def _stands_for(message: Heard, heard: list[Heard], is_first: bool) -> bool:
    """Whether the model was sent the user's *message* inside a template, or not as a message."""
    if not heard:
        return is_first
    has_files = any(each.files for each in heard)
    return not has_files and any(message.text.strip() in each.text for each in heard)


def _returned(output: object) -> object:
    """A tracer may have encoded a text as JSON, and LangChain's tools give a whole message."""
    value = decoded(output)
    message = first(value, "kwargs", "data") or value
    if first(message, "tool_call_id") and "content" in message:
        return message["content"]
    return value if isinstance(value, str) else output
