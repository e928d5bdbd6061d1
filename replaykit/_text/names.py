"""Guesses about what a tool does, from its name and description.

They choose what to check, never what is safe to execute. A verdict can depend on them, for a
tool that its scenario does not name.
"""

import functools
import itertools
import re

from replaykit._run.model import Effect
from replaykit._text import vocabulary


@functools.lru_cache(maxsize=4096)
def guess_effect(name: str, description: str = "") -> Effect:
    """A tool is taken to write unless its name, or else its description, says that it reads."""
    parts = name_words(name.rpartition(".")[2])
    if name_contains_write_verb(parts):
        return "write"
    for part in parts:
        if part in vocabulary.READ_VERBS:
            return "read"
        if part in vocabulary.WRITE_VERBS and not (
            part in vocabulary.ALSO_NOUNS and _is_view(parts)
        ):
            return "write"
    if (
        parts
        and parts[-1] in vocabulary.READ_NOUNS
        and parts[0] in vocabulary.READ_NOUNS | vocabulary.ALSO_NOUNS
    ):
        return "read"
    return "read" if _is_described_as_reading(description) else "write"


@functools.lru_cache(maxsize=4096)
def switch_of(name: str) -> tuple[str, ...]:
    """What two tools that undo each other have in common, as `stop_app` and `start_app` do."""
    pairs = {word: pair for pair in vocabulary.OPPOSITES for word in pair.split()}
    return tuple(pairs.get(part, part) for part in name_words(name))


@functools.lru_cache(maxsize=4096)
def hands_over(name: str) -> bool:
    """Whether a tool passes the conversation to a person."""
    parts = set(name_words(name.rpartition(".")[2].rpartition("__")[2]))
    if not parts & vocabulary.HANDING_OVER or not parts & vocabulary.PEOPLE:
        return False
    # In `transfer_to_support_account`, it is something else that is passed on.
    others = parts - vocabulary.HANDING_OVER - vocabulary.PEOPLE - vocabulary.HAND_OVER_FILLERS
    return bool(parts & vocabulary.SURELY_PEOPLE) or not others


def name_words(name: str) -> list[str]:
    """The words of a name in snake case or camel case."""
    return [word.lower() for word in vocabulary.NAME_WORD.findall(name)]


def is_named(name: str, endings: str) -> bool:
    """Whether the last word of a name is one of the *endings*, given as `a|b`."""
    return any(re.fullmatch(endings, word) for word in name_words(name)[-1:])


def is_identifier(name: str) -> bool:
    return not vocabulary.IDENTIFIER_WORDS.isdisjoint(name_words(name))


def is_named_as_write(name: str) -> bool:
    """Check whether a name itself says that its tool writes, as `send_mail` does."""
    parts = name_words(name)
    return not vocabulary.WRITE_VERBS.isdisjoint(parts[:1]) or name_contains_write_verb(parts)


def name_contains_write_verb(parts: list[str]) -> bool:
    """In `get_or_create_user` and `check_in`, the first word is not the whole story."""
    if vocabulary.NAME_JOINTS.intersection(parts) and vocabulary.WRITE_VERBS.intersection(parts):
        return True
    if vocabulary.WRITE_PHRASES.search(" ".join(parts)):
        return True
    ends_in_a_deed = bool(vocabulary.PLAIN_DEEDS.intersection(parts[-1:]))
    return ends_in_a_deed and vocabulary.READ_VERBS.intersection(parts) <= vocabulary.READ_OR_NOUN


def _is_view(parts: list[str]) -> bool:
    endings = vocabulary.READ_NOUNS | (vocabulary.READ_VERBS - vocabulary.NO_VIEW_ENDINGS)
    return len(parts) > 1 and parts[-1] in endings


def _is_described_as_reading(description: str) -> bool:
    """It opens with a verb of reading, and no `and` leads on to a verb of writing."""
    sentence = name_words(description)
    if not sentence:
        return False
    forms = {sentence[0], *(sentence[0].removesuffix(ending) for ending in vocabulary.VERB_ENDINGS)}
    if not forms & (vocabulary.READ_VERBS | vocabulary.READING_OPENINGS):
        return False
    for word, following in itertools.pairwise(sentence):
        verbs = {following, following.removesuffix(vocabulary.VERB_ENDINGS[0])}
        if word in vocabulary.SENTENCE_JOINTS and verbs & vocabulary.WRITE_VERBS:
            return False
    return not _offers_a_deed(description)


def _offers_a_deed(description: str) -> bool:
    """As `List, create or delete events` does, and `Reads a note. Can also edit it.`"""
    is_among_verbs, is_purpose, previous = True, False, ""
    for word in vocabulary.DESCRIPTION_WORD.findall(description.lower()):
        forms = {word, *(word.removesuffix(ending) for ending in vocabulary.VERB_ENDINGS)}
        if previous in vocabulary.VERB_JOINTS and not is_purpose:
            if is_among_verbs and forms & (vocabulary.WRITE_VERBS - vocabulary.READING_OPENINGS):
                return True
            # Further on, a comma or a slash rather lists things: `by state, update time or name`.
            if previous.isalpha() and forms & vocabulary.DESCRIBED_DEEDS:
                return True
        if word not in vocabulary.VERB_JOINTS and not forms & vocabulary.READ_VERBS:
            is_among_verbs = False
        if word == "." or word in vocabulary.PURPOSE_WORDS:
            is_purpose = word != "."
        previous = word
    return False
