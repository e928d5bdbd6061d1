"""The values that are new in each trial, and what they replace in the recording.

A trial has its own thread ids, uploads and minted ids. It may also run in another checkout, with
other temporary folders, and with other values for what the setting `varies` names. `FreshValues`
pairs each with its recorded counterpart, and translates both ways: what is served from the
recording reads as it would in this trial, and what the trial does is judged as it would have read
in the recording.
"""

import io
import re
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from attrs import evolve

from replaykit._run.encode import UploadName
from replaykit._run.model import Run, ToolCall
from replaykit._run.stamps import VaryingParts, folders_here
from replaykit._run.tree import Plain, Tree, Typed, leaves, lookup, map_text, plain, text_of
from replaykit._suite.project import Project
from replaykit._text.names import is_pause_id
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._rules import From

Place = tuple[str, str]
"""A tool and one of its arguments."""
Parts = list[tuple[str, str]]
"""The varying parts of a text, each after the mark for its kind."""
_REPLY = ("", "reply")
_SHORTEST_FOLLOWED = 3


class FreshValues(ExitStack):
    """One trial's pairs of recorded and new values. Closing it removes the files that it copied."""

    def __init__(self, runs: Sequence[Run], project: Project) -> None:
        """Start from the recorded *runs*, of which the first is the golden."""
        super().__init__()
        recorded = dict.fromkeys(folder for run in runs for folder in run.folders)
        self._folders = tuple({**recorded, **dict.fromkeys(folders_here(project.folder))})
        self._varies = project.settings.varies
        self.varying = VaryingParts(self._folders, self._varies)
        self._runs = runs
        self._results: dict[int, tuple[Tree, Tree]] = {}
        """By the id of a result, that result and its translation."""
        self._masked: dict[Place, dict[str, list[str]]] = {}
        self._predecessors: dict[str, str] = {}
        self._translated: dict[tuple[Place, str], str] = {}
        self._successors: dict[str, str] = {}
        self._threads: dict[str, Any] = {}
        self._copies: dict[tuple[str, bytes], Path] = {}
        for kind, path in recorded:
            if kind == "project":
                self.learn_parts([("", path)], [("", str(project.folder))])

    def work_in(self, copy: Path) -> None:
        """Pair this trial's copy of the workspace with those of the recorded runs."""
        for kind, path in self._folders:
            if kind == "workspace":
                self.learn_parts([("", path)], [("", str(copy))])
        self._folders += (("workspace", str(copy)),)
        self.varying = VaryingParts(self._folders, self._varies)

    def follow(self, tree: Tree) -> Tree:
        """Return a recorded value as it would read in this trial."""
        return _replaced(tree, self._successors)

    def call_as_recorded(self, call: ToolCall) -> ToolCall:
        """Return a trial's call with the recording's values in place of those that may vary."""
        arguments = {
            name: map_text(value, partial(self._text_as_recorded, (call.name, name)))
            for name, value in call.arguments.items()
        }
        return call if arguments == call.arguments else evolve(call, arguments=arguments)

    def run_as_recorded(self, run: Run) -> Run:
        """Return a trial's run with its arguments, results and replies translated in that way."""
        # The arguments come first, since they show which values stand for which.
        calls = [list(map(self.call_as_recorded, turn.tool_calls)) for turn in run.turns]
        turns = []
        for turn, own in zip(run.turns, calls, strict=True):
            reply = map_text(turn.reply, partial(self._text_as_recorded, _REPLY))
            translated = tuple(map(self._result_as_recorded, own))
            is_same = (reply, translated) == (turn.reply, turn.tool_calls)
            turns.append(turn if is_same else evolve(turn, tool_calls=translated, reply=reply))
        return evolve(run, turns=tuple(turns), folders=self._folders)

    def learn_parts(self, old: Parts, new: Parts) -> None:
        """Pair the varying parts of a recorded text with those of the trial's."""
        for (mark, then), (new_mark, now) in zip(old, new, strict=False):
            if mark == new_mark and then != now:
                if now not in self._predecessors:
                    self._predecessors[now] = then
                    self._results.clear()
                # Forward slashes work on Windows too, and need no escaping in JSON text.
                now = now if mark.startswith("<varies") else re.sub(r"\\+", "/", now)
                self._successors[then] = self._successors[then.replace("\\", "\\\\")] = now

    def _result_as_recorded(self, call: ToolCall) -> ToolCall:
        """Return a call with its result translated, as a later argument may have to match that."""
        if not self._predecessors:
            return call
        key = id(call.outcome)
        if (known := self._results.get(key)) is None:  # A run is put together again and again.
            known = self._results[key] = call.outcome, _replaced(call.outcome, self._predecessors)
        return evolve(call, outcome=known[1])

    def _text_as_recorded(self, place: Place, text: str) -> str:
        """Return the recorded text that differs from a trial's only in what may vary.

        If there is none, only the parts that are known to stand for recorded ones are replaced.
        """
        recorded = self._recorded_texts.get(place, {})
        if text in recorded:
            return text
        if (place, text) not in self._translated:
            masked, parts = self.varying.split(text)
            alike = self._by_masked_text(place).get(masked, []) if parts or "/" in masked else []
            alike = [each for each in alike if not self.varying.differ_in_a_word(each, text)]
            if alike:
                # An earlier pairing holds. Otherwise each recorded text is used once, in order.
                paired = [each for each in alike if self.follow(each) == text]
                unpaired = [each for each in alike if self.follow(each) == each]
                translated = (paired or unpaired or alike)[0]
                self.learn_parts(self.varying.split(translated)[1], parts)
            else:
                only = next(iter(recorded)) if parts and len(recorded) == 1 else None
                if only and not self.varying.differ_in_a_word(only, text):  # It is that, reworded.
                    self.learn_parts(self.varying.split(only)[1], parts)
                translated = _replaced(text, self._predecessors)
            self._translated[place, text] = translated
        return self._translated[place, text]

    @cached_property
    def _recorded_texts(self) -> dict[Place, dict[str, None]]:
        """The distinct texts that each argument of each tool had, and those of the replies."""
        texts: dict[Place, dict[str, None]] = defaultdict(dict)
        for turn in (turn for run in self._runs for turn in run.turns):
            values = [(_REPLY, plain(turn.reply))]
            values += [
                ((c.name, name), value)
                for c in turn.tool_calls
                for name, value in c.plain_args.items()
            ]
            for place, value in values:
                texts[place] |= {leaf: None for _, leaf in leaves(value) if isinstance(leaf, str)}
        return texts

    def _by_masked_text(self, place: Place) -> dict[str, list[str]]:
        """Return the recorded texts of a place, by how they read without their varying parts."""
        if place not in self._masked:
            grouped = defaultdict(list)
            for text in self._recorded_texts.get(place, ()):
                grouped[self.varying.split(text)[0]].append(text)
            self._masked[place] = grouped
        return self._masked[place]

    def thread(self, old: Any) -> Any:
        """Return a new thread id of the same type, which no checkpointer has seen."""
        if str(old) not in self._threads:
            new = uuid.uuid4()
            by_type = {uuid.UUID: new, int: new.int % 2**31}
            self._threads[str(old)] = by_type.get(type(old), str(new))
            # An id such as "default" is also a word.
            if not str(old).isalpha():
                self._successors[str(old)] = str(self._threads[str(old)])
        return self._threads[str(old)]

    def upload(self, node: Typed) -> Any:
        """Return a fresh copy of a recorded upload, in the form that the agent was given."""
        form, content = node.state["form"], node.state["content"]
        if node.cls in ("_io:BytesIO", "_io:StringIO") and node.data == "upload":
            return io.BytesIO(content) if form == "binary" else io.StringIO(content.decode())
        if (node.data, content) not in self._copies:
            folder = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            copy = self._copies[node.data, content] = Path(folder, Path(node.state["name"]).name)
            copy.write_bytes(content)
            # A bare name is the same in the copy, and may be meant as the name.
            if node.data != copy.name:
                self._successors[node.data] = str(copy)
        copy = self._copies[node.data, content]
        if form in ("path", "name"):
            return copy if form == "path" else UploadName(copy)
        opened = copy.open("rb") if form == "binary" else copy.open(encoding="utf-8", newline="")
        return self.enter_context(opened)

    def learn_pauses(self, recorded: Plain, reply: Plain) -> None:
        """Note the new ids of the calls that wait for approval, as the next input may name them."""
        for path, old in leaves(recorded):
            if is_pause_id(path) and isinstance(new := lookup(reply, path), str):
                self._successors[text_of(old)] = new

    def learn_minted(self, references: Iterable[From], golden: Run, run: Run) -> None:
        """Note the ids that tools have minted anew, as a later message may quote them."""
        then, now = Moment(Evidence(golden)), Moment(Evidence(run))
        for reference in references:
            old, new = reference.values(then), reference.values(now)
            if len(old) == len(new) == 1 and old != new:
                self._successors[text_of(old[0])] = text_of(new[0])


def _replaced(tree: Tree, pairs: dict[str, str]) -> Tree:
    """Return a value with each key of *pairs* replaced, where it stands as a whole word."""
    known = {old: new for old, new in list(pairs.items()) if len(old) >= _SHORTEST_FOLLOWED}
    if not known:
        return tree
    either = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    # In JSON text, a line may start after `\n`.
    pattern = re.compile(
        rf"(?:(?<![A-Za-z0-9])|(?<=\\n))({either})(?![A-Za-z0-9])((?:\\+[\w.-]+)*)"
    )

    def replacement(match: re.Match[str]) -> str:
        old, rest = match.groups()
        if separator := re.search(r"\\+", old):  # The rest of a Windows path changes with it.
            rest = rest.replace(separator[0], "/")
        return known[old] + rest

    return map_text(tree, lambda text: pattern.sub(replacement, text))
