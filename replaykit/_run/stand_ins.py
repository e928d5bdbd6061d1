"""Find secret numbers in a text, and make the digits that stand in for them.

Agents convert, slice and validate the numbers that they are served, so a placeholder would break
an agent that has not changed. A secret number gets a stand-in instead: as many digits, in the same
groups, that start with a run of nines. That run is how a stand-in is known when it is met again.

A card or an identity number says whom a write affects, so its stand-in is computed from it and
keeps its last four digits: another card has another stand-in in any run. A PIN or a code is too
short to give any of it away, so those are only numbered in the order that they are met.
"""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator

from replaykit._run.model import Run
from replaykit._run.secrets import (
    NUMBER_NAMES,
    NUMBER_SUFFIX,
    NUMBER_VALUES,
    RECORD_NAME,
    Finding,
    Names,
    Secrecy,
)
from replaykit._run.tree import text_of


def _any_of(names: list[str]) -> str:
    """Return a pattern for the names, grouped by first letter so that few need to be tried."""
    groups = itertools.groupby(sorted(names, reverse=True), key=lambda name: name[0])
    return "|".join(f"{first}(?:{'|'.join(n[1:] for n in group)})" for first, group in groups)


_NAMES = _any_of(" ".join(NUMBER_NAMES.values()).split())
_NAMES = f"(?:{_NAMES}){NUMBER_SUFFIX}2?(?![a-z])".replace("_", " ?")
_NAME = re.compile(_NAMES.encode())
# To try the names only after a space is several times as quick as to try them everywhere.
_WORD_START = re.compile(f" (?={_NAMES})".encode())
_CAMEL_CASE_LABEL = re.compile(r"""[A-Z](?<=[a-z].)(?=[A-Za-z]{1,24}+\\*+["']? ?[:=>])""")
_AS_WORDS = bytes(c if chr(c).isalnum() else 32 for c in bytes(range(256)).lower())
# What may stand between a name and its number: signs, and the small words of a sentence.
_LINK = re.compile(
    r"""(?:[ \t"'`*\\=>#(\[\]]|[:\[]\s{0,40}+(?:- |1[.)] )?|- |(?<=[Nn][or])\."""
    r"""|,?\s{0,40}+["']?value\b"""
    r"|(?i:(?:for|of|on) [^\n.]{1,40}? (?:is|was|to)|is|are|was|to|from|be|now)\b){0,14}"
)
_NEXT_IN_LIST = re.compile(r"""(?:[\s,"'`*\\-]|\d\d?[.)] |and\b|to\b){1,40}+""")
_VERB_PIN = re.compile(r"(?:^|[.!?] |\b(?i:please|you|to|and) )[Pp]in \Z")
_MORE_OF_VALUE = re.compile(r"[\w(]|[.:/-]\d")
_CODE_FIRST = re.compile(r"\b(\d{4,8}) is your (?:\w+[ -]){0,3}(?i:code|otp|pin|passcode)\b")
# The numbers of records and of bank accounts come first, so that no part of one is read as a card.
_BY_SHAPE = re.compile(
    r"(?<![\w.])(?:[A-Z]{2}\d\d(?: [A-Z\d]{4}){3,7}|9[2-5]\d\d(?: \d{4}){4}|(?<!\w-)(?:"
    r"(?P<card>\d{4}(?P<gap>[ -]?)(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{4,5}))"
    r"|(?P<identity>(?!000|666)\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d))(?!\w|[.-]\d))",
    re.ASCII,
)
_ISSUED = re.compile(
    r"(?:4\d|5[0-8]|2[2-7]|35|6[02-5]|99)\d{14}|(?:3[47]|99)\d{13}|(?:3[068]|99)\d{12}"
)
_AFTER_RECORD_NAME = re.compile(rf"(?i:{RECORD_NAME.replace('_', '[ _]?')})\W{{1,4}}(?:is )?\Z")
_SHAPE_CLUES = (b"0" * 14, b"0000 0000", b"0000-0000", b"000-00-0000", b"000.000-00")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NUMBER = re.compile(r"[0-9]++(?:[ .-][0-9]++)*+")
# Four or five digits are the secret only where they stand alone, and not in a date or an id.
_WHOLE_NUMBER = re.compile(r"(?<!\d)\d{6,}+|(?<!\w)(?<!\w-)(?<!\d[./:])\d{4,5}(?!\w|[./:-]\d)")
_SHORTEST_CARD, _SHORTEST_IDENTITY, _SHORTEST_UNIQUE = 13, 9, 6
_MOST_SHORT_NUMBERS = 100
_LOOK_BACK = 30


def by_number(text: str, names: Names) -> Iterator[Finding]:
    """Yield the numbers that are known for secrets by their look, or by the words before them."""
    encoded = text.encode("ascii", "replace")  # One byte for each character, so positions hold.
    outline = encoded.translate(_DIGITS_AS_ZEROS)
    if outline.count(b"0") >= _SHORTEST_IDENTITY and any(each in outline for each in _SHAPE_CLUES):
        yield from _by_shape(text)
    lowered = b" " + encoded.translate(_AS_WORDS)
    starts = [match.start() for match in _WORD_START.finditer(lowered)]
    if ":" in text or "=" in text or ">" in text:
        starts += [match.start() for match in _CAMEL_CASE_LABEL.finditer(text)]
    if starts:
        yield from _by_name(text, lowered[1:], sorted(starts), names)
    if " is your " in text:
        for match in _CODE_FIRST.finditer(text):
            yield Finding(*match.span(1), "code", Secrecy.CODE)


def has_name(text: str) -> bool:
    """Return whether a text has the name of a secret number."""
    return bool(_WORD_START.search(text.encode("ascii", "replace").translate(_AS_WORDS)))


def _by_shape(text: str) -> Iterator[Finding]:
    for match in _BY_SHAPE.finditer(text):
        digits = digits_of(match[0])
        is_card = match["card"] and _ISSUED.fullmatch(digits) and _luhn_remainder(digits) == 0
        if is_card or match["identity"]:
            start = match.start()
            if not _AFTER_RECORD_NAME.search(text, max(start - _LOOK_BACK, 0), start):
                yield Finding(*match.span(), "", Secrecy.CARD if is_card else Secrecy.IDENTITY)


def _by_name(text: str, lowered: bytes, starts: list[int], names: Names) -> Iterator[Finding]:
    position = 0
    for start in starts:
        if start < position or not (found := _NAME.match(lowered, start)):
            continue
        position = found.end()
        name = text[start:position]
        link = _LINK.match(text, position)
        secrecy = names.secrecy(name.replace("'", "_"))
        if not link or secrecy not in NUMBER_VALUES:
            continue
        if _VERB_PIN.search(text[max(start - _LOOK_BACK, 0) : link.end()]):
            continue
        if text.startswith("<secret:", link.end()):
            yield Finding(link.end(), link.end() + len("<secret:"), name)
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


class StandIns:
    """The stand-ins of one run. One that is *unreserved* is given out even if the run has it."""

    def __init__(self, unreserved: frozenset[str]) -> None:
        self._unreserved = unreserved
        self.by_digits: dict[str, str] = {}
        self._reserved: set[str] = set()
        self._counters: dict[int, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def reserve_those_in(self, text: str) -> bool:
        """Keep the stand-ins that came from a recording from being given out. Say if it has any."""
        found = stand_ins_in(text)
        self._reserved |= found - self._unreserved
        return bool(found)

    def make(self, secret: str, kind: Secrecy) -> str:
        """Return the stand-in for a number, with that number's separators."""
        digits = digits_of(secret)
        if digits in self.by_digits:
            return with_digits(secret, self.by_digits[digits])
        names_someone = kind in (Secrecy.CARD, Secrecy.IDENTITY)
        is_computed = names_someone and len(digits) >= _SHORTEST_IDENTITY
        return with_digits(secret, _computed(digits) if is_computed else self._next(len(digits)))

    def assign(self, secret: str, stand_in: str) -> None:
        """Use *stand_in* for this number from now on, and for no other."""
        self.by_digits[digits_of(secret)] = digits_of(stand_in)
        self._reserved.add(digits_of(stand_in))

    def numbers_within(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each secret number that is written with no separator."""
        # Among thousands of PINs, any short number would be somebody's.
        shortest = 0 if len(self.by_digits) <= _MOST_SHORT_NUMBERS else _SHORTEST_UNIQUE
        for match in _WHOLE_NUMBER.finditer(text) if self.by_digits else ():
            if match[0] in self.by_digits and len(match[0]) >= shortest:
                yield match.span()

    def _next(self, length: int) -> str:
        width = _own_digits(length)
        room = 10**width - 1  # All nines is no stand-in, because people do choose that.
        while True:
            count = next(self._counters[length])
            stand_in = f"{count % room:0{width}}".rjust(length, "9")
            if stand_in not in self._reserved or count > room:
                return stand_in


def _own_digits(length: int) -> int:
    """Return how many digits of a stand-in follow its nines."""
    widths = ((_SHORTEST_CARD, 7), (_SHORTEST_IDENTITY, 4), (_SHORTEST_UNIQUE, 2))
    return next((width for shortest, width in widths if length >= shortest), 1)


def _computed(digits: str) -> str:
    """Return the stand-in for a card or an identity number."""
    if len(digits) < _SHORTEST_CARD:
        return digits[-4:].rjust(len(digits), "9")
    # Two digits of a checksum tell apart most cards that end alike, and give little away. The
    # third is chosen so that the stand-in passes the Luhn check if and only if the card does.
    checksum = zlib.crc32(digits.encode()) % 99
    choices = (f"{checksum:02}{n}{digits[-4:]}".rjust(len(digits), "9") for n in range(10))
    return next(each for each in choices if _luhn_remainder(each) == _luhn_remainder(digits))


def _luhn_remainder(digits: str) -> int:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10


def is_number(text: str) -> bool:
    """Return whether a text is nothing but digits, perhaps in groups."""
    return _NUMBER.fullmatch(text) is not None


def is_stand_in(number: str) -> bool:
    digits = digits_of(number)
    return len(digits) > 2 and 0 < len(digits.lstrip("9")) <= _own_digits(len(digits))


def is_numbered(stand_in: str) -> bool:
    """Return whether a stand-in is too short to say anything about the number that it replaces."""
    return len(stand_in) < _SHORTEST_IDENTITY


def stand_ins_in(text: str) -> set[str]:
    """Return the digits of each number in a text that looks like a stand-in."""
    if "99" not in text:
        return set()
    numbers = {*re.findall(r"99(?<!\d99)\d*+(?:[ .-]\d++){1,4}+", text)}
    numbers.update(re.findall(r"99(?<!\d99)\d++", text))
    return {digits_of(number) for number in numbers if is_stand_in(number)}


def passed_before_given(run: Run, stand_ins: set[str]) -> dict[str, str]:
    """Return those of the stand-ins that the agent passed to a tool before it was given them.

    Each comes with the argument that it was passed as. The agent knew such a number by itself, so
    in a trial it brings the real one again, which must then get the same stand-in.
    """
    own: dict[str, str] = {}
    given: set[str] = set()
    for turn in run.turns if stand_ins else ():
        given |= stand_ins_in(text_of(turn.plain_input))
        for call in turn.tool_calls:
            for name, value in call.plain_args.items():
                for digits in sorted((stand_ins_in(text_of(value)) & stand_ins) - given):
                    own.setdefault(digits, f"{call.name}'s argument {name}")
            given |= stand_ins_in(text_of(call.plain_result))
    return own


def holds_any(text: str, stand_ins: frozenset[str]) -> bool:
    """Return whether a text has one of the stand-ins. Three digits are more likely an amount."""
    return bool(stand_ins) and any(len(each) > 3 for each in stand_ins_in(text) & stand_ins)


def digits_of(text: str) -> str:
    return re.sub(r"\D", "", text)


def with_digits(number: str, digits: str) -> str:
    """Return a number as it is written, but with other digits, of which there are as many."""
    new = iter(digits)
    return re.sub(r"\d", lambda _: next(new), number)
