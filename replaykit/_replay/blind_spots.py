"""What a golden shows us to be unable to see or to stop.

`record` warns of these, and a replay that withholds writes repeats them before it starts, since
each is a way for something real to happen in it.
"""

import re
from collections.abc import Iterator

from replaykit._runs.model import Run
from replaykit._runs.values.tree import text_of
from replaykit.criteria._meaning.text import listed

NO_MODEL_CALL = (
    "no model call was seen. If the agent has a model, a replay cannot stop it from asking for a "
    "tool that is not wrapped, count its cost, or run offline."
)
_CODE = re.compile(r"```|<code>|\n")


def blind_spots(golden: Run) -> Iterator[str]:
    """Each as a sentence that follows the scenario's name."""
    if golden.unwrapped and not golden.model_calls:
        yield NO_MODEL_CALL
    if tools := _called_from_code(golden):
        yield (
            f"the model writes code, which calls {listed(tools)}. Whatever else that code does is "
            "not checked, and executes in every mode."
        )
    if tool := _doing_all_the_work(golden):
        yield (
            f"all the work lies inside {tool}, which calls a model itself. A safe or dry replay "
            "serves that tool, and so tests none of it. If it is the agent, wrap its tools instead."
        )


def _called_from_code(golden: Run) -> list[str]:
    """The tools that no response asked for, but that one spelt out as a call in a program."""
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
    tools = {call.name for call in golden.tool_calls}
    models = golden.model_calls
    if len(tools) == 1 and models and all(call.in_tool for call in models):
        return tools.pop()
    return None
