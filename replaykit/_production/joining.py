"""Make one run of a thread's turns, which were captured apart, perhaps by different processes.

Each turn was stored as a run of its own, with its whole history among its inputs. Joining numbers
the turns, and cuts from each history what the turn before had left, as a recording would have.
"""

import functools
import itertools
from collections.abc import Sequence

from attrs import evolve

from replaykit._runs.model import Carry, Run, Turn
from replaykit._runs.secrets.redact import PLACEHOLDER
from replaykit._runs.values.tree import Tree, Typed, map_text, nodes, with_part

Leftovers = dict[str, Tree]
"""What the caller held when a turn ended, by where it was."""


def joined(parts: Sequence[tuple[Run, Leftovers]]) -> Run:
    """Each part is a run of one turn."""
    runs = [parts[0][0]]
    for (_, before), (run, _) in itertools.pairwise(parts):
        turn = _on_thread_of(runs[0], _continuing(run.turns[0], run.history, before))
        runs.append(evolve(run, turns=(turn,)))
    return functools.reduce(_appended, runs)


def _continuing(turn: Turn, history: str | None, before: Leftovers) -> Turn:
    """Keep only what the caller added to the history, so that a trial continues its own."""
    if not history or (now := _part(turn, history)) is None:
        return turn
    fitting = {}
    for source, tree in before.items():
        if _starts(_unnumbered(now), _unnumbered(tree)):
            fitting[source] = len(tree) if isinstance(tree, list) else 0
    if not fitting:
        return turn
    source = max(fitting, key=fitting.__getitem__)
    added = now[fitting[source] :] if isinstance(now, list) else None
    arguments = with_part(turn.arguments, history, added)
    return evolve(turn, arguments=arguments, carried=(Carry(history, source),))


def _on_thread_of(first: Run, turn: Turn) -> Turn:
    """A thread id that is a secret may have been given another number in each turn."""
    for path in first.refreshed:
        value = _part(first.turns[0], path)
        is_upload = isinstance(value, Typed) and value.kind == "upload"
        if value is not None and not is_upload and _part(turn, path) is not None:
            turn = evolve(turn, arguments=with_part(turn.arguments, path, value))
    return turn


def _appended(run: Run, more: Run) -> Run:
    [turn] = more.turns
    number = len(run.turns) + 1
    parts, links = len(run.request_parts), len(run.request_links)
    turn = evolve(
        turn,
        tool_calls=tuple(evolve(call, turn=number) for call in turn.tool_calls),
        inner_calls=tuple(evolve(call, turn=number) for call in turn.inner_calls),
        exchanges=tuple(
            evolve(each, request=tuple(end + links for end in each.request))
            for each in turn.exchanges
        ),
    )
    moved = []
    for before, part in more.request_links:
        moved.append((None if before is None else before + links, part + parts))
    offered = {tool.name: tool for tool in run.offered}
    for tool in more.offered:
        if tool.wrapped_as or tool.name not in offered:
            offered[tool.name] = tool
    return evolve(
        run,
        turns=(*run.turns, turn),
        tools=run.tools | {n: t for n, t in more.tools.items() if n not in _called(run)},
        refreshed=tuple(dict.fromkeys((*run.refreshed, *more.refreshed))),
        instructions=run.instructions or more.instructions,
        offered=tuple(offered.values()),
        request_parts=(*run.request_parts, *more.request_parts),
        request_links=(*run.request_links, *moved),
    )


def _called(run: Run) -> set[str]:
    return {call.name for call in run.tool_calls}


def _part(turn: Turn, path: str) -> Tree:
    return next((node for where, node in nodes(turn.arguments) if where == path), None)


def _unnumbered(tree: Tree) -> Tree:
    return map_text(tree, lambda text: PLACEHOLDER.sub("<secret>", text))


def _starts(now: Tree, earlier: Tree) -> bool:
    both_lists = isinstance(now, list) and isinstance(earlier, list)
    return bool(now[: len(earlier)] == earlier if both_lists else now == earlier)
