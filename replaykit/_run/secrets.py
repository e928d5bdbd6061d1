"""The one test of names: what a field, a label in a text or a variable says about its value.

A name is read as words, in any case style, and its last words decide: `github_token` is a token,
and `token_count` is a count. Some names are used for ordinary data too, as in
`authorization = "approved"`, and their value is a secret only if it also looks like one. That is
so for every name of a number: `pin` may be a flag, and `card` may be "Visa 4242".
"""

import csv
import enum
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

_LONGEST_NAME = 100
_LONG = 16
_LONG_IF_MIXED = 12

_SECRET = re.compile(
    r"(password|passwd|passphrase|secret|api_?key|(access|auth|refresh|session)_?token)$"
    r"|(^|_)(credentials?|(access|private|recovery|secret|signing|encryption)_?key"
    r"|(recovery|seed)_phrase|(secret|security)_answer"
    r"|(api|authorization|bearer|bot|id|oauth)_token"
    r"|(admin|auth|database|db|ftp|mail|mysql|proxy|redis|root|smtp|user)_(pass|pwd))$"
)
# The value of an HTTP header has spaces in it.
_HEADER = re.compile(r"(^|_)(cookie|authorization)$|^(token|jwt)$")
_LIKELY = re.compile(
    r"token$|(^|_)(jwt|auth|pat|pass|sig|passwords|secrets|password_hash|(amz|goog)_signature"
    r"|(api|access|secret)_(keys|tokens)"
    r"|(account|admin|app|application|auth|client|consumer|deploy|functions|hmac|jwt|licen[cs]e"
    r"|master|role|service|shared|ssh|subscription|webhook"
    r"|anthropic|openai|stripe|sendgrid|mailgun)_?key)$"
)
# As in `STRIPE_KEY`. In lower case, such a key is more often that of a record.
_VARIABLE_KEY = re.compile(r"[A-Z][A-Z0-9_]*_KEY")
_ORDINARY = re.compile(
    r"(^|_)(cache|dedup|foreign|hash|idempotency|issue|object|partition|primary|project|public"
    r"|publishable|range|routing|row|s3|sort)_key$"
    r"|(^|_)(bos|eos|pad|stop|unk|client_request|idempotency|lock)_token$"
    r"|(^|_)(page|next|delta|resume|scroll|skip|sync)_?token$"
)
_PAGE = re.compile(r"(^|_)((page|next|continuation|pagination)_token|cursor)$")
# Words that say only in what form the secret is, as in `SecretString` or `password2`.
_FORM = re.compile(
    r"(_(b64|base|base64|binary|confirm|confirmation|data|dev|header|hex|live|new|old|pem|plain|prod|raw"
    r"|staging|str|string|test|value)|_?\d\d?){1,3}$"
)
_PART = re.compile(r"(^|_)(key|token|value|data|pass|pwd|pin|code)$")
# As in `auth = "client_credentials"`.
_CONSTANT = re.compile(r"[a-z]+(_[a-z]+)+|[A-Z]+(_[A-Z]+)+")
_STEMS = ("pass", "pwd", "sec", "key", "token", "cred", "auth", "cookie", "jwt", "sig", "phrase")
# The words with which a selector or a label describes a form's field, after the field's own name.
_WIDGET = re.compile(r"(_(input|field|box|text|textbox|entry))+$")


class Secrecy(enum.Enum):
    ORDINARY = enum.auto()
    SECRET = enum.auto()
    LIKELY = enum.auto()
    """A secret if it is one long word."""
    HEADER = enum.auto()
    """A secret if it is long."""
    UNLESS_PATH = enum.auto()
    """`pwd` is a password or a working directory."""
    LISTED = enum.auto()
    """The project calls it secret, with all that is inside it."""
    KEPT = enum.auto()
    """The project says that it is no secret."""
    PAGE = enum.auto()
    """A page token, which looks like a secret and is none."""
    RECORD = enum.auto()
    """The number of an order or a parcel, which may look like a card's."""
    PIN = enum.auto()
    CODE = enum.auto()
    """A one-time, recovery or security code."""
    CARD = enum.auto()
    IDENTITY = enum.auto()
    """A national identity number."""


# For each kind of number: its names, and what its value must look like.
NUMBER_NAMES = {
    Secrecy.PIN: "pin_code pin mpin puk your_code",
    Secrecy.CODE: """2fa_code 2_fa_code access_code auth_code authentication_code authenticator_code
        backup_code csc cvc cvn cvv_code cvv door_code login_code mfa_code one_time_code otp_code
        otp passcode recovery_code reset_code security_code sign_in_code sms_code totp_code totp
        two_factor_code unlock_code verification_code verify_code""",
    Secrecy.CARD: "card cc creditcard",
    Secrecy.IDENTITY: """aadhaar aadhar bsn codice_fiscale cpf curp dni driver_license
        drivers_license driver_s_license driving_licence identity_number itin national_id
        national_identity national_insurance nhs_number ni_number nie nif nino nric pan passport
        personal_id personnummer pesel sin social_insurance social_security ssn tax_id tin""",
}
NUMBER_SUFFIX = r"(?:s|_(?:numbers?|num|no|nr))?"
NUMBER_VALUES = {
    Secrecy.PIN: re.compile(r"[0-9]{4,12}"),
    Secrecy.CODE: re.compile(
        r"[0-9]{3,4}(?: [0-9]{3,4}){1,3}|[A-Za-z]{4}(?:-[A-Za-z]{4})+\b|[a-z]{5}(?:-[a-z]{5})+\b"
        # Any word with a digit, other than "6-digit" and "2FA".
        r"|(?![0-9]{1,2}-?[A-Za-z]++(?![\w-]))(?=[A-Za-z-]{0,20}[0-9])(?=[A-Za-z0-9-]{3})"
        r"[A-Za-z0-9]++(?:-[A-Za-z0-9]++)*+"
    ),
    Secrecy.CARD: re.compile(r"[0-9]{4}(?:[ .-]?[0-9]){8,15}"),
    Secrecy.IDENTITY: re.compile(
        r"(?![0-9]+\.[0-9]+(?![0-9.-])|[0-9]{4}-[0-9]{2}-[0-9]{2}\b)"  # A fraction or a date.
        r"(?=(?:[A-Z ./-]{0,6}[0-9]){4})(?=[A-Z0-9 ./-]{7})"
        r"(?:[A-Z]{2} )?[A-Z0-9]++(?:[./-][A-Z0-9]++| [0-9]{2,6}\b){0,6}(?: [A-D]\b)?"
    ),
}
_NUMBERS = {
    secrecy: re.compile(rf"(^|_)({'|'.join(names.split())}){NUMBER_SUFFIX}$")
    for secrecy, names in NUMBER_NAMES.items()
}
RECORD_NAME = (
    r"(?:invoice|order|parcel|ref|reference|shipment|ticket|tracking|transaction)"
    r"(?:_(?:code|id|no|number))?"
)
_RECORD = re.compile(rf"(^|_)({RECORD_NAME}s?|iban|sku)$|^id$")
NO_SECRETS = (Secrecy.ORDINARY, Secrecy.KEPT, Secrecy.PAGE, Secrecy.RECORD)


class Names:
    """The test of names, with a project's own additions and exceptions."""

    def __init__(self, listed: Iterable[str], kept: Iterable[str]) -> None:
        self._own = dict.fromkeys(map(words, kept), Secrecy.KEPT)
        self._own |= dict.fromkeys(map(words, listed), Secrecy.LISTED)
        self._stems = (*_STEMS, "_pat", *(name.rpartition("_")[2] for name in self._own))

    def secrecy(self, name: str) -> Secrecy:
        name = name[-_LONGEST_NAME:]  # Base64 before its `=` reads as a label, and is remembered.
        return self._own.get(words(name)) or usual_secrecy(name)

    def of_form_field(self, description: str) -> str | None:
        """Return the secret's name in a field's selector or label, such as `input#password`."""
        for part in re.findall(r"[\w .-]+", description[-_LONGEST_NAME:]):
            name = _WIDGET.sub("", words(part.strip()))
            if self.secrecy(name) not in NO_SECRETS:
                return name
        return None

    def may_occur_in(self, text: str) -> bool:
        """A clue that is far quicker than reading the text's labels."""
        lowered = text.lower()
        return any(stem in lowered for stem in self._stems)


@functools.lru_cache(maxsize=4096)
def usual_secrecy(name: str) -> Secrecy:
    core = _FORM.sub("", words(name))
    if _SECRET.search(core):
        return Secrecy.SECRET
    if core.rpartition("_")[2] == "pwd":
        return Secrecy.UNLESS_PATH
    if _PAGE.search(words(name)):
        return Secrecy.PAGE
    if _ORDINARY.search(core):
        return Secrecy.ORDINARY
    if _HEADER.search(core):
        return Secrecy.HEADER
    if _LIKELY.search(core) or _VARIABLE_KEY.fullmatch(name):
        return Secrecy.LIKELY
    for secrecy, names in _NUMBERS.items():
        if names.search(core):
            return secrecy
    return Secrecy.RECORD if _RECORD.search(core) else Secrecy.ORDINARY


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Whether a value is a secret, given what its name says."""
    if secrecy in (Secrecy.SECRET, Secrecy.LISTED):
        return bool(value)
    if secrecy in NUMBER_VALUES:
        return NUMBER_VALUES[secrecy].fullmatch(value) is not None
    if secrecy is Secrecy.UNLESS_PATH:
        return re.fullmatch(r"[^\s/\\]{6,}", value) is not None
    if secrecy not in (Secrecy.LIKELY, Secrecy.HEADER) or len(value) < _LONG_IF_MIXED:
        return False
    if len(value) >= _LONG and secrecy is Secrecy.HEADER:
        return True
    if re.search(r"\s|://", value) or _CONSTANT.fullmatch(value):
        return False
    is_mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= _LONG or bool(is_mixed)


@functools.lru_cache(maxsize=1024)
def is_secret_variable(name: str) -> bool:
    """In the environment, any key or token is taken for a secret."""
    is_key = name.upper().rpartition("_")[2] in ("KEY", "TOKEN")
    return is_key or usual_secrecy(name) in (Secrecy.SECRET, Secrecy.LIKELY, Secrecy.UNLESS_PATH)


def is_secret_part(name: str) -> bool:
    """Whether it is the secret itself inside a table with a secret's name: `credentials.key`."""
    return _PART.search(words(name)) is not None


@functools.lru_cache(maxsize=4096)
def words(name: str) -> str:
    """`taxId`, `Tax-Id` and `TAX_ID` all as `tax_id`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


# Recognise a secret by its own look: a well-known API key, a private key, a password in a URL.
#
# Patterns are slow, so each is tried only on a text that has a clue to it. No pattern reads far
# ahead and then gives up, which would take time that grows with the square of a long text.

# Where a pattern has a group, that group alone is the secret.
_KEYS = (
    r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-"
    r"|xox[abeprs]-|hf_|gsk_|xai-|AIza|ya29\.)(?=[\w-]{0,200}?[A-Z0-9])[\w-]{16,}",
    r"(?<![\w-])(?:npm_|shp(?:at|ca|ss)_|do[opr]_v1_|r8_|pplx-|lin_api_|ntn_|sq0(?:atp|csp)-|glsa_"
    r"|tvly-(?:dev-|prod-)?|lsv2_(?:pt|sk)_|sbp_|pypi-AgE|GOCSPX-|xapp-\d-\w{9,12}-\d{9,14}-)"
    r"[A-Za-z0-9]{20}[\w-]*",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
)
_DOTTED_KEYS = (
    r"\beyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]+",
    r"(?<![\w-])SG\.[\w-]{16,}+\.[\w-]{16,}",
    r"(?<![\w-])hv[sb]\.[\w-]{24,}",
)
_ANNOUNCED = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----[\s\S]*?"
    r"(?:-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|\Z)",
    r"\bBearer ((?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*)",
)
_BEFORE_A_HOST = (
    # The password itself may hold an @.
    r"""://[^\s/:@]*+:([^\s/@]++(?:@[^\s/@"',;?<>]++)*)@""",
    r"://((?=[\w-]*\d)[\w-]{20,}+)@",
    r"""(?<![^\s"'=])[\w.-]++:([^\s/@"']{1,200}+)@tcp\(""",
)
_WEBHOOKS = (
    r"hooks\.slack\.com/services/\w+/\w+/(\w{16,})",
    r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{16,})",
)
_TELEGRAM = (r"(?<!\d)\d{8,10}:AA[\w-]{33}",)
_LOGINS = (
    r"""\bcurl [^\n]{0,200}?(?:-u|--user) ["']?[\w.@-]++:([^\s"'$][^\s"']{3,})""",
    r"\bmachine \S{1,200}+\s++login \S{1,200}+\s++password (\S+)",
)
_PASSWORD_OPTIONS = (
    r"""\b(?:(?:mysql|mariadb)[\w-]{0,12}+(?: [^\n|;&]{0,200}?)? -p(?!rint)"""
    r"""|(?:sshpass|docker login[^\n|;&]{0,200}?) -p ?)"""
    r"""(?:'([^'\n$][^'\n]*+)|\\?"([^"\\\n$]++)|([^\s"'\\$]++))""",
)
_SQL_PASSWORDS = (
    r"(?i:\b(?:identified(?: with \w{1,40}+)? by |(?:with|login|encrypted) password "
    r"|password ?= ?\w{1,40}+\())'((?:[^'\n]|''){1,200}+)'",
)
# A character that the text must have, a part of the match, and the patterns. To look for the
# character is twenty times as quick as to look for the part.
_CLUES = (
    ("-", r"-[\w-]{16}", _KEYS),
    ("_", r"_[\w-]{16}", _KEYS),
    ("A", r"A(?:Iza|KIA|SIA)", _KEYS),
    (".", r"\.[\w-]{11}", _KEYS + _DOTTED_KEYS),
    ("B", r"B(?:EGIN|earer) ", _ANNOUNCED),
    ("@", r"@", _BEFORE_A_HOST),
    ("/", r"/(?:services|webhooks)/", _WEBHOOKS),
    (":", r":AA", _TELEGRAM),
    ("-", r"-u(?:ser)? ", _LOGINS),
    ("g", r"gin \S", _LOGINS),
    ("-", r" -p", _PASSWORD_OPTIONS),
    ("'", r"'(?<=[ (]')(?i:(?<=by ')|(?<=rd ')|(?<=\('))", _SQL_PASSWORDS),
)


class Finding(NamedTuple):
    """Where a secret stands in a text."""

    start: int
    end: int
    label: str = ""
    """The name that gave it away, if one did."""
    number: Secrecy | None = None
    """Its kind, if it is a number that digits should stand in for."""


def by_shape(text: str) -> Iterator[Finding]:
    return matches(map(_compiled, _patterns_for(text)), text)


def matches(patterns: Iterable[re.Pattern[str]], text: str) -> Iterator[Finding]:
    for pattern in patterns:
        for match in pattern.finditer(text):
            yield Finding(*match.span(match.lastindex or 0))


def _patterns_for(text: str) -> dict[str, None]:
    patterns: dict[str, None] = {}
    for character, clue, its_patterns in _CLUES:
        if character in text and _compiled(clue).search(text):
            patterns |= dict.fromkeys(its_patterns)
    return patterns


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


# Recognise a secret in a text by the label that stands before it.
#
# Tools return settings as text in many notations: `NAME=value`, `name: value`, `"name": "value"`,
# `<name>value</name>`, `--name value`. One scan reads them all, and puts each label to the same
# test
# as a field's name. A value without quotes could also be prose or code, as in "Reset your password:
# follow the link" or `token = next(tokens)`, so it must look like a setting too.

_NAME = r"[\w.-]++"
_QUOTE = r"""\\{0,8}+["']"""
_LABEL = re.compile(
    # Kubernetes, XML settings and lists of headers give the name and the value an entry each.
    rf"\b(?i:name|key)(?:{_QUOTE})?[ ]?[:=][ ]?(?:{_QUOTE})?(?P<entry>{_NAME})(?:{_QUOTE})?,?"
    rf"\s++(?:{_QUOTE})?(?i:value)(?:{_QUOTE})?[ ]?[:=][ ]?"
    rf"|<(?P<tag>{_NAME})>"
    rf"|(?<![\w.-])(?:--|ENV[ ])(?P<flag>{_NAME})[ ](?![-=:])"
    rf"|(?<![\w.-])(?P<name>(?:(?i:api|access|secret|private|page)[ ])?{_NAME})"
    rf"(?:(?P<closed>{_QUOTE}\]?)|`|\*\*)?"
    r"(?P<sign>[ \t]*+(?:=>|:=|=|:(?:\*\*[ ])?)[ \t]*+|[ ]is:?[ ])(?P<tick>`(?=\w))?",
    re.ASCII,
)
_OPENING_QUOTE = re.compile(r"""\s*+(?:b(?=["']))?(\\{0,8}+)(["'])""")
# SQL doubles a quote inside a text.
_QUOTED = {quote: re.compile(rf"(?:[^\n\\{quote}]|\\[^n]|'')*+") for quote in "\"'"}
_QUOTED_IN_QUOTES = re.compile(r"""[^\n"'\\]*+""")
_SCHEME = re.compile(r"(?i:Basic|Bearer|Token|Bot|ApiKey|Key) +")
_WORD = re.compile(r"""[^\s"'\\&,;]*+""")
_YAML_BLOCK = re.compile(r"[|>][+-]?\r?\n(?P<indent>[ ]++)(?P<lines>.++(?:\n(?P=indent).++)*+)")
_IN_TICKS = re.compile(r"[^\s`]*+")
_COOKIES = re.compile(r"""[\w.-]++=[^\n\r"'\\]*+""")
_ELEMENT = re.compile(r"[^<>\n]*+(?=</)")
# A line of settings has one value, which may hold any sign, unless more settings follow.
_REST_OF_LINE = re.compile(r"""(?:[^\s"'\\&,;]|[&,;](?![\w-]+=|\s|$))*+(?=[ \t]*+(?:[\r\n#]|$))""")
_LINE_START = re.compile(r"(?:^|\n)[ \t]*(?:export |set |ENV |- )?\Z")
_URL = re.compile(r"https?://")
# A variable of the shell or of a template, a blank to fill in, a mask, a path, or a mere word.
_BLANK = re.compile(
    r"\$[{(]|\$\w++$|%\w++%|\{\{|<[\w-]++(?:>|$)|\*{3}|[~.]{0,2}/[a-z.]++/"
    r"|(?i:none|null|nil|true|false|yes|no|undefined|required|optional|str|string|text|bytes"
    r"|secretstr|hidden|redacted|unknown|missing|invalid|incorrect|expired|changed|updated|reset"
    r"|x+)\W*+$"
)
# An expression, a call or an attribute.
_CODE = re.compile(
    r"[$%{<(\[*=]|[A-Za-z_][\w.]*+[(\[]|(?:[A-Za-z_]++\.)++[A-Za-z_]++\W*+$|![A-Za-z]++$"
)
# In a sentence, only a word with both letters and digits stands out, and "8-digit" does not.
_MIXED = re.compile(r"(?!\d+-[a-z]+$)(?=\D*+\d)(?=[^A-Za-z]*+[A-Za-z]).{7}")
# Stored scenarios expect a placeholder after these labels even where what follows is code.
_EVEN_IN_CODE = re.compile(
    r"(password|passwd|secret|api[_-]?key|(access|auth|refresh|session)[_-]?token)$", re.IGNORECASE
)
_SIGNS = (":", "=", "--", "</", " is ", "ENV ")
_SHORTEST = 6
_SHORTEST_QUOTED = 3
_SHORTEST_AFTER_SCHEME = 8
_LONGEST_INDENT = 40
_JSON_NUMBER = re.compile(r"[0-9]{4,}+(?![\w.])")


def by_label(text: str, names: Names) -> Iterator[Finding]:
    """Also the placeholders that stand where a secret would."""
    if not any(sign in text for sign in _SIGNS) or not names.may_occur_in(text):
        return
    position = 0
    while label := _LABEL.search(text, position):
        position = label.end()
        name = label["name"] or label["entry"] or label["tag"] or label["flag"]
        secrecy = names.secrecy(name)
        if name == "key" and text.endswith(("?", "&"), 0, label.start()):
            secrecy = names.secrecy("app_key")  # That is what it means in a URL.
        if secrecy in NO_SECRETS or secrecy in NUMBER_VALUES:
            continue
        if label["closed"] and (number := _JSON_NUMBER.match(text, position)):
            if is_secret(number[0], secrecy):  # A placeholder there would break the JSON.
                yield Finding(*number.span(), name, Secrecy.CODE)
            continue
        start, position, holds_secret = _value_after(label, name, secrecy)
        if holds_secret or text.startswith("<secret:", start):
            yield Finding(start, position, name)


def _value_after(label: re.Match[str], name: str, secrecy: Secrecy) -> tuple[int, int, bool]:
    """Where the value starts and ends, and whether it is a secret."""
    text, start = label.string, label.end()
    if label["tag"]:
        value = _read(_ELEMENT, text, start)
        return start, start + len(value), is_secret(value, secrecy) and not _is_code(value)

    if block := _YAML_BLOCK.match(text, start):
        return *block.span("lines"), is_secret(block["lines"], secrecy)

    if label["tick"]:
        value = _read(_IN_TICKS, text, start)
        is_bare_secret = _is_bare_secret(label, name, secrecy, value, is_whole_line=False)
        return start, start + len(value), is_bare_secret

    quote = _OPENING_QUOTE.match(text, start)
    if quote:
        start = quote.end()
    if secrecy in (Secrecy.HEADER, Secrecy.LIKELY) and (scheme := _SCHEME.match(text, start)):
        value = _read(_WORD, text, scheme.end())
        is_credential = len(value) >= _SHORTEST_AFTER_SCHEME and not _is_code(value)
        if secrecy is Secrecy.LIKELY:
            is_credential = is_secret(value, secrecy) and not _is_code(value)
        return scheme.end(), scheme.end() + len(value), is_credential
    if quote:
        value = _read(_QUOTED_IN_QUOTES if quote[1] else _QUOTED[quote[2]], text, start)
        is_long_enough = len(value.strip()) >= _SHORTEST_QUOTED
        return start, start + len(value), is_long_enough and is_secret(value, secrecy)
    if label["closed"] or (label["sign"] != "=" and _URL.match(text, start)):
        return start, start, False  # A constant in JSON, or a link.
    if words(name).endswith("cookie") and (value := _read(_COOKIES, text, start)):
        return start, start + len(value), is_secret(value, secrecy)

    if (label["sign"] or "").startswith(" is"):
        value = _read(_WORD, text, start).rstrip(".!?)")
        return start, start + len(value), looks_like_password(value) and is_secret(value, secrecy)

    line = _read(_REST_OF_LINE, text, start) if _starts_line(label) else ""
    value = line or _read(_WORD, text, start)
    return start, start + len(value), _is_bare_secret(label, name, secrecy, value, bool(line))


def _is_bare_secret(
    label: re.Match[str], name: str, secrecy: Secrecy, value: str, is_whole_line: bool
) -> bool:
    """Whether a value that has no quotes is a secret, and neither prose nor code."""
    if len(value) < _SHORTEST or not is_secret(value, secrecy):
        return False
    is_assigned = label["sign"] == "="
    has_digit = any(map(str.isdigit, value))
    if _EVEN_IN_CODE.search(name) and (is_assigned or (label["sign"] == ": " and has_digit)):
        return True
    is_dotenv = is_assigned and is_whole_line and name.isupper()
    if _BLANK.match(value) or (_CODE.match(value) and not is_dotenv):
        return False
    if has_digit:
        return True
    # As in `token=access_token`, which passes a variable on.
    if usual_secrecy(value.strip(").")) not in (Secrecy.ORDINARY, Secrecy.RECORD, *NUMBER_VALUES):
        return False
    return is_assigned or is_whole_line


def is_blank(value: str) -> bool:
    """Return whether a value only marks where a secret would be, as `NULL` and `***` do."""
    return _BLANK.match(value) is not None


def looks_like_password(value: str) -> bool:
    """Return whether a value stands out among words: it has letters and digits, and is no code."""
    return _MIXED.match(value) is not None and not _is_code(value)


def _is_code(value: str) -> bool:
    return bool(_BLANK.match(value) or _CODE.match(value))


def _starts_line(label: re.Match[str]) -> bool:
    earliest = max(label.start() - _LONGEST_INDENT, 0)
    return _LINE_START.search(label.string, earliest, label.start()) is not None


def _read(pattern: re.Pattern[str], text: str, start: int) -> str:
    match = pattern.match(text, start)
    return match[0] if match else ""


# Recognise a secret by the name of its column: in CSV, in a Markdown table, or in SQL.
#
# A column's name is put to the same test as a field's. In a text, a header is a line of short names
# with a delimiter between them, and its rows are the lines after it that have as many cells.

_DELIMITERS = "|\t,;"
_LINE = re.compile(r"[^\n]*+\n|[^\n]++")
# A line that has a delimiter and no word that starts with a digit, other than `2fa`.
_WORDS_LINE = re.compile(
    r"""\n(?=[^\n|\t,;]*+[|\t,;])((?:[ \t"'|,;.#()/*`\ufeff-]++|[^\W\d]\w*+|2fa\w*+)++)(?=\r?\n)"""
)
_PAIR_LINE = re.compile(r"\n\|? ?\**([\w -]{3,40}?)\** *+[|\t,] *+`?([^\s|,`]++)`? *+\|?(?=\r?\n)")
_RULE = re.compile(r"[\s|:+=-]*-[\s|:+=-]*")
_COLUMN_NAME = re.compile(r"(?:[^\W\d]|2fa|#)[\w .#()/-]{0,40}|")
_PADDING = " \r\n*`'\"\ufeff"

_INSERT = re.compile(r"(?i)\binto\s++[^\s(]{1,200}+\s*+\(([^()]{1,4000}+)\)\s*+values\s*+(?=\()")
_SQL_TOKEN = re.compile(r"""'((?:[^'\\]|''|\\.)*+)'|"([^"]*+)"|(\d++)|[(),]|[^\s(),'"]++""")
_PARAMETER = re.compile(r"(?:(\w++)\W?\s*+=\s*+)?(?:\?|%s|\$\d++)|\w++")
_SELECT = re.compile(r"(?is)\s*+select\s++(?:distinct\s++)?(.{1,2000}?)\sfrom\s")


def by_column(text: str, names: Names) -> Iterator[Finding]:
    """Yield the secrets in the cells of a text's tables and INSERT statements."""
    if "\n" in text and any(delimiter in text for delimiter in _DELIMITERS):
        yield from _in_tables(text, names)
    if "(" in text and "values" in text.lower():
        position = 0
        while insert := _INSERT.search(text, position):
            position, columns = insert.end(), _column_list(insert[1])
            for index, start, position in _inserted_values(text, insert.end()):
                if index < len(columns):
                    yield from _in_cell(text, start, position, columns[index], names)


def is_header(cells: Sequence[Any]) -> bool:
    """Return whether a row is made of names, and is not itself a name beside its value."""
    if not all(isinstance(cell, str) and _COLUMN_NAME.fullmatch(cell) for cell in cells):
        return False
    return not (len(cells) == 2 and (looks_like_password(cells[1]) or "-" in cells[0]))


def _in_tables(text: str, names: Names) -> Iterator[Finding]:
    # With a newline on each side, every line is found alike, and is one character further on.
    padded, done = f"\n{text}\n", 0
    for line in _WORDS_LINE.finditer(padded):
        if line.start() < done:
            continue
        delimiter = next(each for each in _DELIMITERS if each in line[1])
        header = [cell.strip(_PADDING) for cell in line[1].split(delimiter)]
        secret = [n for n, name in enumerate(header) if names.secrecy(name) not in NO_SECRETS]
        if not secret or not is_header(header):
            continue
        above = padded[padded.rfind("\n", 0, line.start()) + 1 : line.start()].rstrip()
        is_row = above.count(delimiter) == len(header) - 1 and not above.endswith((":", "."))
        if is_row:  # As in a table that lists the names of columns.
            continue
        # Prose and code have commas too, with a space after each.
        is_loose = delimiter in ",;" and f"{delimiter} " in line[1]
        for spans in _rows(text, line.end() + line[0].endswith("\r"), delimiter, len(header)):
            done = spans[-1][1]
            for index in secret:
                start, end = spans[index]
                is_word = re.fullmatch(r"\S*\d\S*", text[start:end]) is not None
                if is_word or not is_loose:
                    yield from _in_cell(text, start, end, header[index], names)
    for pair in _PAIR_LINE.finditer(padded):
        is_named = names.secrecy(pair[1]) not in NO_SECRETS
        if is_named and (looks_like_password(pair[2]) or pair[2].isdigit()):
            yield from _in_cell(text, pair.start(2) - 1, pair.end(2) - 1, pair[1], names)


def _rows(text: str, start: int, delimiter: str, width: int) -> Iterator[list[tuple[int, int]]]:
    """Yield where the cells of each row are, up to the first line that is no row of this table."""
    end = start = start + text.startswith("\n", start)

    def lines() -> Iterator[str]:
        nonlocal start, end
        for line in _LINE.finditer(text, end):
            end = line.end()
            if _RULE.fullmatch(line[0]):
                start = end
            else:
                yield line[0]

    with suppress(csv.Error):
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            if len(cells) != width:
                return
            spans = []
            for cell in cells:
                written = cell.strip(" `" if delimiter == "|" else " ")
                if text.find(written, start, end) < 0:
                    written = written.replace('"', '""')
                start = max(text.find(written, start, end), start)
                spans.append((start, start + len(written)))
                start += len(written)
            start = end
            yield spans


def _in_cell(text: str, start: int, end: int, column: str, names: Names) -> Iterator[Finding]:
    value, secrecy = text[start:end], names.secrecy(column)
    is_mark = is_blank(value) or value.lower() in ("-", "n/a", column.lower())
    if value.startswith("<secret:") or (is_secret(value, secrecy) and not is_mark):
        yield Finding(start, end, column, secrecy if secrecy in NUMBER_VALUES else None)


def _inserted_values(text: str, start: int) -> Iterator[tuple[int, int, int]]:
    """Yield the column, start and end of the first literal in each value after VALUES."""
    depth, index, last_index = 0, 0, None
    for token in _SQL_TOKEN.finditer(text, start):
        if token[0] in ("(", ")"):
            depth += 1 if token[0] == "(" else -1
        elif token[0] == "," and depth <= 1:
            index, last_index = (index + 1 if depth else 0), None
        elif depth <= 0 or token[0].lower() == "into":
            return
        elif token.lastindex and index != last_index:
            last_index = index
            yield index, *token.span(token.lastindex)


def parameter_columns(sql: str) -> list[str]:
    """Return the column that each positional parameter of a statement is for, or an empty name."""
    if not re.search(r"[?%$]", sql):
        return []
    if insert := _INSERT.search(sql):
        values = _split(sql[insert.end() + 1 :])
        pairs = zip(_column_list(insert[1]), values, strict=False)
        return [column for column, value in pairs if re.search(r"\?|%s|\$\d", value)]
    return [each[1] or "" for each in _PARAMETER.finditer(sql) if not each[0].isidentifier()]


def selected_columns(sql: str) -> list[str]:
    """Return the names of the columns that a SELECT statement lists."""
    select = _SELECT.match(sql)
    return _column_list(select[1]) if select else []


def _column_list(listed: str) -> list[str]:
    return [re.split(r"[\s.]", each.strip())[-1].strip('`"[]\\') for each in _split(listed)]


def _split(listed: str) -> list[str]:
    """Split at the commas that are outside quotes and brackets."""
    return re.findall(r"(?:'[^']*+'|\([^()]*+\)|[^,])++", listed)
