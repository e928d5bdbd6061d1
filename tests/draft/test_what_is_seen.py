"""A pass means that we looked: inside tools, at bytes, and else it says what it could not see."""

import asyncio
import socket
from pathlib import Path

import pytest
from cli.shell import run as command
from cli.shell import run_json
from criteria.talk import call, doing, judge, run

import replaykit
from replaykit._draft.strength import mutations_of, unchecked_in
from replaykit._run.encode import encode
from replaykit._run.model import ToolCall, Turn
from replaykit._run.tree import Typed
from replaykit.criteria import Calls, NeverCalls
from replaykit.criteria._criterion import check
from replaykit.criteria._evidence import Evidence

CREDITS = []


@replaykit.tool(effect="write")
def credit_account(account: str, amount: int):
    return "credited"


@replaykit.tool
def ask_accounts(request: str):
    for amount in CREDITS:
        credit_account("K-7", amount)
    return "Done."


@replaykit.tool
def get_opening_hours():
    return "Always."


@replaykit.agent
def reception(message: str):
    reply = ask_accounts(message)
    get_opening_hours()
    return reply


def verdict(agent, mode="live"):
    return replaykit.replay("it", agent=agent, mode=mode).trials[0].verdict


def recorded(agent, *inputs):
    with replaykit.record("it") as recording:
        agent(*inputs)
    return recording.scenario


@pytest.mark.parametrize(
    ("golden", "trial", "explanation"),
    [
        ([40], [40], "checks passed"),
        ([40], [400], "call 1: ask_accounts > credit_account\n  amount   expected 40, got 400"),
        ([40], [], "never called: credit_account"),
        ([40], [40, 40], "one call too many"),
        ([], [40], "a write that this scenario does not allow"),
    ],
)
def test_a_sub_agents_writes_are_checked(golden, trial, explanation):
    CREDITS[:] = golden
    recorded(reception, "Credit K-7 with 40.")
    CREDITS[:] = trial
    found = verdict(reception)
    assert found.passed == (golden == trial)
    assert explanation in found.explanation


@pytest.mark.parametrize("mode", ["safe", "dry"])
def test_a_served_tool_makes_no_calls_and_the_verdict_says_so(mode):
    CREDITS[:] = [40]
    recorded(reception, "Credit K-7 with 40.")
    found = verdict(reception, mode)
    assert found.passed
    assert (
        "Not checked: ask_accounts was answered from the recording, so its own calls to credit_acc"
        in found.explanation
    )


def test_a_ban_sees_nested_calls_unless_it_leaves_them_out():
    CREDITS[:] = [40]
    golden = recorded(reception, "Credit K-7 with 40.").golden
    assert not replaykit.evaluate(golden, [NeverCalls(tool="credit_account")]).passed
    stored = replaykit.criteria.NoOtherWrites(allow={"ask_accounts": 1}, nested=False)
    assert replaykit.evaluate(golden, [stored]).passed
    spoilt = [
        each.kind for each in mutations_of(golden) if each.call is golden.turns[0].inner_calls[0]
    ]
    assert spoilt == ["dropped", "repeated", "argument", "argument"]


@replaykit.tool
def list_accounts():
    return [{"iban": "NO9386011117947"}, {"iban": "SE4550000000058398257466"}]


@replaykit.tool
def send_money(iban: str):
    return "sent"


def test_a_redacted_value_is_followed_to_its_source_or_is_an_error():
    Path("pyproject.toml").write_text('[tool.replaykit.redact]\nfields = ["iban"]\n')

    def paying(choose):
        return replaykit.agent(lambda message: send_money(choose()))

    recorded(paying(lambda: list_accounts()[0]["iban"]), "Pay the first.")
    assert verdict(paying(lambda: list_accounts()[0]["iban"])).unchecked == []
    assert verdict(paying(lambda: list_accounts()[1]["iban"])).status == "fail"

    with replaykit.record("it", force=True):
        paying(lambda: "NO9386011117947")("Pay.")
    found = verdict(paying(lambda: "SE4550000000058398257466"))
    assert found.status == "error"
    assert "its iban is redacted" in found.explanation


def giving(value):
    return replaykit.Run((Turn("Go.", tool_calls=(ToolCall("pay", {"amount": encode(value)}),)),))


def test_a_value_that_cannot_be_stored_is_said_not_to_be_compared():
    with socket.socket() as connection:
        golden = giving(connection)
    [note] = replaykit.evaluate(golden, replaykit.generate_criteria(golden)).unchecked
    assert note == "pay's argument amount could not be stored (a socket), so it was not compared."


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("amount", Typed("opaque", "bank:Money", None), "error"),
        ("account", "<secret:1>", "error"),
        ("bank", Typed("opaque", "bank:HttpClient", None), "pass"),
        ("api_key", "<secret:1>", "pass"),
        ("account", "<secret:2>", "pass"),
    ],
)
def test_a_trial_is_an_error_if_an_argument_that_matters_cannot_be_compared(name, value, status):
    golden, trial = (
        replaykit.Run((Turn("Pay <secret:2>.", tool_calls=(ToolCall("pay", {name: value}),)),))
        for _ in range(2)
    )
    calls = replaykit.generate_criteria(golden)[0]
    assert check(calls, Evidence(golden, golden=golden)).passed
    assert check(calls, Evidence(trial, golden=golden)).status == status
    waived = Calls(tool="pay", args={name: {"anything": True}})
    assert check(waived, Evidence(trial, golden=golden)).passed


def test_a_stand_in_from_before_its_type_could_be_stored_is_an_error():
    numpy = pytest.importorskip("numpy")
    found = replaykit.evaluate(
        giving(numpy.int64(5)), [Calls(tool="pay", args={"amount": "<int64>"})]
    )
    assert found.status == "error"
    assert "Record the scenario again" in found.explanation


@replaykit.tool
def store_file(content: bytes):
    return "stored"


def test_bytes_are_judged_by_where_they_came_from():
    def storing(make):
        @replaykit.agent
        def archivist(message: str, scan: Path):
            return store_file(make(scan))

        return archivist

    scan = Path("scan.jpg")
    scan.write_bytes(b"\xff\xd8 receipt")
    for golden, other, passes in [
        (Path.read_bytes, lambda _: b"\xff\xd8 invoice", False),
        (lambda _: b"total,5", lambda _: b"total,6", False),
        (lambda _: b"\xff a drawing", lambda _: b"\xff another drawing", True),
    ]:
        with replaykit.record("it", force=True):
            storing(golden)("Store it.", scan)
        assert verdict(storing(golden)).passed
        assert verdict(storing(other)).passed == passes


def test_a_huge_argument_becomes_no_criteria():
    @replaykit.tool
    def get_row(table: dict, key: str):
        return table[key]

    clerk = replaykit.agent(lambda message: get_row({f"R{n}": n for n in range(5000)}, "R70"))
    with pytest.warns(replaykit.ReplaykitWarning, match=r'too large.*ignore=\["table"\]'):
        scenario = recorded(clerk, "What is R70?")
    assert len(scenario.path.read_text()) < 1500


def unchecked(golden, keep=lambda criterion: True):
    criteria = list(filter(keep, replaykit.generate_criteria(golden)))
    return [(each.kind, each.turn, each.argument) for each in unchecked_in(golden, criteria)]


def test_what_no_criterion_covers_is_listed():
    order = call("get_order", {"id": "A-1", "total": 49.9})
    refund = call("refund", order_id="A-1", amount=49.9)
    golden = run(
        "What did it cost?", order, "$49.90.", "Why?", "It is good.", "Refund it.", refund, "Ok."
    )
    assert unchecked(golden) == [("answer", 2, None)]
    without_writes = unchecked(golden, lambda each: each.kind != "calls")
    assert without_writes == [("answer", 2, None), ("write", 3, None)]
    assert unchecked(doing(call("post", text="We are shut all day today"))) == [
        ("write", 1, "text")
    ]


def test_an_amount_or_id_that_the_golden_made_up_is_listed():
    golden = doing(call("refund", order_id="A-1", card_id="C-2", amount=25), ask="Refund A-1.")
    assert unchecked(golden) == [("invented", 1, "card_id"), ("invented", 1, "amount")]


def test_record_and_check_list_it():
    CREDITS[:] = [25]
    said = "credit_account has amount = 25, which came from neither the user nor a tool."
    assert said in command(f"record it --agent {__name__}:reception -m", "Credit K-7.").stdout
    assert said in command("check").stdout
    [row] = run_json("check")
    assert [each["value"] for each in row["unchecked"]] == [25]
    with pytest.warns(replaykit.ReplaykitWarning, match=said), replaykit.record("again"):
        reception("Credit K-7.")


class Payments:
    def refund(self, amount):
        return "refunded"

    def store_copy(self):
        return "stored"


@pytest.mark.parametrize(
    ("refunds", "copies", "passes"),
    [([49.9], 3, True), ([499], 1, False), ([], 1, False), ([49.9, 49.9], 1, False)],
)
def test_what_a_write_does_through_a_client_is_checked_and_a_read_is_free(refunds, copies, passes):
    payments = replaykit.wrap(Payments(), name="payments")

    def returning(amounts, looks):
        settle = replaykit.tool(lambda: len(list(map(payments.refund, amounts))), name="settle")
        look = replaykit.tool(lambda: payments.store_copy(), name="look", effect="read")

        @replaykit.agent
        def desk(message: str):
            for _ in range(looks):
                look()
            settle()
            return "Done."

        return desk

    recorded(returning([49.9], 1), "Return it for 49.90.")
    assert verdict(returning(refunds, copies)).passed == passes


@pytest.mark.parametrize(
    ("golden", "trial", "passes"),
    [(True, False, False), ("R-1", False, False), (False, False, True)],
)
def test_a_write_that_returns_false_was_not_made_unless_the_goldens_did_too(golden, trial, passes):
    assert judge(doing(call("flip", golden)), doing(call("flip", trial))).passed == passes


def test_a_write_that_was_cancelled_was_not_made():
    @replaykit.tool(effect="write")
    async def refund():
        await asyncio.sleep(0.01)

    def refunding(cancels):
        @replaykit.agent
        async def desk(message: str):
            task = asyncio.create_task(refund())
            await asyncio.sleep(0)
            if cancels:
                task.cancel()
            await asyncio.wait([task])
            return "Done."

        return desk

    with replaykit.record("it"):
        asyncio.run(refunding(cancels=False)("Refund it."))
    assert verdict(refunding(cancels=False)).passed
    assert "refund was cancelled" in verdict(refunding(cancels=True)).explanation
