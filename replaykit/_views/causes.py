"""The wording of a report's failures by cause: which scenarios, how, and what to run next.

`_suite/causes.py` makes the groups. Every view starts with them, so that nineteen failures with two
causes read as two things to do.
"""

import textwrap
from contextlib import suppress

from replaykit._authoring.accept import Loosening
from replaykit._errors import ReplaykitError
from replaykit._remedies import Remedy, command_line
from replaykit._run.text import inert
from replaykit._suite.causes import Group
from replaykit._suite.changes import Change
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.trial import Trial
from replaykit._text.facts import listed, some_of
from replaykit._views.terminal import change_text, details, judge_line, with_flaky_mark

MOST_GROUPS = 10
_MOST_CHANGES = 4
_MOST_NAMED = 3
_MOST_NOTES = 5


class Causes:
    """Words the groups of one report, in order. A change is shown in full only the first time.

    Given a project, it suggests `accept` only where that would work, and adds `--root` to commands
    if they need it.
    """

    def __init__(
        self, report: Report, project: Project | None = None, with_remedies: bool = True
    ) -> None:
        self._report = report
        self._project = project
        self._with_remedies = with_remedies
        self._shown: set[Change] = set()

    def body(self, group: Group) -> str:
        """Return the text below a group's heading: its scenarios, a fault, and the follow-up."""
        name = group.trials[0].label
        if len(group.scenarios) == 1:
            lines = [f"{with_flaky_mark(name, self._report)}: {group.fault}"]
        else:
            lines = [self.names(group), f"{name}: {group.fault}"]
        lines += group.trials[0].verdict.remarks
        return "\n".join([*lines, self.follow_up(group)]).rstrip()

    def follow_up(self, group: Group) -> str:
        """Return what changed since the group's scenarios passed, and the commands to run next."""
        lines = []
        repeated: dict[str, list[str]] = {}
        for lead, change in self.changes(group):
            if change in self._shown and change.edit:
                repeated.setdefault(lead, []).append(change.title)
            else:
                lines.append(change_text(change, lead))
            self._shown.add(change)
        lines += [f"{lead}{listed(titles)}, as above" for lead, titles in repeated.items()]
        if len(group.changes) > _MOST_CHANGES:
            lines.append(f"And {len(group.changes) - _MOST_CHANGES} more changes.")
        trial = group.trials[0]
        if trial.run.turns and trial.golden.turns and trial.id:
            lines.append(f"To see what changed: {self._trial_command('diff', trial)}")
        elif trial.run.turns and trial.id:
            lines.append(f"To see the conversation: {self._trial_command('show', trial)}")
        if self._with_remedies and (remedy := self.remedy(group)):
            purpose = ", record new answers" if group.remedy == "record again" else ""
            lines.append(f"If this is intended{purpose}: {remedy}")
        return "\n".join(lines)

    def names(self, group: Group) -> str:
        """List the first few of a group's scenarios."""
        return some_of([with_flaky_mark(name, self._report) for name in group.scenarios])

    def changes(self, group: Group) -> list[tuple[str, Change]]:
        """Return the group's commonest changes, each with the words that introduce it."""
        total = len(group.scenarios)
        found = []
        for change, count in list(group.changes.items())[:_MOST_CHANGES]:
            who = "they" if count == total else f"{count} of them"
            if total == 1:
                who = "it"
            found.append((f"Changed since {who} last passed: ", change))
        return found

    def remedy(self, group: Group) -> str | None:
        """Return the one command that settles a whole group, or None if the agent needs fixing."""
        names = group.scenarios if len(group.scenarios) <= _MOST_NAMED else ()
        if group.remedy == "record again":
            return self._command("record", "--again", *(names or ("--cause", group.id)))
        if group.remedy == "adaptive user":
            trial = group.trials[0]
            mode = {"dry": ["--mode", "dry"], "safe": []}.get(trial.mode, ["--mode", "safe"])
            options = *mode, "--user", "adaptive"
            return self._command("replay", *(names or ["--last-failed"]), *options)
        if group.remedy != "accept" or not self._would_accept(group):
            return None
        if len(group.trials) > 1:
            return self._command("accept", *names, "--cause", group.id)
        return self._trial_command("accept", group.trials[0])

    def _command(self, *words: str) -> str:
        return self._project.command(*words) if self._project else command_line(None, *words)

    def _would_accept(self, group: Group) -> bool:
        """Check whether `accept` would change anything. It leaves the user's own criteria alone."""
        if self._project is None:
            return True
        for trial in {trial.scenario: trial for trial in group.trials}.values():
            with suppress(ReplaykitError):
                if Loosening.plan(self._project, trial.scenario, trial).removed:
                    return True
        return False

    def _trial_command(self, verb: str, trial: Trial) -> str:
        """Return a command, such as `diff`, with the arguments that select this trial."""
        words = [verb, trial.scenario]
        if verb == "show" or self._report.repeats > 1 or trial.number > 1:
            words += ["--trial", str(trial.number)]
        if trial.requested_model:
            words += ["--model", trial.requested_model]
        return self._command(*words)


def overview(report: Report, project: Project | None, with_notes: bool = True) -> list[str]:
    """Return a paragraph for each of the commonest causes, and then the remarks."""
    causes = Causes(report, project)
    paragraphs = []
    for group in report.groups[:MOST_GROUPS]:
        paragraphs.append(f"{group}\n{textwrap.indent(causes.body(group), '  ')}")
    if rest := report.groups[MOST_GROUPS:]:
        paragraphs.append("\n".join(f"{group}  {causes.names(group)}" for group in rest))
    tools = tuple(undeclared_reads(report))
    declare = Remedy("declare reads", tools, project.unusual_root if project else None)
    if tools and not any(declare in trial.verdict.remedies for trial in report.trials):
        paragraphs.append(f"Several calls had no recorded answer. {declare}")
    return paragraphs + remarks(report, with_notes)


def undeclared_reads(report: Report) -> list[str]:
    """Return the tools that had no answer in a trial that did not pass, and may only read."""
    not_passed = [trial.verdict for trial in report.trials if not trial.verdict.passed]
    remedies = [each for verdict in not_passed for each in verdict.remedies]
    return sorted({t for each in remedies if each.action == "declare reads" for t in each.names})


def remarks(report: Report, with_notes: bool = True) -> list[str]:
    """Return what concerns the whole report: its judges, its flaky scenarios, and its notes.

    The notes of trials are gathered here because a long replay prints no row for each trial.
    """
    found = []
    for name, grades in report.judges.items():
        found.append(judge_line(name, grades))
    if report.flaky:
        flaky = [f"{name} ({tally})" for name, tally in report.flaky.items()]
        found.append(f"Flaky in recent replays: {some_of(flaky)}.")
    noted: dict[tuple[str, str], dict[str, None]] = {}
    for trial in report.trials if with_notes else ():
        notes = [("Not checked in", note) for note in trial.verdict.unchecked]
        if trial.verdict.passed:
            said = " ".join([*trial.verdict.notes[-1:], *map(str, trial.verdict.remedies)])
            notes += [("Note on", note) for note in (*trial.verdict.notes[:-1], said) if note]
        for each in notes:
            noted.setdefault(each, {})[trial.scenario] = None
    for (lead, note), scenarios in list(noted.items())[:_MOST_NOTES]:
        found.append(f"{lead} {some_of(list(scenarios), _MOST_NAMED)}: {note}")
    if len(noted) > _MOST_NOTES:
        found.append(f"There are {len(noted) - _MOST_NOTES} more such notes. --verbose has them.")
    return found


def failure_text(project: Project, report: Report) -> str:
    """Return the message for a test runner: each cause once, with the diff of one trial."""
    causes = Causes(report, project)
    parts = []
    for group in report.groups:
        trial = group.trials[0]
        if len(group.scenarios) > 1:
            parts.append(f"{group}\n{causes.names(group)}")
        parts.append(str(trial))
        if report.repeats > 1:
            numbers = [str(each.number) for each in group.trials if each.label == trial.label]
            parts.append(f"Trial {', '.join(numbers)} of {report.repeats}.")
        parts += [details(trial), causes.follow_up(group)]
    if len(report.trials) != 1 or report.stopped:
        parts.append(report.summary)
    if report.gate is not None:
        parts.append(str(report.gate))
    return inert("\n\n".join(filter(None, parts)))
