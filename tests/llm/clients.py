"""One small conversation in each API that has a client of its own, and a provider for it.

The model asks for `send_mail`, and then says "Sent.". A client is a function from the server, a
tool's result (None at first) and whether to stream, to the text or the arguments that came back.
"""

import asyncio
import functools
import json

from llm.providers import HTTP, Response, event, message

from replaykit._run.streams import AwsFrames, aws_frame
from replaykit.testing import ToolUse

ARGS = {"to": "a@example.com"}
HALVES = ['{"to": "a@ex', 'ample.com"}']
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}
BEDROCK_MODEL = "us.anthropic.claude-sonnet-5-5"


def is_done(body):
    return "sent to" in json.dumps(body)


def question(result):
    return result or "Mail them."


def frames(*events):
    chunks = [aws_frame(name, data) for name, data in events]
    return Response(chunks, content_type="application/vnd.amazon.eventstream")


@functools.cache
def aws_session():
    import boto3

    return boto3.Session("dummy", "dummy", region_name="us-east-1")


def bedrock(server, attempts=1, **options):
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": attempts}, proxies={}, **options)
    return aws_session().client("bedrock-runtime", endpoint_url=server.url, config=config)


def converse_provider(body, stream):
    use = {"toolUseId": "t1", "name": "send_mail"}
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
    stop = {"stopReason": "end_turn" if is_done(body) else "tool_use"}
    if not stream:
        block = {"text": "Sent."} if is_done(body) else {"toolUse": {**use, "input": ARGS}}
        said = {"role": "assistant", "content": [block]}
        return {"output": {"message": said}, "usage": usage, **stop}
    events = [{"messageStart": {"role": "assistant"}}]
    deltas = [{"text": "Se"}, {"text": "nt."}]
    if not is_done(body):
        events.append({"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": use}}})
        deltas = [{"toolUse": {"input": half}} for half in HALVES]
    events += [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": each}} for each in deltas]
    events += [{"messageStop": stop}, {"metadata": {"usage": usage}}]
    return frames(*((next(iter(each)), each) for each in events))


def converse_request(text):
    tool = {"toolSpec": {"name": "send_mail", "inputSchema": {"json": SCHEMA}}}
    return {
        "system": [{"text": "Be brief."}],
        "messages": [{"role": "user", "content": [{"text": text}]}],
        "toolConfig": {"tools": [tool]},
    }


def converse_answer(response, stream):
    if not stream:
        [block] = response["output"]["message"]["content"]
        return block.get("text") or block["toolUse"]["input"]
    deltas = [e["contentBlockDelta"]["delta"] for e in response if "contentBlockDelta" in e]
    if "text" in deltas[0]:
        return "".join(each["text"] for each in deltas)
    return json.loads("".join(each["toolUse"]["input"] for each in deltas))


def converse(server, result, stream):
    request = {"modelId": BEDROCK_MODEL, **converse_request(question(result))}
    if stream:
        return converse_answer(bedrock(server).converse_stream(**request)["stream"], stream)
    return converse_answer(bedrock(server).converse(**request), stream)


def invoke(server, model, body, stream):
    """The response's JSON, or an iterator of its chunks'."""
    request = {"modelId": model, "body": json.dumps(body)}
    if not stream:
        return json.load(bedrock(server).invoke_model(**request)["body"])
    events = bedrock(server).invoke_model_with_response_stream(**request)["body"]
    return (json.loads(each["chunk"]["bytes"]) for each in events)


def nova_provider(body, stream):
    response = converse_provider(body, stream)
    if not stream:
        return response
    return frames(*(("chunk", each["json"]) for each in AwsFrames().feed(b"".join(response.body))))


def nova(server, result, stream):
    body = converse_request(question(result))
    return converse_answer(invoke(server, "amazon.nova-pro-v1:0", body, stream), stream)


def claude_provider(body, stream):
    whole = message("Sent." if is_done(body) else ToolUse("send_mail", ARGS), "claude-sonnet-5-5")
    if not stream:
        return whole
    [block] = whole["content"]
    if is_done(body):
        start, deltas = {**block, "text": ""}, [{"type": "text_delta", "text": "Sent."}]
    else:
        start = {**block, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in HALVES]
    events = [
        {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        *({"type": "content_block_delta", "index": 0, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": whole["usage"]},
        {"type": "message_stop"},
    ]
    return frames(*(("chunk", each) for each in events))


def claude_request(text):
    return {
        "max_tokens": 99,
        "system": "Be brief.",
        "messages": [{"role": "user", "content": text}],
        "tools": [{"name": "send_mail", "input_schema": SCHEMA}],
    }


def invoke_claude(server, result, stream):
    body = {"anthropic_version": "bedrock-2023-05-31", **claude_request(question(result))}
    response = invoke(server, BEDROCK_MODEL, body, stream)
    if not stream:
        return response["content"][0].get("text") or response["content"][0]["input"]
    deltas = [each["delta"] for each in response if each["type"] == "content_block_delta"]
    return deltas[0].get("text") or json.loads("".join(each["partial_json"] for each in deltas))


def anthropic_bedrock(server, result, stream):
    import anthropic

    keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    client = anthropic.AnthropicBedrock(base_url=server.url, http_client=HTTP, **keys)
    request = {"model": BEDROCK_MODEL, **claude_request(question(result))}
    if stream:
        with client.messages.stream(**request) as events:
            [block] = events.get_final_message().content
    else:
        [block] = client.messages.create(**request).content
    return block.text if block.type == "text" else block.input


@functools.lru_cache(1)
def google(url):
    from google import genai

    return genai.Client(api_key="dummy", http_options={"base_url": url})


def gemini_provider(body, stream):
    part = (
        {"text": "Sent."}
        if is_done(body)
        else {"functionCall": {"name": "send_mail", "args": ARGS}}
    )
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
    }
    if stream:
        return Response(f"data: {json.dumps(whole)}\n\n".encode(), content_type="text/event-stream")
    return whole


def gemini_on_aiohttp(server, result, stream):
    import aiohttp
    from google import genai

    tools = [{"function_declarations": [{"name": "send_mail", "parameters_json_schema": SCHEMA}]}]
    config = {"system_instruction": "Be brief.", "tools": tools}
    request = {"model": "gemini-3.5-flash", "contents": question(result), "config": config}

    async def ask():
        async with aiohttp.ClientSession() as session:
            options = {"base_url": server.url, "aiohttp_client": session}
            client = genai.Client(api_key="dummy", http_options=options)
            if not stream:
                return await client.aio.models.generate_content(**request)
            chunks = await client.aio.models.generate_content_stream(**request)
            return [chunk async for chunk in chunks][-1]

    response = asyncio.run(ask())
    return response.function_calls[0].args if response.function_calls else response.text


def interactions_provider(body, stream):
    usage = {"total_input_tokens": 10, "total_output_tokens": 3, "total_thought_tokens": 2}
    whole = {"id": "i1", "model": body["model"], "status": "completed", "usage": usage}
    if is_done(body):
        step = {"type": "model_output", "content": [{"type": "text", "text": "Sent."}]}
        start, deltas = {"type": "model_output"}, step["content"]
    else:
        step = {"type": "function_call", "id": "c1", "name": "send_mail", "arguments": ARGS}
        start = {**step, "arguments": {}}
        deltas = [{"type": "arguments_delta", "arguments": half} for half in HALVES]
    if not stream:
        return {**whole, "steps": [step]}
    events = [
        ("interaction.created", {"interaction": {"id": "i1", "status": "in_progress"}}),
        ("step.start", {"index": 0, "step": start}),
        *(("step.delta", {"index": 0, "delta": each}) for each in deltas),
        ("step.stop", {"index": 0}),
        ("interaction.completed", {"interaction": whole}),
    ]
    chunks = [event(kind, event_type=kind, **data) for kind, data in events]
    return Response(chunks, content_type="text/event-stream")


def interactions(server, result, stream):
    response = google(server.url).interactions.create(
        model="gemini-3.5-flash",
        input=question(result),
        system_instruction="Be brief.",
        tools=[{"type": "function", "name": "send_mail", "parameters": SCHEMA}],
        stream=stream,
    )
    if not stream:
        return response.output_text or response.steps[0].arguments
    deltas = [each.delta for each in response if each.event_type == "step.delta"]
    if deltas[0].type == "text":
        return deltas[0].text
    return json.loads("".join(each.arguments for each in deltas))


def ollama_provider(body, stream):
    said = {"role": "assistant", "content": "Sent."}
    if not is_done(body):
        call = {"function": {"name": "send_mail", "arguments": ARGS}}
        said = {"role": "assistant", "content": "", "tool_calls": [call]}
    first = {"model": body["model"], "message": said, "done": False}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 10, "eval_count": 5}
    if not stream:
        return first | end
    last = {**first, **end, "message": {"role": "assistant", "content": ""}}
    lines = [f"{json.dumps(each)}\n".encode() for each in (first, last)]
    return Response(lines, content_type="application/x-ndjson")


def ollama_chat(server, result, stream):
    import ollama

    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": question(result)},
    ]
    tools = [{"type": "function", "function": {"name": "send_mail", "parameters": SCHEMA}}]
    client = ollama.Client(host=server.url, verify=False, trust_env=False)
    response = client.chat("qwen3", messages, tools=tools, stream=stream)
    said = (list(response) if stream else [response])[0].message
    return said.content or dict(said.tool_calls[0].function.arguments)


CLIENTS = {
    "converse": (converse, converse_provider),
    "invoke nova": (nova, nova_provider),
    "invoke claude": (invoke_claude, claude_provider),
    "anthropic on bedrock": (anthropic_bedrock, claude_provider),
    "gemini on aiohttp": (gemini_on_aiohttp, gemini_provider),
    "gemini interactions": (interactions, interactions_provider),
    "ollama": (ollama_chat, ollama_provider),
}
