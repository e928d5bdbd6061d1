"""`replaykit accept` and `replaykit review`: say which failures were right after all."""

import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    cause_option,
    json_only,
    json_option,
    model_option,
    note,
    root_option,
    say,
    say_json,
    say_marked,
    say_trial,
)
from replaykit._cli.replay import failed_scenario, trial_option
from replaykit._errors import UsageError
from replaykit._text.facts import some_of

if TYPE_CHECKING:
    from replaykit._authoring.accept import Acceptance, Loosening
    from replaykit._suite.causes import Group
    from replaykit._suite.project import Project
    from replaykit._suite.trial import Trial

_DIFFS_SHOWN = 3


@click.command()
@click.argument("name", metavar="[NAMES]...", nargs=-1)
@click.option("--all", "is_all", is_flag=True, help="Accept all failures of the last replays.")
@cause_option
@trial_option
@model_option
@click.option(
    "--force",
    is_flag=True,
    help="Do not ask first, even if a write or a reply will be checked less.",
)
@root_option
@json_option
def accept(
    name: tuple[str, ...],
    is_all: bool,
    cause: str | None,
    number: int | None,
    model: str | None,
    force: bool,
    root: Path | None,
    as_json: bool,
) -> None:
    """Accept failed trials as correct, and loosen the criteria.

    Name scenarios or globs. If only one scenario failed, you can leave out its name. The golden
    stays, and the criteria change so that both it and the trial pass.
    """
    from replaykit._authoring.accept import find_group, open_failures
    from replaykit._replay.options import select
    from replaykit._suite.history import find_trial
    from replaykit._suite.project import Project

    project = Project.find(root)
    is_many = is_all or cause is not None
    names = name if is_many else name or (failed_scenario(root),)
    is_one = not is_many and len(names) == 1 and names[0] in select(project, names)
    if is_one:
        trials = [find_trial(project, names[0], number, model)]
        if number is None and trials[0].verdict.passed:
            raise UsageError(
                f"No trial of {names[0]} failed in its last replay. To accept one that passed, "
                "give its number with --trial."
            )
    else:
        failures = find_group(project, cause, names) if cause else open_failures(project, names)
        trials = [t for t in failures.trials if number in (None, t.number)]
        trials = [t for t in trials if model in (None, t.requested_model)]
    if not trials:
        raise UsageError("There is no failure to accept. Run `replaykit replay` first.")
    with json_only(as_json):
        done = _accept(project, trials, force, may_ask=sys.stdin.isatty())
    if as_json:
        accepted = [_loosening_data(each) for each in done.accepted.values()]
        if is_one and accepted:
            say_json({**accepted[0], "trial": trials[0].number})
        else:
            say_json({"accepted": accepted, "refused": done.refused})
    raise SystemExit(2 if done.refused else 0)


@click.command()
@click.argument("names", nargs=-1)
@root_option
@json_option
def review(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Go through the failures, and accept those that are right.

    Failures with the same cause are shown together, from the last replay of each scenario. For each
    cause, `open` shows a trial beside its golden, `accept` loosens the criteria so that such trials
    pass, and `skip` leaves it for you to fix in the agent. Name scenarios or globs to review only
    those.
    """
    from replaykit._authoring.accept import open_failures
    from replaykit._suite.project import Project
    from replaykit._views.causes import Causes
    from replaykit._views.data import groups_data

    project = Project.find(root)
    failures = open_failures(project, names)
    if as_json:
        say_json(groups_data(failures, project))
        return
    if not failures.groups:
        say("There is nothing to review: no scenario has a failure left from its last replay.")
        return
    causes = Causes(failures, project)
    for place, group in enumerate(failures.groups, 1):
        say(f"\n[{place}/{len(failures.groups)}] ", nl=False)
        say_marked(f"{group}\n{textwrap.indent(causes.body(group), '  ')}")
        if not _decide(project, group):
            break
    left = open_failures(project, names).groups
    say(f"\nKinds of failure still to fix or accept: {len(left)} of {len(failures.groups)}.")


def _decide(project: "Project", group: "Group") -> bool:
    """Ask what to do with a group of failures, do it, and return whether to go on."""
    from replaykit._cli.again import run_again
    from replaykit._views.terminal import details

    choices = ["skip", "open", "quit"]
    if group.remedy == "record again":
        choices.insert(0, "record again")
    elif group.may_be_accepted:
        choices.insert(0, "accept")
    opened = 0
    while (choice := _choose(choices)) == "open":
        trial = group.trials[opened % len(group.trials)]
        opened += 1
        say_trial(trial, numbered=True)
        say_marked(details(trial))
    if choice == "accept":
        _accept(project, group.trials, force=False, may_ask=True)
    elif choice == "record again":
        run_again(project, group.scenarios)
    return choice != "quit"


def _choose(choices: list[str]) -> str:
    """Ask for one of the choices, and return it.

    An empty line skips. So does the end of the input, so that a script sees every group.
    """
    menu = ", ".join(f"[{each[0]}]{each[1:]}" for each in choices)
    while answer := _ask(f"{menu}? "):
        for choice in choices:
            if choice.startswith(answer):
                return choice
    return "skip"


def _ask(question: str) -> str:
    """Print a question to standard output, and return the answer, which may be piped in."""
    say(question, nl=False, bold=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():  # Nothing has echoed it.
        say(answer.strip())
    return answer.strip().lower()


def _accept(
    project: "Project", trials: "Sequence[Trial]", force: bool, may_ask: bool
) -> "Acceptance":
    """Show what accepting the trials changes, ask if that has a risk, and apply it."""
    from replaykit._authoring.accept import apply_acceptance, plan_acceptance, risk_of

    plan = plan_acceptance(project, trials)
    _say_loosenings(list(plan.accepted.values()))
    risky = {name: each for name, each in plan.accepted.items() if each.risk}
    if risky and may_ask and not force:
        question = f"This {risk_of(risky.values())} in {some_of(list(risky))}. Go ahead? [y/N] "
        force = _ask(question) in ("y", "yes")
    done = apply_acceptance(plan, force)
    by_reason: dict[str, list[str]] = {}
    for name, reason in done.refused.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        note(f"Did not accept {some_of(names)}: {reason}")
    if done.accepted:
        say(f"Accepted {some_of(list(done.accepted))}.", bold=True)
    return done


def _say_loosenings(loosenings: "list[Loosening]") -> None:
    """Print how the criteria change: every risky change, and the first few of the others."""
    from replaykit._authoring.accept import idle_cautions

    alike: dict[str, list[Loosening]] = {}
    for each in loosenings:
        alike.setdefault(str(each), []).append(each)
    left_out = 0
    for place, (text, same) in enumerate(alike.items()):
        if place < _DIFFS_SHOWN or any(each.risk for each in same):
            names = some_of([each.scenario.name for each in same])
            say_marked(f"{names}\n{textwrap.indent(text, '  ')}")
        else:
            left_out += len(same)
    if left_out:
        say(f"And {left_out} more scenarios, whose checks on writes stay the same.")
    for caution in idle_cautions(loosenings):
        note(f"Warning: {caution}")


def _loosening_data(loosening: "Loosening") -> dict[str, Any]:
    return {
        "name": loosening.scenario.name,
        "removed": [each.to_dict() for each in loosening.removed],
        "added": [each.to_dict() for each in loosening.added],
        "caution": loosening.caution,
    }
