"""The trials of one replay."""

from collections import Counter
from functools import cached_property

from attrs import field, frozen

from replaykit._runs.model import Run
from replaykit.criteria._diff import Diff, diff
from replaykit.criteria._evaluate import Mode
from replaykit.criteria._verdict import Verdict


@frozen(kw_only=True)
class Trial:
    """One attempt at one scenario."""

    scenario: str
    """The scenario's name."""
    number: int = 1
    mode: Mode = "live"
    run: Run = field(factory=Run, repr=False)
    golden: Run = field(factory=Run, repr=False)
    verdict: Verdict
    requested_model: str | None = None
    """The override that it ran with."""
    throttled: int = 0
    """How many of its requests the provider turned away for rate or overload."""

    @property
    def model(self) -> str | None:
        """The main model, as it named itself when it answered."""
        return call.model if (call := self.run.main_call) else None

    @property
    def label(self) -> str:
        """The scenario's name, and the override if there is one."""
        return self.scenario + (f" [{self.requested_model}]" if self.requested_model else "")

    @cached_property
    def diff(self) -> Diff:
        return diff(self.golden, self.run)

    def __str__(self) -> str:
        return f"{self.label}  {self.verdict.status.upper()}  {self.verdict.explanation}"


@frozen
class Report:
    trials: tuple[Trial, ...]

    @property
    def passed(self) -> bool:
        """Whether there were trials, and all of them passed."""
        return bool(self.trials) and all(trial.verdict.passed for trial in self.trials)

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter[str](trial.verdict.status for trial in self.trials)
        return {status: counted[status] for status in ("pass", "fail", "error")}

    @property
    def accuracy(self) -> float:
        """The share of all trials that passed."""
        return self.counts["pass"] / len(self.trials) if self.trials else 0.0

    @property
    def consistency(self) -> float | None:
        """The share of scenarios whose trials with one model all agree. None without repeats."""
        statuses: dict[tuple[str, str | None], list[str]] = {}
        for trial in self.trials:
            key = trial.scenario, trial.requested_model
            statuses.setdefault(key, []).append(trial.verdict.status)
        agree = [len(set(each)) == 1 for each in statuses.values() if len(each) > 1]
        return sum(agree) / len(agree) if agree else None

    @property
    def summary(self) -> str:
        counts = self.counts
        return f"{counts['pass']} passed, {counts['fail']} failed, {counts['error']} errored"

    def assert_passed(self) -> None:
        """Raise an AssertionError that explains each trial that did not pass."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        """So that `assert replay(...)` means what it seems to."""
        return self.passed

    def __str__(self) -> str:
        wrong = dict.fromkeys(str(trial) for trial in self.trials if not trial.verdict.passed)
        return "\n".join([*wrong, self.summary])
