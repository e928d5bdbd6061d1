"""What a golden reveals about the limits of a safe replay.

A tool that runs commands may read or write, so it cannot be declared to read by its name. A verdict
that advises `replaykit tools --read`, and that command, both ask `may_run_commands`, so they agree.

A *blind spot* is a way for something real to happen in a replay that withholds writes, such as code
that the model writes. `record` warns of each, and such a replay repeats them before it starts.
"""

import re
from collections.abc import Collection, Iterator

from replaykit._run.model import Run, Turn, all_calls
from replaykit._run.tree import text_of
from replaykit._suite.project import is_outside_name
from replaykit._text.commands import command_language, runs_commands
from replaykit._text.facts import listed
from replaykit._text.names import name_words
from replaykit.criteria._evidence import Evidence

_COMMAND_PARAMETERS = frozenset({"sql", "command", "commands", "cmd", "script", "argv", "cypher"})
_LANGUAGES = "sql|shell|bash|python|javascript|graphql|code|commands?|scripts?|statements?"
_SAYS_THAT_IT_RUNS = re.compile(
    rf"\b(run|exec|execute|eval|evaluate)s? (\w+ ){{0,3}}({_LANGUAGES})\b", re.IGNORECASE
)


def tools_given_commands(run: Run) -> set[str]:
    """Name the tools that were given a command or a query to run, in this run."""
    calls = all_calls(run)
    found = set(Evidence(Run((Turn(tool_calls=tuple(calls)),), run.tools)).command_tools)
    for call in calls:
        for parameter, value in call.plain_args.items():
            if isinstance(value, str) and command_language(parameter, value) == "sql":
                found.add(call.name)
    return found


def may_run_commands(name: str, description: str, parameters: Collection[str]) -> bool:
    """Guess from its name and parameters whether a tool runs what it is given.

    In doubt the answer is yes, which only means that its effect must be declared in its code.
    """
    if not _COMMAND_PARAMETERS.isdisjoint(parameters):
        return True
    words = name_words(name)
    if _SAYS_THAT_IT_RUNS.search(f"{' '.join(words)}. {description}"):
        return True
    if "query" in words and parameters and "query" not in parameters:
        # As in `query_orders(customer_id)`, which is given nothing to run.
        return "statement" in parameters or runs_commands(name.replace("query", ""))
    return runs_commands(name) or "eval" in words


NO_MODEL_CALL = (
    "no model call was seen. If the agent does use a model, replaykit cannot see its client. A "
    "replay then cannot stop the model from using a tool that is not wrapped, cannot count its "
    "cost, and cannot run offline."
)
_CODE = re.compile(r"```|<code>|\n")


def blind_spots(golden: Run) -> Iterator[str]:
    """Describe each way in which the golden's agent could get around the guard."""
    if is_outside_name(golden.agent) and not golden.model_calls:
        risk = "a replay cannot stop it from using a tool of its own"
        yield (
            "the agent made no request through the model gateway, so "
            f"{risk if golden.tool_calls else 'with no MCP call either, it can only run live'}. "
            "Have it take its model's base URL from its environment, and record again."
        )
    elif golden.unwrapped and not golden.model_calls:
        yield NO_MODEL_CALL
    if tools := _called_from_code(golden):
        yield (
            f"the model writes code, which calls {listed(tools)}. Whatever else that code does is "
            "not checked, and executes in every mode."
        )
    if tool := _doing_all_the_work(golden):
        yield (
            f"all the work happens inside {tool}, which calls a model itself. A safe or dry "
            "replay answers that tool from the recording, and so tests none of its work. If "
            f"{tool} is really the agent, wrap the tools that it calls instead."
        )


def _called_from_code(golden: Run) -> list[str]:
    """Name the tools that the model never asked for, but called in a program that it wrote."""
    asked_for = {tool.wrapped_as for tool in golden.offered}
    programs = []
    for call in golden.model_calls:
        texts = [call.text, *(text_of(request.args) for request in call.tool_requests)]
        if not call.in_tool:
            programs += [text for text in texts if _CODE.search(text) or text != call.text]
    found = []
    for tool in dict.fromkeys(call.name for call in golden.tool_calls):
        spelt = re.compile(rf"\b{re.escape(tool.rpartition('.')[2])}\(")
        if tool not in asked_for and any(map(spelt.search, programs)):
            found.append(tool)
    return found


def _doing_all_the_work(golden: Run) -> str | None:
    """Name the golden's only tool, if every model call was made inside it."""
    tools = {call.name for call in golden.tool_calls}
    models = golden.model_calls
    if len(tools) == 1 and models and all(call.in_tool for call in models):
        return tools.pop()
    return None
