"""Join the traces of one conversation into that conversation.

A trace tells one thing many times: each request to a model repeats all that came before, and a
call shows in the response that asks for it, in the tool's own span and in every later request. So
the steps are read in the order of time, and each adds only what is new. A call that any one of
them shows is kept.

Not every request is the user's. A guardrail, a second agent or a writer of titles is sent a prompt
of its own in the user's role. Such a request adds its calls, but never a turn.
"""

from collections import Counter
from collections.abc import Hashable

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
from replaykit._runs.logs.steps import Step
from replaykit._runs.logs.traces import Asking, Trace, end_of_history, key_of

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
