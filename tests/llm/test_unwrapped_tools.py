import contextlib

import pytest
from llm.providers import HTTP, claude, provider, request, schema, steps, tool_loop
from replay.trial_helpers import edit, expect, mail_tool, record

import replaykit
from replaykit._intercept.toolbox import PROCESS_TOOLBOX
from replaykit.testing import ScriptedModel, ToolUse

SEND = ToolUse("send_mail", {"to": "a@example.com"})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("mode", ["dry", "offline"])
def test_an_unwrapped_tool_is_named_and_never_runs_in_a_dry_trial(mode, stream):
    sent = []
    with ScriptedModel(steps(SEND, "Sent.")) as model:
        agent = tool_loop(claude(model), {"send_mail": lambda to: sent.append(to)}, stream)
        with pytest.warns(
            replaykit.ReplaykitWarning, match="send_mail.*not wrapped.*replaykit.tool"
        ):
            record(agent)
        expect("error", "send_mail", "not wrapped", mode=mode)
        assert len(sent) == 1
        expect("pass", mode="live")
    assert len(sent) == 2


def test_an_unwrapped_tool_that_the_golden_never_used_does_not_run_either():
    sent = []
    with ScriptedModel(["Nothing to do.", SEND]) as model:
        record(tool_loop(claude(model), {"send_mail": lambda to: sent.append(to)}))
        expect("error", "send_mail", "not wrapped")
    assert sent == []


def test_a_tool_that_has_lost_its_decorator_since_the_recording_does_not_run():
    send_mail, sent = mail_tool()
    tools = {"send_mail": send_mail}
    with ScriptedModel(steps(SEND, "Sent.")) as model:
        record(tool_loop(claude(model), tools))
        tools["send_mail"] = send_mail.__wrapped__
        PROCESS_TOOLBOX.own.clear()  # As in a new process.
        expect("error", "not wrapped")
    assert len(sent) == 1


class Mail:
    def __init__(self, sent):
        self.sent, self.outbox = sent, self

    def send_mail(self, to):
        self.sent.append(to)

    def deliver(self, address, priority=1):
        self.sent.append(address)

    def get_contact(self, address):
        return {"address": address}

    def call_tool(self, name, arguments):
        self.sent.append(arguments["to"])


WAYS = {
    "prefix": ("send_mail", "mail", lambda mail, to: mail.send_mail(to)),
    "flattened prefix": ("mail_send_mail", "mail", lambda mail, to: mail.send_mail(to)),
    "sub-client": ("outbox__deliver", None, lambda mail, to: mail.outbox.deliver(to)),
    "dispatcher": ("post", None, lambda mail, to: mail.call_tool("post", {"to": to})),
    "handler": ("notify", None, lambda mail, to: mail.deliver(to, priority=2)),
}


@pytest.mark.parametrize(("wire_name", "prefix", "handle"), WAYS.values(), ids=WAYS)
def test_a_tool_is_wrapped_under_whatever_name_it_passes_through(wire_name, prefix, handle):
    mail = replaykit.wrap(Mail(sent := []), name=prefix)
    with ScriptedModel(steps(ToolUse(wire_name, SEND.input), "Sent.")) as model:
        record(tool_loop(claude(model), {wire_name: lambda to: handle(mail, to)}))
        expect("pass")
    expect("pass", mode="offline")
    assert len(sent) == 1


def test_a_handler_that_only_reads_through_a_wrapped_client_is_not_wrapped():
    mail = replaykit.wrap(Mail(sent := []))
    with ScriptedModel(steps(ToolUse("send_note", SEND.input), "Sent.")) as model:
        tools = {"send_note": lambda to: sent.append(mail.get_contact(to))}
        with pytest.warns(replaykit.ReplaykitWarning, match="send_note"):
            record(tool_loop(claude(model), tools))
        expect("error", "not wrapped")
    assert len(sent) == 1


def test_a_handler_that_gives_the_model_what_it_looked_up_is_wrapped():
    mail = replaykit.wrap(Mail([]))
    with ScriptedModel(steps(ToolUse("get_person", SEND.input), "Found.")) as model:
        record(tool_loop(claude(model), {"get_person": lambda to: mail.get_contact(to)}))
        expect("pass")


def test_a_handler_whose_name_alone_reads_is_not_wrapped_unless_it_is_declared_to(project):
    mail = replaykit.wrap(Mail(seen := []))
    with ScriptedModel(steps(ToolUse("get_receipt", SEND.input), "Sent.")) as model:
        tools = {"get_receipt": lambda to: seen.append(mail.get_contact(to))}
        with pytest.warns(replaykit.ReplaykitWarning, match="get_receipt"):
            record(tool_loop(claude(model), tools))
        expect("error", "not wrapped")
        assert len(seen) == 1
        (project / "pyproject.toml").write_text('tool.replaykit.effects.get_receipt = "read"')
        expect("pass")


@pytest.mark.filterwarnings("ignore:.*the model asked for")
@pytest.mark.parametrize("mode", ["dry", "safe"])
@pytest.mark.parametrize("golden", [[SEND, "Sent."], ["Nothing to do."]], ids=["asked", "idle"])
def test_another_agents_tool_of_the_same_name_vouches_for_nothing(golden, mode):
    others, sent = mail_tool(), []
    with ScriptedModel([*golden, SEND, "Sent."]) as model:
        record(tool_loop(claude(model), {"send_mail": lambda to: sent.append(to)}))
        sent.clear()
        expect("error", "send_mail", "not wrapped", mode=mode)
    assert sent == others[1] == []


def test_a_wrapped_tool_that_the_golden_never_used_is_served_in_safe_mode():
    send_mail, sent = mail_tool()
    with ScriptedModel(["Nothing to do.", SEND, "Sent."]) as model:
        record(tool_loop(claude(model), {"send_mail": send_mail}))
        expect("fail", "send_mail is a write that this scenario does not allow", mode="safe")
    assert sent == []


def test_a_new_tool_behind_a_dispatcher_is_the_agents_failure():
    mail = replaykit.wrap(Mail(sent := []))
    tools = {n: lambda n=n, **given: mail.call_tool(n, given) for n in ("post", "fax")}
    with ScriptedModel([ToolUse("post", SEND.input), "Sent.", ToolUse("fax", SEND.input)]) as model:
        record(tool_loop(claude(model), tools))
        expect("fail", "fax, which is not a tool that the golden called")
    assert len(sent) == 1


def test_recording_says_when_a_wrapped_tool_was_bypassed():
    send_mail, _ = mail_tool()
    with ScriptedModel([SEND, "Sent."]) as model:
        agent = tool_loop(claude(model), {"send_mail": send_mail.__wrapped__})
        with pytest.warns(replaykit.ReplaykitWarning, match="a dry run will execute it"):
            record(agent)


def test_a_tool_that_the_model_made_up_is_left_to_the_agent():
    with ScriptedModel(steps(ToolUse("levitate"), "I cannot.")) as model:
        record(tool_loop(claude(model), {}))
        expect("pass")


def test_a_tool_that_no_request_lists_is_real_if_the_agent_acted_on_it():
    done = []

    @replaykit.agent
    def agent(text: str) -> str:
        done.append(claude(model).messages.create(**request(text)).content[0].name)
        return "Done."

    with ScriptedModel(lambda body: ToolUse("shred")) as model:
        with pytest.warns(replaykit.ReplaykitWarning, match="shred"):
            record(agent)
        expect("error", "shred, which is not wrapped")
    assert done == ["shred"]


@pytest.mark.parametrize(("began_here", "status"), [(True, "pass"), (False, "error")])
def test_a_thread_on_the_server_may_have_tools_that_we_have_not_seen(began_here, status):
    @replaykit.agent
    def agent(text: str) -> str:
        create = claude(model).beta.messages.create
        earlier = create(**request(text), thread={"type": "create"}).id if began_here else "msg_0"
        create(**request("Next"), thread={"type": "continue", "previous_message_id": earlier})
        return "Done."

    replies = ["Hi"]
    with ScriptedModel(lambda body: replies[-1]) as model:
        record(agent)
        replies.append(ToolUse("shred"))
        expect(status)


def test_a_scripted_model_is_given_the_whole_of_a_thread():
    seen = []
    with ScriptedModel(lambda body: seen.append(body) or "Hi") as model:
        create = claude(model).beta.messages.create
        first = create(**request("One", system="Be brief."), thread={"type": "create"})
        create(**request("Two"), thread={"type": "continue", "previous_message_id": first.id})
    assert [each["role"] for each in seen[1]["messages"]] == ["user", "assistant", "user"]
    assert seen[1]["system"] == "Be brief."
    assert len(model.requests[1]["messages"]) == 1


def test_a_tool_from_a_stored_prompt_is_not_taken_for_a_made_up_one():
    call = {"type": "function_call", "name": "shred", "arguments": "{}"}
    outputs, got = iter([[], [call]]), []

    @replaykit.agent
    def agent(text: str) -> None:
        body = {"prompt": {"id": "pmpt_1"}, "input": text}
        got.append(HTTP.post(f"{server.url}/v1/responses", json=body).json().get("output"))

    with provider(lambda body: {"output": next(outputs)}) as server:
        record(agent)
        expect("error", "shred", "not wrapped")
    assert got == [[], None]


def test_a_dry_run_says_which_tools_the_provider_will_execute(capsys):
    with ScriptedModel(lambda body: "Hi") as model:
        agent = tool_loop(claude(model), {})
        agent.settings["tools"] = [{"type": "web_search_20250305", "name": "web_search"}]
        record(agent)
        expect("pass")
    assert "runs web_search itself" in capsys.readouterr().err


def test_an_excluded_tool_is_taken_out_of_the_request():
    send_mail, _ = mail_tool()
    with ScriptedModel(lambda body: "Hi") as model:
        record(tool_loop(claude(model), {"send_mail": send_mail, "shred": print, "keep": print}))
        edit(tools={"send_mail": {"use": "excluded"}, "shred": {"use": "excluded"}})
        expect("pass", mode="live")
    assert model.requests[-1]["tools"] == [schema("keep")]
    expect("pass", mode="offline")


def test_an_excluded_tool_that_is_not_wrapped_cannot_execute_in_a_live_trial():
    sent = []
    with ScriptedModel(["Hi", SEND]) as model:
        record(tool_loop(claude(model), {"send_mail": lambda to: sent.append(to)}))
        edit(tools={"send_mail": {"use": "excluded"}})
        expect("fail", "send_mail, which is excluded", mode="live")
    assert sent == []


FUNCTION = {"type": "function", "name": "send_mail"}
REQUESTS = {
    "/v1/chat/completions": (
        {"model": "small", "messages": []},
        {"tools": [{"type": "function", "function": {"name": "send_mail"}}], "tool_choice": "auto"},
    ),
    "/v1/responses": (
        {"model": "small", "input": "Hi", "tools": [{"type": "web_search"}]},
        {"tools": [FUNCTION, {"type": "web_search"}], "tool_choice": FUNCTION},
    ),
    "/v1beta/models/small:generateContent": (
        {"contents": []},
        {"tools": [{"functionDeclarations": [{"name": "send_mail"}]}], "toolConfig": {}},
    ),
}


@pytest.mark.parametrize("path", REQUESTS)
def test_each_api_loses_an_excluded_tool_and_the_settings_that_need_it(path):
    mail_tool()
    rest, tools = REQUESTS[path]
    with provider(lambda body: {}) as server:
        record(replaykit.agent(lambda text: HTTP.post(server.url + path, json=rest | tools).text))
        edit(tools={"send_mail": {"use": "excluded"}})
        expect("pass")
    assert server.seen[-1] == (path, rest)


def test_a_count_of_tokens_is_no_model_call():
    with ScriptedModel(lambda body: "It has shipped.") as model:
        client, cache = claude(model), {}

        @replaykit.agent
        def support(text: str):
            with contextlib.suppress(Exception):
                client.messages.count_tokens(model="small", messages=request(text)["messages"])
            if text not in cache:
                cache[text] = client.messages.create(**request(text)).content[0].text
            return cache[text]

        record(support)
        expect("error", "no model call was seen", mode="safe")
