"""Keeps tools from executing where a trial's own scope cannot reach.

That is in threads that belong to no run, and in child processes. A child cannot be served, so it
refuses the call and leaves a note in a file, which makes the trial an error.
"""

import json
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from attrs import asdict, define, field, frozen

from replaykit._errors import CallRefused
from replaykit._instrument.specs import ToolSpec

VARIABLE = "REPLAYKIT_GUARD"


@define(eq=False)
class Guard:
    notes: str
    """The file in which child processes name what they refused."""
    dry: bool
    withheld: tuple[str, ...] = field(default=(), converter=tuple[str, ...])
    """The tools that even a live trial must not execute. `*` is all but the *permitted*."""
    permitted: tuple[str, ...] = field(default=(), converter=tuple[str, ...])
    _json: str | None = field(default=None, init=False)

    def as_json(self) -> str:
        """How it reaches a child process. Until it is asked for, there can be no notes."""
        self._json = self._json or json.dumps(asdict(self, filter=lambda each, _: each.init))
        return self._json

    def blocks(self, tool: ToolSpec) -> bool:
        if tool.name in self.withheld:
            return True
        if tool.effect == "local":
            return False
        unlisted = "*" in self.withheld and tool.name not in self.permitted
        return self.dry or not tool.live or unlisted

    def take_notes(self) -> list[str]:
        if self._json is None or not os.path.exists(self.notes):
            return []
        notes = Path(self.notes).read_text(encoding="utf-8").splitlines()
        os.unlink(self.notes)
        return notes


@frozen(eq=False)
class Post:
    """A guard on duty, and what to tell when it refuses a call."""

    guard: Guard
    report: Callable[[ToolSpec], None]
    spares_main_thread: bool = False


POSTS: list[Post] = []
"""The trials of this process that are still executing."""
INHERITED: list[Guard] = []
"""The guards of the trials that this process is a child of."""
ON_DUTY: list[Post | Guard] = []
"""Both of those, so that an idle call has one thing to look at."""
_lock = threading.Lock()


def post(duty: Post) -> None:
    with _lock:
        POSTS.append(duty)
        ON_DUTY.append(duty)
        if duty.guard.dry:
            _publish()


def relieve(duty: Post) -> None:
    with _lock:
        if duty in POSTS:
            POSTS.remove(duty)
            ON_DUTY.remove(duty)
        if duty.guard.dry:
            _publish()


def refuse_if_inherited(tool: ToolSpec) -> None:
    if blocking := [guard for guard in INHERITED if guard.blocks(tool)]:
        for guard in blocking:
            with open(guard.notes, "a", encoding="utf-8") as notes:
                notes.write(f"{tool.name}\n")
        raise CallRefused(f"{tool.name} was not executed: a replay started this process.")


def refuse_if_stray(tool: ToolSpec) -> None:
    """For a call that belongs to no run, and so could be any trial's."""
    if blocking := [each for each in _on_duty() if each.guard.blocks(tool)]:
        for each in blocking:
            each.report(tool)
        raise CallRefused(
            f"{tool.name} was not executed: it was called from outside any @replaykit.agent "
            "while a trial that must not execute it was still running."
        )


def for_child(own: Guard | None, belongs_to_a_run: bool) -> str:
    """The value of VARIABLE for a child process."""
    guards = [own] if belongs_to_a_run else [each.guard for each in _on_duty()]
    return _as_json(filter(None, [*INHERITED, *guards]))


def inherit(value: str) -> None:
    """Become a child of the trials in *value*."""
    global _lock
    _lock = threading.Lock()  # Another thread may have held it at a fork.
    POSTS.clear()
    INHERITED[:] = [Guard(**fields) for fields in json.loads(value)]
    ON_DUTY[:] = INHERITED
    _publish()


def _as_json(guards: Iterable[Guard]) -> str:
    return f"[{', '.join([guard.as_json() for guard in guards])}]"


def _on_duty() -> list[Post]:
    in_main = threading.current_thread() is threading.main_thread()
    return [each for each in tuple(POSTS) if not (each.spares_main_thread and in_main)]


def _publish() -> None:
    """The variable covers ways of starting a process that we do not follow: `os.posix_spawn`."""
    running = [each.guard for each in POSTS if each.guard.dry and not each.spares_main_thread]
    if guards := [*INHERITED, *running]:
        os.environ[VARIABLE] = _as_json(guards)
    else:
        os.environ.pop(VARIABLE, None)


inherit(os.environ.get(VARIABLE) or "[]")
