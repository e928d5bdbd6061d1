"""The wrapped tools that a model was offered and never used.

A run knows a tool from its calls. It lists these too, so that a scenario states their effects, and
the user can correct a guess before some trial calls one.
"""

from collections.abc import Container, Iterable, Mapping

from replaykit._instrument import registry
from replaykit._instrument.naming import our_name
from replaykit._instrument.specs import declared_effect
from replaykit._runs.model import Effect, ToolInfo
from replaykit._runs.traffic import OfferedTool
from replaykit.criteria._meaning.commands import runs_commands
from replaykit.criteria._meaning.effects import guess_effect


def idle_tools(
    offered: Iterable[OfferedTool], listed: Container[str], in_settings: Mapping[str, Effect]
) -> dict[str, ToolInfo]:
    """By our names for them, without those that are *listed* already."""
    found = {}
    for offer in offered:
        if offer.hosted or offer.wrapped_as:
            continue
        name = our_name(offer.name)
        if name is None or name in listed or name not in registry.TOOLS:
            continue
        info = registry.TOOLS[name].info
        effect = declared_effect(name, info.effect, in_settings)
        description = info.description or offer.description
        # Stated as a read, its calls would no longer be judged by the commands that they give.
        if effect is None and runs_commands(name) and guess_effect(name, description) == "read":
            continue
        found[name] = ToolInfo(effect, description)
    return found
