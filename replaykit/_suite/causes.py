"""Failed trials, grouped by their cause, so that each cause takes one look and one command.

No model is asked. Two trials share a cause if their first faults are of one kind, and about the
same tool and argument. Values play no part, since each scenario has its own ids and amounts. A
request that offline mode cannot answer is grouped by the edit that changed it.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from attrs import evolve, field, frozen

from replaykit._draft.arguments import is_prose
from replaykit._draft.provenance import Provenance
from replaykit._run.model import Run
from replaykit._run.text import split_traceback
from replaykit._run.tree import MISSING, Plain, lookup, plain
from replaykit._suite.changes import Change, result_changes, setup_changes
from replaykit._suite.trial import Trial
from replaykit._text.facts import Text, listed
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._judged import CAUSES
from replaykit.criteria._verdict import END, START, Fault, Position, Status

GroupRemedy = Literal["accept", "record again", "adaptive user"]

_TITLES = {
    "wrong argument": "{tool}: wrong {argument}",
    "wrong result": "{tool}: wrong result",
    "missing call": "{tool} is not called",
    "extra call": "{tool}: one call more than expected",
    "forbidden call": "{tool} is called, and must not be",
    "failed call": "{tool} fails",
    "refused call": "{tool}: a call that has no recorded answer",
    "wrong order": "{tool} is called out of order",
    "no answer": "{tool} got no recorded or real answer",
    "over budget": "over the budget for {argument}",
}
_WORKSPACE_TITLES = {
    "wrong file": "the agent touches a wrong file, or misses one",
    "new file": "the agent adds other files",
    "other content": "the agent edits a file in another way",
    "failed verify": "verify fails",
}
_LONGEST_TITLE = 100
_FUNCTION = re.compile(r'^  File ".*", line \d+, in (.*)$', re.MULTILINE)


class _Cause(NamedTuple):
    """What the trials of one group have in common."""

    status: Status
    remedy: GroupRemedy | None
    key: tuple[object, ...]


@frozen(kw_only=True)
class Group:
    """The trials that did not pass for one reason.

    `title` names the cause, and `fault` is the first trial's. `changes` has what changed since
    these scenarios last passed, each with the number of scenarios that it touches. `remedy` is
    `accept` if the difference may be harmless, `record again` if the recording is out of date,
    `adaptive user` if the recorded messages no longer answer the agent's questions, and None if the
    agent needs fixing.
    """

    id: str
    """The same in every report that has this cause. Commands take it as `--cause`."""
    title: str
    status: Status
    remedy: GroupRemedy | None
    fault: Fault
    trials: tuple[Trial, ...] = field(repr=False)
    last_passed: Mapping[str, Run] = field(factory=dict, repr=False, eq=False)

    @property
    def scenarios(self) -> tuple[str, ...]:
        """The names of its trials' scenarios, each once."""
        return tuple(dict.fromkeys(trial.scenario for trial in self.trials))

    @cached_property
    def changes(self) -> dict[Change, int]:
        """What changed since the scenarios last passed, and in how many, the commonest first.

        A scenario that has no pass in the history is compared with its golden.
        """
        firsts = {trial.scenario: trial for trial in reversed(self.trials)}
        counts: Counter[Change] = Counter()
        for trial in reversed(firsts.values()):
            before = self.last_passed.get(trial.label, trial.golden)
            counts.update([*setup_changes(before, trial.run), *result_changes(before, trial.run)])
        return dict(counts.most_common())

    @property
    def may_be_accepted(self) -> bool:
        """Whether `accept` can be offered, if perhaps with a warning."""
        if self.status != "fail" or self.remedy == "adaptive user":
            return False
        return not all(trial.from_turn for trial in self.trials)

    @property
    def size(self) -> str:
        """How many scenarios and trials it has, in words."""
        scenarios, trials = len(self.scenarios), len(self.trials)
        size = "1 scenario" if scenarios == 1 else f"{scenarios} scenarios"
        return size if trials == scenarios else f"{size}, {trials} trials"

    def __str__(self) -> str:
        return f"{self.status.upper()}  {self.title}  ({self.size})"


def group_failures(trials: Iterable[Trial], last_passed: Mapping[str, Run]) -> tuple[Group, ...]:
    """Group the trials that did not pass by cause. Errors come first, then the largest groups.

    *last_passed* maps a trial's label to a run from the last replay in which it passed.
    """
    members: dict[_Cause, list[Trial]] = {}
    examples: dict[_Cause, tuple[Fault, str]] = {}
    for trial in trials:
        if first_fault := trial.verdict.cause:
            fault, remedy = _fault_and_remedy(trial, first_fault)
            key, title = _key_and_title(trial, fault)
            cause = _Cause(trial.verdict.status, remedy, key)
            members.setdefault(cause, []).append(trial)
            examples.setdefault(cause, (fault, title))
    groups = []
    for cause, (fault, title) in examples.items():
        group = Group(
            id=hashlib.sha256(ascii(tuple(cause)).encode()).hexdigest()[:5],
            title=title if len(title) <= _LONGEST_TITLE else f"{title[:_LONGEST_TITLE]}…",
            status=cause.status,
            remedy=cause.remedy,
            fault=fault,
            trials=tuple(members[cause]),
            last_passed=last_passed,
        )
        groups.append(group)
    return tuple(sorted(groups, key=lambda each: (each.status != "error", -len(each.scenarios))))


def has_unrecorded_request(trial: Trial) -> bool:
    """Check whether a trial failed offline because no recording answers a request to its model."""
    cause = trial.verdict.cause
    is_before_all = cause is not None and cause.status == "fail" and cause.position == START
    return trial.mode == "offline" and is_before_all


def _fault_and_remedy(trial: Trial, first: Fault) -> tuple[Fault, GroupRemedy | None]:
    """Return the fault to group a trial by, and its remedy.

    That is the *first* fault, unless it may be harmless and a later one is serious.
    """
    if has_unrecorded_request(trial):
        return first, "record again"
    if trial.is_off_script:
        return first, "adaptive user"
    triage = _Triage(trial)
    faults = [fault for check in trial.verdict.checks for fault in check.faults]
    faults.sort(key=lambda fault: (fault is not first, fault.position))
    serious = next((fault for fault in faults if not triage.may_be_harmless(fault)), None)
    if serious is None:
        return first, None if trial.from_turn else "accept"
    if serious.kind == "refused call" and serious.status == "fail" and triage.is_read(serious):
        return serious, "record again"
    return serious, None


def _key_and_title(trial: Trial, fault: Fault) -> tuple[tuple[object, ...], str]:
    """Return a key that all faults with this cause share, and a title for their group."""
    if has_unrecorded_request(trial):
        return _request_key_and_title(trial, fault)
    if trial.is_off_script:
        return ("off script",), "the agent asks a question that the recorded messages do not answer"
    argument = _without_indexes(fault.argument or "")
    if fault.kind == "wrong reply":
        if argument == "text":
            return (fault.kind,), "the reply does not say what it should"
        return (fault.kind, argument), f"the reply: wrong {argument or 'value'}"
    if fault.kind in _TITLES and (fault.tool or fault.argument):
        title = _TITLES[fault.kind].format(tool=fault.tool, argument=argument or "arguments")
        return (fault.kind, fault.tool, argument), title
    if fault.kind in _WORKSPACE_TITLES:
        return (fault.kind,), _WORKSPACE_TITLES[fault.kind]
    if fault.kind == "judged":
        [cause] = fault.values
        return (fault.kind, cause), CAUSES.get(str(cause), "the judge fails the run")
    if fault.kind == "raised":
        return _crash_key_and_title(trial, fault)
    if fault.status == "fail" and fault.position == END:  # A rubric, or the user's own function.
        check = next(check for check in trial.verdict.checks if fault in check.faults)
        return (check.description,), f"not met: {check.description.splitlines()[0]}"
    # What is left is a time-out or an error, which has only a headline to group by.
    headline = fault.headline.partition("\n")[0]
    key = re.sub(r"\d+", "", headline.replace(trial.scenario, ""))
    return (key,), headline if trial.run.turns else "the scenario cannot start"


def _request_key_and_title(trial: Trial, fault: Fault) -> tuple[tuple[object, ...], str]:
    """Group an unrecorded request by the edit that changed it, or else by where it differs."""
    edits = [each for each in setup_changes(trial.golden, trial.run) if each.kind != "version"]
    title = "the request to the model is not the recorded one"
    if edits:
        return ("request", *((each.title, each.edit) for each in edits)), title
    places = sorted({_without_indexes(each.path) for each in fault.mismatches})
    return ("request", *places), f"{title}, in {listed(places)}" if places else title


def _crash_key_and_title(trial: Trial, fault: Fault) -> tuple[tuple[object, ...], str]:
    """Group a crash by the exception's class, and by the user's function that raised it."""
    traceback = next((turn.error for turn in trial.run.turns if turn.error), "")
    functions = _FUNCTION.findall(split_traceback(traceback)[1])
    title = " ".join(["the agent raises", *map(str, fault.values)])
    if functions:
        title += f" in {functions[-1]}"
    return (title,), title


def _without_indexes(path: str) -> str:
    """Replace the list indexes in a path with `*`, so that all items count as one argument."""
    return ".".join("*" if step.isdigit() else step for step in path.split("."))


class _Triage:
    """Tells the faults of one trial that may be harmless from those that are serious.

    Another wording may be harmless, and so may other reads. Another id, amount or recipient is
    serious, as is a missing or extra write, or a figure that the agent made up. This only decides
    whether `accept` is suggested. It changes no verdict, and the user can accept any trial.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._run, self._golden = trial.run, trial.golden

    def may_be_harmless(self, fault: Fault) -> bool:
        """Check whether the trial could be right in spite of this fault."""
        if fault.status != "fail" or not self._golden.turns:
            return False
        if self._golden.tool_calls and not self._run.tool_calls:
            return False
        if fault.kind == "wrong reply":
            replies = [plain(turn.reply) for turn in self._run.turns]
            is_in_words = all(each.path == "text" for each in fault.mismatches)
            return is_in_words and not self._has_new_figure(replies)
        if fault.kind == "wrong argument":
            return self._is_reworded_call(fault)
        return fault.kind in ("missing call", "extra call", "wrong order") and self.is_read(fault)

    def is_read(self, fault: Fault) -> bool:
        """Check whether the fault is about a tool that writes nothing."""
        return fault.tool is not None and self._evidence.effect(fault.tool) != "write"

    def _is_reworded_call(self, fault: Fault) -> bool:
        """Check whether each wrong value is free text, or an argument that the golden lacks."""
        row = next((row for row in self._trial.diff.rows if fault in row.faults), None)
        if row is None or row.golden_index is None:
            return False
        provenance = Provenance(Evidence(self._golden))
        for mismatch in fault.mismatches:
            old, new = lookup(row.golden, mismatch.path), lookup(row.run, mismatch.path)
            if old is MISSING:
                continue
            if not isinstance(old, str) or not isinstance(new, str) or self._has_new_figure(new):
                return False
            name = mismatch.path.rpartition(".")[2]
            if not is_prose(name, old, provenance, Position.call(row.golden_index)):
                return False
        return True

    def _has_new_figure(self, said: Plain) -> bool:
        """Check whether a value has a number, alone or in an id, that the agent was not given."""
        return not Text(said).numbers <= self._given.numbers

    @cached_property
    def _given(self) -> Text:
        """All the text from which the agent could rightly have taken a number."""
        run, golden = self._run, self._golden
        return Text(
            [
                run.instructions,
                [turn.plain_input for turn in run.turns],
                [call.plain_result for call in run.tool_calls],
                [call.plain_args for call in golden.tool_calls],
                [plain(turn.reply) for turn in golden.turns],
            ]
        )

    @cached_property
    def _evidence(self) -> Evidence:
        """The calls of both runs, since only its arguments show that a tool runs commands."""
        run, golden = self._run, self._golden
        both = evolve(run, turns=golden.turns + run.turns, tools=golden.tools | run.tools)
        return Evidence(both)
