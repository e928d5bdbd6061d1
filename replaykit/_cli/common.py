"""The options that commands share, and the only ways in which they print."""

import contextlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from replaykit._errors import UsageError
from replaykit._options import OPTIONS, Option
from replaykit._suite.files import read_text

if TYPE_CHECKING:
    from replaykit._suite.scenario import Scenario
    from replaykit._suite.trial import Trial


F = TypeVar("F", bound=Callable[..., Any])

root_option = click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of scenarios. [default: recordings]",
)
_TYPES: dict[str, Any] = {
    "count": int,
    "number": float,
    "share": float,
    "file": click.Path(dir_okay=False, path_type=Path),
}


def replay_options(*names: str) -> Callable[[F], F]:
    """Return a decorator that gives a command these options of a replay, in this order."""

    def decorate(command: F) -> F:
        for name in reversed(names):
            command = _click_option(name, OPTIONS[name])(command)
        return command

    return decorate


def _click_option(name: str, option: Option) -> Callable[[F], F]:
    flag = option.flag_for(name)
    if option.kind == "switch":
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=option.help)
    if option.kind == "flag":
        return click.option(f"--{flag}", name, is_flag=True, help=option.help)
    is_list = option.kind == "names"
    return click.option(
        f"--{flag}",
        name,
        type=click.Choice(option.choices, False) if option.choices else _TYPES.get(option.kind),
        multiple=is_list,
        metavar=option.metavar,
        help=f"{option.help} Repeatable." if is_list else option.help,
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
agent_option = click.option(
    "--agent", metavar="MODULE:NAME", help="The agent's import path, such as shop:support."
)
message_option = click.option(
    "-m",
    "--message",
    "messages",
    multiple=True,
    metavar="TEXT",
    help="What the user says. Repeat it for each turn.",
)
cause_option = click.option(
    "--cause", metavar="ID", help="Take the failures with this cause, as `replay` names it."
)

_COLOURS = {"pass": "green", "fail": "red", "error": "yellow"}
_MARKS = {"+": "green", "-": "red", "~": "yellow", ">": "cyan", "FAIL": "red", "ERROR": "yellow"}

_MOST_UNCHECKED = 10


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    from replaykit._run.text import inert

    click.secho(inert(text), err=err, **style)


def note(text: str) -> None:
    say(text, err=True)


def say_marked(text: str) -> None:
    """Colour each line by the mark that it starts with, as in a diff."""
    for line in text.split("\n"):
        mark = line.lstrip().partition(" ")[0]
        say(line, fg=_MARKS.get(mark), bold=mark in ("FAIL", "ERROR") or None)


def say_json(data: Any) -> None:
    from replaykit._views.data import json_text

    click.echo(json_text(data))


def json_only(as_json: bool) -> contextlib.AbstractContextManager[Any]:
    """Keep whatever the agent prints out of the JSON."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()


def say_trial(
    trial: "Trial",
    numbered: bool = False,
    same_as: int | None = None,
    among_edge_cases: bool = False,
) -> None:
    """*same_as* is the number of an earlier trial whose row has said all that this one would."""
    from replaykit._views.terminal import brief, fired, heading, kind, reason

    verdict = trial.verdict
    say(f"{heading(trial, numbered)}  ", nl=False)
    say(verdict.status.upper(), fg=_COLOURS[verdict.status], bold=True, nl=False)
    if trial.throttled:
        say(f"  throttled {trial.throttled}x", fg="yellow", nl=False)
    if same_as is not None:
        say(f"  as #{same_as}, {trial.run.seconds:.1f} s")
        return
    facts = ", ".join(filter(None, [trial.mode, trial.model, f"{trial.run.seconds:.1f} s"]))
    say(f"  {f'{facts}  ' * verdict.passed}{reason(trial)}")
    if trial.message:  # A scenario that could not be read has none.
        parts = [
            kind(trial, among_edge_cases),
            f'"{brief(trial.message, 50)}"',
            f"tools: {fired(trial) or 'none'}",
        ]
        say("  " + "  ".join(filter(None, parts)), dim=True)


def say_criteria(scenario: "Scenario") -> None:
    from replaykit._authoring.check import unchecked
    from replaykit._views.terminal import criteria_text

    say("A replay passes if the agent meets these criteria:")
    say(criteria_text(scenario))
    if found := unchecked(scenario):
        say("Not checked:")
        for each in found[:_MOST_UNCHECKED]:
            say(f"  {each}")
        if len(found) > _MOST_UNCHECKED:
            say(f"  And {len(found) - _MOST_UNCHECKED} more, which `replaykit check` lists.")


# Lay out `--help` by what the user is doing, rather than by the alphabet.
#
# The program lists its commands in sections, and so does a command with many options. The first
# sentence of a command's docstring is its line in the list, so it has to be short.


class SectionedGroup(click.Group):
    """It has the commands of its *sections*, which are given by heading."""

    def __init__(self, sections: Mapping[str, Sequence[click.Command]], **options: Any) -> None:
        commands = [command for section in sections.values() for command in section]
        super().__init__(commands=commands, **options)
        self._sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in self._sections.items():
            rows = [(f"{each.name:{width}}", each.get_short_help_str(100)) for each in commands]
            with formatter.section(heading):
                formatter.write_dl(rows)


class SectionedCommand(click.Command):
    """*headings* gives each section's heading, by the flag that opens it."""

    def __init__(self, headings: Mapping[str, str], **options: Any) -> None:
        super().__init__(**options)
        self._headings = headings

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        heading = "Options"
        for parameter in self.get_params(ctx):
            heading = self._headings.get(parameter.opts[-1], heading)
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


# Read a payload that is given on the command line.


def read_payload(payload: str) -> Any:
    """JSON, or `@FILE` for a file of it."""
    text, source = payload, "--payload"
    if payload.startswith("@"):
        text, source = read_text(Path(payload[1:])), payload[1:]
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as JSON: {error}.") from None
