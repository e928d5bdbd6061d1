"""Spans and observations become conversations."""

import itertools
import json

import pytest
from logs.story import (
    ASK,
    CHAT,
    OSLO,
    REPLY,
    STORY,
    SYSTEM,
    WEATHER,
    assistant,
    calling,
    imported,
    lines,
    read,
    result,
    stories,
    told,
    user,
)

from replaykit import Run, UsageError

CLOCK = itertools.count(1)


def span(attributes, trace="t1", parent="agent", events=(), **more):
    def pairs(given):
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in given.items()}
        return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]

    time = next(CLOCK)
    return {
        "traceId": trace,
        "spanId": f"s{time}",
        "parentSpanId": parent,
        "name": "work",
        "startTimeUnixNano": str(time),
        "attributes": pairs(attributes),
        "events": [{"name": name, "attributes": pairs(given)} for name, given in events],
        **more,
    }


def export(*spans):
    """Exporters write a span when it ends, so a file is not in the order of their starts."""
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans[::-1]}]}]}


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flat(f"{prefix}.{key}", item).items()}


def chat(messages, session=None, **more):
    """A model's span, in which the last message answers the others."""
    attributes = {"gen_ai.input.messages": messages[:-1], "gen_ai.output.messages": messages[-1:]}
    return span({**attributes, **({"gen_ai.conversation.id": session} if session else {})}, **more)


def numbered(messages):
    return span(flat("gen_ai.prompt", messages[:-1]) | flat("gen_ai.completion", messages[-1:]))


def with_events(messages):
    events = [
        (f"gen_ai.{each['role']}.message", {**each, "id": each.get("tool_call_id", "")})
        for each in messages[:-1]
    ]
    return span(
        {"gen_ai.system": "any"}, events=[*events, ("gen_ai.choice", {"message": messages[-1]})]
    )


def openinference(messages):
    def wrapped(message):
        calls = [{"tool_call": call} for call in message.get("tool_calls", [])]
        return {"message": {**message, "tool_calls": calls}}

    return span(
        {"openinference.span.kind": "LLM", "llm.tools.0.tool.json_schema": WEATHER}
        | flat("llm.input_messages", list(map(wrapped, messages[:-1])))
        | flat("llm.output_messages", [wrapped(messages[-1])])
    )


def tool(name="weather", arguments=OSLO, gave="3", **more):
    attributes = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": gave}
    return span({"gen_ai.tool.name": name, **attributes}, **more)


def agent(given, gave):
    """The span that holds the others of its trace."""
    attributes = {"openinference.span.kind": "AGENT", "input.value": given, "output.value": gave}
    return span(attributes, parent="", spanId="agent")


@pytest.mark.parametrize("model", [chat, numbered, with_events, openinference])
@pytest.mark.parametrize("has_tool_span", [True, False])
def test_each_convention_tells_the_same_story(model, has_tool_span):
    spans = [model(CHAT[:3])]
    if has_tool_span:
        spans.append(tool(gave={"content": [{"text": "3"}]}))
    run = Run.from_messages(export(*spans, model(CHAT), span({"http.method": "GET"})))
    assert (told(run), run.instructions) == (STORY, SYSTEM)


def test_jaegers_form():
    spans = [
        {
            "traceID": "t",
            "spanID": each["spanId"],
            "operationName": "chat",
            "startTime": int(each["startTimeUnixNano"]),
            "tags": [
                {**pair, "value": pair["value"]["stringValue"]} for pair in each["attributes"]
            ],
        }
        for each in (chat(CHAT[:3]), chat(CHAT))
    ]
    assert read({"data": [{"traceID": "t", "spans": spans}]}) == STORY


def test_a_model_that_two_libraries_traced_was_asked_once():
    outer = chat(CHAT[:3])
    assert (
        read(export(outer, numbered(CHAT[:3]) | {"parentSpanId": outer["spanId"]}, chat(CHAT)))
        == STORY
    )


def test_a_call_that_only_its_own_span_shows_is_kept():
    failed = {"code": 2, "message": "down"}
    spans = [agent(ASK, REPLY), tool(), tool("log", {"n": 1}, status=failed)]
    calls = [("weather", OSLO, "3"), ("log", {"n": 1}, "ToolError: down")]
    assert read(export(*spans)) == [(ASK, calls, REPLY)]


def test_the_same_call_twice_is_two_calls():
    twice = [*CHAT[:4], calling(call_id="c2"), result("4", "c2"), assistant(REPLY)]
    spans = [chat(twice[:3]), tool(), chat(twice[:5]), tool(gave="4"), chat(twice)]
    assert read(export(*spans)) == [(ASK, [("weather", OSLO, "3"), ("weather", OSLO, "4")], REPLY)]


def test_a_guardrail_and_a_title_are_not_turns():
    spans = [chat([user(f"Is this safe? {ASK}"), assistant("Yes.")]), chat(CHAT[:3]), chat(CHAT)]
    spans.append(chat([user("Give this chat a title."), assistant("Oslo")]))
    assert "seems to be the agent's own" in imported(export(*spans), "notes.json").notes[0]
    assert read(export(*spans)) == STORY


def test_the_calls_of_a_second_agent_are_kept():
    second = [
        user("Log the forecast."),
        calling("log", {}, "c2"),
        result("ok", "c2"),
        assistant("Logged."),
    ]
    spans = [agent(ASK, REPLY), chat(CHAT[:3]), chat(CHAT), chat(second[:2]), chat(second)]
    assert read(export(*spans)) == [(ASK, [("weather", OSLO, "3"), ("log", {}, "ok")], REPLY)]


def test_the_message_is_the_users_and_not_the_template_around_it():
    spans = [agent(ASK, REPLY), chat([user(f"Context: cold.\nQuestion: {ASK}"), assistant(REPLY)])]
    assert read(export(*spans)) == [(ASK, [], REPLY)]


def test_a_span_beside_the_models_does_not_give_the_reply():
    check = {"openinference.span.kind": "GUARDRAIL", "input.value": ASK, "output.value": "passed"}
    assert read(export(span(check), chat(CHAT[:3]), chat(CHAT))) == STORY


def test_what_a_tool_does_by_itself_is_left_out_and_said():
    spans = [chat(CHAT[:3]), outer := tool()]
    spans += [chat([user("Guess."), assistant("3")], parent=outer["spanId"])]
    spans += [tool("thermometer", parent=outer["spanId"]), chat(CHAT)]
    assert "a call to thermometer that weather made" in imported(export(*spans)).notes[0]
    assert read(export(*spans)) == STORY


def test_the_traces_of_a_session_are_its_turns_even_if_they_say_the_same():
    again = [user("Yes."), assistant("Sure?")]
    spans = [chat(again, "a", trace="1"), chat(CHAT, "b", trace="2"), chat(again, "a", trace="3")]
    assert stories(lines(*map(export, spans))) == [[("Yes.", [], "Sure?")] * 2, STORY]


def test_turns_that_are_sent_no_history_may_repeat_a_call_and_its_result():
    plain = [user(ASK), calling(call_id=None), result(call_id=None), assistant(REPLY)]
    spans = [chat(said, "a", trace=trace) for trace in "12" for said in (plain[:2], plain)]
    assert read(export(*spans)) == STORY * 2


def test_a_trace_of_a_whole_chat_has_its_turns():
    longer = [*CHAT, user("Thanks!"), assistant("Bye.")]
    assert read(export(chat(CHAT[:3]), chat(CHAT), chat(longer))) == [
        *STORY,
        ("Thanks!", [], "Bye."),
    ]


def test_an_observation_in_the_users_role_is_no_turn():
    thinking = [user(ASK), assistant("Action: weather"), user("Observation: 3"), assistant(REPLY)]
    spans = [agent(ASK, f"Result(text={REPLY!r})"), chat(thinking[:2]), tool(), chat(thinking)]
    assert read(export(*spans)) == STORY


def test_one_broken_trace_does_not_lose_the_others():
    broken = chat([user(ASK), {"role": "usr", "content": "Hi"}], trace="2")
    made = imported(export(chat(CHAT), broken))
    assert len(made.added) == 1
    assert "unknown role 'usr'" in made.notes[0]


def test_a_transcript_among_traces_is_not_lost():
    hello = [user("Hi"), assistant("Hello.")]
    assert stories(lines(export(chat(CHAT)), {"messages": hello})) == [
        STORY,
        [("Hi", [], "Hello.")],
    ]


def test_a_trace_without_content_says_how_to_capture_it():
    with pytest.raises(UsageError, match="no span holds a message"):
        imported(export(span({"gen_ai.operation.name": "chat"}), tool()))


def observation(kind, name, given, gave):
    second = next(CLOCK)
    return {
        "id": f"o{second}",
        "traceId": "t",
        "type": kind,
        "name": name,
        "startTime": f"2030-01-01T00:{second // 60:02}:{second % 60:02}.000Z",
        "input": json.dumps(given),
        "output": gave if isinstance(gave, str) else json.dumps(gave),
        "usageDetails": {"input": 5, "output": 1},
    }


@pytest.mark.parametrize("form", ["download", "api", "observations"])
def test_langfuse(form):
    definition = {"role": "tool", "content": WEATHER}
    observations = [
        observation("GENERATION", "chat", [*CHAT[:2], definition], CHAT[2]),
        observation("TOOL", "weather", OSLO, "3"),
        observation("GENERATION", "chat", [*CHAT[:4], definition], CHAT[4]),
    ][::-1]
    trace = {"id": "t", "input": json.dumps(json.dumps({"args": [ASK]})), "output": REPLY}
    forms = {
        "download": {"trace": {**trace, "observations": []}, "observations": observations},
        "api": {**trace, "observations": observations},
        "observations": {"data": observations},
    }
    run = Run.from_messages(forms[form])
    assert (told(run), list(run.tools), run.tokens) == (STORY, ["weather"], 12)


def test_an_older_langfuse_has_a_plain_span_for_a_tool():
    gave = {"type": "tool", "tool_call_id": "c1", "content": "3"}
    observations = [
        observation("GENERATION", "chat", CHAT[:2], CHAT[2]),
        observation("SPAN", "weather", OSLO, gave),
    ]
    assert read({"id": "t", "input": ASK, "output": REPLY, "observations": observations}) == STORY


def test_a_langfuse_trace_without_observations_says_that_calls_may_be_missing():
    trace = {"id": "t", "input": ASK, "output": REPLY, "observations": ["o1", "o2"]}
    assert "any call that only its observations show" in imported({"data": [trace]}).notes[0]


def test_jaeger_keeps_events_as_logs_and_the_status_as_tags():
    def pairs(given):
        return [{"key": key, "value": value} for key, value in given.items()]

    def jaeger(number, tags, *logs):
        ids = {"traceID": "t", "spanID": f"s{number}", "operationName": "work"}
        logs = [{"fields": pairs(each)} for each in logs]
        return {**ids, "startTime": number, "tags": pairs(tags), "logs": logs}

    asked = {"event": "gen_ai.user.message", "content": ASK}
    answered = {"event": "gen_ai.choice", "message": json.dumps(calling())}
    failed = {"otel.status_code": "ERROR", "otel.status_description": "no signal"}
    spans = [
        jaeger(1, {"gen_ai.system": "any"}, asked, answered),
        jaeger(2, {"gen_ai.tool.name": "weather", **failed}),
    ]
    [(message, [(_, arguments, error)], _)] = read({"data": [{"spans": spans}]})
    assert (message, arguments) == (ASK, OSLO)
    assert "no signal" in error


def test_requests_that_the_provider_chains_are_one_conversation():
    def chained(messages, request, response, trace):
        made = openinference(messages)
        values = span({"input.value": request, "output.value": response})["attributes"]
        return {**made, "traceId": trace, "attributes": made["attributes"] + values}

    first = chained(CHAT[1:3], {}, {"id": "r1"}, "t1")
    second = chained(CHAT[3:], {"previous_response_id": "r1"}, {"id": "r2"}, "t2")
    assert stories(export(first, second)) == [STORY]


def test_langfuses_observations_are_joined_by_their_session():
    def turn(number, said, reply):
        ids = {"id": f"o{number}", "traceId": f"t{number}", "sessionId": "s", "type": "AGENT"}
        return {**ids, "startTime": f"2030-01-0{number}", "input": said, "output": reply}

    rows = [turn(2, "Yes.", "Done."), turn(1, "Refund it.", "Sure?")]
    assert stories({"data": rows}) == [[("Refund it.", [], "Sure?"), ("Yes.", [], "Done.")]]


@pytest.mark.parametrize(
    ("prompt", "calls"), [("Oslo", ["weather"]), ("Bill them.", ["weather", "inner"])]
)
def test_an_agent_beside_a_tool_is_inside_it_if_the_tool_prompted_it(prompt, calls):
    forever = {"endTimeUnixNano": str(10**9)}
    spans = [chat(CHAT[:3]), tool(**forever)]
    spans += [
        span({"gen_ai.operation.name": "invoke_agent"}, spanId="helper", **forever),
        chat([user(prompt), calling("inner", call_id="c2")], parent="helper"),
        tool("inner", parent="helper"),
        chat(CHAT),
    ]
    assert [call.name for call in Run.from_messages(export(*spans)).tool_calls] == calls


def test_smolagents_calls_come_from_its_tools_spans_and_its_final_answer_is_the_reply():
    def used(tool_name, given, gave, **more):
        values = {"input.value": given, "output.value": gave, "tool.parameters": {"city": {}}}
        return span({"openinference.span.kind": "TOOL", "tool.name": tool_name, **values}, **more)

    task, code = user(f"New task:\n{ASK}"), assistant("weather('Oslo')")
    retold = [{"role": role, "content": "..."} for role in ("tool-call", "tool-response")]
    spans = [
        agent({"task": ASK}, REPLY),
        openinference([task, code]),
        used("weather", {"args": ["Oslo"], "kwargs": {}}, "3"),
        openinference([task, code, *retold, assistant("final_answer(...)")]),
        used("final_answer", {"args": [REPLY], "kwargs": {}}, REPLY, name="FinalAnswerTool"),
    ]
    assert read(export(*spans)) == STORY


def langsmith_runs(trace="t", **metadata):
    def run(number, kind, name, inputs, outputs):
        ids = {"id": f"{trace}{number}", "trace_id": trace, "dotted_order": "x", "session_id": "p"}
        ids["parent_run_id"] = f"{trace}0" if number else None
        work = {"run_type": kind, "name": name, "inputs": inputs, "outputs": outputs}
        return {**ids, **work, "start_time": next(CLOCK), "extra": {"metadata": metadata}}

    return [
        run(0, "chain", "agent", {"input": ASK}, {"output": REPLY}),
        run(1, "tool", "weather", {"input": repr(OSLO)}, {"output": "3"}),
        run(2, "llm", "model", {"messages": CHAT[:2]}, {"choices": [{"message": CHAT[-1]}]}),
    ]


def test_langsmiths_runs_flat_nested_and_in_halves():
    root, *children = runs = langsmith_runs()
    posts = [{**run, "outputs": None} for run in runs]
    patches = [{key: run[key] for key in ("id", "dotted_order", "outputs")} for run in runs]
    for form in (runs, {"runs": runs}, {**root, "child_runs": children}, patches + posts):
        assert read(form) == STORY


def test_langsmiths_traces_are_joined_by_their_thread_and_not_by_their_project():
    apart = langsmith_runs("a") + langsmith_runs("b")
    joined = langsmith_runs("c", thread_id="1") + langsmith_runs("d", thread_id="1")
    assert stories(lines(*apart, *joined), "runs.jsonl") == [STORY, STORY, STORY * 2]


def test_a_langsmith_run_with_only_a_joined_prompt_does_not_cost_its_trace():
    root, tool, model = langsmith_runs()
    assert read([root, tool, {**model, "inputs": {"prompts": [f"Human: {ASK}"]}}]) == STORY
