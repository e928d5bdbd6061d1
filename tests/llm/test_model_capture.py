import asyncio
import gzip
import random
import subprocess
import sys
import threading

import anthropic
import httpx
import httpx2
import pytest
from cli.shell import run
from llm.providers import (
    HTTP,
    Response,
    ask,
    claude,
    message,
    provider,
    request,
    schema,
    streamed,
    text_events,
    tool_loop,
)
from replay.trial_helpers import expect, record

import replaykit
from replaykit.testing import ScriptedModel, ToolUse


def http_agent(library, is_async, url, body):
    if is_async:

        async def agent(text: str) -> str:
            client = library.AsyncClient(verify=False)
            async with client, client.stream("POST", url, json=body) as response:
                return "".join([line async for line in response.aiter_lines()])
    else:

        def agent(text: str) -> str:
            with library.Client(verify=False) as client:
                return client.post(url, json=body).text

    return replaykit.agent(agent)


@pytest.mark.parametrize("library", [httpx, httpx2], ids=["httpx", "httpx2"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("form", ["json", "stream", "gzipped stream", "split stream"])
def test_a_call_is_recorded_and_replayed_however_it_travels(library, is_async, form):
    events = b"".join(text_events("Héllo ", "there"))
    response = {
        "json": message("Héllo there"),
        "stream": streamed(events),
        "gzipped stream": streamed(gzip.compress(events), **{"Content-Encoding": "gzip"}),
        "split stream": streamed(events[at : at + 7] for at in range(0, len(events), 7)),
    }[form]
    with provider(lambda body: response) as server:
        golden = record(http_agent(library, is_async, f"{server.url}/v1/messages", request("Hi")))
    [call] = golden.model_calls
    assert (call.model, call.input_tokens, call.output_tokens) == ("small", 10, 5)
    assert (call.text, call.stop_reason) == ("Héllo there", "end_turn")
    assert expect("pass", mode="offline").run.output == golden.output


@pytest.mark.parametrize("response", [message("Hi"), streamed(list(text_events("Hi")))])
def test_a_response_can_be_read_raw(response):
    @replaykit.agent
    def agent(text: str) -> str:
        with HTTP.stream("POST", f"{server.url}/v1/messages", json=request(text)) as got:
            return b"".join(got.iter_raw()).decode()

    with provider(lambda body: response) as server:
        golden = record(agent)
        assert expect("pass").run.output == golden.output == agent("Go")
    assert golden.model_calls[0].text == "Hi"


def test_a_stream_reaches_the_agent_as_it_arrives():
    heard, waits = threading.Event(), []

    def slowly():
        for chunk in text_events("one", "two"):
            if b"two" in chunk:
                waits.append(heard.wait(20))
                heard.clear()
            yield chunk

    @replaykit.agent
    def agent(text: str):
        with claude(server).messages.stream(**request(text)) as stream:
            for piece in stream.text_stream:
                if piece == "one":
                    heard.set()
                yield piece

    with provider(lambda body: streamed(slowly())) as server:
        assert record(agent).output == "onetwo"
        expect("pass", mode="live")
    assert waits == [True, True]


def test_a_stream_that_is_closed_early_is_kept_as_far_as_it_was_read():
    closed = threading.Event()

    def endless():
        yield from list(text_events("first"))[:3]
        closed.wait(20)

    @replaykit.agent
    async def agent(text: str) -> str:
        client = anthropic.AsyncAnthropic(base_url=server.url, api_key="dummy")
        async with client, client.messages.stream(**request(text)) as stream:
            return await anext(stream.text_stream)

    with provider(lambda body: streamed(endless())) as server:
        [call] = record(agent).model_calls
        closed.set()
    assert (call.text, call.stop_reason) == ("first", None)
    assert expect("pass", mode="offline").run.output == "first"


def test_other_endpoints_and_calls_outside_a_turn_are_left_alone():
    @replaykit.agent
    def agent(text: str) -> str:
        return HTTP.post(f"{server.url}/v1/messages", json={"to": "+1555", "body": text}).text

    with provider(lambda body: message("Hi")) as server, replaykit.record("story") as recording:
        ask(claude(server), "Before")
        agent("Go")
    assert len(server.seen) == 2
    assert recording.run.model_calls == recording.run.exchanges == ()


def test_code_that_steps_out_of_the_run_is_neither_captured_nor_swapped():
    from replaykit._intercept.context import Activation

    @replaykit.agent
    def agent(text: str) -> str:
        with Activation(None):
            ask(claude(model), "Aside")
        return ask(claude(model), text)

    with ScriptedModel(lambda body: "Hi") as model:
        assert len(record(agent).model_calls) == 1
        expect("pass", models=["large"])
    assert [body["model"] for body in model.requests[2:]] == ["small", "large"]


def test_a_setting_switches_capture_off(project):
    (project / "pyproject.toml").write_text("[tool.replaykit]\nmodel_traffic = false")
    with ScriptedModel(["Hi"]) as model:
        assert record(tool_loop(claude(model), {})).model_calls == ()
    expect("error", "model_traffic", mode="offline")


def test_decorating_and_calling_an_agent_imports_no_http_library():
    code = (
        "import sys, replaykit; replaykit.agent(lambda: replaykit.current_model('m'))();"
        "print({'httpx', 'httpx2', 'anthropic', 'openai', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_response_that_we_cannot_read_still_reaches_the_agent():
    odd, got = {**message("Hi"), "usage": "plenty"}, []

    @replaykit.agent
    def agent(text: str) -> None:
        got.append(HTTP.post(f"{server.url}/v1/messages", json=request(text)).json())

    with provider(lambda body: odd) as server, pytest.raises(replaykit.RecordingError):
        record(agent)
    assert got == [odd]


def test_a_request_that_we_cannot_read_still_reaches_the_provider():
    body = request("Hi", tools=[{"type": 7}])

    @replaykit.agent
    def agent(text: str) -> None:
        HTTP.post(f"{server.url}/v1/messages", json=body)

    with provider(lambda _: message("Hi")) as server, pytest.raises(replaykit.RecordingError):
        record(agent)
    assert server.seen == [("/v1/messages", body)]


def test_no_secret_is_stored_from_a_header_a_url_a_prompt_or_the_pieces_of_a_stream():
    key = "sk-Abcdefgh12345678Zyxwvuts"

    @replaykit.agent
    def agent(text: str) -> str:
        more = {"extra_headers": {"X-Mine": "in-a-header"}, "extra_query": {"key": "in-a-url"}}
        body = request(text, system="Log in with password=hunter2000", **more)
        with claude(server).messages.stream(**body) as stream:
            return stream.get_final_text()

    pieces = ["Use ", key[:9], key[9:18], key[18:], " today"]
    with provider(lambda body: streamed(text_events(*pieces))) as server:
        golden = record(agent)
    stored = repr([golden, golden.exchanges, golden.request_parts])
    for secret in ("in-a-header", "in-a-url", "dummy", "hunter2000", key[:9], key[9:18]):
        assert secret not in stored
    assert expect("pass", mode="offline").run.output == golden.output == "Use <secret:1> today"


def test_what_one_response_asks_for_is_a_batch_and_its_descriptions_fill_gaps():
    look_up = replaykit.tool(lambda order: order, name="look_up")
    first, second, third = (ToolUse("look_up", {"order": order}) for order in "ABC")
    with ScriptedModel([[first, second], third, "Done", [second, first], third, "Done"]) as model:
        tools = [schema("look_up", "Find an order.", order="string")]
        agent = tool_loop(claude(model), {"look_up": look_up})
        agent.settings["tools"] = tools
        golden = record(agent)
        expect("pass")
    assert [call.batch for call in golden.tool_calls] == [1, 1, 2]
    assert golden.tools["look_up"].description == "Find an order."
    assert [tool.schema for tool in golden.offered] == [tools[0]["input_schema"]]


def test_the_instructions_are_the_version_unless_one_is_declared():
    with ScriptedModel(lambda body: "Hi") as model:
        prompts = ["Be brief. It is 2026-03-01.", "Be brief. It is 2027-11-30.", "Be kind."]
        runs = [
            record(tool_loop(claude(model), {}, system=prompt), name=f"s{number}")
            for number, prompt in enumerate(prompts)
        ]
        declared = replaykit.agent(lambda text: ask(claude(model), text, system="A"), version="7")
        assert record(declared).version == "7"
    assert runs[0].version == runs[1].version != runs[2].version
    assert [each.instructions for each in runs] == prompts
    assert f"version: {runs[0].version}" in run("show s0").stdout


def test_cost_comes_from_list_prices_and_is_none_for_an_unknown_model():
    @replaykit.agent
    def agent(text: str) -> str:
        return ask(claude(server), "Hi", model=text)

    with provider(lambda body: message("Hi", body["model"])) as server:
        golden = record(agent, "claude-haiku-4-5", "home-made")
    assert [call.cost for call in golden.model_calls] == [pytest.approx(35e-6), None]
    assert golden.cost is None
    assert expect("pass", mode="offline").run.cost == 0


@pytest.mark.parametrize(("result", "reply"), [(None, "Hi"), (asyncio.Lock(), "Hi"), ("", "")])
def test_the_model_gives_the_reply_when_the_result_has_no_text(result, reply):
    @replaykit.agent
    def agent(text):
        ask(claude(model), text)
        return result

    with ScriptedModel(["Hi"]) as model:
        assert record(agent).output == reply


def test_a_long_conversation_takes_linear_space():
    words = [f"{random.Random(n).getrandbits(32):x}" for n in range(2000)]

    @replaykit.tool
    def read_page(number: int) -> dict:
        return {"text": " ".join(random.Random(number).choices(words, k=230))}

    @replaykit.agent
    def agent(text: str) -> str:
        body = request(text)
        for number in range(200):
            reply = client.post("http://127.0.0.1/v1/messages", json=body).json()
            result = {"role": "user", "content": str(read_page(number))}
            body["messages"] += [{"role": "assistant", "content": reply["content"]}, result]
        return "Done"

    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=message("Next")))
    client = httpx2.Client(transport=transport)
    golden = record(agent)
    assert len(golden.request_parts) < 210
    assert len(golden.request_links) < 410
    assert replaykit.load("story").path.with_name("golden.msgpack").stat().st_size < 250_000
    expect("pass", mode="offline")


def test_an_error_from_the_provider_is_recorded_and_raised_again_offline():
    @replaykit.agent
    def agent(text: str) -> str:
        try:
            return ask(claude(server), text)
        except anthropic.NotFoundError as error:
            return error.body["error"]["message"]

    with provider(lambda body: Response({"error": {"message": "Gone"}}, 404)) as server:
        assert [call.error for call in record(agent).model_calls] == ["404: Gone"]
    assert expect("pass", mode="offline").run.output == "Gone"


def test_a_url_after_the_word_password_is_not_a_secret():
    text = "reset your password: https://www.password-reset-12bh12.com"
    assert record(replaykit.agent(lambda message: message), text).output == text
