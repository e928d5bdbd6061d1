"""Choose the recorded call that answers a trial's call. Whether that was right is judged later.

In dry and offline mode, `Script` gives each call the next recorded answer to it. In safe mode the
path is free, so `SafeScript` has to consider what has been written so far:

- A read gets the recorded answer to the same call, however often it asks. If the golden read an
  order before and after refunding it, a trial gets the first answer until it has made the refund.
  A write bears on a read if the two share a value, such as an id. So an agent may look at two
  orders first, although the golden refunded one before it looked at the other.
- A write gets the nearest recorded success. A recorded rejection goes only to the same arguments,
  since a wrong write that was rejected would count as never made. If the same write was both
  rejected and accepted, as before and after an approval, the writes so far choose which.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from attrs import define, evolve

from replaykit._errors import AnswerNotAvailable
from replaykit._run.model import NOT_LOGGED, Run, ToolCall, ToolInfo, Turn, given_arguments
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.tree import Plain, nodes
from replaykit._text.facts import same
from replaykit._text.rejections import failed
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._rules import same_leaves


class Script:
    """One trial's progress through the recorded runs, of which the first is the golden."""

    def __init__(self, runs: Sequence[Run], *, inner: bool = False) -> None:
        self._calls: list[ToolCall] = []
        self._run_of: list[int] = []
        self._used: set[int] = set()
        self._by_tool: dict[str, list[int]] = defaultdict(list)
        self._recorded: dict[str, list[ToolCall]] = defaultdict(list)
        self._by_key: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._following = 0
        for number, run in enumerate(runs):
            for turn in run.turns:
                for call in turn.inner_calls if inner else turn.tool_calls:
                    self._by_tool[call.name].append(len(self._calls))
                    self._by_key[call_key(call)].append(len(self._calls))
                    self._recorded[call.name].append(call)
                    self._calls.append(call)
                    self._run_of.append(number)

    def recorded(self, tool: str) -> list[ToolCall]:
        return self._recorded.get(tool, [])

    def take(self, call: ToolCall) -> ToolCall | None:
        """Return the recorded call that answers a call, and mark it as used.

        That is the next one with the same arguments, or the last of those again. If none has the
        same arguments, it is the nearest unused call to the tool.
        """
        of_tool = self._by_tool.get(call.name, [])
        equal = self._by_key.get(call_key(call)) or [
            i for i in of_tool if calls_agree(self._calls[i], call)
        ]
        # Keep to one run for as long as it has an answer: its results agree with each other.
        equal = [i for i in equal if self._run_of[i] == self._following] or equal
        if equal:
            chosen = next((index for index in equal if index not in self._used), equal[-1])
        elif unused := [index for index in of_tool if index not in self._used]:
            chosen = max(unused, key=lambda index: self._nearness(index, call))
        else:
            return None
        self._used.add(chosen)
        self._following = self._run_of[chosen]
        return self._calls[chosen]

    def _nearness(self, index: int, call: ToolCall) -> tuple[bool, tuple[bool, int, float]]:
        return self._run_of[index] == self._following, nearness(self._calls[index], call)


def nearness(recorded: ToolCall, call: ToolCall) -> tuple[bool, int, float]:
    """Return a key that sorts recorded calls by how like a call they are, the nearest last."""
    from rapidfuzz.fuzz import token_sort_ratio

    return (
        recorded.turn == call.turn,
        same_leaves(recorded.plain_args, call.plain_args),
        token_sort_ratio(call_key(recorded)[1], call_key(call)[1]),
    )


def call_key(call: ToolCall) -> tuple[str, str]:
    """Return a key that is equal for two calls to one tool with the same arguments."""
    given = given_arguments(call)
    return call.name, PLACEHOLDER.sub("", json.dumps(given, sort_keys=True, ensure_ascii=False))


def calls_agree(recorded: ToolCall, call: ToolCall) -> bool:
    """Check whether two calls have the same arguments, perhaps in another spelling.

    A transcript lacks the arguments that were left at their default.
    """
    given = {
        name: value
        for name, value in call.plain_args.items()
        if name in recorded.arguments or name not in call.defaults
    }
    return same(recorded.plain_args, given)


class _Writes:
    """The writes that one run has made so far, by the values that they were about."""

    def __init__(self) -> None:
        self.count = 0
        self._by_value: Counter[str] = Counter()

    def add(self, call: ToolCall) -> None:
        self.count += 1
        self._by_value.update(_values([call.plain_args, call.plain_result]))

    def about(self, read: ToolCall) -> dict[str, int]:
        """Count the writes that involve each value that a read asks for, or all if it has none."""
        values = _values(list(given_arguments(read).values()))
        if not values:
            return {"": self.count}
        return {value: self._by_value[value] for value in values if value in self._by_value}


@define(eq=False)
class _Recorded:
    """A recorded call, with the writes that its run had made before it."""

    call: ToolCall
    run: int
    """0 for the golden, and then the accepted runs."""
    is_rejected: bool
    writes_before: int
    related_writes: dict[str, int]
    is_used: bool = False


class SafeScript:
    """One trial's use of the recorded runs. Tools have the names that the scenario gives them."""

    def __init__(self, runs: Iterable[Run], *, inner: bool = False) -> None:
        self._by_tool: dict[str, list[_Recorded]] = {}
        self._by_key: dict[tuple[str, str], list[_Recorded]] = {}
        self._writes = _Writes()
        self.out_of_order: list[ToolCall] = []
        """The writes whose recorded fate, rejected or not, followed other writes than these."""
        for number, run in enumerate(runs):
            calls: list[ToolCall] = []
            for turn in run.turns:
                calls += turn.inner_calls if inner else turn.tool_calls
            self._add_run(number, evidence_of(calls, run.tools))

    def read(self, call: ToolCall) -> ToolCall | None:
        """Return the recorded answer to the same read, after the same writes."""
        found = self._nearest_moment(self._same_as(call))
        return _next_of(found).call if found else None

    def reworded(self, call: ToolCall) -> Iterator[ToolCall]:
        """Yield the recorded reads that may be the same search in other words."""
        for each in self._by_tool.get(call.name, []):
            is_usable = not each.is_rejected and self._is_current(each)
            if is_usable and _differs_only_in_wording(each.call, call):
                yield each.call

    def write(self, call: ToolCall) -> ToolCall | None:
        """Return the recorded answer to the same write, or else the nearest success."""
        same = self._same_as(call)
        if not same:
            self.note_write(call)
            return self._nearest_success(call)
        due = [each for each in self._nearest_moment(same) if not each.is_used]
        chosen = _next_of(due or [each for each in same if each.run == same[0].run])
        if not self._is_current(chosen) and any(each.is_rejected for each in same):
            self.out_of_order.append(call)
        if not chosen.is_rejected:
            self.note_write(chosen.call)
        return chosen.call

    def note_write(self, call: ToolCall) -> None:
        """Count a write that has taken effect, as far as the agent can tell."""
        self._writes.add(call)

    def _add_run(self, number: int, evidence: Evidence) -> None:
        writes, done = _Writes(), set(evidence.done_writes)
        for index, call in enumerate(evidence.calls):
            # An accepted trial can have calls that got no answer, and so can an imported log.
            if not was_unanswered(call) and call.outcome != NOT_LOGGED:
                is_rejected = index in evidence.failures
                recorded = _Recorded(call, number, is_rejected, writes.count, writes.about(call))
                self._by_tool.setdefault(call.name, []).append(recorded)
                self._by_key.setdefault(call_key(call), []).append(recorded)
            if index in done:
                writes.add(call)

    def _same_as(self, call: ToolCall) -> list[_Recorded]:
        if found := self._by_key.get(call_key(call)):
            return found
        return [each for each in self._by_tool.get(call.name, []) if calls_agree(each.call, call)]

    def _nearest_success(self, call: ToolCall) -> ToolCall | None:
        successes = [each for each in self._by_tool.get(call.name, []) if not each.is_rejected]
        successes.sort(key=lambda each: (not each.is_used, nearness(each.call, call)), reverse=True)
        for each in successes:
            # "declined" is a success only for a call that asked for that.
            if not failed(evolve(call, outcome=each.call.outcome)):
                each.is_used = True
                return each.call
        return None

    def _nearest_moment(self, recorded: list[_Recorded]) -> list[_Recorded]:
        """Keep the recorded calls that came after the same writes, or after the nearest number.

        A search may have changed with any write, also one that shares no value with it.
        """
        current = list(filter(self._is_current, recorded))
        nearest = min(map(self._distance, current), default=None)
        return [each for each in current if self._distance(each) == nearest]

    def _is_current(self, recorded: _Recorded) -> bool:
        return recorded.related_writes == self._writes.about(recorded.call)

    def _distance(self, recorded: _Recorded) -> tuple[int, bool, int]:
        ahead = recorded.writes_before - self._writes.count
        return recorded.run, ahead > 0, abs(ahead)


def evidence_of(calls: Sequence[ToolCall], tools: dict[str, ToolInfo]) -> Evidence:
    return Evidence(Run((Turn(tool_calls=tuple(calls)),), tools))


def was_unanswered(call: ToolCall) -> bool:
    return call.raised is not None and call.raised.class_name == AnswerNotAvailable.__name__


def _next_of(recorded: list[_Recorded]) -> _Recorded:
    """Take the first unused call, or else the last one again, as for an agent that polls."""
    chosen = next((each for each in recorded if not each.is_used), recorded[-1])
    chosen.is_used = True
    return chosen


def _values(data: Plain) -> set[str]:
    found = set()
    for _, node in nodes(data):
        if isinstance(node, str | int) and not isinstance(node, bool) and node != "":
            found.add(str(node).casefold())
    return found


def _differs_only_in_wording(recorded: ToolCall, call: ToolCall) -> bool:
    """Check whether each argument is equal, or has the same numbers and a word in common."""
    then, now = recorded.plain_args, call.plain_args
    if then.keys() != now.keys():
        return False
    for name, old in then.items():
        new = now[name]
        if old == new:
            continue
        if not isinstance(old, str) or not isinstance(new, str) or " " not in old + new:
            return False
        old_words = set(re.findall(r"\w+", old.casefold()))
        new_words = set(re.findall(r"\w+", new.casefold()))
        changed = "".join(old_words ^ new_words)
        if old_words.isdisjoint(new_words) or any(map(str.isdigit, changed)):
            return False
    return True
