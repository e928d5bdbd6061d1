"""Chatting with the agent, and making a scenario of the chat. Its tools really execute."""

from typing import Annotated

from fastapi import Depends, Response

from replaykit._authoring.draft import discard_draft
from replaykit._authoring.promote import promote_run
from replaykit._errors import RecordingError, UsageError
from replaykit._server import bodies
from replaykit._server.api.cases import promotion_answer
from replaykit._server.api.common import EventStream, LastEventId, answer, events_of, new_router
from replaykit._server.evals import CurrentEvals
from replaykit._server.processes.chats import ChatProcess
from replaykit._server.sizes import takes_files
from replaykit._server.workspace import editing

router = new_router("chats")


def _current_chat(evals: CurrentEvals, chat_id: str) -> ChatProcess:
    return evals.chat(chat_id)


_CurrentChat = Annotated[ChatProcess, Depends(_current_chat)]


@router.get("/chats")
def list_chats(evals: CurrentEvals) -> Response:
    """The latest that this server started, the newest first."""
    return answer([chat.data() for chat in evals.chats.of(evals.agent)])


@router.post("/chats", status_code=201)
def start_chat(evals: CurrentEvals) -> Response:
    """Start the agent in a fresh process. Its tools will really execute, as `notices` says."""
    return answer(evals.chats.start(evals.project, evals.agent).data(), 201)


@router.get("/chats/{chat_id}")
def get_chat(chat: _CurrentChat) -> Response:
    return answer(chat.data())


@router.delete("/chats/{chat_id}")
def end_chat(evals: CurrentEvals, chat: _CurrentChat) -> Response:
    """End it now, even in the middle of a turn."""
    chat.stop()
    chat.ended.wait()
    discard_draft(evals.project, chat.draft_name)
    return answer(chat.data())


@router.post("/chats/{chat_id}/messages", status_code=202)
@takes_files
def send_message(chat: _CurrentChat, body: bodies.Message) -> Response:
    """Start a turn. A `turn` event ends it, or `refused` if the agent cannot take these inputs."""
    if body.message is None and body.payload is None and not body.files:
        raise UsageError("There is nothing to send. Type a message, or give a payload or a file.")
    chat.say(body.model_dump())
    return answer(chat.data(), 202)


@router.get("/chats/{chat_id}/events", response_class=EventStream)
def follow_chat(chat: _CurrentChat, last_event_id: LastEventId = 0) -> Response:
    """Its events from the first, or after `Last-Event-ID`. The last is `end`."""
    return EventStream(events_of(chat, last_event_id))


@router.post("/chats/{chat_id}/promote", status_code=201)
def make_case_of_chat(evals: CurrentEvals, chat: _CurrentChat, body: bodies.Promotion) -> Response:
    """End the chat, and make a scenario of it."""
    evals.require_free(body.name)
    if not chat.run.turns:
        raise UsageError("The agent has not answered yet, so there is nothing to save.")
    chat.finish()
    is_bad = body.is_bad or chat.went_wrong
    if chat.spoilt and not is_bad:
        raise RecordingError(f"{body.name} was not saved: {chat.spoilt}.")
    with editing:
        made = promote_run(evals.project, body.name, chat.run, bad=is_bad, rubric=body.rubric)
    chat.saved_as = made.name
    discard_draft(evals.project, chat.draft_name)
    return promotion_answer(evals, made)
