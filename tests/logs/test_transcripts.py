import json

import pytest

from replaykit import Run, UsageError

ASK = {"role": "user", "content": "Weather in Oslo and Lima?"}
ANSWER = {"role": "assistant", "content": "3 and 21 degrees."}
CITIES = {"a": "Oslo", "b": "Lima"}
RESULTS = {"b": "21", "a": "3"}


def arguments(call_id):
    return json.dumps({"city": CITIES[call_id]})


CHAT = [
    {"role": "system", "content": "Be brief."},
    ASK,
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": i, "function": {"name": "weather", "arguments": arguments(i)}} for i in CITIES
        ],
    },
    *({"role": "tool", "tool_call_id": i, "content": text} for i, text in RESULTS.items()),
    ANSWER,
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": ASK["content"]}]},
    {"type": "reasoning", "summary": []},
    *(
        {"type": "function_call", "call_id": i, "name": "weather", "arguments": arguments(i)}
        for i in CITIES
    ),
    *({"type": "function_call_output", "call_id": i, "output": t} for i, t in RESULTS.items()),
    {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": ANSWER["content"]}],
    },
]
ANTHROPIC = [
    ASK,
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Two cities."},
            {"type": "text", "text": "Let me look."},
            *(
                {"type": "tool_use", "id": i, "name": "weather", "input": {"city": city}}
                for i, city in CITIES.items()
            ),
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": i, "content": [{"type": "text", "text": text}]}
            for i, text in RESULTS.items()
        ],
    },
    ANSWER,
]


@pytest.mark.parametrize(
    "messages",
    [
        CHAT,
        RESPONSES,
        ANTHROPIC,
        {"model": "m", "messages": CHAT},
        {"input": RESPONSES},
        {"input": RESPONSES[:-1], "output": RESPONSES[-1:]},
        {"input": ASK["content"], "output": RESPONSES[1:]},
    ],
)
def test_every_format_gives_the_same_run(messages):
    run = Run.from_messages(messages)
    assert [turn.message for turn in run.turns] == [ASK["content"]]
    assert [(call.name, call.args, call.result, call.batch) for call in run.tool_calls] == [
        ("weather", {"city": "Oslo"}, "3", 1),
        ("weather", {"city": "Lima"}, "21", 1),
    ]
    assert run.output == ANSWER["content"]


def test_each_user_message_starts_a_turn_and_ids_may_repeat():
    assert [call.turn for call in Run.from_messages(CHAT + CHAT).tool_calls] == [1, 1, 2, 2]


def test_a_call_after_a_result_is_in_the_next_batch():
    run = Run.from_messages(CHAT[:-1] + CHAT[2:])
    assert [call.batch for call in run.tool_calls] == [1, 1, 2, 2]


@pytest.mark.parametrize(
    "exchange",
    [
        [
            {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"},
            {"type": "custom_tool_call_output", "call_id": "c", "output": "1"},
        ],
        [
            {
                "role": "assistant",
                "tool_calls": [{"id": "c", "custom": {"name": "sql", "input": "SELECT 1"}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": "1"},
        ],
    ],
)
def test_a_free_text_tool_call_is_kept(exchange):
    [call] = Run.from_messages([ASK, *exchange, ANSWER]).tool_calls
    assert (call.name, call.args, call.result) == ("sql", {"input": "SELECT 1"}, "1")


def test_broken_arguments_are_kept_as_text():
    asked = {"role": "assistant", "function_call": {"name": "weather", "arguments": '{"city'}}
    run = Run.from_messages([ASK, asked, {"role": "function", "content": "?"}])
    assert run.tool_calls[0].args == {"arguments": '{"city'}


def test_a_failed_tool_is_an_error_and_an_unanswered_one_leaves_the_run_partial():
    failed = {"type": "tool_result", "tool_use_id": "a", "content": "down", "is_error": True}
    run = Run.from_messages([*ANTHROPIC[:2], {"role": "user", "content": [failed]}])
    assert run.tool_calls[0].error == "ToolError: down"
    assert run.partial


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ("hello", "a list of messages"),
        ({"turns": []}, "replaykit reads JSON"),
        ([ASK, 7], "Message 2"),
        ([{"content": "Hi"}], "Message 1 of the transcript lacks 'role'"),
        ([{"role": "usr", "content": "Hi"}], "Did you mean 'user'"),
        ([{"role": "user", "content": {"text": "Hi"}}], "Message 1 .* content"),
        ([ASK, {"role": "assistant", "content": 7}], "Message 2 .* content"),
        ([ASK, {"role": "tool", "tool_call_id": "x", "content": ""}], "x, but not that call"),
    ],
)
def test_a_bad_transcript_is_refused_with_the_place(messages, cause):
    with pytest.raises(UsageError, match=cause):
        Run.from_messages(messages)


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "description": "Look up the weather."}


@pytest.mark.parametrize(
    "request_body",
    [
        {
            "messages": CHAT,
            "tools": [{"type": "function", "function": {**WEATHER, "parameters": SCHEMA}}],
        },
        {"messages": CHAT, "functions": [{**WEATHER, "parameters": SCHEMA}]},
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": ANTHROPIC,
            "tools": [{**WEATHER, "input_schema": SCHEMA}],
        },
        {
            "instructions": "Be brief.",
            "input": RESPONSES,
            "tools": [{"type": "function", **WEATHER, "parameters": SCHEMA}],
        },
    ],
)
def test_a_request_gives_its_tools_and_instructions(request_body):
    run = Run.from_messages(request_body)
    assert run.instructions == "Be brief."
    assert [(tool.name, tool.schema) for tool in run.offered] == [("weather", SCHEMA)]
    assert run.tools["weather"].description == "Look up the weather."


def test_a_tool_that_the_provider_executes_is_not_one_of_the_agents():
    tools = [{"type": "web_search_20250305", "name": "web_search"}, {"name": "send"}]
    run = Run.from_messages({"messages": ANTHROPIC, "tools": tools})
    assert [tool.name for tool in run.offered if tool.hosted] == ["web_search"]
    assert list(run.tools) == ["send"]
