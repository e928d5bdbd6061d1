"""A FastAPI endpoint as an agent, and Starlette's responses as its result.

An endpoint is not done when it returns. The body of a streamed response and the background tasks
run later, and much of an agent's work may be there. `follow` makes them part of the turn.

To drive an endpoint we call it with the turn's inputs, from inside a route of our own that asks
FastAPI for all its other parameters: the request, dependencies and so on. The app's middleware is
not run. Its lifespan is, for as long as any conversation needs it. Our route has the endpoint's
`response_model`, so a result is validated and filtered as it is for a real client.
"""

import asyncio
import functools
import inspect
import json
import sys
import typing
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from replaykit._errors import UsageError
from replaykit._intercept.agents import MARK
from replaykit._intercept.context import Watch
from replaykit._intercept.frameworks import Adapter, Driver, is_a
from replaykit._intercept.hooks import parse_if_json
from replaykit._intercept.replies import Chunks, reply_in
from replaykit._intercept.specs import Signature
from replaykit._intercept.watch import delivery_of, intercept
from replaykit._run.tree import MISSING

_APP = "fastapi.FastAPI"
_RESPONSE = "starlette.Response"
_SUPPLIED_TYPES = ("HTTPConnection", "Response", "BackgroundTasks")
_RESPONSE_OPTIONS = (
    *("response_model", "response_model_include", "response_model_exclude"),
    *("response_model_by_alias", "response_model_exclude_unset", "response_model_exclude_none"),
    "response_model_exclude_defaults",
)
_MESSAGE_NAMES = ("message", "text", "prompt", "question", "query", "input", "content")
_THREAD_NAMES = ("thread_id", "session_id", "conversation_id", "chat_id")


class FastApi(Adapter):
    needs = "fastapi 0.115"

    def driver(self, thing: Any) -> Driver | None:
        if is_a(thing, _APP):
            app, endpoint = thing, _only_endpoint(thing)
        elif inspect.isfunction(thing) and "fastapi" in sys.modules:
            app, endpoint = _app_of(thing), thing
        else:
            return None
        if app is None and not self.supplied(endpoint):
            return None
        return Driver(
            turn=_turn_of(endpoint, app),
            provide={"lifespan": functools.partial(_lifespan, app)},
            options=_message_options(endpoint),
            has_tools=False,
        )

    def supplied(self, fn: Callable[..., Any]) -> set[str]:
        return {name for name, parameter in _parameters(fn).items() if _is_supplied(parameter)}

    def reply(self, result: Any) -> Any:
        if not is_a(result, _RESPONSE) or not hasattr(result, "body"):
            return MISSING
        return reply_in(parse_if_json(bytes(result.body).decode(errors="replace")))

    def follow(self, result: Any, arguments: list[Any], watch: Watch) -> bool:
        tasks = [each for each in arguments if is_a(each, "starlette.BackgroundTasks")]
        if is_a(result, _RESPONSE) and result.background:
            tasks.append(result.background)
        for task in dict.fromkeys(tasks):
            _run_in_turn(task, watch)
        if not _is_streamed(result):
            return False
        body = result.body_iterator

        async def chunks() -> AsyncIterator[Any]:
            unread.detach()
            try:
                async for chunk in body:
                    yield chunk
            finally:
                if hasattr(body, "aclose"):
                    await body.aclose()

        result.body_iterator = intercept(chunks, lambda *_: watch)()
        # If the client has gone by now, nobody ever starts on the body.
        unread = weakref.finalize(result.body_iterator, watch.raised, GeneratorExit())
        unread.atexit = False
        return True

    def sender(self, result: Any) -> Callable[[], Awaitable[Any]] | None:
        return functools.partial(_send, result) if is_a(result, _RESPONSE) else None


def _is_streamed(result: Any) -> bool:
    return is_a(result, _RESPONSE) and hasattr(result, "body_iterator")


def _run_in_turn(task: Any, watch: Watch) -> None:
    """Make a response's background tasks run as part of the turn that *watch* is of."""
    if not (watch.context and watch.context.session.is_test_run):
        return  # A production run is closed before these start.
    for each in getattr(task, "tasks", [task]):
        each.func = intercept(each.func, lambda *_: Watch(watch.context))


async def _send(response: Any) -> Any:
    """Read a response's body and run its background tasks, as a server would."""
    result = response
    if _is_streamed(response):
        result = Chunks([chunk async for chunk in response.body_iterator])
    background, response.background = response.background, None
    if background:
        await background()
    return result


def _parameters(fn: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return an endpoint's parameters with their annotations resolved, as FastAPI needs."""
    signature = Signature(fn)
    return {
        name: each.replace(
            annotation=signature.hint(name, include_extras=True), kind=each.KEYWORD_ONLY
        )
        for name, each in signature.named.items()
    }


def _annotations_and_default(parameter: inspect.Parameter) -> list[Any]:
    return [parameter.default, *getattr(parameter.annotation, "__metadata__", ())]


def _type_of(parameter: inspect.Parameter) -> Any:
    """Return a parameter's type, without what `Annotated` adds to it."""
    hint = parameter.annotation
    return hint.__origin__ if typing.get_origin(hint) is typing.Annotated else hint


def _is_supplied(parameter: inspect.Parameter) -> bool:
    """Check whether FastAPI fills a parameter: a dependency, the request and the like."""
    if any(is_a(mark, "fastapi.Depends") for mark in _annotations_and_default(parameter)):
        return True
    bases = getattr(_type_of(parameter), "__mro__", ())
    return any(
        base.__module__.startswith("starlette.") and base.__name__ in _SUPPLIED_TYPES
        for base in bases
    )


def _message_options(endpoint: Callable[..., Any]) -> dict[str, str]:
    """Return the paths of the user's text, the history and the thread id, by the usual names."""
    paths: dict[str, str] = {}
    for name, parameter in _parameters(endpoint).items():
        if _is_supplied(parameter):
            continue
        fields = getattr(_type_of(parameter), "model_fields", None)
        if fields is None:
            paths.setdefault(name, name)
            continue
        for key, field in fields.items():
            if field.annotation not in (int, int | None):  # Only the app can make such an id.
                paths.setdefault(key, f"{name}.{key}")
    places = {}
    if texts := [paths[name] for name in _MESSAGE_NAMES if name in paths]:
        places["message"] = texts[0]
        if "history" in paths:
            places["history"] = paths["history"]
    elif "messages" in paths:
        places["message"] = f"{paths['messages']}.-1.content"
        places["history"] = paths["messages"]
    if threads := [paths[name] for name in _THREAD_NAMES if name in paths]:
        places["thread"] = threads[0]
    return places


def _routes(router: Any) -> list[Any]:
    """Return all routes. Newer releases keep an included router whole, and older ones copy it."""
    from fastapi import routing

    flattened = getattr(routing, "iter_route_contexts", list)(router.routes)
    return [route for route in flattened if getattr(route, "endpoint", None)]


def _only_endpoint(app: Any) -> Any:
    """Return the function of an app's one POST route, or raise if it has none or several."""
    posts = [route for route in _routes(app) if "POST" in (getattr(route, "methods", None) or ())]
    if len(posts) != 1:
        paths = [f"{each.endpoint.__module__}:{each.endpoint.__name__}" for each in posts]
        raise UsageError(
            f"This FastAPI app has {len(posts)} POST routes. Name the function of the one that is "
            f"the agent{': ' if paths else ''}{', '.join(paths)}."
        )
    return posts[0].endpoint


def _app_of(fn: Callable[..., Any]) -> Any:
    """Find the app that serves a function, among the globals of the modules that are imported."""
    bare = inspect.unwrap(fn)

    def serving(kind: str, namespace: dict[str, Any]) -> Any:
        for value in list(namespace.values()):
            # By its type, since a lazy proxy would have to be resolved to tell its `__class__`.
            if not any(base.__name__ == kind for base in type(value).__mro__):
                continue
            if any(inspect.unwrap(route.endpoint) is bare for route in _routes(value)):
                return value
        return None

    own = getattr(bare, "__globals__", {})
    if (app := serving("FastAPI", own)) or not serving("APIRouter", own):
        return app
    for module in list(sys.modules.values()):
        if app := serving("FastAPI", getattr(module, "__dict__", {})):
            return app
    return None


class _Lifespan:
    """An app's lifespan, in a task of its own, shared by the conversations that overlap."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._users = 0
        self._lock = asyncio.Lock()
        self._state: dict[str, Any] = {}
        self._over: asyncio.Event
        self._task: asyncio.Task[None]

    async def enter(self) -> dict[str, Any]:
        """Start the lifespan unless it is running, and return its state."""
        async with self._lock:
            if self._users == 0:
                started = asyncio.get_running_loop().create_future()
                self._over = asyncio.Event()
                self._task = asyncio.create_task(self._run(started))
                await asyncio.wait([started, self._task], return_when=asyncio.FIRST_COMPLETED)
                if not started.done():
                    await self._task
            self._users += 1
            return self._state

    async def leave(self) -> None:
        """End the lifespan if no other conversation needs it."""
        async with self._lock:
            self._users -= 1
            if self._users == 0:
                self._over.set()
                await self._task

    async def _run(self, started: "asyncio.Future[None]") -> None:
        async with self._app.router.lifespan_context(self._app) as state:
            self._state = dict(state or {})
            started.set_result(None)
            await self._over.wait()


@functools.lru_cache(maxsize=16)
def _shared_lifespan(app: Any, loop: asyncio.AbstractEventLoop) -> _Lifespan:
    return _Lifespan(app)


@asynccontextmanager
async def _lifespan(app: Any) -> AsyncIterator[dict[str, Any]]:
    """Keep an app's lifespan running inside the block, and give its state."""
    if app is None:
        yield {}
        return
    shared = _shared_lifespan(app, asyncio.get_running_loop())
    state = await shared.enter()
    try:
        yield state
    finally:
        await shared.leave()


def _turn_of(endpoint: Callable[..., Any], app: Any) -> Callable[..., Any]:
    """Return a function with the endpoint's parameters. Those that FastAPI fills are optional."""
    parameters, response = _parameters(endpoint), _response_options(endpoint, app)

    async def turn(lifespan: dict[str, Any], **inputs: Any) -> Any:
        from fastapi.encoders import jsonable_encoder

        wanted = [parameter for name, parameter in parameters.items() if name not in inputs]
        call = functools.partial(_call, endpoint, inputs)
        result, body = await _request(app, lifespan, wanted, call, response)
        # A marked endpoint may have been recorded in a server, where we see its unfiltered result.
        if not body or hasattr(endpoint, MARK) or json.loads(body) == jsonable_encoder(result):
            return result
        return json.loads(body)

    shown = [inspect.Parameter("lifespan", inspect.Parameter.KEYWORD_ONLY)]
    for parameter in parameters.values():
        default = None if _is_supplied(parameter) else parameter.default
        shown.append(parameter.replace(default=default, annotation=_type_of(parameter)))
    functools.update_wrapper(turn, endpoint)
    turn.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return turn


def _response_options(endpoint: Callable[..., Any], app: Any) -> dict[str, Any]:
    """Return the options of the endpoint's route that say what its client is sent."""
    for route in _routes(app) if app else ():
        is_its_route = inspect.unwrap(route.endpoint) is inspect.unwrap(endpoint)
        if is_its_route and getattr(route, "response_model", None):
            return {name: getattr(route, name) for name in _RESPONSE_OPTIONS}
    return {}


async def _call(endpoint: Callable[..., Any], inputs: dict[str, Any], **supplied: Any) -> Any:
    """Call an endpoint as FastAPI would, and read whatever it streams to its end."""
    from starlette.concurrency import run_in_threadpool

    call = functools.partial(endpoint, **inputs, **supplied)
    if delivery_of(endpoint) in ("awaitable", "async stream"):
        result = call()
    else:
        result = await run_in_threadpool(call)
    if inspect.isawaitable(result):
        result = await result
    if inspect.isasyncgen(result):
        return Chunks([chunk async for chunk in result])
    if inspect.isgenerator(result):
        return Chunks(await run_in_threadpool(list, result))
    return await _send(result) if is_a(result, _RESPONSE) else result


async def _request(
    app: Any,
    state: dict[str, Any],
    wanted: list[inspect.Parameter],
    call: Callable[..., Awaitable[Any]],
    response: dict[str, Any],
) -> tuple[Any, bytes]:
    """Call a function with the *wanted* parameters, as FastAPI makes them for an empty request.

    Returns its result, and the body that the *response* options make of that, if there are any.
    """
    from fastapi import Depends, FastAPI, Request, Response

    results, body = [], bytearray()

    async def route(**supplied: Any) -> Any:
        results.append(result := await call(**supplied))
        is_sent = isinstance(result, Chunks) or is_a(result, _RESPONSE)
        return result if response and not is_sent else Response()

    async def send(message: Any) -> None:
        body.extend(message.get("body", b""))

    async def as_the_app(request: Request) -> None:
        request.scope["app"] = app or request.app

    async def reraise(request: Any, error: Exception) -> Any:
        raise error

    route.__signature__ = inspect.Signature(wanted)  # type: ignore[attr-defined]
    ours = FastAPI(openapi_url=None)
    ours.dependency_overrides = app.dependency_overrides if app else {}
    ours.add_api_route("/", route, methods=["POST"], dependencies=[Depends(as_the_app)], **response)
    for kind in ours.exception_handlers:
        ours.exception_handlers[kind] = reraise
    try:
        await ours(_scope(state), _receiver(), send)
    except Exception as error:
        if not is_a(error, "fastapi.RequestValidationError") or results:
            raise
        missing = json.dumps([each["loc"] for each in error.errors()])  # type: ignore[attr-defined]
        raise UsageError(
            f"FastAPI cannot make the endpoint's arguments from a request without {missing}. "
            "Give them as a payload or with provide=, or override the dependency in setup."
        ) from None
    return results[0], bytes(body)


def _scope(state: dict[str, Any]) -> dict[str, Any]:
    """Return the ASGI scope of an empty POST request."""
    return {
        "type": "http",
        "method": "POST",
        "scheme": "http",
        "path": "/",
        "query_string": b"",
        "headers": [],
        "client": ("127.0.0.1", 0),
        "server": ("127.0.0.1", 80),
        "state": dict(state),
    }


def _receiver() -> Callable[[], Awaitable[dict[str, Any]]]:
    """Return an ASGI `receive` that gives an empty body, and then never disconnects."""
    messages: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": b""})
    return messages.get


ADAPTER = FastApi()
