"""A FastAPI endpoint as an agent, and a streamed response as an agent's result."""

import json
import sys
import types
from contextlib import asynccontextmanager
from typing import Annotated

import pytest
from cli.shell import run
from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, Header, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.testclient import TestClient
from pydantic import BaseModel
from replay.trial_helpers import expect, names, record

import replaykit


class Ask(BaseModel):
    message: str
    session_id: str = "shared"


class Till:
    """Refunds whatever its amount is now, and remembers what it has really paid."""

    def __init__(self):
        self.amount = 49.9
        self.paid = []
        self.events = []

        @replaykit.tool
        def refund(order_id: str, amount: float) -> str:
            self.paid.append(amount)
            return "refunded"

        self.refund = lambda: refund("A-1", self.amount)

    async def body(self):
        yield f"data: {json.dumps({'type': 'tool', 'content': self.refund()})}\n\n"
        for piece in ("I refunded ", f"{self.amount}."):
            yield f"data: {json.dumps({'type': 'token', 'content': piece})}\n\n"

    @asynccontextmanager
    async def lifespan(self, app):
        self.events.append("up")
        app.state.till = self
        yield {"shop": "Corner"}
        del app.state.till
        self.events.append("down")

    def check(self):
        """The right amount passes, a wrong one fails, and neither is paid."""
        self.paid.clear()
        expect("pass")
        self.amount = 499.0
        expect("fail", "refund", "499")
        assert self.paid == []


@pytest.fixture
def till():
    return Till()


@pytest.fixture
def publish(monkeypatch):
    """Put an app and its endpoint in the module `app`, and the app among the endpoint's globals."""

    def publish(**members):
        module = types.ModuleType("app")
        vars(module).update(members)
        monkeypatch.setitem(sys.modules, "app", module)
        monkeypatch.setitem(globals(), "served", members.get("router", members["app"]))

    return publish


@pytest.mark.parametrize("is_async", [True, False])
def test_a_streamed_response_is_recorded_through_its_body(till, is_async):
    def support(message: str):
        return StreamingResponse(till.body())

    async def asupport(message: str):
        return support(message)

    with replaykit.record(
        "story", agent=replaykit.agent(asupport if is_async else support)
    ) as chat:
        assert chat.say("Refund A-1.") == "I refunded 49.9."
    assert names(chat.run) == ["refund"]
    till.check()


def test_a_response_whose_body_is_never_read_is_not_saved(till):
    support = replaykit.agent(lambda message: StreamingResponse(till.body()))
    with pytest.raises(replaykit.RecordingError, match="turn 1 was cut short"):
        record(support)


@pytest.mark.parametrize("named", ["app:chat", "app:app"])
def test_an_endpoint_is_an_agent_as_it_stands(till, publish, named):
    app = FastAPI(lifespan=till.lifespan)
    router = APIRouter(prefix="/v1")
    sessions = []

    def connection(request: Request):
        till.events.append("open")
        yield request.app.state.till
        till.events.append("close")

    @router.post("/chat")
    async def chat(ask: Ask, request: Request, till: Annotated[Till, Depends(connection)]):
        assert request.state.shop == "Corner"
        sessions.append(ask.session_id)
        return StreamingResponse(till.body(), media_type="text/event-stream")

    app.include_router(router)
    publish(app=app, router=router, chat=chat)
    assert "agent> I refunded 49.9." in run(f"record story --agent {named} -m 'Refund A-1.'").output
    assert till.events == ["up", "open", "close", "down"]

    replaykit.replay(mode="dry", trials=4, agent=named).assert_passed()
    assert len(set(sessions)) == 5
    assert till.events.count("up") == till.events.count("down")
    till.amount = 499.0
    expect("fail", "refund", "499", agent=named)
    assert till.paid == [49.9]


@pytest.mark.parametrize("late", ["stream", "task", "response task"])
def test_a_conversation_that_went_through_the_server_replays_without_it(till, publish, late):
    app = FastAPI(lifespan=till.lifespan)

    @app.post("/chat")
    @replaykit.agent(message="ask.message")
    def chat(ask: Ask, request: Request, tasks: BackgroundTasks):
        own = request.app.state.till
        if late == "stream":
            return StreamingResponse(own.body())
        if late == "task":
            tasks.add_task(own.refund)
            return {"reply": "It is on its way."}
        others = BackgroundTasks()
        others.add_task(own.refund)
        return JSONResponse({"reply": "It is on its way."}, background=others)

    publish(app=app)
    with TestClient(app) as client:
        untouched = client.post("/chat", json={"message": "Refund A-1."}).content
        with replaykit.record("story") as recording:
            assert client.post("/chat", json={"message": "Refund A-1."}).content == untouched
    [turn] = recording.run.turns
    assert (list(turn.input), names(recording.run)) == (["ask"], ["refund"])
    assert turn.output in ("I refunded 49.9.", {"reply": "It is on its way."})
    till.check()


def test_a_dependency_that_needs_a_header_is_named_and_can_be_overridden(publish):
    app = FastAPI()

    def user(authorization: Annotated[str, Header()]):
        return authorization

    @app.post("/chat")
    async def chat(ask: Ask, name: str = Depends(user)):
        return f"Hello, {name}."

    publish(app=app)
    said = run("record story --agent app:app -m Hello", code=2).output
    assert "authorization" in said
    assert "override the dependency" in said
    app.dependency_overrides[user] = lambda: "Ada"
    assert "Hello, Ada." in run("record story --agent app:app -m Hello").output


def test_an_endpoint_that_takes_messages_is_given_the_conversation_so_far(publish):
    class Message(BaseModel):
        role: str
        content: str

    class Body(BaseModel):
        messages: list[Message]

    app = FastAPI()

    @app.post("/chat")
    async def chat(body: Body):
        return " ".join(message.role for message in body.messages)

    publish(app=app)
    with replaykit.record("story", agent=app) as recording:
        assert [recording.say("Hi."), recording.say("Bye.")] == ["user", "user assistant user"]
    assert expect("pass").run.output == "user assistant user"


def test_a_lifespan_that_fails_is_an_error(till, publish):
    @asynccontextmanager
    async def lifespan(app):
        assert till.amount < 100, "the database is down"
        yield

    app = FastAPI(lifespan=lifespan)
    app.post("/chat")(lambda message: "Done.")
    publish(app=app)
    run("record story --agent app:app -m Hello")
    till.amount = 499.0
    expect("error", "lifespan", "the database is down")


def answering(**fields):
    from fastapi import FastAPI
    from pydantic import create_model

    app = FastAPI()

    @app.post("/chat", response_model=create_model("Answer", **fields))
    def chat(message: str):
        return {"total": 49.9, "note": "It has shipped.", "margin": 12}

    return app


def test_a_result_is_validated_and_filtered_by_the_response_model():
    app = answering(total=(float, ...), note=(str, ...))
    with replaykit.record("story", agent=app) as recording:
        assert recording.say("How much was it?") == {"total": 49.9, "note": "It has shipped."}
    expect("pass")
    expect("fail", "total", agent=answering(note=(str, ...)))
    expect("fail", "ResponseValidationError", agent=answering(ticket=(str, ...)))
