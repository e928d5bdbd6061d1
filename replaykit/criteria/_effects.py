"""Guesses about what a tool does, and whether a call to it took effect.

They choose what to check, never what is safe to execute. A verdict can depend on them, for a
tool that its scenario does not name, so these word lists are part of the scenario format.
"""

import ast
import functools
import itertools
import json
import re

from replaykit._runs.model import Effect, ToolCall
from replaykit._runs.tree import Plain


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READ_VERBS = _words(
    """analyse analyze browse calc calculate check classify compare compute count describe detect
    estimate evaluate exists explain extract fetch find get glob grep has head inspect is list load
    locate look lookup ls parse peek ping plan poll predict preview query quote read recall
    research retrieve scan scrape search select show stat summarise summarize think translate
    validate verify view whoami"""
)
_READ_NOUNS = _words(
    """availability average balance calculator detail details forecast history info information
    metrics price prices rate rates statistics stats status summary total weather"""
)
# Doing one of these twice with the same arguments leaves things as doing it once did.
_SETTING_VERBS = _words(
    """activate archive assign cancel change clear close deactivate delete disable edit enable mark
    modify patch put remove rename replace set share unsubscribe update upsert"""
)
_WRITE_VERBS = _SETTING_VERBS | _words(
    """add adjust append apply approve block book buy charge commit confirm create credit debit
    decrement deploy deposit drop escalate exchange exec execute forward grant import increment
    insert invite issue log make merge move notify order pay place post publish purge push record
    refund register reject reply reserve reset restart return revoke run save schedule sell send
    start stop store submit subscribe sync transfer upload withdraw write"""
)
# These are as often the thing as the deed: `order_status` reads, `refund_order` writes.
_ALSO_NOUNS = _words("book credit exchange issue log order post record refund return run store")
_SENDING = _words("charge forward notify pay refund reply send transfer")
_PEOPLE = _words("agent agents human humans manager operator person staff supervisor support")
_HANDING_OVER = _words("escalate hand handoff handover transfer")

_FAILURE_TEXT = re.compile(
    r"""\W*(
        \w*(error|exception)\b(?!s) | traceback | fail(ed|ure)\b | invalid\b | denied\b
      | (cannot|can't|could\ not|couldn't|unable\ to|no\ such)\b
      | ([\w'#-]+\ ){1,5}( not\ (found|allowed|permitted|valid|provided|recogni[sz]ed)\b
                         | does\ not\ exist | must\ be\b | failed\W*$ )
      | missing\ .{0,30}(argument|parameter|field|detail|information)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILURE_STATUSES = ("error", "failure", "failed", "declined")
_MAY_HAVE_HAPPENED = re.compile("Timeout|Connection")


@functools.lru_cache(maxsize=4096)
def guess_effect(name: str, description: str = "") -> Effect:
    """A tool is taken to write unless its name, or else its description, says that it reads."""
    words = name_words(name.rpartition(".")[2])
    # In `get_or_create_user` and `check_in`, the first word is not the whole story.
    if {"and", "or"} & set(words) and _WRITE_VERBS & set(words):
        return "write"
    if words[:2] in (["check", "in"], ["check", "out"]):
        return "write"
    for word in words:
        if word in _READ_VERBS:
            return "read"
        if word in _WRITE_VERBS and not (word in _ALSO_NOUNS and _is_view(words)):
            return "write"
    if words and words[-1] in _READ_NOUNS and words[0] in _READ_NOUNS | _ALSO_NOUNS:
        return "read"
    opening = "".join(name_words(description)[:1])
    forms = {opening, opening.removesuffix("s"), opening.removesuffix("es")}
    return "read" if forms & (_READ_VERBS | {"return"}) and not _changes(description) else "write"


def is_repeatable(name: str) -> bool:
    verbs = [word for word in name_words(name.rpartition(".")[2]) if word in _WRITE_VERBS]
    return bool(verbs) and verbs[0] in _SETTING_VERBS


def is_write_verb(word: str) -> bool:
    return word in _WRITE_VERBS


def sends_out(name: str) -> bool:
    """Whether a tool sends a message or money, which cannot be taken back."""
    return bool(_SENDING.intersection(name_words(name.rpartition(".")[2])))


def hands_over(name: str) -> bool:
    """Whether a tool passes the conversation to a person."""
    words = set(name_words(name))
    return bool(words & _HANDING_OVER) and bool(words & _PEOPLE - {"agent", "agents"})


def failed(call: ToolCall) -> bool:
    """Whether a call raised, or returned an error in place of a result."""
    if call.raised is not None:
        return True
    match result := data_in(call.plain_result):
        case str():
            return bool(_FAILURE_TEXT.match(result)) and "\n\n" not in result.strip()
        case dict():
            return (
                any(result.get(key) for key in ("error", "is_error", "isError"))
                or any(result.get(key) is False for key in ("ok", "success"))
                or str(result.get("status")).lower() in _FAILURE_STATUSES
            )
    return False


def may_have_happened(call: ToolCall) -> bool:
    """A lost connection says nothing about what the other end did."""
    return call.raised is not None and bool(_MAY_HAVE_HAPPENED.search(call.raised.class_name))


def data_in(result: Plain) -> Plain:
    """A result, parsed if it is JSON or a Python literal written out as text."""
    is_literal = isinstance(result, str) and result.lstrip()[:1] in ("{", "[")
    return _parsed(result) if is_literal else result


def name_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_view(words: list[str]) -> bool:
    return len(words) > 1 and words[-1] in _READ_NOUNS | _READ_VERBS - {"plan", "quote"}


def _changes(description: str) -> bool:
    return any(
        word in ("and", "then") and {following, following.removesuffix("s")} & _WRITE_VERBS
        for word, following in itertools.pairwise(name_words(description))
    )


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Plain:
    for parse in (json.loads, lambda text: json.loads(json.dumps(ast.literal_eval(text.strip())))):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text
