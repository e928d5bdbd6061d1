"""A run as bytes.

The file is a MessagePack map: `format`, and `run`, which is compressed with zlib or, if it is
long, with xz. Inside are a list of the long texts, each stored once, and then the run, which refers
to them by number.
"""

import lzma
import zlib
from pathlib import Path
from typing import Any

import attrs
import msgpack

from replaykit._errors import ScenarioError
from replaykit._runs.model import Carry, ModelCall, Run, ToolCall, ToolInfo, Turn
from replaykit._runs.traffic import Exchange, OfferedTool, ToolRequest
from replaykit._runs.tree import Typed

FORMAT = 1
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


def pack_run(run: Run) -> bytes:
    texts: dict[str | bytes, int] = {}
    body = _flattened(run, texts)
    packed = b"".join(_pack(part) for part in (list(texts), body))
    return _pack({"format": FORMAT, "run": _compressed(packed)})


def unpack_run(data: bytes, source: object) -> Run:
    try:
        envelope = msgpack.unpackb(data)
        require_format(envelope["format"], source)
        unpacker = msgpack.Unpacker(unicode_errors="surrogatepass", max_buffer_size=0)
        codec = lzma if envelope["run"][:5] == _XZ_MAGIC else zlib
        unpacker.feed(codec.decompress(envelope["run"]))
        texts, body = unpacker
        run = _restored(body, texts)
        if not isinstance(run, Run):
            raise TypeError(run)
    except (
        ValueError,
        TypeError,
        LookupError,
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
    try:
        return unpack_run(path.read_bytes(), path)
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}.") from None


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


def _pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, unicode_errors="surrogatepass"))


def _flattened(value: Any, texts: dict[str | bytes, int]) -> Any:
    """A list that starts with an extension value stands for a tuple or for one of our records."""
    match value:
        case str() | bytes() if len(value) >= _LONG_TEXT:
            return msgpack.ExtType(_TEXT, texts.setdefault(value, len(texts)).to_bytes(4))
        case int() if not -(2**63) <= value < 2**64:  # JSON has no limit.
            return msgpack.ExtType(_HUGE, hex(value).encode())
        case dict():
            return {key: _flattened(item, texts) for key, item in value.items()}
        case list():
            return [_flattened(item, texts) for item in value]
        case tuple():
            return [msgpack.ExtType(_TUPLE, b""), *_flattened(list(value), texts)]
    if type(value).__name__ in _RECORDS:
        fields = {f.name: getattr(value, f.name) for f in attrs.fields(type(value))}
        return [msgpack.ExtType(_RECORD, type(value).__name__.encode()), _flattened(fields, texts)]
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
            return _RECORDS[name.decode()](**_restored(fields, texts))
        case list():
            return [_restored(item, texts) for item in value]
    return value
