"""What a replay can be told, checked and filled in from the project's settings."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict, get_args

from attrs import frozen

from replaykit._errors import UsageError, suggestion
from replaykit._judge.grader import JudgeFunction
from replaykit._replay.driving.targets import Agent
from replaykit._replay.serving.policy import Policy
from replaykit._reports.scenario import Scenario, Set, User, checked_share
from replaykit._store.project import Project, Reads, Root
from replaykit.criteria._evaluate import Mode, require_mode


class ReplayOptions(TypedDict, total=False):
    root: Root
    agent: Agent | None
    mode: Mode | None
    reads: Reads | None
    learn: bool
    guard_writes: bool | None
    user: User | None
    from_turn: int | None
    trials: int | None
    models: Iterable[str] | None
    concurrency: int | None
    timeout: float | None
    set: Set | None
    tags: Iterable[str] | None
    last_failed: bool
    max_cost: float | None
    max_tokens: int | None
    judge: JudgeFunction | None
    baseline: str | os.PathLike[str] | None
    save_baseline: str | os.PathLike[str] | None
    max_trials: int | None
    min_accuracy: float | None
    min_scenario_accuracy: float | None


@frozen(kw_only=True)
class Options:
    project: Project
    agent: Agent | None
    mode: Mode | None
    reads: Reads
    learn: bool
    guard_writes: bool
    user: User | None
    from_turn: int | None
    trials: int
    models: tuple[str, ...]
    concurrency: int
    timeout: float
    set: Set | None
    tags: tuple[str, ...]
    last_failed: bool
    max_cost: float | None
    max_tokens: float | None
    judge: JudgeFunction | None
    baseline: Path | None
    save_baseline: Path | None
    max_trials: int
    min_accuracy: float | None
    min_scenario_accuracy: float | None
    is_rehearsal: bool = False
    """Whether a model has changed the agent, so that no write may execute."""

    def policy(self, scenario: Scenario) -> Policy:
        """Settle the mode, and what goes with it, for one scenario."""
        mode = scenario.mode if self.mode is None else self.mode
        reads = self.reads
        if mode == "live":
            mode = scenario.saved_mode or "live"
        if mode == "live" and (self.is_rehearsal or scenario.source == "suggested"):
            # What a model wrote never gets to write. Real reads are as near to live as it comes.
            mode, reads = "safe", "recorded" if reads == "recorded" else "fresh"
        if self.from_turn and mode not in ("safe", "dry"):
            mode = "safe" if mode == "live" else "dry"
        usual_user = "adaptive" if scenario.goal else self.project.settings.user
        return Policy(
            mode=mode,
            user=self.user or scenario.user or usual_user,
            from_turn=self.from_turn or 1,
            effects=self.project.settings.effects,
            reads=reads,
            learn=self.learn,
            guard_writes=self.guard_writes,
        )

    @property
    def models_to_try(self) -> tuple[str | None, ...]:
        """None stands for the agent's own."""
        return self.models or (None,)

    @classmethod
    def checked(cls, given: ReplayOptions) -> "Options":
        for option in given.keys() - ReplayOptions.__annotations__.keys():
            hint = suggestion(option, ReplayOptions.__annotations__)
            raise UsageError(f"replay has no option {option!r}. {hint}")
        project = Project.find(given.get("root"))
        if (mode := given.get("mode")) is not None:
            require_mode(mode)
        _require_choice("set", given.get("set"), get_args(Set))
        _require_choice("reads", given.get("reads"), get_args(Reads))
        _require_choice("user", given.get("user"), get_args(User))
        if _positive("from_turn", given.get("from_turn"), int):
            _require_able_to_start_late(mode, given)
        reads = given.get("reads") or project.settings.reads
        if given.get("learn"):
            mode = mode or "safe"
            _require_able_to_learn(mode, reads)
        guard_writes = given.get("guard_writes")
        models = _texts("models", given.get("models"))
        require_real_model(models, mode)
        _positive("keep_reports", project.settings.keep_reports, int)

        def positive(name: str, cls: type) -> float | None:
            value = given.get(name)
            return _positive(name, getattr(project.settings, name) if value is None else value, cls)

        if (floor := given.get("min_scenario_accuracy")) is None:
            floor = project.settings.min_scenario_accuracy
        return cls(
            project=project,
            agent=given.get("agent"),
            mode=mode,
            reads=reads,
            learn=bool(given.get("learn")),
            guard_writes=project.settings.guard_writes if guard_writes is None else guard_writes,
            user=given.get("user"),
            from_turn=given.get("from_turn"),
            trials=int(positive("trials", int) or 1),
            models=models,
            concurrency=int(positive("concurrency", int) or 1),
            timeout=positive("timeout", float) or 1,
            set=given.get("set"),
            tags=_texts("tags", given.get("tags")),
            last_failed=given.get("last_failed", False),
            max_cost=positive("max_cost", float),
            max_tokens=positive("max_tokens", int),
            judge=given.get("judge"),
            baseline=_file("baseline", given.get("baseline")),
            save_baseline=_file("save_baseline", given.get("save_baseline")),
            max_trials=int(positive("max_trials", int) or 1),
            # The setting of that name is for the exit code, and the command line passes it in.
            min_accuracy=checked_share("min_accuracy", given.get("min_accuracy")),
            min_scenario_accuracy=checked_share("min_scenario_accuracy", floor),
        )


def require_real_model(models: tuple[str, ...], mode: Mode | None) -> None:
    if models and mode == "offline":
        raise UsageError("Offline mode calls no model, so it cannot try another. Use dry mode.")


def _require_choice(name: str, given: object, choices: tuple[str, ...]) -> None:
    if given is not None and given not in choices:
        raise UsageError(f"There is no {name} {given!r}. {suggestion(str(given), choices)}")


def _require_able_to_learn(mode: Mode, reads: Reads) -> None:
    if mode != "safe":
        raise UsageError(f"Only safe mode learns answers, not {mode} mode. Use --mode safe.")
    if reads == "recorded":
        raise UsageError('With reads = "recorded" no read executes. To learn, add --reads real.')


def _require_able_to_start_late(mode: Mode | None, given: ReplayOptions) -> None:
    if mode not in (None, "safe", "dry"):
        raise UsageError(f"--from-turn runs safe or dry, not {mode}. Use --mode safe.")
    if given.get("baseline") or given.get("save_baseline"):
        raise UsageError(
            "--from-turn tests only a part of each scenario, so it cannot be held to a baseline, "
            "or become one. Leave out one of the two."
        )


def _texts(name: str, given: Iterable[str] | None) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise UsageError(f"{name} must be a list of names, not {given!r}.")
    return tuple(dict.fromkeys(texts))


def _file(name: str, given: object) -> Path | None:
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{name} must be the path of a file, not {given!r}.")
    return Path(given).absolute()


def _positive(name: str, value: object, cls: type) -> float | None:
    if value is None:
        return None
    if not isinstance(value, int | float) or type(value) not in (int, cls) or not value > 0:
        kind = "a whole number from 1 up" if cls is int else "a number above 0"
        raise UsageError(f"{name} must be {kind}, not {value!r}.")
    return value
