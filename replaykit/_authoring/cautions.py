"""Warnings about a scenario, given while the recording is fresh in the user's mind.

Each says what a replay will not be able to serve or to check, and what to do about that.
"""

from collections.abc import Collection, Iterator, Sequence

from replaykit._authoring.check import strength_of
from replaykit._draft.arguments import is_huge
from replaykit._draft.strength import invented_in
from replaykit._intercept.toolbox import PROCESS_TOOLBOX
from replaykit._intercept.unwrapped import describe_unwrapped, how_to_allow
from replaykit._replay.advice import NO_MODEL_CALL, blind_spots
from replaykit._replay.tool_requests import HOW_TO_PROXY, HOW_TO_WRAP
from replaykit._run.decode import unservable
from replaykit._run.model import Run
from replaykit._run.tree import Tree, Typed, unstorable, walk
from replaykit._suite.project import is_outside_name
from replaykit._suite.scenario import Scenario
from replaykit._text.facts import listed
from replaykit.criteria._criterion import is_pure
from replaykit.criteria._evaluate import evaluate

_SHORTEST_ECHO = 12


def cautions(scenario: Scenario) -> list[str]:
    """Return the warnings that every way of recording gives. Each names the scenario."""
    golden = scenario.basis
    found = [
        *_unstorable_inputs(golden),
        *_unstorable_tool_values(golden),
        *_undeclared_history(golden),
    ]
    found += _unproxied_tools(golden) if is_outside_name(golden.agent) else _unseen_tools(golden)
    found += [*_huge_arguments(golden), *_broken_project_criteria(scenario)]
    found += [*_weak_verify(golden), *blind_spots(golden)]
    # A sample is not held correct, so criteria need not hold to it. And where tools are not
    # wrapped, the cure for weak criteria is to wrap them.
    if scenario.golden and not unwrapped_tools(golden):
        found += _weak_criteria(scenario)
    return list(dict.fromkeys(f"{scenario.name}: {caution}" for caution in found))


def unwrapped_tools(golden: Run) -> list[str]:
    """Name the tools that the model asked for and that are not wrapped, although they could be."""
    if is_outside_name(golden.agent):
        return []
    return [name for name in _unanswered_requests(golden) if not PROCESS_TOOLBOX.name_for(name)]


def missing_model(scenario: Scenario) -> list[str]:
    """Warn that a golden has no model call, unless `cautions` already has a sign of why.

    This is for the command line. In Python, an agent with no model is more often a test's own.
    """
    golden = scenario.basis
    if golden.model_calls or golden.unwrapped or is_outside_name(golden.agent):
        return []
    return [f"{scenario.name}: {NO_MODEL_CALL}"]


def refused_in_replays(scenario: Scenario, allowed: Sequence[str]) -> list[str]:
    """Warn of what the golden reached outside its tools, unless that has since been *allowed*."""
    entries = [entry for entry in scenario.basis.unwrapped if entry not in allowed]
    if not entries:
        return []
    return [
        (
            f"{scenario.name}: the agent made {listed(list(map(describe_unwrapped, entries)))} "
            "outside any wrapped tool or model call. Only a live replay allows that. "
            f"{how_to_allow(entries, allowed)}"
        )
    ]


def missed_calls(name: str, tools: Collection[str]) -> list[str]:
    """Warn of the wrapped tools that ran during a recording and are not in it."""
    if not tools:
        return []
    return [
        (
            f"{name}: {listed(sorted(tools))} ran outside the recording, perhaps on a worker "
            f"thread "
            "that was started earlier. The call is missing from the golden, and a safe or dry "
            "replay "
            "will refuse it."
        )
    ]


def invented_values(scenario: Scenario) -> list[str]:
    """Warn once of the values that the golden made up, for where they are not listed anyway."""
    found = invented_in(scenario.in_own_terms(scenario.golden)) if scenario.golden else []
    if not found:
        return []
    more = f" `replaykit check` lists {len(found) - 1} more." if len(found) > 1 else ""
    return [
        (
            f"{scenario.name}: these criteria are weak if the model made this value up: "
            f"{found[0]} Make sure that it is right.{more}"
        )
    ]


def _broken_project_criteria(scenario: Scenario) -> Iterator[str]:
    """Warn if the golden itself fails one of the project's criteria."""
    if scenario.golden and (criteria := list(filter(is_pure, scenario.project_criteria))):
        golden = scenario.in_own_terms(scenario.golden)
        for check in evaluate(golden, criteria, mode=scenario.mode, golden=golden).checks:
            if not check.passed:
                yield f"the golden fails a criterion in pyproject.toml: {check.description}"


def _weak_criteria(scenario: Scenario) -> Iterator[str]:
    """Warn of the first serious mistake that the criteria would let pass."""
    if scenario.is_pure:
        missed = [
            each for each in strength_of(scenario, most_writes=3).survivors if each.is_serious
        ]
        for first in missed[:1]:
            yield (
                f"these criteria are weak: a run would pass in which {first.description}. Add a "
                "criterion or a rubric. `replaykit check` lists more such mistakes."
            )


def _weak_verify(golden: Run) -> Iterator[str]:
    """Warn of a `verify` that cannot tell the golden's edits from none."""
    workspace = golden.workspace
    verified = workspace.verification if workspace and workspace.changes else None
    if verified and not verified.fails_without_edits:
        yield (
            "these criteria are weak: verify also passes with no edit, so it cannot show that an "
            "edit works. Add a test to the workspace that fails until the task is done."
        )


def _huge_arguments(golden: Run) -> Iterator[str]:
    for call in golden.tool_calls:
        for name, value in call.plain_args.items():
            if is_huge(value):
                yield (
                    f"{call.name}'s argument {name} is too large to put in a criterion, so it is "
                    "not checked. If the model does not choose its value, leave it out with "
                    f'@replaykit.tool(ignore=["{name}"]).'
                )


def _unanswered_requests(golden: Run) -> list[str]:
    """Name the tools that the model asked for, and in whose place no wrapped tool ran."""
    return [t.name for t in golden.offered if t.asked_for and not t.wrapped_as and not t.hosted]


def _unproxied_tools(golden: Run) -> Iterator[str]:
    """Warn of the tools that an outside agent's model asked for, and that the agent ran itself."""
    declared = [name for name, tool in golden.tools.items() if tool.effect in ("read", "local")]
    if names := [name for name in _unanswered_requests(golden) if name not in declared]:
        yield (
            f"the model asked for {listed(names)}, which did not go through the MCP proxy. A safe "
            f"or dry run stops at such a tool. {HOW_TO_PROXY}."
        )


def _unseen_tools(golden: Run) -> Iterator[str]:
    """Warn of the tools that the model asked for, and whose calls we did not see."""
    if unwrapped := unwrapped_tools(golden):
        subject = "which is" if len(unwrapped) == 1 else "which are"
        yield (
            f"the model asked for {listed(unwrapped)}, {subject} not wrapped, and so not checked. "
            f"A safe or dry run will stop there. {HOW_TO_WRAP}, and record again."
        )
    for name in filter(PROCESS_TOOLBOX.name_for, _unanswered_requests(golden)):
        yield (
            f"the model asked for {name}, but the wrapped tool of that name was not called. "
            "If the agent calls an unwrapped one instead, a safe or a dry run will execute it."
        )


def _unstorable_inputs(golden: Run) -> Iterator[str]:
    """Warn of the agent's arguments and replies that could not be stored."""
    for turn in golden.turns:
        for name, tree in (turn.arguments or {}).items():
            for lost in unstorable(tree, name)[:1]:
                yield (
                    f"the input {lost} cannot be stored, so no replay can run. In "
                    "@replaykit.agent, say how to make it with provide=, or leave it out with "
                    "ignore=."
                )
        for lost in unstorable(turn.reply, "reply")[:1]:
            yield (
                f"the {lost} cannot be checked. Say where its text is with "
                "@replaykit.agent(reply=...)."
            )


def _unstorable_tool_values(golden: Run) -> Iterator[str]:
    """Warn of the tools' arguments and results that could not be stored."""
    for call in golden.tool_calls:
        for name, tree in {"result": call.outcome, "exception": call.raised}.items():
            if why := _why_unservable(tree, name):
                yield f"{call.name}'s {why}"
        for name, tree in call.arguments.items():
            for lost in unstorable(tree, name)[:1]:
                yield (
                    f"{call.name}'s argument {lost} cannot be checked in full. If it does not "
                    "matter, leave it out with @replaykit.tool(ignore=...)."
                )


def _why_unservable(tree: Tree, name: str) -> str | None:
    if lost := unstorable(tree, name):
        return (
            f"{lost[0]} cannot be stored, so a replay cannot give it to the agent. Leave it out, "
            "or give its class to replaykit.register_type."
        )
    is_session = isinstance(tree, Typed) and tree.kind == "client"
    if not is_session and (why := unservable(tree, name)):
        return f"{why}. A replay cannot give it to the agent."
    return None


def _undeclared_history(golden: Run) -> Iterator[str]:
    """Warn of an input that holds the previous reply, and is not declared as the history."""
    for before, turn in zip(golden.turns, golden.turns[1:], strict=False):
        if not isinstance(before.reply, str) or len(before.reply) < _SHORTEST_ECHO:
            continue
        followed = {golden.history, *(carry.path for carry in turn.carried)}
        for name, tree in (turn.arguments or {}).items():
            echoes = any(isinstance(text, str) and before.reply in text for text in walk(tree))
            if echoes and name not in {path.partition(".")[0] for path in followed if path}:
                yield (
                    f"the input {name} holds an earlier reply, so a trial would continue the "
                    "golden's conversation, not its own. Declare it in @replaykit.agent, with "
                    f'history="{name}".'
                )
