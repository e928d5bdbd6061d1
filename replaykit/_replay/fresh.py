"""The values that are new in each trial, and what they replace in the recording."""

import io
import re
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from replaykit._run.encode import UploadName
from replaykit._run.model import Run
from replaykit._run.tree import Plain, Tree, Typed, leaves, lookup, map_text, text_of
from replaykit._text.cues import is_pause_id
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._rules import From

_SHORTEST_FOLLOWED = 3


class FreshValues(ExitStack):
    """Closing it removes the copies of uploaded files."""

    def __init__(self) -> None:
        super().__init__()
        self._successors: dict[str, str] = {}
        self._threads: dict[str, Any] = {}
        self._copies: dict[tuple[str, bytes], Path] = {}

    def follow(self, tree: Tree) -> Tree:
        """A recorded value, as it would read in this trial."""
        known = {
            old: new for old, new in self._successors.items() if len(old) >= _SHORTEST_FOLLOWED
        }
        if not known:
            return tree
        either = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{either})(?![A-Za-z0-9])")
        return map_text(tree, lambda text: pattern.sub(lambda match: known[match[0]], text))

    def thread(self, old: Any) -> Any:
        """A thread id of the same type, that no checkpointer has seen."""
        if str(old) not in self._threads:
            new = uuid.uuid4()
            by_type = {uuid.UUID: new, int: new.int % 2**31}
            self._threads[str(old)] = by_type.get(type(old), str(new))
            # An id such as "default" is also a word.
            if not str(old).isalpha():
                self._successors[str(old)] = str(self._threads[str(old)])
        return self._threads[str(old)]

    def upload(self, node: Typed) -> Any:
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
