"""Run `replaykit record --again`, and print which goldens were replaced and how they differ."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from replaykit._authoring.accept import find_group
from replaykit._authoring.again import Renewal, plan_again, renew
from replaykit._cli.common import json_only, note, say, say_json, say_marked
from replaykit._cli.results import Progress
from replaykit._errors import UsageError
from replaykit._options import Reads
from replaykit._suite.editor import REMOVED_FOLDER
from replaykit._suite.files import nearby
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._text.facts import some_of
from replaykit._views.causes import Causes
from replaykit._views.data import change_data, diff_data, trial_data
from replaykit._views.terminal import change_text
from replaykit.criteria._diff import MOST_FILES, FileRow, Row

_MOST_SHOWN = 5


def chosen_names(project: Project, names: Sequence[str], cause: str | None) -> Sequence[str]:
    """Return the scenarios to record again: those named, or those that failed for a *cause*."""
    if cause:
        return find_group(project, cause, names).scenarios
    if not names:
        raise UsageError("Name the scenarios to record again. For all of them, use '*'.")
    return names


def run_again(
    project: Project,
    names: Sequence[str],
    force: bool = False,
    live: bool = False,
    reads: "Reads | None" = None,
    as_json: bool = False,
    **options: Any,
) -> int:
    """Record scenarios again, print the results, and return the exit code."""
    with json_only(as_json):
        planned = plan_again(project, names, live, reads, force, **options)
        for notice in planned.notices():
            note(notice)
        with Progress(planned, with_rows=False) as progress:
            renewals = renew(planned, force, progress.add)
    if as_json:
        say_json([_renewal_data(each) for each in renewals])
    else:
        _say_renewals(project, renewals)
    if stopped := planned.report.stopped:
        note(f"Only {len(renewals)} of {planned.total} were run ({stopped}).")
    if stopped or planned.report.counts["error"]:
        return 2
    return 0 if all(each.is_renewed for each in renewals) else 1


def _say_renewals(project: Project, renewals: list[Renewal]) -> None:
    """Print what changed in the new goldens, and why the other scenarios kept their old ones."""
    renewed = [each for each in renewals if each.is_renewed]
    kept = [each for each in renewals if not each.is_renewed]
    changes = Counter(change for each in renewed for change in each.changes)
    for change, count in changes.most_common(_MOST_SHOWN):
        say_marked(
            change_text(change, f"Changed in {count}: " if len(renewals) > 1 else "Changed: ")
        )
    _say_differences(renewed)
    failures = Report(tuple(each.trial for each in kept))
    causes = Causes(failures, with_remedies=False)
    for group in failures.groups:
        say_marked(f"\n{group}\n{textwrap.indent(causes.body(group), '  ')}")
    say()
    if renewed:
        say(f"Recorded again: {some_of([each.name for each in renewed])}.", bold=True)
        say(f"The old files are kept in {nearby(project.state(REMOVED_FOLDER))}")
    for refusal, remedy in {each.refusal: each.remedy for each in kept}.items():
        names = some_of([each.name for each in kept if each.refusal == refusal])
        say(f"Kept the old golden of {names}: {refusal}. {remedy or ''}".rstrip(), bold=True)


def _say_differences(renewed: list[Renewal]) -> None:
    """Print how each new golden differs from the old one. Changed calls come before replies."""
    differing = [each for each in renewed if _differing_rows(each)]
    differing.sort(key=lambda each: not any(row.tool for row in each.trial.diff.differences))
    for each in differing[:_MOST_SHOWN]:
        lines = [line for row in _differing_rows(each) for line in row.lines()]
        if each.removed and each.trial.verdict.passed:
            lines.append("Its criteria for dry mode now allow these calls too.")
        elif each.removed:
            lines.append("Its criteria were generated again.")
        say_marked("\n  ".join([each.name, *lines]))
    if rest := differing[_MOST_SHOWN:]:
        say(f"{len(rest)} more differ from their old goldens. Each golden.txt shows how.")


def _differing_rows(renewal: Renewal) -> list[Row | FileRow]:
    diff = renewal.trial.diff
    return [*diff.differences, *(row for row in diff.files[:MOST_FILES] if row.status != "same")]


def _renewal_data(renewal: Renewal) -> dict[str, Any]:
    return {
        "name": renewal.name,
        "is_renewed": renewal.is_renewed,
        "refusal": renewal.refusal,
        "remedy": renewal.remedy and str(renewal.remedy),
        "changes": list(map(change_data, renewal.changes)),
        "diff": diff_data(renewal.trial.diff),
        "removed": [each.to_dict() for each in renewal.removed],
        "added": [each.to_dict() for each in renewal.added],
        "trial": trial_data(renewal.trial),
    }
