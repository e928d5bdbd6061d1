"""What the commands share: options, printing, questions, and the layout of `--help`.

All output goes through `say` and `note`, which spell out control characters, so that recorded text
cannot steer the terminal.
"""

import contextlib
import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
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
FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TYPES: dict[str, Any] = {
    "count": int,
    "number": float,
    "share": float,
    "file": FILE,
}


def replay_options(*names: str) -> Callable[[F], F]:
    """Return a decorator that gives a command these options of a replay, in this order."""

    def decorate(command: F) -> F:
        for name in reversed(names):
            command = _click_option(name, OPTIONS[name])(command)
        return command

    return decorate


def _click_option(name: str, option: Option) -> Callable[[F], F]:
    """Return the click decorator for one option of a replay."""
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
    "--agent",
    metavar="MODULE:NAME",
    help="The agent's import path, such as shop:support for support() in shop.py.",
)
message_option = click.option(
    "-m",
    "--message",
    "messages",
    multiple=True,
    metavar="TEXT",
    help="What the user says. Repeat it for each turn.",
)
payload_option = click.option(
    "--payload",
    metavar="JSON",
    help="The agent's other arguments, as a JSON object or as @FILE to read one.",
)
cause_option = click.option(
    "--cause", metavar="ID", help="Choose the failures with this cause. `replay` prints the ID."
)
model_option = click.option(
    "--model", metavar="ID", help="Choose the trial with this model, if several were tried."
)

_COLOURS = {"pass": "green", "fail": "red", "error": "yellow"}
_MARKS = {"+": "green", "-": "red", "~": "yellow", ">": "cyan", "FAIL": "red", "ERROR": "yellow"}

_MOST_UNCHECKED = 10


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    """Print a line to standard output, with its control characters spelt out."""
    from replaykit._run.text import inert

    click.secho(inert(text), err=err, **style)


def note(text: str) -> None:
    """Print a line to standard error."""
    say(text, err=True)


def say_marked(text: str) -> None:
    """Print a text, and colour each line by the mark that it starts with, as in a diff."""
    for line in text.split("\n"):
        mark = line.lstrip().partition(" ")[0]
        say(line, fg=_MARKS.get(mark), bold=mark in ("FAIL", "ERROR") or None)


def say_json(data: Any) -> None:
    from replaykit._views.data import json_text

    click.echo(json_text(data))


def json_only(as_json: bool) -> contextlib.AbstractContextManager[Any]:
    """Return a context that, with `--json`, sends all other output to standard error."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()


def say_trial(
    trial: "Trial",
    numbered: bool = False,
    same_as: int | None = None,
    among_edge_cases: bool = False,
) -> None:
    """Print a trial's row: its verdict and reason, and then its first message and tools.

    If an earlier trial went the same way, give its number as *same_as*, and only that is printed.
    """
    from replaykit._views.terminal import brief, heading, reason, tools_called, traits

    verdict = trial.verdict
    say(f"{heading(trial, numbered)}  ", nl=False)
    say(verdict.status.upper(), fg=_COLOURS[verdict.status], bold=True, nl=False)
    if trial.throttled:
        say(f"  throttled {trial.throttled}x", fg="yellow", nl=False)
    if same_as is not None:
        say(f"  same as #{same_as}, {trial.run.seconds:.1f} s")
        return
    facts = ", ".join(filter(None, [trial.mode, trial.model, f"{trial.run.seconds:.1f} s"]))
    say(f"  {f'{facts}  ' * verdict.passed}{reason(trial)}")
    if trial.message:  # A scenario that could not be read has none.
        parts = [
            traits(trial, among_edge_cases),
            f'"{brief(trial.message, 50)}"',
            f"tools: {tools_called(trial) or 'none'}",
        ]
        say("  " + "  ".join(filter(None, parts)), dim=True)


def say_criteria(scenario: "Scenario", with_dry: bool = True) -> None:
    """Print a scenario's criteria, and then the parts of its golden that none of them checks."""
    from replaykit._authoring.check import unchecked
    from replaykit._views.terminal import criteria_text

    say("A replay passes if the agent meets these criteria:")
    say(criteria_text(scenario, with_dry))
    if found := unchecked(scenario):
        say("Not checked:")
        for each in found[:_MOST_UNCHECKED]:
            say(f"  {each}")
        if len(found) > _MOST_UNCHECKED:
            say(f"  And {len(found) - _MOST_UNCHECKED} more, which `replaykit check` lists.")


# Questions at a terminal. They go to standard error, so that they stay out of the output.


def is_interactive() -> bool:
    """Check whether a person is at the terminal, and so can be asked a question."""
    return sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()


def confirm(question: str) -> bool:
    """Ask a yes-or-no question. Ctrl-C and the end of the input count as no."""
    return ask(f"{question} [y/N] ", ["y", "yes", "", "n", "no"]) in ("y", "yes")


def ask(question: str, answers: Collection[str]) -> str | None:
    """Ask until one of the *answers* is given, and return it. Return None if the input ends."""
    while True:
        click.echo(question, nl=False, err=True)
        try:
            line = sys.stdin.readline()
        except KeyboardInterrupt:  # It must not cost the user what they have just recorded.
            line = ""
        if not line:
            note("")
            return None
        if line.strip().lower() in answers:
            return line.strip().lower()


# Lay out `--help` by what the user is doing, rather than by the alphabet.
#
# The program lists its commands in sections, and so does a command with many options. The first
# sentence of a command's docstring is its line in the list, so it has to be short.


class SectionedGroup(click.Group):
    """A group whose help lists its commands under the headings of *sections*."""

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
    """A command whose help has sections. *headings* maps each one's first flag to its title."""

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


def read_payload(payload: str) -> Any:
    """Parse the value of `--payload`, which is JSON, or `@FILE` for a file of JSON."""
    text, source = payload, "--payload"
    if payload.startswith("@"):
        text, source = read_text(Path(payload[1:])), payload[1:]
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as JSON: {error}.") from None
