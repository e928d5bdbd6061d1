"""The options of a replay, defined once for Python, the command, pytest and the page.

`ReplayOptions` gives each option's type, and an `Option` beside it says which values it takes and
what it is for. Each front end builds its flags or fields from `OPTIONS`, so a new option needs a
line here and one in `_replay/options.py`, which settles their values. Every pytest run and every
`--help` imports this file, so it needs nothing but the standard library.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args

from replaykit._errors import UsageError, suggestion

Mode: TypeAlias = Literal["safe", "live", "dry", "offline"]
Reads: TypeAlias = Literal["real", "recorded", "fresh"]
User: TypeAlias = Literal["scripted", "adaptive"]
Set: TypeAlias = Literal["happy", "edge"]
FilePath: TypeAlias = str | os.PathLike[str]

MODES: tuple[Mode, ...] = ("live", "safe", "dry", "offline")
"""From the mode that executes the most to the one that executes the least."""

Kind: TypeAlias = Literal["choice", "flag", "switch", "count", "number", "share", "names", "file"]
"""A `flag` can only be turned on. A `switch` can also be turned off, against a setting."""


class Option(NamedTuple):
    """What a front end needs in order to offer one option."""

    kind: Kind
    help: str
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    flag: str | None = None
    """The command-line flag, if it is not the option's name."""

    def flag_for(self, name: str) -> str:
        """Return the flag without its dashes."""
        return self.flag or name.replace("_", "-")

    def checked(self, name: str, value: Any) -> Any:
        """Return the value in its usual form, or raise a UsageError that says what is expected."""
        if self.kind == "choice":
            return checked_choice(name, value, self.choices)
        if self.kind == "share":
            return checked_share(name, value)
        if self.kind in ("flag", "switch"):
            return bool(value)
        if self.kind == "names":
            names = [value] if isinstance(value, str) else list(value)
            if all(isinstance(each, str) and each.strip() for each in names):
                return tuple(dict.fromkeys(names))
        elif self.kind == "file":
            if isinstance(value, str | os.PathLike):
                return Path(value).absolute()
        elif type(value) in ((int,) if self.kind == "count" else (int, float)) and value > 0:
            return value
        raise UsageError(f"{name} must be {_EXPECTED[self.kind]}, not {value!r}.")


_EXPECTED = {
    "count": "a whole number from 1 up",
    "number": "a number above 0",
    "names": "a list of names",
    "file": "the path of a file",
}


def _choice(literal: Any, help: str) -> Option:
    return Option("choice", help, choices=get_args(literal))


class ReplayOptions(TypedDict, total=False):
    """The keywords of `replaykit.replay`. Those with no `Option` take Python objects."""

    root: FilePath | None
    agent: Any
    mode: Annotated[
        Mode | None,
        _choice(
            Mode,
            "Which tools really execute. By default safe, unless the scenario's file sets one.",
        ),
    ]
    reads: Annotated[
        Reads | None,
        _choice(
            Reads,
            "When a tool that is declared to read really executes in safe mode: if the call was "
            "not recorded (real, the default), never (recorded) or always (fresh).",
        ),
    ]
    learn: Annotated[bool, Option("flag", "Store what the real reads answer, for later replays.")]
    guard_writes: Annotated[
        bool | None,
        Option("switch", "In live mode, block a write that is certainly wrong. On by default."),
    ]
    user: Annotated[
        User | None,
        _choice(
            User,
            "scripted sends the recorded messages in order. adaptive has a model play the "
            "recorded user, so that the agent may ask its questions in any order.",
        ),
    ]
    from_turn: Annotated[
        int | None,
        Option("count", "Test from this turn on, and take the earlier ones as recorded.", "N"),
    ]
    trials: Annotated[
        int | None, Option("count", "Run each scenario N times. Once by default.", "N")
    ]
    models: Annotated[
        Iterable[str] | None,
        Option("names", "Replace the agent's main model with this one.", "ID", flag="model"),
    ]
    concurrency: Annotated[
        int | None, Option("count", "How many trials run at once. 4 by default.", "N")
    ]
    timeout: Annotated[
        float | None, Option("number", "The time limit for one trial. 300 by default.", "SECONDS")
    ]
    set: Annotated[
        Set | None, _choice(Set, "Only the usual cases (happy), or only the edge cases.")
    ]
    tags: Annotated[
        Iterable[str] | None,
        Option("names", "Only the scenarios with this tag.", "TAG", flag="tag"),
    ]
    last_failed: Annotated[bool, Option("flag", "Only the scenarios that did not pass last time.")]
    max_cost: Annotated[
        float | None, Option("number", "Stop when the models have cost this much.", "USD")
    ]
    max_tokens: Annotated[
        int | None, Option("count", "Stop when this many tokens have been used.", "N")
    ]
    judge: Callable[..., Any] | Literal[False] | None
    baseline: Annotated[
        FilePath | None,
        Option(
            "file",
            "Fail only if scenarios pass less often than in this saved file, by more than chance "
            "explains.",
        ),
    ]
    save_baseline: Annotated[
        FilePath | None, Option("file", "Save how often each scenario passed, as a baseline.")
    ]
    max_trials: Annotated[
        int | None,
        Option(
            "count",
            "A scenario that looks worse than its baseline gets more trials, up to N. 20 by "
            "default.",
            "N",
        ),
    ]
    min_accuracy: Annotated[
        float | None, Option("share", "Pass if at least this share of all trials passes.", "0..1")
    ]
    min_scenario_accuracy: Annotated[
        float | None,
        Option("share", "Pass if at least this share of each scenario's trials passes.", "0..1"),
    ]


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in ReplayOptions.__annotations__.items()
    if hasattr(hint, "__metadata__")
}

TRIAL_OPTIONS = ("mode", "reads", "learn", "guard_writes", "user", "from_turn", "trials", "models")
"""Those about how a trial runs, which pytest and the page offer too."""


def checked_choice(name: str, value: Any, choices: tuple[str, ...]) -> Any:
    if value not in choices:
        raise UsageError(f"There is no {name} {value!r}. {suggestion(str(value), choices)}")
    return value


def checked_share(name: str, value: float | None) -> float | None:
    if value is not None and (type(value) not in (int, float) or not 0 <= value <= 1):
        raise UsageError(f"{name} must be a share from 0 to 1, such as 0.9, not {value!r}.")
    return value
