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
from replaykit._run.tree import MISSING, Plain, lookup, plain
from replaykit._suite.changes import Change, result_changes, setup_changes
from replaykit._suite.trial import Trial
from replaykit._text.facts import Text, listed
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._judged import CAUSES
from replaykit.criteria._verdict import END, START, Fault, Position, Status

Remedy = Literal["accept", "record again", "adaptive user"]

_TITLES = {
    "wrong argument": "{tool}: wrong {argument}",
    "wrong result": "{tool}: wrong result",
    "missing call": "{tool} is not called",
    "extra call": "{tool}: one call more than expected",
    "forbidden call": "{tool} is called, and must not be",
    "failed call": "{tool} fails",
    "refused call": "{tool}: a call that has no recorded answer",
    "wrong order": "{tool} is called out of order",
    "no answer": "{tool} got no true answer",
    "over budget": "over the budget for {argument}",
}
_WORKSPACE_TITLES = {
    "wrong file": "the agent touches a wrong file, or misses one",
    "new file": "the agent adds other files",
    "other content": "the agent edits a file in another way",
    "failed verify": "verify fails",
}
_LONGEST_TITLE = 100
_FRAME = re.compile(r'^  File "(.*)", line \d+, in (.*)$', re.MULTILINE)
_OUR_FILE = re.compile(r"replaykit[/\\]_(adapters|instrument|intercept|llm|replay|session)[/\\]")


class _Cause(NamedTuple):
    """What the trials of one group have in common."""

    status: Status
    remedy: Remedy | None
    key: tuple[object, ...]


@frozen(kw_only=True)
class Group:
    """The trials that did not pass for one reason.

    `title` names the cause, and `fault` is the first trial's. `changes` has what changed since
    these scenarios last passed, each with the number of scenarios that it touches. `remedy` is
    `accept` if the difference may be harmless, `record again` if the recording is out of date,
    `adaptive user` if the script no longer fits, and None if the agent needs fixing.
    """

    id: str
    """The same in every report that has this cause. Commands take it as `--cause`."""
    title: str
    status: Status
    remedy: Remedy | None
    fault: Fault
    trials: tuple[Trial, ...] = field(repr=False)
    last_passed: Mapping[str, Run] = field(factory=dict, repr=False, eq=False)

    @property
    def scenarios(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(trial.scenario for trial in self.trials))

    @cached_property
    def changes(self) -> dict[Change, int]:
        """The commonest first. Where the history has no pass, the golden stands in for one."""
        firsts = {trial.scenario: trial for trial in reversed(self.trials)}
        counts: Counter[Change] = Counter()
        for trial in reversed(firsts.values()):
            before = self.last_passed.get(trial.label, trial.golden)
            counts.update([*setup_changes(before, trial.run), *result_changes(before, trial.run)])
        return dict(counts.most_common())

    @property
    def may_be_accepted(self) -> bool:
        """Whether `accept` is worth offering at all, even with a warning."""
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
    """Errors come first, then the causes with the most scenarios.

    *last_passed* has, by a trial's label, a run from the last replay in which that passed.
    """
    members: dict[_Cause, list[Trial]] = {}
    examples: dict[_Cause, tuple[Fault, str]] = {}
    for trial in trials:
        if first_fault := trial.verdict.cause:
            fault, remedy = _weighed(trial, first_fault)
            key, title = _described(trial, fault)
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


def asks_differently(trial: Trial) -> bool:
    """Whether it failed offline, at a request to the model that no recording answers."""
    cause = trial.verdict.cause
    is_before_all = cause is not None and cause.status == "fail" and cause.position == START
    return trial.mode == "offline" and is_before_all


def _weighed(trial: Trial, first: Fault) -> tuple[Fault, Remedy | None]:
    """The fault to group by, and its remedy. A harmless fault never hides a later, serious one."""
    if asks_differently(trial):
        return first, "record again"
    if trial.is_off_script:
        return first, "adaptive user"
    harm = Harm(trial)
    faults = [fault for check in trial.verdict.checks for fault in check.faults]
    faults.sort(key=lambda fault: (fault is not first, fault.position))
    serious = next((fault for fault in faults if not harm.may_be_harmless(fault)), None)
    if serious is None:
        return first, None if trial.from_turn else "accept"
    if serious.kind == "refused call" and serious.status == "fail" and harm.is_read(serious):
        return serious, "record again"
    return serious, None


def _described(trial: Trial, fault: Fault) -> tuple[tuple[object, ...], str]:
    """What makes another fault the same cause, and a title for all of those."""
    if asks_differently(trial):
        return _other_request(trial, fault)
    if trial.is_off_script:
        return ("off script",), "the agent ends on a question: the script no longer fits"
    argument = _unnumbered(fault.argument or "")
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
        return (fault.kind, cause), CAUSES.get(str(cause), "the judge fails it")
    if fault.kind == "raised":
        return _crash(trial, fault)
    if fault.status == "fail" and fault.position == END:  # A rubric, or the user's own function.
        check = next(check for check in trial.verdict.checks if fault in check.faults)
        return (check.description,), f"not met: {check.description.splitlines()[0]}"
    # No data is left to go by. It is a time-out or an error, whose words are our own.
    headline = fault.headline.partition("\n")[0]
    key = re.sub(r"\d+", "", headline.replace(trial.scenario, ""))
    return (key,), headline if trial.run.turns else "the scenario cannot start"


def _other_request(trial: Trial, fault: Fault) -> tuple[tuple[object, ...], str]:
    edits = [each for each in setup_changes(trial.golden, trial.run) if each.kind != "version"]
    title = "the request to the model is not the recorded one"
    if edits:
        return ("request", *((each.title, each.edit) for each in edits)), title
    places = sorted({_unnumbered(each.path) for each in fault.mismatches})
    return ("request", *places), f"{title}, in {listed(places)}" if places else title


def _crash(trial: Trial, fault: Fault) -> tuple[tuple[object, ...], str]:
    """Group by the exception's class, and by the function of the user's that raised it."""
    traceback = next((turn.error for turn in trial.run.turns if turn.error), "")
    functions = [name for file, name in _FRAME.findall(traceback) if not _OUR_FILE.search(file)]
    title = " ".join(["the agent raises", *map(str, fault.values)])
    if functions:
        title += f" in {functions[-1]}"
    return (title,), title


def _unnumbered(path: str) -> str:
    """The same argument, whichever item of a list it is in."""
    return ".".join("*" if step.isdigit() else step for step in path.split("."))


# Whether a failed trial may have been right after all, so that `accept` is worth suggesting.
#
# Another wording, or another way through the reads, may be harmless. Another id, amount or
# recipient
# is not, nor is a write that is missing or extra, nor a figure that the agent made up. This only
# chooses the advice. It decides no verdict, and the user can still accept any trial.


class Harm:
    """Weighs the faults of one trial."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._run, self._golden = trial.run, trial.golden

    def may_be_harmless(self, fault: Fault) -> bool:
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
        """Whether the fault is about a tool that writes nothing."""
        return fault.tool is not None and self._evidence.effect(fault.tool) != "write"

    def _is_reworded_call(self, fault: Fault) -> bool:
        """Whether each wrong value is free text, or an argument that the golden did not give."""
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
        """Whether it has a number, or an id with one, that the agent was not given."""
        return not Text(said).numbers <= self._given.numbers

    @cached_property
    def _given(self) -> Text:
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
        """Both runs' calls, since a tool that runs commands is known by what it was given."""
        run, golden = self._run, self._golden
        both = evolve(run, turns=golden.turns + run.turns, tools=golden.tools | run.tools)
        return Evidence(both)
