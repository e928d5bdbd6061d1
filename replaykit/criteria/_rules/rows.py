"""The rule for a table, such as the result of a query, whose rows may come in any order."""

from collections import Counter
from collections.abc import Hashable

from attrs import frozen

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain
from replaykit.criteria._evidence import Moment
from replaykit.criteria._meaning.text import Text, data_in, is_empty, meaning, show
from replaykit.criteria._meaning.versions import Words
from replaykit.criteria._rules.values import Rule


@frozen
class Rows(Rule):
    """These rows and no others. The order and the names of the columns are free as well.

    A text that is no table meets the rule by mentioning every cell.
    """

    rows: list[Plain]

    def holds(self, value: Plain, moment: Moment) -> bool:
        table = data_in(value, moment.words)
        if isinstance(table, str):
            return self.is_in(Text(table, moment.words), moment)
        if isinstance(table, dict):
            lists = [each for each in table.values() if isinstance(each, list)]
            return any(self._are(each, moment.words) for each in [*lists, [table]])
        return isinstance(table, list) and self._are(table, moment.words)

    def is_in(self, text: Text, moment: Moment) -> bool:
        # No text can show that a table is empty.
        return bool(self.rows) and all(text.mentions(cell) for cell in self.literals())

    def literals(self) -> list[Plain]:
        return cells(self.rows)

    def describe(self) -> str:
        return f"the rows {show(self.rows)}, in any order" if self.rows else "no rows"

    def _are(self, rows: list[Plain], words: Words) -> bool:
        def content(row: Plain) -> Hashable:
            return frozenset(Counter(meaning(cell, words) for cell in cells(row)).items())

        return Counter(map(content, rows)) == Counter(map(content, self.rows))


def cells(row: Plain) -> list[Plain]:
    """Those that are not empty. A scenario file has no null to write for the others."""
    return [cell for _, cell in leaves(row) if not is_empty(cell)]
