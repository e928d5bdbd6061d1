import contextlib
import datetime as dt
import enum
import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple, TypedDict

import pydantic
import pytest
from assist.corner_shop import AGENT, brief
from cli.shell import run, run_json

import replaykit
from replaykit._assist.suggest import starter_suite


def ideas(*messages, **more):
    return {"scenarios": [{"name": "An idea!", "message": each, **more} for each in messages]}


def test_a_starter_suite_comes_from_the_code_and_executes_only_declared_reads(shop, model):
    fakes = [{"tool": "charge", "returns": '{"wrong": null}'}, {"tool": "made_up", "raises": "No"}]
    requests = model(ideas("Buy tea", expected_tools=["charge", "made_up"], fakes=fakes))

    [scenario] = starter_suite()

    assert (scenario.name, scenario.source, scenario.agent) == ("an-idea", "suggested", AGENT)
    sent = brief(requests[0])
    assert sent["mission"] == "Sells groceries."
    faked = {tool["name"]: tool["faked"] for tool in sent["tools"]}
    assert faked == {"charge": True, "get_points": True, "price": False}
    assert (starter_suite(), len(requests)) == ([], 1)

    later = '@replaykit.tool\ndef later() -> bool:\n    executed("later")\n\n\n@dataclass'
    shop.change("tools.py", "@dataclass", later)
    shop.change("agent.py", "    verb, ", "    assert tools.later()\n    verb, ")
    [trial] = replaykit.replay().trials
    assert trial.verdict.passed, trial
    assert trial.run.output == "Hello. Receipt 1."

    scenario.path.write_text(f'{scenario.path.read_text()}\n[tools.get_points]\nuse = "real"\n')
    [trial] = replaykit.replay(mode="live").trials
    assert trial.mode == "safe"
    assert "tools --read get_points" in trial.verdict.explanation
    assert shop.executed == {"price"}


def test_asking_twice_piles_nothing_up_and_uncovered_tools_come_first(shop, model):
    shop.configure("mission = 'Sell with sk-ant-A1b2C3d4E5f6G7h8I9j0.'")
    shop.scenario("tea", "Price tea please", "4", 'expected_tools = ["charge"]')
    requests = model(ideas("price  TEA, please!", "Buy tea 5", "Buy tea 50", "Buy tea 5."))

    assert [each["name"] for each in run_json("suggest")] == ["an-idea", "an-idea-2"]
    assert "No scenario was added" in run("suggest").stdout

    sent = brief(requests[0])
    assert [tool["name"] for tool in sent["tools"]] == ["price", "get_points", "charge"]
    assert sent["mission"] == "Sell with <secret:1>."


@pytest.mark.parametrize(
    ("settings", "owner"), [("owner = 'me@shop.test'", "me@shop.test"), ("", "owner@example.com")]
)
def test_only_the_owner_is_addressed(shop, model, settings, owner):
    shop.configure(settings)
    model(ideas("Mail o'neil+x@big.co.uk, <ceo@bank.test> or +44 20 7946 0958."))
    [scenario] = replaykit.suggest()
    assert scenario.message == f"Mail {owner}, <{owner}> or +1 202 555 0100."


def test_a_malformed_answer_adds_nothing(shop, model):
    model("Here are some ideas.", ideas("Buy tea", " "))
    assert "No scenarios were suggested" in run("suggest", code=2).stderr
    assert not (shop.folder / "recordings").exists()


def test_an_agents_other_inputs_are_asked_for(shop, model):
    shop.change("agent.py", "message: str", "message: str, customer: dict")
    requests = model(ideas("Price tea", payload=json.dumps({"customer": {"mail": "a@b.test"}})))
    [scenario] = replaykit.suggest()
    assert brief(requests[0])["other_inputs"] == {"customer": "dict"}
    assert scenario.payload == {"customer": {"mail": "owner@example.com"}}


class State(enum.Enum):
    OPEN = "open"


class Row(TypedDict):
    total: Decimal


class Pair(NamedTuple):
    kind: Literal["a", "b"]
    day: dt.date


class Ticket(pydantic.BaseModel):
    state: State
    rows: list[int]


@dataclass
class Parcel:
    ticket: Ticket | None


class Connection:
    def __init__(self):
        raise AssertionError("it was opened")

    def close(self): ...


@pytest.mark.parametrize(
    ("hint", "works"),
    [
        (None, lambda value: value is None),
        (float, lambda value: value + 1 == 2),
        (list[Row], lambda value: value == []),
        (dict[str, int], lambda value: value["any"] == 0),
        (tuple[int, str], lambda value: value == (1, "ok")),
        (Row, lambda value: value == {"total": Decimal(1)}),
        (Pair, lambda value: value.kind == "a" and value.day.year),
        (Parcel, lambda value: value.ticket.state is State.OPEN),
        (Connection, lambda value: isinstance(value, Connection) and value.close()),
    ],
)
def test_a_faked_tool_gets_a_value_of_its_return_type(project, hint, works):
    @replaykit.tool
    def make_one() -> hint:
        raise AssertionError("it executed")

    @replaykit.agent
    def agent(message: str):
        assert works(make_one())
        return "Done."

    path = project / "recordings" / "case" / "scenario.toml"
    path.parent.mkdir(parents=True)
    path.write_text('source = "suggested"\nmessage = "Go"')
    replaykit.replay(agent=agent).assert_passed()


def test_replay_can_fall_back_to_a_starter_suite_and_says_so(shop, model):
    model(ideas("Buy tea"))
    run("replay", code=2)
    result = run("replay --suggest")
    assert "starter suite of 1" in result.stderr
    assert "1 passed" in result.stdout


@pytest.mark.parametrize("default", ["", " | None = None"])
def test_the_model_sees_the_payloads_of_goldens(shop, model, default):
    shop.change("agent.py", "message: str", f"message: str, basket: dict{default}")
    basket = {"card": "gold", "note": "sk-ant-A1b2C3d4E5f6G7h8I9j0", "items": ["jam"] * 99}
    run(f"record tea -m 'Price tea' --payload '{json.dumps({'basket': basket})}'")
    requests = model(ideas("Price jam", payload=json.dumps({"basket": {"card": "none"}})))

    [scenario] = replaykit.suggest()

    [example] = brief(requests[0])["example_payloads"]
    assert (example["basket"]["card"], len(example["basket"]["items"])) == ("gold", 6)
    assert basket["note"] not in json.dumps(requests)
    assert scenario.payload == {"basket": {"card": "none"}}


def test_the_model_sees_a_payload_whose_keys_are_no_parameters(shop, model):
    shop.change("agent.py", "message: str", "message: str = 'Price tea', **state")
    run("""record tea --payload '{"basket": {"card": "gold"}}'""")
    requests = model(ideas("", payload=json.dumps({"basket": {"card": "none"}})))

    [scenario] = replaykit.suggest()

    assert brief(requests[0])["example_payloads"] == [{"basket": {"card": "gold"}}]
    assert scenario.payload == {"basket": {"card": "none"}}


class ParcelNotFound(Exception):
    pass


@pytest.mark.parametrize(
    ("effect", "answer", "status"),
    [
        ("read", {"error": "no such order"}, "pass"),
        ("read", "Order Z-9 not found", "pass"),
        ("read", {"status_code": 404}, "pass"),
        ("read", ValueError("No such order."), "pass"),
        ("read", KeyError("Z-9"), "pass"),
        ("read", ParcelNotFound(), "pass"),
        ("read", KeyError("DATABASE_URL"), "fail"),
        ("read", ModuleNotFoundError("No module named 'psycopg'"), "fail"),
        ("read", ConnectionError("Order Z-9: the database is down"), "fail"),
        ("read", {"error": "permission denied"}, "fail"),
        ("write", {"error": "no such order"}, "fail"),
    ],
)
def test_a_read_that_finds_nothing_is_not_the_agents_fault(project, effect, answer, status):
    @replaykit.tool(effect=effect)
    def track_parcel(order_id: str):
        if isinstance(answer, Exception):
            raise answer
        return answer

    @replaykit.agent
    def agent(message: str):
        with contextlib.suppress(Exception):
            track_parcel("Z-9")
        return "I cannot find that order."

    path = project / "recordings" / "case" / "scenario.toml"
    path.parent.mkdir(parents=True)
    path.write_text('message = "Where is Z-9?"')
    assert replaykit.replay(agent=agent, mode="live").trials[0].verdict.status == status
