"""Find the secrets inside a text.

There are four ways to recognise one, and each has its section below:

- by its shape: a well-known API key, a private key, a password in a URL;
- by the label before it, as in `DB_PASSWORD=...`;
- by the name of its column, in CSV, Markdown or SQL;
- as a secret number, by its look or by the words before it.

Labels and columns are put to the same test of names as the fields of a table. Every text of every
run is scanned, so each way first looks for a cheap clue that most texts lack. No pattern reads far
ahead and then gives up, which would take time that grows with the square of a long text.
"""

import csv
import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from replaykit._run.secrets import (
    NO_SECRETS,
    NUMBER_NAMES,
    NUMBER_SUFFIX,
    NUMBER_VALUES,
    RECORD_NAME,
    Names,
    Secrecy,
    digits_of,
    is_blank,
    is_code,
    is_secret,
    is_secret_variable,
    looks_like_password,
    luhn_remainder,
    usual_secrecy,
    words,
)

_SHORTEST_TEXT = 8
_SHORTEST_VARIABLE = 12
_JSON_STRUCTURE = re.compile(r'\\n|\[\s*+\[|\],\s*+\[|"(?:value|text|sql|query)"')


class Finding(NamedTuple):
    """Where a secret stands in a text."""

    start: int
    end: int
    label: str = ""
    """The name that gave it away, if one did."""
    number: Secrecy | None = None
    """Its kind, if it is a number that digits should stand in for."""


class Scanner:
    """Scans texts with one project's names and patterns, and remembers what it found in each."""

    def __init__(self, names: Names, patterns: Iterable[str], kept: Sequence[str]) -> None:
        self.names = names
        self.own_patterns = [re.compile(each) for each in patterns]
        self._variables = _secret_variables(kept)
        self._findings: dict[str, Sequence[Finding]] = {}

    def findings(self, text: str) -> Sequence[Finding]:
        """Return where a text holds secrets. They may overlap."""
        if len(text) < _SHORTEST_TEXT and not self.own_patterns:
            return ()
        if text not in self._findings:
            self._findings[text] = tuple(self._scan(text))
        return self._findings[text]

    def may_be_json_with_secret(self, text: str) -> bool:
        """Return whether a text may be JSON with a secret that no label stands right before."""
        if not text.startswith(("{", "[")) or not _JSON_STRUCTURE.search(text):
            return False
        return self.names.may_occur_in(text) or bool(_SPACE_AND_NAME.search(_as_words(text)))

    def _scan(self, text: str) -> list[Finding]:
        found: list[Finding] = []
        if len(text) >= _SHORTEST_TEXT:
            for secret in self._variables:
                found += (Finding(at, at + len(secret)) for at in starts_of(secret, text))
            found += _by_shape(text)
            found += _by_label(text, self.names)
            found += _by_number(text, self.names)
            found += by_column(text, self.names)
        for pattern in self.own_patterns:
            found += _matches(pattern, text)
        return found


def starts_of(part: str, text: str) -> Iterator[int]:
    """Yield each position at which *part* occurs."""
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _matches(pattern: re.Pattern[str], text: str) -> list[Finding]:
    """Return each match. Where a pattern has a group, that group alone is the secret."""
    return [Finding(*match.span(match.lastindex or 0)) for match in pattern.finditer(text)]


def _secret_variables(kept: Sequence[str]) -> list[str]:
    """Return the values of the environment's secret variables. A path only leads to a secret."""
    secrets = []
    for name in list(os.environ):
        if is_secret_variable(name) and name not in kept:
            value = os.environ.get(name, "")
            if len(value) >= _SHORTEST_VARIABLE and not os.path.isabs(value):
                secrets.append(value)
    return secrets


# By shape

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
)
_GO_DSN = (r"""(?<![^\s"'=])[\w.-]++:([^\s/@"']{1,200}+)@tcp\(""",)
_WEBHOOKS = (
    r"hooks\.slack\.com/services/\w+/\w+/(\w{16,})",
    r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{16,})",
)
_TELEGRAM = (r"(?<!\d)\d{8,10}:AA[\w-]{33}",)
_CURL_LOGIN = (r"""\bcurl [^\n]{0,200}?(?:-u|--user) ["']?[\w.@-]++:([^\s"'$][^\s"']{3,})""",)
_NETRC_LOGIN = (r"\bmachine \S{1,200}+\s++login \S{1,200}+\s++password (\S+)",)
_PASSWORD_OPTIONS = (
    r"""\b(?:(?:mysql|mariadb)[\w-]{0,12}+(?: [^\n|;&]{0,200}?)? -p(?!rint)"""
    r"""|(?:sshpass|docker login[^\n|;&]{0,200}?) -p ?)"""
    r"""(?:'([^'\n$][^'\n]*+)|\\?"([^"\\\n$]++)|([^\s"'\\$]++))""",
)
_SQL_PASSWORDS = (
    r"(?i:\b(?:identified(?: with \w{1,40}+)? by |(?:with|login|encrypted) password "
    r"|alter (?:user|role) \S{1,200}+ password "
    r"|password ?= ?\w{1,40}+\())'((?:[^'\n]|''){1,200}+)'",
)
# In a sentence, only a word with both letters and digits is taken for the password.
_TOLD_PASSWORDS = (
    r"\b(?:(?:with|and|using) (?:the )?password|(?i:change|(?:re)?set|update)d? \w++ password to"
    r"|[Pp]assword (?:for \S{1,80}+ is|(?:has been |was |is )?(?:(?:re)?set|changed) to)) "
    r"""["']?((?!\d++-[a-z])(?=\S{0,60}\d)(?=\S{0,60}[A-Za-z])\w[^\s"'\\(]{5,60}[\w#$%&*@])""",
)
# A browser's script, and the page that it has filled in.
_TYPED_PASSWORDS = (
    r"""(?:\.(?:fill|type)\([^\n,()]{0,60}[Pp]assword[^\n,()]{0,20}, ?"""
    r"""|[Pp]assword[^\n.;]{0,20}\)\.(?:fill|type|send_keys|sendKeys)\("""
    r"""|type=\\?["']password\\?["'][^<>]{0,200}? value=)\\?["']([^\n"'\\${*][^\n"'\\]*+)""",
)
# A character that the text must have, a part of the match, and the patterns. To look for the
# character is twenty times as quick as to look for the part.
_CLUES = (
    ("-", r"-[\w-]{16}", _KEYS),
    ("_", r"_[\w-]{16}", _KEYS),
    ("A", r"A(?:Iza|KIA|SIA)", _KEYS),
    (".", r"\.[\w-]{11}", _KEYS + _DOTTED_KEYS),
    ("B", r"B(?:EGIN|earer) ", _ANNOUNCED),
    ("@", r"://", _BEFORE_A_HOST),
    ("@", r"@tcp\(", _GO_DSN),
    ("/", r"/(?:services|webhooks)/", _WEBHOOKS),
    (":", r":AA", _TELEGRAM),
    ("-", r"-u(?:ser)? ", _CURL_LOGIN),
    ("g", r"login \S", _NETRC_LOGIN),
    ("-", r" -p", _PASSWORD_OPTIONS),
    ("'", r"'(?<=[ (]')(?i:(?<=by ')|(?<=rd ')|(?<=\('))", _SQL_PASSWORDS),
    ("w", r"assword", _TOLD_PASSWORDS + _TYPED_PASSWORDS),
)


def _by_shape(text: str) -> list[Finding]:
    found = []
    for pattern in _patterns_for(text):
        found += _matches(_compiled(pattern), text)
    return found


def _patterns_for(text: str) -> dict[str, None]:
    """Return the patterns that a text has a clue to."""
    patterns: dict[str, None] = {}
    for character, clue, its_patterns in _CLUES:
        if character in text and _compiled(clue).search(text):
            patterns |= dict.fromkeys(its_patterns)
    return patterns


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


# By label
#
# Tools return settings as text in many notations: `NAME=value`, `name: value`, `"name": "value"`,
# `<name>value</name>`, `--name value`. One pattern reads them all. A value without quotes could
# also be prose or code, as in "Reset your password: follow the link" or `token = next(tokens)`, so
# it must look like a setting too.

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
# These names are so sure that what is assigned to them is hidden even if it reads as code.
_EVEN_IN_CODE = re.compile(
    r"(password|passwd|secret|api[_-]?key|(access|auth|refresh|session)[_-]?token)$", re.IGNORECASE
)
_SHORTEST_BARE = 6
_SHORTEST_QUOTED = 3
_SHORTEST_AFTER_SCHEME = 8
_LONGEST_INDENT = 40
_JSON_NUMBER = re.compile(r"[0-9]{4,}+(?![\w.])")


def _by_label(text: str, names: Names) -> list[Finding]:
    """Return the values that follow a secret's name."""
    if not _has_label_sign(text) or not names.may_occur_in(text):
        return []
    found, position = [], 0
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
                found.append(Finding(*number.span(), name, Secrecy.CODE))
            continue
        start, value, holds_secret = _value_after(label, name, secrecy)
        position = start + len(value)
        if holds_secret:
            found.append(Finding(start, position, name))
    return found


def _has_label_sign(text: str) -> bool:
    """Return whether a text has anything that could join a name to its value."""
    if ":" in text or "=" in text or " is " in text:
        return True
    return any(sign in text for sign in ("--", "</", "ENV ") if sign[0] in text)


def _value_after(label: re.Match[str], name: str, secrecy: Secrecy) -> tuple[int, str, bool]:
    """Return where the value after a label starts, its text, and whether it is a secret."""
    text, start = label.string, label.end()
    if label["tag"]:  # <name>value</name>
        value = _read(_ELEMENT, text, start)
        return start, value, is_secret(value, secrecy) and not is_code(value)

    if block := _YAML_BLOCK.match(text, start):  # name: |
        return block.start("lines"), block["lines"], is_secret(block["lines"], secrecy)

    if label["tick"]:  # name: `value`
        value = _read(_IN_TICKS, text, start)
        return start, value, _is_bare_secret(label, name, secrecy, value, is_whole_line=False)

    quote = _OPENING_QUOTE.match(text, start)
    if quote:
        start = quote.end()
    if secrecy in (Secrecy.HEADER, Secrecy.LIKELY) and (scheme := _SCHEME.match(text, start)):
        value = _read(_WORD, text, scheme.end())  # name: Bearer value
        is_credential = len(value) >= _SHORTEST_AFTER_SCHEME
        if secrecy is Secrecy.LIKELY:
            is_credential = is_secret(value, secrecy)
        return scheme.end(), value, is_credential and not is_code(value)

    if quote:  # name = "value"
        value = _read(_QUOTED_IN_QUOTES if quote[1] else _QUOTED[quote[2]], text, start)
        return start, value, len(value.strip()) >= _SHORTEST_QUOTED and is_secret(value, secrecy)

    if label["closed"] or (label["sign"] != "=" and _URL.match(text, start)):
        return start, "", False  # A constant in JSON, or a link.

    if words(name).endswith("cookie") and (value := _read(_COOKIES, text, start)):
        return start, value, is_secret(value, secrecy)  # Cookie: a=b; c=d

    if (label["sign"] or "").startswith(" is"):  # My name is value.
        value = _read(_WORD, text, start).rstrip(".!?)")
        is_numeric = secrecy is Secrecy.SECRET and value.isdigit() and len(value) >= _SHORTEST_BARE
        stands_out = is_numeric or looks_like_password(value)
        return start, value, stands_out and is_secret(value, secrecy)

    line = _read(_REST_OF_LINE, text, start) if _starts_line(label) else ""  # name=value
    value = line or _read(_WORD, text, start)
    return start, value, _is_bare_secret(label, name, secrecy, value, bool(line))


def _is_bare_secret(
    label: re.Match[str], name: str, secrecy: Secrecy, value: str, is_whole_line: bool
) -> bool:
    """Return whether a value that has no quotes is a secret, and neither prose nor code."""
    if len(value) < _SHORTEST_BARE or not is_secret(value, secrecy):
        return False
    is_assigned = label["sign"] == "="
    has_digit = any(map(str.isdigit, value))
    if _EVEN_IN_CODE.search(name) and (is_assigned or (label["sign"] == ": " and has_digit)):
        return True
    is_dotenv = is_assigned and is_whole_line and name.isupper()
    if is_blank(value) or (is_code(value) and not is_dotenv):
        return False
    if has_digit:
        return True
    # As in `token=access_token`, which passes a variable on.
    if usual_secrecy(value.strip(").")) not in (Secrecy.ORDINARY, Secrecy.RECORD, *NUMBER_VALUES):
        return False
    return is_assigned or is_whole_line


def _starts_line(label: re.Match[str]) -> bool:
    earliest = max(label.start() - _LONGEST_INDENT, 0)
    return _LINE_START.search(label.string, earliest, label.start()) is not None


def _read(pattern: re.Pattern[str], text: str, start: int) -> str:
    """Return what a pattern matches at *start*, which may be nothing."""
    match = pattern.match(text, start)
    return match[0] if match else ""


# By column
#
# A header is a line of short names with a delimiter between them, and its rows are the lines after
# it that have as many cells.

_DELIMITERS = "|\t,;"
_LINE = re.compile(r"[^\n]*+\n|[^\n]++")
# A line that has a delimiter and no word that starts with a digit, other than `2fa`.
_WORDS_LINE = re.compile(
    r"\n(?=[^\n|\t,;]*+[|\t,;])"
    r"""((?:[ \t"'|,;.#()/*`$€£%&?\ufeff-]++|[^\W\d]\w*+|2fa\w*+)++)(?=\r?\n)"""
)
_PAIR_LINE = re.compile(r"\n\|? ?\**([\w -]{3,40}?)\** *+[|\t,] *+`?([^\s|,`]++)`? *+\|?(?=\r?\n)")
_RULE = re.compile(r"[\s|:+=-]*-[\s|:+=-]*")
_COLUMN_NAME = re.compile(r"(?:[^\W\d]|2fa|#)[\w .#()/$€£%&?-]{0,40}|")
_PADDING = " \r\n*`'\"\ufeff"

_INSERT = re.compile(r"(?i)\binto\s++[^\s(]{1,200}+\s*+\(([^()]{1,4000}+)\)\s*+values\s*+(?=\()")
_SQL_TOKEN = re.compile(r"""'((?:[^'\\]|''|\\.)*+)'|"([^"]*+)"|(\d++)|[(),]|[^\s(),'"]++""")
_PARAMETER = re.compile(r"(?:(\w++)\W?\s*+=\s*+)?(?:\?|%s|\$\d++)|\w++")
_SELECT = re.compile(r"(?is)\s*+select\s++(?:distinct\s++)?(.{1,2000}?)\sfrom\s")


def by_column(text: str, names: Names) -> list[Finding]:
    """Return the secrets in the cells of a text's tables and INSERT statements."""
    found: list[Finding] = []
    if "\n" in text and any(delimiter in text for delimiter in _DELIMITERS):
        found += _in_tables(text, names)
        found += _in_name_and_value_rows(text, names)
    if "(" in text and "values" in text.lower():
        found += _in_inserts(text, names)
    return found


def is_header(cells: Sequence[Any]) -> bool:
    """Return whether a row is made of names, and is not itself a name beside its value."""
    if not all(isinstance(cell, str) and _COLUMN_NAME.fullmatch(cell) for cell in cells):
        return False
    return not (len(cells) == 2 and (looks_like_password(cells[1]) or "-" in cells[0]))


def _in_tables(text: str, names: Names) -> Iterator[Finding]:
    """Yield the secrets in the columns that have a secret's name."""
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


def _in_name_and_value_rows(text: str, names: Names) -> Iterator[Finding]:
    """Yield the secrets in rows such as `| Password | hunter22 |`."""
    for pair in _PAIR_LINE.finditer(f"\n{text}\n"):
        is_named = names.secrecy(pair[1]) not in NO_SECRETS
        if is_named and (looks_like_password(pair[2]) or pair[2].isdigit()):
            yield from _in_cell(text, pair.start(2) - 1, pair.end(2) - 1, pair[1], names)


def _in_inserts(text: str, names: Names) -> Iterator[Finding]:
    """Yield the secrets among the values of SQL `INSERT`s, by the names of their columns."""
    position = 0
    while insert := _INSERT.search(text, position):
        position, columns = insert.end(), _column_list(insert[1])
        for index, start, end in _inserted_values(text, insert.end()):
            position = end
            if index < len(columns):
                yield from _in_cell(text, start, end, columns[index], names)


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
    """Yield a cell if it holds a secret, and no mere mark such as `NULL`."""
    value, secrecy = text[start:end], names.secrecy(column)
    is_mark = is_blank(value) or value.lower() in ("-", "n/a", column.lower())
    if is_secret(value, secrecy) and not is_mark:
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
    """Return the bare names in a list of columns, without their tables and quotes."""
    return [re.split(r"[\s.]", each.strip())[-1].strip('`"[]\\') for each in _split(listed)]


def _split(listed: str) -> list[str]:
    """Split at the commas that are outside quotes and brackets."""
    return re.findall(r"(?:'[^']*+'|\([^()]*+\)|[^,])++", listed)


# Secret numbers


def _any_of(names: list[str]) -> str:
    """Return a pattern for the names, grouped by first letter so that few need to be tried."""
    groups = itertools.groupby(sorted(names, reverse=True), key=lambda name: name[0])
    return "|".join(f"{first}(?:{'|'.join(n[1:] for n in group)})" for first, group in groups)


_NUMBER_NAMES = _any_of(" ".join(NUMBER_NAMES.values()).split())
_NUMBER_NAMES = f"(?:{_NUMBER_NAMES}){NUMBER_SUFFIX}2?(?![a-z])".replace("_", " ?")
_NUMBER_NAME = re.compile(_NUMBER_NAMES.encode())
# To try the names only after a space is several times as quick as to try them everywhere.
_SPACE_AND_NAME = re.compile(f" {_NUMBER_NAMES}".encode())
_CAMEL_CASE_LABEL = re.compile(r"""[A-Z](?<=[a-z].)(?=[A-Za-z]{1,24}+\\*+["']? ?[:=>])""")
_AS_WORDS = bytes(c if chr(c).isalnum() else 32 for c in bytes(range(256)).lower())
# What may stand between a name and its number: signs, and the small words of a sentence.
_LINK = re.compile(
    r"""(?:[ \t"'`*\\=>#(\[\]\uff1a\u2013\u2014]|[:\[]\s{0,40}+(?:- |1[.)] )?|- |(?<=[Nn][or])\."""
    r"""|,?\s{0,40}+["']?value\b"""
    r"|(?i:(?:for|of|on) [^\n.]{1,40}? (?:is|was|to)|(?:I|you|we) [^\n.]{1,40}? is"
    r"|is|are|was|to|as|from|be|now|will|should|has|been|(?:(?:re)?set|changed|updated) to"
    r"|(?<=')s|in(?= ?\())\b){0,14}"
)
_NEXT_IN_LIST = re.compile(r"""(?:[\s,"'`*\\-]|\d\d?[.)] |and\b|to\b){1,40}+""")
_VERB_PIN = re.compile(r"(?:^|[.!?] |\b(?i:please|you|to|and) )[Pp]in \Z")
_MORE_OF_VALUE = re.compile(r"[\w(]|[.:/-]\d")
_CODE_FIRST = re.compile(
    r"\b(\d{4,8}) (?:is your (?:\w+[ -]){0,3}(?i:code|otp|pin|passcode)"
    r"|[ia]s my (?:new )?(?i:otp|pin|passcode))\b"
)
# The numbers of records and of bank accounts come first, so that no part of one is read as a card.
_NUMBER_SHAPES = re.compile(
    r"(?:(?<![\w.])|(?<=\\[nrt]))"  # A number may follow the `\n` of JSON text.
    r"(?:[A-Z]{2}\d\d(?: [A-Z\d]{4}){3,7}|9[2-5]\d\d(?: \d{4}){4}|(?<!\w-)(?:"
    r"(?P<card>\d{4}(?P<gap>[ .\xa0\u202f-]?)"
    r"(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{4,5}))"
    r"|(?P<identity>(?!000|666)\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d))(?!\w|[.-]\d))",
    re.ASCII,
)
_ISSUED_CARD = re.compile(
    r"(?:4\d|5[0-8]|2[2-7]|35|6[02-57]|99)\d{14}|(?:3[47]|99)\d{13}|(?:3[068]|99)\d{12}"
)
_AFTER_RECORD_NAME = re.compile(rf"(?i:{RECORD_NAME.replace('_', '[ _]?')})\W{{1,4}}(?:is )?\Z")
_SHAPE_CLUE = re.compile(rb"000(?:0{11}|0[ .?-]0000|-00-0000|\.000-00)")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_FEWEST_DIGITS = 9
_LOOK_BACK = 30


def _by_number(text: str, names: Names) -> list[Finding]:
    """Return the numbers that are known for secrets by their look, or by the words around them."""
    found: list[Finding] = []
    if len(text) >= _FEWEST_DIGITS and _has_long_number(text):
        found += _numbers_by_shape(text)
    as_words = _as_words(text)
    starts = [match.start() for match in _SPACE_AND_NAME.finditer(as_words)]
    if ":" in text or "=" in text or ">" in text:
        starts += [match.start() for match in _CAMEL_CASE_LABEL.finditer(text)]
    if starts:
        found += _numbers_by_name(text, as_words[1:], sorted(starts), names)
    if "y" in text and (" is your " in text or "s my " in text):
        found += (Finding(*m.span(1), "code", Secrecy.CODE) for m in _CODE_FIRST.finditer(text))
    return found


def _as_words(text: str) -> bytes:
    """Return a space and then the text in lower case, with a space for each other sign."""
    return b" " + text.encode("ascii", "replace").replace(b"\\n", b"  ").translate(_AS_WORDS)


def _has_long_number(text: str) -> bool:
    """Return whether a text has digits in the groups of a card or an identity number."""
    outline = text.encode("ascii", "replace").translate(_DIGITS_AS_ZEROS)
    return (b"0000" in outline or "-" in text) and _SHAPE_CLUE.search(outline) is not None


def _numbers_by_shape(text: str) -> Iterator[Finding]:
    """Yield the cards and identity numbers, unless they are called an order's or the like."""
    for match in _NUMBER_SHAPES.finditer(text):
        digits = digits_of(match[0])
        is_card = match["card"] and _ISSUED_CARD.fullmatch(digits) and luhn_remainder(digits) == 0
        if is_card or match["identity"]:
            start = match.start()
            if not _AFTER_RECORD_NAME.search(text, max(start - _LOOK_BACK, 0), start):
                yield Finding(*match.span(), "", Secrecy.CARD if is_card else Secrecy.IDENTITY)


def _numbers_by_name(
    text: str, as_words: bytes, starts: list[int], names: Names
) -> Iterator[Finding]:
    """Yield the numbers that follow a name such as "PIN". One may start at each of *starts*."""
    position = 0
    for start in starts:
        if start < position or not (found := _NUMBER_NAME.match(as_words, start)):
            continue
        position = found.end()
        name = text[start:position]
        link = _LINK.match(text, position)
        secrecy = names.secrecy(name.replace("'", "_"))
        if not link or secrecy not in NUMBER_VALUES:
            continue
        if _VERB_PIN.search(text[max(start - _LOOK_BACK, 0) : link.end()]):
            continue
        for value in _listed_values(text, link.end(), NUMBER_VALUES[secrecy]):
            position = value.end()
            yield Finding(*value.span(), name, secrecy)


def _listed_values(text: str, start: int, look: re.Pattern[str]) -> Iterator[re.Match[str]]:
    """Yield the value at *start*, and those of the same length that are listed after it."""
    first = value = look.match(text, start, start + 2 * _LOOK_BACK)
    while first and value and len(value[0]) == len(first[0]):
        if _MORE_OF_VALUE.match(text, value.end()):
            return
        yield value
        gap = _NEXT_IN_LIST.match(text, value.end())
        value = gap and look.match(text, gap.end(), gap.end() + 2 * _LOOK_BACK)
