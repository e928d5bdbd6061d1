import re
from pathlib import Path

import anthropic
import pytest
from cli.shell import run, run_json
from llm.providers import HTTP
from production.counter import executed, look_up, serve, threads
from run.round_trip import stored_bytes

import replaykit
from replaykit.testing import ScriptedModel, ToolUse


def test_a_good_thread_becomes_a_golden():
    with replaykit.capture(sample=1):
        serve("Find A-1", "customer-7")
        serve("Find B-5", "customer-8")
        serve("Find A-2", "customer-7")
    assert "Saved find" in run("record find --from-thread last").output
    run(f"record other --from-thread {threads()[1]['id'][:6]}")

    calls = replaykit.load("find").golden.tool_calls
    assert [(call.turn, call.args["order"]) for call in calls] == [(1, "A-1"), (2, "A-2")]
    executed.clear()
    replaykit.replay("find", "other", mode="dry").assert_passed()
    assert executed == []
    assert "--force" in run("record find --from-thread last", code=2).output
    run("record find --from-thread last --force")


@pytest.mark.parametrize("options", ["", "--bad"])
def test_a_secret_that_is_recognised_only_after_the_capture_goes_no_further(project, options):
    with replaykit.capture(sample=1):
        serve("Find ACME-4711", "customer-7")
    Path("pyproject.toml").write_text("[tool.replaykit.redact]\npatterns = ['ACME-\\d+']\n")

    run(f"record find --from-thread last {options}")

    assert b"ACME-4711" not in stored_bytes(project / "recordings")
    assert "ACME-4711" not in run("threads last").stdout


def test_a_promoted_conversation_continues_its_own_history_on_a_fresh_thread():
    seen = []

    @replaykit.agent(history="history", thread="thread")
    def chat(message: str, history: list, thread: str) -> str:
        seen.append((thread, list(history)))
        history += [message, f"note {len(seen)}"]
        return "Noted."

    with replaykit.capture(sample=1):
        history = []
        for message in ("One", "Two", "Three"):
            history = list(history)  # As if it had been loaded anew for each request.
            chat(message, history, "customer-7")
    run("record chat --from-thread last")

    replaykit.replay("chat").assert_passed()
    assert [history for _, history in seen[3:]] == [
        [],
        ["One", "note 4"],
        ["One", "note 4", "Two", "note 5"],
    ]
    [thread] = {thread for thread, _ in seen[3:]}
    assert thread != "customer-7"


def test_a_promoted_conversation_replays_offline():
    @replaykit.agent(history="messages", thread="thread")
    def ask(question: str, messages: list, thread: str) -> str:
        messages.append({"role": "user", "content": question})
        while True:
            reply = client.messages.create(model="small", max_tokens=99, messages=messages)
            [block] = reply.content
            messages.append({"role": "assistant", "content": [block.to_dict()]})
            if block.type == "text":
                return block.text
            content = str(look_up(**block.input)["amount"])
            result = {"type": "tool_result", "tool_use_id": block.id, "content": content}
            messages.append({"role": "user", "content": [result]})

    script = [ToolUse("look_up", {"order": "A-1"}), "49.9", ToolUse("look_up", {"order": "A-2"})]
    with ScriptedModel([*script, "Also 49.9"]) as model, replaykit.capture(sample=1):
        client = anthropic.Anthropic(base_url=model.url, api_key="unused", http_client=HTTP)
        messages = []
        ask("How much is A-1?", messages, "t-1")
        ask("And A-2?", messages, "t-1")
    run("record ask --from-thread last")

    report = replaykit.replay("ask", mode="offline")
    report.assert_passed()
    assert report.trials[0].run.output == "Also 49.9"


def test_a_failed_thread_fails_as_a_scenario_until_the_agent_is_fixed():
    def fixed(message: str, thread: str) -> str:
        return str(look_up(message.split()[-1])["amount"])

    with replaykit.capture(sample=1):
        serve("Find A-1", "t-1")
        with pytest.raises(ValueError, match="cannot use"):
            serve("Crash on A-2", "t-1")
    assert run_json("record crash --from-thread last")["source"] == "written"

    executed.clear()
    assert replaykit.replay("crash").trials[0].verdict.status == "fail"
    report = replaykit.replay("crash", agent=fixed)
    report.assert_passed()
    assert [turn.output for turn in report.trials[0].run.turns] == ["49.9", "49.9"]
    assert executed == []


def test_the_failed_turn_of_an_unsampled_thread_comes_with_a_warning():
    with replaykit.capture(sample=0):
        serve("Find A-1", "t-1")
        with pytest.raises(ValueError, match="cannot use"):
            serve("Crash on A-2", "t-1")
    assert "turns may be missing" in run("record crash --from-thread last").output
    assert replaykit.load("crash").message == "Crash on A-2"


def test_a_thread_that_is_marked_bad_is_not_held_correct():
    with replaykit.capture(sample=1):
        serve("Find A-1")
    assert "Add a criterion" in run("record bad --from-thread last --bad").output
    run("record judged --from-thread last --rubric-text 'Names the currency.'")

    assert replaykit.load("bad").golden is None
    assert [each.text for each in replaykit.load("judged").rubrics] == ["Names the currency."]


def test_a_file_among_the_inputs_is_stored_by_content(project):
    @replaykit.agent
    def read(invoice: Path) -> str:
        return invoice.read_text()

    (invoice := project / "invoice.txt").write_text("Total 293847")
    with replaykit.capture(sample=1):
        read(invoice)
    invoice.unlink()
    run("record read --from-thread last")
    assert replaykit.replay("read").trials[0].run.output == "Total 293847"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--from-thread last", "`replaykit threads` lists"),
        ("--from-thread abc", "no captured thread 'abc'"),
        ("--bad", "--from-thread last"),
        ("--from-thread last -m Hello", "only one source"),
    ],
)
def test_a_wrong_request_says_what_to_do(options, advice):
    assert advice in run(f"record x {options}", code=2).output


def notifier(choose=lambda customer: customer["email"]):
    @replaykit.tool(effect="read")
    def find_customer(email: str):
        return {
            "email": email.lower(),
            "mobile": 4158675309,
            "others": "name,phone\nBo,7700900456\n",
            "note": "Her sister is on +44 20 7946 0958 or bo%40mail.test since 02-01-2026 10:30.",
        }

    @replaykit.tool(effect="write")
    def notify(to: str, phone: str, copy: str):
        return "sent"

    @replaykit.agent
    def desk(message: str) -> str:
        customer = find_customer(message.split()[2])
        notify(choose(customer), f"+1{customer['mobile']}", "desk@shop.test")
        return f"I wrote to {customer['email']}."

    return desk


@pytest.mark.parametrize("options", ["", "--bad"])
def test_contacts_get_the_same_stand_ins_throughout(project, options):
    desk = notifier()
    with replaykit.capture(sample=1):
        desk("I am Ann.Lee@mail.test on (415) 867-5309")
    run(f"record desk --from-thread last {options}")

    [turn] = replaykit.load("desk").basis.turns
    assert turn.message == "I am person1@example.com on (402) 555-0100"
    assert turn.tool_calls[0].result["mobile"] == 4025550100
    assert turn.tool_calls[0].result["note"].endswith(" since 02-01-2026 10:30.")
    assert turn.tool_calls[1].args["phone"] == "+14025550100"
    written = stored_bytes(project / "recordings")
    assert not re.search(rb"mail\.test|shop\.test|867.?5309|7946 0958|7700900456", written)
    replaykit.replay("desk", agent=desk, mode="safe").assert_passed()


@pytest.mark.parametrize(
    ("said", "stored"),
    [
        (
            "邮箱是ann@mail.test电话+14158675309谢谢",
            "邮箱是person1@example.com电话+14025550100谢谢",
        ),
        ("My number's 98765 43210", "My number's 90255 50100"),
    ],
)
def test_contacts_are_found_among_other_words(said, stored):
    with replaykit.capture(sample=1):
        replaykit.agent(lambda message: "Noted.")(said)
    run("record desk --from-thread last")
    assert replaykit.load("desk").message == stored


def test_a_golden_that_is_recorded_again_keeps_its_stand_ins(project):
    desk = notifier()
    with replaykit.capture(sample=1):
        desk("I am ann@mail.test")
    run("record desk --from-thread last")

    assert replaykit.record_again("desk", agent=desk)[0].is_renewed

    replaykit.replay("desk", agent=desk).assert_passed()
    assert b"shop.test" not in stored_bytes(project / "recordings")


def test_a_wrong_recipient_fails_among_stand_ins():
    with replaykit.capture(sample=1):
        notifier()("I am ann@mail.test")
    run("record desk --from-thread last")
    replaykit.replay("desk", agent=notifier(), mode="dry").assert_passed()
    for wrong in ("desk@shop.test", "eve@mail.test"):
        agent = notifier(lambda customer, wrong=wrong: wrong)
        assert not replaykit.replay("desk", agent=agent, mode="dry").passed


def test_a_thread_with_contacts_in_its_prompt_replays_offline(project):
    @replaykit.agent
    def ask(message: str) -> str:
        system = "Refer people to help@shop.test or 212-867-5309."
        messages = [{"role": "user", "content": message}]
        with client.messages.stream(
            model="small", max_tokens=99, system=system, messages=messages
        ) as stream:
            return stream.get_final_text()

    with ScriptedModel(["I wrote to annabel.lee@mail.test and help@shop.test."]) as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="unused")
        with replaykit.capture(sample=1):
            ask("I am annabel.lee@mail.test")
    run("record ask --from-thread last")

    assert b"annabel" not in stored_bytes(project / "recordings")
    replaykit.replay("ask", agent=ask, mode="offline").assert_passed()
