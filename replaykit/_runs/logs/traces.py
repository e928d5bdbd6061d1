"""Put the steps of traces together into conversations.

A trace tells one thing many times: each request to a model repeats all that came before, and a
call shows in the response that asks for it, in the tool's own span and in every later request. So
the steps are read in the order of time, and each adds only what is new. A call that any one of
them shows is kept.

A trace is usually one turn. Traces make one conversation if they name the same session, or if one
starts from where another ended.
"""

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._runs.logs.conversation import Conversation
from replaykit._runs.logs.events import (
    Answered,
    Called,
    Counted,
    Event,
    Heard,
    Instructed,
    LeftOut,
    Offered,
    Said,
)
from replaykit._runs.logs.fields import decoded, first
from replaykit._runs.logs.formats.pydantic_ai import is_output_tool
from replaykit._runs.logs.requests import held_by_provider, read_request, read_response
from replaykit._runs.logs.steps import Step


@frozen
class _Asking:
    """A model's step, read."""

    step: Step
    request: list[Event]
    response: list[Event]

    @property
    def has_tools(self) -> bool:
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
        self.askings = {step: _asking(step) for step in models if step not in around}
        self.steps = [step for step in own if step in self.askings or step.work.kind != "model"]
        self.given: list[Event] = []
        """What the agent was given, if the outermost step that says so can be read."""
        self.gave: list[Event] = []
        others = [step for step in own if step.work.kind == "other" and step.work.input]
        for step in sorted(others, key=lambda step: len(list(self._around(step))))[:1]:
            self.notes += step.work.beside
            # It is the user's own data, which may be anything.
            with suppress(UsageError):
                self.given = read_request(step.work.input) or []
                self.gave = read_response(step.work.output) or []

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

    @property
    def main(self) -> _Asking | None:
        """Where the agent's own exchange with its model starts, as against a guardrail's."""
        askings = list(self.askings.values())
        with_tools = [asking for asking in askings if asking.has_tools]
        return next(iter(with_tools or askings[-1:]), None)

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


def joined(thread: list[Trace]) -> Conversation:
    """The conversation that these traces tell."""
    teller = _Teller()
    for trace in thread:
        teller.read(trace)
    return teller.conversation


class _Teller:
    """Tells a conversation each event once."""

    def __init__(self) -> None:
        self.conversation = Conversation()
        self._told: Counter[Hashable] = Counter()
        self._has_replied = False

    def read(self, trace: Trace) -> None:
        main = trace.main
        self._open(main.request if main else trace.given, trace.given)
        has_begun = False
        for step in trace.steps:
            asking = trace.askings.get(step)
            has_begun = has_begun or asking is main
            if asking is None:
                self._tool(step)
            elif has_begun:
                self._model(asking, is_main=asking is main)
        self._repeat([event for event in trace.gave if not isinstance(event, Heard | Said)])
        last = [event for event in trace.gave if isinstance(event, Said | Called | Heard)][-1:]
        for event in [*(each for each in last if isinstance(each, Said)), *trace.notes]:
            self.conversation.add(event)

    def _open(self, request: list[Event], given: list[Event]) -> None:
        """Tell the history in a trace's first request, and the message that ends it."""
        start = _end_of_history(request)
        history, new = request[:start], request[start:]
        is_first = not self.conversation.turns
        self._settings(request)
        self._repeat(history)
        heard = [event for event in new if isinstance(event, Heard)]
        self._told.update(map(_key, heard))
        # The agent may have put the user's words into a template.
        for own in [event for event in given if isinstance(event, Heard)][-1:]:
            if not self.conversation.turns or heard:
                is_inside = any(own.text.strip() in each.text for each in heard)
                if not heard or (is_inside and not any(each.files for each in heard)):
                    heard = [own]
        for event in heard:
            self.conversation.add(event)
            self._has_replied = False
        if is_first:
            for note in request:
                if isinstance(note, LeftOut):
                    self.conversation.left_out.setdefault(note.what, [])

    def _model(self, asking: _Asking, is_main: bool) -> None:
        """A model that was asked something else, such as for a title, adds only its calls."""
        goes_on = is_main or not any(isinstance(event, Heard) for event in asking.request)
        for event in asking.request:
            if isinstance(event, Said | Called) and _key(event) in self._told:
                goes_on = True
        if goes_on and not is_main:
            self._repeat(asking.request)
        elif not is_main:
            self._repeat([each for each in asking.request if isinstance(each, Called | Answered)])
        if is_main:
            self._settings(asking.response)
        is_aside = not goes_on and self._has_replied and not asking.has_tools
        if is_aside:
            self.conversation.add(LeftOut("what a model said outside the conversation"))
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
        if is_output_tool(work.tool) or work.tool == "(merged tools)":  # ADK's sum of a batch.
            return
        seen = Called(work.call_id, work.tool, work.input or {})
        same_id = [call for call in waiting if call.id and call.id == work.call_id]
        same_arguments = [call for call in named if call.arguments == seen.arguments]
        if not (same_id or named):
            self._tell(seen)
        call = (same_id or same_arguments or named or self.conversation.waiting[-1:])[0]
        call.finished, call.failed = True, step.error is not None
        call.result = step.error or _returned(work.output)
        call.known = call.failed or work.output is not None

    def _settings(self, events: list[Event]) -> None:
        """A prompt that differs in later turns, as by the time of day, is not worth a word."""
        is_first = not any(turn.is_answered for turn in self.conversation.turns)
        for event in events:
            if isinstance(event, Offered) or (is_first and isinstance(event, Instructed)):
                self.conversation.add(event)

    def _repeat(self, events: list[Event]) -> None:
        """Tell those of these events that have not been told as often as they stand here."""
        known_ids = [call.id for call in self.conversation.calls if call.id]
        seen: Counter[Hashable] = Counter()
        for event in events:
            if not isinstance(event, Heard | Said | Called | Answered):
                continue
            seen[key := _key(event)] += 1
            if seen[key] <= self._told[key]:
                continue
            if isinstance(event, Called) and event.id in known_ids:
                continue
            is_late = isinstance(event, Answered) and not self.conversation.call_for(event)
            if is_late and any(isinstance(each, Called) for each in events):
                continue  # An earlier result, which the agent has since shortened.
            self._tell(event)

    def _tell(self, event: Event) -> None:
        self.conversation.add(event)
        if isinstance(event, Heard | Said | Called | Answered):
            self._told[_key(event)] += 1
            self._has_replied = isinstance(event, Said)


def _asking(step: Step) -> _Asking:
    request = read_request(step.work.input)
    if request is None:
        raise UsageError("A request to a model is in a form that we do not read.")
    response = read_response(step.work.output)
    if response is None:  # A structured answer, which the tracer has parsed.
        response = [Said(step.work.output)] if step.work.output else []
    return _Asking(step, request, response[_start_of_answer(response) :])


def _start_of_answer(response: list[Event]) -> int:
    """Some tracers give the whole conversation as the response."""
    places = [place for place, event in enumerate(response) if isinstance(event, Heard)]
    return places[-1] + 1 if places else 0


def _end_of_history(events: list[Event]) -> int:
    """Where the messages start that the agent has not yet acted on."""
    places = [n for n, event in enumerate(events) if isinstance(event, Said | Called | Answered)]
    return places[-1] + 1 if places else 0


def _story(events: list[Event]) -> tuple[Hashable, ...]:
    """What the user said and the agent called, up to the agent's last word or call."""
    acts = [event for event in events if isinstance(event, Heard | Said | Called)]
    acts = acts[: _end_of_history([*acts])]
    return tuple(_key(act) for act in acts if not isinstance(act, Said) or act is acts[-1])


def _key(event: Heard | Said | Called | Answered) -> Hashable:
    """What stays the same when a request repeats an event. A call's id may not."""
    match event:
        case Heard(text):
            return "heard", text.strip()
        case Said(reply):
            return "said", json.dumps(decoded(str(reply).strip()), sort_keys=True)
        case Called(name=name, arguments=arguments):
            return "called", name, json.dumps(arguments, sort_keys=True)
    return "answered", repr(evolve(event, failed=False))


def _returned(output: object) -> object:
    """LangChain's tools give a whole message."""
    message = decoded(output)
    message = first(message, "kwargs", "data") or message
    return message["content"] if first(message, "tool_call_id") and "content" in message else output
