"""Run the user's code in a fresh process, which imports the agent as it is now.

A *job* is one of our own functions, bound to its arguments. A `Worker` starts a process for one
job, and the job gets a `Channel` back to its parent. Commands travel on the process's standard
input and events on its standard output, each as one pickled line. What the agent prints goes to a
log, whose end is shown only if the process dies. `call_fresh` is the short way for a job that only
returns a value.

To stop a worker, its parent closes the input, which also happens if the parent dies. The job is
then interrupted as by Ctrl-C, its child processes are ended, and it has a few seconds to close its
fixtures.

A worker can run in a `ScratchCopy` of the project, to try a change away from the user's files.
"""

import _thread
import base64
import faulthandler
import functools
import importlib.util
import io
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import IO, Any, Literal, TypeVar, cast

from attrs import evolve, frozen

from replaykit._errors import ReplaykitError, ReplaykitWarning, UsageError
from replaykit._intercept import guard
from replaykit._intercept.agents import AGENTS
from replaykit._intercept.context import Activation, RunContext, Session
from replaykit._remedies import Remedy
from replaykit._replay.session import refuse_inside_trial
from replaykit._suite.project import Project

T = TypeVar("T")
Job = Callable[["Channel"], Any]
OnEvent = Callable[[str, dict[str, Any]], None]

_PROGRAM = f"import sys; sys.path[:0] = sys.argv[1:]; from {__name__} import main; main()"
_NESTED = "REPLAYKIT_WORKER"
"""Set in the process of `call_fresh`, and so inherited by those that the agent starts."""
_CLEANUP_SECONDS, _KILL_SECONDS = 3, 5
_SHORTEST_IMPORT_LIMIT = 30
_LOG_READ, _LOG_SHOWN = 2**16, 1200

_is_worker = False


def call_fresh(job: Callable[[], T], project: Project, copy: "ScratchCopy | None" = None) -> T:
    """Return what *job* returns in a process that exists only to replay.

    Raises:
        UsageError: The job raised a ReplaykitError, or its process died.
    """
    outcome = Worker(functools.partial(_only_replaying, job), project, copy).wait()
    if outcome.state != "finished":
        raise UsageError(outcome.error or "The agent's process was interrupted.", outcome.remedy)
    return cast(T, outcome.result)


def call_for_agent(agent: str, job: Callable[[], T], project: Project) -> T:
    """Return what *job* returns: in a fresh process if that can import *agent*, or else here."""
    return call_fresh(job, project) if is_importable(agent) else job()


def is_importable(agent: str) -> bool:
    """Check whether another process can import the agent, which it cannot from a notebook."""
    return not (agent in AGENTS and (agent.startswith("__main__:") or "<locals>" in agent))


def refuse_recursion(what: str) -> None:
    """Raise if the function named *what* is called by an agent that is being replayed."""
    refuse_inside_trial(what)
    if guard.INHERITED or _NESTED in os.environ:
        raise UsageError(f"{what} cannot be called from inside a replay, or a process of one.")


def _only_replaying(job: Callable[[], T], channel: "Channel") -> T:
    guard.is_only_replaying = True
    os.environ[_NESTED] = "1"
    return job()


# The parent's side.


@frozen
class JobOutcome:
    """How a worker's job ended."""

    state: Literal["finished", "failed", "stopped"]
    result: Any = None
    error: str | None = None
    remedy: Remedy | None = None


class Worker:
    """A process that runs one job. It starts at once, and someone has to call `wait`."""

    def __init__(self, job: Job, project: Project, copy: "ScratchCopy | None" = None) -> None:
        self.is_stopping = False
        self._redact = project.redactor().redact
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        paths = [os.path.abspath(each) for each in sys.path]
        folder = Path.cwd() if Path.cwd().is_relative_to(project.folder) else project.folder
        # As a run of its own, so that it inherits no guard that an earlier trial has left.
        with Activation(RunContext(Session())):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *paths],
                cwd=copy.locate(folder) if copy else folder,
                env=copy.environment(paths) if copy else None,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
            )
        self._commands = cast(IO[bytes], self._process.stdin)
        self._killer = threading.Timer(_KILL_SECONDS, self._kill)
        self._killer.daemon = True
        self._stopping = threading.Lock()
        self.send((job, copy))

    def send(self, command: object) -> None:
        """Give the job a command, which it takes with `Channel.next_command`."""
        _write(self._commands, command)

    def stop(self) -> None:
        """Ask the process to end, and kill it if it has not done so in a few seconds."""
        with self._stopping:
            if self.is_stopping:
                return
            self.is_stopping = True
        self._killer.start()
        with suppress(OSError):
            self._commands.close()

    def wait(self, on_event: OnEvent = lambda event, data: None) -> JobOutcome:
        """Pass each event to *on_event*, and return the outcome once the process has gone.

        The events are read to their end with no time limit. The process may exit long before a
        busy parent has got through them, and its outcome is the last.
        """
        outcome = None
        with self._log, cast(IO[bytes], self._process.stdout) as events:
            try:
                for message in _read(events):
                    if isinstance(message, JobOutcome):
                        outcome = message
                        break
                    on_event(*message)
                was_stopped = self.is_stopping
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_KILL_SECONDS)
            finally:
                self.stop()
                self._process.wait()
                self._killer.cancel()
            outcome = outcome or (JobOutcome("stopped") if was_stopped else self._crash())
        return evolve(outcome, error=self._redact(outcome.error))

    def _crash(self) -> JobOutcome:
        """Return the outcome of a process that died, with the last lines that it printed."""
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_READ, 0))
        # Secrets go before the text is cut, since half of one would not be recognised.
        printed = self._redact(self._log.read().decode(errors="replace"))[-_LOG_SHOWN:]
        error = f"The agent's process ended early, with status {self._process.returncode}."
        return JobOutcome("failed", error=f"{error}\n{printed}".strip())

    def _kill(self) -> None:
        if self._process.poll() is None:
            _kill_descendants(self._process.pid)
            self._process.kill()


# The worker's side.


def main() -> None:
    """Run the job that the parent sends first. This is the worker's entry point."""
    global _is_worker
    _is_worker = True
    del sys.argv[1:]
    Channel().serve()


class Channel:
    """A job's line to its parent. It takes over the process's standard input and output."""

    def __init__(self) -> None:
        self.on_stop: Callable[[], None] = lambda: None
        """Called when the worker is asked to stop, on another thread than the main one."""
        self._input = _read(os.fdopen(os.dup(0), "rb"))
        self._output = os.fdopen(os.dup(1), "wb")
        # The agent may print, or read its input, without touching the parent's messages.
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(2, 1)
        # A fork that held the output open would keep the parent from noticing a crash.
        if hasattr(os, "register_at_fork"):
            output = self._output.fileno()
            os.register_at_fork(after_in_child=lambda: os.dup2(nowhere, output))
        self._commands: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_stopped = False

    def tell(self, event: str, **data: Any) -> None:
        """Send an event to the parent, from any thread."""
        _write(self._output, (event, data))

    def next_command(self) -> Any:
        """Wait for the parent's next command, and return it."""
        while True:
            with suppress(queue.Empty):  # On Windows, a wait without end cannot be interrupted.
                return self._commands.get(timeout=0.1)

    def serve(self) -> None:
        """Run the job, and send the parent its outcome."""
        job, copy = next(self._input)
        if copy:
            copy.redirect_imports()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        warnings.showwarning = self._tell_warning
        try:
            threading.Thread(target=self._listen, daemon=True).start()
            result = job(self)
            _write(self._output, JobOutcome("stopped" if self._is_stopped else "finished", result))
        except ReplaykitError as error:
            _write(self._output, JobOutcome("failed", error=error.message, remedy=error.remedy))
        except KeyboardInterrupt:
            _write(self._output, JobOutcome("stopped"))
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            threading.Thread(target=_exit_soon, daemon=True).start()
            if self._is_stopped:  # The listener may not get to it before this process ends.
                _kill_descendants(os.getpid())

    def _tell_warning(self, message: object, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, ReplaykitWarning):
            self.tell("notice", text=str(message))

    def _listen(self) -> None:
        """Queue the commands until they end, and then stop the job."""
        for command in self._input:
            self._commands.put(command)
        self._is_stopped = True
        try:
            self.on_stop()
        finally:
            _interrupt_main_thread()
            _kill_descendants(os.getpid())  # The main thread may be waiting for one.
            _exit_soon()


@contextmanager
def import_deadline(project: Project) -> Iterator[None]:
    """In a worker, end the process if the block hangs, and log where it was.

    A trial has a timeout of its own. This is for importing the agent, which comes before that.
    """
    if not _is_worker:
        yield
        return
    seconds = max(project.settings.timeout, _SHORTEST_IMPORT_LIMIT)
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _interrupt_main_thread() -> None:
    """Raise KeyboardInterrupt there. Only a real signal wakes it from a lock or a socket."""
    if hasattr(signal, "pthread_kill") and (thread := threading.main_thread().ident):
        signal.pthread_kill(thread, signal.SIGINT)
    else:
        _thread.interrupt_main()


def _exit_soon() -> None:
    """End the process once fixtures have had time to close, whatever threads the agent left."""
    time.sleep(_CLEANUP_SECONDS)
    _kill_descendants(os.getpid())
    os._exit(0)


def _kill_descendants(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


# A message is one line between two marks. So a reader can pass over what a start-up hook has
# printed, and over a message that an interrupt or a crash has cut short.

_START, _END = b"<replaykit ", b">\n"


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send a user's kind of text, such as a StrEnum, as plain text, which needs no import."""
        if isinstance(value, str) and not type(value).__module__.startswith("replaykit."):
            return str, (str.__str__(value),)
        return NotImplemented


def _write(pipe: IO[bytes], message: object) -> None:
    """Send a message, unless the other side has gone. The pipe's reader will notice that."""
    _Pickler(pickled := io.BytesIO()).dump(message)
    line = b"".join([b"\n", _START, base64.b64encode(pickled.getvalue()), _END])
    with suppress(OSError, ValueError):
        pipe.write(line)
        pipe.flush()


def _read(pipe: IO[bytes]) -> Iterator[Any]:
    for line in pipe:
        if line.startswith(_START) and line.endswith(_END):
            yield pickle.loads(base64.b64decode(line[len(_START) : -len(_END)]))


# A scratch copy of the project.

_NOT_COPIED = {".git", ".hg", ".replaykit", ".tox", ".nox", "node_modules", "__pycache__"}
_NOT_COPIED |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@frozen
class ScratchCopy:
    """A copy of a project's folder, from which a worker imports in place of the original."""

    original: Path
    folder: Path

    def locate(self, path: str | Path) -> Path:
        """Return the same place in the copy, or the path itself if it was not copied."""
        real = Path(path).resolve()
        if real.is_relative_to(self.original):
            copied = self.folder / real.relative_to(self.original)
            return copied if copied.exists() else Path(path)
        return Path(path)

    def environment(self, paths: list[str]) -> dict[str, str]:
        """Return variables with which the agent's own child processes import from the copy too."""
        moved = [str(copied) for each in paths if (copied := self.locate(each)) != Path(each)]
        first = [str(self.folder), str(self.folder / "src"), *moved, os.environ.get("PYTHONPATH")]
        return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, first))}

    def redirect_imports(self) -> None:
        """Make this process import from the copy."""
        sys.path[:] = map(str, [self.folder, self.folder / "src", *map(self.locate, sys.path)])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """As an import hook, take from the copy what an editable install finds in the original."""
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.has_location and (origin := spec.origin):
            copied = self.locate(origin)
            if copied != Path(origin):
                return importlib.util.spec_from_file_location(name, copied)
        return spec


@contextmanager
def scratch_copy(project: Project, changes: Mapping[str, bytes]) -> Iterator[ScratchCopy]:
    """Copy the project for the time of the block, with new contents for the files in *changes*."""
    with tempfile.TemporaryDirectory(prefix="replaykit-", ignore_cleanup_errors=True) as name:
        original = project.folder.resolve()
        copy = ScratchCopy(original, Path(name).resolve() / (original.name or "project"))
        try:
            _copy_files(copy)
            for path, data in changes.items():
                (copy.folder / path).write_bytes(data)
        except OSError as error:
            raise UsageError(f"The project cannot be copied to {name}: {error}") from None
        yield copy


def is_copied(path: Path) -> bool:
    """Check whether a scratch copy has this path. It lacks caches and virtual environments."""
    is_environment = any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS)
    return path.name not in _NOT_COPIED and not is_environment and (path.is_dir() or path.is_file())


def _copy_files(copy: ScratchCopy) -> None:
    links: list[Path] = []

    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = [Path(folder, name) for name in names]
        links.extend(path for path in paths if path.is_symlink())
        return [
            path.name
            for path in paths
            if path.is_symlink() or path == copy.folder.parent or not is_copied(path)
        ]

    shutil.copytree(copy.original, copy.folder, ignore=left_out)
    for link in links:  # Copied as it is, a link could lead back into the original, or nowhere.
        target = copy.locate(os.path.realpath(link))
        (copy.folder / link.relative_to(copy.original)).symlink_to(target)
    if not (marker := copy.folder / "pyproject.toml").exists():
        marker.touch()
