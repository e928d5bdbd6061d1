"""Whether a tool turned a call down.

Many tools do not raise. They return `{"error": ...}`, a failing status, or a text such as
`Error: no such order`. Such a call changed nothing, so it neither counts as a required write nor
as a forbidden one.
"""

import functools

from replaykit._run.model import ToolCall
from replaykit._run.tree import Plain, leaves, text_of
from replaykit._text import vocabulary
from replaykit._text.commands import runs_commands
from replaykit._text.facts import Text, data_in
from replaykit._text.names import name_words


def failed(call: ToolCall) -> bool:
    """Whether a call raised, or returned an error in place of a result."""
    if call.raised is not None:
        return True
    if _prints_a_rejection(call):
        return True
    match result := data_in(call.plain_result):
        case str():
            return _is_failure_text(result, call)
        case dict():
            return _has_error(result) or _has_failure_status(result, call)
    return False


def found_nothing(call: ToolCall) -> bool:
    """Whether a failed call says that what it was asked for does not exist.

    A bug can raise such words too, about a module, a table or a key. So an exception counts only
    if it names one of the call's values, or a word from the name of the tool or of an argument.
    """
    said = call.error or text_of(call.plain_result)
    if not vocabulary.NOTHING_FOUND.search(said):
        return False
    if call.raised is None:
        return True
    words = {word for name in (call.name, *call.plain_args) for word in name_words(name)}
    values = [value for _, value in leaves(call.plain_args) if value]
    return not words.isdisjoint(name_words(said)) or any(map(Text(said).mentions, values))


def is_pause(call: ToolCall) -> bool:
    """Whether a call raised only to wait for a person, such as for their approval."""
    return call.raised is not None and call.raised.class_name in vocabulary.PAUSES


def may_have_happened(call: ToolCall) -> bool:
    """A lost connection says nothing of what the other end did, and a command may fail halfway."""
    if call.raised is not None:
        return bool(vocabulary.UNANSWERED_EXCEPTION.search(call.raised.class_name))
    return bool(vocabulary.UNANSWERED_TEXT.search(text_of(call.plain_result)))


def _prints_a_rejection(call: ToolCall) -> bool:
    """A program or command ends well although its request failed, and prints the response."""
    printed = call.plain_result
    if not isinstance(printed, str) or not runs_commands(call.name):
        return False
    return bool(
        vocabulary.PRINTED_REJECTION.search(printed)
    ) and not vocabulary.PRINTED_SUCCESS.search(printed)


def _is_failure_text(text: str, call: ToolCall) -> bool:
    if not _reads_as_a_failure(text):
        return False
    # `Error log cleared` is what `clear_error_log` says when all is well.
    opening = vocabulary.OPENING_NOUN.match(text)
    if opening and _is_among(opening[1], name_words(call.name)):
        text = text.replace(opening[1], "it", 1)
    for _, given in leaves(call.plain_args):
        if isinstance(given, str) and vocabulary.FAILURE_TEXT.match(given):
            text = text.replace(given, "it")
    return bool(vocabulary.FAILURE_TEXT.match(text))


@functools.lru_cache(maxsize=32)
def _reads_as_a_failure(text: str) -> bool:
    """Each mutation of a golden asks again, and a result that is one long word is slow to read."""
    return "\n\n" not in text.strip() and bool(vocabulary.FAILURE_TEXT.match(text))


def _has_error(result: dict[str, Plain]) -> bool:
    for key in vocabulary.ERROR_KEYS:
        if result.get(key) and result[key] not in vocabulary.NO_ERROR_VALUES:
            return True
    if any(result.get(key) is False for key in vocabulary.SUCCESS_KEYS):
        return True
    # A list of errors beside anything else may be that of a partial success.
    return [key for key, value in result.items() if value] == [vocabulary.ERROR_LIST_KEY]


def _has_failure_status(result: dict[str, Plain], call: ToolCall) -> bool:
    """A tool that was asked to decline something has succeeded if that is `declined`."""
    status = str(result.get(vocabulary.STATUS_KEY)).lower()
    if status in vocabulary.FAILURE_STATUSES:
        given = [leaf for _, leaf in leaves(call.plain_args) if isinstance(leaf, str)]
        return not _is_among(status, [*name_words(call.name)[:1], *given])
    codes = {key: value for key, value in result.items() if type(value) is int}
    if any(400 <= codes.get(key, 0) < 600 for key in vocabulary.HTTP_STATUS_KEYS):
        return True
    return any(codes.get(key) for key in vocabulary.EXIT_CODE_KEYS)


def _is_among(word: str, others: list[str]) -> bool:
    """In any tense."""
    stems = [vocabulary.TENSE.sub("", each.lower()) for each in others]
    return vocabulary.TENSE.sub("", word.lower()) in stems
