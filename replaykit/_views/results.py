"""The wording of results, which the terminal, pytest, JUnit and Markdown share."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Mapping

from replaykit._authoring.accept import Loosening
from replaykit._errors import ReplaykitError
from replaykit._reports.report import Report, Trial
from replaykit._store.project import Project
from replaykit._views.terminal import inert, nearby

Rows = list[list[str]]


def heading(trial: Trial, numbered: bool) -> str:
    return f"{trial.label} #{trial.number}" if numbered else trial.label


def kind(trial: Trial) -> str:
    return f"{trial.set}, smoke test" if trial.is_smoke_test else trial.set


def fired(trial: Trial) -> str:
    calls = Counter(call.name for call in trial.run.tool_calls)
    return ", ".join(name + f" x{count}" * (count > 1) for name, count in calls.items())


def brief(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def reason(trial: Trial) -> str:
    rated = f" Rated {trial.rating:g}." if trial.rating and trial.verdict.passed else ""
    return trial.verdict.explanation + rated


def counts_text(counts: Mapping[str, int]) -> str:
    return f"{counts['pass']} passed, {counts['fail']} failed, {counts['error']} errored"


def cost_text(cost: float | None) -> str:
    return "-" if cost is None else f"${cost:.4f}"


def details(trial: Trial) -> str:
    """What to read after the explanation: the diff, further unmet checks, and tracebacks."""
    parts = [str(trial.diff)] if trial.run.turns else []
    if asks_differently(trial):  # The rest follows from our refusal to answer.
        return "".join(parts)
    failed = [check for check in trial.verdict.checks if not check.passed]
    if len(failed) > 1 and trial.run.turns:  # An agent that never ran meets nothing.
        parts += [f"Not met: {check.description}\n{check.explanation}" for check in failed]
    parts += [turn.error.rstrip() for turn in trial.run.turns if turn.error]
    return "\n\n".join(filter(None, parts))


def asks_differently(trial: Trial) -> bool:
    """Whether it failed offline, at a request to the model that no recording answers."""
    return trial.mode == "offline" and trial.verdict.explanation.startswith("model request ")


def failure_text(project: Project, report: Report) -> str:
    """Each way in which a trial went wrong, once, for a test runner to show."""
    wrong = Report(tuple(trial for trial in report.trials if not trial.verdict.passed))
    numbered = report.repeats > 1
    parts = []
    for alike in wrong.by(str).values():
        trial = alike.trials[0]
        numbers = ", ".join(str(each.number) for each in alike.trials)
        which = f"Trial {numbers} of {report.repeats}." * numbered
        parts += [str(trial), which, details(trial), accept_hint(project, trial, numbered) or ""]
    parts += [report.summary] if len(report.trials) != 1 or report.stopped else []
    return inert("\n\n".join(filter(None, parts)))


def checks_text(trial: Trial) -> str:
    lines = []
    for check in trial.verdict.checks:
        lines.append(f"{'SKIP' if check.skipped else check.status.upper():5}  {check.description}")
        notes = [check.explanation]
        if (grade := check.grade) and (check.passed or grade.reasoning not in check.explanation):
            notes.append(f"judge{f' ({grade.rating}/10)' * bool(grade.rating)}: {grade.reasoning}")
        lines += [textwrap.indent(note, " " * 7) for note in notes if note]
    return "\n".join(lines)


def accept_hint(project: Project, trial: Trial, numbered: bool) -> str | None:
    """The command that would make this trial pass, if there is one."""
    if trial.verdict.status != "fail" or not trial.golden.turns:
        return None
    if asks_differently(trial):
        dry = _command(project, "replay", trial.scenario, "--mode", "dry")
        keep = _command(project, "accept", trial.scenario, "--trial", "1")
        return f"If this is intended, record the model's new answers: {dry} && {keep}"
    try:
        if not Loosening.plan(project, trial.scenario, trial).removed:
            return None
    except ReplaykitError:
        return None
    return f"If this is intended: {command('accept', project, trial, numbered)}"


def command(verb: str, project: Project, trial: Trial, numbered: bool) -> str:
    words = ["--trial", str(trial.number)] if numbered else []
    words += ["--model", trial.requested_model] if trial.requested_model else []
    return _command(project, verb, trial.scenario, *words)


def _command(project: Project, *words: str) -> str:
    root = [] if project.has_usual_root else ["--root", nearby(project.root)]
    return shlex.join(["replaykit", *words, *root])


def scores(report: Report) -> Rows:
    """A column for all trials and, if several models were tried, one for each."""
    models = report.by(lambda trial: trial.requested_model or "own model")
    groups = [("all", report), *(models.items() if len(models) > 1 else ())]
    columns = [_scores(group, report.repeats) for _, group in groups]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    rows.append(["duration", f"{report.seconds:.1f} s", *["-"] * (len(groups) - 1)])
    return [["score", *(name for name, _ in groups)], *(r for r in rows if set(r[1:]) != {"-"})]


def grid(report: Report) -> Rows:
    """Scenarios down, models across."""
    models = list(dict.fromkeys(trial.requested_model for trial in report.trials))
    rows = [["scenario", *(model or "passed" for model in models)]]
    for name, row in report.by(lambda trial: trial.scenario).items():
        cells = row.by(lambda trial: trial.requested_model)
        rows.append([name, *(_cell(cells[m]) if m in cells else "-" for m in models)])
    return rows


def _cell(cell: Report) -> str:
    parts = [str(cell.tally)]
    parts += [f"{errors} errored"] if (errors := cell.counts["error"]) else []
    parts += [f"rated {cell.rating:.1f}"] if cell.rating else []
    return ", ".join(parts)


def _scores(report: Report, k: int) -> dict[str, str]:
    def share(value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}"

    low, high = report.interval
    spread = "" if report.rating_spread is None else f" ± {report.rating_spread:.1f}"
    return {
        **{status: str(count) for status, count in report.counts.items()},
        "accuracy": share(report.accuracy if report.trials else None),
        "95% interval": f"{low:.2f} to {high:.2f}" if report.trials else "-",
        "consistency": share(report.consistency),
        f"pass^{k}": share(report.pass_k(k) if k > 1 else None),
        "rating": f"{report.rating:.1f}{spread}" if report.rating else "-",
        "tokens": f"{report.tokens:,}" if report.tokens else "-",
        "cost": cost_text(report.cost),
    }
