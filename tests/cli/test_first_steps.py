"""What a newcomer leaves out, and what the commands then say."""

import re

import anthropic
from cli.shell import CLERK, record, run, run_json

import replaykit
from replaykit.testing import ScriptedModel

GENEROUS = "--agent cli.desk:generous"


def test_diff_and_accept_take_the_one_scenario_that_failed():
    assert "Run `replaykit replay` first" in run("diff", code=2).stderr
    record()
    run(f"record refused {CLERK} -m 'Pay bad-1'")
    run("replay")
    assert "No scenario failed in report 1" in run("accept", code=2).stderr
    run(f"replay {GENEROUS}", code=1)
    assert run_json("diff")["scenario"] == "pay"
    assert run_json("accept --force")["name"] == "pay"
    run(f"replay {GENEROUS}")
    assert run_json("diff --report 2")["status"] == "fail"


def test_of_several_failures_one_must_be_named():
    record("first")
    record("second")
    run(f"replay {GENEROUS}", code=1)
    assert "Name one: first, second." in run("accept --force", code=2).stderr


def test_record_takes_the_projects_only_agent():
    record()
    assert run_json("record second -m 'Pay I-2'")["agent"] == "cli.desk:clerk"
    run(f"record third {GENEROUS} -m 'Pay I-3'")
    assert "--agent" in run("record fourth -m 'Pay I-4'", code=2).stderr


def test_record_says_where_the_agent_raised():
    said = run(f"record pay {CLERK} -m crash", code=2).stderr
    assert re.search(r"RuntimeError: crash\n  at .*desk\.py, line \d+, in clerk\n", said)


def test_scores_are_printed_from_two_trials_on():
    record()
    assert "95% interval" not in run("replay").stdout
    assert "95% interval" in run("replay --trials 2").stdout


def test_the_hint_after_a_changed_prompt_makes_offline_mode_pass_again():
    system = "Be brief."
    with ScriptedModel(lambda request: "Hello.") as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="unused")

        @replaykit.agent
        def greeter(message: str):
            messages = [{"role": "user", "content": message}]
            return client.messages.create(model="m", max_tokens=9, system=system, messages=messages)

        with replaykit.record("hello"):
            greeter("Hi.")
        system = "Be kind."
        [hint] = re.findall("new answers: (.*)", run("replay --mode offline", code=1).stdout)
        assert "Traceback" not in run("diff").stdout
        assert hint in run("accept", code=2).stderr
        run(hint.removeprefix("replaykit "))
    assert "hello  PASS  offline" in run("replay --mode offline").stdout


def test_a_message_that_is_not_utf_8_is_refused():
    message = "Zoë".encode("cp1252").decode(errors="surrogateescape")
    assert "UTF-8" in run(f"add greet {CLERK} -m", message, code=2).stderr
    assert "no scenarios" in run("list").stdout
