"""A run on disk: a recording, which is what we read, and a text beside it for people.

A recording is a MessagePack map: `format`, and `run`, which is compressed with zlib or, if it is
long, with xz. Inside are a list of the long texts, each stored once, and then the run, which refers
to them by number. The compressed bytes are followed by their CRC-32, since neither zlib nor xz
notices every damaged bit. Files from earlier releases have none.

Each attrs object in the run is a *record*: its class's name and its fields by name. Reading passes
over a field that the class does not have, and a missing one takes its default. So a class can gain
or lose a field with no code here. Any other change needs a step in `migrate`.
"""

import datetime as dt
import functools
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import attrs
import cattrs
import msgpack
from attrs import evolve

from replaykit._errors import ScenarioError
from replaykit._run.model import Run, Turn
from replaykit._run.stamps import unstamped
from replaykit._run.text import inert, run_text
from replaykit._run.tree import Typed, lookup, text_of, with_part
from replaykit._suite.files import MOST_BYTES, read_bytes, read_text
from replaykit._suite.migrate import FORMAT, record_migration, require_format

_MOST_VALUES = 5_000_000
_LONG_TEXT = 64
_TEXT, _RECORD, _TUPLE, _HUGE = 1, 2, 3, 4
"""The codes of our MessagePack extension values."""
_ZLIB_WINDOW = 2**15
_XZ_WINDOW = 2**24
_XZ_MAGIC = b"\xfd7zXZ"
_THOROUGH_BYTES = 2**20
_TUPLE_MARK = msgpack.ExtType(_TUPLE, b"")
_BARE = frozenset({type(None), bool, float})
_AS_THEY_ARE = _BARE | {str, int}


def recording_files(path: Path, run: Run) -> dict[Path, bytes]:
    """Return the contents of a recording and of its text, to be written together."""
    return {path: pack_run(run), text_path(path): readable_text(run).encode()}


def read_run(path: Path) -> Run:
    return unpack_run(read_bytes(path), path)


def is_same_run(first: Run, second: Run) -> bool:
    """Compare two runs. `==` is not enough, as a run that holds a NaN does not equal its copy."""
    return first == second or pack_run(first) == pack_run(second)


def pack_run(run: Run, *, is_draft: bool = False, is_quick: bool = False) -> bytes:
    """Return a recording's bytes.

    A draft is soon replaced, so it is only lightly compressed. *is_quick* is for a run that is
    kept, but not in version control.
    """
    texts: dict[str | bytes, int] = {}
    body = _flatten(run, texts)
    packed = b"".join(
        msgpack.packb(part, unicode_errors="surrogatepass") for part in (list(texts), body)
    )
    if len(packed) > _MOST_VALUES:  # What is saved must open again.
        _parse(packed, "The run")
    compressed = zlib.compress(packed, level=1) if is_draft else _compress(packed, is_quick)
    return bytes(msgpack.packb({"format": FORMAT, "run": _with_checksum(compressed)}))


def unpack_run(data: bytes, source: object) -> Run:
    """Read a recording of any release. Raises ScenarioError, naming *source*, if it is not one."""

    def unpack(part: bytes, migrate: Callable[[str, dict[str, Any]], object]) -> Any:
        texts, body = _parse(_decompress(part), source)
        return _restore(body, texts, migrate)

    try:
        envelope = msgpack.unpackb(data, max_array_len=0, max_map_len=16)
        require_format(envelope["format"], source)
        fields = unpack(envelope["run"], record_migration(envelope, unpack))
        run = _converter().structure(fields, Run)
        _require_sound(run)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        zlib.error,
        lzma.LZMAError,
        msgpack.UnpackException,
    ):
        if data.startswith(b"version https://git-lfs"):
            raise ScenarioError(f"{source} is a Git LFS pointer. Run `git lfs pull`.") from None
        raise ScenarioError(
            f"{source} is truncated, damaged or not a recording. "
            "Restore it from version control, or record it again."
        ) from None
    return run


def _flatten(value: Any, texts: dict[str | bytes, int]) -> Any:
    """Turn a value into what MessagePack can hold, and number its long texts in *texts*.

    A list that starts with an extension value stands for a tuple or for a record.
    """
    cls = type(value)
    if cls in _BARE or (cls is str and len(value) < _LONG_TEXT):
        return value
    match value:
        case int():  # JSON has no limit.
            fits = -(2**63) <= value < 2**64
            return value if fits else msgpack.ExtType(_HUGE, hex(value).encode())
        case dict():
            return {key: _flatten(item, texts) for key, item in value.items()}
        case list():
            return [_flatten(item, texts) for item in value]
        case tuple():
            return [_TUPLE_MARK, *[_flatten(item, texts) for item in value]]
        case str() | bytes() if len(value) >= _LONG_TEXT:
            return msgpack.ExtType(_TEXT, texts.setdefault(value, len(texts)).to_bytes(4))
        case _ if attrs.has(cls):
            mark, names = _layout(value.__class__)
            return [mark, {name: _flatten(getattr(value, name), texts) for name in names}]
    return value


@functools.cache
def _layout(cls: Any) -> tuple[Any, list[str]]:
    """Return the extension value that starts a record of this class, and its fields' names."""
    return msgpack.ExtType(_RECORD, cls.__name__.encode()), list(attrs.fields_dict(cls))


def _restore(
    body: Any, texts: list[str | bytes], migrate: Callable[[str, dict[str, Any]], object]
) -> Any:
    """Undo `_flatten`, except that a record is left as its fields, for cattrs to build.

    A `Typed` is built here, because it stands in places where no annotation announces it.
    """

    def restore(value: Any) -> Any:
        if type(value) in _AS_THEY_ARE:
            return value
        match value:
            case dict():
                return {key: restore(item) for key, item in value.items()}
            case msgpack.ExtType(code=code) if code == _HUGE:
                return int(value.data, 16)
            case msgpack.ExtType():
                return texts[int.from_bytes(value.data)]
            case [msgpack.ExtType(code=code), *items] if code == _TUPLE:
                return tuple(map(restore, items))
            case [msgpack.ExtType(code=code, data=name), stored] if code == _RECORD:
                migrate(name.decode(), fields := restore(stored))
                return _converter().structure(fields, Typed) if name == b"Typed" else fields
            case list():
                return [restore(item) for item in value]
        return value

    return restore(body)


@functools.cache
def _converter() -> cattrs.Converter:
    """Return a converter that refuses a value of the wrong type, where cattrs would coerce it."""

    def require_type(value: Any, cls: type) -> Any:
        if not isinstance(value, int | float if cls is float else cls):
            raise TypeError(value)
        return value

    converter = cattrs.Converter(detailed_validation=False)
    for scalar in (str, bytes, bool, int, float):
        converter.register_structure_hook(scalar, require_type)
    return converter


def _require_sound(run: Run) -> None:
    """Raise ValueError for the faults that a run's types cannot rule out."""
    if run.started is not None:
        dt.datetime.fromisoformat(run.started)
    if any(c.turn != n for n, turn in enumerate(run.turns, 1) for c in turn.tool_calls):
        raise ValueError("a call is in another turn than it says")


def _compress(data: bytes, is_quick: bool) -> bytes:
    """Compress with zlib or, if the data is longer than zlib looks back, with xz.

    That matters because a tool's result comes again, further on, in a request to the model.
    """
    if len(data) <= _ZLIB_WINDOW:
        return zlib.compress(data)
    # The requests follow all the results. Where even the widest window cannot reach back that far,
    # a narrow one does as well, in less time and memory.
    window = min(len(data), _XZ_WINDOW) if len(data) <= 2 * _XZ_WINDOW else _THOROUGH_BYTES
    settings = {"id": lzma.FILTER_LZMA2, "preset": 4, "dict_size": window}
    if is_quick or len(data) > _THOROUGH_BYTES:  # Eight times as quick, and a third larger.
        settings |= {"preset": 0, "mf": lzma.MF_HC4}
    return lzma.compress(data, filters=[settings])


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def _decompress(data: bytes) -> bytes:
    """Decompress and verify the data, but stop one byte past the size limit."""
    is_xz = data[:5] == _XZ_MAGIC
    stream = lzma.LZMADecompressor(memlimit=MOST_BYTES) if is_xz else zlib.decompressobj()
    whole = stream.decompress(data, MOST_BYTES + 1)
    if not stream.eof and len(whole) <= MOST_BYTES:
        raise ValueError("cut short")
    if stream.unused_data and data[-4:] != zlib.crc32(memoryview(data)[:-4]).to_bytes(4):
        raise ValueError("a wrong checksum")
    return whole


def _parse(packed: bytes, source: object) -> list[Any]:
    """Parse the long texts and the flattened run, within limits that bound the memory used."""
    if len(packed) > MOST_BYTES:
        raise ScenarioError(f"{source} unpacks to more than {MOST_BYTES >> 20} MB, the limit.")
    count = 0

    def counted(container: Any) -> Any:
        nonlocal count
        count += len(container) + 1
        if count > _MOST_VALUES:
            raise ScenarioError(f"{source} holds more than {_MOST_VALUES:,} values, the limit.")
        return container

    unpacker = msgpack.Unpacker(
        io.BytesIO(packed),
        unicode_errors="surrogatepass",
        max_buffer_size=MOST_BYTES,
        max_array_len=_MOST_VALUES,
        list_hook=counted,
        object_hook=counted,
    )
    return [unpacker.unpack(), unpacker.unpack()]


# The readable text
#
# It lets a reviewer read a recording in a pull request. It is made from the recording alone and is
# never read back, so it decides nothing. To record the same conversation again should leave it as
# it was. So thread ids, UUIDs, timestamps and the dates in the instructions are masked, and calls
# that were made together are sorted.

_OPENING = "# Generated from the recording beside it, for reading. To edit this changes nothing."
_MANY_CALLS = 25
_LONGEST_VALUE, _LONGEST_AMONG_MANY = 4000, 200
_QUOTE = "  | "
_MINTED = re.compile(
    r"\b(?:(?P<id>[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32}|(?:toolu|call|msg)_\w*\d\w*)"
    # A time on the full minute is more likely an appointment than a reading of the clock.
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:(?!00(?!\.\d*[1-9]))\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)\b"
)


def text_path(recording: Path) -> Path:
    return recording.with_suffix(".txt")


def readable_text(run: Run) -> str:
    """Write the conversation, the tools on offer and the instructions, for people to read."""
    steady = evolve(run, turns=tuple(_without_noise(turn, run.refreshed) for turn in run.turns))
    said = " ".join(turn.message or "" for turn in run.turns)
    longest = _LONGEST_AMONG_MANY if len(run.tool_calls) > _MANY_CALLS else _LONGEST_VALUE
    conversation = _masked(run_text(steady, longest), said)
    text = inert("\n".join([_OPENING, conversation, *_setup_lines(run)]))
    # Editors and commit hooks strip the ends of lines.
    return "".join(f"{line.rstrip()}\n" for line in text.rstrip().split("\n"))


def text_state(recording: Path, run: Run) -> Literal["current", "stale", "missing"]:
    """Say whether the text beside a recording still shows that run."""
    if not text_path(recording).exists():
        return "missing"
    try:
        stored = read_text(text_path(recording))
    except ScenarioError:
        return "stale"
    return "current" if _comparable(stored) == _comparable(readable_text(run)) else "stale"


def _without_noise(turn: Turn, refreshed: tuple[str, ...]) -> Turn:
    """Mask the inputs that are new in each run, and sort the calls that were made together."""
    arguments = turn.arguments
    for path in refreshed:
        if isinstance(lookup(arguments, path), str | int):
            arguments = with_part(arguments, path, "<new in each run>")
    calls = sorted(turn.tool_calls, key=lambda c: (c.batch, c.name, text_of(c.plain_args)))
    return evolve(turn, arguments=arguments, tool_calls=tuple(calls))


def _masked(text: str, said: str) -> str:
    """Replace ids and timestamps, except for those that the user *said*.

    Ids are numbered, so that the text still shows where each is used.
    """
    numbers: dict[str, int] = {}

    def mask(match: re.Match[str]) -> str:
        if match[0] in said:
            return match[0]
        if not match["id"]:
            return "<time>"
        return f"<id:{numbers.setdefault(match[0], len(numbers) + 1)}>"

    return _MINTED.sub(mask, text)


def _setup_lines(run: Run) -> Iterator[str]:
    if run.offered:
        yield f"tools offered: {', '.join(sorted(tool.name for tool in run.offered))}"
    if run.instructions:
        yield "instructions:"
        for line in unstamped(run.instructions).strip().splitlines():
            yield _QUOTE + line


def _comparable(text: str) -> list[str]:
    """Return a text's lines, with the dates in its instructions masked again.

    A release that knows more ways to write a date must not find an earlier one's text stale.
    """
    lines = text.rstrip().split("\n")
    return [unstamped(line) if line.startswith(_QUOTE) else line for line in lines]
