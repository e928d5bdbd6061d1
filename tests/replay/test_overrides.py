"""`[tools.NAME]` in a scenario, `live=False` in the code, and the notice before a live run."""

import contextlib
import dataclasses
import uuid
from collections.abc import AsyncIterator, Iterator

import pytest
from replay.trial_helpers import edit, expect, finish, mail_tool, names, record

import replaykit


@dataclasses.dataclass
class Order:
    id: str
    total: float


def mailing_story(setting=None, name="send_mail", **options):
    send_mail, sent = mail_tool(**options)
    record(replaykit.agent(lambda message: send_mail("a")))
    edit(tools={name: setting or {}}, criteria=[])
    sent.clear()
    return send_mail, sent


@pytest.mark.parametrize(
    ("mode", "options", "setting", "output", "executes"),
    [
        ("live", {}, {}, "sent to a", True),
        ("live", {}, {"use": "real"}, "sent to a", True),
        ("live", {}, {"use": "recorded"}, "sent to a", False),
        ("live", {"live": False}, {}, "sent to a", False),
        ("live", {"live": False}, {"use": "real"}, "sent to a", False),
        ("live", {"live": False}, {"returns": "faked"}, "faked", False),
        ("live", {}, {"returns": ""}, "", False),
        ("dry", {}, {"returns": "faked"}, "faked", False),
        ("dry", {"effect": "local"}, {}, "sent to a", True),
        ("dry", {"effect": "local"}, {"returns": "faked"}, "faked", False),
        ("live", {"effect": "local", "live": False}, {}, "sent to a", True),
    ],
)
def test_the_first_rule_that_applies_decides(mode, options, setting, output, executes):
    _, sent = mailing_story(setting, **options)

    assert expect("pass", mode=mode).run.output == output
    assert bool(sent) == executes


@pytest.mark.parametrize("mode", ["live", "dry"])
def test_calling_an_excluded_tool_fails(mode):
    _, sent = mailing_story({"use": "excluded"})

    expect("fail", "send_mail is excluded", mode=mode)
    assert sent == []


@pytest.mark.parametrize(
    ("raises", "error"),
    [
        ("TimeoutError: too slow", "TimeoutError: too slow"),
        ("The mailbox is full", "ToolError: The mailbox is full"),
        ("UnicodeDecodeError: bad", "ToolError: UnicodeDecodeError: bad"),
    ],
)
def test_a_tool_can_be_made_to_raise(raises, error):
    _, sent = mailing_story({"raises": raises})

    assert expect("fail", error, mode="live").run.tool_calls[0].error == error
    assert sent == []


def test_a_faked_result_takes_the_annotated_type():
    @replaykit.tool
    async def get_order(id: str) -> Order:
        return Order(id, 1.0)

    record(replaykit.agent(lambda message: finish(get_order("A-1")).total))
    edit(tools={"get_order": {"returns": {"id": "A-1", "total": 9.5}}}, criteria=[])
    assert expect("pass", mode="live").run.output == 9.5

    edit(tools={"get_order": {"returns": {"id": "A-1"}}})
    expect("error", "get_order", "Order", mode="live")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("returns", "chunks"), [("a", ["a"]), (["a", "b"], ["a", "b"])])
def test_a_faked_stream_yields_a_lists_items(is_async, returns, chunks):
    def pages() -> Iterator[str]:
        yield "real"

    async def async_pages() -> AsyncIterator[str]:
        yield "real"

    read = replaykit.tool(async_pages if is_async else pages, name="read")
    record(replaykit.agent(lambda message: finish(read())))
    edit(tools={"read": {"returns": returns}}, criteria=[])

    assert expect("pass", mode="live").run.output == chunks


def test_a_star_covers_the_tools_with_no_setting_of_their_own():
    send_mail, sent = mail_tool()
    send_fax, faxed = mail_tool(name="send_fax")
    record(replaykit.agent(lambda message: send_mail("a") + send_fax("b")))
    edit(tools={"*": {"use": "recorded"}, "send_fax": {"use": "real"}})

    expect("pass", mode="live")
    assert (sent, faxed) == (["a"], ["b", "b"])


def test_a_tool_that_must_be_served_and_was_never_recorded_fails():
    send_mail, sent = mail_tool(live=False)
    record(replaykit.agent(lambda message: "Hello"))
    edit(criteria=[])

    expect("fail", "send_mail", mode="live", agent=lambda message: send_mail("a"))
    assert sent == []


def test_a_withheld_tool_is_served_even_inside_a_real_one():
    send_mail, sent = mail_tool(live=False)
    notify = replaykit.tool(lambda to: send_mail(to), name="notify")
    record(replaykit.agent(lambda message: notify("a")))

    assert expect("pass", mode="live").run.output == "sent to a"
    assert sent == ["a"]


@pytest.mark.parametrize("mode", ["live", "dry"])
def test_a_renamed_tool_keeps_its_recording_and_criteria(mode):
    old, _ = mail_tool()
    new, sent = mail_tool(name="deliver")
    record(replaykit.agent(lambda message: old("a")))
    expect("fail", mode=mode, agent=lambda message: new("a"))
    edit(tools={"send_mail": {"renamed": "deliver", "use": "recorded"}})
    sent.clear()

    assert names(expect("pass", mode=mode, agent=lambda message: new("a")).run) == ["send_mail"]
    assert sent == []


def test_two_overrides_for_one_tool_are_an_error():
    mailing_story({"use": "real", "returns": "x"})

    expect("error", "only one of use, returns, raises and sequence", mode="live")


def test_a_later_message_quotes_the_id_that_this_trial_minted():
    @replaykit.tool
    def create_ticket():
        return {"ticket_id": uuid.uuid4().hex}

    @replaykit.tool
    def close_ticket(ticket_id):
        return "closed"

    @replaykit.agent
    def support(message):
        if message == "Open":
            return f"Opened {create_ticket()['ticket_id']}"
        return close_ticket(message.split()[1])

    with replaykit.record("story"):
        support(f"Close {support('Open').split()[1]}")
    created, closed = expect("pass", mode="live").run.tool_calls

    assert closed.args == created.result


def test_a_secrets_placeholder_never_reaches_a_real_tool():
    keys = []

    @replaykit.tool
    def connect(api_key):
        keys.append(api_key)

    @replaykit.agent
    def support(message, api_key):
        with contextlib.suppress(Exception):
            connect(api_key)

    record(lambda message: support(message, "made-up-0123456789abcdef"))

    expect("pass")
    expect("error", "placeholder", mode="live")
    assert keys == ["made-up-0123456789abcdef"]


def test_the_writes_that_will_execute_are_named_before_a_live_run(capsys):
    tools = [
        mail_tool(name="send_letter")[0],
        mail_tool(name="get_address")[0],
        mail_tool(name="send_parcel", live=False)[0],
        mail_tool(name="send_telegram")[0],
    ]
    notices = []

    @replaykit.agent
    def support(message):
        notices.append(capsys.readouterr().err)
        return [tool("a") for tool in tools]

    record(support)
    edit(tools={"send_telegram": {"use": "recorded"}})
    expect("pass", mode="live")
    expect("pass", mode="dry")

    _, live, dry = notices
    assert live.startswith("Live run: these writing tools will really execute: send_letter.\n")
    assert dry == ""
