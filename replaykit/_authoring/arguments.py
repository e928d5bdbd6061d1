"""Fit a payload and uploaded files to an agent's parameters.

Someone who chats with an agent has JSON data and files, and the agent has typed parameters. The
functions here choose the parameter where that is clear, and give a file in the form that the
parameter's type asks for: a path, bytes, or an open file.
"""

import io
import typing
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from replaykit._errors import UsageError, suggestion
from replaykit._replay.driving.targets import Target
from replaykit._runs.values.encode import UploadName
from replaykit._store.files import read_text

_BINARY = (typing.BinaryIO, typing.IO, io.BufferedReader, io.BytesIO)
_TEXT = (typing.TextIO, io.TextIOWrapper, io.StringIO)


class Upload(NamedTuple):
    path: Path
    parameter: str | None = None
    """With none, the only one that takes a file."""


def payload_arguments(data: Any, target: Target) -> dict[str, Any]:
    """An object names the arguments. Anything else is the value of the one that is left."""
    signature = target.spec.signature
    free = [name for name in _free_parameters(target) if signature.hint(name) is not str]
    required = [name for name in free if is_required(name, target)]
    unknown = []
    if isinstance(data, dict):
        unknown = [key for key in data if not signature.accepts(key)]
        if not unknown and (data or not required):
            return data
    candidates = required or free
    if len(candidates) != 1:
        hint = suggestion(unknown[0] if unknown else "", _free_parameters(target))
        raise UsageError(
            f"The payload must be an object of {target.spec.name}'s parameters. {hint}"
        )
    return {candidates[0]: data}


def file_arguments(uploads: Sequence[Upload], target: Target, exits: ExitStack) -> dict[str, Any]:
    """Files that have to be opened stay open until *exits* closes."""
    signature = target.spec.signature
    arguments: dict[str, Any] = {}
    for path, parameter in uploads:
        name = parameter or _only_file_parameter(target)
        if name not in signature.named:
            hint = suggestion(name, file_parameters(target))
            raise UsageError(f"{target.spec.name} has no parameter {name!r}. {hint}")
        hints = hint_parts(signature.hint(name))
        if {list, Sequence} & set(hints):
            arguments.setdefault(name, []).append(_as_hinted(path, hints, exits))
        elif name in arguments:
            raise UsageError(f"{name} takes one file. Give the other to another parameter.")
        else:
            arguments[name] = _as_hinted(path, hints, exits)
    return arguments


def file_parameters(target: Target) -> list[str]:
    """Those whose type is a file's or, if there are none, all that could be given one."""
    signature = target.spec.signature
    free = other_parameters(target)
    file_types = {Path, bytes, *_BINARY, *_TEXT}
    return [name for name in free if file_types & set(hint_parts(signature.hint(name)))] or free


def other_parameters(target: Target) -> list[str]:
    """Those that a payload or a file can fill."""
    return [name for name in _free_parameters(target) if name != target.spec.message_path]


def is_required(name: str, target: Target) -> bool:
    parameter = target.spec.signature.named[name]
    return parameter.default is parameter.empty


def _only_file_parameter(target: Target) -> str:
    candidates = file_parameters(target)
    if len(candidates) != 1:
        raise UsageError(
            "Say which parameter takes the file, as in --file NAME=PATH. "
            f"{suggestion('', candidates)}"
        )
    return candidates[0]


def _as_hinted(path: Path, hints: list[Any], exits: ExitStack) -> Any:
    if Path in hints or hints == [Any]:
        return path
    if set(_TEXT) & set(hints) or {typing.IO, str} <= set(hints):
        read_text(path)  # So that another encoding is reported now, and not by the agent.
        return exits.enter_context(path.open(encoding="utf-8-sig"))
    if set(_BINARY) & set(hints):
        return exits.enter_context(path.open("rb"))
    if bytes in hints:
        return path.read_bytes()
    return UploadName(path) if str in hints else path


def hint_parts(hint: Any) -> list[Any]:
    """`list[Path] | None` is made of list, Path and None."""
    inner = [part for each in typing.get_args(hint) for part in hint_parts(each)]
    return [typing.get_origin(hint) or hint, *inner]


def _free_parameters(target: Target) -> list[str]:
    spec = target.spec
    taken = {*target.fixtures, *spec.ignore, spec.history, spec.thread}
    return [name for name in spec.signature.named if name not in taken]
