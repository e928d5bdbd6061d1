"""OpenAI's Responses API, in which a call and its output are items beside the messages.

Each of OpenAI's own tools has a type of item, `NAME_call`. The agent executes some of them, such
as `shell`, and sends a `NAME_call_output`. The provider executes the rest.
"""

from replaykit._runs.logs.events import Answered, Called, Offered, Part, run_by_provider
from replaykit._runs.logs.fields import first, result_of
from replaykit._runs.logs.offers import offered_tools
from replaykit._runs.traffic import Json

_RUN_BY_AGENT = ("apply_patch", "computer", "local_shell", "shell")
_RUN_BY_PROVIDER = (
    "clock",
    "code_interpreter",
    "file_search",
    "image_generation",
    "mcp",
    "tool_search",
    "video_metadata",
    "video_read",
    "web_search",
)
_BOOKKEEPING = (
    "mcp_approval_request",
    "mcp_approval_response",
    "mcp_list_tools",
    "program_output",
    "tool_search_output",
)


def read_block(item: Json, kind: str) -> list[Part] | None:
    """An item other than a message."""
    call_id = first(item, "call_id", "id")
    if kind == "function_call":
        return [Called(call_id, item["name"], item["arguments"])]
    if kind == "custom_tool_call":
        return [Called(call_id, item["name"], {"input": item["input"]})]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [Answered(item.get("call_id"), result_of(item["output"]))]
    if kind == "additional_tools":
        return [Offered(offered_tools(item.get("tools")))]
    if kind in _BOOKKEEPING:
        return []
    tool = kind.removesuffix("_output").removesuffix("_call")
    is_output = kind.endswith("_call_output")
    if tool == kind:
        return None
    if tool in _RUN_BY_AGENT and is_output:
        return [Answered(call_id, item.get("output"), failed=item.get("status") == "failed")]
    if tool in _RUN_BY_AGENT:
        return [Called(call_id, tool, _arguments(item))]
    if tool in _RUN_BY_PROVIDER:
        return [] if is_output else [run_by_provider(item.get("name") or tool)]
    return None


def _arguments(item: Json) -> Json:
    given = first(item, "action", "operation") or {"actions": item.get("actions")}
    # An SDK's dump lists every option, set or not.
    return {name: value for name, value in given.items() if value is not None}
