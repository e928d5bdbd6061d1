"""The `replaykit` command: its list of subcommands, and how errors reach the terminal.

The commands are thin. Each reads its flags, calls the same code as the Python API, and prints the
result with `_views`. Each imports what it needs inside its function, so that `--help` is quick.
"""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

from replaykit._cli import assist, demo, history, record, replay, review, scenarios, tuning
from replaykit._cli.common import SectionedGroup, note
from replaykit._errors import ReplaykitError, ReplaykitWarning

_SECTIONS = {
    "Start here": [record.record, replay.replay, review.review, demo.demo],
    "Look into a failure": [replay.diff, review.accept, assist.improve],
    "Improve the criteria": [tuning.tools, tuning.refine, tuning.check],
    "Get more scenarios": [scenarios.add, scenarios.import_, assist.suggest],
    "Manage scenarios": [
        scenarios.list_,
        scenarios.show,
        scenarios.disable,
        scenarios.enable,
        scenarios.remove,
        scenarios.export,
    ],
    "See earlier replays": [history.history, history.compare],
    "Watch production": [history.threads, history.stats],
    "Test an agent in another language": [assist.env],
    "Work from a browser or an assistant": [assist.serve, assist.mcp],
}


class _Commands(SectionedGroup):
    """The group of all commands. It turns their errors into messages and exit codes."""

    owns_process = False
    """True when it runs as the program, and False when other code, such as a test, calls it."""

    def main(self, args: Sequence[str] | None = None, *others: Any, **options: Any) -> Any:
        self.owns_process = args is None
        return super().main(args, *others, **options)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command. Only a process that is ours gets signal handlers and a stricter guard."""
        if not self.owns_process:
            return self._invoke_and_report(ctx)
        from replaykit._intercept import guard
        from replaykit._replay.signals import interruptible

        guard.is_only_replaying = True
        with interruptible():
            return self._invoke_and_report(ctx)

    def _invoke_and_report(self, ctx: click.Context) -> Any:
        """Run a command, and print its warnings and errors without a traceback."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", ReplaykitWarning)
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
                return super().invoke(ctx)
        except ReplaykitError as error:
            note(f"Error: {_redacted(str(error))}")
            ctx.exit(2)
        except RecursionError:
            note("Error: a file or a value is nested too deeply to be read.")
            ctx.exit(2)
        except UnicodeEncodeError as error:  # Python hands on an argument's bad bytes as they are.
            bad = error.object[error.start : error.end]
            note(f"Error: an argument contains {bad!a}, which is not valid text. Pass it as UTF-8.")
            ctx.exit(2)
        except (KeyboardInterrupt, click.Abort):
            note("Interrupted.")
            ctx.exit(130)


def _redacted(text: str) -> str:
    """Return an error's text with the secrets in it hidden."""
    from replaykit._run.redaction import Redaction, Redactor
    from replaykit._suite.project import Project

    try:
        redaction = Project.find().settings.redact
    except ReplaykitError:  # The settings may be what the error is about.
        redaction = Redaction()
    return Redactor(redaction).redact(text)


@click.group(
    cls=_Commands,
    sections=_SECTIONS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="For a command's options, run `replaykit COMMAND --help`.\n\n"
    "Exit codes: 0 passed, 1 failed, 2 could not be tested, 130 interrupted.",
)
@click.version_option(package_name="agent-replaykit")
def main() -> None:
    """Record a good conversation with your AI agent, and replay it as a test.

    \b
      replaykit record late-refund   Chat with your agent, and save a scenario.
      replaykit replay               Run every scenario again after a change.
      replaykit review               Go through the failures, and accept some.

    A scenario is one test. Its golden is the conversation that you recorded, and each criterion
    is one requirement drawn from that. A replay runs a trial of each scenario. Code checks the
    facts, and a model, the judge, decides whether other words mean the same.

    In CI, save how often each scenario passes today, and fail when that drops:

    \b
      replaykit replay --trials 10 --save-baseline baseline.toml
      replaykit replay --trials 10 --baseline baseline.toml

    That is all you need to start. The other commands below are for later.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
