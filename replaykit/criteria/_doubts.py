"""Tell what is certainly wrong in a run from what only a judge can decide.

Generated criteria are strict, so a run can break one and still be right: its reply is worded
differently, or it made the same change with another command. Such a fault is a *doubt*. Every other
fault is *certain*, and no model is asked about it. That holds for each fault of a criterion that a
person wrote or edited, and for a write with another amount, id or recipient.

A run can also meet all of its criteria and be wrong, because they pin only a few facts of a text.
So each reply and each write that is not the golden's is a doubt too, and so is a read of the
golden's that the run left out: that may have been a check which the task requires.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from replaykit._run.model import Run, ToolCall, given_arguments
from replaykit._run.tree import MISSING, Plain, leaves, map_text, text_of
from replaykit._run.workspace import Workspace
from replaykit._text.commands import code_meaning
from replaykit._text.facts import Text, as_number, data_in, facts_in, is_empty, likeness, spoken
from replaykit._text.names import is_amount, is_identifier, is_named
from replaykit._text.rejections import returned_false
from replaykit.criteria._criterion import Criterion, is_dry_only
from replaykit.criteria._evidence import Evidence, value_at
from replaykit.criteria._rules import same_leaves
from replaykit.criteria._verdict import Fault

_RECIPIENTS = (
    "to|cc|bcc|recipient|recipients|payee|beneficiary|address|user|customer|assignee|owner|channel"
)
_MOST_WORDS_IN_A_VALUE = 6
"""A longer text is prose, whose facts the judge weighs."""
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b", re.IGNORECASE)


class Comparison:
    """A run beside the correct run that is its answer key."""

    def __init__(self, run: Evidence, key: Evidence) -> None:
        self.run = run
        self.key = key

    @classmethod
    def with_nearest(cls, run: Evidence, correct: Sequence[Run]) -> "Comparison":
        """Compare a run with the most similar of a golden and its accepted runs."""
        comparisons = [cls(run, Evidence(each, run.mode)) for each in correct]
        return max(comparisons, key=cls._similarity) if len(correct) > 1 else comparisons[0]

    @cached_property
    def changed_turns(self) -> list[int]:
        """The numbers of the run's turns whose reply is not that of the answer key."""
        old, new = self._key_substance.replies, self._substance.replies
        return [n for n, reply in enumerate(new, 1) if n > len(old) or reply != old[n - 1]]

    @property
    def has_other_writes(self) -> bool:
        """Whether the writes differ from the answer key's in any way, be it only in a word."""
        return self._substance.writes != self._key_substance.writes

    @property
    def has_other_files(self) -> bool:
        """Whether the files of the workspace end up otherwise than in the answer key."""
        own, key = self.run.run.workspace, self.key.run.workspace
        return bool(own and key and not own.has_same_edits(key))

    @property
    def is_same(self) -> bool:
        """Whether nothing differs but new ids, local calls, further reads and their order."""
        if len(self.run.run.turns) != len(self.key.run.turns):
            return False
        if self.changed_turns or self.has_other_writes or self.has_other_files:
            return False
        return self._substance.has_the_reads_of(self._key_substance)

    def is_doubt(self, fault: Fault, criterion: Criterion) -> bool:
        """Check whether a run with this fault of that criterion could still be right."""
        if not criterion.generated or is_dry_only(criterion) or fault.status != "fail":
            return False
        call = self._call_at(fault)
        match fault.kind:
            case "wrong reply":
                return not self._has_wrong_field(fault)
            case "new file":
                return True
            case "wrong order":
                return fault.turn is None  # With a turn, the write came before the user's consent.
            case "wrong argument" if call and self._runs_commands(call.name):
                return not self._is_command_with_wrong_value(call)
            case "wrong argument" if call:
                return not self._has_wrong_value(call, fault)
            case "missing call" | "failed call":
                return self._may_be_replaced(fault.tool)
            case "extra call" if call:
                return self._runs_commands(call.name) and self.run.calls.count(call) == 1
            case "forbidden call" if call:
                is_replacement = any(self._may_replace(call, each) for each in self._missing_writes)
                return is_replacement or not self._is_declared_write(call.name)
        return False

    # Values

    def _has_wrong_value(self, call: ToolCall, fault: Fault) -> bool:
        """Check whether a call certainly differs from the nearest write of the answer key."""
        recorded = [each for each in self._missing_writes if each.name == call.name]
        if not recorded:  # The arguments are the golden's, but should have followed the run.
            return True
        nearest = max(recorded, key=lambda each: same_leaves(each.plain_args, call.plain_args))
        return self._is_wrong_at(fault, nearest.plain_args, call.plain_args)

    def _is_command_with_wrong_value(self, call: ToolCall) -> bool:
        """Check whether a command is the answer key's, but for an amount or id that was given.

        Any other change may be another way to the same effect. So may this one, if some other
        command of the run has the right value.
        """
        new, written = _tokens(call), Text([each.plain_args for each in self._extra_writes])
        for old in (_tokens(each) for each in self._missing_writes if each.name == call.name):
            changed = [(a, b) for a, b in zip(old, new, strict=False) if a != b]
            if len(old) == len(new) and all(_is_value(token) for pair in changed for token in pair):
                lost = (fact.value for token, _ in changed for fact in facts_in(token))
                if any(self._given.mentions(each) and not written.mentions(each) for each in lost):
                    return True
        return False

    def _has_wrong_field(self, fault: Fault) -> bool:
        """Check whether a structured reply certainly differs, as a text never does."""
        number = fault.turn or len(self.run.run.turns)
        recorded = self.run.recorded_turn(number) if fault.turn else len(self.key.run.turns)
        if not 0 < number <= len(self.run.run.turns) or recorded > len(self.key.run.turns):
            return False
        old = data_in(spoken(self.key.run.turns[recorded - 1]))
        new = data_in(spoken(self.run.run.turns[number - 1]))
        are_tables = isinstance(old, dict) and isinstance(new, dict)
        return are_tables and self._is_wrong_at(fault, old, new)

    def _is_wrong_at(self, fault: Fault, old: Plain, new: Plain) -> bool:
        for path in (mismatch.path for mismatch in fault.mismatches):
            name = next((step for step in reversed(path.split(".")) if not step.isdigit()), "")
            if self._is_wrong(name, value_at(old, path), value_at(new, path)):
                return True
        return False

    def _is_wrong(self, name: str, old: Plain, new: Plain) -> bool:
        """Check whether a value that broke its rule is another one, not just another spelling."""
        if is_empty(old) or is_empty(new):
            # An optional argument is a doubt, unless it says who gets something, or how much.
            given = old if is_empty(new) else new
            is_lost_id = is_identifier(name) and not is_empty(old)
            return is_lost_id or any(_is_at_stake(name, leaf) for _, leaf in leaves(given))
        if isinstance(old, dict) and isinstance(new, dict):
            pairs = ((key, old.get(key), new.get(key)) for key in old | new)
            return any(self._is_wrong(*each) for each in pairs if each[1] != each[2])
        if isinstance(old, list) or isinstance(new, list):
            return _exact_parts(old) != _exact_parts(new)
        old_text, new_text = text_of(old), text_of(new)
        if len(old_text.split()) > _MOST_WORDS_IN_A_VALUE:
            return False
        if {fact.kind for fact in facts_in(old_text)} & {"date", "time"}:
            return self._given.mentions(_first_fact(old_text)) and not Text(new).mentions(old)
        if " " in old_text + new_text and not _is_at_stake(name, old):
            return Text(old).numbers != Text(new).numbers and self._given.mentions(old)
        return posixpath.normpath(old_text).casefold() != posixpath.normpath(new_text).casefold()

    @cached_property
    def _given(self) -> Text:
        """What the user and the tools told the agent of the answer key."""
        return Text(_told_to_agent(self.key))

    # Writes

    def _call_at(self, fault: Fault) -> ToolCall | None:
        """Return the call that a fault is about, also if a tool made it."""
        if not fault.position.is_call:
            return None
        outer = self.run.calls[fault.position.calls]
        inner = self.run.run.turns[outer.turn - 1].inner_calls
        return next((call for call in (outer, *inner) if call.name == fault.tool), None)

    def _may_be_replaced(self, tool: str | None) -> bool:
        """Check whether something else may have had the effect of each missing write to a tool."""
        missing = [each for each in self._missing_writes if tool in (None, each.name)]
        made = [call for i, call in enumerate(self.run.calls) if i not in self.run.failures]
        return all(any(self._may_replace(call, each) for call in made) for each in missing)

    def _may_replace(self, call: ToolCall, missing: ToolCall) -> bool:
        """Check whether a call is a command, or another write about the same ids and amounts."""
        if self._runs_commands(call.name):
            return self._runs_commands(missing.name) or call in self._extra_writes
        if call.name == missing.name or call not in self._extra_writes:
            return False
        said = Text(call.plain_args)
        for path, value in leaves(missing.plain_args):
            name = path.rpartition(".")[2]
            is_exact = is_identifier(name) or _is_at_stake(name, value)
            if is_exact and not is_empty(value) and not said.mentions(value):
                return False
        return True

    def _runs_commands(self, tool: str) -> bool:
        return tool in self.run.command_tools or tool in self.key.command_tools

    def _is_declared_write(self, tool: str) -> bool:
        info = self.run.run.tools.get(tool)
        is_declared = info is not None and info.effect == "write" and not info.is_guess
        return is_declared and not self._runs_commands(tool)

    @cached_property
    def _missing_writes(self) -> list[ToolCall]:
        return self._key_substance.writes_beyond(self._substance)

    @cached_property
    def _extra_writes(self) -> list[ToolCall]:
        return self._substance.writes_beyond(self._key_substance)

    @cached_property
    def _substance(self) -> "_Substance":
        return _Substance(self.run)

    @cached_property
    def _key_substance(self) -> "_Substance":
        return _Substance(self.key)

    def _similarity(self) -> tuple[int, int, float]:
        from rapidfuzz.fuzz import token_sort_ratio

        replies = text_of(self._substance.replies), text_of(self._key_substance.replies)
        other_writes = len(self._missing_writes) + len(self._extra_writes)
        own, key = (each.run.workspace or Workspace() for each in (self.run, self.key))
        # A file that only one of them touched weighs more than another edit of the same file.
        other_files = 2 * len(own.by_path.keys() ^ key.by_path.keys())
        other_files += len(list(own.other_edits(key)))
        return -other_writes, -other_files, token_sort_ratio(*replies)


class _Substance:
    """The writes and the replies of a run, with a constant for each id that is new in it."""

    def __init__(self, evidence: Evidence) -> None:
        run, nested = evidence.run, evidence.nested
        done = nested.done_writes
        self._calls = [
            nested.calls[i] for i in done if nested.caller(i) is None or nested.is_counted(i)
        ]
        self._evidence = evidence
        self._minted = {text: f"<new id {n}>" for n, text in enumerate(self._minted_ids())}
        self.replies = [self._without_new_ids(spoken(turn)) for turn in run.turns]
        self._keys = [self._key_of(call) for call in self._calls]
        # The calls of one batch were made together, so their order is chance.
        places = [(call.turn, call.batch) for call in self._calls]
        self.writes = [key for _, key in sorted(zip(places, self._keys, strict=True))]

    def writes_beyond(self, other: "_Substance") -> list[ToolCall]:
        """Return the writes that have no equal in the other run."""
        left, found = Counter(other._keys), []
        for call, key in zip(self._calls, self._keys, strict=True):
            left[key] -= 1
            if left[key] < 0:
                found.append(call)
        return found

    def has_the_reads_of(self, other: "_Substance") -> bool:
        """Check whether each read of the other run has its like here, by arguments or result."""
        own = self._answered_reads()
        keys = set(map(self._key_of, own))
        left = [call for call in other._answered_reads() if other._key_of(call) not in keys]
        if not left:
            return True
        results = {(call.name, text_of(call.plain_result)) for call in own}
        return all((call.name, text_of(call.plain_result)) in results for call in left)

    def _answered_reads(self) -> list[ToolCall]:
        """Return the reads that did not fail. The calls of local tools are not among them."""
        evidence = self._evidence
        return [
            call
            for index, call in enumerate(evidence.calls)
            if evidence.only_reads(index) and index not in evidence.failures
            if evidence.effect(call.name) != "local"
        ]

    def _minted_ids(self) -> Iterator[str]:
        """Yield each id that a write returned, and that it had not been given."""
        for call in self._calls:
            result, arguments = text_of(call.plain_result), text_of(call.plain_args)
            ids = (result[f.start : f.end] for f in facts_in(result) if f.kind == "id")
            yield from dict.fromkeys(each for each in ids if each not in arguments)

    def _key_of(self, call: ToolCall) -> str:
        given = given_arguments(call)
        arguments = text_of(self._without_new_ids(dict(sorted(given.items()))))
        return f"{call.name} {arguments}{' gave False' if returned_false(call) else ''}"

    def _without_new_ids(self, value: Plain) -> Plain:
        def replace(match: re.Match[str]) -> str:
            word = match[0]
            if word in self._minted:
                return self._minted[word]
            return "<new id>" if _UUID.fullmatch(word) and word not in self._given else word

        return map_text(value, lambda text: re.sub(r"\w+(?:-\w+)*", replace, text))

    @cached_property
    def _given(self) -> str:
        return text_of(_told_to_agent(self._evidence))


def _told_to_agent(evidence: Evidence) -> list[Plain]:
    """Return the user's inputs, and the results of the reads."""
    inputs = [turn.plain_input for turn in evidence.run.turns]
    reads = [call for index, call in enumerate(evidence.calls) if evidence.only_reads(index)]
    return [inputs, [call.plain_result for call in reads]]


def _is_at_stake(name: str, value: Plain) -> bool:
    """Check whether a value is an amount of money, or says who gets something."""
    if value is MISSING or is_empty(value) or isinstance(value, bool):
        return False
    if is_named(name, _RECIPIENTS) or (is_amount(name) and as_number(value) is not None):
        return True
    text = text_of(value)
    return " " not in text and any(fact.kind == "address" for fact in facts_in(text))


def _exact_parts(value: Plain) -> Counter[Hashable]:
    """Count the numbers and the single words in a value, whatever their order."""
    parts = (leaf for _, leaf in leaves(value))
    return Counter(likeness(leaf) for leaf in parts if " " not in text_of(leaf))


def _tokens(call: ToolCall) -> list[str]:
    """Split the command or the program in a call into its words, quoted texts and signs."""
    return [token for _, leaf in leaves(call.plain_args) for token in code_meaning(text_of(leaf))]


def _is_value(token: str) -> bool:
    """Check whether a part of a command is a number, an id or a date, and no name or sentence."""
    return " " not in token and bool(facts_in(token))


def _first_fact(text: str) -> Plain:
    return facts_in(text)[0].value
