"""Trials as text and bytes, for the history and for other processes."""

import base64
import functools
import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import attrs
import msgpack

from replaykit._reports.report import Trial
from replaykit._store.recordings import pack_run, unpack_run
from replaykit.criteria._verdict import Check, Fault, Grade, Mismatch, Verdict

_APART = attrs.filters.exclude(*(getattr(attrs.fields(Trial), n) for n in ("run", "golden", "id")))


class Packed(NamedTuple):
    fields: str
    """All but the two runs, as JSON."""
    run: bytes
    golden: bytes

    @property
    def golden_digest(self) -> str:
        return hashlib.sha256(self.golden).hexdigest()


def pack_trials(trials: Iterable[Trial]) -> Iterator[Packed]:
    goldens: dict[int, bytes] = {}
    for trial in list(trials):
        if id(trial.golden) not in goldens:
            goldens[id(trial.golden)] = pack_run(trial.golden)
        fields = json.dumps(attrs.asdict(trial, filter=_APART))
        yield Packed(fields, pack_run(trial.run), goldens[id(trial.golden)])


def unpack_trials(packed: Iterable[Packed], source: object) -> Iterator[Trial]:
    shared_run = functools.cache(lambda data: unpack_run(data, source))
    for text, run, golden in packed:
        fields = json.loads(text)
        fields["verdict"] = Verdict(tuple(_check(**each) for each in fields["verdict"]["checks"]))
        yield Trial(**fields, run=unpack_run(run, source), golden=shared_run(golden))


def trials_to_text(trials: Iterable[Trial]) -> str:
    return base64.b64encode(msgpack.packb(list(pack_trials(trials)))).decode()


def trials_from_text(text: str) -> Iterator[Trial]:
    return unpack_trials(msgpack.unpackb(base64.b64decode(text)), "A trial from another process")


def _check(faults: list[Any], grade: Any, **fields: Any) -> Check:
    restored = tuple(_fault(**each) for each in faults)
    return Check(faults=restored, grade=grade and Grade(**grade), **fields)


def _fault(mismatches: list[Any], **fields: Any) -> Fault:
    return Fault(mismatches=tuple(Mismatch(**each) for each in mismatches), **fields)
