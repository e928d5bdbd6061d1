"""Read what `record` is given: transcripts and payloads."""

import json
from pathlib import Path
from typing import Any

from attrs import evolve

from replaykit._errors import UsageError
from replaykit._runs.model import Run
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


def _json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        hint = " Name a file of JSON Lines *.jsonl." if error.msg == "Extra data" else ""
        raise UsageError(f"{source} is not valid JSON: {error}.{hint}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as JSON: {error}.") from None
