"""Turn a finished production run into what is stored, without its secrets.

This is the costly part of capture, so it happens on the writer's thread, and only for the runs that
are kept. The redactors of recent threads are remembered, so that a secret has one number in all the
turns that this process handles.
"""

import os
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from replaykit._production.database import Outcome, StoredTurn
from replaykit._production.scope import MOST_BYTES, ProductionScope
from replaykit._runs.model import Run, Turn
from replaykit._runs.secrets.redact import Redaction, Redactor
from replaykit._runs.values.encode import encode
from replaykit._runs.values.tree import Typed, nodes, plain, text_of, with_part
from replaykit._store.recordings import pack_run

_REMEMBERED_BYTES = 32 * 2**20
_REDACTOR_BYTES = 8192
_BRIEF = 200


class Packer:
    def __init__(self, redaction: Redaction) -> None:
        self._redaction = redaction
        self._recent: dict[str, tuple[Redactor, int]] = {}
        self._remembered = 0

    def pack(self, source: ProductionScope, outcome: Outcome) -> StoredTurn:
        run = _with_uploads(source.unredacted())
        held = source.log.leftovers if source.log and run.history else []
        # Each under its own name, by which redaction may know it for a secret.
        named = [{each.source.rpartition(".")[2]: each.tree} for each in held]
        run, named = self._redactor(source).redact((run, named))
        left = {}
        for each, table in zip(held, named, strict=True):
            [left[each.source]] = table.values()
        [turn] = run.turns
        return StoredTurn(
            source.begun,
            outcome,
            source.is_whole,
            text_of(plain(turn.message or turn.plain_input))[:_BRIEF],
            pack_run(run),
            pack_run(Run((Turn(arguments=left),))) if left else None,
        )

    def _redactor(self, source: ProductionScope) -> Redactor:
        """A secret that one turn gave away by its name may come bare in the next."""
        if not source.is_threaded:
            return Redactor(self._redaction)
        thread, added = source.begun.thread, source.size + _REDACTOR_BYTES
        # Taken out and put back, so that the thread that has waited longest comes first.
        if thread in self._recent:
            redactor, size = self._recent.pop(thread)
        else:
            redactor, size = Redactor(self._redaction), 0
        self._recent[thread] = redactor, size + added
        self._remembered += added
        while self._remembered > _REMEMBERED_BYTES:
            oldest = next(iter(self._recent))
            _, its_size = self._recent.pop(oldest)
            self._remembered -= its_size
        return redactor


def _with_uploads(run: Run) -> Run:
    """Store by content the files among the inputs that are still there."""
    [turn] = run.turns
    arguments, refreshed = turn.arguments, list(run.refreshed)
    for path, node in nodes(turn.arguments):
        if isinstance(node, Typed) and node.cls.startswith("pathlib") and node.kind == "text":
            with suppress(OSError, ValueError, LookupError):
                if os.path.isfile(node.data) and os.path.getsize(node.data) <= MOST_BYTES:
                    arguments = with_part(arguments, path, encode(Path(node.data), uploads=True))
                    refreshed.append(path)
    return evolve(run, turns=(evolve(turn, arguments=arguments),), refreshed=tuple(refreshed))
