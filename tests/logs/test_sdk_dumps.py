"""What the SDKs and frameworks themselves write."""

import json

import pytest
from logs.story import ASK, OSLO, REPLY, STORY, SYSTEM, read, stories, told

from replaykit import Run


@pytest.mark.parametrize("form", ["objects", "model_dump", "messages_to_dict", "dumpd", "openai"])
def test_langchain(form):
    from langchain_core import load, messages

    call = {"name": "weather", "args": OSLO, "id": "c1"}
    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
    # With Anthropic's models, a call stands in the content too.
    content = [{"type": "tool_use", "id": "c1", "name": "weather", "input": OSLO}]
    history = [
        messages.SystemMessage(SYSTEM),
        messages.HumanMessage(ASK),
        messages.AIMessage(content, tool_calls=[call]),
        messages.ToolMessage("3", tool_call_id="c1"),
        messages.AIMessage(REPLY, usage_metadata=usage),
    ]
    dumps = {
        "objects": list,
        "model_dump": lambda listed: [each.model_dump() for each in listed],
        "messages_to_dict": messages.messages_to_dict,
        "dumpd": load.dumpd,
        "openai": messages.convert_to_openai_messages,
    }
    for data in (dumps[form](history), {"messages": dumps[form](history)}):
        run = Run.from_messages(data)
        assert (told(run), run.instructions) == (STORY, SYSTEM)
        assert run.tokens == (0 if form == "openai" else 9)


def test_langchains_broken_call_and_its_error_are_kept():
    from langchain_core import messages

    broken = {"name": "weather", "args": '{"city', "id": "c1", "error": "not JSON"}
    history = [
        ("user", ASK),
        messages.AIMessage("", invalid_tool_calls=[broken]),
        messages.ToolMessage("Try again.", tool_call_id="c1", status="error"),
    ]
    assert read(history) == [
        (ASK, [("weather", {"arguments": '{"city'}, "ToolError: Try again.")], None)
    ]


def forecaster(answer=REPLY, **options):
    """A pydantic-ai agent that looks up the weather in each turn."""
    from pydantic_ai import Agent, ModelRetry, messages
    from pydantic_ai.models.function import FunctionModel

    def model(history, info):
        last = history[-1].parts[-1]
        if last.part_kind == "user-prompt":
            part = messages.ToolCallPart("weather", {"city": last.content.split()[-1].strip("?")})
        elif isinstance(answer, dict):
            part = messages.ToolCallPart("final_result", answer)
        else:
            part = messages.TextPart(answer)
        return messages.ModelResponse([part])

    def weather(city: str) -> str:
        if city != "Oslo":
            raise ModelRetry("No such city.")
        return "3"

    return Agent(FunctionModel(model), instructions=SYSTEM, tools=[weather], **options)


def test_pydantic_ai():
    agent = forecaster()
    first = agent.run_sync(ASK)
    second = agent.run_sync("And in Atlantis?", message_history=first.all_messages())
    failed = ("weather", {"city": "Atlantis"}, "ToolError: No such city.")
    for data in (second.all_messages(), json.loads(second.all_messages_json())):
        run = Run.from_messages(data)
        assert told(run) == [*STORY, ("And in Atlantis?", [failed], REPLY)]
        assert (run.instructions, len(run.model_calls)) == (SYSTEM, 4)


def test_pydantic_ais_structured_answer_is_the_reply():
    from pydantic import create_model

    agent = forecaster({"degrees": 3}, output_type=create_model("Forecast", degrees=int))
    second = agent.run_sync(ASK, message_history=agent.run_sync(ASK).all_messages())
    turn = (ASK, [("weather", OSLO, "3")], {"degrees": 3})
    assert stories(second.all_messages_json().decode()) == [[turn, turn]]


@pytest.mark.parametrize("form", ["otlp", "console"])
def test_the_spans_of_pydantic_ai(form):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    agent = forecaster(
        capabilities=[Instrumentation(InstrumentationSettings(tracer_provider=provider))]
    )
    agent.run_sync(ASK, message_history=agent.run_sync(ASK).all_messages())
    agent.run_sync(ASK)
    spans = exporter.get_finished_spans()
    text = "\n".join(span.to_json() for span in spans)
    if form == "otlp":
        text = MessageToJson(encode_spans(spans))
    assert stories(text) == [STORY * 2, STORY]


@pytest.mark.parametrize("form", ["objects", "snake case with nulls", "camel case"])
def test_gemini(form):
    from google.genai import types

    part = types.Part
    answer = part.from_function_response(name="weather", response={"result": "3"})
    contents = [
        types.UserContent(ASK),
        types.ModelContent([part.from_function_call(name="weather", args=OSLO)]),
        types.Content(role="user", parts=[answer]),
    ]
    said = types.ModelContent([part(text="Hm.", thought=True), part(text=REPLY)])
    response = types.GenerateContentResponse(candidates=[types.Candidate(content=said)])
    tool = types.Tool(function_declarations=[types.FunctionDeclaration(name="weather")])
    config = types.GenerateContentConfig(system_instruction=SYSTEM, tools=[tool])
    dump = {
        "objects": lambda each: each,
        "snake case with nulls": lambda each: each.model_dump(mode="json"),
        "camel case": lambda each: each.model_dump(mode="json", by_alias=True, exclude_none=True),
    }[form]
    request = {"contents": list(map(dump, contents)), "config": dump(config)}
    run = Run.from_messages({"request": request, "response": dump(response)})
    assert (told(run), run.instructions, list(run.tools)) == (STORY, SYSTEM, ["weather"])


def test_openais_whole_response():
    from openai.types import responses

    call = responses.ResponseFunctionToolCall(
        type="function_call", call_id="c1", name="weather", arguments=json.dumps(OSLO)
    )
    text = responses.ResponseOutputText(type="output_text", text=REPLY, annotations=[])
    said = responses.ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=[text]
    )
    response = responses.Response.model_construct(
        object="response", output=[said], instructions=SYSTEM
    )
    output = {"type": "function_call_output", "call_id": "c1", "output": "3"}
    run = Run.from_messages(
        {"input": [{"role": "user", "content": ASK}, call, output], "output": response}
    )
    assert (told(run), run.instructions) == (STORY, SYSTEM)


def test_anthropics_messages_with_their_cached_input():
    from anthropic import types

    use = types.ToolUseBlock(type="tool_use", id="c1", name="weather", input=OSLO)
    said = types.Message(
        id="m",
        type="message",
        role="assistant",
        model="a-model",
        content=[types.TextBlock(type="text", text=REPLY)],
        usage=types.Usage(input_tokens=10, output_tokens=5, cache_read_input_tokens=900),
    )
    answer = {"type": "tool_result", "tool_use_id": "c1", "content": "3"}
    messages = [
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [answer]},
    ]
    run = Run.from_messages({"messages": messages, "response": said})
    [call] = run.model_calls
    assert (told(run), call.input_tokens, call.cache_read_tokens) == (STORY, 910, 900)
