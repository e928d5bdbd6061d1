"""Whether a tool turned a call down.

Many tools do not raise. They return `{"error": ...}`, a failing status, or a text such as
`Error: no such order`. Such a call changed nothing, so it neither counts as a required write nor
as a forbidden one.
"""

import functools

from replaykit._run.model import ToolCall
from replaykit._run.tree import Plain, leaves, text_of
from replaykit._text.commands import runs_commands
from replaykit._text.facts import data_in
from replaykit._text.names import name_words
from replaykit._text.vocabulary import LATEST, Version2, Words, at_least_2


def failed(call: ToolCall, words: Words = LATEST) -> bool:
    """Whether a call raised, or returned an error in place of a result."""
    if call.raised is not None:
        return True
    if isinstance(words, Version2) and _prints_a_rejection(call, words):
        return True
    match result := data_in(call.plain_result, words):
        case str():
            return _is_failure_text(result, call, words)
        case dict():
            return _has_error(result, words) or _has_failure_status(result, call, words)
    return False


def is_pause(call: ToolCall, words: Words = LATEST) -> bool:
    """Whether a call raised only to wait for a person, such as for their approval."""
    return call.raised is not None and call.raised.class_name in at_least_2(words).pauses


def may_have_happened(call: ToolCall, words: Words = LATEST) -> bool:
    """A lost connection says nothing of what the other end did, and a command may fail halfway."""
    if call.raised is not None:
        return bool(words.unanswered_exception.search(call.raised.class_name))
    return bool(words.unanswered_text.search(text_of(call.plain_result)))


def _prints_a_rejection(call: ToolCall, words: Version2) -> bool:
    """A program or command ends well although its request failed, and prints the response."""
    printed = call.plain_result
    if not isinstance(printed, str) or not runs_commands(call.name, words):
        return False
    return bool(words.printed_rejection.search(printed)) and not words.printed_success.search(
        printed
    )


def _is_failure_text(text: str, call: ToolCall, words: Words) -> bool:
    if not _reads_as_a_failure(text, words):
        return False
    # `Error log cleared` is what `clear_error_log` says when all is well.
    opening = words.opening_noun.match(text)
    if opening and _is_among(opening[1], name_words(call.name, words), words):
        text = text.replace(opening[1], "it", 1)
    for _, given in leaves(call.plain_args):
        if isinstance(given, str) and words.failure_text.match(given):
            text = text.replace(given, "it")
    return bool(words.failure_text.match(text))


@functools.lru_cache(maxsize=32)
def _reads_as_a_failure(text: str, words: Words) -> bool:
    """Each mutation of a golden asks again, and a result that is one long word is slow to read."""
    return "\n\n" not in text.strip() and bool(words.failure_text.match(text))


def _has_error(result: dict[str, Plain], words: Words) -> bool:
    for key in words.error_keys:
        if result.get(key) and result[key] not in words.no_error_values:
            return True
    if any(result.get(key) is False for key in words.success_keys):
        return True
    # A list of errors beside anything else may be that of a partial success.
    return [key for key, value in result.items() if value] == [words.error_list_key]


def _has_failure_status(result: dict[str, Plain], call: ToolCall, words: Words) -> bool:
    """A tool that was asked to decline something has succeeded if that is `declined`."""
    status = str(result.get(words.status_key)).lower()
    if status in words.failure_statuses:
        given = [leaf for _, leaf in leaves(call.plain_args) if isinstance(leaf, str)]
        return not _is_among(status, [*name_words(call.name, words)[:1], *given], words)
    codes = {key: value for key, value in result.items() if type(value) is int}
    if any(400 <= codes.get(key, 0) < 600 for key in words.http_status_keys):
        return True
    return any(codes.get(key) for key in words.exit_code_keys)


def _is_among(word: str, others: list[str], words: Words) -> bool:
    """In any tense."""
    stems = [words.tense.sub("", each.lower()) for each in others]
    return words.tense.sub("", word.lower()) in stems
