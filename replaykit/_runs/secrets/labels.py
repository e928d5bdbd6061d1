r"""Recognise a secret in a text by the label that stands before it.

Tools return settings as text in many notations: `NAME=value`, `name: value`, `"name": "value"`,
`<name>value</name>`, `--name value`. One scan reads them all, and puts each label to the same test
as a field's name. A value without quotes could also be prose or code, as in "Reset your password:
follow the link" or `token = next(tokens)`, so it must look like a setting too.
"""

import re
from collections.abc import Iterator

from replaykit._runs.secrets.names import (
    NO_SECRETS,
    NUMBER_VALUES,
    Names,
    Secrecy,
    is_secret,
    usual_secrecy,
    words,
)
from replaykit._runs.secrets.shapes import Finding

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
