"""Replace the e-mail addresses and phone numbers in a production thread with stand-ins.

Criteria compare recipients, so a contact gets a value that still looks like one, and the same value
wherever it occurs: `person1@example.com`, or a number that ends in 555 0100 and is written as the
real one was. Both are reserved for fiction.

A trial is served the stand-ins. Its agent may also know a real contact by itself, such as the
support address in its prompt. So the run keeps a short checksum of each real contact, by which a
trial's are given the same stand-ins. It is short so that a great many contacts share each one.
"""

import itertools
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from replaykit._runs.secrets.names import Names, Secrecy, words
from replaykit._runs.secrets.numbers import digits_of, with_digits
from replaykit._runs.secrets.places import Place, rewritten
from replaykit._runs.secrets.tables import by_column

T = TypeVar("T")

# An address may follow the `\n` of JSON text, and may be part of a URL.
_EMAIL = re.compile(
    r"(?:(?<=\\[nrt])|(?<![\w.+\\-]))\w[\w.+'-]{0,63}+(?P<at>@|%40)(?:[\w-]{1,63}+\.){1,8}"
    r"(?!png\b|jpg\b)[A-Za-z]{2,24}+"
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
    r"(?:(?:me|at|on|is|number)\W{1,2}){0,3}(?P<bare>\d{10,12}))(?!\w|[.:-]\d)"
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

    rewritten(value, _PHONE_NAMES, learn)
    emails = (f"person{number}@example.com" for number in itertools.count(1))
    phones = (f"02555{number:04}" for number in itertools.count(100))
    left_alone = set(map(_key, kept))
    stand_ins = {}
    for contact in found:
        if contact not in left_alone:
            unused = (each for each in (emails if "@" in contact else phones) if each not in found)
            stand_ins[contact] = next(unused)
    by_checksum = {_checksum(contact): new for contact, new in stand_ins.items()}
    return _replaced(value, stand_ins.get), by_checksum


def with_known_stand_ins(value: T, by_checksum: Mapping[str, str]) -> T:
    """Return a part of a trial with the stand-ins that its scenario has for the contacts in it."""
    if not by_checksum:
        return value
    served = set(by_checksum.values())
    return _replaced(value, lambda key: None if key in served else by_checksum.get(_checksum(key)))


def _contacts_in(text: str, place: Place) -> Iterable[str]:
    if _is_binary(text):
        return
    for match in _EMAIL.finditer(text) if "@" in text or "%40" in text else ():
        yield _key(match[0])
    phones = [match["bare"] or match[0] for match in _PHONE.finditer(text)]
    if place.is_hidden:
        phones += _DIGITS.findall(text)
    yield from (_key(each) for each in phones if len(digits_of(each)) <= _LONGEST_PHONE)
    for cell in by_column(text, _PHONE_NAMES):
        yield from map(_key, _DIGITS.findall(text, cell.start, cell.end))


def _replaced(value: T, stand_in_for: Callable[[str], str | None]) -> T:
    def email(match: re.Match[str]) -> str:
        new = stand_in_for(_key(match[0]))
        return new.replace("@", match["at"]) if new else match[0]

    def phone(match: re.Match[str]) -> str:
        digits = digits_of(match[0])
        if len(digits) > _LONGEST_PHONE or not (new := stand_in_for(_key(digits))):
            return match[0]
        return with_digits(match[0], (digits[:-_OWN_DIGITS] + new)[-len(digits) :])

    def change(text: str, place: Place) -> str:
        if _is_binary(text):
            return text
        new = _EMAIL.sub(email, text) if "@" in text or "%40" in text else text
        # A number that was recognised once is also replaced where nothing says what it is.
        new = _PHONE.sub(lambda match: _DIGITS.sub(phone, match[0]), new)
        new = _DIGITS.sub(phone, re.sub(r"\d{9,}", phone, new))
        return text if new == text else new

    changed: T = rewritten(value, _PHONE_NAMES, change, _SMALLEST_PHONE)
    return changed


def _key(contact: str) -> str:
    """Return what all the ways to write a contact have in common."""
    address = contact.lower().replace("%40", "@")
    return address if "@" in address else digits_of(contact)[-_OWN_DIGITS:]


def _checksum(key: str) -> str:
    return f"{'email' if '@' in key else 'phone'} {zlib.crc32(key.encode()) & 0xFFFF:04x}"


def _is_binary(text: str) -> bool:
    """An image has a few bytes that read as an address, and would be damaged."""
    return "\0" in text
