"""Cards, identity numbers, codes, typed passwords and table cells. All values are made up."""

import json
import sqlite3
import stat
import sys
import time
from contextlib import closing
from pathlib import Path

import anthropic
import pytest
from cli.shell import run
from run.round_trip import served, stored_bytes

import replaykit
from replaykit.testing import ScriptedModel

WORD = "Plum7-orchard"
CARD, OTHER_CARD, SAME_ENDING = "4539148803436467", "5555555555554444", "4000000000006467"
MODES = ("live", "safe", "dry")

PLANTED = [
    ("4539148803436467", lambda s: {"number": int(s)}),
    ("4000 0566 5566 5556", "Pay with {} please".format),
    ("3782-822463-10005", "Amex {}.".format),
    ("1234 5678 9012 3456", lambda s: {"card": {"number": s}}),
    ("078-05-1120", "It is {}.".format),
    ("219 09 9876", "My social security number is {}".format),
    ("QQ 12 34 56 C", lambda s: {"nationalInsuranceNumber": s}),
    ("X1234567", "passport no. {}".format),
    ("2345 6789 0123", lambda s: {"aadhaar": s}),
    ("123.456.789-09", "Cliente {}".format),
    ("482917", lambda s: {"newPin": int(s)}),
    ("735102", "Change my PIN from 118204 to {}".format),
    ("640218", "Your verification code is {}.".format),
    ("918273", "{} is your Acme login code".format),
    ("550 912", "2FA code {}".format),
    ("wxyz-abcd", lambda s: {"recovery_codes": ["ab12-cd34", s]}),
    ("ef56-gh78", "Backup codes:\n1. ab12-cd99\n2. {}\nKeep them safe.".format),
    ("Biscuit the cat", lambda s: {"security_answer": s}),
    ("Plum1-typed", lambda s: {"selector": "input[type=password]", "value": s}),
    ("Plum2-typed", lambda s: {"element": "Password textbox", "ref": "e4", "text": s}),
    ("Plum3-typed", lambda s: {"user[password]": s}),
    ("plainword", "user,password\nbob,{}\n".format),
    ("Plum;4", 'id;"Password";note\r\n1;;"x\ny"\r\n2;"{}";z'.format),
    ("078051121", "Found:\nuser\tssn\nbob\t{}\n\nDone".format),
    ("Plum5-cell", "| User | API Key |\n|---|---|\n| bob | `{}` |\n".format),
    ("Plum6-cell", "| Field | Value |\n|---|---|\n| Password | {} |".format),
    ("Plum7-row", lambda s: {"columns": ["user", "password"], "rows": [("bob", s)]}),
    ("Plum8-row", lambda s: [["user", "password"], ["bob", s]]),
    ("Plum9-row", lambda s: json.dumps({"columns": ["id", "secret"], "rows": [[1, s]]})),
    ("Plum10-csv", lambda s: json.dumps({"output": f"user,password\nbob,{s}\n"})),
    ("Plum11-sql", "INSERT INTO u (name, password) VALUES ('a, b', NULL), ('c', '{}')".format),
    ("Plum12-sql", "UPDATE u SET password = 'it''s {}' WHERE id = 7".format),
    ("Plum13-sql", "CREATE USER bob IDENTIFIED BY '{}'".format),
    ("Plum14-sql", lambda s: {"sql": "UPDATE u SET password = ? WHERE id = ?", "args": [s, 7]}),
    ("83920174", '{{"password": {}}}'.format),
    ("Plum15-cli", "mysql -u root -p{} shop".format),
    ("4012888888881881", lambda s: json.dumps({"body": f"Use this:\n{s}"})),
    ("5105\xa01051\xa00510\xa05100", "Pay with {}".format),
    ("601934", "Your PIN has been reset to {}.".format),
    ("602934", "The new PIN will be {}".format),
    ("603934", "Use {} as my PIN".format),
    ("604934", "The verification code I got is {}".format),
    ("605934", "Your one-time password is {}.".format),
    ("Plum16-told", "Log in as bob with password {}, please.".format),
    ("Plum17-told", "Change my password to '{}'".format),
    ("Plum18-typed", "await page.fill('#password', '{}')".format),
    ("Plum19-typed", 'page.get_by_label("Password").fill("{}")'.format),
    ("Plum20-typed", '<input type="password" name="p" value="{}">'.format),
    ("Plum21-cell", "Balance ($),Active?,Password\n12,yes,{}".format),
    ("Plum22-sql", "ALTER USER bob PASSWORD '{}'".format),
]


def test_no_planted_value_reaches_a_file_a_report_or_a_thread(project):
    @replaykit.tool(effect="read")
    def get_records():
        return [place(secret) for secret, place in PLANTED]

    @replaykit.tool(effect="write")
    def save_records(records):
        return "saved"

    @replaykit.agent
    def clerk(message: str):
        save_records(get_records())
        return "Copied."

    with replaykit.record("copy"):
        clerk("Copy the records.")
    with replaykit.capture(sample=1):
        clerk("Copy the records.")
    for mode in MODES:
        replaykit.replay("copy", mode=mode).assert_passed()
    run("replay copy --mode live --html report.html")

    written = stored_bytes(project) + run("threads last --json").output.encode()
    assert "save_records" in Path("report.html").read_text()
    assert [secret for secret, _ in PLANTED if secret.encode() in written] == []


def test_values_that_only_resemble_secrets_stay():
    values = [
        {"pin": True, "pinned": "12345", "pin_id": "12345", "gpio_pin": 17, "pincode": "560001"},
        {"zip_code": "94107", "status_code": 404, "confirmation_code": "AB12CD", "otp": "sent"},
        {"card_id": "card_1234567", "last4": "4242", "card": "Visa 4242", "ssn": "***-**-1120"},
        {"order_id": CARD, "tracking_number": int(CARD), "passport": "2030-01-02"},
        f"Order {CARD} left at 1767225600000000 as 9400 1118 9922 3197 4284 90.",
        "Pay ES12 4242 4242 4242 4242 1234, and tell ann@shop.test on 415-555-2671.",
        "Please pin message 48213. Pin 48214 too. Can you pin 48215? Shipping 12345.",
        "Enter the 6-digit verification code. The OTP is 6 digits, valid for 300 seconds.",
        "def f(\n    user, password,\n    other, things,\n):",
        "| table | column |\n|-|-|\n| users | password |\n| users | created_at |",
        {"selector": "#password-reset-email", "text": "ann@shop.test"},
        {"name": "Reset your password", "text": "Go to the settings and choose a new one."},
        "mysql -u root -p shop; mkdir -p out; INSERT INTO u (name, password) VALUES (?, ?)",
        "Send the password to ann99@shop.test. 94107 is my zip code. The PIN was changed 2024.",
        "Set the password to 12-character strings, and password rules to strict.",
        "page.fill('#password', '${PASSWORD}'); page.fill('#user', 'bob')",
    ]
    assert served(values) == values


def test_a_number_is_served_as_digits_in_the_same_form():
    back = served({"card": "4539 1488 0343 6467", "cvv": 737, "pin": "0042", "ssn": "078-05-1120"})
    assert back["card"].startswith("9999 9999 9")
    assert back["card"].endswith(" 6467")
    assert (back["cvv"], back["pin"], back["ssn"]) == (991, "9991", "999-99-1120")


def test_a_selected_column_is_known_from_the_query(project):
    @replaykit.tool(effect="read")
    def query(sql: str):
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE TABLE users AS SELECT 'bob' name, ? password", [WORD])
            return db.execute(sql).fetchall()

    with replaykit.record("users"):
        replaykit.agent(lambda message: len(query("SELECT name, u.password FROM users u")))("Go")
    assert replaykit.load("users").golden.tool_calls[0].result == [("bob", "<secret:1>")]


def cashier(choose):
    """An agent that pays with what *choose* makes of the stored account and the message."""

    @replaykit.tool(effect="read")
    def get_account():
        return json.dumps({"card": CARD, "pin": 4829, "password": 83920174})

    @replaykit.tool(effect="write")
    def charge(source: str, code: int):
        charged.append((source, code))
        return f"Charged {source}."

    @replaykit.agent
    def pay(message: str):
        card, pin = choose(json.loads(get_account()), message)
        charge(card, pin)
        return f"I charged the card that ends in {card[-4:]}."

    charged = pay.charged = []
    return pay


def stored_card(account, message):
    return str(int(account["card"])), int(account["pin"])


def own_card(account, message):
    return OTHER_CARD, account["pin"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("choose", [stored_card, own_card])
def test_an_unchanged_agent_passes_and_real_tools_get_real_numbers(project, choose, mode):
    pay = cashier(choose)
    with replaykit.record("pay"):
        pay("Pay.")
    replaykit.replay("pay", agent=pay, mode=mode).assert_passed()
    assert len(set(pay.charged)) == 1
    assert pay.charged[0][0].encode() not in stored_bytes(project)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (stored_card, own_card),
        (stored_card, lambda account, message: (SAME_ENDING, account["pin"])),
        (stored_card, lambda account, message: (account["card"], 1111)),
        (own_card, lambda account, message: ("4111111111111111", account["pin"])),
    ],
)
def test_another_card_or_pin_fails(right, wrong, mode):
    with replaykit.record("pay"):
        cashier(right)("Pay.")
    [trial] = replaykit.replay("pay", agent=cashier(wrong), mode=mode).trials
    assert trial.verdict.status == "fail"


def test_a_real_tool_never_gets_a_stand_in():
    pay = cashier(lambda account, message: (message.split()[-1], account["pin"]))
    with replaykit.record("pay"):
        pay(f"Pay with {OTHER_CARD}")
    replaykit.replay("pay", agent=pay, mode="safe").assert_passed()
    [trial] = replaykit.replay("pay", agent=pay, mode="live").trials
    assert trial.verdict.status == "error"
    assert pay.charged == [(OTHER_CARD, 4829)]


def test_a_test_card_can_be_kept(project):
    (project / "pyproject.toml").write_text(f"[tool.replaykit.redact]\nkeep = ['{CARD}']\n")
    assert served({"card_number": CARD}) == {"card_number": CARD}


@pytest.mark.parametrize("mode", MODES)
def test_a_golden_that_holds_the_real_numbers_still_tells_right_from_wrong(project, mode):
    (project / "pyproject.toml").write_text("[tool.replaykit.redact]\nenabled = false\n")
    with replaykit.record("pay"):
        cashier(stored_card)("Pay.")
    (project / "pyproject.toml").write_text("")

    replaykit.replay("pay", agent=cashier(stored_card), mode=mode).assert_passed()
    [trial] = replaykit.replay("pay", agent=cashier(own_card), mode=mode).trials
    assert trial.verdict.status == "fail"
    history = stored_bytes(project / ".replaykit")
    assert CARD.encode() not in history
    assert OTHER_CARD.encode() not in history


def test_a_golden_with_a_placeholder_for_a_number_asks_for_a_new_recording(project):
    check = replaykit.tool(lambda cvv: "ok", name="save_card")
    agent = replaykit.agent(lambda message: check("737"))
    (project / "pyproject.toml").write_text("[tool.replaykit.redact]\nfields = ['cvv']\n")
    with replaykit.record("save"):
        agent("Save it.")
    (project / "pyproject.toml").write_text("")
    [trial] = replaykit.replay("save", agent=agent, mode="dry").trials
    assert trial.verdict.status == "error"
    assert "Record the scenario again" in trial.verdict.explanation


def test_renewing_a_golden_takes_its_secrets_out_of_the_criteria_too(project):
    (project / "pyproject.toml").write_text("[tool.replaykit.redact]\nenabled = false\n")
    pay = cashier(own_card)
    with replaykit.record("pay"):
        pay("Pay.")
    (project / "pyproject.toml").write_text("")

    said = run("record --again pay").output

    assert OTHER_CARD not in said
    assert OTHER_CARD.encode() not in stored_bytes(project / "recordings")
    replaykit.replay("pay", agent=pay).assert_passed()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("field", "secret"), [("#password", WORD), ("input[name=otp]", "640218")])
def test_a_typed_secret_that_the_tool_echoes_is_hidden_and_replays(project, field, secret, mode):
    @replaykit.tool(effect="write")
    def fill(selector: str, text: str):
        return f"Typed {text} into {selector}"

    @replaykit.agent
    def browse(message: str):
        fill(field, secret)
        return "Signed in."

    with replaykit.record("login"):
        browse("Sign in.")
    [trial] = replaykit.replay("login", mode=mode).trials
    assert trial.verdict.passed
    assert "fill's argument text is redacted" in repr(trial.verdict)
    assert secret.encode() not in stored_bytes(project)


def test_a_prompt_that_holds_a_card_replays_offline():
    @replaykit.agent
    def ask(message: str):
        messages = [{"role": "user", "content": message}]
        reply = client.messages.create(
            model="small", max_tokens=9, system=f"Pay with {CARD}.", messages=messages
        )
        return reply.content[0].text

    with ScriptedModel(["Paid."]) as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="unused")
        with replaykit.record("ask"):
            ask("My PIN is 4829.")
    replaykit.replay("ask", mode="offline").assert_passed()


@pytest.mark.parametrize(
    "piece",
    [
        *("pin ", "otp: 1234 ", "card for ", "4242 ", "99", "a,password\n", 'a,pin\n"', "a,b"),
        *("mysql -x ", "insert into t (pin) values (", "insert into t (pin) values ('", "a\n"),
    ],
)
def test_a_repeated_piece_does_not_stall_redaction(piece):
    started = time.process_time()
    served(piece * (300_000 // len(piece)) + " -p\n")
    assert time.process_time() - started < 10


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
@pytest.mark.parametrize("exists", [False, True])
def test_only_its_owner_can_open_the_state_folder(project, exists):
    if exists:
        (project / ".replaykit").mkdir(0o755)
    served("anything")
    assert stat.S_IMODE((project / ".replaykit").stat().st_mode) == 0o700
