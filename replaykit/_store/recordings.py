"""A run as bytes.

The file is a MessagePack map: `format`, and `run`, which is compressed with zlib or, if it is
long, with xz. Inside are a list of the long texts, each stored once, and then the run, which refers
to them by number.
"""

import io
import lzma
import zlib
from itertools import repeat
from pathlib import Path
from typing import Any

import attrs
import msgpack

from replaykit._errors import ScenarioError
from replaykit._runs.model import Carry, ModelCall, Run, ToolCall, ToolInfo, Turn
from replaykit._runs.traffic import Exchange, OfferedTool, ToolRequest
from replaykit._runs.values.tree import Typed
from replaykit._store.files import MOST_BYTES, read_bytes
from replaykit._store.shapes import require_shape, require_sound

FORMAT = 1
_MOST_VALUES = 5_000_000
_LONG_TEXT = 64
_TEXT, _RECORD, _TUPLE, _HUGE = 1, 2, 3, 4
_ZLIB_WINDOW = 2**15
_XZ_MAGIC = b"\xfd7zXZ"
_RECORDS = {
    cls.__name__: cls
    for cls in (
        Run,
        Turn,
        ToolCall,
        ToolInfo,
        ModelCall,
        Carry,
        Typed,
        Exchange,
        OfferedTool,
        ToolRequest,
    )
}
_LAYOUTS = {
    cls: (msgpack.ExtType(_RECORD, name.encode()), list(attrs.fields_dict(cls)))
    for name, cls in _RECORDS.items()
}
_TUPLE_MARK = msgpack.ExtType(_TUPLE, b"")
_BARE = frozenset({type(None), bool, float})


def pack_run(run: Run) -> bytes:
    texts: dict[str | bytes, int] = {}
    body = _flattened(run, texts)
    pack = msgpack.Packer(unicode_errors="surrogatepass").pack
    packed = pack(list(texts)) + pack(body)
    if len(packed) > _MOST_VALUES:  # What is saved must open again.
        _parsed(packed, "The run")
    return bytes(pack({"format": FORMAT, "run": _compressed(packed)}))


def unpack_run(data: bytes, source: object) -> Run:
    try:
        envelope = msgpack.unpackb(data, max_array_len=0, max_map_len=16)
        require_format(envelope["format"], source)
        texts, body = _parsed(_decompressed(envelope["run"]), source)
        run: Run = _restored(body, texts)
        require_sound(run)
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


def _compressed(data: bytes) -> bytes:
    """A tool's result comes again in a request to the model, further on than zlib looks back."""
    if len(data) <= _ZLIB_WINDOW:
        return zlib.compress(data)
    settings = {"id": lzma.FILTER_LZMA2, "preset": 4, "dict_size": min(len(data), 2**24)}
    return lzma.compress(data, filters=[settings])


def _decompressed(data: bytes) -> bytes:
    """At most one byte more than the limit."""
    is_xz = data[:5] == _XZ_MAGIC
    stream = lzma.LZMADecompressor(memlimit=MOST_BYTES) if is_xz else zlib.decompressobj()
    whole = stream.decompress(data, MOST_BYTES + 1)
    if not stream.eof and len(whole) <= MOST_BYTES:
        raise ValueError("cut short")
    return whole


def _parsed(packed: bytes, source: object) -> list[Any]:
    if len(packed) > MOST_BYTES:
        raise ScenarioError(f"{source} unpacks to more than {MOST_BYTES >> 20} MB, the limit.")
    count = 0

    def counted(container: Any) -> Any:
        nonlocal count
        if (count := count + len(container) + 1) > _MOST_VALUES:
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


def _flattened(value: Any, texts: dict[str | bytes, int]) -> Any:
    """A list that starts with an extension value stands for a tuple or for one of our records."""
    cls = type(value)
    if cls in _BARE or (cls is str and len(value) < _LONG_TEXT):
        return value
    if isinstance(value, tuple):
        return [_TUPLE_MARK, *map(_flattened, value, repeat(texts))]
    if layout := _LAYOUTS.get(cls):
        mark, names = layout
        fields = map(getattr, repeat(value), names)
        return [mark, dict(zip(names, map(_flattened, fields, repeat(texts)), strict=True))]
    match value:
        case dict():
            return {key: _flattened(item, texts) for key, item in value.items()}
        case list():
            return [_flattened(item, texts) for item in value]
        case int() if not -(2**63) <= value < 2**64:  # JSON has no limit.
            return msgpack.ExtType(_HUGE, hex(value).encode())
        case str() | bytes() if len(value) >= _LONG_TEXT:
            return msgpack.ExtType(_TEXT, texts.setdefault(value, len(texts)).to_bytes(4))
    return value


def _restored(value: Any, texts: list[str | bytes]) -> Any:
    match value:
        case msgpack.ExtType(code=code) if code == _HUGE:
            return int(value.data, 16)
        case msgpack.ExtType():
            return texts[int.from_bytes(value.data)]
        case dict():
            return {key: _restored(item, texts) for key, item in value.items()}
        case [msgpack.ExtType(code=code), *items] if code == _TUPLE:
            return tuple(_restored(item, texts) for item in items)
        case [msgpack.ExtType(code=code, data=name), fields] if code == _RECORD:
            cls, given = _RECORDS[name.decode()], _restored(fields, texts)
            require_shape(cls, given)
            return cls(**given)
        case list():
            return [_restored(item, texts) for item in value]
    return value
