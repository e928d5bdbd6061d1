"""What counts as a secret, and what does not: the same names in a field and in any notation."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaykit._run import scanning
from replaykit._run.redaction import Redaction, Redactor

VALUE = "planted7Qx41b9Zk03mw"


def redact(value, **settings):
    return Redactor(Redaction(**settings)).redact(value)


NOTATIONS = [
    "A=1\n{name}={value}\nB=2",
    'export {name}="{value}"',
    "[db]\n{name} = {value}\n",
    "db:\n  {name}: {value}  # rotate\n",
    "{name} = '{value}'",
    '{{"user": "ann", "{name}": "{value}"}}',
    "{{'{name}': '{value}'}}",
    '{{"body": "{{\\"{name}\\": \\"{value}\\"}}"}}',
    "https://shop.test/reset?user=7&{name}={value}&next=home",
    "Server=db;{name}={value};Encrypt=true",
    "<{name}>{value}</{name}>",
    '<add key="{name}" value="{value}"/>',
    "- name: {name}\n  value: {value}\n",
    '[{{"name": "{name}", "value": "{value}"}}]',
    "ENV {name} {value}",
    "**{name}:** `{value}`",
    "My {name} is {value}.",
    "{name}: |\n  {value}\nnext: 1",
    "deploy --{name} {value} --fast",
    "'{name}' => '{value}',",
    'os.environ["{name}"] = "{value}"',
]
SECRET_NAMES = """
    password PGPASSWORD db_pass password2 SECRET_KEY secret_key_base AWS_SECRET_ACCESS_KEY token
    github_token SLACK_TOKEN x-auth-token _authToken SecretString AccountKey STRIPE_KEY apiKey sig
    clientSecret spring.datasource.password client-key-data X-Amz-Signature
""".split()  # noqa: SIM905
ORDINARY_NAMES = """
    max_tokens token_count token_type tokenizer input_tokens next_page_token pageToken eos_token
    idempotency_key sort_key PUBLIC_KEY issue_key secret_name password_policy author signature
    session_id bypass keyword secretary
""".split()  # noqa: SIM905


def in_every_notation(name, value):
    texts = [each.format(name=name, value=value) for each in NOTATIONS]
    return [{name: value}, {name: [value]}, {"Name": name, "Value": value}, *texts]


def each_redacted(values, **settings):
    return [redact(each, **settings) for each in values]


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_a_secrets_name_hides_its_value_and_nothing_else(name):
    assert each_redacted(in_every_notation(name, VALUE)) == in_every_notation(name, "<secret:1>")


@pytest.mark.parametrize("name", ORDINARY_NAMES)
def test_an_ordinary_name_hides_nothing(name):
    assert each_redacted(in_every_notation(name, VALUE)) == in_every_notation(name, VALUE)


def test_a_projects_own_names_count_in_every_notation():
    listed, kept = in_every_notation("taxId", VALUE), in_every_notation("game_token", VALUE)

    assert each_redacted(listed, fields=["tax_id"]) == in_every_notation("taxId", "<secret:1>")
    assert each_redacted(kept, keep=["game_token"]) == kept


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgresql://app:{}@db/prod", "p@ss@w0rd"),
        ("redis://:{}@cache, ann@example.com", "p"),
        ("https://{}@git.test/shop.git", VALUE),
        ("dsn = app:{}@tcp(db:3306)/shop", "hunter2"),
        ("Server=db;Uid=app;Pwd={};", "hunter2"),
        ("SECRET_KEY={}", "$a(b9c+d"),
        ("https://maps.test/find?q=desk&key={}", VALUE),
        ("AUTH_HEADER=Basic {}", "YW5uOmh1bnRlcjI="),
        ("private_key: |\n  {}\nuser: ann", "first line\n  second line"),
        ("SECRET_KEY={}\n", "django-insecure-a&b;c(d)9"),
        ("db:\n  password: {}\n", "correcthorse"),
        ("Your API key: {} (keep it safe)", VALUE),
        ('{{"password": "{}"}}', 'it\'s \\"quoted\\"'),
        ("Cookie: {}\r\nHost: shop.test", "theme=dark; sid=8f14e45fceea"),
        ("authorization: bearer {}", "abcdefghijklmnop"),
        ("curl -s -u ann:{} https://shop.test", "hunter2"),
        ("machine shop.test login ann password {}", "hunter2"),
        ("https://hooks.slack.com/services/T01/B02/{}", VALUE),
        ("use {}.", f"npm_{VALUE}{VALUE}"),
        ("use {}.", f"SG.{VALUE}.{VALUE}"),
    ],
)
def test_a_secret_is_hidden_whole(text, secret):
    assert redact(text.format(secret)) == text.format("<secret:1>")


@pytest.mark.parametrize(
    "text",
    [
        "Password: must have 8 characters. The token: a small unit of text.",
        "Keep this secret: nobody knows about the party.",
        "Password: required\nToken: expired\nAuthorization: approved",
        "max_tokens=4096, token_count: 123456789012345678",
        "token = next(tokens)\npassword = getpass.getpass()\nself.password = password\n",
        "build(credentials=credentials, secret_key=settings.SECRET_KEY, token=github_access_token)",
        "def login(password: str, token: Optional[AccessTokenResponse] = None): ...",
        "GITHUB_TOKEN=${GITHUB_TOKEN_FROM_CI}\nSECRET_KEY=<fill-this-in-yourself>\nSLACK_TOKEN=\n",
        "Password is mandatory\nThe password is 8-character, and the secret is practice.",
        "PWD=/home/ann/shop2\nhttps://tickets.test/find?key=PROJ-12",
        "private_key: /etc/ssl/shop2.pem",
        "if password == expected_1: use --password to give one",
        "See npm_package_config_registry_url and the boarding pass: 14C.",
        json.dumps({"password": None, "secret": False, "token": "USDC", "max_tokens": 1234}),
    ],
)
def test_prose_and_code_stay(text):
    assert redact(text) == text


def test_each_of_many_secrets_is_hidden_wherever_it_occurs():
    passwords = [f"{number:04}-open-sesame" for number in range(300)]
    users = [{"password": each} for each in passwords]

    _, told = redact([users, " and ".join(passwords)])

    assert told == " and ".join(f"<secret:{number}>" for number in range(1, 301))


def test_a_secret_is_not_seen_inside_a_placeholder():
    assert redact([{"password": "secret"}, "<secret:1> is secret"])[1] == "<secret:1> is <secret:2>"


@pytest.mark.parametrize("notation", [*NOTATIONS, "postgresql://app:{value}@db/shop?ssl=on"])
def test_a_redacted_text_holds_no_secret_when_it_is_loaded(notation):
    once = redact(notation.format(name="password", value=VALUE))
    assert VALUE not in once
    assert redact(once) == once


def test_a_new_secret_is_found_right_after_a_placeholder():
    assert redact(f"u=<secret:1>&token={VALUE}") == "u=<secret:1>&token=<secret:2>"


def test_a_placeholder_keeps_its_number_although_its_text_holds_no_secret():
    redactor = Redactor(Redaction())
    redactor.redact(["<secret:1>"])

    assert redactor.redact({"password": "open sesame"}) == {"password": "<secret:2>"}


def test_a_run_that_has_grown_is_redacted_as_if_for_the_first_time():
    earlier = ["<secret:1>", "I said open sesame", "DB_PASSWORD=hunter2hunter2"]
    grown = [*earlier, {"password": "open sesame"}]
    redactor = Redactor(Redaction())
    redactor.redact(earlier)

    hidden = redactor.restarted().redact(grown)

    assert hidden == redact(grown)
    assert hidden[1:3] == ["I said <secret:3>", "DB_PASSWORD=<secret:2>"]


PATTERNS = sorted({pattern for _, _, patterns in scanning._CLUES for pattern in patterns})


@pytest.mark.parametrize("pattern", PATTERNS, ids=range(len(PATTERNS)))
@settings(max_examples=10)
@given(data=st.data())
def test_the_clues_skip_no_text_that_a_pattern_matches(pattern, data):
    # Without its conditions a pattern matches more, and is quicker to draw from.
    wider = re.sub(r"\(\?(=|!|<!)[^)]*\)|\\b|(?<=[+*}])\+", "", pattern)
    text = data.draw(st.from_regex(re.compile(wider, re.ASCII), fullmatch=True))

    assert pattern in scanning._patterns_for(text)


@pytest.mark.parametrize(
    "start",
    "sk- sk_live_ rk_test_ whsec_ ghp_ github_pat_ glpat- xoxb- hf_ gsk_ xai- AIza ya29.".split(),  # noqa: SIM905
)
def test_the_shortest_key_of_each_kind_is_found(start):
    assert redact(start + "1" * 16) == "<secret:1>"
