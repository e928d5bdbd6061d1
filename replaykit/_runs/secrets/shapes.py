"""Recognise a secret by its own look: a well-known API key, a private key, a password in a URL.

Patterns are slow, so each is tried only on a text that has a clue to it. No pattern reads far
ahead and then gives up, which would take time that grows with the square of a long text.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from replaykit._runs.secrets.names import Secrecy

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
