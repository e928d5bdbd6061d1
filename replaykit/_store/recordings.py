"""A run as bytes.

The file is a MessagePack map: `format`, and `run`, which is compressed with zlib or, if it is
long, with xz. Inside are a list of the long texts, each stored once, and then the run, which refers
to them by number. The compressed bytes are followed by their CRC-32, since neither zlib nor xz
notices every damaged bit. Files from earlier releases have none.

The fields that records have gained since the first release are packed in the same way under
`later`, by the record's number, where they are not at their default. A version that does not know
one passes over it. So the format must rise only if a run cannot be understood without them.
"""

import functools
import io
import lzma
import zlib
from pathlib import Path
from typing import Any

import attrs
import msgpack

from replaykit._errors import ScenarioError
from replaykit._runs.model import Carry, ModelCall, Run, ToolCall, ToolInfo, Turn
from replaykit._runs.traffic import Exchange, OfferedTool, ToolRequest
from replaykit._runs.values.tree import Typed
from replaykit._store.files import MOST_BYTES, read_bytes
from replaykit._store.migrate import migrate_run
from replaykit._store.shapes import require_shape, require_sound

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
            run = migrate_run(run)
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
