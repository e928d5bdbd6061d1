"""A run as bytes.

The file is a MessagePack map: `format`, and `run`, which is compressed with zlib or, if it is
long, with xz. Inside are a list of the long texts, each stored once, and then the run, which refers
to them by number. The compressed bytes are followed by their CRC-32, since neither zlib nor xz
notices every damaged bit. Files from earlier releases have none.

The fields that records have gained since the first release are packed in the same way under
`later`, by the record's number, where they are not at their default. A version that does not know
one passes over it. So the format must rise only if a run cannot be understood without them.
"""

import datetime as dt
import functools
import io
import lzma
import re
import types
import typing
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import attrs
import msgpack
from attrs import evolve

from replaykit._errors import ScenarioError
from replaykit._run.model import Carry, Run, ToolCall, ToolInfo, Turn
from replaykit._run.stamps import unstamped
from replaykit._run.text import inert, run_text
from replaykit._run.traffic import Exchange, ModelCall, OfferedTool, ToolRequest
from replaykit._run.tree import Typed, lookup, text_of, with_part
from replaykit._suite.files import MOST_BYTES, read_bytes, read_text
from replaykit._suite.migrate import migrate_run

FORMAT = 2
_MOST_VALUES = 5_000_000
_LONG_TEXT = 64
_TEXT, _RECORD, _TUPLE, _HUGE = 1, 2, 3, 4
_ZLIB_WINDOW = 2**15
_XZ_MAGIC = b"\xfd7zXZ"
_THOROUGH_BYTES = 2**20
# Each record, with the fields of the first release. Any later field must have a default.
_FIRST_FIELDS: dict[type, str] = {
    Run: "turns tools agent agent_name version history refreshed started instructions offered "
    "request_parts request_links",
    Turn: "message arguments reply tool_calls inner_calls model_calls exchanges carried error "
    "partial seconds",
    ToolCall: "name arguments outcome raised defaults delivery finished turn batch seconds",
    ToolInfo: "effect description",
    ModelCall: "model input_tokens output_tokens cache_read_tokens cache_write_tokens "
    "requested_model stop_reason text tool_requests error in_tool served seconds",
    Carry: "path source",
    Typed: "kind cls data state",
    Exchange: "endpoint request status content_type response texts cuts",
    OfferedTool: "name description schema hosted asked_for wrapped_as announced dispatcher",
    ToolRequest: "name args",
}
_RECORDS = {cls.__name__: cls for cls in _FIRST_FIELDS}
_TUPLE_MARK = msgpack.ExtType(_TUPLE, b"")
_BARE = frozenset({type(None), bool, float})
_AS_THEY_ARE = _BARE | {str, int}


def pack_run(run: Run, *, is_draft: bool = False) -> bytes:
    """A draft is written again after each turn, so it is packed quickly rather than tightly."""
    compress = functools.partial(zlib.compress, level=1) if is_draft else _compressed
    flattener = _Flattener(sets_aside=True)
    envelope = {"format": FORMAT, "run": _with_checksum(compress(_packed(run, flattener)))}
    if flattener.later:
        later = _packed(flattener.later, _Flattener(sets_aside=False))
        envelope["later"] = _with_checksum(compress(later))
    return bytes(msgpack.packb(envelope))


def unpack_run(data: bytes, source: object) -> Run:
    try:
        envelope = msgpack.unpackb(data, max_array_len=0, max_map_len=16)
        require_format(envelope["format"], source)
        if envelope.keys() - {"format", "run", "later"}:
            raise ValueError("a damaged key")
        later = _unpacked(envelope["later"], {}, source) if "later" in envelope else []
        run: Run = _unpacked(envelope["run"], dict(later), source)
        require_sound(run)
        if envelope["format"] == 1:
            run = migrate_run(run, is_from_first_release="later" not in envelope)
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


def read_run(path: Path) -> Run:
    return unpack_run(read_bytes(path), path)


def is_same_run(first: Run, second: Run) -> bool:
    """A run that holds a NaN is not equal to its own copy."""
    return first == second or pack_run(first) == pack_run(second)


def require_format(version: object, source: object) -> None:
    if type(version) is not int or version < 1:
        raise ScenarioError(f"{source} must have format = {FORMAT}, not {version!r}.")
    if version > FORMAT:
        raise ScenarioError(
            f"{source} has format {version}, which is newer than this replaykit reads "
            f"({FORMAT}). Upgrade replaykit."
        )


def _packed(value: Any, flattener: "_Flattener") -> bytes:
    body = flattener.flattened(value)
    pack = msgpack.Packer(unicode_errors="surrogatepass").pack
    packed = pack(list(flattener.texts)) + pack(body)
    if len(packed) > _MOST_VALUES:  # What is saved must open again.
        _parsed(packed, "The run")
    return bytes(packed)


def _unpacked(data: bytes, later: dict[int, dict[str, Any]], source: object) -> Any:
    texts, body = _parsed(_decompressed(data), source)
    return _Restorer(texts, later).restored(body)


def _compressed(data: bytes) -> bytes:
    """A tool's result comes again in a request to the model, further on than zlib looks back."""
    if len(data) <= _ZLIB_WINDOW:
        return zlib.compress(data)
    settings = {"id": lzma.FILTER_LZMA2, "preset": 4, "dict_size": min(len(data), 2**24)}
    if len(data) > _THOROUGH_BYTES:  # Eight times as quick, for a file that is a third larger.
        settings |= {"preset": 0, "mf": lzma.MF_HC4}
    return lzma.compress(data, filters=[settings])


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def _decompressed(data: bytes) -> bytes:
    """At most one byte more than the limit."""
    is_xz = data[:5] == _XZ_MAGIC
    stream = lzma.LZMADecompressor(memlimit=MOST_BYTES) if is_xz else zlib.decompressobj()
    whole = stream.decompress(data, MOST_BYTES + 1)
    if not stream.eof and len(whole) <= MOST_BYTES:
        raise ValueError("cut short")
    if stream.unused_data and data != _with_checksum(data[:-4]):
        raise ValueError("a wrong checksum")
    return whole


def _parsed(packed: bytes, source: object) -> list[Any]:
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


class _Flattener:
    """A list that starts with an extension value stands for a tuple or for one of our records."""

    def __init__(self, sets_aside: bool) -> None:
        self.texts: dict[str | bytes, int] = {}
        self.later: list[list[Any]] = []
        """The later fields that it has set aside, each table with the number of its record."""
        self._sets_aside = sets_aside
        self._records = 0

    def flattened(self, value: Any) -> Any:
        cls = type(value)
        if cls in _BARE or (cls is str and len(value) < _LONG_TEXT):
            return value
        if cls in _FIRST_FIELDS:
            return self._record(value)
        match value:
            case dict():
                return {key: self.flattened(item) for key, item in value.items()}
            case list():
                return [self.flattened(item) for item in value]
            case tuple():
                return [_TUPLE_MARK, *map(self.flattened, value)]
            case int() if not -(2**63) <= value < 2**64:  # JSON has no limit.
                return msgpack.ExtType(_HUGE, hex(value).encode())
            case str() | bytes() if len(value) >= _LONG_TEXT:
                number = self.texts.setdefault(value, len(self.texts))
                return msgpack.ExtType(_TEXT, number.to_bytes(4))
        return value

    def _record(self, record: Any) -> list[Any]:
        mark, first_names, later_defaults = _layout(record.__class__)
        fields = {name: self.flattened(getattr(record, name)) for name in first_names}
        self._records += 1
        later = {}
        for name, default in later_defaults.items():
            if getattr(record, name) != default:
                later[name] = getattr(record, name)
        if later and self._sets_aside:
            self.later.append([self._records, later])
        elif later:
            fields |= self.flattened(later)
        return [mark, fields]


@functools.cache
def _layout(cls: Any) -> tuple[Any, list[str], dict[str, Any]]:
    """A record's mark, its first fields, and the default of each later one."""
    first_names = _FIRST_FIELDS[cls].split()
    later_defaults = {}
    for field in attrs.fields(cls):
        if field.name not in first_names:
            make = getattr(field.default, "factory", None)
            later_defaults[field.name] = make() if make else field.default
    return msgpack.ExtType(_RECORD, cls.__name__.encode()), first_names, later_defaults


class _Restorer:
    def __init__(self, texts: list[str | bytes], later: dict[int, dict[str, Any]]) -> None:
        self._texts = texts
        self._later = later
        self._records = 0

    def restored(self, value: Any) -> Any:
        if type(value) in _AS_THEY_ARE:
            return value
        match value:
            case dict():
                return {key: self.restored(item) for key, item in value.items()}
            case msgpack.ExtType(code=code) if code == _HUGE:
                return int(value.data, 16)
            case msgpack.ExtType():
                return self._texts[int.from_bytes(value.data)]
            case [msgpack.ExtType(code=code), *items] if code == _TUPLE:
                return tuple(map(self.restored, items))
            case [msgpack.ExtType(code=code, data=name), fields] if code == _RECORD:
                return self._record(_RECORDS[name.decode()], self.restored(fields))
            case list():
                return [self.restored(item) for item in value]
        return value

    def _record(self, cls: Any, fields: dict[str, Any]) -> Any:
        self._records += 1
        for name, value in self._later.get(self._records, {}).items():
            if name in attrs.fields_dict(cls):
                fields[name] = value
        require_shape(cls, fields)
        return cls(**fields)


# Whether what a recording holds is what a run is declared to hold.

Test = Callable[[Any], bool]


def require_shape(cls: Any, fields: dict[str, Any]) -> None:
    """Raises KeyError or TypeError."""
    tests = _tests(cls)
    if not all(tests[name](value) for name, value in fields.items()):
        raise TypeError(cls)


def require_sound(run: object) -> None:
    """Raises TypeError or ValueError."""
    if not isinstance(run, Run):
        raise TypeError(run)
    if run.started is not None:
        dt.datetime.fromisoformat(run.started)
    if any(c.turn != n for n, turn in enumerate(run.turns, 1) for c in turn.tool_calls):
        raise ValueError("a call is in another turn than it says")


@functools.cache
def _tests(cls: Any) -> dict[str, Test]:
    return {name: _test(hint) for name, hint in typing.get_type_hints(cls).items()}


def _test(hint: Any) -> Test:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return lambda value: value in parts
    tests = [_test(part) for part in parts if part is not ...]
    if origin in (typing.Union, types.UnionType):
        return lambda value: any(test(value) for test in tests)
    if origin is dict:
        return lambda value: isinstance(value, dict) and all(map(tests[1], value.values()))
    if origin is tuple:
        return lambda value: isinstance(value, tuple) and all(map(tests[0], value))
    return lambda value: hint is Any or isinstance(value, int | float if hint is float else hint)


# The text file beside each recording, which lets a reviewer read it in a pull request.
#
# It is made from the recording alone and is never read back, so it decides nothing. To record the
# same conversation again should leave it as it was. So thread ids, UUIDs, timestamps and the dates
# in
# the instructions are masked, and calls that were made together are sorted.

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


def recording_files(path: Path, run: Run) -> dict[Path, bytes]:
    """The contents of a recording and of its text, to be written together."""
    return {path: pack_run(run), text_path(path): readable_text(run).encode()}


def readable_text(run: Run) -> str:
    steady = evolve(run, turns=tuple(_steady(turn, run.refreshed) for turn in run.turns))
    said = " ".join(turn.message or "" for turn in run.turns)
    longest = _LONGEST_AMONG_MANY if len(run.tool_calls) > _MANY_CALLS else _LONGEST_VALUE
    conversation = _masked(run_text(steady, longest), said)
    text = inert("\n".join([_OPENING, conversation, *_setup_lines(run)]))
    # Editors and commit hooks strip the ends of lines.
    return "".join(f"{line.rstrip()}\n" for line in text.rstrip().split("\n"))


def text_state(recording: Path, run: Run) -> Literal["current", "stale", "missing"]:
    if not text_path(recording).exists():
        return "missing"
    try:
        stored = read_text(text_path(recording))
    except ScenarioError:
        return "stale"
    return "current" if _comparable(stored) == _comparable(readable_text(run)) else "stale"


def _steady(turn: Turn, refreshed: tuple[str, ...]) -> Turn:
    arguments = turn.arguments
    for path in refreshed:
        if isinstance(lookup(arguments, path), str | int):
            arguments = with_part(arguments, path, "<new in each run>")
    calls = sorted(turn.tool_calls, key=lambda c: (c.batch, c.name, text_of(c.plain_args)))
    return evolve(turn, arguments=arguments, tool_calls=tuple(calls))


def _masked(text: str, said: str) -> str:
    """Ids are numbered, so that it still shows where one is used. What the user *said* stays."""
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
    """A release that knows more ways to write a date must not find the instructions stale."""
    lines = text.rstrip().split("\n")
    return [unstamped(line) if line.startswith(_QUOTE) else line for line in lines]
