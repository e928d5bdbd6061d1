"""Make a logged conversation fit to be a golden, and say what that took.

`import` and `record --from-messages` share this. A golden has to be whole, and a log often is not:
it stops after the user's last message, or before a call's result.
"""

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._runs.logs.conversation import Conversation, LoggedTurn
from replaykit._runs.logs.files import Parsed, is_named_as_lines, parse_json, text_in
from replaykit._runs.logs.finding import Found, find_conversations, holds_many
from replaykit._runs.logs.formats.pydantic_ai import is_output_tool
from replaykit._runs.logs.strangers import described_text
from replaykit._runs.model import Run, logged_run

_MOST_TURNS_NAMED = 5


@frozen
class Golden:
    """A run from a log."""

    run: Run
    notes: list[str]
    """What the user should hear about it."""


def conversations_in(parsed: Parsed, source: str) -> list[Found]:
    """Refuses a file with a broken line, unless each line is a whole conversation."""
    if parsed.broken and not holds_many(parsed.data):
        raise UsageError(f"{source}, {parsed.broken[0]}")
    try:
        return find_conversations(parsed.data)
    except UsageError as error:
        if parsed.lines and not is_named_as_lines(source):
            source += ", read as a *.jsonl file"
        raise UsageError(f"{source}: {error}") from None


def only_golden(content: bytes, source: str, agent: str | None) -> Golden:
    """The conversation in a file that is to hold just one, in which each call has ended."""
    text = text_in(content, source)
    parsed = parse_json(text, source)
    if parsed is None:
        what = described_text(text) or "a table or plain text. For cases, use `replaykit import`."
        raise UsageError(f"{source} is not valid JSON. It seems to be {what}")
    found = conversations_in(parsed, source)
    if parsed.broken:
        raise UsageError(f"{source}, {parsed.broken[0]}")
    if len(found) != 1:
        raise UsageError(
            f"{source} holds {len(found)} conversations. Put the one to record in a file, "
            "or make a scenario of each with `replaykit import`."
        )
    try:
        return as_golden(found[0], agent, needs_results=True)
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None


def as_golden(found: Found, agent: str | None, needs_results: bool = False) -> Golden:
    """Without *needs_results*, a call is kept even if the log stops before its result."""
    conversation = found.conversation
    if conversation is None:
        raise UsageError(found.problem)
    if not any(turn.is_answered for turn in conversation.turns):
        raise UsageError("It holds no exchange: no message from a user that was answered.")
    notes = [f"left out {what}{_in(turns)}." for what, turns in conversation.left_out.items()]
    while not conversation.turns[-1].is_answered:
        notes.append(f"left out turn {len(conversation.turns)}, which the log has no answer to.")
        conversation.turns.pop()
    for turn in conversation.turns:
        _end_calls(turn, needs_results)
    return Golden(evolve(logged_run(conversation), agent=agent), [*notes, *_gaps(conversation)])


def _end_calls(turn: LoggedTurn, needs_results: bool) -> None:
    for call in [call for call in turn.calls if not call.finished]:
        if is_output_tool(call.name):
            turn.calls.remove(call)
            turn.reply = call.arguments
        elif needs_results:
            raise UsageError(
                f"In turn {call.turn}, the call to {call.name} has no result. "
                "Add it, or remove the turn."
            )
        else:
            call.finished, call.known = True, False


def _gaps(conversation: Conversation) -> list[str]:
    """What the log itself lacks."""
    gaps = []
    numbered = list(enumerate(conversation.turns, 1))
    if unknown := dict.fromkeys(call.name for call in conversation.calls if not call.known):
        gaps.append(
            f"the log holds no result of {', '.join(unknown)}. The calls are checked, but a "
            "replay has no recorded answer for them."
        )
    if silent := [number for number, turn in numbered if turn.reply is None]:
        gaps.append(f"the log holds no reply{_in(silent)}, so none is checked there.")
    if unasked := [number for number, turn in numbered if not turn.message]:
        gaps.append(f"the log holds no text from the user{_in(unasked)}, so none will be sent.")
    return gaps


def _in(turns: list[int]) -> str:
    if not turns:
        return ""
    shown = ", ".join(map(str, turns[:_MOST_TURNS_NAMED]))
    more = " and others" if turns[_MOST_TURNS_NAMED:] else ""
    return f" (turn{'s' if turns[1:] else ''} {shown}{more})"
