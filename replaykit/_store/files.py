"""Reading text, and writing files so that a failure leaves the old ones whole."""

import os
import re
import tomllib
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from replaykit._errors import ScenarioError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ScenarioError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}.") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
            line = text.count("\n", 0, conflict.start()) + 1
            raise ScenarioError(f"{path} has an unresolved git conflict at line {line}.") from None
        raise ScenarioError(f"{path} is not valid TOML: {error}.") from None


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
