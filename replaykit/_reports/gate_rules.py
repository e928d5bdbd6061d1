"""How the gate is decided, and where it spends further trials.

Against a baseline, the suite as a whole and each scenario are tested for a fall that noise would
rarely give. Under 5% of unchanged runs may trip the gate, and that share is divided below. A
scenario that looks worse has its trials doubled until it is cleared, is plainly worse, or has had
the most that are allowed.
"""

from collections.abc import Iterable, Mapping, Sequence

from attrs import field, frozen

from replaykit._reports.baseline import Baseline, Cell, Mark
from replaykit._reports.gate import Gate, Standing
from replaykit._reports.statistics import Pair, Tally, chance_of_any_fall, chance_of_fall
from replaykit._reports.trial import Trial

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
        """How many more trials to give each cell in doubt. None, once the outcome is settled."""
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
        if self.min_scenario_accuracy is not None:
            return self.min_scenario_accuracy
        return 1.0 if self.baseline is None and self.min_accuracy is None else 0.0

    def _compared(self, scores: Sequence[Score]) -> list[tuple[Score, Mark]]:
        compared = []
        for score in scores:
            mark = self.baseline.mark_for(score.cell) if self.baseline else None
            if mark and score.first.trials:
                compared.append((score, mark))
        return compared

    def _standing(self, score: Score, pairs: Sequence[Pair]) -> Standing:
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
    """A scenario as it would probably stand after that many trials.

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
