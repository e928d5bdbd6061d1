"""Guesses about tools and arguments, from their names and descriptions.

A guess chooses what a verdict checks. It never decides what is safe to execute: only a declaration
does that.
"""

import functools
import re

from replaykit._run.model import Effect
from replaykit._text import vocabulary
from replaykit._text.vocabulary import READ_NOUNS, READ_VERBS, WRITE_OR_NOUN, WRITE_VERBS, word_set

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_IDENTIFIER_WORDS = word_set("id ids ref reference number key")
_AMOUNT_WORDS = word_set("amount cents cost fee price sum total betrag importe montant")
_PEOPLE = word_set("human humans manager operator person staff supervisor support")
_HANDING_OVER = word_set("escalate hand handoff handover transfer")
_HAND_OVER_FILLERS = word_set(
    """a agent agents call case chat conversation customer issue live off over request team
    ticket to user"""
)
# A tool that reads may be described with one of these: "Returns the ...", "Runs a search".
_NEUTRAL_VERBS = word_set("exec execute make return run")
_WRITE_VERB = f"({'|'.join(WRITE_VERBS - _NEUTRAL_VERBS)})(e?s)?"
_PLAIN_VERB = f"({'|'.join(vocabulary.PLAIN_WRITE_VERBS)}|edit|insert|modify|(over)?write|send)s?"
# What follows one of these is what the caller may want, as in "Find an event to delete".
_PURPOSE = re.compile(r"\b(before|for|if|so|that|to|when|whether|which|you)\b[^.]*")


@functools.lru_cache(maxsize=4096)
def guess_effect(name: str, description: str = "") -> Effect:
    """Guess whether a tool reads or writes. It writes unless something says that it only reads."""
    description = description.strip().lower()
    by_name = _effect_by_name(name_words(name.rpartition(".")[2]))
    if by_name == "write" or _opens_with_a_write(description):
        return "write"
    return "read" if by_name or _is_described_as_reading(description) else "write"


@functools.lru_cache(maxsize=4096)
def hands_over(name: str) -> bool:
    """Check whether a tool passes the conversation to a person."""
    parts = set(name_words(name.rpartition(".")[2].rpartition("__")[2]))
    if not parts & _HANDING_OVER or not parts & _PEOPLE:
        return False
    # In `transfer_to_support_account`, it is something else that is passed on.
    return "human" in parts or parts <= _HANDING_OVER | _PEOPLE | _HAND_OVER_FILLERS


@functools.lru_cache(maxsize=4096)
def switch_of(name: str) -> tuple[str, ...]:
    """Return a key that two tools share if they undo each other, like `stop_app`, `start_app`."""
    pairs = {word: pair for pair in vocabulary.OPPOSITES for word in pair.split()}
    return tuple(pairs.get(part, part) for part in name_words(name))


def name_words(name: str) -> list[str]:
    """Split a name in snake case or camel case into lower-case words."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def is_named(name: str, endings: str) -> bool:
    """Check whether the last word of a name is one of the *endings*, given as `a|b`."""
    return any(re.fullmatch(endings, word) for word in name_words(name)[-1:])


def is_identifier(name: str) -> bool:
    """Check whether an argument is named like an id."""
    return not _IDENTIFIER_WORDS.isdisjoint(name_words(name))


def is_named_as_write(name: str) -> bool:
    """Check whether a name itself says that its tool writes, as `send_mail` does."""
    parts = name_words(name)
    return not WRITE_VERBS.isdisjoint(parts[:1]) or _name_contains_write_verb(parts)


def is_named_as_output(name: str) -> bool:
    """Check whether a name says that its tool is a schema, as `Person` and `pick_team` do.

    It is not enough that we know no verb of writing in it: `page_oncall` has none.
    """
    parts = name_words(name)
    output_words = vocabulary.OUTPUT_WORDS | READ_NOUNS
    if is_named_as_write(name):  # Its first word may be a noun, as in `RefundDecision`.
        return parts[0] in WRITE_OR_NOUN and parts[-1] in output_words
    return name[:1].isupper() or not (output_words | READ_VERBS).isdisjoint(parts)


def is_amount(name: str) -> bool:
    """Check whether an argument is named like a sum of money."""
    return not _AMOUNT_WORDS.isdisjoint(name_words(name))


def is_pause_id(path: str) -> bool:
    """Check whether a path in a reply holds the id of a call that waits for approval."""
    words = name_words(path)
    return words[-2:] == ["call", "id"] or ("interrupt" in words and words[-1] == "id")


def _effect_by_name(words: list[str]) -> Effect | None:
    """Return the effect that the verb in a tool's name states, or None if there is no verb."""
    if _name_contains_write_verb(words):
        return "write"
    view_endings = READ_NOUNS | (READ_VERBS - {"plan", "quote"})
    is_view = len(words) > 1 and words[-1] in view_endings
    for word in words:
        if word in READ_VERBS:
            return "read"
        if word in WRITE_VERBS and not (word in WRITE_OR_NOUN and is_view):
            return "write"
    if words and words[-1] in READ_NOUNS and words[0] in READ_NOUNS | WRITE_OR_NOUN:
        return "read"
    return None


def _name_contains_write_verb(words: list[str]) -> bool:
    """Check for a write whose first word reads: `get_or_create`, `check_in`, `list_add_item`."""
    if {"and", "or"}.intersection(words) and WRITE_VERBS.intersection(words):
        return True
    if vocabulary.WRITE_PHRASES.search(" ".join(words)):
        return True
    may_be_nouns = READ_VERBS.intersection(words) <= vocabulary.READ_OR_NOUN
    has_write_verb = not vocabulary.PLAIN_WRITE_VERBS.isdisjoint(words[1:])
    return may_be_nouns and has_write_verb and words[-1] not in READ_NOUNS


def _opens_with_a_write(description: str) -> bool:
    """Check for "Refunds the order". The article tells it from "Refund status of an order"."""
    is_a_query = re.match(r"\w+ \w+ (\w+ )?(query|request|search)\b", description)
    return not is_a_query and bool(re.match(rf"{_WRITE_VERB} (an?|the|this|all)\b", description))


def _is_described_as_reading(description: str) -> bool:
    """Check that a description opens with a read verb, and goes on to offer no write."""
    read_verb = f"({'|'.join(READ_VERBS)}|return)(e?s)?"
    offers = (
        rf"\b(and|then) {_WRITE_VERB}\b",
        rf"^({read_verb} ?(,|/|or) ?)+{_WRITE_VERB}\b",  # "List, create or delete events."
    )
    return (
        bool(re.match(rf"\W*{read_verb}\b", description))
        and not any(re.search(offer, description) for offer in offers)
        and not re.search(rf"\b(also|can|or) {_PLAIN_VERB}\b", _PURPOSE.sub("", description))
    )
