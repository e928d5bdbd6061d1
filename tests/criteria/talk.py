"""Write a run down in a few lines, as a transcript."""

import itertools
import json

import pytest

import replaykit
from replaykit.criteria import Criterion


def call(name, result="ok", /, **args):
    return name, args, result


def run(*parts):
    """A turn is a message, any calls (a list of them is a batch), and a reply."""
    messages, ids, speakers = [], itertools.count(), itertools.cycle(["user", "assistant"])
    for part in parts:
        if isinstance(part, str):
            messages.append({"role": next(speakers), "content": part})
            continue
        batch = {f"c{next(ids)}": each for each in (part if isinstance(part, list) else [part])}
        asked = [
            {"id": key, "function": {"name": name, "arguments": json.dumps(args)}}
            for key, (name, args, _) in batch.items()
        ]
        messages.append({"role": "assistant", "content": None, "tool_calls": asked})
        for key, (*_, result) in batch.items():
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
            messages.append({"role": "tool", "tool_call_id": key, "content": text})
    return replaykit.Run.from_messages(messages)


def doing(*calls, ask="Please do it.", reply="Done."):
    return run(ask, *calls, reply)


def judge(golden, other, mode="live"):
    """The verdict on another run, by the golden's generated criteria."""
    criteria = replaykit.generate_criteria(golden)
    assert replaykit.evaluate(golden, criteria, mode=mode).passed
    return replaykit.evaluate(other, criteria, mode=mode)


def holds(other, mode="live", **table):
    return replaykit.evaluate(other, [Criterion.from_dict(table)], mode=mode).passed


def variants(make, golden, good=(), bad=(), mode="live"):
    """Test cases: what *make* gives for the *good* values passes, and for the *bad* ones fails."""
    return [
        pytest.param(make(golden), make(each), mode, passes, id=f"{golden}-{each}"[:120])
        for passes, values in ((True, good), (False, bad))
        for each in values
    ]


def cases(*groups):
    """Make a test of some `variants`."""

    @pytest.mark.parametrize(("golden", "other", "mode", "passes"), [*itertools.chain(*groups)])
    def test(golden, other, mode, passes):
        verdict = judge(golden, other, mode)
        assert verdict.passed == passes, verdict.explanation

    return test
