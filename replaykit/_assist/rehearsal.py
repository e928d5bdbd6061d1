"""A *rehearsal* is a replay in which only the tools that are declared to read may execute.

`improve` and the eval tools run what a model wrote this way, in a worker process. A rehearsal also
reports how the tools were declared, so that an edit which changes that can be refused.
"""

import inspect
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from replaykit._authoring.exchange import python_checks
from replaykit._errors import UsageError
from replaykit._intercept.agents import AGENTS
from replaykit._intercept.toolbox import PROCESS_TOOLBOX
from replaykit._options import Mode
from replaykit._replay.runner import Replay
from replaykit._replay.targets import import_function
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.scenario_file import readable_files
from replaykit._worker import import_deadline

Declarations = dict[str, tuple[str | None, bool]]
"""For each tool, its effect and whether it may run live."""


@frozen
class Rehearsal:
    """A rehearsal's report, and what its process found in the agent's code."""

    report: Report
    declarations: Declarations
    checks: frozenset[Path]
    """The files that define the Python checks, from the project's folder."""


def rehearse(
    names: Sequence[str],
    *,
    root: Path,
    agent: str,
    trials: int,
    mode: Mode | None = None,
    models: Sequence[str] = (),
    expected: Declarations | None = None,
) -> Rehearsal:
    """Replay scenarios with no write, and leave the history alone.

    A trial that would be live is a safe one whose declared reads always execute. Nothing runs if
    the tools are not declared as *expected*.
    """
    project = Project.find(root)
    with import_deadline(project):
        replay = Replay(
            names, True, root=root, agent=agent, mode=mode, trials=trials, models=models
        )
    declared: Declarations = {
        n: (t.info.effect, t.live) for n, t in PROCESS_TOOLBOX.tools().items()
    }
    # An agent that cannot be imported declares nothing, and its trials will say why.
    is_imported = agent in AGENTS or agent.rpartition(":")[0] in sys.modules
    if expected is not None and is_imported and declared != expected:
        changed = sorted({name for name, _ in declared.items() ^ expected.items()})
        raise UsageError(f"it changes how {', '.join(changed)} is declared")
    return Rehearsal(replay.run(keep=False), declared, _check_files(project))


def graders(project: Project) -> set[str]:
    """Return the import paths of the user's functions that decide verdicts."""
    checks = [each for file in readable_files(project) for each in python_checks(file)]
    return set(filter(None, [*checks, project.settings.judge.function]))


def _check_files(project: Project) -> frozenset[Path]:
    """Return the files that define the graders, which may not be the modules that name them."""
    files = set()
    for path in graders(project):
        if path.partition(":")[0] in sys.modules:
            with suppress(TypeError, ValueError):
                file = inspect.getfile(inspect.unwrap(import_function(path, project)))
                files.add(Path(file).resolve().relative_to(project.folder.resolve()))
    return frozenset(files)
