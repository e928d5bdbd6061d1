"""A session of Claude Code is a tree, of which only the last branch is the conversation."""

import json

import pytest

import replaykit


def exchange(key, parent, text):
    def entry(uuid, parent, role):
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        return {
            "uuid": uuid,
            "parentUuid": parent,
            "sessionId": "s",
            "type": role,
            "message": message,
        }

    return [entry(f"{key}?", parent, "user"), entry(key, f"{key}?", "assistant")]


@pytest.mark.parametrize(("parent", "kept"), [("a", ["One.", "Four."]), (None, ["Four."])])
def test_the_turns_that_were_taken_back_are_left_out(project, parent, kept):
    entries = [
        *exchange("a", None, "One."),
        *exchange("b", "a", "Two."),
        *exchange("c", "b", "Three."),
        *exchange("d", parent, "Four."),
    ]
    (project / "session.jsonl").write_text("\n".join(map(json.dumps, entries)))

    [name] = replaykit.import_file("session.jsonl").added

    assert [turn.message for turn in replaykit.load(name).golden.turns] == kept
