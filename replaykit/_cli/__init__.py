"""The `replaykit` command. Each subcommand imports what it needs, so that `--help` is quick."""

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
    "Start here": [demo.demo, record.record, replay.replay],
    "When a replay fails": [replay.diff, review.review, review.accept, assist.improve],
    "Make the verdicts sharper": [tuning.tools, tuning.refine, tuning.check],
    "Get more scenarios": [scenarios.add, scenarios.import_, assist.suggest],
    "Manage scenarios": [
        scenarios.list_,
        scenarios.show,
        scenarios.disable,
        scenarios.enable,
        scenarios.remove,
        scenarios.export,
    ],
    "Look back": [history.history, history.compare],
    "Watch production": [history.threads, history.stats],
    "Test an agent in another language": [assist.env],
    "Work from a browser or an assistant": [assist.serve, assist.mcp],
}


class _Commands(SectionedGroup):
    is_the_program = False

    def main(self, args: Sequence[str] | None = None, *others: Any, **options: Any) -> Any:
        """Given no arguments, it is the whole program, and not a call from somebody else's."""
        self.is_the_program = args is None
        return super().main(args, *others, **options)

    def invoke(self, ctx: click.Context) -> Any:
        if not self.is_the_program:
            return self._invoke(ctx)
        from replaykit._intercept import guard
        from replaykit._replay.signals import interruptible

        guard.is_only_replaying = True
        with interruptible():
            return self._invoke(ctx)

    def _invoke(self, ctx: click.Context) -> Any:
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
            note(f"Error: a value holds {bad!a}, which is not valid text. Give it as UTF-8.")
            ctx.exit(2)
        except (KeyboardInterrupt, click.Abort):
            note("Interrupted.")
            ctx.exit(130)


def _redacted(text: str) -> str:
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
    epilog="Exit codes: 0 passed, 1 a trial failed, 2 could not evaluate, 130 interrupted.",
)
@click.version_option(package_name="agent-replaykit")
def main() -> None:
    """Record a good conversation with your AI agent, and replay it as a test.

    \b
      replaykit record late-refund --agent shop:support
      replaykit replay

    A scenario is one test. It holds the recorded run, which is its golden, and the criteria that
    were derived from that. Each run of it in a replay is a trial.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
