"""What one replay was told, and which scenarios it therefore runs.

An option's value is the one that the caller gave, or else the project's setting of that name.
`_options.py` lists the options, and the front ends that offer them.
"""

import fnmatch
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from attrs import frozen

from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._llm.judge import JudgeFunction
from replaykit._options import OPTIONS, Mode, Reads, ReplayOptions, Set, User
from replaykit._replay.modes import Policy
from replaykit._replay.targets import Agent
from replaykit._suite.history import last_failed
from replaykit._suite.project import Project
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import (
    find_folder,
    folder_for,
    is_scenario,
    read_scenario,
    scenario_folders,
)

_NOT_FROM_SETTINGS = ("user", "min_accuracy")
"""A scenario's own `user` comes before the setting, and `min_accuracy` is for the exit code."""


@frozen(kw_only=True)
class Options:
    """The options of one replay, checked. `replaykit.replay` describes each."""

    project: Project
    reads: Reads
    guard_writes: bool
    trials: int
    concurrency: int
    timeout: float
    max_trials: int
    agent: Agent | None = None
    judge: JudgeFunction | Literal[False] | None = None
    mode: Mode | None = None
    learn: bool = False
    user: User | None = None
    from_turn: int | None = None
    models: tuple[str, ...] = ()
    set: Set | None = None
    tags: tuple[str, ...] = ()
    last_failed: bool = False
    max_cost: float | None = None
    max_tokens: int | None = None
    baseline: Path | None = None
    save_baseline: Path | None = None
    min_accuracy: float | None = None
    min_scenario_accuracy: float | None = None
    is_rehearsal: bool = False
    """Whether a model has changed the agent, so that no write may execute."""

    @classmethod
    def checked(cls, given: ReplayOptions) -> "Options":
        """Fill in what was not given from the settings. Raises UsageError for a bad value."""
        for name in given.keys() - ReplayOptions.__annotations__.keys():
            hint = suggestion(name, ReplayOptions.__annotations__)
            raise UsageError(f"replay has no option {name!r}. {hint}")
        project = Project.find(given.get("root"))
        OPTIONS["trials"].checked("keep_reports", project.settings.keep_reports)
        values = {}
        for name, option in OPTIONS.items():
            value = given.get(name)
            if value is None and name not in _NOT_FROM_SETTINGS:
                value = getattr(project.settings, name, None)
            if value is not None:
                values[name] = option.checked(name, value)
        if values.get("learn"):
            values.setdefault("mode", "safe")
        return cls(project=project, agent=given.get("agent"), judge=given.get("judge"), **values)

    def __attrs_post_init__(self) -> None:
        require_real_model(self.models, self.mode)
        if self.learn and self.mode != "safe":
            raise UsageError(
                f"Real answers can be learned only in safe mode, not in {self.mode} mode."
            )
        if self.learn and self.reads == "recorded":
            raise UsageError(
                'With reads = "recorded" no read executes, so there is nothing to learn. Set '
                'reads to "real".'
            )
        if self.from_turn and self.mode in ("live", "offline"):
            raise UsageError(
                f"A replay from a later turn needs safe or dry mode, not {self.mode} mode."
            )
        if self.from_turn and (self.baseline or self.save_baseline):
            raise UsageError(
                "A replay from a later turn tests only a part of each scenario, so it cannot be "
                "compared with a baseline or saved as one. Leave out either the turn or the "
                "baseline."
            )

    @property
    def names_judge(self) -> bool:
        """Whether the judge is given, so that none has to be found."""
        return bool(self.judge) or self.project.settings.judge.is_given

    @property
    def wants_judge(self) -> bool:
        return self.judge is not False and bool(self.judge or self.project.settings.judge.enabled)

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
            has_judge=self.wants_judge and (self.names_judge or bool(scenario.basis.exchanges)),
        )

    @property
    def models_to_try(self) -> tuple[str | None, ...]:
        """None stands for the agent's own."""
        return self.models or (None,)


def require_real_model(models: tuple[str, ...], mode: Mode | None) -> None:
    if models and mode == "offline":
        raise UsageError(
            "Offline mode calls no model, so it cannot try another one. Use safe or dry mode."
        )


def select(project: Project, names: Sequence[str]) -> dict[str, Path]:
    """Return the folders of the scenarios with these names or globs. With none, return all."""
    all_folders = functools.cache(lambda: scenario_folders(project))  # A name needs no listing.
    if not names and not all_folders():
        raise ScenarioError(
            f"There are no scenarios in {project.root}. Make one with `replaykit record NAME`."
        )
    chosen = {} if names else all_folders()
    for name in names:
        folders = {} if is_scenario(folder_for(project, name)) else all_folders()
        matching = {each: folders[each] for each in folders if fnmatch.fnmatchcase(each, name)}
        chosen |= matching or {name: find_folder(project, name)}
    return chosen


@frozen
class Selection:
    enabled: dict[str, Scenario | ScenarioError]
    """One that cannot be read may be among them."""
    disabled: list[str]


def pick(names: Sequence[str], options: Options) -> Selection:
    folders = select(options.project, names)
    failed = last_failed(options.project) if options.last_failed else folders
    found = {
        name: _read(folder, options.project) for name, folder in folders.items() if name in failed
    }
    picked = {name: each for name, each in found.items() if _is_picked(each, options)}
    enabled = {name: each for name, each in picked.items() if getattr(each, "enabled", True)}
    if not enabled:
        why = (
            "is disabled (see `replaykit enable`)"
            if picked
            else "lacks the set or the tags that you chose"
        )
        why = why if found else "passed its last replay, or has never been replayed"
        raise ScenarioError(f"There is nothing to run: each scenario {why}.")
    return Selection(enabled, [name for name in picked if name not in enabled])


def _read(folder: Path, project: Project) -> Scenario | ScenarioError:
    try:
        return read_scenario(folder, project)
    except ScenarioError as error:
        return error


def _is_picked(scenario: Scenario | ScenarioError, options: Options) -> bool:
    if isinstance(scenario, ScenarioError):
        return True
    has_tag = not options.tags or not set(options.tags).isdisjoint(scenario.tags)
    return has_tag and options.set in (None, scenario.set)
