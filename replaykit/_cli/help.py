"""Lay out `--help` by what the user is doing, rather than by the alphabet.

The program lists its commands in sections, and so does a command with many options. The first
sentence of a command's docstring is its line in the list, so it has to be short.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import click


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
