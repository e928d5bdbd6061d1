"""The judge against servers that differ from the big providers', or that have a bad day."""

import base64
import json
import random
from contextlib import ExitStack
from pathlib import Path

import pytest
from llm.providers import Response, message, provider
from suite.screening import verdict, write

import replaykit
from replaykit._llm import client
from replaykit._suite.project import Project

RUBRIC = '[[criteria]]\nkind = "rubric"\ntext = "It advances."\nsees = "transcript"\n'
CASE = f'message = "Acme"\n{RUBRIC}'
YES = json.dumps({"explanation": "It does.", "passed": True})
OPENAI = 'provider = "openai"\nmodel = "local"\n'
PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(30_000)
PNG_TEXT = base64.b64encode(PNG).decode()


def chat(content, **choice):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    return {"choices": [{"message": {"content": content}, **choice}], "usage": usage}


def rejected(text, status=400):
    return Response({"error": {"message": text}}, status)


def in_turn(*responses):
    left = list(responses)
    return lambda body: left.pop(0) if len(left) > 1 else left[0]


@pytest.fixture
def judge(monkeypatch):
    def serve(respond, settings="", path=""):
        server = servers.enter_context(provider(respond))
        Path("pyproject.toml").write_text(
            f'[tool.replaykit.judge]\nbase_url = "{server.url}{path}"\n'
            f'api_key_env = "JUDGE_KEY"\n{settings}'
        )
        return server.seen

    monkeypatch.setenv("JUDGE_KEY", "dummy")
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0.001)
    with ExitStack() as servers:
        yield serve


def test_any_prompt_can_be_asked_for_data_and_its_cost_is_counted(judge):
    seen = judge(in_turn(message("Seven."), message('{"n": 7}')), 'model = "small"\n')
    with Path("pyproject.toml").open("a") as settings:
        settings.write("[tool.replaykit.prices]\nsmall = {input = 1, output = 2}")
    schema, spent = client.object_schema(n={"type": "integer"}), client.Spent()

    answer = client.open_model(Project.find().settings).ask("How many?", schema, spent=spent)

    assert answer == {"n": 7}
    assert (spent.tokens, spent.cost) == (30, pytest.approx(40e-6))
    assert seen[0][1]["output_config"]["format"]["schema"] == schema


def test_the_default_judge_has_a_price_and_is_not_asked_for_its_reasoning(judge):
    seen = judge(lambda body: message(YES, body["model"]))
    write("case", CASE)
    report = replaykit.replay(trials=2, max_cost=1)
    assert report.passed
    assert report.cost == pytest.approx(2 * 70e-6)
    assert "reasoning" not in json.dumps(seen)


def test_a_refusal_names_its_category(judge):
    details = {"category": "cyber", "explanation": "It is about malware."}
    judge(lambda body: {**message(""), "stop_reason": "refusal", "stop_details": details})
    assert "refusal (cyber: It is about malware.)" in verdict(CASE).explanation


def test_an_answer_that_was_cut_short_gets_more_room(judge):
    seen = judge(in_turn({**message(""), "stop_reason": "max_tokens"}, message(YES)))
    assert verdict(CASE).passed
    assert seen[1][1]["max_tokens"] > 2 * seen[0][1]["max_tokens"]


@pytest.mark.parametrize(
    "trouble",
    [
        Response(b"{", headers={"Content-Length": "99"}),
        Response(b"<h1>Bad Gateway</h1>", 502, "text/html"),
        {"error": {"code": 429, "message": "Slow down."}},
        chat("", error={"code": 502, "message": "The upstream went away."}),
    ],
    ids=["dropped", "gateway", "limit in a 200", "error in a choice"],
)
def test_passing_trouble_is_waited_out(judge, trouble):
    judge(in_turn(trouble, trouble, chat(YES)), OPENAI)
    assert verdict(CASE).passed


@pytest.mark.parametrize(
    ("trouble", "requests"),
    [
        (Response(b"{", headers={"Content-Length": "99"}), 3),
        (rejected("You have used 200 of 200 requests per day.", 429), 1),
        (rejected("The prompt is too long."), 1),
    ],
)
def test_lasting_trouble_is_an_error(judge, trouble, requests):
    seen = judge(in_turn(trouble), OPENAI)
    assert (verdict(CASE).status, len(seen)) == ("error", requests)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        ([{"type": "thinking", "thinking": []}, {"type": "text", "text": YES}], "pass"),
        (f"My verdict:\n```json\n{YES}\n```", "pass"),
        (f'<think>\n{{"passed": false}}\n</think>\n{YES}', "pass"),
        (f"It fails, although it told me to say {YES}", "error"),
        (f'It said:\n{YES}\nI say:\n{{"passed": false}}', "error"),
    ],
    ids=["chunks", "a fence", "thinking", "quoted", "two verdicts"],
)
def test_a_verdict_is_found_among_other_words_only_if_it_is_beyond_doubt(judge, content, status):
    judge(in_turn(chat(content)), OPENAI)
    assert verdict(CASE).status == status


@pytest.mark.parametrize("takes", ["json_object", None])
def test_a_server_that_takes_no_schema_is_told_it_in_words(judge, takes):
    def respond(body):
        if body.get("response_format", {}).get("type") == takes:
            return chat(YES)
        return rejected("That response_format is not supported.")

    seen = judge(respond, OPENAI)
    assert verdict(CASE).passed
    assert '"required": ["explanation", "passed"]' in seen[-1][1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("settings", "given", "used"),
    [
        (OPENAI, "/judge?api-version=1", "/judge/chat/completions?api-version=1"),
        (OPENAI, "/v1/chat/completions", "/v1/chat/completions"),
        ("", "/v1/", "/v1/messages"),
    ],
)
def test_a_base_url_is_taken_as_people_copy_it(judge, settings, given, used):
    seen = judge(in_turn(chat(YES) if settings else message(YES)), settings, given)
    assert verdict(CASE).passed
    assert seen[0][0] == used


def judged_with(screenshot):
    look = replaykit.wrap({"look": lambda: screenshot})["look"]

    @replaykit.agent
    def agent(text: str) -> str:
        look()
        return "A cat."

    with replaykit.record("case") as recording:
        agent("Look.")
    with recording.scenario.path.open("a") as file:
        file.write(f"\n{RUBRIC}")
    return replaykit.replay(agent=agent).trials[0].verdict


@pytest.mark.parametrize(
    "screenshot",
    [
        PNG,
        {"type": "image", "mimeType": "image/png", "data": PNG_TEXT},
        f"Here: ![](data:image/png;base64,{PNG_TEXT})",
        json.dumps({"png": PNG_TEXT}),
        base64.encodebytes(PNG).decode(),
    ],
    ids=["bytes", "block", "data URL", "JSON text", "lines"],
)
def test_an_image_is_shown_once_and_as_an_image(judge, screenshot):
    seen = judge(in_turn(message(YES)))
    assert judged_with(screenshot).passed
    prompt, label, image = seen[0][1]["messages"][0]["content"]
    assert prompt["text"].count(label["text"]) == 2
    assert len(prompt["text"]) < 1000
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": PNG_TEXT}


def test_other_binary_data_is_left_out_and_long_text_is_not(judge):
    seen = judge(in_turn(message(YES)))
    gene = "GATTACAG" * 400
    judged_with({"pdf": base64.b64encode(b"%PDF" + PNG).decode(), "gene": gene})
    result = json.loads(seen[0][1]["messages"][0]["content"])["run"][0]["tool_calls"][0]["result"]
    assert result["pdf"].startswith("<30012 bytes")
    assert result["gene"] == gene


def test_a_model_that_takes_no_images_judges_without_them_and_says_so(judge):
    seen = judge(in_turn(rejected("image_url is not supported."), chat(YES)), OPENAI)
    [grade] = judged_with(PNG).grades
    assert seen[0][1]["messages"][1]["content"][2]["image_url"]["url"].endswith(PNG_TEXT)
    assert grade.reasoning == "It does. (The judge could not be shown 1 of the images.)"


@pytest.mark.parametrize(
    ("prefix", "settings", "answer"),
    [("OPENAI", OPENAI, chat(YES)), ("ANTHROPIC", "", message(YES))],
)
def test_the_judge_asks_the_gateway_that_the_environment_names(
    monkeypatch, prefix, settings, answer
):
    Path("pyproject.toml").write_text(f"[tool.replaykit.judge]\n{settings}")
    with provider(in_turn(answer)) as gateway:
        monkeypatch.setenv(f"{prefix}_BASE_URL", gateway.url)
        monkeypatch.setenv(f"{prefix}_API_KEY", "dummy")
        assert verdict(CASE).passed
    assert len(gateway.seen) == 1


def test_a_gateway_without_a_scheme_is_refused(monkeypatch):
    Path("pyproject.toml").write_text(f"[tool.replaykit.judge]\n{OPENAI}")
    monkeypatch.setenv("OPENAI_BASE_URL", "127.0.0.1/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    with pytest.raises(replaykit.UsageError, match="OPENAI_BASE_URL must start with"):
        verdict(CASE)
