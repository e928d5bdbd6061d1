"""An agent that returns its model's response has said the words in it, and nothing else."""

import json

import pytest
from langchain_core.messages import AIMessage
from replay.trial_helpers import record

import replaykit

TEXT = "It has shipped."
USAGE = {"id": "r-1", "usage": {"input_tokens": 9}}
SAID = {"role": "assistant", "content": TEXT}
BLOCKS = [{"type": "output_text", "text": TEXT}]
THOUGHT = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}
RESPONSES = {
    "chat": {"choices": [{"message": SAID}], **USAGE},
    "responses": {"output": [THOUGHT, {"type": "message", "content": BLOCKS}], **USAGE},
    "gemini": {
        "candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": TEXT}]}}]
    },
    "interactions": {"steps": [{"type": "model_output", "content": BLOCKS}], **USAGE},
    "bedrock": {"output": {"message": {"content": [{"text": TEXT}]}}, "stopReason": "end_turn"},
    "ollama": {"model": "small", "done": True, "message": SAID, "total_duration": 4883},
    "ollama generate": {"model": "small", "done": True, "response": TEXT},
}


@pytest.mark.parametrize("api", RESPONSES)
def test_the_reply_is_the_text_of_a_response(api):
    assert record(replaykit.agent(lambda message: RESPONSES[api])).output == TEXT


@pytest.mark.parametrize(
    "piece",
    [
        lambda text: {"model": "small", "done": False, "response": text},
        lambda text: {"contentBlockDelta": {"delta": {"text": text}}},
    ],
    ids=["ollama", "bedrock"],
)
def test_the_reply_is_the_text_of_a_streamed_response(piece):
    @replaykit.agent
    def support(message):
        yield from map(piece, ["It has ", "shipped.", ""])

    assert record(support).output == TEXT


@pytest.mark.parametrize(
    "result",
    [{"message": SAID, "ticket": "T-41"}, {"choices": [{"text": "Red"}], "question": "Which?"}],
)
def test_the_agents_own_data_is_kept_whole(result):
    assert record(replaykit.agent(lambda message: result)).output == result


@pytest.mark.parametrize(
    ("result", "reply"),
    [
        (json.dumps(RESPONSES["chat"]), TEXT),
        ({"ticket": "T-41", "raw": RESPONSES["gemini"]}, {"ticket": "T-41", "raw": TEXT}),
        ((RESPONSES["chat"], [RESPONSES["ollama"]]), [TEXT, [TEXT]]),
        ({"draft": AIMessage(TEXT, id="run-7"), "step": 2}, {"draft": TEXT, "step": 2}),
        ({"state": {"messages": [AIMessage(TEXT, id="run-7")]}}, {"state": TEXT}),
    ],
    ids=["as text", "in a dict", "in a tuple", "a message", "a graph's state"],
)
def test_a_response_inside_a_result_is_read_too(result, reply):
    assert record(replaykit.agent(lambda message: result)).output == reply


def test_token_counts_beside_a_reply_may_differ():
    usages = [{"input_tokens": count, "requests": count} for count in (12, 9)]
    record(replaykit.agent(lambda text: {"team": "tax", "usage": usages.pop()}))
    replaykit.replay().assert_passed()
