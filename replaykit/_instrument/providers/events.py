"""Server-sent events: read as they arrive, and written again from a recording."""

import json
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from replaykit._instrument.providers.api import Piece
from replaykit._runs.traffic import Json

_LINE_END = re.compile(rb"\r\n?|\n")


def is_stream(content_type: str) -> bool:
    return content_type.lower().startswith("text/event-stream")


class EventParser:
    """Gives each event as soon as its line is whole, since some clients wait for no blank line."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._name: str | None = None
        self._data: list[str] = []
        self._rest_of_line_end = b""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        *lines, rest = _LINE_END.split(chunk.removeprefix(self._rest_of_line_end))
        self._rest_of_line_end = b"\n" if chunk.endswith(b"\r") else b""
        for line in lines:
            whole, self._unfinished = b"".join([*self._unfinished, line]), []
            yield from self._read_line(whole.decode("utf-8-sig", errors="replace"))
        self._unfinished.append(rest)

    def _read_line(self, line: str) -> Iterator[Json]:
        key, _, value = line.partition(":")
        if key == "event":
            self._name = value.strip()
        elif key == "data":
            self._data.append(value.removeprefix(" "))
            try:
                data = json.loads("\n".join(self._data))
            except ValueError:
                return
            yield self._event({"json": data})
        elif not line and self._data:
            yield self._event({"text": "\n".join(self._data)})

    def _event(self, content: Json) -> Json:
        name, self._name, self._data = self._name, None, []
        return {"event": name, **content}


class Texts:
    """Takes the pieces of text out of events. Each leaves a tuple, which JSON does not have."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._pieces: list[list[str]] = []

    def take(self, pieces: Iterable[Piece]) -> None:
        for text, table, key in pieces:
            if isinstance(table.get(key), str) and table[key]:
                number = self._numbers.setdefault(text, len(self._pieces))
                self._pieces += [[]] * (number == len(self._pieces))
                self._pieces[number].append(table[key])
                table[key] = (number,)

    def joined(self) -> tuple[str, ...]:
        return tuple("".join(pieces) for pieces in self._pieces)

    def cuts(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(map(len, pieces)) for pieces in self._pieces)


def written(
    events: list[Json], texts: Sequence[str], cuts: Sequence[Sequence[int]]
) -> Iterator[bytes]:
    pieces = [_cut(text, lengths) for text, lengths in zip(texts, cuts, strict=True)]
    for event in events:
        data = event["text"] if "text" in event else json.dumps(_filled(event["json"], pieces))
        lines = [f"event: {event['event']}"] * bool(event["event"])
        lines += [f"data: {line}" for line in data.split("\n")]
        yield "\n".join([*lines, "\n"]).encode()


def _cut(text: str, lengths: Sequence[int]) -> Iterator[str]:
    """The last piece takes what is left, as redaction may have changed the length."""
    edges = [0, *accumulate(lengths[:-1]), None]
    return (text[start:stop] for start, stop in pairwise(edges))


def _filled(value: Any, pieces: list[Iterator[str]]) -> Any:
    match value:
        case tuple():
            return next(pieces[value[0]])
        case list():
            return [_filled(item, pieces) for item in value]
        case dict():
            return {key: _filled(item, pieces) for key, item in value.items()}
    return value
