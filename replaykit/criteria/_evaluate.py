"""Check a run against criteria.

This is a pure function of the run, the criteria and the mode. Each criterion is checked by itself,
and an agent that raised fails whatever the criteria say.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias, get_args

from replaykit._errors import UsageError, suggestion
from replaykit._runs.model import Run
from replaykit.criteria._criterion import Criterion, applies, check
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._position import Position
from replaykit.criteria._verdict import Check, Fault, Verdict

Mode: TypeAlias = Literal["live", "safe", "dry", "offline"]
MODES: tuple[Mode, ...] = get_args(Mode)


def evaluate(run: Run, criteria: Iterable[Criterion], *, mode: Mode = "live") -> Verdict:
    """Decide whether a run is right. No agent runs and no model is asked, so a rubric is an error.

    Args:
        run: What the agent did, from a trial, a scenario or `Run.from_messages`.
        criteria: From `generate_criteria`, a scenario, or the classes in `replaykit.criteria`.
        mode: With `dry` or `offline`, the criteria about the path that it took count as well.
    """
    require_mode(mode)
    evidence = Evidence(run, mode)
    crashes = tuple(_crashes(evidence))
    checks = [check(criterion, evidence) for criterion in criteria if applies(criterion, mode)]
    return Verdict((Check("Does not raise.", crashes), *checks) if crashes else tuple(checks))


def require_mode(mode: str) -> None:
    if mode not in MODES:
        raise UsageError(f"There is no mode {mode!r}. {suggestion(str(mode), MODES)}")


def _crashes(evidence: Evidence) -> Iterator[Fault]:
    for number, turn in enumerate(evidence.run.turns, 1):
        if turn.error:
            exception = _exception(turn.error).removeprefix("replaykit._errors.")
            headline = f"turn {number}: the agent raised {exception}"
            yield Fault(headline, position=Position.gap(evidence.end_of(number)), kind="raised")


def _exception(traceback: str) -> str:
    """The exception's own lines, which follow the last frame."""
    lines = traceback.rstrip().splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
    rest = lines[frames[-1] :] if frames else lines
    return next((line for line in rest if not line.startswith(" ")), lines[0].strip())
