"""litellm sends with httpx over a transport on aiohttp, and signs for Bedrock itself.

It is too large for the `dev` extra, so these run only where it is installed.
"""

import json

import pytest
from llm.clients import (
    BEDROCK_MODEL,
    SCHEMA,
    converse_provider,
    gemini_provider,
)
from llm.providers import provider
from replay.trial_helpers import expect, mail_tool, record

import replaykit

litellm = pytest.importorskip("litellm")
litellm.telemetry = False

TOOLS = [{"type": "function", "function": {"name": "send_mail", "parameters": SCHEMA}}]
AWS = {
    "aws_access_key_id": "dummy",
    "aws_secret_access_key": "dummy",
    "aws_region_name": "us-east-1",
}
ROUTES = {
    f"bedrock/converse/{BEDROCK_MODEL}": (converse_provider, AWS),
    "gemini/gemini-3.5-flash": (gemini_provider, {"api_key": "dummy"}),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ROUTES)
def test_a_conversation_is_recorded_once_and_replays(model, stream):
    answer, keys = ROUTES[model]
    send_mail, sent = mail_tool()

    async def ask(text):
        messages = [{"role": "user", "content": text}]
        response = await litellm.acompletion(
            model, messages, tools=TOOLS, stream=stream, api_base=server.url, **keys
        )
        if stream:
            response = litellm.stream_chunk_builder([chunk async for chunk in response])
        return response.choices[0].message

    @replaykit.agent
    async def agent(text: str) -> str:
        [call] = (await ask(text)).tool_calls
        return (await ask(send_mail(**json.loads(call.function.arguments)))).content

    with provider(lambda body: answer(body, stream)) as server:
        assert len(record(agent).model_calls) == 2
        expect("pass")
    assert expect("pass", mode="offline").run.output == "Sent."
    assert len(sent) == 1
