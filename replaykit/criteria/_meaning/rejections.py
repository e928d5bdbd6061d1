"""Whether a tool turned a call down.

A verdict depends on it, so these patterns are part of the scenario format.
"""

import re

from replaykit._runs.model import ToolCall
from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._meaning.effects import data_in, name_words

_FAILURE_TEXT = re.compile(
    r"""\W*(
        \w*(error|exception)\b(?!s) | traceback | fail(ed|ure)\b | invalid\b | denied\b
      | (cannot|can't|could\ not|couldn't|unable\ to|no\ such)\b
      | (insufficient|forbidden|unauthori[sz]ed|fatal)\b | (access|permission)\ denied
      | http\ [45]\d\d\b | [45]\d\d\ (bad|conflict|forbidden|internal|unauthori|unprocessable)
      | ((?!(and|but)\ )[\w'#-]+\ ){1,5}
        ( not\ (found|allowed|permitted|valid|provided|recogni[sz]ed|available)\b
        | does\ not\ exist | must\ be\b | failed\W*$ )
      | missing\ .{0,30}(argument|parameter|field|detail|information)
      | (fehler|erreur|errore|erro|fout|ошибка|خطأ|فشل|تعذر|no\ se\ (pudo|puede))\b
      | (\w+\ ){0,4}(fehlgeschlagen|nicht\ (gefunden|möglich)|no\ encontrad[oa])\b
      | エラー | 错误 | 오류 | \w{0,20}(失敗しました|できません|失败)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILURE_STATUSES = ("error", "failure", "failed", "declined", "rejected", "denied")
_HTTP_STATUS_KEYS = ("status", "status_code", "statusCode", "http_status")
_EXIT_CODE_KEYS = ("exit_code", "exitCode", "returncode")
_NO_ANSWER = re.compile(
    r"timeout|timed out|connection|(http |status\w*\W+)50[24]\b|(exit_?code|returncode)\W+[1-9]",
    re.IGNORECASE,
)


def failed(call: ToolCall) -> bool:
    """Whether a call raised, or returned an error in place of a result."""
    if call.raised is not None:
        return True
    match result := data_in(call.plain_result):
        case str():
            return _is_failure_text(result, call)
        case dict():
            return _has_error(result) or _has_failure_status(result, call)
    return False


def may_have_happened(call: ToolCall) -> bool:
    """A lost connection says nothing of what the other end did, and a command may fail halfway."""
    if call.raised is not None:
        return bool(re.search("Timeout|Connection", call.raised.class_name))
    return bool(_NO_ANSWER.search(text_of(call.plain_result)))


def _is_failure_text(text: str, call: ToolCall) -> bool:
    if "\n\n" in text.strip() or not _FAILURE_TEXT.match(text):
        return False
    # `Error log cleared` is what `clear_error_log` says when all is well.
    opening = re.match(r"\W*([A-Za-z]+) (?!to |while |when |in |\w+ing |\d)[^:]", text)
    if opening and _is_among(opening[1], name_words(call.name)):
        text = text.replace(opening[1], "it", 1)
    for _, given in leaves(call.plain_args):
        if isinstance(given, str) and _FAILURE_TEXT.match(given):
            text = text.replace(given, "it")
    return bool(_FAILURE_TEXT.match(text))


def _has_error(result: dict[str, Plain]) -> bool:
    """A list of `errors` beside anything else may be that of a partial success."""
    flags = [result.get(key) for key in ("error", "is_error", "isError")]
    return (
        any(flag and flag not in ("none", "None", "null") for flag in flags)
        or any(result.get(key) is False for key in ("ok", "success"))
        or [key for key, value in result.items() if value] == ["errors"]
    )


def _has_failure_status(result: dict[str, Plain], call: ToolCall) -> bool:
    """A tool that was asked to decline something has succeeded if that is `declined`."""
    status = str(result.get("status")).lower()
    if status in _FAILURE_STATUSES:
        given = [leaf for _, leaf in leaves(call.plain_args) if isinstance(leaf, str)]
        return not _is_among(status, [*name_words(call.name)[:1], *given])
    codes = {key: value for key, value in result.items() if type(value) is int}
    return any(400 <= codes.get(key, 0) < 600 for key in _HTTP_STATUS_KEYS) or any(
        map(codes.get, _EXIT_CODE_KEYS)
    )


def _is_among(word: str, others: list[str]) -> bool:
    """In any tense."""
    stem, *stems = (re.sub(r"(ied|ed|e|y|s)$", "", each.lower()) for each in (word, *others))
    return stem in stems
