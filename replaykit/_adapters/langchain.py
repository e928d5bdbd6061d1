"""LangChain's tools, and the agents, LangGraph graphs and chains that hold them.

A graph is compiled before we see it, which is too late for LangChain's middleware. So we find its
tools by walking it, and hook each one's `_run`, the method that a tool's author writes. One thing
has no public name at all: `create_agent` keeps its structured-output tools and its middleware in a
closure.
"""

import functools
import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from replaykit._errors import UsageError, suggestion
from replaykit._intercept.frameworks import Adapter, Driver, Unguardable, is_a
from replaykit._intercept.hooks import (
    Call,
    WrapOptions,
    add_inert_tools,
    adopt_if_decorated,
    is_excluded,
    mark_as_wrapped,
    parse_if_json,
    read_only_hint,
)
from replaykit._intercept.patches import replace_once
from replaykit._intercept.replies import joined_text, reply_in
from replaykit._run.decode import decode
from replaykit._run.encode import encode
from replaykit._run.messages import last_assistant_text
from replaykit._run.tree import MISSING, lookup, map_text

_TOOL = "langchain_core.BaseTool"
_RUNNABLE = "langchain_core.Runnable"
_GRAPHS = ("langgraph.Pregel", "langgraph.StateGraph", "langgraph.ToolNode")
_PARTS = (
    *("bound", "runnable", "nodes", "subgraphs", "tools_by_name", "tools"),
    *("steps", "steps__", "mapper", "fallbacks", "branches", "default", "alternatives"),
    "runnables",
)
"""The attributes in which graphs and composed runnables hold others."""
_ANSWER_KEYS = (
    "structured_response",
    *("final_output", "final_answer", "output", "reply", "answer", "response"),
)
_CALL_ID = "<tool call id>"


class LangChain(Adapter):
    needs = "langchain-core 1.2"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if not is_a(thing, _RUNNABLE, *_GRAPHS):
            return None
        parts = _parts(thing)
        if not any(is_a(part, _TOOL, *_GRAPHS) for part in parts):
            if len(parts) > 2 and any(map(_offers_tools, parts)):
                raise Unguardable(
                    "Its model is given tools that the chain does not hold. "
                    "Write `tools = replaykit.wrap(tools)` instead."
                )
            return None  # A retriever or a plain chain is a client like any other.
        _patch_chat_models()
        for part in parts:
            if is_a(part, _TOOL):
                _wrap_tool(part, options)
            add_inert_tools(*_output_tools(part))
        return thing

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, _RUNNABLE) or is_a(thing, _TOOL):
            return None
        parts = _parts(thing)
        chat = functools.partial(_Chat, thing)
        return Driver(
            turn=_async_turn if any(map(_is_async_only, parts)) else _turn,
            provide={"conversation": chat},
            options={"message": "message"},
            has_tools=any(is_a(part, _TOOL, *_GRAPHS) or _offers_tools(part) for part in parts),
        )

    def reply(self, result: Any) -> Any:
        if is_a(result, "langgraph.GraphOutput"):
            return _question_in(result.interrupts) if result.interrupts else reply_in(result.value)
        if is_a(result, "langgraph.StateSnapshot"):
            return _question_in(result.interrupts) if result.interrupts else reply_in(result.values)
        return _reply_in_state(result)

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        """Read a stream whose chunks are states, nodes' updates, or pieces of messages."""
        for chunk in reversed(chunks):
            states = [chunk, *chunk.values()] if isinstance(chunk, Mapping) else []
            if _is_labelled(chunk):
                states += chunk[-1].values()
            for state in states:
                if (reply := _reply_in_state(state)) is not MISSING:
                    return reply
        # With several modes or with subgraphs, a piece and its origin come after their label.
        pairs = [each[-1] if _is_nested(each) else each for each in chunks]
        pieces = [each for each in pairs if _is_labelled(each) and "langgraph_node" in each[-1]]
        spoken = [piece for piece, origin in pieces if not _is_preparation(origin)]
        return joined_text(spoken) or joined_text([piece for piece, _ in pieces]) or MISSING


def _parts(root: Any) -> list[Any]:
    """Return a graph or runnable, and all that it is made of."""
    found = [root]
    seen = {id(root)}
    for part in found:
        for inner in _members(part):
            if id(inner) not in seen:
                seen.add(id(inner))
                found.append(inner)
    return found


def _members(part: Any) -> list[Any]:
    """Return the runnables, nodes and tools that a part holds directly."""
    if isinstance(part, dict):
        return list(part.values())
    if type(part) in (list, tuple):
        return list(part)
    if is_a(part, _TOOL, "langchain_core.BaseLanguageModel"):
        return []
    if is_a(part, "langchain_core.RunnableLambda"):
        return _called_by(part)
    if is_a(part, _RUNNABLE) or type(part).__module__.startswith("langgraph."):
        # Not getattr: a runnable that wraps another passes unknown names on to it.
        names = [name for name in _PARTS if inspect.getattr_static(part, name, None) is not None]
        return [getattr(part, name) for name in names]
    return []


def _called_by(runnable: Any) -> list[Any]:
    """Return the runnables that a function in a chain refers to.

    Its `deps` are not enough: they need source, which a lambda may not have.
    """
    function = getattr(runnable, "func", None) or runnable.afunc
    try:
        found = list(runnable.deps)
        if inspect.isfunction(function):
            named = inspect.getclosurevars(function)
            found += [*named.nonlocals.values(), *named.globals.values()]
    except ValueError:  # It uses a variable that is assigned only after the chain is made.
        return []
    return [each for each in found if is_a(each, _RUNNABLE)]


def _offers_tools(part: Any) -> bool:
    """Check for a model with tools bound to it, other than for structured output."""
    if not is_a(part, "langchain_core.RunnableBindingBase"):
        return False
    return bool(part.kwargs.get("tools")) and "ls_structured_output_format" not in part.kwargs


def _closed_over(part: Any) -> Iterator[tuple[str, Any]]:
    """Yield what one of `create_agent`'s nodes and the functions behind it refer to, by name."""
    if not is_a(part, "langgraph.RunnableCallable"):
        return
    yield from vars(part).items()
    functions = list(vars(part).values())
    seen = set()
    for function in functions:
        if id(function) in seen or not inspect.isfunction(function):
            continue
        seen.add(id(function))
        if not function.__module__.startswith("langchain."):
            continue
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):  # noqa: B905
            try:
                value = cell.cell_contents
            except ValueError:  # The variable was never assigned.
                continue
            functions.append(value)
            yield name, value


def _output_tools(part: Any) -> list[str]:
    """Return the names of the tools by which a node's model gives structured output."""
    for name, value in _closed_over(part):
        if name == "structured_output_tools":
            return list(value)
    return []


def _wrap_tool(tool: Any, options: WrapOptions) -> None:
    """Hook it beneath `invoke`, so that validation, callbacks and messages stay LangChain's."""
    from langchain_core.tools import BaseTool

    functions = [fn for name in ("func", "coroutine") if (fn := getattr(tool, name, None))]
    if not mark_as_wrapped(tool) or (
        functions and all(adopt_if_decorated(tool.name, f) for f in functions)
    ):
        return
    hints = lookup(tool.metadata, "mcp.tool.annotations")
    read_only = read_only_hint(tool.metadata if hints is MISSING else hints)
    hook = options.hook(tool.name, tool.description, {"properties": _parameters(tool)}, read_only)

    def describe(*args: Any, **kwargs: Any) -> Call:
        return _ToolCall(tool, args, kwargs)

    vars(tool)["_run"] = hook.around(tool._run, describe)
    # Any other `_arun` only calls `_run` in a thread.
    if getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun):
        vars(tool)["_arun"] = hook.around(tool._arun, describe, is_async=True)


def _parameters(tool: Any) -> Any:
    """Return the JSON Schema of each argument that the model gives to a tool."""
    return tool.args_schema.get("properties", {}) if type(tool.args_schema) is dict else tool.args


class _ToolCall(Call):
    """A call whose id, which differs in each run, is recorded as a placeholder."""

    def __init__(self, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(kwargs)
        self._tool = tool
        self._args = args

    def arguments(self) -> dict[str, Any]:
        names = _parameters(self._tool)
        given = dict(zip(names, self._args, strict=False))
        given |= self._tool._filter_injected_args(self.given)
        return {name: value for name, value in given.items() if name != "config" or name in names}

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        call_id = self._call_id()
        store(_replaced(result, call_id, _CALL_ID) if call_id else result)

    def served(self, value: Any) -> Any:
        if self._tool.response_format == "content_and_artifact" and not isinstance(value, tuple):
            value = value, None
        call_id = self._call_id()
        return _replaced(value, _CALL_ID, call_id) if call_id else value

    def _call_id(self) -> str | None:
        """Return the call's id, if the tool is told it and so may quote it in a state update."""
        from langchain_core.tools import InjectedToolCallId

        fields = getattr(self._tool.get_input_schema(), "model_fields", {})
        for name, value in self.given.items():
            marks = getattr(fields.get(name), "metadata", ())
            if any(InjectedToolCallId in (mark, type(mark)) for mark in marks):
                return str(value)
            if isinstance(call_id := getattr(value, "tool_call_id", None), str):
                return call_id
        return None


def _replaced(value: Any, old: str, new: str) -> Any:
    """Return a copy of a value with each text that equals *old* replaced."""
    return decode(map_text(encode(value), lambda text: new if text == old else text), "result")


@functools.cache
def _patch_chat_models() -> None:
    """Hide excluded tools at the model, since a graph binds its tools out of our sight."""
    from langchain_core.language_models import BaseChatModel

    for name in ("generate", "agenerate", "stream", "astream"):
        replace_once(BaseChatModel, name, _without_excluded_tools)


def _without_excluded_tools(generate: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Replace a chat model's method: call it without the tools that the trial excludes."""
    tools = kwargs.get("tools")
    if not isinstance(tools, list) or not tools:
        return generate(*args, **kwargs)
    if kwargs.get("ls_structured_output_format") and len(tools) == 1:
        add_inert_tools(_tool_name(tools[0]))
    shown = [tool for tool in tools if not is_excluded(_tool_name(tool))]
    if not shown:
        for option in ("tools", "tool_choice", "parallel_tool_calls"):
            kwargs.pop(option, None)
    elif len(shown) < len(tools):
        kwargs["tools"] = shown
    return generate(*args, **kwargs)


def _tool_name(tool: Any) -> str:
    for path in ("name", "function.name"):
        if isinstance(name := lookup(tool, path), str):
            return name
    return ""


def _reply_in_state(state: Any) -> Any:
    """Return a graph's question, or the channel named as its answer, or its last AI text."""
    if not isinstance(state, Mapping):
        return MISSING
    interrupts = state.get("__interrupt__")
    if (
        isinstance(interrupts, list | tuple)
        and interrupts
        and is_a(interrupts[0], "langgraph.Interrupt")
    ):
        return _question_in(interrupts)
    messages = state.get("messages")
    if not messages or not isinstance(messages, list):
        return MISSING
    if not is_a(messages[-1], "langchain_core.BaseMessage"):
        return MISSING
    for key in _ANSWER_KEYS:
        if state.get(key) not in (None, ""):
            return state[key]
    return last_assistant_text(messages) or MISSING


def _question_in(interrupts: Any) -> Any:
    """Return what a stopped graph asks. Of several questions, an answer must name its own by id."""
    if len(interrupts) == 1:
        return interrupts[0].value
    return {"interrupts": [{"id": each.id, "value": each.value} for each in interrupts]}


def _is_preparation(origin: Mapping[str, Any]) -> bool:
    """Check whether middleware asked the model for a piece, as for a summary of the history."""
    return "lc_source" in origin or str(origin["langgraph_node"]).endswith(
        (".before_model", ".before_agent")
    )


def _is_nested(chunk: Any) -> bool:
    return isinstance(chunk, tuple) and bool(chunk) and _is_labelled(chunk[-1])


def _is_labelled(chunk: Any) -> bool:
    """Check for a chunk that starts with its mode or subgraph, as where a stream has several."""
    return isinstance(chunk, tuple) and len(chunk) > 1 and isinstance(chunk[-1], Mapping)


def _message_key(runnable: Any, given: Mapping[str, Any]) -> str:
    """Return the key of a runnable's input under which the user's text goes."""
    if is_a(runnable, "langchain_classic.AgentExecutor", "langchain.AgentExecutor"):
        return "input"
    graphs = [part for part in _parts(runnable) if is_a(part, "langgraph.Pregel")]
    if graphs and "messages" in graphs[0].channels:
        return "messages"
    schema = runnable.get_input_jsonschema()
    free = [key for key in schema.get("properties", ()) if key not in given]
    keys = [key for key in schema.get("required", ()) if key not in given] or free
    for key in ("messages", "input", "question", "query", "message"):
        if key in keys:
            return key
    if len(keys) == 1:
        return str(keys[0])
    raise UsageError(
        f"It is not clear where this {type(runnable).__name__} takes the user's text: it has no "
        "`messages`. Give its whole input as a payload, or write a function that invokes it."
    )


def _is_async_only(part: Any) -> bool:
    """Check whether `invoke` would fail on a part. Others fail on `ainvoke`, so both are needed."""
    if is_a(part, _TOOL):
        return bool(getattr(part, "coroutine", None)) and not getattr(part, "func", None)
    if not is_a(part, "langgraph.RunnableCallable", "langchain_core.RunnableLambda"):
        return False
    if getattr(part, "func", None) is None:
        return True
    for _, value in _closed_over(part):
        method = inspect.unwrap(value) if inspect.isfunction(value) else value
        # Middleware that has only the async hook inherits a sync one that raises.
        if inspect.ismethod(method) and method.__qualname__.startswith("AgentMiddleware.wrap_"):
            return True
    return False


class _Chat:
    """One conversation. A checkpointer keeps it if the graph has one, and otherwise we do."""

    def __init__(self, runnable: Any) -> None:
        self._has_checkpointer = any(
            is_a(part, "langgraph.Pregel") and part.checkpointer for part in _parts(runnable)
        )
        if self._has_checkpointer and is_a(runnable, "langgraph.Pregel"):
            from langgraph.checkpoint.memory import InMemorySaver

            # Its own may be the production database.
            saver = InMemorySaver(serde=getattr(runnable.checkpointer, "serde", None))
            runnable = runnable.copy({"checkpointer": saver})
        self.runnable = runnable
        thread = str(uuid.uuid4())
        self._config = {"configurable": {"thread_id": thread, "session_id": thread}}
        self._messages: list[Any] = []
        self._is_interrupted = False

    def arguments(self, message: str | None, context: Any, state: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of `invoke` for a message, a payload of *state*, or both."""
        if context is not None and "context" in getattr(self.runnable, "channels", ()):
            state, context = {**state, "context": context}, None  # As in a graph that retrieves.
        self._require_known(state)
        arguments = {"input": self._input(message, state), "config": self._config}
        return arguments if context is None else arguments | {"context": context}

    def _require_known(self, state: dict[str, Any]) -> None:
        """Raise for a key that a graph would drop without a word."""
        if is_a(self.runnable, "langgraph.CompiledStateGraph"):
            builder = self.runnable.builder
            known = builder.schemas[builder.input_schema]
            for key in state.keys() - known.keys():
                raise UsageError(f"The graph's input has no key {key!r}. {suggestion(key, known)}")

    def _input(self, message: str | None, state: dict[str, Any]) -> Any:
        """Return the runnable's input. After an interrupt, that resumes the graph."""
        from langchain_core.messages import HumanMessage

        if self._is_interrupted:
            from langgraph.types import Command

            return Command(resume=state if message is None else parse_if_json(message))
        if message is None:
            return state
        earlier = [] if self._has_checkpointer else list(self._messages)
        self._messages.append(HumanMessage(message))
        if (key := _message_key(self.runnable, state)) == "messages":
            return {**state, "messages": [*(earlier or state.get(key, ())), self._messages[-1]]}
        return {key: message, "chat_history": earlier, **state}

    def reply_to_user(self, result: Any) -> Any:
        """Keep a turn's messages, and return its result or the question that a node asks."""
        from langchain_core.messages import AIMessage

        state = result if isinstance(result, Mapping) else {}
        self._is_interrupted = bool(state.get("__interrupt__"))
        if self._is_interrupted:
            return _question_in(state["__interrupt__"])
        if "messages" in state:
            self._messages = list(state["messages"])
            return result
        # An executor gives back its inputs too, and with them every earlier reply.
        reply = next((state[key] for key in _ANSWER_KEYS if key in state), result)
        self._messages.append(AIMessage(str(reply_in(reply))))
        return reply


def _turn(
    conversation: _Chat, message: str | None = None, context: Any = None, **state: Any
) -> Any:
    result = conversation.runnable.invoke(**conversation.arguments(message, context, state))
    return conversation.reply_to_user(result)


async def _async_turn(
    conversation: _Chat, message: str | None = None, context: Any = None, **state: Any
) -> Any:
    result = await conversation.runnable.ainvoke(**conversation.arguments(message, context, state))
    return conversation.reply_to_user(result)


ADAPTER = LangChain()
