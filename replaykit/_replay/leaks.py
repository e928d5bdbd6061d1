"""Notice an agent that carries its conversation from one trial into the next.

That happens when a module holds the history, or an agent object does. The trials are then no
longer alike, and one may pass on what it learnt in another. It shows in any framework: a trial's
first request to the model already holds a message that was meant for another trial.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from replaykit._reports.trial import Trial
from replaykit._runs.model import Run
from replaykit._runs.traffic import Json, joined_request
from replaykit._runs.values.tree import nodes

_CONVERSATION_KEYS = ("messages", "input", "contents")
_SHORTEST_QUOTE = 12
"""A shorter message could stand inside any text by chance."""


def leak_warnings(trials: Sequence[Trial]) -> list[str]:
    """One for each agent that carries state."""
    messages = {turn.message for trial in trials for turn in trial.run.turns if turn.message}
    warnings: dict[str | None, str] = {}
    for trial in trials:
        if trial.run.agent not in warnings and _starts_with_history(trial, messages):
            warnings[trial.run.agent] = (
                f"{trial.run.agent_name} carries state from one trial into the next: in "
                f"{trial.scenario}, its first request to the model already held an earlier "
                "conversation. Make what holds the history once a trial, with provide= or thread=."
            )
    return list(warnings.values())


def _starts_with_history(trial: Trial, messages: Iterable[str]) -> bool:
    request = _first_request(trial.run)
    if request is None:
        return False
    recorded = _first_request(trial.golden)
    if recorded is None:
        recorded = {"messages": [trial.run.turns[0].message]}
    elif request.get("previous_response_id") and not recorded.get("previous_response_id"):
        return True
    sent, expected = _conversation(request), _conversation(recorded)
    if len(sent) <= len(expected):
        return False
    return any(_quotes(sent, message) > _quotes(expected, message) for message in messages)


def _first_request(run: Run) -> Json | None:
    if not run.turns or not run.turns[0].exchanges:
        return None
    first = run.turns[0].exchanges[0]
    return joined_request(first.request, run.request_links, run.request_parts)


def _conversation(request: Json) -> list[Any]:
    for key in _CONVERSATION_KEYS:
        if isinstance(request.get(key), list):
            return list(request[key])
    return []


def _quotes(conversation: list[Any], message: str) -> int:
    """How many of its texts are that message, or hold it."""
    texts = [text for _, text in nodes(conversation) if isinstance(text, str)]
    if len(message) < _SHORTEST_QUOTE:
        return texts.count(message)
    return sum(message in text for text in texts)
