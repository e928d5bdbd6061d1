"""The gate: whether a replay is good enough to let a change through.

By default every trial has to pass. An agent that is right 9 times in 10 never meets that, so there
are three more lenient rules, which combine: a minimum accuracy for the suite, a floor for each
scenario, and a baseline. `Rules.judge` applies them, and a `Gate` is the outcome.

A *baseline* says how often each scenario passed on a day when the agent was known to be good. It
holds only counts, so that it is small enough to commit and to review. A scenario has a count for
each *cell*, that is each mode and model that it was tried with, since a pass means something else
in each mode.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from attrs import field, frozen

from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._options import MODES, Mode
from replaykit._remedies import Remedy
from replaykit._run.convert import convert
from replaykit._suite.files import parse_toml, read_text, write_files
from replaykit._suite.migrate import FORMAT, migrate_baseline, require_format
from replaykit._suite.scenario import Scenario
from replaykit._suite.statistics import Pair, Tally, chance_of_any_fall, chance_of_fall
from replaykit._suite.toml_editor import key_text, value_text
from replaykit._suite.trial import Trial
from replaykit._text.facts import some_of
from replaykit.criteria._verdict import Status


class Cell(NamedTuple):
    """One scenario, tried in one way."""

    scenario: str
    mode: Mode
    model: str | None = None
    """The override. None is the agent's own model."""

    def __str__(self) -> str:
        return f"{self.scenario} [{self.model}]" if self.model else self.scenario


@frozen
class Mark:
    """What one cell achieved in the baseline."""

    tally: Tally
    fingerprint: str | None = None
    """That of the scenario at the time, which tells whether it has been edited since."""


@frozen
class Baseline:
    marks: Mapping[Cell, Mark]

    def mark_for(self, cell: Cell) -> Mark | None:
        """Return a cell's mark. A model that has none is held to that of the agent's own model."""
        return self.marks.get(cell) or self.marks.get(cell._replace(model=None))


# The outcome, and its wording

_OUTCOMES = {
    "pass": "The gate holds.",
    "fail": "The gate fails.",
    "error": "The gate cannot tell, so this is an error.",
}


@frozen
class Standing:
    """One cell, held to its floor and to the baseline."""

    cell: Cell
    tally: Tally
    floor: float = 0.0
    before: Tally | None = None
    """Its count in the baseline."""
    change: Literal["held", "doubt", "worse", "new"] = "held"
    chance: float | None = None
    """How often noise would give some scenario of this suite such a fall."""
    is_edited: bool = False
    """Whether the scenario's inputs or criteria have changed since the baseline."""

    @property
    def is_below_floor(self) -> bool:
        return self.tally.trials > 0 and self.tally.rate < self.floor

    @property
    def is_unproven(self) -> bool:
        """Whether it never passed, and the baseline neither excuses that nor can condemn it."""
        return self.change in ("doubt", "new") and not self.tally.passed

    def __str__(self) -> str:
        before = f"{self.before} → " if self.before else ""
        chance = f", p = {self.chance:.2g}" if self.change == "worse" and self.chance else ""
        edited = ", edited since" if self.is_edited else ""
        return f"{self.cell} ({before}{self.tally}{chance}{edited})"


@frozen(kw_only=True)
class Gate:
    """Whether a replay met its baseline and its minimums. It is true if so.

    `status` is `pass`, `fail`, or `error` where we could not tell. `worse`, `in_doubt` and
    `below_floor` list scenarios, each with its `cell`, its `tally` and the tally from `before`.
    """

    standings: tuple[Standing, ...]
    tally: Tally
    """Of the trials that were asked for."""
    min_accuracy: float | None = None
    is_plain: bool = True
    """Whether no rule was given, so that every trial has to pass."""
    is_complete: bool = True
    """False if a trial errored, or was not run."""
    has_baseline: bool = False
    suite: Pair | None = None
    """The totals of the scenarios that could be compared, in the baseline and now."""
    suite_chance: float = 1.0
    """How often noise would give the suite such a fall."""
    is_suite_worse: bool = False
    not_run: tuple[str, ...] = ()
    """The scenarios that only the baseline has."""

    @property
    def worse(self) -> tuple[Standing, ...]:
        return tuple(each for each in self.standings if each.change == "worse")

    @property
    def in_doubt(self) -> tuple[Standing, ...]:
        return tuple(each for each in self.standings if each.change == "doubt")

    @property
    def below_floor(self) -> tuple[Standing, ...]:
        return tuple(each for each in self.standings if each.is_below_floor)

    @property
    def is_below_minimum(self) -> bool:
        return self.min_accuracy is not None and self.tally.rate < self.min_accuracy

    @property
    def status(self) -> Status:
        if not self.is_complete:
            return "error"
        if self.worse or self.is_suite_worse or self.below_floor or self.is_below_minimum:
            return "fail"
        if self.has_baseline and not self.suite:
            return "error"
        return "error" if any(each.is_unproven for each in self.standings) else "pass"

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        """Explain the outcome. This is empty if no rule was given, since the counts say it all."""
        if self.is_plain:
            return ""
        return "\n".join([*self._baseline_lines(), *self._minimum_lines(), _OUTCOMES[self.status]])

    def _baseline_lines(self) -> Iterator[str]:
        if self.suite:
            yield self._suite_line(*self.suite)
        elif self.has_baseline and self.is_complete:
            yield "The baseline has none of these scenarios in this mode. Save a new one."
        if self.worse:
            yield (
                f"Worse than the baseline, by more than chance explains: {some_of(self.worse, 10)}."
            )
        if self.in_doubt and (self.worse or self.is_suite_worse):
            yield (
                "These passed less often, but have too few trials to tell whether that is chance: "
                f"{some_of(self.in_doubt)}."
            )
        elif self.in_doubt:
            yield f"These passed less often, but that may be chance: {some_of(self.in_doubt)}."
            if any(each.is_unproven for each in self.in_doubt):
                yield "  Give both the baseline and this replay more trials."
        new = [each for each in self.standings if each.change == "new"]
        if new and self.suite:
            new.sort(key=lambda each: each.tally.rate)
            yield f"Not in the baseline: {some_of(new)}."
        if edited := [each.cell for each in self.standings if each.is_edited]:
            yield (
                "Edited since the baseline was saved, and still compared with it: "
                f"{some_of(edited)}."
            )
        if self.not_run:
            yield f"In the baseline, but not run: {some_of(self.not_run)}."

    def _suite_line(self, before: Tally, now: Tally) -> str:
        """Compare the suite's totals. It is not called in line while a scenario is lower."""
        totals = f"{before} → {now}"
        if sum(each.tally.trials for each in self.standings if each.before) > now.trials:
            totals += ", not counting the extra trials"
        if self.is_suite_worse:
            return f"The suite is worse than the baseline: {totals} (p = {self.suite_chance:.2g})."
        if self.worse or self.in_doubt:
            return f"The suite's total against the baseline: {totals}."
        return f"The suite is in line with the baseline: {totals}."

    def _minimum_lines(self) -> Iterator[str]:
        for floor in sorted({each.floor for each in self.below_floor}):
            below = [f"{e.cell} ({e.tally})" for e in self.below_floor if e.floor == floor]
            yield f"Below the minimum accuracy of {floor:g} for one scenario: {some_of(below, 10)}."
        if self.min_accuracy is None or not self.is_complete:
            return
        verb = "is below" if self.is_below_minimum else "meets"
        yield f"An accuracy of {self.tally} {verb} the minimum of {self.min_accuracy:g}."
        hidden = [
            each for each in self.standings if each.tally.trials > 1 and not each.tally.passed
        ]
        if hidden and self.passed and not self.has_baseline:
            yield f"But {some_of(hidden)} never passed. min_scenario_accuracy would catch that."


# How the gate is decided, and where it spends further trials
#
# Against a baseline, the suite as a whole and each scenario are tested for a fall that noise would
# rarely give. Under 5% of unchanged runs may trip the gate, and that share is divided below. A
# scenario that looks worse has its trials doubled until it is cleared, is plainly worse, or has had
# the most that are allowed.

_SUITE_ALARMS = 0.01
_SCENARIO_ALARMS = 0.025
_EARLY_ALARMS = 0.002
"""For each look before the last. Doubling from 1 trial to 20 takes five such looks."""
_DOUBT = 0.15
"""A fall that one scenario would show less often than this by chance is worth further trials."""


@frozen
class Score:
    """How one cell fared. Errored trials are left out, because they say nothing of the agent."""

    cell: Cell
    first: Tally
    """The trials that were asked for. Only these are a fair sample of the whole suite."""
    tally: Tally
    """With the further trials."""
    errors: int = 0


@frozen(kw_only=True)
class Rules:
    """What a replay is held to."""

    baseline: Baseline | None = None
    max_trials: int = 0
    """How many a scenario in doubt may have in all."""
    min_accuracy: float | None = None
    min_scenario_accuracy: float | None = None
    own_floors: Mapping[str, float] = field(factory=dict)
    """By scenario, for those that state one."""
    fingerprints: Mapping[str, str] = field(factory=dict)
    """By scenario."""

    def judge(self, scores: Sequence[Score], is_stopped: bool = False) -> Gate:
        """Decide the gate. *is_stopped* says that some trials were not run."""
        compared = self._compared(scores)
        pairs = [(mark.tally, score.tally) for score, mark in compared]
        first_pairs = [(mark.tally, score.first) for score, mark in compared]
        suite = None
        if compared:
            suite = _total(old for old, _ in first_pairs), _total(new for _, new in first_pairs)
        suite_chance = chance_of_fall(first_pairs)
        ran = {score.cell.scenario for score in scores}
        known = {cell.scenario for cell in self.baseline.marks} if self.baseline else set()
        return Gate(
            standings=tuple(self._standing(score, pairs) for score in scores),
            tally=_total(score.first for score in scores),
            min_accuracy=self.min_accuracy,
            is_plain=self._is_plain,
            is_complete=bool(scores) and not is_stopped and not any(s.errors for s in scores),
            has_baseline=self.baseline is not None,
            suite=suite,
            suite_chance=suite_chance,
            is_suite_worse=suite_chance <= _SUITE_ALARMS,
            not_run=tuple(sorted(known - ran)),
        )

    def further_trials(self, scores: Sequence[Score]) -> dict[Cell, int]:
        """Return how many more trials to give each cell in doubt, unless the gate is settled."""
        if self.baseline is None:
            return {}
        gate = self.judge(scores)
        is_proven = any((each.chance or 0) <= _EARLY_ALARMS for each in gate.worse)
        if is_proven or gate.is_suite_worse or gate.is_below_minimum or not gate.is_complete:
            return {}
        further = {}
        for each in gate.standings:
            # Live trials have real effects, and offline ones would only repeat themselves.
            if each.cell.mode in ("live", "offline"):
                continue
            room = self.max_trials - each.tally.trials
            if room > 0 and (each.change in ("doubt", "worse") or each.is_unproven):
                further[each.cell] = min(each.tally.trials, room)
        return further

    @property
    def _is_plain(self) -> bool:
        given = (self.baseline, self.min_accuracy, self.min_scenario_accuracy)
        return not self.own_floors and all(each is None for each in given)

    @property
    def _common_floor(self) -> float:
        """The floor of a scenario that states none. With no other rule, all trials must pass."""
        if self.min_scenario_accuracy is not None:
            return self.min_scenario_accuracy
        return 1.0 if self.baseline is None and self.min_accuracy is None else 0.0

    def _compared(self, scores: Sequence[Score]) -> list[tuple[Score, Mark]]:
        """Pair each cell that came to a verdict with its mark, if the baseline has one."""
        compared = []
        for score in scores:
            mark = self.baseline.mark_for(score.cell) if self.baseline else None
            if mark and score.first.trials:
                compared.append((score, mark))
        return compared

    def _standing(self, score: Score, pairs: Sequence[Pair]) -> Standing:
        """Hold one cell to its floor and its mark. *pairs* has all cells, before and after."""
        cell, now = score.cell, score.tally
        floor = self.own_floors.get(cell.scenario, self._common_floor)
        if self.baseline is None or not now.trials:
            return Standing(cell, now, floor)
        mark = self.baseline.mark_for(cell)
        if mark is None:
            return Standing(cell, now, floor, change="new")
        before = mark.tally
        is_edited = mark.fingerprint not in (None, self.fingerprints.get(cell.scenario))
        if cell.mode == "offline" and now.rate < before.rate:  # No model, so no noise.
            return Standing(cell, now, floor, before, "worse", None, is_edited)
        own_chance = chance_of_fall([(before, now)])
        has_stopped_passing = not now.passed and before.rate > 0.5
        if own_chance > _DOUBT and not has_stopped_passing:
            return Standing(cell, now, floor, before, "held", None, is_edited)
        chance = chance_of_any_fall(own_chance, [_projected(pair, now.trials) for pair in pairs])
        if chance <= _SCENARIO_ALARMS:
            return Standing(cell, now, floor, before, "worse", chance, is_edited)
        return Standing(cell, now, floor, before, "doubt", chance, is_edited)


def scores_of(trials: Iterable[Trial]) -> list[Score]:
    """Count the passes and the errors of each cell."""
    cells: dict[Cell, list[Trial]] = {}
    for trial in trials:
        cells.setdefault(Cell(trial.scenario, trial.mode, trial.requested_model), []).append(trial)
    scores = []
    for cell, own in cells.items():
        decided = [trial for trial in own if trial.verdict.status != "error"]
        first = [trial for trial in decided if not trial.is_further]
        scores.append(Score(cell, _tally(first), _tally(decided), len(own) - len(decided)))
    return scores


def _projected(pair: Pair, trials: int) -> Pair:
    """Return a scenario's counts as they would probably stand after that many trials.

    Any scenario would have had further trials if it had looked worse, so the correction has to
    count the falls that those could have shown.
    """
    before, after = pair
    more = max(trials - after.trials, 0)
    passes = round(more * _total(pair).rate)
    return before, Tally(after.passed + passes, after.trials + more)


def _tally(trials: Sequence[Trial]) -> Tally:
    return Tally(sum(trial.verdict.passed for trial in trials), len(trials))


def _total(tallies: Iterable[Tally]) -> Tally:
    passed = trials = 0
    for each in tallies:
        passed += each.passed
        trials += each.trials
    return Tally(passed, trials)


# A baseline as a TOML file: a table for each mode, and a sorted line for each scenario
#
#     [safe]
#     late-refund = { passed = 9, trials = 10, fingerprint = "1a2b3c4d" }
#
#     ["safe with claude-haiku-4-5"]
#     late-refund = { passed = 7, trials = 10, fingerprint = "1a2b3c4d" }
#
# It has no date and no commit, so saving it again changes only the lines whose counts changed.

_WITH = " with "
_MOST_TRIALS = 10_000
_OPENING = (
    "# How often each scenario passed, for `replaykit replay --baseline`. You can edit it.\n"
    f"format = {FORMAT}\n"
)


@frozen(kw_only=True)
class _Line:
    passed: int
    trials: int
    fingerprint: str | None = None


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise UsageError(f"There is no baseline {path}.", Remedy("save baseline"))
    tables = parse_toml(read_text(path), path)
    migrate_baseline(tables)
    require_format(tables.pop("format", FORMAT), path)
    marks = {}
    for title, table in tables.items():
        name, _, model = title.partition(_WITH)
        mode = next((each for each in MODES if each == name), None)
        if mode is None or not isinstance(table, dict):
            raise ScenarioError(
                f"{path} is not a baseline: its table {title!r} does not name a mode. "
                f"{suggestion(name, MODES)}"
            )
        for scenario, line in table.items():
            marks[Cell(scenario, mode, model or None)] = _read_mark(line, f"{path}, {scenario}")
    return Baseline(marks)


def write_baseline(path: Path, baseline: Baseline) -> None:
    tables: dict[str, dict[str, Mark]] = {}
    for cell, mark in baseline.marks.items():
        title = f"{cell.mode}{_WITH}{cell.model}" if cell.model else cell.mode
        tables.setdefault(title, {})[cell.scenario] = mark
    text = _OPENING
    for title, marks in sorted(tables.items()):
        text += f"\n[{key_text(title)}]\n"
        for scenario, mark in sorted(marks.items()):
            line: dict[str, Any] = mark.tally._asdict()
            if mark.fingerprint:
                line["fingerprint"] = mark.fingerprint
            text += f"{key_text(scenario)} = {value_text(line)}\n"
    write_files({path: text.encode()})


def scenario_fingerprint(scenario: Scenario) -> str:
    """Digest what the user says and the criteria. A renewed golden does not change this."""
    messages = [turn.message for turn in scenario.basis.turns]
    if scenario.goal:
        messages.append(scenario.goal)
    criteria = [criterion.to_dict() for criterion in scenario.criteria]
    text = json.dumps([messages, scenario.payload, criteria], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _read_mark(table: Any, place: str) -> Mark:
    """Read a scenario's line of a baseline. *place* is for the error message."""
    example = "A line reads: NAME = { passed = 9, trials = 10 }"
    try:
        line: _Line = convert(table, _Line)
    except UsageError as error:
        raise ScenarioError(f"{place}: {error} {example}") from None
    if not 0 <= line.passed <= line.trials or not 1 <= line.trials <= _MOST_TRIALS:
        raise ScenarioError(
            f"{place}: {line.passed} passes in {line.trials} trials is not possible. {example}"
        )
    return Mark(Tally(line.passed, line.trials), line.fingerprint)
