"""The tools that a logged request offered to its model.

Each API wraps the same three things differently: a name, a description and a schema. An entry
that has only a type is one that the provider defines, and that it mostly executes too.
"""

from typing import Any

from replaykit._runs.logs.fields import decoded, first
from replaykit._runs.traffic import Json, OfferedTool

# The provider defines these, but the agent executes them.
_CLIENT_TYPES = (
    "function",
    "custom",
    "apply_patch",
    "bash",
    "browser",
    "computer",
    "local_shell",
    "memory",
    "shell",
    "text_editor",
)
_WRAPPERS = ("function", "custom", "toolSpec")
_GROUPS = ("tools", "functionDeclarations", "function_declarations")


def offered_tools(entries: Any) -> list[OfferedTool]:
    """Read a request's list of tools. An entry that describes no tool is passed over."""
    tools = []
    for entry in map(decoded, entries if isinstance(entries, list) else []):
        if isinstance(entry, str):
            tools.append(OfferedTool(entry))
        elif isinstance(entry, dict):
            tools += _tools_in(entry)
    return tools


def _tools_in(entry: Json) -> list[OfferedTool]:
    for key in _GROUPS:
        if entry.get(key):
            return offered_tools(entry[key])
    for key in _WRAPPERS:
        if isinstance(entry.get(key), dict):
            return _tools_in(entry[key])
    kind = str(entry.get("type") or "function")
    name = entry.get("name") or entry.get("server_label") or entry.get("mcp_server_name")
    if not name and kind in ("function", "object"):  # The second is a bare schema.
        return []
    schema = decoded(first(entry, "parameters", "input_schema", "parameters_json_schema"))
    if isinstance(schema, dict) and list(schema) == ["json"]:  # Bedrock's own wrapper.
        schema = schema["json"]
    tool = OfferedTool(
        name=str(name or kind.removesuffix("_use_preview")),
        description=str(entry.get("description") or ""),
        schema=schema,
        hosted=not schema and not kind.startswith(_CLIENT_TYPES),
    )
    return [tool]
