"""One small conversation, for each format to tell in its own way."""

import json
from pathlib import Path

import replaykit

SYSTEM, ASK, REPLY = "Be brief.", "Weather in Oslo?", "It is 3 degrees."
OSLO = {"city": "Oslo"}
STORY = [(ASK, [("weather", OSLO, "3")], REPLY)]
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calling(name="weather", arguments=OSLO, call_id="c1"):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}


def result(text="3", call_id="c1"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


CHAT = [{"role": "system", "content": SYSTEM}, user(ASK), calling(), result(), assistant(REPLY)]


def told(run):
    """Each turn's message, calls and reply."""
    return [
        (
            turn.message,
            [(c.name, c.args, c.error or c.result) for c in turn.tool_calls],
            turn.output,
        )
        for turn in run.turns
    ]


def read(data):
    return told(replaykit.Run.from_messages(data))


def imported(content, file="log.json", **options):
    """Import a text, or data as JSON."""
    text = content if isinstance(content, str) else json.dumps(content)
    Path(file).write_bytes(text.encode())
    return replaykit.import_file(file, **options)


def lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


def stories(content, file="log.json"):
    """What each scenario from a file holds."""
    return [told(replaykit.load(name).golden) for name in imported(content, file).added]
