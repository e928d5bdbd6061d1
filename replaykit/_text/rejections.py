"""Whether a tool turned a call down.

Many tools do not raise. They return `{"error": ...}`, a failing status, or a text such as
`Error: no such order`. Such a call changed nothing, so it counts neither as a required write nor
as a forbidden one, unless it may have happened all the same.
"""

import functools
import re

from replaykit._run.model import ToolCall
from replaykit._run.tree import Plain, leaves, text_of
from replaykit._text import vocabulary
from replaykit._text.commands import runs_commands
from replaykit._text.facts import Text, data_in
from replaykit._text.names import name_words
from replaykit._text.vocabulary import word_set

# A tool raises one of these to wait for a person, and is called again once they have answered.
_PAUSES = word_set("ApprovalRequired CallDeferred GraphInterrupt NodeInterrupt")
# What a program or a command prints when a service has turned its request down.
_PRINTED_REJECTION = re.compile(r"""["']errors["']: ?\[\s*\{""")
_PRINTED_SUCCESS = re.compile(
    r"""["']((ok|success)["']: ?[Tt]rue|data["']: ?\{\s*["']\w+["']: ?\{)"""
)
_OPENING_NOUN = re.compile(r"\W*([A-Za-z]+) (?!to |while |when |in |\w+ing |\d)[^:]")
_FAILURE_STATUSES = ("error", "failure", "failed", "declined", "rejected", "denied")
_HTTP_STATUS_KEYS = ("status", "status_code", "statusCode", "http_status")
_UNANSWERED_TEXT = re.compile(
    r"timeout|timed out|connection|(http |status\w*\W+)50[24]\b"
    r"|(exit_?code|returncode)\W+[1-9]",
    re.IGNORECASE,
)


def failed(call: ToolCall) -> bool:
    """Check whether a call raised, was cancelled, or returned an error in place of a result."""
    if call.raised is not None or was_cancelled(call):
        return True
    if _prints_a_rejection(call):
        return True
    match result := data_in(call.plain_result):
        case str():
            return _is_failure_text(result, call)
        case dict():
            return _has_error(result) or _has_failure_status(result, call)
    return False


def was_cancelled(call: ToolCall) -> bool:
    """Check whether the agent stopped waiting for a call. A stream may well be left unfinished."""
    return not call.finished and call.delivery == "awaitable"


def returned_false(call: ToolCall) -> bool:
    """Check whether a call's whole result is `False`, or that word in a log."""
    return call.plain_result is False or call.plain_result in ("false", "False")


def found_nothing(call: ToolCall) -> bool:
    """Check whether a failed call says that what it was asked for does not exist.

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
    """Check whether a call raised only to wait for a person, such as for their approval."""
    return call.raised is not None and call.raised.class_name in _PAUSES


def may_have_happened(call: ToolCall) -> bool:
    """Check whether a call that failed may have changed something.

    A lost connection says nothing of what the other end did, and a command may fail halfway.
    """
    if call.raised is not None:
        return bool(re.search("Cancelled|Timeout|Connection", call.raised.class_name))
    return was_cancelled(call) or bool(_UNANSWERED_TEXT.search(text_of(call.plain_result)))


def _prints_a_rejection(call: ToolCall) -> bool:
    """Check whether a program or a command printed a response that turns its request down."""
    printed = call.plain_result
    if not isinstance(printed, str) or not runs_commands(call.name):
        return False
    return bool(_PRINTED_REJECTION.search(printed)) and not _PRINTED_SUCCESS.search(printed)


def _is_failure_text(text: str, call: ToolCall) -> bool:
    """Check whether a text reports a failure, and does not merely echo the call's own words."""
    if not _reads_as_a_failure(text):
        return False
    # `Error log cleared` is what `clear_error_log` says when all is well.
    opening = _OPENING_NOUN.match(text)
    if opening and _is_among(opening[1], name_words(call.name)):
        text = text.replace(opening[1], "it", 1)
    for _, given in leaves(call.plain_args):
        if isinstance(given, str) and vocabulary.FAILURE_TEXT.match(given):
            text = text.replace(given, "it")
    return bool(vocabulary.FAILURE_TEXT.match(text))


@functools.lru_cache(maxsize=32)
def _reads_as_a_failure(text: str) -> bool:
    """Check a text against the words for failure.

    This is cached because each mutation of a golden asks again, and one long word is slow to read.
    """
    return "\n\n" not in text.strip() and bool(vocabulary.FAILURE_TEXT.match(text))


def _has_error(result: dict[str, Plain]) -> bool:
    """Check whether a result has an error, or says that it was no success."""
    for key in ("error", "is_error", "isError"):
        if result.get(key) and result[key] not in ("none", "None", "null"):
            return True
    if result.get("ok") is False or result.get("success") is False:
        return True
    # A list of errors beside anything else may be that of a partial success.
    return [key for key, value in result.items() if value] == ["errors"]


def _has_failure_status(result: dict[str, Plain], call: ToolCall) -> bool:
    """Check for a failing status, HTTP status or exit code.

    A tool that was asked to decline something has succeeded if the status is `declined`.
    """
    status = str(result.get("status")).lower()
    if status in _FAILURE_STATUSES:
        given = [leaf for _, leaf in leaves(call.plain_args) if isinstance(leaf, str)]
        return not _is_among(status, [*name_words(call.name)[:1], *given])
    codes = {key: value for key, value in result.items() if type(value) is int}
    if any(400 <= codes.get(key, 0) < 600 for key in _HTTP_STATUS_KEYS):
        return True
    return any(codes.get(key) for key in ("exit_code", "exitCode", "returncode"))


def _is_among(word: str, others: list[str]) -> bool:
    """Check whether a word is one of some others, in any tense."""
    stem, *stems = (re.sub(r"(ied|ed|e|y|s)$", "", each.lower()) for each in (word, *others))
    return stem in stems
