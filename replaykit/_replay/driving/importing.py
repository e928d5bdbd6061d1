"""Import what a scenario or a setting names."""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from replaykit._errors import CallRefused, UsageError, suggestion
from replaykit._instrument.active import Activation, Scope, Strand
from replaykit._instrument.guard import Guard, keep
from replaykit._instrument.intercept import delivery_of
from replaykit._instrument.patches.http import follow_models
from replaykit._instrument.patches.processes import follow_processes
from replaykit._instrument.patches.threads import follow_threads
from replaykit._instrument.providers.request import ModelRequest
from replaykit._instrument.registry import AGENTS
from replaykit._instrument.request_log import RequestLog, refused
from replaykit._instrument.specs import Args, Kwargs, ToolSpec
from replaykit._store.project import Project


def import_path(path: str, project: Project) -> Any:
    """The object at `module:name`, with the project's own folders searched first."""
    module_name, _, name = path.rpartition(":")
    if not module_name or not name:
        meant = ":".join(path.rsplit(".", 1)) if re.fullmatch(r"[\w.]+\.(?!py$)\w+", path) else None
        advice = f"Did you mean {meant}?" if meant else "One looks like shop.support:support."
        raise UsageError(f"{path!r} is no import path. {advice}")
    if "<locals>" in name or module_name == "__main__":
        raise UsageError(f"{path} cannot be imported. Define it at the top level of a module.")
    module_name = re.sub(r"[/\\]", ".", module_name.removesuffix(".py")).lstrip(".")
    for folder in (Path.cwd(), project.folder / "src", project.folder):
        if folder.is_dir() and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    known = set(AGENTS)
    try:
        found = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        # An agent that was decorated above the failing line must not be found by the next look.
        for agent in AGENTS.keys() - known:
            if agent.partition(":")[0] not in sys.modules:
                del AGENTS[agent]
        raise UsageError(f"{path} cannot be imported: {type(error).__name__}: {error}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{path}: there is no {part!r}. {suggestion(part, _names_in(found))}")
        found = getattr(found, part)
    return found


def _names_in(owner: Any) -> Iterator[str]:
    """Its public names, but for the classes that it only imports, such as a framework's Agent."""
    for name in dir(owner):
        value = inspect.getattr_static(owner, name, None)
        is_borrowed = isinstance(value, type) and inspect.getmodule(value) is not owner
        if not name.startswith("_") and not is_borrowed:
            yield name


def import_function(path: str, project: Project) -> Any:
    if not callable(found := import_path(path, project)):
        raise UsageError(f"{path} is not a function: its type is {type(found).__name__}.")
    return found


def run_setup(project: Project) -> None:
    if project.settings.setup:
        _once(import_function(project.settings.setup, project))


@functools.cache
def _once(setup: Any) -> None:
    if delivery_of(setup) != "value":
        raise UsageError(
            "The setup function must be a plain one. What has to be awaited or closed "
            "belongs in provide or factory."
        )
    try:
        setup()
    except Exception as error:
        raise UsageError(f"The setup function raised {type(error).__name__}: {error}") from error


@contextmanager
def guarded_imports(guard: Guard, offline: bool = False) -> Iterator[None]:
    """A module may call tools as it is imported: itself, through its agent, or in a thread."""
    follow_threads()
    follow_processes()
    if offline:
        follow_models()
    scope = _ImportScope(guard, offline)
    try:
        with Activation(Strand(scope)):
            yield
    finally:
        scope.closed = True
        keep(guard)
    # The module may have swallowed the error.
    if refused := [*scope.refused, *guard.take_refusals()]:
        raise _refusal(refused[0])


class _ImportScope(Scope):
    guard: Guard

    def __init__(self, guard: Guard, offline: bool) -> None:
        super().__init__()
        self.sees_models = self.is_offline = offline
        self.guard = guard
        self.refused: list[str] = []

    def begin_call(self, strand: Strand, tool: ToolSpec, args: Args, kwargs: Kwargs) -> None:
        if self.guard.blocks(tool):
            self.refused.append(tool.name)
            raise _refusal(tool.name)

    def begin_request(self, strand: Strand, request: ModelRequest) -> RequestLog | None:
        if request.counts_tokens and not self.closed:  # A constructor can often do without.
            return refused(request, "tokens cannot be counted offline, on import")
        self.pass_request(request.endpoint)
        return None

    def pass_request(self, endpoint: str) -> None:
        if not self.closed:
            self.refused.append(f"The model ({endpoint})")
            raise _refusal(self.refused[-1])


def _refusal(tool: str) -> CallRefused:
    return CallRefused(
        f"{tool} is called on import or in setup, and this replay must not execute it. "
        'Move the call under `if __name__ == "__main__":`, or into the agent.'
    )
