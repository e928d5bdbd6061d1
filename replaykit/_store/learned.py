"""The real answers that `--learn` keeps, so that a safe replay needs no back end.

They are stored as the calls of a run with one turn, in the scenario's folder.
"""

from collections.abc import Sequence
from pathlib import Path

from replaykit._runs.model import Run, ToolCall, Turn
from replaykit._store.readable import recording_files
from replaykit._store.recordings import read_run
from replaykit._store.scenarios import LEARNED_FILE
from replaykit._store.transactions import changing, commit


def save_learned(folder: Path, calls: Sequence[ToolCall]) -> None:
    """Add some answers. One to a call that has been learned before takes its place."""
    path = folder / LEARNED_FILE
    with changing(folder):
        before = read_run(path).tool_calls if path.exists() else ()
        kept = list(before)
        for call in calls:
            kept = [old for old in kept if (old.name, old.arguments) != (call.name, call.arguments)]
            kept.append(call)
        # In an order of their own, so that the file does not change with that of the trials.
        kept.sort(key=lambda call: (call.name, repr(call.plain_args)))
        if tuple(kept) != before:
            commit(folder, recording_files(path, Run((Turn(tool_calls=tuple(kept)),))))
