"""Reading text, and writing files so that a failure leaves the old ones whole."""

import io
import os
import re
import tomllib
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from replaykit._errors import ScenarioError

MOST_BYTES = 256 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ScenarioError(f"{path} is larger than {MOST_BYTES >> 20} MB, which is the limit.")
        return path.read_bytes()
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise ScenarioError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
            line = text.count("\n", 0, conflict.start()) + 1
            raise ScenarioError(f"{path} has an unresolved git conflict at line {line}.") from None
        raise ScenarioError(f"{path} is not valid TOML: {error}.") from None
    except (RecursionError, ValueError):
        raise ScenarioError(f"{path} is nested too deeply, or has too long a number.") from None


def write_files(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all of them are on disk in full."""
    staged = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in contents}
    try:
        for path, temporary in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise ScenarioError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        for temporary in filter(os.path.exists, staged.values()):
            temporary.unlink()
