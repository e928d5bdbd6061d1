import dataclasses
import uuid

import pydantic
import pytest
from run.round_trip import record_result, served, stored_bytes

import replaykit

KEY = "sk-" + "test0Planted1Key2For3Tests"
WORD = "correct-horse-battery"


@dataclasses.dataclass
class Login:
    user: str
    password: str


HIDING_PLACES = {
    "nested result": ({"a": [{"b": (f"use {KEY} here",)}]}, KEY),
    "dict key": ({KEY: 1}, KEY),
    "bytes": (b"\xff" + KEY.encode(), KEY),
    "exception": (PermissionError(f"bad key {KEY}"), KEY),
    "named field": ({"clientSecret": WORD}, WORD),
    "object field": (Login("ann", WORD), WORD),
    "earlier mention": ([f"it is {WORD}.", {"password": WORD}], WORD),
    "inside a named field": ({"credentials": {"user": "ann", "key": WORD}}, WORD),
    "beside a non-string key": ({1: "one", "password": WORD}, WORD),
    "header": ({"X-Api-Key": WORD}, WORD),
    "header pair": ([("X-Api-Key", WORD)], WORD),
    "number": ({"password": 86753091234}, "86753091234"),
    "secret type": (pydantic.SecretStr(WORD), WORD),
    "connection string": (f"postgres://app:{WORD}@db.example.com/shop", WORD),
    "query string": (f"https://example.com/?api_key={WORD}&page=2", WORD),
    "JSON text": (f'{{"password": "{WORD}"}}', WORD),
    "JSON text with spaces": ('{"password": "my long pass phrase"}', "pass phrase"),
    "bearer": ("Authorization: Bearer abcdef0123456789", "abcdef0123456789"),
    "basic": ("Authorization: Basic YW5uOmh1bnRlcjI=", "YW5uOmh1bnRlcjI"),
}


@pytest.mark.parametrize(("value", "secret"), HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_secret_reaches_no_file_and_no_trial(project, value, secret):
    back = served(value)
    assert secret.encode() not in stored_bytes(project)
    assert b"<secret:1>" in stored_bytes(project)
    assert secret not in repr(back)


@pytest.mark.parametrize(
    "value",
    [
        {"email": "ann@example.com", "next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA"},
        {"pageToken": "eyJvZmZzZXQiOjEwMH0.eyJsaW1pdCI6MjB9.c2lnbmF0dXJl"},
        {"authorization": "approved", "max_tokens": 100, "key": "PROJ-12", "secret": False},
        {"auth": "client_credentials", "skiptoken": "a1b2c3d4e5f6a7b8c9d0"},
        {"password": {"type": "string"}, "note": "a string"},
        {"columns": ["password", "created_at"], "order": ("password", "created_at")},
        "Reset your password: follow the link. See task-management-for-2024-teams.",
        "https://example.com:8080/users/ann@example.com?page_token=abcdef123456",
    ],
)
def test_ordinary_data_stays(value):
    assert served(value) == value


def test_the_user_name_beside_a_secret_stays():
    back = served({"credentials": {"email": "ann@example.com", "key": WORD}})
    assert back == {"credentials": {"email": "ann@example.com", "key": "<secret:1>"}}


def test_a_token_of_another_class_is_served_as_its_placeholder():
    assert served({"reset_token": uuid.UUID(int=2**127 + 10)}) == {"reset_token": "<secret:1>"}


def test_each_secret_keeps_one_number():
    back = served([KEY, f"{KEY}2", f"again {KEY}"])
    assert back == ["<secret:1>", "<secret:2>", "again <secret:1>"]


def test_the_value_of_a_secret_variable_is_hidden(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", WORD)
    assert served(f"sent {WORD}") == "sent <secret:1>"


@pytest.mark.parametrize("mode", ["live", "dry"])
def test_a_secret_argument_still_matches_and_the_real_tool_gets_the_real_one(project, mode):
    received = []

    @replaykit.tool
    def create_session(api_key):
        received.append(api_key)

    @replaykit.agent
    def connector(message: str):
        create_session(WORD)
        return "connected"

    with replaykit.record("connect"):
        connector("Connect.")
    replaykit.replay("connect", mode=mode).assert_passed()
    assert set(received) == {WORD}
    assert WORD.encode() not in stored_bytes(project)


def test_a_draft_holds_no_secret(project):
    @replaykit.agent
    def echo(message: str):
        return message

    with replaykit.record("draft"):
        echo(f"My key is {KEY}")
        assert b"My key is <secret:1>" in stored_bytes(project / ".replaykit")
        assert KEY.encode() not in stored_bytes(project)


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("patterns = ['ACME-\\d+']", "use ACME-12", "use <secret:1>"),
        ("patterns = ['pin (\\d+)']", "pin 1234, room 12", "pin <secret:1>, room 12"),
        ("fields = ['ssn']", {"ssn": "078-05-1120"}, {"ssn": "<secret:1>"}),
        ("fields = ['ssn']", {"SSN": 78051120}, {"SSN": "<secret:1>"}),
        ("fields = ['card']", {"card": {"name": "A B"}}, {"card": {"name": "<secret:1>"}}),
        ("keep = ['secret']", {"secret": "santa claus"}, {"secret": "santa claus"}),
        ("keep = ['sample']", {"sample": KEY}, {"sample": KEY}),
        ("enabled = false", KEY, KEY),
    ],
)
def test_settings_change_what_is_secret(project, setting, value, expected):
    (project / "pyproject.toml").write_text(f"[tool.replaykit.redact]\n{setting}\n")
    record_result(value)
    assert replaykit.load("trip").golden.tool_calls[0].result == expected


@pytest.mark.parametrize(
    ("tool", "argument", "result", "is_hidden"),
    [
        ("get_api_key", "billing", WORD, True),
        ("get_env", "DB_PASSWORD", WORD, True),
        ("read_vault", "prod/stripe/secret_key", WORD, True),
        ("get_env", "SHOP_NAME", WORD, False),
        ("reset_password", "ann", "completed", False),
        ("search", "password", "Choose a long one, and keep it to yourself.", False),
    ],
)
def test_a_bare_result_is_named_by_its_call(project, tool, argument, result, is_hidden):
    look_up = replaykit.tool(lambda name: result, name=tool)
    log_in = replaykit.tool(lambda using: "ok", name="log_in")
    helper = replaykit.agent(lambda message: log_in(look_up(argument)))
    with replaykit.record("case"):
        helper("Log in.")

    assert (result.encode() not in stored_bytes(project)) == is_hidden
    for mode in ("live", "dry"):
        assert replaykit.replay(mode=mode, agent=helper).trials[0].verdict.passed
