"""Tell when a trial says nothing about the agent, so that it is an error and not a failure.

There are four such cases, and a function or class for each:

- An *outage*: the model's provider let the agent down.
- A *gap*: a read got no true answer, because none was recorded and the tool could not execute, or
  because its back end was out of reach.
- The adaptive user may have misled the agent, in a way that no rule could see beforehand.
- The golden was stored by rules that have changed, so that the same agent could not pass it today.

A wrong write stays wrong after a gap. But if the agent only left something undone or unsaid, we
cannot tell whether it would have with the answer.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from attrs import evolve

from replaykit._llm.api import is_providers_fault
from replaykit._llm.request_log import RequestLog
from replaykit._replay.adaptive_user import is_omission, is_word_for_word
from replaykit._replay.modes import Source
from replaykit._replay.recorded import was_unanswered
from replaykit._replay.sources import Answered
from replaykit._run import clock
from replaykit._run.model import Run, ToolCall, Turn, all_calls
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.secrets import is_number
from replaykit._run.stand_ins import is_stand_in
from replaykit._run.traffic import ABANDONED
from replaykit._run.tree import Tree, Typed, leaves, nodes, plain, text_of
from replaykit._suite.scenario import Scenario
from replaykit._text.cues import has_a_yes, says_no, says_yes, waits_for_answer
from replaykit._text.facts import Text, listed, show
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import START, Fault, Position, Status, Verdict

Requests = Sequence[Sequence[RequestLog]]
"""A trial's requests to models, by turn."""

_OUT_OF_REACH = re.compile(r"Connect|Timeout|Network|OperationalError|URLError|gaierror")
_OWN_DOING = ("forbidden call", "extra call", "wrong order", "refused call", "over budget")
# How the SDKs say, before they send anything, that they have no key.
_NO_KEY = re.compile(
    r"Could not resolve (authentication|AWS credentials)|Unable to locate credentials"
    r"|api_key client option must be set|Missing credentials|Missing key inputs"
    r"|No API key was provided|Set the `\w+_API_KEY` environment variable"
)


# Gaps


class Gaps:
    """The answers that a safe trial could not give, and the faults that they may explain."""

    def __init__(self, scenario: Scenario, run: Run, answered: Sequence[Answered]) -> None:
        self._scenario = scenario
        self._run = run
        self._answered = answered
        calls = run.tool_calls
        real = real_reads(answered, run)
        self.reads = {i: call for i, call in enumerate(calls) if was_unanswered(call)}
        """Each read with no true answer, by its index or by that of the real read that made it."""
        self.reads |= {index: calls[index] for index in real if was_out_of_reach(calls[index])}
        for call in all_calls(run):
            if call.within is not None and call.within in real and was_unanswered(call):
                self.reads[call.within] = call

    def run_without_them(self) -> Run:
        """Return the run to check, in which those reads did not fail."""
        gaps = [self._run.tool_calls[index] for index in self.reads]
        turns = []
        for turn in self._run.turns:
            calls = [evolve(c, raised=None) if c in gaps else c for c in turn.tool_calls]
            turns.append(evolve(turn, tool_calls=tuple(calls)))
        return evolve(self._run, turns=tuple(turns)) if gaps else self._run

    def descriptions(self) -> list[str]:
        """Describe each gap once, the earliest first."""
        found = []
        for _, call in sorted(self.reads.items()):
            why = "has no recorded answer"
            if not was_unanswered(call):
                why = f"could not reach its back end: {call.error}"
            found.append(f"{call.name} with {show(call.plain_args)} {why}")
        return list(dict.fromkeys(found))

    def error(self, verdict: Verdict) -> Fault | None:
        """Return the error that replaces a failure, if gaps could explain all of its faults."""
        cause = verdict.cause
        if not cause or verdict.status != "fail" or not all(map(self._explains, verdict.faults)):
            return None
        if tools := self.made_up_before(cause):
            tool = tools[0]
            headline = (
                f"{listed(tools)} has no recorded result, so the replay returned a made-up value"
            )
        elif self.reads:
            tool, headline = self.reads[min(self.reads)].name, self.descriptions()[0]
        else:
            return None
        headline += f"\n  That may be why the trial did not pass: {cause.headline}"
        return Fault(headline, position=START, status="error", tool=tool, kind="no answer")

    def made_up_before(self, fault: Fault) -> list[str]:
        """Name the writes that got a bland value before the agent raised, if that is the fault."""
        made_up = [each for each in self._answered if each.source is Source.MADE_UP]
        tools = {each.tool for each in made_up if Position.call(each.index) < fault.position}
        return sorted(tools) if fault.kind == "raised" else []

    def _explains(self, fault: Fault) -> bool:
        if self.made_up_before(fault):
            return True
        if not self.reads:
            return False
        if fault.kind == "wrong argument" and fault.position.is_call:
            return is_omission(fault, self._scenario, self._run)
        return fault.kind not in _OWN_DOING and fault.position >= Position.call(min(self.reads))


def real_reads(answered: Sequence[Answered], run: Run) -> list[int]:
    """Return the indexes of the reads whose answer is the real tool's, now or when learned."""
    sources = Source.REAL, Source.LEARNED
    reads = [each for each in answered if each.source in sources and each.is_safe]
    return [each.index for each in reads if not each.is_inner and each.index < len(run.tool_calls)]


def was_out_of_reach(call: ToolCall) -> bool:
    return call.raised is not None and bool(_OUT_OF_REACH.search(call.raised.class_name))


# Outages


def outage(
    run: Run, requests: Requests, golden: Run, status: Status, is_stopped: bool
) -> Fault | None:
    """Return the error that replaces a trial's *status*, if its provider let it down.

    An agent may raise then, or apologise, or return nothing, so this looks at the requests and not
    at the agent. An outage does not count if a later request in the same turn got through. Nor does
    it spoil a pass whose reply a model wrote, where only something on the side failed.
    """
    if status == "error":
        return None
    # Some servers never say why they stopped, and then a whole stream looks like a cut one.
    sees_cuts = all(call.stop_reason or call.error for call in golden.model_calls)
    for number, (turn, logs) in enumerate(zip(run.turns, requests, strict=False), 1):
        sent = [log for log in logs if not (log.served or log.is_refused)]
        what = _missing_key(turn)
        if status == "fail" or not _is_models_reply(turn):
            what = what or _lasting_fault(sent, sees_cuts)
        if status == "fail" and not is_stopped:
            what = what or _given_up_on(sent)
        if what:
            return Fault(f"turn {number}: {what}", position=START, status="error")
    return None


def longest_silence(requests: Requests) -> float:
    """Return the longest time that a pending request has heard nothing from its provider."""
    waiting = [log for logs in requests for log in logs if log.is_waiting and not log.served]
    return max((clock.now() - log.last_heard for log in waiting), default=0.0)


def _missing_key(turn: Turn) -> str | None:
    match = _NO_KEY.search(turn.error or "")
    return (
        (
            f"the model's client has no key ({match[0]}). Set the provider's API key, or replay in "
            "offline mode"
        )
        if match
        else None
    )


def _lasting_fault(sent: Sequence[RequestLog], sees_cuts: bool) -> str | None:
    """Describe the provider's last fault after which no request of that kind got through."""
    got_through = set()
    for log in reversed(sent):
        kind = log.in_tool, log.request.generates or log.request.endpoint
        fault = _providers_fault(log, sees_cuts)
        if fault and kind not in got_through:
            return fault
        if log.status and not fault:
            got_through.add(kind)
    return None


def _providers_fault(log: RequestLog, sees_cuts: bool) -> str | None:
    if is_providers_fault(log.status, log.reading.error):
        verb = "broke off its response:" if log.reading.has_begun else "answered"
        return f"the provider {verb} {log.error}"
    if log.reading.error or log.failure == ABANDONED:
        return None
    if log.failure:
        return f"the connection to the provider failed with {log.failure}"
    if log.is_incomplete and (sees_cuts or not log.is_stream):
        return "the provider's response was cut short, or was not a model's answer"
    return None


def _given_up_on(sent: Sequence[RequestLog]) -> str | None:
    """Say so if the agent's own timeout ended the last request that it was waiting for.

    If another answer came meanwhile, the request was called off on purpose: a guardrail tripped, or
    two models raced.
    """
    last = max(sent, key=lambda log: log.last_heard, default=None)
    if last is None or last.reading.has_begun:
        return None
    if last.failure == ABANDONED or not last.status:
        return "the provider had not answered when the agent stopped waiting"
    return None


def _is_models_reply(turn: Turn) -> bool:
    reply = text_of(plain(turn.reply))
    for call in turn.model_calls:
        is_answer = call.stop_reason and not (call.error or call.tool_requests or call.in_tool)
        if is_answer and call.text.strip() and call.text.strip() in reply:
            return True
    return False


# Outdated goldens


def outdated_golden(scenario: Scenario, run: Run, verdict: Verdict) -> Fault | None:
    """Return the error for a failed trial whose golden was stored by rules that have changed.

    The same agent could not pass such a golden today, so the failure says nothing about it.
    """
    if scenario.golden is None or verdict.status != "fail":
        return None
    golden = scenario.in_own_terms(scenario.golden)
    why = next(_stored_otherwise(golden, run), None)
    if scenario.secrets.places and not evaluate(golden, scenario.pure_criteria, mode="dry").passed:
        why = (
            "a secret in the golden is now hidden, and without it even the golden fails its "
            "criteria"
        )
    if why is None:
        return None
    return Fault(f"{why}. Record the scenario again", position=START, status="error")


def _stored_otherwise(golden: Run, run: Run) -> Iterator[str]:
    """Describe each value of which the golden has only a mark, where today more is stored."""
    recorded = dict(_compared_values(golden))
    for where, new in _compared_values(run):
        old = recorded.get(where)
        if isinstance(old, Typed) and isinstance(new, Typed):
            if old.cls == new.cls and old.kind == "opaque" != new.kind:
                yield (
                    f"{where} (a {old.class_name}) was left out of the golden by an earlier "
                    "release, so it cannot be compared"
                )
        elif PLACEHOLDER.fullmatch(str(old)) and is_number(str(new)) and is_stand_in(str(new)):
            yield (
                f"{where} is a secret number, which an earlier release hid in another way, so it "
                "cannot be compared"
            )


def _compared_values(run: Run) -> Iterator[tuple[str, Tree]]:
    """Yield each instance and each scalar in a run's arguments and replies, with its place."""
    trees = [(f"{call.name}'s argument", call.arguments) for call in run.tool_calls]
    for owner, tree in trees + [("the reply", turn.reply) for turn in run.turns]:
        outermost = dict(reversed(list(nodes(tree))))  # An instance and its data share a path.
        for path, node in outermost.items():
            if not isinstance(node, dict | list):
                yield f"{owner} {path}".strip(), node


# The user's side


def is_off_script(scenario: Scenario, run: Run, verdict: Verdict) -> bool:
    """Check whether the script ran out while the agent still asked, with a write yet to come."""
    if verdict.status != "fail" or len(run.turns) != len(scenario.basis.turns):
        return False
    if run.partial or not waits_for_answer(run.turns[-1]):
        return False
    golden = scenario.in_own_terms(scenario.basis)
    both = Evidence(evolve(run, turns=golden.turns + run.turns, tools=golden.tools | run.tools))
    is_write_missing = False
    for fault in verdict.faults:
        is_write = fault.tool is None or both.effect(fault.tool) == "write"
        if not is_omission(fault, scenario, run):
            if is_write:
                return False
        elif is_write and fault.kind in ("missing call", "wrong argument"):
            is_write_missing = True
    return is_write_missing


class UsersPart:
    """What the adaptive user did in one trial, and the faults that it may explain."""

    def __init__(self, scenario: Scenario, run: Run) -> None:
        self._scenario = scenario
        self._run = run
        self._recorded = scenario.basis.turns
        covered = {number for turn in run.turns for number in turn.covers or ()}
        self._dropped = [n for n in range(1, len(self._recorded) + 1) if n not in covered]

    def error(self, verdict: Verdict) -> Fault | None:
        """Return the error that replaces a failure, if the user may be to blame for every fault."""
        if verdict.status != "fail" or self.clears_user(verdict):
            return None
        return Fault(f"the adaptive user {self._part_in(verdict.faults[0])}", status="error")

    def clears_user(self, verdict: Verdict) -> bool:
        """Check whether some fault is the agent's, whatever the user said."""
        return not all(self._part_in(each) for each in verdict.faults if each.status == "fail")

    def notes(self) -> Iterator[str]:
        for number in self._dropped:
            message = show(self._recorded[number - 1].message)
            yield f"The adaptive user left out message {number} as no longer needed: {message}"

    def _part_in(self, fault: Fault) -> str | None:
        """Say what the user did that may have led to a fault, if anything."""
        if fault.kind == "wrong order":
            return self._unclaimed_yes(fault)
        if self._is_omission(fault):
            contrary = self._contrary_answer(says_no, instead_of=says_yes)
        else:
            contrary = self._contrary_answer(says_yes, instead_of=says_no)
        if contrary:
            number, turn = contrary
            if fault.position >= Position.gap(Evidence(self._run).end_of(number - 1)):
                return f"said {show(turn.message)}, where the recorded user may have said otherwise"
        for index, value in self._own_values():
            is_about_it = any(Text(each.got).mentions(value) for each in fault.mismatches)
            may_follow = fault.kind == "failed call" or self._is_omission(fault)
            if is_about_it or (may_follow and fault.position >= Position.call(index)):
                return f"gave {show(value)}, which the recorded user never did"
        if self._is_omission(fault) and self._dropped:
            return f"left out message {self._dropped[0]}, which the agent may have needed"
        # The criteria that the run alone decides have kept the user from leaving too soon.
        is_unforeseen = self._is_omission(fault) and fault.kind == "other"
        if is_unforeseen and waits_for_answer(self._run.turns[-1]):
            return "left while the agent waited for an answer"
        return None

    def _is_omission(self, fault: Fault) -> bool:
        return is_omission(fault, self._scenario, self._run)

    def _unclaimed_yes(self, fault: Fault) -> str | None:
        """Quote a yes in the model's own words that came before a write which lacks consent."""
        if fault.turn is None or not fault.position.is_call:
            return None
        turn = self._run.turns[self._run.tool_calls[fault.position.calls].turn - 1]
        if not turn.covers and self._is_in_own_words(turn) and has_a_yes(turn.message or ""):
            return (
                f"said {show(turn.message)}, and it is not clear whether that was the consent "
                "that the recorded user gave"
            )
        return None

    def _contrary_answer(
        self, says: Callable[[str], bool], instead_of: Callable[[str], bool]
    ) -> tuple[int, Turn] | None:
        """Find a no of the model's own while a recorded yes was still to come, or the reverse."""
        awaited = {n for n, turn in enumerate(self._recorded, 1) if instead_of(turn.message or "")}
        for number, turn in enumerate(self._run.turns, 1):
            awaited -= set(turn.covers or ())
            is_own = not turn.covers and self._is_in_own_words(turn)
            if awaited and is_own and says(turn.message or ""):
                return number, turn
        return None

    def _own_values(self) -> Iterator[tuple[int, str]]:
        """Yield each argument that only the adaptive user's own words gave, with its call."""
        golden, turns = self._scenario.basis, self._run.turns
        given = Text(
            [
                [self._scenario.goal, self._scenario.payload],
                [turn.plain_input for turn in golden.turns],
                [call.plain_args for call in golden.tool_calls],
            ]
        )
        for index, call in enumerate(self._run.tool_calls):
            for _, value in leaves(call.plain_args):
                if not isinstance(value, str) or not re.search(r"\w\w", value):
                    continue
                for turn in turns[: call.turn]:
                    if Text(turn.message).mentions(value) and not given.mentions(value):
                        yield index, value
                    # What the agent said first is the agent's own.
                    if Text([turn.message, plain(turn.reply)]).mentions(value):
                        break

    def _is_in_own_words(self, turn: Turn) -> bool:
        text = turn.message or ""
        return not any(is_word_for_word(each.message or "", text) for each in self._recorded)
