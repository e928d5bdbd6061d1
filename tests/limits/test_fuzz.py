"""Whatever a reader is given, it gives back something usable or one of our own errors."""

import contextlib
import json
import zlib
from pathlib import Path

import msgpack
from cli.shell import run as command
from click.testing import CliRunner
from criteria.talk import call, doing
from hypothesis import given, settings
from hypothesis import strategies as st

import replaykit
from replaykit._cli import main
from replaykit.criteria import Criterion

EXAMPLES = 150
RUN = doing(call("get", {"id": "A-1"}, n=1), call("pay", n=[1, {"a": "x"}], note="Hello there"))


def data(words):
    word = st.sampled_from(words.split())
    scalars = word | st.sampled_from([None, True, 0, -1, 2, 1.5, float("nan"), "", "(", 2**70])
    return st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(word, inner, max_size=4),
        max_leaves=8,
    )


def mutated(draw, value, junk):
    """The value with one part replaced or left out."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 7)) == 7:
        return draw(junk)
    copy = value.copy()
    key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if draw(st.integers(0, 15)) == 15:
        del copy[key]
    else:
        copy[key] = mutated(draw, copy[key], junk)
    return copy


def ends_cleanly(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return result.exit_code in (0, 1, 2)


RULES = data(
    "n n.0 get pay id equals like near tolerance one_of matches mentions avoids any_order "
    "includes optional fields from path pattern where nth input turn absent anything"
)
TABLES = [
    {"kind": "calls", "tool": "pay", "args": {"n": 1}, "times": 1, "only_args": ["n"], "turn": 1},
    {"kind": "output", "mentions": [1], "avoids": [2], "matches": "a", "fields": {"n": 1}},
    {"kind": "sequence", "order": "turn", "steps": [{"tool": "get", "args": {"n": 1}, "batch": 1}]},
    {"kind": "any_of", "routes": [[{"kind": "no_other_writes", "allow": {"pay": 1}}]]},
    {"kind": "budget", "calls": 1, "seconds": 1},
    {"kind": "rubric", "text": "Good.", "min_rating": 5},
]


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_criteria(source):
    table = mutated(source.draw, source.draw(st.sampled_from(TABLES)), RULES)
    with contextlib.suppress(replaykit.UsageError):
        criterion = Criterion.from_dict(table)
        verdict = replaykit.evaluate(RUN, [criterion], mode="dry")
        assert verdict.checks[0].description == criterion.describe()


MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Pay"}]},
    {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "a", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "ok"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "2", "name": "b", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "2", "content": "ok"}]},
    {"type": "function_call", "call_id": "3", "name": "c", "arguments": '{"n": 1}'},
    {"type": "function_call_output", "call_id": "3", "output": "ok"},
    {"role": "assistant", "content": "Paid.", "model": "m", "usage": {"input_tokens": 1}},
]
JUNK = data("role user assistant tool content type text tool_use tool_result id name input")


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_transcripts(source):
    Path("log.json").write_text(json.dumps(mutated(source.draw, MESSAGES, JUNK)))
    if (
        CliRunner()
        .invoke(main, "record a --force --from-messages log.json", catch_exceptions=False)
        .exit_code
        == 0
    ):
        command("show a --json")


def test_a_recording_with_no_real_start_is_damaged():
    record = [msgpack.ExtType(2, b"Run"), {"started": "x"}]
    packed = zlib.compress(msgpack.packb([]) + msgpack.packb(record))
    Path("a.msgpack").write_bytes(msgpack.packb({"format": 1, "run": packed}))
    assert "damaged" in command("show a.msgpack", code=2).stderr


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_recordings(source):
    path = Path("recordings/a/golden.msgpack")
    if not Path("sound").exists():
        Path("log.json").write_text(json.dumps(MESSAGES))
        command("record a --from-messages log.json")
        Path("sound").write_bytes(zlib.decompress(msgpack.unpackb(path.read_bytes())["run"]))
    with open("sound", "rb") as file:
        texts, body = msgpack.Unpacker(file)
    junk = st.sampled_from([None, -1, 99, "x", b"x", [], {}, [None], {"a": None}, body])
    packed = msgpack.packb(texts) + msgpack.packb(mutated(source.draw, body, junk))
    path.write_bytes(msgpack.packb({"format": 1, "run": zlib.compress(packed)}))
    assert ends_cleanly("show", "a")
    assert ends_cleanly("check")
