"""A scenario's criteria as sentences, with what they make of its golden."""

from attrs import frozen

from replaykit._authoring.checking.checkup import examine
from replaykit._authoring.checking.unchecked import unchecked
from replaykit._authoring.criterion_form import Form
from replaykit._server.cases import Case
from replaykit._store.scenarios import Entry, scenario_in
from replaykit._store.toml_text import fingerprint
from replaykit.criteria._criterion import is_dry_only


@frozen
class Sentence:
    entry: Entry

    @property
    def id(self) -> str:
        return criterion_id_of(self.entry)

    @property
    def form(self) -> Form:
        return Form.of(self.entry.criterion)

    @property
    def is_about_path(self) -> bool:
        """Whether only dry and offline trials are held to it."""
        return is_dry_only(self.entry.criterion)


@frozen
class Tuning:
    sentences: list[Sentence]
    golden_passes: bool | None
    """None for a written scenario, which has no golden."""
    problem: str
    unchecked: list[str]

    @classmethod
    def of(cls, case: Case) -> "Tuning":
        file = case.file()
        scenario = case.scenario or scenario_in(case.folder, file)
        checkup = examine(scenario)
        survivors = checkup.strength.survivors if checkup.strength else ()
        return cls(
            sentences=list(map(Sentence, file.entries)),
            golden_passes=checkup.status == "pass" if scenario.golden else None,
            problem=checkup.problem,
            unchecked=[
                *map(str, unchecked(scenario)),
                *(f"A run would pass in which {each.description}." for each in survivors),
            ],
        )


def criterion_id_of(entry: Entry) -> str:
    """A switch changes it too, so that two copies of one criterion can both be switched."""
    return f"{fingerprint(entry.criterion)}{'' if entry.enabled else '-off'}"
