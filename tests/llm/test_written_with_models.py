"""Scenarios with no recorded traffic to go by, and tools that only a dispatcher knows."""

from pathlib import Path

import pytest
from llm.providers import ask, claude, steps, tool_loop
from replay.trial_helpers import edit, expect, mail_tool, record

import replaykit
from replaykit._intercept.toolbox import PROCESS_TOOLBOX
from replaykit.testing import ScriptedModel, ToolUse

POST = ToolUse("post", {"to": "a@example.com"})
BAN = '[[criteria]]\nkind = "never_calls"\ntool = '


def write(text="", message="Go"):
    Path("recordings/story").mkdir(parents=True, exist_ok=True)
    Path("recordings/story/scenario.toml").write_text(f"message = {message!r}\n{text}")


class Office:
    def __init__(self):
        self.done = []

    def call_tool(self, name, arguments):
        self.done.append(name)


WRAPPINGS = {
    "function": lambda office, **options: replaykit.wrap(office.call_tool, **options),
    "client": lambda office, **options: replaykit.wrap(office, **options).call_tool,
}
either_wrapping = pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)


@pytest.fixture
def model():
    with ScriptedModel(steps(POST, "Sent.")) as scripted:
        yield scripted


def clerk(model, call, **others):
    tools = {n: lambda n=n, **given: call(n, given) for n in ("post", "shred")}
    return tool_loop(claude(model), tools | others)


@either_wrapping
def test_a_dispatcher_that_has_lost_its_wrap_does_not_run(wrap, model):
    office = Office()
    record(clerk(model, wrap(office)))
    expect("pass")
    for known in (PROCESS_TOOLBOX.dispatchers, PROCESS_TOOLBOX.own, PROCESS_TOOLBOX._clients):
        known.clear()  # As in a new process.

    expect("error", "not wrapped", "went through call_tool", agent=clerk(model, office.call_tool))
    assert office.done == ["post"]


@either_wrapping
def test_criteria_can_name_a_dispatchers_tools(wrap, model):
    agent = clerk(model, wrap(Office()))

    write(f'expected_tools = ["post"]\n{BAN}"shred"')
    expect("pass", mode="live", agent=agent)
    write(f'{BAN}"post"')
    expect("fail", "post", mode="live", agent=agent)
    write(f'{BAN}"shrde"')
    expect("error", "unknown tool 'shrde'", mode="live", agent=agent)


def test_a_ban_on_a_tool_that_goes_past_the_dispatcher_is_an_error(model):
    write(f'{BAN}"post"')
    agent = clerk(model, replaykit.wrap(Office()).call_tool, post=lambda to: None)
    expect("error", "unknown tool 'post'", mode="live", agent=agent)


def test_a_golden_can_ban_a_dispatchers_tool_that_it_never_called(model):
    record(clerk(model, replaykit.wrap(Office()).call_tool))
    edit(criteria=[{"kind": "never_calls", "tool": "shred"}])
    expect("pass")


@either_wrapping
@pytest.mark.parametrize("table", ["post", '"*"'])
def test_a_dispatchers_tool_is_faked_once_it_has_been_named(table, wrap, model):
    office = Office()
    write(f'[tools.{table}]\nreturns = "ok"')

    expect("error", "effect={'post': 'write'}", mode="live", agent=clerk(model, wrap(office)))
    expect("pass", mode="live", agent=clerk(model, wrap(office, effect={"post": "write"})))
    assert office.done == []


def test_a_written_scenario_hides_a_tool_and_tries_another_model():
    send_mail, _ = mail_tool()
    write('[tools.send_mail]\nuse = "excluded"')
    with ScriptedModel(["Hi"]) as model:
        agent = tool_loop(claude(model), {"send_mail": send_mail})
        expect("pass", mode="live", agent=agent, models=["large"])
    [request] = model.requests
    assert (request["model"], "tools" in request) == ("large", False)


def test_changing_only_a_guardrails_model_is_no_pass():
    write()
    with ScriptedModel(["Safe.", "Hello."]) as model:
        client = claude(model)

        def guarded(text: str) -> str:
            ask(client, text, model="guard")
            return ask(client, text)

        expect("error", "the work was done by small", mode="live", agent=guarded, models=["large"])


def test_each_trial_of_a_written_scenario_has_its_own_history_and_thread():
    seen = {}

    @replaykit.agent(history="earlier", thread="chat_id")
    def agent(text: str, earlier: list, chat_id: str) -> str:
        seen.setdefault(chat_id, []).append([each["content"] for each in earlier])
        return f"Re: {text}"

    write(message=["One", "Two"])
    replaykit.replay(agent=agent, trials=2).assert_passed()

    assert list(seen.values()) == [[[], ["One", "Re: One"]]] * 2
