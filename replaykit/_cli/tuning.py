"""`replaykit check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import json_only, json_option, root_option, say, say_json

if TYPE_CHECKING:
    from replaykit._authoring.checkup import Checkup


@click.command()
@click.argument("names", nargs=-1)
@root_option
@json_option
def check(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Validate scenarios, and list the mistakes that they would miss. No agent runs."""
    from replaykit._authoring.checkup import check_scenarios
    from replaykit._runs.secrets.redact import Redactor
    from replaykit._store.project import Project

    project = Project.find(root)
    with json_only(as_json):
        checkups = check_scenarios(project, names)
    rows = Redactor(project.settings.redact).redact([_row(each) for each in checkups])
    if as_json:
        say_json(rows)
    else:
        for row in rows:
            _say_row(**row)
    statuses = {each.status for each in checkups}
    raise SystemExit(2 if "error" in statuses else 1 if "fail" in statuses else 0)


def _row(checkup: "Checkup") -> dict[str, Any]:
    survivors = checkup.strength.survivors if checkup.strength else ()
    return {
        "name": checkup.name,
        "status": checkup.status,
        "problem": checkup.problem,
        "mutations": checkup.strength.tried if checkup.strength else 0,
        "missed": [each.description for each in survivors if each.is_serious],
        "tolerated": [each.description for each in survivors if not each.is_serious],
    }


def _say_row(
    name: str, status: str, problem: str, mutations: int, missed: list[str], tolerated: list[str]
) -> None:
    word = status.upper() if problem else "WEAK" if missed else "OK"
    caught = mutations - len(missed) - len(tolerated)
    say(f"{name}  ", nl=False)
    say(word, fg={"OK": "green", "FAIL": "red"}.get(word, "yellow"), bold=True, nl=False)
    strength = f"catches {caught} of {mutations} mutations" if mutations else "no golden to mutate"
    say(f"  {problem or strength}")
    for description in missed:
        say(f"  would pass: {description}")
    for description in tolerated:
        say(f"  would pass, as a detail: {description}", dim=True)
