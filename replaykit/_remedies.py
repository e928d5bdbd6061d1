"""What a user can do about a fault, as data, and how each front end words it.

The code that finds a fault does not know who will read about it. At a terminal the remedy is a
command to paste, and on the Evals page it is a button or a form. So that code attaches a `Remedy`
to its error or verdict, and this is the only file below the front ends that names a flag.
"""

import shlex
from typing import NamedTuple

from attrs import frozen


class _Wording(NamedTuple):
    """Sentences with `{names}` for what the remedy is about, and `{command}` for the command."""

    terminal: str
    page: str
    command: str = ""
    """Its words after `replaykit`. `{}` is the names, and `--flag={}` that flag for each name."""


_WORDINGS = {
    "force": _Wording(
        "If that is intended, use --force (force=True).", "If that is intended, confirm it."
    ),
    "allow recorded": _Wording(
        "Its owner can permit more with allow_recorded (--allow-recorded).",
        "Change it in the scenario itself.",
    ),
    "choose answer": _Wording(
        "To choose what {names} returns, set returns under [tools.{name}] in scenario.toml.",
        "To choose what {names} returns, fake the tool in this scenario.",
    ),
    "edit check": _Wording("To allow that, edit {names}", "To allow that, change the check."),
    "name agent": _Wording(
        "Pass one, as in --agent shop.support:support, or set agent under [tool.replaykit] in "
        "pyproject.toml.",
        "Choose the agent on the first page.",
    ),
    "name file parameter": _Wording(
        "Name it, as in --file NAME=PATH.", "Choose it beside the file."
    ),
    "promote as bad": _Wording(
        "To keep its messages as a scenario without a golden, use --bad.",
        "To keep its messages as a scenario, say that the conversation went wrong.",
    ),
    "record again": _Wording(
        "To record it again: {command}", "Use Record again in this scenario.", "record --again {}"
    ),
    "record anew": _Wording(
        "Record it again: replaykit record NAME --force",
        "Make the scenario again from a new chat.",
    ),
    "record live": _Wording(
        "To execute it, use --live (live=True).", "To execute it, record again with live actions."
    ),
    "record safe": _Wording("Leave out --live.", "Record it again without live actions."),
    "record failing": _Wording(
        "To make it the golden anyway, use --force (force=True).",
        "To keep it anyway, record again and tick the box that says so.",
    ),
    "replace scenario": _Wording(
        "To replace its golden and keep the criteria that you wrote, use --force (force=True). To "
        "record it again with the same messages, use --again.",
        "Choose another name.",
    ),
    "save baseline": _Wording("Create it with --save-baseline.", "Save a baseline first."),
    "save draft": _Wording(
        "To save the turns that were finished: {command}",
        "The turns that were finished are kept as a draft.",
        "record {} --from-draft",
    ),
    "save draft over scenario": _Wording(
        "To save the turns that were finished: {command}",
        "The turns that were finished are kept as a draft.",
        "record {} --from-draft --force",
    ),
    "save edits": _Wording(
        "If the agent's edits are right, they can still be saved: {command}",
        "The agent's edits are kept as a draft.",
        "record {} --from-draft --workspace DIR --verify COMMAND",
    ),
    "save edits over scenario": _Wording(
        "If the agent's edits are right, they can still be saved: {command}",
        "The agent's edits are kept as a draft.",
        "record {} --from-draft --force --workspace DIR --verify COMMAND",
    ),
    "adapt user": _Wording(
        "To have a model answer as the recorded user would, replay with --user adaptive.",
        "To have a model answer as the recorded user would, run it with the adaptive user.",
    ),
    "declare reads": _Wording(
        "If {names} can only read, allow real answers: {command}",
        "If {names} can only read, confirm that under Tools, and run again.",
        "tools --read={}",
    ),
    "fake tool": _Wording(
        "A replay never executes {names}, because it may write or is set never to run. Record a "
        "conversation that makes this call, or set returns under [tools.{name}] in scenario.toml.",
        "A run never executes {names}, because it may write or is set never to run. Record a "
        "conversation that makes this call, or fake the tool in this scenario.",
    ),
    "learn": _Wording(
        "To store a real answer: {command}",
        "To store a real answer, run it with the option that stores what look-ups answer.",
        "replay {} --learn",
    ),
    "learn with real reads": _Wording(
        "To store a real answer: {command}",
        "The project's settings let no look-up execute, so no real answer can be stored.",
        "replay {} --learn --reads real",
    ),
}


@frozen
class Remedy:
    """One thing to do. As a string, it is worded for a terminal."""

    action: str
    """One of the keys of `_WORDINGS`."""
    names: tuple[str, ...] = ()
    """The scenarios or tools that it is about."""
    root: str | None = None
    """The folder of scenarios, if it is not the project's usual one."""

    def __str__(self) -> str:
        return self._filled(_WORDINGS[self.action].terminal)

    def for_page(self) -> str:
        """Word it for someone who uses the Evals page."""
        return self._filled(_WORDINGS[self.action].page)

    def _filled(self, sentence: str) -> str:
        words: list[str] = []
        for word in _WORDINGS[self.action].command.split():
            flag = word.removesuffix("={}")
            if flag != word:
                words += [each for name in self.names for each in (flag, name)]
            else:
                words += self.names if word == "{}" else [word]
        *others, last = self.names or [""]
        names = f"{', '.join(others)} and {last}" if others else last
        key = last if last.isidentifier() else f'"{last}"'
        return sentence.format(names=names, name=key, command=command_line(self.root, *words))


def command_line(root: str | None, *words: str) -> str:
    """Return a command of ours as the user can paste it."""
    return shlex.join(["replaykit", *words, *(["--root", root] if root else [])])
