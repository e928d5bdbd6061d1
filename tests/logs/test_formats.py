"""Small samples of the formats whose makers' packages write none."""

import json
import shutil

import pytest
from logs.story import (
    ASK,
    CHAT,
    OSLO,
    REPLY,
    STORY,
    assistant,
    calling,
    imported,
    lines,
    read,
    result,
    stories,
    user,
)

import replaykit
from replaykit import Run, UsageError

USE = {"toolUse": {"toolUseId": "c1", "name": "weather", "input": OSLO}}
BEDROCK = [
    user([{"text": ASK}, {"cachePoint": {"type": "default"}}]),
    assistant([{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, USE]),
    user([{"toolResult": {"toolUseId": "c1", "content": [{"text": "3"}], "status": "success"}}]),
]
CONVERSED = {"output": {"message": assistant([{"text": REPLY}])}, "usage": {"inputTokens": 4}}
INVOCATION = {"toolCallId": "c1", "toolName": "weather"}
CONTENTS = [
    {"role": "user", "parts": [{"text": ASK}]},
    {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": OSLO}}]},
    {"parts": [{"functionResponse": {"name": "weather", "response": {"result": "3"}}}]},
    {"role": "model", "parts": [{"text": REPLY}]},
]
EVENTS = [
    {"author": "user" if number == 0 else "forecaster", "content": content}
    for number, content in enumerate(CONTENTS)
]
ANTHROPIC = [
    user(ASK),
    assistant([{"type": "tool_use", "id": "c1", "name": "weather", "input": OSLO}]),
    user([{"type": "tool_result", "tool_use_id": "c1", "content": "3"}]),
    assistant(REPLY),
]
SAMPLES = {
    "bedrock": {"request": {"messages": BEDROCK}, "response": CONVERSED},
    "bedrock's invocation log": {
        "input": {"inputBodyJson": {"messages": BEDROCK}},
        "output": {"outputBodyJson": CONVERSED},
    },
    "a proxy's record": {"messages": CHAT[:-1], "response": {"choices": [{"message": CHAT[-1]}]}},
    "a record whose parts are JSON text": {
        "request": json.dumps({"messages": CHAT[:-1]}),
        "response": json.dumps({"choices": [{"message": CHAT[-1]}]}),
    },
    "a record that has its response twice": {"messages": CHAT, "response": CHAT[-1]},
    "a graph's input and output": {"input": {"messages": CHAT[:2]}, "output": {"messages": CHAT}},
    "a graph's snapshot": {"values": {"messages": CHAT}, "next": []},
    "gemini": CONTENTS,
    "gemini's interactions": [
        {"type": "user_input", "content": [{"type": "text", "text": ASK}]},
        {"type": "thought", "signature": "x"},
        {"type": "function_call", "id": "c1", "name": "weather", "arguments": OSLO},
        {"type": "function_result", "call_id": "c1", "result": "3"},
        {"type": "model_output", "content": [{"type": "text", "text": REPLY}]},
    ],
    "ollama": [
        user(ASK),
        {**assistant(""), "tool_calls": [{"function": {"name": "weather", "arguments": OSLO}}]},
        {"role": "tool", "tool_name": "weather", "content": "3"},
        assistant(REPLY),
    ],
    "opentelemetry's messages": [
        {"role": "user", "parts": [{"type": "text", "content": ASK}]},
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "c1", "name": "weather", "arguments": OSLO}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "3"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": REPLY}]},
    ],
    "vercel's messages for a model": [
        user(ASK),
        assistant([{"type": "tool-call", **INVOCATION, "input": OSLO}]),
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", **INVOCATION, "output": {"type": "text", "value": "3"}}
            ],
        },
        assistant(REPLY),
    ],
    "vercel's page": [
        {"role": "user", "parts": [{"type": "text", "text": ASK}]},
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {"type": "text", "text": "Let me look."},
                {"type": "tool-weather", "toolCallId": "c1", "input": OSLO, "output": "3"},
                {"type": "text", "text": REPLY},
            ],
        },
    ],
    "vercel's older page": [
        user(ASK),
        {**assistant(REPLY), "toolInvocations": [{**INVOCATION, "args": OSLO, "result": "3"}]},
    ],
    "swe-agent": {
        "history": [
            {**user("An example."), "agent": "main", "is_demo": True},
            user(ASK),
            calling(),
            {"role": "tool", "agent": "main", "content": "3", "tool_call_ids": ["c1"]},
            assistant(REPLY),
        ]
    },
    "claude code": [
        {"type": "summary", "summary": "The weather."},
        {"type": "user", "isMeta": True, "message": user("A caveat.")},
        {"type": "user", "message": user("<command-name>/clear</command-name>")},
        *({"type": each["role"], "message": each} for each in ANTHROPIC),
        {"type": "assistant", "isSidechain": True, "message": assistant("A subagent's words.")},
    ],
    "adk's session": {
        "id": "s",
        "events": [
            *EVENTS,
            {"author": "forecaster", "partial": True, "content": {"parts": [{"text": "It"}]}},
            {"author": "forecaster", "actions": {"stateDelta": {"seen": True}}},
        ],
    },
    "adk's evalset with events": {
        "evalCases": [
            {
                "conversation": [
                    {
                        "userContent": CONTENTS[0],
                        "intermediateData": {"invocationEvents": EVENTS[1:3]},
                        "finalResponse": CONTENTS[3],
                    }
                ]
            }
        ]
    },
    "adk's first evalsets": [
        {
            "query": ASK,
            "expected_tool_use": [
                {"tool_name": "weather", "tool_input": OSLO, "mock_tool_output": "3"}
            ],
            "reference": REPLY,
        }
    ],
}


@pytest.mark.parametrize("data", SAMPLES.values(), ids=SAMPLES)
def test_each_format_tells_the_same_story(data):
    assert read(data) == STORY
    assert stories(data) == [STORY]


def test_each_case_of_an_evalset_is_a_scenario_whose_calls_need_no_results():
    invocation = {
        "user_content": CONTENTS[0],
        "intermediate_data": {"tool_uses": [{"id": None, "name": "book", "args": OSLO}]},
        "final_response": CONTENTS[3],
    }
    cases = [
        {"eval_id": "oslo", "conversation": [invocation], "session_input": {"state": {"a": 1}}},
        {"eval_id": "planned", "conversation_scenario": {"starting_prompt": "Hi"}},
    ]
    made = imported({"eval_cases": cases})
    assert made.added == ["oslo"]
    for words in ("the state", "no result of book", "simulated user"):
        assert any(words in note for note in made.notes)
    scenario = replaykit.load("oslo")
    elsewhere = [user(ASK), calling("book", {"city": "Lima"}), result(), assistant(REPLY)]
    assert replaykit.evaluate(scenario.golden, scenario.criteria).passed
    assert not replaykit.evaluate(Run.from_messages(elsewhere), scenario.criteria).passed


def test_results_without_ids_go_to_the_calls_of_their_name():
    calls = [{"functionCall": {"name": name}} for name in ("first", "second")]
    answers = [
        {"functionResponse": {"name": name, "response": {"of": name}}}
        for name in ("second", "first")
    ]
    [(_, made, _)] = read([CONTENTS[0], {"role": "model", "parts": calls}, {"parts": answers}])
    assert made == [("first", {}, {"of": "first"}), ("second", {}, {"of": "second"})]


def test_the_calls_of_openais_own_tools_are_kept_if_the_agent_ran_them():
    operation = {"type": "delete_file", "path": "old.py"}
    items = [
        {"type": "web_search_call", "id": "w", "action": {"query": "how to clean"}},
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"], "timeout_ms": None}},
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "old.py"}]},
        {"type": "apply_patch_call", "call_id": "b", "operation": operation},
        {"type": "apply_patch_call_output", "call_id": "b", "status": "failed", "output": "locked"},
    ]
    [(_, made, _)] = read([user("Clean up."), *items])
    assert made == [
        ("shell", {"commands": ["ls"]}, [{"stdout": "old.py"}]),
        ("apply_patch", operation, "ToolError: locked"),
    ]


def test_a_result_that_was_still_running_gives_way_to_the_last():
    running = user([{"type": "tool_result", "tool_use_id": "c1", "status": "running"}])
    assert read([*ANTHROPIC[:2], running, *ANTHROPIC[2:]]) == STORY


@pytest.mark.parametrize(
    "message",
    [
        {"type": "robot_call", "call_id": "c1", "action": {}},
        assistant([{"type": "functionUse", "name": "weather"}]),
        assistant([{"toolRequest": {"name": "weather"}}]),
        {**assistant(REPLY), "tool_uses": [{"name": "weather"}]},
    ],
)
def test_a_call_in_an_unknown_form_is_refused_rather_than_lost(message):
    with pytest.raises(UsageError, match=r"Message 2 .* would be lost"):
        Run.from_messages([user(ASK), message, assistant(REPLY)])


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
HOSTED = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}


@pytest.mark.parametrize(
    ("messages", "note"),
    [
        ([user([{"type": "text", "text": ASK}, IMAGE]), *CHAT[2:]], "an image that the user sent"),
        (
            [*CHAT[:-1], user(["File 1:", IMAGE]), CHAT[-1]],
            "an image that a tool returned (turn 1)",
        ),
        ([*CHAT[:-1], assistant([HOSTED, REPLY])], "web_search, which the provider ran"),
        ([*CHAT[:-1], assistant([{"type": "hologram"}, REPLY])], "'hologram'"),
        ([*CHAT, user("Thanks!")], "turn 2, which the log has no answer to"),
        ([assistant("Welcome!"), *CHAT], "before the user's first message"),
        ([*CHAT, {"role": "system", "content": "Be rude."}], "a later system message"),
        (
            [*ANTHROPIC[:2], user([*ANTHROPIC[2]["content"], "Hurry."]), CHAT[-1]],
            "text in the same message",
        ),
    ],
)
def test_what_is_left_out_is_said(messages, note):
    [said] = imported(messages).notes
    assert note in said
    shutil.rmtree("recordings")
    assert stories(messages) == [STORY]


def completion(messages):
    """A proxy's record of the request that the last of these messages answered."""
    return {
        "request": {"messages": messages[:-1]},
        "response": {"choices": [{"message": messages[-1]}]},
    }


def test_requests_that_continue_one_another_are_one_conversation():
    longer, other = [*CHAT, user("Thanks!"), assistant("Bye.")], [user("Hi"), assistant("Hello.")]
    log = lines(*map(completion, [CHAT[:3], other, CHAT, longer]))
    assert stories(log, "proxy.log") == [[*STORY, ("Thanks!", [], "Bye.")], [("Hi", [], "Hello.")]]


def test_so_are_those_whose_history_the_provider_holds():
    call = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": OSLO}
    output = {"type": "function_call_output", "call_id": "c1", "output": "3"}
    log = lines(
        {"request": {"input": ASK}, "response": {"id": "r1", "output": [call]}},
        {
            "request": {"input": [output], "previous_response_id": "r1"},
            "response": {"id": "r2", "output": [assistant(REPLY)]},
        },
    )
    assert stories(log) == [STORY]


def test_clearing_claude_code_starts_another_conversation():
    messages = [user("A?"), assistant("a"), user("<command-name>/clear</command-name>")]
    messages += [user("B?"), assistant("b")]
    entries = [{"type": each["role"], "sessionId": "s", "message": each} for each in messages]
    assert stories(lines(*entries), "log.jsonl") == [[("A?", [], "a")], [("B?", [], "b")]]


@pytest.mark.parametrize("key", ["arguments", "args", "input", "parameters"])
def test_arguments_are_kept_under_any_formats_name_for_them(key):
    call = {"id": "c1", "name": "weather", key: OSLO}
    for message in (
        {"role": "assistant", "tool_calls": [call]},
        {"role": "model", "parts": [{"functionCall": call}]},
        assistant([{"type": "tool-call", "toolCallId": "c1", "toolName": "weather", key: OSLO}]),
    ):
        assert read([user(ASK), message, *CHAT[-2:]]) == STORY
