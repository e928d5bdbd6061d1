import genai_prices
import pytest
from llm.providers import HTTP, event, message, provider, request, streamed, text_events
from replay.trial_helpers import expect, record

import replaykit

CLAUDE = "claude-haiku-4-5"


def golden_of(response, path="messages", **body):
    with provider(lambda body: response) as server:
        url, body = f"{server.url}/v1/{path}", request("Go", **body)
        return record(replaykit.agent(lambda text: HTTP.post(url, json=body).reason_phrase))


def chat(model, **details):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": details}
    return {"model": model, "choices": [{"message": {"content": "Hi"}}], "usage": usage}


def listed(response, provider_id, flavor="default"):
    usage = genai_prices.extract_usage(response, provider_id=provider_id, api_flavor=flavor)
    return pytest.approx(float(usage.calc_price().total_price))


def test_writes_to_a_cache_cost_what_genai_prices_says():
    lifetimes = {"ephemeral_1h_input_tokens": 700, "ephemeral_5m_input_tokens": 200}
    response = message("Hi", CLAUDE)
    response["usage"] |= {"cache_creation_input_tokens": 900, "cache_creation": lifetimes}
    assert golden_of(response).cost == listed(response, "anthropic")


def test_openais_writes_to_a_cache_are_counted():
    [call] = golden_of(chat("m", cache_write_tokens=900), "chat/completions").model_calls
    assert (call.input_tokens, call.cache_write_tokens) == (1000, 900)


def test_a_compaction_on_the_server_is_counted_once():
    steps = [
        {"type": "compaction", "input_tokens": 9000, "output_tokens": 300},
        {"type": "message", "input_tokens": 10, "output_tokens": 5},
    ]
    usage = {"input_tokens": 10, "output_tokens": 5, "iterations": steps}
    end = event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage)
    [call] = golden_of(streamed([*list(text_events("Hi"))[:-2], end])).model_calls
    assert (call.input_tokens, call.output_tokens) == (9010, 305)


@pytest.mark.parametrize(
    "model", ["openai/gpt-5", "us.amazon.nova-pro-v1:0", "models/gemini-2.5-flash"]
)
def test_a_model_has_its_price_under_a_gateways_or_a_clouds_id(model):
    assert golden_of(chat(model), "chat/completions").cost > 0


def test_counting_tokens_on_vertex_is_no_model_call():
    golden = golden_of({"input_tokens": 9}, "anthropic/models/count-tokens:rawPredict")
    assert (len(golden.model_calls), len(golden.exchanges)) == (0, 1)


@pytest.mark.parametrize(
    ("prices", "dollars"),
    [
        ('"gpt-5" = {input = 1, output = 10}', 0.002),
        ('"gpt-*" = {input = 1, output = 10, cache_read = 0}', 0.0016),
        ('"*" = {input = 9, output = 9}\nsmall = {input = 0, output = 0}', 0),
    ],
)
def test_the_settings_prices_come_first(project, prices, dollars):
    (project / "pyproject.toml").write_text(f"[tool.replaykit.prices]\n{prices}")
    golden = golden_of(chat("gpt-5", cached_tokens=400), "chat/completions")
    assert golden.cost == pytest.approx(dollars)
    assert expect("pass", mode="offline").run.cost == 0


def test_a_budget_names_the_price_that_it_lacks_and_holds_once_that_is_given(project):
    with provider(lambda body: message("Hi")) as server:
        url = f"{server.url}/v1/messages"
        record(replaykit.agent(lambda text: HTTP.post(url, json=request(text)).reason_phrase))
        options = {"trials": 9, "concurrency": 1, "max_cost": 2}
        assert "price of small in [tool.replaykit.prices]" in replaykit.replay(**options).stopped
        prices = "[tool.replaykit.prices]\nsmall = {input = 100_000, output = 0}"
        (project / "pyproject.toml").write_text(prices)
        assert "over the budget of $2" in replaykit.replay(**options).stopped


@pytest.mark.parametrize("price", ["{input = 1}", "{input = -1, output = 1}", '"$3"'])
def test_a_price_that_makes_no_sense_is_named(project, price):
    (project / "pyproject.toml").write_text(f"[tool.replaykit.prices]\nsmall = {price}")
    with pytest.raises(replaykit.UsageError, match=r"prices\.small"):
        replaykit.replay()
