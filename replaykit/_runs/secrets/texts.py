"""Recognise a secret by its own look, or by the label that stands before it in a text."""

import functools
import re
from collections.abc import Iterable

# Where a pattern has a group, that group alone is the secret.
_KEYS = (
    r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-"
    r"|xox[abeprs]-|hf_|gsk_|xai-|AIza|ya29\.)(?=[\w-]*[A-Z0-9])[\w-]{16,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+",
)
_ANNOUNCED = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"\bBearer ((?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*)",
)
_IN_URL = (r"://[^\s/:@]*:([^\s/@]+)@",)
_LABEL = r"(?i:password|passwd|secret|api[_-]?key|(?:access|auth|refresh|session)[_-]?token)"
_LABELLED = (
    r"""(?i:authorization)[\\"']*: [\\"']*(?:Basic|Token) ([\w+/]{8,}=*)""",
    _LABEL + r"""(?:\\?["'])?\s*[:=]\s*\\?["']([^\s"'\\][^\n"'\\]{5,})""",
    _LABEL + r"""(?:=|: (?!https?://)(?=[^\s]*\d))([^\s"'\\&,;]{6,})""",
)
_LABEL_STEMS = ("passw", "secret", "key", "token", "authorization")
# Patterns are slow, so each is tried only on a text that has a part of its match. Such a clue
# opens with a fixed character, and a text that lacks even that is passed over twenty times sooner.
_CLUES = (
    ("-", r"-[\w-]{16}", _KEYS),
    ("_", r"_[\w-]{16}", _KEYS),
    (".", r"\.(?:eyJ|(?<=ya29\.))", _KEYS),
    ("A", r"A(?:Iza|KIA|SIA)", _KEYS),
    ("B", r"B(?:EGIN|earer) ", _ANNOUNCED),
    ("@", r"@", _IN_URL),
)


def secrets_in(text: str) -> list[str]:
    patterns = _patterns_for(text)
    return matches(map(_compiled, patterns), text) if patterns else []


def matches(patterns: Iterable[re.Pattern[str]], text: str) -> list[str]:
    return [match[match.lastindex or 0] for each in patterns for match in each.finditer(text)]


def _patterns_for(text: str) -> tuple[str, ...]:
    patterns: tuple[str, ...] = ()
    for first, clue, its_patterns in _CLUES:
        if first in text and its_patterns[0] not in patterns and _compiled(clue).search(text):
            patterns += its_patterns
    if (":" in text or "=" in text) and any(map(text.lower().__contains__, _LABEL_STEMS)):
        patterns += _LABELLED
    return patterns


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
