"""What counts as a secret: what the name of a field, a label or a variable says about its value.

A name is read as words, in any case style, and its last words decide: `github_token` is a token,
and `token_count` is a count. Some names are used for ordinary data too, as in
`authorization = "approved"`, and their value is a secret only if it also looks like one. That is
so for every name of a number: `pin` may be a flag, and `card` may be "Visa 4242".
"""

import enum
import functools
import re
from collections.abc import Iterable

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
_NUMBER = re.compile(r"[0-9]++(?:[ .-][0-9]++)*+")
# As in `auth = "client_credentials"`.
_CONSTANT = re.compile(r"[a-z]+(_[a-z]+)+|[A-Z]+(_[A-Z]+)+")
# Each of the names above has one of these in it.
_STEMS = ("pass", "pwd", "sec", "key", "token", "cred", "auth", "cookie", "jwt", "sig", "phrase")
# The words with which a selector or a label describes a form's field, after the field's own name.
_WIDGET = re.compile(r"(_(input|field|box|text|textbox|entry))+$")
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


class Secrecy(enum.Enum):
    """What a name says about its value."""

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
        """Return what a name says about its value, in this project."""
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
        """Return whether a text may have a secret's name. This is far quicker than to read it."""
        lowered = text.lower()
        return any(stem in lowered for stem in self._stems)


@functools.lru_cache(maxsize=4096)
def usual_secrecy(name: str) -> Secrecy:
    """Return what a name says about its value, unless a project says otherwise."""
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
    """Return whether a value is a secret, given what its name says."""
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
    """Return whether an environment variable holds a secret, as any key or token there does."""
    is_key = name.upper().rpartition("_")[2] in ("KEY", "TOKEN")
    return is_key or usual_secrecy(name) in (Secrecy.SECRET, Secrecy.LIKELY, Secrecy.UNLESS_PATH)


def is_secret_part(name: str) -> bool:
    """Return whether a field of a secret's table is the secret itself, as `credentials.key` is."""
    return _PART.search(words(name)) is not None


@functools.lru_cache(maxsize=4096)
def words(name: str) -> str:
    """Return a name in snake case: `taxId`, `Tax-Id` and `TAX_ID` all give `tax_id`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


def is_blank(value: str) -> bool:
    """Return whether a value only marks where a secret would be, as `NULL` and `***` do."""
    return _BLANK.match(value) is not None


def looks_like_password(value: str) -> bool:
    """Return whether a value stands out among words: it has letters and digits, and is no code."""
    return _MIXED.match(value) is not None and not is_code(value)


def is_code(value: str) -> bool:
    """Return whether a value is an expression, a variable or a blank to fill in."""
    return bool(_BLANK.match(value) or _CODE.match(value))


def digits_of(text: str) -> str:
    return re.sub(r"\D", "", text)


def luhn_remainder(digits: str) -> int:
    """Return the Luhn checksum, which is 0 for the number of a card."""
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10


def is_number(text: str) -> bool:
    """Return whether a text is nothing but digits, perhaps in groups."""
    return _NUMBER.fullmatch(text) is not None
