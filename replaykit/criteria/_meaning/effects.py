"""Guesses about what a tool does.

They choose what to check, never what is safe to execute. A verdict can depend on them, for a
tool that its scenario does not name, so these word lists are part of the scenario format.
"""

import ast
import functools
import itertools
import json
import re

from replaykit._runs.model import Effect
from replaykit._runs.values.tree import Plain


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READ_VERBS = _words(
    """analyse analyze browse calc calculate check classify compare compute count describe detect
    estimate evaluate exists explain extract fetch find get glob grep has head inspect is list load
    locate look lookup ls parse peek ping plan poll predict preview query quote read recall
    research retrieve scan scrape search select show stat summarise summarize think translate
    validate verify view whoami diff
    abrufen anzeigen lesen suche suchen buscar consultar leer listar obtener chercher"""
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
    """accept add adjust append apply approve block book buy charge commit confirm create credit
    debit decline decrement deny deploy deposit destroy downgrade drop empty escalate
    exchange exec execute forward grant import increment insert invite issue join kill
    launch lock log make merge migrate move notify order pause pay place post publish purge
    push rebuild record refund register reject renew reply reschedule reserve reset restart
    resume return revoke rollback rotate run save schedule sell send sign start stop store
    submit subscribe suspend sync terminate transfer trigger unlock upgrade upload withdraw
    write"""
)
# As often a thing as a way of reading, so a deed may follow: `load_balancer_delete`.
_READ_OR_NOUN = _words("estimate list load plan query quote scan search view")
_PLAIN_DEEDS = _words("add cancel create delete destroy rebuild remove restart subscribe update")
_WRITE_PHRASES = re.compile(
    r"(^|^\w+ )check (in|out)\b|^select (seat|plan|slot)|^load (funds|money)"
)
_OPPOSITES = [
    _words(each)
    for each in (
        "start stop", "enable disable", "lock unlock", "activate deactivate", "open close",
        "pause resume", "subscribe unsubscribe", "grant revoke", "attach detach", "mount unmount",
    )
]  # fmt: skip
# These are as often the thing as the deed: `order_status` reads, `refund_order` writes.
_ALSO_NOUNS = _words("book credit exchange issue log order post record refund return run store")
_SENDING = _words("charge forward notify pay refund reply send transfer")
_PEOPLE = _words("agent agents human humans manager operator person staff supervisor support")
_HANDING_OVER = _words("escalate hand handoff handover transfer")
_HAND_OVER_FILLERS = _words(
    "a call case chat conversation customer issue live off over request team ticket to user"
)


@functools.lru_cache(maxsize=4096)
def guess_effect(name: str, description: str = "") -> Effect:
    """A tool is taken to write unless its name, or else its description, says that it reads."""
    words = name_words(name.rpartition(".")[2])
    # In `get_or_create_user` and `check_in`, the first word is not the whole story.
    if {"and", "or"} & set(words) and _WRITE_VERBS & set(words):
        return "write"
    if words[:1] != ["get"] and _WRITE_PHRASES.search(" ".join(words)):
        return "write"
    if _PLAIN_DEEDS.intersection(words[-1:]) and _READ_VERBS.intersection(words) <= _READ_OR_NOUN:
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
    words = name_words(name.rpartition(".")[2])
    verbs = [word for word in words if word in _WRITE_VERBS]
    is_trial = verbs == ["run"] and words[-1] in ("tests", "pytest", "lint", "linter", "checks")
    return is_trial or (bool(verbs) and verbs[0] in _SETTING_VERBS)


@functools.lru_cache(maxsize=4096)
def switch_of(name: str) -> tuple[frozenset[str] | str, ...]:
    """What two tools that undo each other have in common, as `stop_app` and `start_app` do."""
    return tuple(
        next((pair for pair in _OPPOSITES if word in pair), word) for word in name_words(name)
    )


def is_safeguard(name: str) -> bool:
    return bool({"backup", "snapshot"}.intersection(name_words(name))) and not (
        {"delete", "remove", "restore"}.intersection(name_words(name))
    )


def is_write_verb(word: str) -> bool:
    return word in _WRITE_VERBS


def sends_out(name: str) -> bool:
    """Whether a tool sends a message or money, which cannot be taken back."""
    return bool(_SENDING.intersection(name_words(name.rpartition(".")[2])))


def hands_over(name: str) -> bool:
    """Whether a tool passes the conversation to a person."""
    words = set(name_words(name.rpartition(".")[2].rpartition("__")[2]))
    # In `transfer_to_support_account`, it is something else that is passed on.
    is_plain = "human" in words or words <= _HANDING_OVER | _PEOPLE | _HAND_OVER_FILLERS
    return is_plain and bool(words & _HANDING_OVER) and bool(words & _PEOPLE - {"agent", "agents"})


def data_in(result: Plain) -> Plain:
    """A result, parsed if it is JSON or a Python literal written out as text."""
    is_literal = isinstance(result, str) and result.lstrip().startswith(("{", "[", "```"))
    return _parsed(result) if is_literal else result


def name_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_named(name: str, words: str) -> bool:
    """Whether the last word of a name is one of these, given as `a|b`."""
    return any(re.fullmatch(words, word) for word in name_words(name)[-1:])


def is_identifier(name: str) -> bool:
    return bool({"id", "ids", "ref", "reference", "number", "key"} & set(name_words(name)))


def _is_view(words: list[str]) -> bool:
    return len(words) > 1 and words[-1] in _READ_NOUNS | _READ_VERBS - {"plan", "quote"}


def _changes(description: str) -> bool:
    return any(
        word in ("and", "then") and {following, following.removesuffix("s")} & _WRITE_VERBS
        for word, following in itertools.pairwise(name_words(description))
    )


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Plain:
    if text.lstrip().startswith("```"):
        fenced = re.fullmatch(r"```(?:json)?\s*([{\[].*)```", text.strip(), re.DOTALL)
        return data if fenced and not isinstance(data := _parsed(fenced[1]), str) else text
    for parse in (json.loads, lambda text: json.loads(json.dumps(ast.literal_eval(text.strip())))):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text
