"""Choose the recorded call that answers a trial's call. Whether that was right is judged later."""

import json
from collections import defaultdict
from collections.abc import Sequence

from replaykit._runs.model import Run, ToolCall
from replaykit._runs.secrets.redact import PLACEHOLDER
from replaykit.criteria._meaning.text import same
from replaykit.criteria._rules.values import same_leaves


class Script:
    """One trial's progress through the recorded runs, of which the first is the golden."""

    def __init__(self, runs: Sequence[Run], *, inner: bool = False) -> None:
        self._calls: list[ToolCall] = []
        self._run_of: list[int] = []
        self._used: set[int] = set()
        self._by_tool: dict[str, list[int]] = defaultdict(list)
        self._recorded: dict[str, list[ToolCall]] = defaultdict(list)
        self._by_key: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._following = 0
        for number, run in enumerate(runs):
            for turn in run.turns:
                for call in turn.inner_calls if inner else turn.tool_calls:
                    self._by_tool[call.name].append(len(self._calls))
                    self._by_key[call_key(call)].append(len(self._calls))
                    self._recorded[call.name].append(call)
                    self._calls.append(call)
                    self._run_of.append(number)

    def recorded(self, tool: str) -> list[ToolCall]:
        return self._recorded.get(tool, [])

    def take(self, call: ToolCall) -> ToolCall | None:
        """The next call with these arguments, or the last again; failing that, the nearest left."""
        of_tool = self._by_tool.get(call.name, [])
        equal = self._by_key.get(call_key(call)) or [
            i for i in of_tool if calls_agree(self._calls[i], call)
        ]
        # Keep to one run for as long as it has an answer: its results agree with each other.
        equal = [i for i in equal if self._run_of[i] == self._following] or equal
        if equal:
            chosen = next((index for index in equal if index not in self._used), equal[-1])
        elif unused := [index for index in of_tool if index not in self._used]:
            chosen = max(unused, key=lambda index: self._nearness(index, call))
        else:
            return None
        self._used.add(chosen)
        self._following = self._run_of[chosen]
        return self._calls[chosen]

    def _nearness(self, index: int, call: ToolCall) -> tuple[bool, tuple[bool, int, float]]:
        return self._run_of[index] == self._following, nearness(self._calls[index], call)


def nearness(recorded: ToolCall, call: ToolCall) -> tuple[bool, int, float]:
    """Sorts recorded calls by how much they are like a call, the nearest last."""
    from rapidfuzz.fuzz import token_sort_ratio

    return (
        recorded.turn == call.turn,
        same_leaves(recorded.plain_args, call.plain_args),
        token_sort_ratio(call_key(recorded)[1], call_key(call)[1]),
    )


def call_key(call: ToolCall) -> tuple[str, str]:
    """The same for two calls to a tool with the same arguments."""
    given = {name: value for name, value in call.plain_args.items() if name not in call.defaults}
    return call.name, PLACEHOLDER.sub("", json.dumps(given, sort_keys=True, ensure_ascii=False))


def calls_agree(recorded: ToolCall, call: ToolCall) -> bool:
    """The same arguments in another spelling. A transcript lacks those left at their default."""
    given = {
        name: value
        for name, value in call.plain_args.items()
        if name in recorded.arguments or name not in call.defaults
    }
    return same(recorded.plain_args, given)
