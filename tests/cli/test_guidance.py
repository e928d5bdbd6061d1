"""Each message names the true cause, says it once, and gives a command that works."""

import contextlib
import re
import sys
import time
import types
import warnings
from pathlib import Path

import pytest
from cli.shell import record, run, run_json
from llm.providers import claude, provider, steps, tool_loop
from replay.trial_helpers import expect
from replay.trial_helpers import record as record_agent

import replaykit
from replaykit._intercept.toolbox import PROCESS_TOOLBOX
from replaykit.testing import ScriptedModel, ToolUse

AIRLINE = """
from types import SimpleNamespace

from agents import Agent, OpenAIChatCompletionsModel
from openai import AsyncOpenAI

def make_context():
    return SimpleNamespace(airline="Polar")

client = AsyncOpenAI(base_url={url!r}, api_key="unused")
front_desk = Agent(
    "desk",
    instructions=lambda run, agent: run.context.airline,
    model=OpenAIChatCompletionsModel("m", client),
)
"""


@pytest.fixture
def airline(monkeypatch):
    pytest.importorskip("agents")
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hello."}}
    with provider(lambda body: {"id": "1", "model": "m", "choices": [choice]}) as model:
        Path("airline.py").write_text(AIRLINE.format(url=f"{model.url}/v1"))
        monkeypatch.syspath_prepend(Path.cwd())
        yield


def follow(said):
    """Run the command that a text's last paragraph opens with."""
    return run(said.rpartition("\n\n")[2].splitlines()[0].partition("replaykit ")[2])


@pytest.mark.parametrize("options", ["", "--root elsewhere"])
def test_record_recommends_the_safe_replay(options):
    assert "pay  PASS  safe" in follow(record(options=options).stdout).stdout


def test_unwrapped_tools_get_one_warning_and_no_replay_is_recommended():
    tools = {"frank_letter": lambda: "sent", "pulp_letter": lambda: "gone"}
    with ScriptedModel(steps(ToolUse("frank_letter"), ToolUse("pulp_letter"), "Done.")) as model:
        agent = tool_loop(claude(model), tools)
        result = run("record mail -m Go --agent", f"{agent.__module__}:{agent.__qualname__}")
    [warning] = result.stderr.splitlines()
    assert "frank_letter and pulp_letter, which are not wrapped" in warning
    assert result.stdout.endswith("replaykit record mail --force\n")


@pytest.mark.parametrize("given", ["--agent airline.py", "--agent airline:agent"])
def test_record_names_the_agents_that_it_could_have_been_given(airline, given):
    said = run(f"record hello -m Hi {given}", code=2).stderr
    assert said.endswith("Agents in this project: airline:front_desk\n")
    assert "Did you mean 'Agent'" not in said


def test_record_needs_no_flag_for_the_only_agent_and_asks_which_of_several(airline):
    source = "import replaykit\n\n@replaykit.agent\ndef greet(message):\n    return 'Hello.'\n"
    Path("greeter.py").write_text(source)
    said = run("record hello -m Hi", code=2).stderr
    assert said.endswith("Agents in this project: airline:front_desk and greeter:greet\n")
    Path("airline.py").unlink()
    assert "greeter:greet" in run("record hello -m Hi").stderr
    assert replaykit.load("hello").agent == "greeter:greet"


@pytest.mark.parametrize("payload", ["", """--payload '{"context": {"airline": "Polar"}}'"""])
def test_an_agent_that_lacks_its_context_is_told_how_to_get_one(airline, payload):
    command = "record hello -m Hi --agent airline:front_desk"
    setting = re.search(r"provide\.\w+ = ", run(f"{command} {payload}", code=2).stderr)[0]
    Path("pyproject.toml").write_text(f'[tool.replaykit]\n{setting}"airline:make_context"')
    assert "Saved hello." in run(command).stdout


@pytest.fixture
def refunds():
    """An agent that refunds two orders, and the look-ups that it is to make between them."""
    look_ups = []

    @replaykit.tool
    def get_order(order_id):
        return {"id": order_id}

    @replaykit.tool
    def refund(order_id):
        return "refunded"

    @replaykit.agent
    def support(message: str):
        refund("A-1")
        for order_id in look_ups:
            get_order(order_id)
        refund("B-2")
        return "Refunded."

    record_agent(support, "Refund A-1 and B-2.")
    return look_ups


@pytest.mark.parametrize(("mode", "status"), [("dry", "fail"), ("safe", "error")])
def test_a_trial_that_stops_halfway_does_not_blame_a_right_call(refunds, mode, status):
    refunds.append("B-2")
    cause = expect(status, mode=mode).verdict.cause
    assert "get_order" in cause.headline
    assert "_errors" not in cause.headline


def test_the_diff_of_a_crash_has_only_the_users_frames_and_no_consequences(refunds):
    refunds.append("B-2")
    run("replay --mode safe", code=2)
    said = run("diff").stdout
    assert {Path(file).name for file in re.findall(r'File "(.*)"', said)} == {Path(__file__).name}
    assert "Not met" not in said


def test_the_note_on_an_unanswered_read_has_the_commands_that_answer_it():
    record()
    said = run("replay --reads recorded --agent cli.desk:curious", code=2).stdout
    declare, learn, *_ = re.findall(r": replaykit (.*)", said)
    run(declare)
    assert "now stored" in run(f"{learn} --agent cli.desk:curious").stdout


def test_trials_that_go_the_same_way_are_spelt_out_once():
    record()
    said = run("replay --trials 3 --concurrency 1 --agent cli.desk:generous", code=1).stdout
    rows = said.partition("\n\n")[0]
    assert rows.count("got 499.0") == 1
    assert re.findall(r"pay #(\d)  FAIL  same as #1", rows) == ["2", "3"]


def record_late_wrapper():
    """An agent whose tools exist only inside a turn, so that recordings are all we know of them."""
    Path("late.py").write_text(
        "import replaykit\n"
        "AMOUNT = 1\n"
        "@replaykit.agent\n"
        "def agent(message: str):\n"
        "    tools = replaykit.wrap({'get_price': lambda: 5, 'pay': lambda amount: 'paid'})\n"
        "    return tools['pay'](tools['get_price']() * AMOUNT)\n"
    )
    run("record pay --agent late:agent -m Pay")


def test_a_guessed_effect_stays_a_guess_through_accepting_and_recording_again():
    record_late_wrapper()
    sys.modules["late"].AMOUNT = 2
    run("replay --mode safe", code=1)
    run("accept --force")
    run("record --again pay")
    assert [tool["source"] for tool in run_json("tools")] == ["guess", "guess"]


def test_a_declared_read_is_not_said_to_be_undeclared(monkeypatch):
    record_late_wrapper()
    assert "--confirm" in run("tools").stdout
    assert "--confirm" not in run("tools --read get_price").stdout
    monkeypatch.delitem(PROCESS_TOOLBOX.own, "get_price")  # As in a new process.
    assert "only through its agent" in run("check --reads fresh").stdout


def test_an_sdk_that_loads_on_first_use_is_not_taken_for_a_sync_call(monkeypatch):
    async def support(message):
        time.sleep(0.3)
        monkeypatch.setitem(sys.modules, "slow_sdk", types.ModuleType("slow_sdk"))

    record_agent(replaykit.agent(lambda message: None))
    with warnings.catch_warnings():
        warnings.simplefilter("error", replaykit.ReplaykitWarning)
        expect("pass", agent=support)


def unanswered(look, root=None):
    """What is said of a safe trial in which the agent makes a call that its golden lacks."""
    plan = []

    @replaykit.agent
    def curious(message: str):
        for each in plan:
            with contextlib.suppress(replaykit.ToolError):
                each()
        return "Done."

    with replaykit.record("ask", root=root):
        curious("Go")
    plan.append(look)
    return expect("pass", mode="safe", agent=curious, root=root).verdict.explanation


@pytest.mark.parametrize(
    ("name", "argument", "options", "why"),
    [
        ("run_shell", {"command": "df -h"}, {}, "may write"),
        ("get_report", {"script": "sales"}, {}, "may write"),
        ("run_sql", {"sql": "SELECT 1"}, {"effect": "write"}, "may write"),
        ("get_rate", {"code": "EUR"}, {"effect": "read", "live": False}, "is set never to run"),
    ],
)
def test_no_advice_is_given_that_would_be_refused_or_do_nothing(name, argument, options, why):
    tool = replaykit.tool(name=name, **options)(lambda **given: "real")

    note = unanswered(lambda: tool(**argument))

    assert why in note
    assert f"set returns under [tools.{name}]" in note
    assert "replaykit " not in note


def test_the_advice_to_declare_a_read_works_for_any_root_and_a_tool_that_no_code_names():
    dispatch = replaykit.wrap(lambda name, args: "real")

    note = unanswered(lambda: dispatch("get_tide", {"port": "Hull"}), root="elsewhere")

    declare = note.partition("real answers: replaykit ")[2]
    assert declare == "tools --read get_tide --root elsewhere"
    run(declare)
    assert 'get_tide = "read"' in Path("pyproject.toml").read_text()
