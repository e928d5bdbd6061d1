"""What a tool accepts, as JSON Schema, so that a recorded call can be held to it later.

A framework's tool brings its own schema. A function's is read from its signature, without
evaluating any annotation, because this runs when production code decorates it.
"""

from collections.abc import Mapping
from typing import Any

from replaykit._instrument.specs import ToolSpec

_TYPES = {
    "str": "string",
    "int": "number",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def schema_of(tool: ToolSpec) -> Mapping[str, Any]:
    own = getattr(tool, "schema", None)
    if isinstance(own, Mapping):
        required = [name for name in own.get("required") or () if name not in tool.ignore]
        return {**own, "required": required}
    if tool.unpack:
        return {}
    properties, required, is_open = {}, [], False
    for name, parameter in tool.signature.parameters.items():
        hint = parameter.annotation
        hint_name = hint if isinstance(hint, str) else str(getattr(hint, "__name__", ""))
        if name not in tool.signature.named:
            is_open |= name != tool.signature.receiver
            continue
        json_type = None if "|" in hint_name else _TYPES.get(hint_name.partition("[")[0])
        properties[name] = {"type": json_type} if json_type else {}
        # A framework's context is passed in, and is never recorded.
        is_context = name in ("ctx", "context") or "Context" in hint_name or "Runtime" in hint_name
        if parameter.default is parameter.empty and name not in tool.ignore and not is_context:
            required.append(name)
    return {"properties": properties, "required": required, "additionalProperties": is_open}
