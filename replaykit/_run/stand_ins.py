"""Stand-ins: made-up values that look like the numbers and contacts which they replace.

Agents convert, slice and validate the numbers that they are served, so a placeholder would break
an agent that has not changed. A secret number gets a stand-in instead: as many digits, in the same
groups, that start with a run of nines. That run is how a stand-in is known when it is met again.

A card or an identity number says whom a write affects, so its stand-in is computed from it and
keeps its last four digits: another card has another stand-in in any run. A PIN or a code is too
short to give any of it away, so those are only numbered in the order that they are met.

The e-mail addresses and phone numbers of a production thread get stand-ins too: see "Contacts".
"""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from replaykit._run.model import Run
from replaykit._run.places import Place, rewrite_texts
from replaykit._run.scanning import by_column
from replaykit._run.secrets import Names, Secrecy, digits_of, luhn_remainder, words
from replaykit._run.tree import text_of

T = TypeVar("T")

# Four or five digits are the secret only where they stand alone, and not in a date or an id.
_WHOLE_NUMBER = re.compile(r"(?<!\d)\d{6,}+|(?<!\w)(?<!\w-)(?<!\d[./:])\d{4,5}(?!\w|[./:-]\d)")
_SHORTEST_CARD, _SHORTEST_IDENTITY, _SHORTEST_UNIQUE = 13, 9, 6
_MOST_SHORT_NUMBERS = 100


class NumberStandIns:
    """The stand-ins for the secret numbers of one run."""

    def __init__(self) -> None:
        self.by_digits: dict[str, str] = {}
        """The digits of each stand-in, by those of its number."""
        self.reserved: set[str] = set()
        """The stand-ins that are in use, and so are not given out."""
        self._counters: dict[int, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def make(self, secret: str, kind: Secrecy) -> str:
        """Return the stand-in for a number, with that number's separators."""
        digits = digits_of(secret)
        if digits in self.by_digits:
            return _with_digits(secret, self.by_digits[digits])
        names_someone = kind in (Secrecy.CARD, Secrecy.IDENTITY)
        is_computed = names_someone and len(digits) >= _SHORTEST_IDENTITY
        return _with_digits(
            secret, _computed(digits) if is_computed else self._next_free(len(digits))
        )

    def assign(self, secret: str, stand_in: str) -> None:
        """Use *stand_in* for this number from now on, and for no other."""
        self.by_digits[digits_of(secret)] = digits_of(stand_in)
        self.reserved.add(digits_of(stand_in))

    def numbers_within(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each secret number that is written with no separator."""
        # Among thousands of PINs, any short number would be somebody's.
        shortest = 0 if len(self.by_digits) <= _MOST_SHORT_NUMBERS else _SHORTEST_UNIQUE
        for match in _WHOLE_NUMBER.finditer(text):
            if match[0] in self.by_digits and len(match[0]) >= shortest:
                yield match.span()

    def _next_free(self, length: int) -> str:
        """Return the next free stand-in of that length. Once all are taken, they are reused."""
        width = _own_digits(length)
        room = 10**width - 1  # All nines is no stand-in, because people do choose that.
        while True:
            count = next(self._counters[length])
            stand_in = f"{count % room:0{width}}".rjust(length, "9")
            if stand_in not in self.reserved or count > room:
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
    return next(each for each in choices if luhn_remainder(each) == luhn_remainder(digits))


def is_stand_in(number: str) -> bool:
    """Return whether a number is nines and then a few other digits."""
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


def passed_before_given(run: Run, stand_ins: Collection[str]) -> dict[str, str]:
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
                for digits in sorted(stand_ins_in(text_of(value)).intersection(stand_ins) - given):
                    own.setdefault(digits, f"{call.name}'s argument {name}")
            given |= stand_ins_in(text_of(call.plain_result))
    return own


def holds_any(text: str, stand_ins: frozenset[str]) -> bool:
    """Return whether a text has one of the stand-ins. Three digits are more likely an amount."""
    return bool(stand_ins) and any(len(each) > 3 for each in stand_ins_in(text) & stand_ins)


def _with_digits(number: str, digits: str) -> str:
    """Return a number as it is written, but with other digits, of which there are as many."""
    new = iter(digits)
    return re.sub(r"\d", lambda _: next(new), number)


# Contacts
#
# Criteria compare recipients, so a contact gets a value that still looks like one, and the same
# value wherever it occurs: `person1@example.com`, or a number that ends in 555 0100 and is written
# as the real one was. Both are reserved for fiction.
#
# A trial is served the stand-ins. Its agent may also know a real contact by itself, such as the
# support address in its prompt. So the run keeps a short checksum of each real contact, by which a
# trial's are given the same stand-ins. It is short so that a great many contacts share each one.

# Thai, Chinese, Japanese and Korean put no space between an address and the words around it.
_LETTER = r"[^\W\u0e00-\u0e7f\u3000-\ud7ff]"
# An address may follow the `\n` of JSON text, and may be part of a URL.
_EMAIL = re.compile(
    rf"(?:(?<=\\[nrt])|(?<!{_LETTER}|[.+\\-])){_LETTER}(?:{_LETTER}|[.+'-]){{0,63}}+"
    r"(?P<at>@|%40)(?:[\w-]{1,63}+\.){1,8}(?!png\b|jpg\b)[A-Za-z]{2,24}+"
)
_PHONE_NAME = r"(?:(?:tele|cell)?phone|mobile|cell|tel|fax|whatsapp|msisdn|caller|sms)"
_PHONE_FIELD = re.compile(rf"(^|_){_PHONE_NAME}s?(_?(numbers?|no|id|\d))?$|^(to|from)_number$")
# International, North American, national with its 0, or bare after a word for a phone. A signed
# fraction and a date are none of these.
_PHONE = re.compile(
    r"(?:(?<=\\[nrt])|(?<![\w.+-]))(?!\+\d++\.\d++(?!\.\d)|\d\d[.-]\d\d[.-]\d{4}\b)"
    r"(?:\+\d(?:[ ().-]{0,2}\d){7,14}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|(?<!\d )(?=(?:[ ().-]{0,2}\d){10})\(?0[1-9]\d{0,3}\)?([ .-])\d{2,8}(?:\1\d{2,4}){0,3}"
    rf"|(?i:{_PHONE_NAME}(?:_number)?|call|text|reach|my number)\W{{1,4}}"
    r"(?:(?:me|at|on|i?s|number)\W{1,2}){0,3}"
    r"(?P<bare>(?=(?:[ -]?\d){10})\d{3,12}(?:[ -]\d{3,8}){0,2}))(?!\w|[.:-]\d)",
    re.ASCII,
)
_DIGITS = re.compile(r"(?<!\d)\d(?:[ ().-]{0,2}\d){6,}+")
# The last nine digits are the same with and without a country code.
_OWN_DIGITS = 9
_LONGEST_PHONE = 15
_SMALLEST_PHONE = 10**6


class _PhoneNames(Names):
    """Has the walk mark the values under a phone's name, as it would mark secrets."""

    def secrecy(self, name: str) -> Secrecy:
        return Secrecy.LISTED if _PHONE_FIELD.search(words(name[-100:])) else Secrecy.ORDINARY


_PHONE_NAMES = _PhoneNames((), ())


def with_new_stand_ins(value: T, kept: Iterable[str]) -> tuple[T, dict[str, str]]:
    """Return a value with stand-ins for its contacts, and those stand-ins by checksum."""
    found: dict[str, None] = {}

    def learn(text: str, place: Place) -> str:
        found.update(dict.fromkeys(_contacts_in(text, place)))
        return text

    rewrite_texts(value, _PHONE_NAMES, learn)
    emails = (f"person{number}@example.com" for number in itertools.count(1))
    phones = (f"02555{number:04}" for number in itertools.count(100))
    left_alone = set(map(_contact_key, kept))
    stand_ins = {}
    for contact in found:
        if contact not in left_alone:
            unused = (each for each in (emails if "@" in contact else phones) if each not in found)
            stand_ins[contact] = next(unused)
    by_checksum = {_checksum(contact): new for contact, new in stand_ins.items()}
    return _replace_contacts(value, stand_ins.get), by_checksum


def with_known_stand_ins(value: T, by_checksum: Mapping[str, str]) -> T:
    """Return a part of a trial with the stand-ins that its scenario has for the contacts in it."""
    if not by_checksum:
        return value
    served = set(by_checksum.values())
    return _replace_contacts(
        value, lambda key: None if key in served else by_checksum.get(_checksum(key))
    )


def _contacts_in(text: str, place: Place) -> Iterable[str]:
    """Yield the key of each address and phone number in a text."""
    if _is_binary(text):
        return
    for match in _EMAIL.finditer(text) if "@" in text or "%40" in text else ():
        yield _contact_key(match[0])
    phones = [match["bare"] or match[0] for match in _PHONE.finditer(text)]
    if place.is_hidden:
        phones += _DIGITS.findall(text)
    yield from (_contact_key(each) for each in phones if len(digits_of(each)) <= _LONGEST_PHONE)
    for cell in by_column(text, _PHONE_NAMES):
        yield from map(_contact_key, _DIGITS.findall(text, cell.start, cell.end))


def _replace_contacts(value: T, stand_in_for: Callable[[str], str | None]) -> T:
    """Return a value with each contact replaced for whose key there is a stand-in."""

    def email(match: re.Match[str]) -> str:
        new = stand_in_for(_contact_key(match[0]))
        return new.replace("@", match["at"]) if new else match[0]

    def phone(match: re.Match[str]) -> str:
        digits = digits_of(match[0])
        if len(digits) > _LONGEST_PHONE or not (new := stand_in_for(_contact_key(digits))):
            return match[0]
        return _with_digits(match[0], (digits[:-_OWN_DIGITS] + new)[-len(digits) :])

    def change(text: str, place: Place) -> str:
        if _is_binary(text):
            return text
        new = _EMAIL.sub(email, text) if "@" in text or "%40" in text else text
        # A number that was recognised once is also replaced where nothing says what it is.
        new = _PHONE.sub(lambda match: _DIGITS.sub(phone, match[0]), new)
        new = _DIGITS.sub(phone, re.sub(r"\d{9,}", phone, new))
        return text if new == text else new

    return rewrite_texts(value, _PHONE_NAMES, change, _SMALLEST_PHONE)


def _contact_key(contact: str) -> str:
    """Return what all the ways to write a contact have in common."""
    address = contact.lower().replace("%40", "@")
    return address if "@" in address else digits_of(contact)[-_OWN_DIGITS:]


def _checksum(key: str) -> str:
    return f"{'email' if '@' in key else 'phone'} {zlib.crc32(key.encode()) & 0xFFFF:04x}"


def _is_binary(text: str) -> bool:
    """Return whether a text is really bytes. An image has a few that read as an address."""
    return "\0" in text
