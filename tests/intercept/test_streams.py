"""The reply of a stream is the text that the user reads, whatever its events look like."""

import json

import pytest
from replay.trial_helpers import expect, record

import replaykit

TEXT = "That comes to 49 a month."
PIECES = ["That comes", " to ", "49", " a month."]


def sent(data, event=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return (f"event: {event}\n" if event else "") + f"data: {text}\n\n"


def each(shape):
    return [shape(piece) for piece in PIECES]


STREAMS = {
    "bare text": [*each(sent), sent("[DONE]")],
    "quoted text": each(lambda piece: sent(json.dumps(piece))),
    "typed": [sent({"type": "tool", "content": "5000"}), sent({"type": "ai", "content": TEXT})],
    "named": [sent("5000", "tool_result"), *each(lambda p: sent(p, "token")), sent("done", "end")],
    "camel case": [sent({"text": "5000"}, "ToolCallCompleted"), *each(lambda p: sent({"text": p}))],
    "thinking": [sent({"type": "reasoning-delta", "delta": "5000?"}), sent({"delta": TEXT})],
    "said again": [
        *each(lambda piece: sent({"type": "token", "content": piece})),
        sent({"type": "message", "content": {"type": "tool", "content": "5000"}}),
        sent({"type": "message", "content": {"type": "ai", "content": TEXT}}),
    ],
    "only at the end": [sent({"status": "working"}), sent({"answer": TEXT}, "done")],
    "chat completions": each(lambda piece: sent({"choices": [{"delta": {"content": piece}}]})),
    "growing": [sent({"text": TEXT[:length]}) for length in (4, 15, 99)],
    "comments and CRLF": [": ping\r\n\r\n", *each(lambda p: sent(p).replace("\n", "\r\n"))],
    "split bytes": [bytes([byte]) for byte in "".join(each(sent)).encode()],
    "unsent": [{"event": "tool", "data": "5000"}, *each(lambda piece: {"data": piece})],
    "JSON lines": [
        json.dumps({"tool": "calculator", "output": "5000"}) + "\n",
        *each(lambda piece: json.dumps({"response": piece}) + "\n"),
    ],
    "dicts": [{"event": "tool_end", "content": "5000"}, *each(lambda piece: {"content": piece})],
    "plain": PIECES,
}


def streaming(chunks):
    @replaykit.agent
    def chat(message: str):
        yield from chunks

    return chat


@pytest.mark.parametrize("shape", STREAMS)
def test_the_reply_is_the_text(shape):
    assert record(streaming(STREAMS[shape])).output == TEXT


@pytest.mark.parametrize("text", ["data: is plural.", '{"answer": 49}', "id: 7\n\nname: Ada\n\n"])
def test_text_that_only_looks_like_events_stays_as_it_is(text):
    assert record(streaming([text[:3], text[3:]])).output == text


def test_a_tools_event_does_not_vouch_for_a_wrong_answer():
    calculator = replaykit.tool(lambda expression: "5000", name="calculator", effect="read")

    def answering(amount):
        def chat(message: str):
            yield sent({"type": "tool", "content": calculator("60000 / 12")})
            yield sent({"type": "ai", "content": f"That comes to {amount}."})

        return chat

    record(replaykit.agent(answering(5000)), "How much is 60000 per month?")
    expect("pass", agent=answering(5000))
    expect("fail", "5000", agent=answering(7))
