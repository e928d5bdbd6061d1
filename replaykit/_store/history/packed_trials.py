"""Trials as text and bytes, for the history and for other processes.

A trial's two runs are packed as recordings are. The rest is JSON, by field name, so a field that is
added later needs a default.
"""

import base64
import functools
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import attrs
import msgpack

from replaykit._reports.report import Trial
from replaykit._runs.model import Run
from replaykit._store.recordings import pack_run, unpack_run
from replaykit.criteria._position import END, Position
from replaykit.criteria._verdict import Check, Fault, Grade, Mismatch, Verdict

_FIELDS = {
    cls: [name for name in attrs.fields_dict(cls) if name not in ("run", "golden", "id")]
    for cls in (Trial, Verdict, Check, Fault, Mismatch, Grade, Position)
}
_as_json = json.JSONEncoder(default=lambda r: {n: getattr(r, n) for n in _FIELDS[type(r)]}).encode


class Packed(NamedTuple):
    fields: str
    """All but the two runs, as JSON."""
    run: bytes
    golden: bytes


class Packer:
    """Packs a golden once, however many trials share it."""

    def __init__(self) -> None:
        self._goldens: dict[int, tuple[Run, bytes]] = {}

    def pack(self, trial: Trial) -> Packed:
        if (key := id(trial.golden)) not in self._goldens:
            self._goldens[key] = trial.golden, pack_run(trial.golden)
        # SQLite's JSON functions refuse a bare NaN or Infinity, so those become text.
        fields = json.dumps(json.loads(_as_json(trial), parse_constant=str))
        return Packed(fields, pack_run(trial.run), self._goldens[key][1])


def unpack_trials(packed: Iterable[Packed], source: object) -> Iterator[Trial]:
    shared_run = functools.cache(lambda data: unpack_run(data, source))
    for text, run, golden in packed:
        fields = json.loads(text)
        fields["verdict"] = _verdict(**fields["verdict"])
        yield Trial(**fields, run=unpack_run(run, source), golden=shared_run(golden))


def trials_to_text(trials: Iterable[Trial]) -> str:
    return base64.b64encode(msgpack.packb(list(map(Packer().pack, trials)))).decode()


def trials_from_text(text: str) -> Iterator[Trial]:
    return unpack_trials(msgpack.unpackb(base64.b64decode(text)), "A trial from another process")


def _verdict(
    checks: list[Any], notes: Iterable[str] = (), undeclared_reads: Iterable[str] = ()
) -> Verdict:
    return Verdict(tuple(_check(**each) for each in checks), tuple(notes), tuple(undeclared_reads))


def _check(faults: list[Any], grade: Any, unchecked: Iterable[str] = (), **fields: Any) -> Check:
    restored = tuple(_fault(each) for each in faults)
    grade = grade and Grade(**grade)
    return Check(faults=restored, grade=grade, unchecked=tuple(unchecked), **fields)


def _fault(fields: dict[str, Any]) -> Fault:
    fields["mismatches"] = tuple(Mismatch(**each) for each in fields["mismatches"])
    fields["values"] = tuple(fields.get("values", ()))
    if isinstance(fields["position"], dict):
        fields["position"] = Position(**fields["position"])
    else:
        fields |= _from_numbered_position(fields)
    return Fault(**fields)


def _from_numbered_position(fields: dict[str, Any]) -> dict[str, Any]:
    """The first histories hold a number, and only the headline says if a fault is a call's."""
    number, subject = fields["position"], fields.get("subject")
    if math.isinf(number):
        return {"position": END}
    if subject == "reply":
        return {"position": Position.reply(fields["turn"], int(number)), "kind": "wrong reply"}
    if subject == "missing call":
        return {"position": Position.gap(int(number)), "kind": "missing call"}
    if call := re.match(r"turn \d+, call \d+: (\S+)", fields["headline"]):
        kind = "wrong argument" if fields["mismatches"] else "other"
        return {"position": Position.call(int(number)), "tool": call[1], "kind": kind}
    return {"position": Position.gap(int(number))}
