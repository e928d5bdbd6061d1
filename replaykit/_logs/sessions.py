"""Unwrap the messages in the session files of Google's ADK and of Claude Code.

Both keep a provider's own messages inside entries of theirs, among much bookkeeping. The functions
here return lists that `read_messages` takes: messages, and events for what is no message.
"""

from collections import Counter
from typing import Any

from replaykit._errors import UsageError
from replaykit._llm.content import (
    Call,
    Event,
    LeftOut,
    Reply,
    Result,
    UserMessage,
    arguments_in,
    as_list,
    first,
    tables,
)
from replaykit._llm.gemini import function_response
from replaykit._run.messages import content_text
from replaykit._run.traffic import Json

# Google's Agent Development Kit, which stores Gemini's contents.
#
# A session is a list of events. An evalset has cases, each a list of invocations: the user's
# content, the calls that are expected, often without their results, and the final response. Its
# first version had `query`, `expected_tool_use` and `reference` for those.

_STATE = LeftOut("the state that the session starts with")


def is_adk_session(data: Any) -> bool:
    """Check whether data is a session, or just its events."""
    events = tables(data.get("events") if isinstance(data, dict) else data)
    return any("author" in event and first(event.get("content"), "parts") for event in events)


def adk_session_messages(session: Any) -> list[Any]:
    """Return the contents of a session's events, without the pieces of those that were streamed."""
    messages = []
    for event in tables(session.get("events") if isinstance(session, dict) else session):
        content = event.get("content") or {}
        if first(content, "parts") and not event.get("partial"):
            role = "user" if event.get("author") == "user" else "model"
            messages.append({**content, "role": role})
    return messages


def adk_cases(data: Any) -> list[Json]:
    """Return the cases of an evalset, or none if the data is something else."""
    if listed := tables(first(data, "eval_cases")):
        return listed
    if _is_case(data):
        return [data]
    if any("query" in each and "expected_tool_use" in each for each in tables(data)):
        return [{"data": data}]
    return tables(data) if any(map(_is_case, tables(data))) else []


def adk_case_name(case: Json) -> Any:
    """Return the name that a case was given. A converted case has only its old file's path."""
    name = first(case, "eval_id", "name")
    return None if str(name).endswith(".json") else name


def adk_case_messages(case: Json) -> list[Any]:
    """Return a case as contents and events."""
    if first(case, "conversation_scenario"):
        raise UsageError("It is a plan for a simulated user, and holds no messages.")
    messages: list[Any] = []
    if first(first(case, "session_input", "initial_session"), "state"):
        messages.append(_STATE)
    for invocation in first(case, "conversation", "data") or []:
        messages += (
            _old_invocation_events(invocation)
            if "query" in invocation
            else _invocation_messages(invocation)
        )
        if invocation.get("rubrics"):
            messages.append(LeftOut("its rubrics"))
    if case.get("rubrics"):
        messages.append(LeftOut("its rubrics"))
    return messages


def _is_case(data: Any) -> bool:
    steps = tables(first(data, "conversation", "data"))
    return any(first(step, "user_content") or "expected_tool_use" in step for step in steps)


def _invocation_messages(invocation: Json) -> list[Any]:
    """Return one turn of a case: the user's content, the calls, and the final response."""
    messages = [{**first(invocation, "user_content"), "role": "user"}]
    between = first(invocation, "intermediate_data")
    messages += adk_session_messages(first(between, "invocation_events"))
    answers = [function_response(each) for each in tables(first(between, "tool_responses"))]
    calls: list[Any] = []
    for use in as_list(first(between, "tool_uses")):
        call = Call(use.get("id"), use["name"], arguments_in(use))
        calls += [call, _take_result(call, answers)]
    final = first(invocation, "final_response")
    return [*messages, *calls, *([{**final, "role": "model"}] if first(final, "parts") else [])]


def _take_result(call: Call, answers: list[Result]) -> Result:
    """Take a call's own result out of *answers*, or return an unknown result."""
    for answer in answers:
        if answer.name == call.name and (answer.id == call.id or not (answer.id and call.id)):
            answers.remove(answer)
            return answer
    return Result(call.id, None, call.name, known=False)


def _old_invocation_events(invocation: Json) -> list[Event]:
    """Return one turn of a case in the evalset's first version."""
    events: list[Event] = [UserMessage(str(invocation["query"]))]
    for use in as_list(invocation.get("expected_tool_use")):
        events.append(Call(None, use["tool_name"], use.get("tool_input") or {}))
        events.append(Result(None, use.get("mock_tool_output"), known="mock_tool_output" in use))
    if invocation.get("reference"):
        events.append(Reply(invocation["reference"]))
    return events


# The sessions that Claude Code and the Claude Agent SDK write, an entry a line.
#
# An entry wraps one of Anthropic's messages, or is bookkeeping. A response is split over several
# entries, each of which repeats its usage. A subagent's entries stand among those of the session.

# What the program writes in the user's name.
_NOT_TYPED = ("<command-", "<local-command-", "[Request interrupted")
_CLEAR = "<command-name>/clear<"


def claude_code_sessions(entries: Any) -> list[list[Any]]:
    """Return the messages of each session, or none if these are not such entries.

    After `/clear` the model sees nothing of what came before, so a new conversation starts there.
    """
    by_session: dict[tuple[str, int], list[Any]] = {}
    clears: Counter[str] = Counter()
    counted: set[str] = set()
    taken_back = _taken_back(tables(entries))
    for entry in filter(_is_message_entry, tables(entries)):
        session, message = str(first(entry, "session_id")), entry["message"]
        text = content_text(message.get("content")) if entry["type"] == "user" else ""
        clears[session] += text.startswith(_NOT_TYPED) and _CLEAR in text
        messages = by_session.setdefault((session, clears[session]), [])
        if entry.get("isSidechain") or entry.get("parent_tool_use_id"):
            messages.append(LeftOut("what a subagent did inside the call that started it"))
        elif str(entry.get("uuid")) in taken_back:
            messages.append(LeftOut("the turns that the user took back"))
        elif entry.get("isMeta") or entry.get("isCompactSummary"):
            continue
        elif entry["type"] == "user":
            if not text.startswith(_NOT_TYPED):
                messages.append(message)
        elif message.get("id") and str(message["id"]) in counted:
            messages.append({**message, "usage": None})
        else:
            counted.add(str(message.get("id")))
            messages.append(message)
    return [messages for messages in by_session.values() if messages]


def _taken_back(entries: list[Json]) -> set[str]:
    """Return the ids of the entries that were abandoned when the user rewound the session.

    Each entry names the one that it follows. After a rewind, the next prompt follows the same
    entry as an earlier prompt did, which is thereby dropped with all that came of it.
    """
    children: dict[str, list[str]] = {}
    for entry in entries:
        if entry.get("uuid") and entry.get("parentUuid"):
            children.setdefault(str(entry["parentUuid"]), []).append(str(entry["uuid"]))
    prompts: dict[tuple[str, str], list[str]] = {}
    for entry in filter(_is_typed_prompt, entries):
        if entry.get("parentUuid") or str(entry.get("uuid")) in children:
            place = str(first(entry, "session_id")), str(entry.get("parentUuid"))
            prompts.setdefault(place, []).append(str(entry.get("uuid")))
    dropped = [each for ids in prompts.values() for each in ids if each != ids[-1]]
    for each in dropped:
        dropped += children.pop(each, ())
    return set(dropped)


def _is_typed_prompt(entry: Json) -> bool:
    is_aside = any(map(entry.get, ("isSidechain", "isMeta", "isCompactSummary")))
    if is_aside or entry.get("type") != "user" or not _is_message_entry(entry):
        return False
    content = entry["message"].get("content")
    has_results = any(block.get("type") == "tool_result" for block in tables(content))
    return not has_results and not content_text(content).startswith(_NOT_TYPED)


def _is_message_entry(entry: dict[str, Any]) -> bool:
    return entry.get("type") in ("user", "assistant") and isinstance(entry.get("message"), dict)
