"""A version of the meaning never changes, or the verdicts of stored scenarios would.

The files in `meaning-N` are never made again. If a test here fails, undo the change, and make it
in a new version.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

import pytest

import replaykit
from replaykit._run.model import ToolCall, ToolInfo, Turn
from replaykit._text.vocabulary import LATEST, VERSIONS
from replaykit.criteria import Criterion

HERE = Path(__file__).parent


def pinned_verdicts(version):
    lines = (HERE / f"meaning-{version}" / "verdicts.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def status(row):
    calls = tuple(ToolCall(*each) for each in row.get("calls", ()))
    tools = {call.name: ToolInfo(description=row.get("description", "")) for call in calls}
    run = replaykit.Run((Turn("Do it.", reply=row.get("reply"), tool_calls=calls),), tools)
    return replaykit.evaluate(run, [Criterion.from_dict(row["criterion"])]).status


def checksums(words):
    def as_json(value):
        if isinstance(value, re.Pattern):
            return [value.pattern, int(value.flags)]
        return dict(value) if isinstance(value, Mapping) else sorted(value)

    names = [name for name in dir(words) if not name.startswith("_")]
    texts = {name: json.dumps(getattr(words, name), default=as_json) for name in names}
    return {name: hashlib.sha256(text.encode()).hexdigest()[:12] for name, text in texts.items()}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_verdicts_are_as_pinned(version):
    rows = pinned_verdicts(version)
    assert len(rows) > 800
    assert [row for row in rows if status(row) != row["status"]] == []


@pytest.mark.parametrize("version", VERSIONS)
def test_no_word_or_pattern_is_added_removed_or_changed(version):
    pinned = json.loads((HERE / f"meaning-{version}" / "checksums.json").read_text())
    assert checksums(VERSIONS[version]) == pinned


def test_a_version_that_we_do_not_know_is_refused():
    with pytest.raises(replaykit.UsageError, match=r"no meaning 99.*upgrade"):
        Criterion.from_dict({"kind": "no_tool_errors", "meaning": 99})


def test_a_verdict_of_version_1_reads_nothing_of_a_later_one(monkeypatch):
    """The latest version is the default of each function that reads words, and easily left in."""

    def refuse(words, name):
        assert name in ("number", "__class__") or name not in dir(VERSIONS[1]), name
        return object.__getattribute__(words, name)

    rows = pinned_verdicts(1)
    monkeypatch.setattr(type(LATEST), "__getattribute__", refuse)
    assert [status(row) for row in rows] == [row["status"] for row in rows]
