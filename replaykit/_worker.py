"""Call one of our functions in a fresh process, which imports the agent as it is now."""

import faulthandler
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, TypeVar, cast

from attrs import frozen

from replaykit._errors import ReplaykitError, UsageError
from replaykit._intercept import guard
from replaykit._intercept.context import Activation, RunContext, Session
from replaykit._intercept.toolbox import AGENTS
from replaykit._replay.session import refuse_inside_trial
from replaykit._suite.project import Project

T = TypeVar("T")

_VARIABLE = "REPLAYKIT_WORKER"
_LOG_SHOWN = 600
_PROGRAM = f"import sys; sys.path[:0] = sys.argv[2:]; from {__name__} import main; main()"


@frozen
class Copy:
    """A scratch copy of a project."""

    original: Path
    folder: Path

    def twin(self, path: str | Path) -> Path:
        """The same place in the copy, or the path itself if it was not copied."""
        real = Path(path).resolve()
        if real.is_relative_to(self.original):
            twin = self.folder / real.relative_to(self.original)
            return twin if twin.exists() else Path(path)
        return Path(path)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """As an import hook, take from the copy what an editable install finds in the original."""
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.has_location and (origin := spec.origin):
            twin = self.twin(origin)
            return (
                spec if twin == Path(origin) else importlib.util.spec_from_file_location(name, twin)
            )
        return spec


def refuse_recursion(what: str) -> None:
    refuse_inside_trial(what)
    if guard.INHERITED or _VARIABLE in os.environ:
        raise UsageError(f"{what} cannot be called from inside a replay, or a process of one.")


def is_only_here(agent: str) -> bool:
    """Whether no other process can import it, as with one from a notebook."""
    return agent in AGENTS and (agent.startswith("__main__:") or "<locals>" in agent)


def call_fresh(job: Callable[[], T], project: Project, copy: Copy | None = None) -> T:
    """The job's result, or its ReplaykitError. What the process prints is dropped."""
    paths = [os.path.abspath(each) for each in sys.path]
    here = Path.cwd() if Path.cwd().is_relative_to(project.folder) else project.folder
    environment = {**os.environ, _VARIABLE: "1"}
    if copy:  # For the processes that the agent starts in turn.
        twins = [str(twin) for each in paths if (twin := copy.twin(each)) != Path(each)]
        own = [str(copy.folder), str(copy.folder / "src"), *twins, os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, own))
    with tempfile.TemporaryDirectory(prefix="replaykit-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps((job, copy)))
        # As a run of its own, so that it inherits no guard that an earlier trial has left.
        with (folder / "log").open("wb") as log, Activation(RunContext(Session())):
            status = subprocess.call(
                [sys.executable, "-P", "-c", _PROGRAM, name, *paths],
                cwd=copy.twin(here) if copy else here,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return cast(T, _result(folder, status, project))


@contextmanager
def import_deadline(seconds: float) -> Iterator[None]:
    """A trial has its own timeout. This ends a worker that hangs before it gets that far."""
    if _VARIABLE not in os.environ:
        yield
        return
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def main() -> None:
    folder = Path(sys.argv[1])
    del sys.argv[1:]
    guard.is_only_replaying = True
    job, copy = pickle.loads((folder / "job").read_bytes())
    if copy:
        sys.path[:] = [
            str(copy.folder),
            str(copy.folder / "src"),
            *map(str, map(copy.twin, sys.path)),
        ]
        sys.meta_path.insert(0, copy)
    try:
        result = job()
    except ReplaykitError as error:
        result = UsageError(str(error))
    (folder / "result").write_bytes(pickle.dumps(result))
    os._exit(0)  # A thread that the agent left running must not hold up the caller.


def _result(folder: Path, status: int, project: Project) -> Any:
    redactor = project.redactor()
    if status or not (folder / "result").exists():
        log = redactor.redact((folder / "log").read_text(encoding="utf-8", errors="replace"))
        raise UsageError(
            f"The agent's process ended early, with status {status}.\n{log[-_LOG_SHOWN:]}".strip()
        )
    result = pickle.loads((folder / "result").read_bytes())
    if isinstance(result, ReplaykitError):
        raise UsageError(redactor.redact(str(result)))
    return result
