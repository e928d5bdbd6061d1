"""What a replay can be told, checked and filled in from the project's settings."""

import fnmatch
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict, get_args

from attrs import frozen

from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._intercept.guard import Guard
from replaykit._llm.judge import JudgeFunction
from replaykit._replay.targets import Agent
from replaykit._suite.history import last_failed
from replaykit._suite.project import DeclaredEffect, Project, Reads, Root
from replaykit._suite.scenario import Scenario, Set, User, checked_share
from replaykit._suite.scenario_file import find_folder, read_scenario, scenario_folders
from replaykit.criteria._evaluate import Mode, require_mode

# What a trial may execute, and how the rest is served.
#
# | Mode | Reads | Writes |
# |---|---|---|
# | live | real | real |
# | safe | recorded, or else real if they are declared | served |
# | dry, offline | served | served |


@frozen(kw_only=True)
class Policy:
    mode: Mode
    effects: dict[str, DeclaredEffect]
    """Those that the project's settings declare."""
    reads: Reads = "real"
    learn: bool = False
    guard_writes: bool = True
    user: User = "scripted"
    from_turn: int = 1
    """The turns before it are served, model and all."""

    @property
    def is_adaptive(self) -> bool:
        """Whether a model plays the user. Offline, none is asked."""
        return self.user == "adaptive" and self.mode != "offline"

    @property
    def withholds_writes(self) -> bool:
        return self.mode != "live"

    @property
    def follows_the_path(self) -> bool:
        """Whether a call that the golden has no answer for fails the trial."""
        return self.mode in ("dry", "offline")

    @property
    def prefers_real_reads(self) -> bool:
        """Whether a declared read executes even if its answer is recorded."""
        return self.reads == "fresh"

    def may_withhold(self, guard: Guard) -> bool:
        """Whether a trial under that guard counts on some tool not executing."""
        return self.withholds_writes or self.guard_writes or bool(guard.withheld)

    def guard(self, scenario: Scenario) -> Guard:
        """A new one, for one trial or one import."""
        withheld, permitted = [], []
        for name, setting in scenario.tools.items():
            if setting.is_withheld:
                withheld.append(scenario.current_name(name))
            elif setting.use == "real":
                permitted.append(scenario.current_name(name))
        return Guard(
            refusals_file=os.path.join(tempfile.gettempdir(), f"replaykit-{os.urandom(16).hex()}"),
            withholds_writes=self.withholds_writes,
            runs_reads=self.reads != "recorded" and not self.follows_the_path,
            effects=self.effects,
            withheld=withheld,
            permitted=permitted,
        )


# What a replay can be told, checked and filled in from the project's settings.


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


# Choose the scenarios to run.


def select(project: Project, names: Sequence[str]) -> dict[str, Path]:
    """The folders of the scenarios with these names or globs or, with none, of all."""
    folders = scenario_folders(project)
    if not names and not folders:
        raise ScenarioError(
            f"There are no scenarios in {project.root}. Make one with `replaykit record NAME`."
        )
    chosen = {} if names else folders
    for name in names:
        is_glob = isinstance(name, str) and name not in folders
        matching = [each for each in folders if is_glob and fnmatch.fnmatchcase(each, name)]
        chosen |= {each: folders[each] for each in matching} or {name: find_folder(project, name)}
    return chosen


@frozen
class Selection:
    enabled: dict[str, Scenario | ScenarioError]
    """One that cannot be read may be among them."""
    disabled: list[str]


def pick(names: Sequence[str], options: Options) -> Selection:
    folders = select(options.project, names)
    failed = last_failed(options.project) if options.last_failed else folders
    found = {name: _read(folder) for name, folder in folders.items() if name in failed}
    picked = {name: each for name, each in found.items() if _is_picked(each, options)}
    enabled = {name: each for name, each in picked.items() if getattr(each, "enabled", True)}
    if not enabled:
        why = (
            "is disabled (see `replaykit enable`)"
            if picked
            else "is outside that set or those tags"
        )
        why = why if found else "passed its last replay, or has had none"
        raise ScenarioError(f"There is nothing to run: each scenario {why}.")
    return Selection(enabled, [name for name in picked if name not in enabled])


def _read(folder: Path) -> Scenario | ScenarioError:
    try:
        return read_scenario(folder)
    except ScenarioError as error:
        return error


def _is_picked(scenario: Scenario | ScenarioError, options: Options) -> bool:
    if isinstance(scenario, ScenarioError):
        return True
    has_tag = not options.tags or not set(options.tags).isdisjoint(scenario.tags)
    return has_tag and options.set in (None, scenario.set)
