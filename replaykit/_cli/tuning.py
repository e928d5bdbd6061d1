"""`replaykit check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import json_only, json_option, root_option, say, say_json

if TYPE_CHECKING:
    from replaykit._authoring.checking.checkup import Checkup
    from replaykit._store.project import Project


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--reads",
    type=click.Choice(["recorded", "fresh"], case_sensitive=False),
    help="With fresh, execute the declared reads and compare their results. [default: recorded]",
)
@click.option("--write-text", is_flag=True, help="Write the text file beside each recording.")
@root_option
@json_option
def check(
    names: tuple[str, ...], reads: str | None, write_text: bool, root: Path | None, as_json: bool
) -> None:
    """Find stale scenarios, and the mistakes that criteria would miss.

    It validates each scenario, makes mistakes in a copy of its golden (mutations), and lists those
    that would pass. No agent runs.
    """
    from replaykit._authoring.checking.checkup import check_scenarios
    from replaykit._runs.secrets.redact import Redactor
    from replaykit._store.project import Project

    project = Project.find(root)
    with json_only(as_json):
        checkups = check_scenarios(project, names, reads == "fresh", write_text)
    rows = Redactor(project.settings.redact).redact([_row(each) for each in checkups])
    if as_json:
        say_json(rows)
    else:
        for row in rows:
            _say_row(row)
        _say_remedies(project, checkups, are_all=not names)
    statuses = {each.status for each in checkups}
    if "error" in statuses:
        raise SystemExit(2)
    raise SystemExit(1 if "fail" in statuses else 0)


def _row(checkup: "Checkup") -> dict[str, Any]:
    import attrs

    from replaykit._views.terminal import nearby

    survivors = checkup.strength.survivors if checkup.strength else ()
    texts = [f"{nearby(path)} does not match its recording" for path in checkup.stale_texts]
    return {
        "name": checkup.name,
        "status": checkup.status,
        "problem": checkup.problem,
        "mutations": checkup.strength.tried if checkup.strength else 0,
        "missed": [each.description for each in survivors if each.is_serious],
        "tolerated": [each.description for each in survivors if not each.is_serious],
        "secrets_in": list(checkup.secrets),
        "stale": [*checkup.stale, *texts],
        "not_reread": list(checkup.not_reread),
        "unchecked": [attrs.asdict(each) for each in checkup.unchecked],
    }


def _say_row(row: dict[str, Any]) -> None:
    word, colour = _outcome(row)
    say(f"{row['name']}  ", nl=False)
    say(word, fg=colour, bold=True, nl=False)
    if row["problem"]:
        say(f"  {row['problem']}")
    elif row["mutations"]:
        caught = row["mutations"] - len(row["missed"]) - len(row["tolerated"])
        say(f"  catches {caught} of {row['mutations']} mutations")
    else:
        say("  no golden to mutate")
    if row["secrets_in"]:
        say(f"  its recording holds a secret, in {' and in '.join(row['secrets_in'])}.", fg="red")
        say("  Record it again, and replace the secret if the recording has been shared.")
    for line in (*row["stale"], *row["not_reread"]):
        say(f"  {line}")
    for description in row["missed"]:
        say(f"  would pass: {description}")
    for each in row["unchecked"]:
        say(f"  not checked: {each['description']}")
    for description in row["tolerated"]:
        say(f"  would pass, as a detail: {description}", dim=True)


def _outcome(row: dict[str, Any]) -> tuple[str, str]:
    if row["problem"]:
        return row["status"].upper(), "red" if row["status"] == "fail" else "yellow"
    if row["stale"]:
        return "STALE", "red"
    return ("WEAK", "yellow") if row["missed"] else ("OK", "green")


def _say_remedies(project: "Project", checkups: "list[Checkup]", are_all: bool) -> None:
    """Once each, however many scenarios need them."""
    from replaykit._replay.advice import command

    if stale := [each.name for each in checkups if each.stale]:
        names = ["*"] if are_all and len(stale) == len(checkups) > 1 else stale
        renew = command(project, "record", "--again", "--reads", "fresh", *names)
        say(f"\nTo renew the stale goldens: {renew}")
    if any(each.stale_texts or each.missing_texts for each in checkups):
        write = command(project, "check", "--write-text")
        say(f"\nTo write the text files that reviewers read: {write}")
