"""Guesses about what a tool does, from its name and description.

They choose what to check, never what is safe to execute. A verdict can depend on them, for a
tool that its scenario does not name.
"""

import functools
import itertools
import re

from replaykit._run.model import Effect
from replaykit._text.vocabulary import LATEST, Version2, Words


@functools.lru_cache(maxsize=4096)
def guess_effect(name: str, description: str = "", words: Words = LATEST) -> Effect:
    """A tool is taken to write unless its name, or else its description, says that it reads."""
    parts = name_words(name.rpartition(".")[2], words)
    if name_contains_write_verb(parts, words):
        return "write"
    for part in parts:
        if part in words.read_verbs:
            return "read"
        if part in words.write_verbs and not (part in words.also_nouns and _is_view(parts, words)):
            return "write"
    if parts and parts[-1] in words.read_nouns and parts[0] in words.read_nouns | words.also_nouns:
        return "read"
    return "read" if _is_described_as_reading(description, words) else "write"


@functools.lru_cache(maxsize=4096)
def switch_of(name: str, words: Words = LATEST) -> tuple[str, ...]:
    """What two tools that undo each other have in common, as `stop_app` and `start_app` do."""
    pairs = {word: pair for pair in words.opposites for word in pair.split()}
    return tuple(pairs.get(part, part) for part in name_words(name, words))


@functools.lru_cache(maxsize=4096)
def hands_over(name: str, words: Words = LATEST) -> bool:
    """Whether a tool passes the conversation to a person."""
    parts = set(name_words(name.rpartition(".")[2].rpartition("__")[2], words))
    if not parts & words.handing_over or not parts & words.people:
        return False
    # In `transfer_to_support_account`, it is something else that is passed on.
    others = parts - words.handing_over - words.people - words.hand_over_fillers
    return bool(parts & words.surely_people) or not others


def name_words(name: str, words: Words = LATEST) -> list[str]:
    """The words of a name in snake case or camel case."""
    return [word.lower() for word in words.name_word.findall(name)]


def is_named(name: str, endings: str, words: Words = LATEST) -> bool:
    """Whether the last word of a name is one of the *endings*, given as `a|b`."""
    return any(re.fullmatch(endings, word) for word in name_words(name, words)[-1:])


def is_identifier(name: str, words: Words = LATEST) -> bool:
    return not words.identifier_words.isdisjoint(name_words(name, words))


def name_contains_write_verb(parts: list[str], words: Words) -> bool:
    """In `get_or_create_user` and `check_in`, the first word is not the whole story."""
    if words.name_joints.intersection(parts) and words.write_verbs.intersection(parts):
        return True
    if words.write_phrases.search(" ".join(parts)):
        return True
    ends_in_a_deed = bool(words.plain_deeds.intersection(parts[-1:]))
    return ends_in_a_deed and words.read_verbs.intersection(parts) <= words.read_or_noun


def _is_view(parts: list[str], words: Words) -> bool:
    endings = words.read_nouns | (words.read_verbs - words.no_view_endings)
    return len(parts) > 1 and parts[-1] in endings


def _is_described_as_reading(description: str, words: Words) -> bool:
    """It opens with a verb of reading, and no `and` leads on to a verb of writing."""
    sentence = name_words(description, words)
    if not sentence:
        return False
    forms = {sentence[0], *(sentence[0].removesuffix(ending) for ending in words.verb_endings)}
    if not forms & (words.read_verbs | words.reading_openings):
        return False
    for word, following in itertools.pairwise(sentence):
        verbs = {following, following.removesuffix(words.verb_endings[0])}
        if word in words.sentence_joints and verbs & words.write_verbs:
            return False
    return not (isinstance(words, Version2) and _offers_a_deed(description, words))


def _offers_a_deed(description: str, words: Version2) -> bool:
    """As `List, create or delete events` does, and `Reads a note. Can also edit it.`"""
    is_among_verbs, is_purpose, previous = True, False, ""
    for word in words.description_word.findall(description.lower()):
        forms = {word, *(word.removesuffix(ending) for ending in words.verb_endings)}
        if previous in words.verb_joints and not is_purpose:
            if is_among_verbs and forms & (words.write_verbs - words.reading_openings):
                return True
            # Further on, a comma or a slash rather lists things: `by state, update time or name`.
            if previous.isalpha() and forms & words.described_deeds:
                return True
        if word not in words.verb_joints and not forms & words.read_verbs:
            is_among_verbs = False
        if word == "." or word in words.purpose_words:
            is_purpose = word != "."
        previous = word
    return False
