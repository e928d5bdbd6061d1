"""Read the steps of a trace, and find the traces that belong to one conversation.

Of a trace's steps only the agent's own matter: the times that it asked a model, the tools that it
ran, and the outermost step, which may say what the agent was given and what it gave back.

A trace is usually one turn. Traces make one conversation if they name the same session, or if one
starts from where another ended.
"""

import json
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cached_property

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._runs.logs.events import (
    Answered,
    Called,
    Event,
    Heard,
    Instructed,
    LeftOut,
    Offered,
    Said,
)
from replaykit._runs.logs.fields import decoded, first
from replaykit._runs.logs.requests import held_by_provider, read_request, read_response
from replaykit._runs.logs.steps import Step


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
