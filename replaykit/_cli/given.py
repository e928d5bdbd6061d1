"""Read what `record` is given: transcripts, payloads and files."""

import io
import json
import typing
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from attrs import evolve

from replaykit._errors import UsageError, suggestion
from replaykit._replay.driving.targets import Target
from replaykit._runs.model import Run
from replaykit._runs.values.encode import UploadName
from replaykit._store.files import read_text


def read_transcript(path: Path, agent: str | None) -> Run:
    """A JSON file, or JSON Lines with a message a line."""
    text = read_text(path)
    lines = text.split("\n")
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        data = [
            _json(line, f"{path}, line {n},") for n, line in enumerate(lines, 1) if line.strip()
        ]
        if data and all(map(_is_conversation, data)):
            if len(data) > 1:
                raise UsageError(
                    f"{path} holds {len(data)} conversations. Put the one to record in a file."
                )
            data = data[0]
    else:
        data = _json(text, str(path))
    try:
        run = Run.from_messages(data)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if not any(turn.reply or turn.tool_calls for turn in run.turns):
        raise UsageError(f"{path} holds no exchange: no message from a user that was answered.")
    for call in run.tool_calls:
        if not call.finished:
            raise UsageError(
                f"{path}: in turn {call.turn}, the call to {call.name} has no result. "
                "Add it, or remove the turn."
            )
    return evolve(run, agent=agent)


def _is_conversation(line: Any) -> bool:
    if not isinstance(line, dict):
        return isinstance(line, list)
    return "messages" in line or ("input" in line and not {"type", "role"} & line.keys())


def read_json(path: Path) -> Any:
    return _json(read_text(path), str(path))


def read_payload(payload: str) -> Any:
    return read_json(Path(payload[1:])) if payload.startswith("@") else _json(payload, "--payload")


def payload_arguments(payload: str | None, target: Target) -> dict[str, Any]:
    """An object names the arguments. Anything else is the value of the one that is left."""
    if payload is None:
        return {}
    data, signature = read_payload(payload), target.spec.signature
    free = [name for name in _free_parameters(target) if signature.hint(name) is not str]
    required = [
        name for name in free if signature.named[name].default is signature.named[name].empty
    ]
    if isinstance(data, dict) and (data or not required) and all(map(signature.accepts, data)):
        return data
    if len(chosen := required or free) != 1:
        key = (
            next((k for k in data if not signature.accepts(k)), "")
            if isinstance(data, dict)
            else ""
        )
        hint = suggestion(key, _free_parameters(target))
        raise UsageError(f"--payload must be an object of {target.spec.name}'s parameters. {hint}")
    return {chosen[0]: data}


def file_arguments(files: Sequence[str], target: Target, exits: ExitStack) -> dict[str, Any]:
    signature, arguments = target.spec.signature, dict[str, Any]()
    for given in files:
        name, _, rest = given.partition("=")
        if name not in signature.named or Path(given).is_file():
            name, rest = _file_parameter(target), given
        if not (path := Path(rest)).is_file():
            raise UsageError(f"--file: there is no file {rest}.")
        hints = _parts(signature.hint(name))
        if {list, Sequence} & set(hints):
            arguments.setdefault(name, []).append(_as_hinted(path, hints, exits))
        elif name in arguments:
            raise UsageError(f"--file: {name} takes one file. Name another parameter: NAME=PATH.")
        else:
            arguments[name] = _as_hinted(path, hints, exits)
    return arguments


_BINARY = (typing.BinaryIO, typing.IO, io.BufferedReader, io.BytesIO)
_TEXT = (typing.TextIO, io.TextIOWrapper, io.StringIO)


def _file_parameter(target: Target) -> str:
    signature = target.spec.signature
    free = [name for name in _free_parameters(target) if name != target.spec.message_path]
    typed = [n for n in free if {Path, bytes, *_BINARY, *_TEXT} & set(_parts(signature.hint(n)))]
    if len(chosen := typed or free) != 1:
        raise UsageError(
            f"--file: say which parameter takes it, as NAME=PATH. {suggestion('', free)}"
        )
    return chosen[0]


def _as_hinted(path: Path, hints: list[Any], exits: ExitStack) -> Any:
    if Path in hints or hints == [Any]:
        return path
    if set(_TEXT) & set(hints) or {typing.IO, str} <= set(hints):
        read_text(path)
        return exits.enter_context(path.open(encoding="utf-8-sig"))
    if set(_BINARY) & set(hints):
        return exits.enter_context(path.open("rb"))
    return path.read_bytes() if bytes in hints else UploadName(path) if str in hints else path


def _parts(hint: Any) -> list[Any]:
    """`list[Path] | None` is made of list, Path and None."""
    inner = [part for each in typing.get_args(hint) for part in _parts(each)]
    return [typing.get_origin(hint) or hint, *inner]


def _free_parameters(target: Target) -> list[str]:
    spec = target.spec
    taken = {*target.fixtures, *spec.ignore, spec.history, spec.thread}
    return [name for name in spec.signature.named if name not in taken]


def _json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        hint = " Name a file of JSON Lines *.jsonl." if error.msg == "Extra data" else ""
        raise UsageError(f"{source} is not valid JSON: {error}.{hint}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as JSON: {error}.") from None
