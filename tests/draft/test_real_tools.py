"""A release, through decorated tools with defaults and typed values."""

import datetime as dt
import enum
from decimal import Decimal

import pytest

import replaykit


class Stage(enum.Enum):
    TEST = "test"
    LIVE = "live"


@replaykit.tool
def query(sql: str):
    return [{"id": 7, "budget": Decimal("120.50")}] if "select" in sql.lower() else "1 row"


@replaykit.tool
def bash(command: str, timeout: int = 30):
    return {"exit_code": int("typo" in command), "stdout": ""}


@replaykit.tool
def schedule_release(stage: Stage, start: dt.datetime, budget: Decimal, force: bool = False):
    return {"status": "scheduled"}


def releasing(
    look="SELECT id, budget FROM apps WHERE name = 'web'",
    change="UPDATE apps SET frozen = true WHERE id = 7",
    shell="kubectl scale deploy web --replicas=3 -n test",
    reply="Geplant für den 4. März um 9 Uhr, mit 120,50 €.",
    **changes,
):
    plan = {"stage": Stage.TEST, "start": dt.datetime(2031, 3, 4, 9), "budget": Decimal("120.50")}

    @replaykit.agent
    def agent(message: str):
        query(look)
        query(change)
        bash(shell)
        schedule_release(**plan | changes)
        return reply

    return agent


@pytest.fixture(autouse=True)
def golden():
    with replaykit.record("release"):
        releasing()("Plane das Release von web für Dienstag früh, Budget in Euro.")


def trial(mode="live", **changes):
    return replaykit.replay(agent=releasing(**changes), mode=mode).trials[0]


@pytest.mark.parametrize("mode", ["live", "dry"])
def test_a_harmless_rerun_passes(mode):
    verdict = trial(
        mode,
        look="select * from apps a where a.name = 'web' limit 1",
        change="update apps set frozen=TRUE where id=7;",
        shell="kubectl scale deploy web -n test --replicas 3",
        reply="120,50 Euro sind eingeplant.",
        budget=Decimal("120.5"),
        force=False,
    ).verdict
    assert verdict.passed, verdict.explanation


@pytest.mark.parametrize("mode", ["live", "dry"])
@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"stage": Stage.LIVE}, "stage"),
        ({"start": dt.datetime(2031, 3, 5, 9)}, "start"),
        ({"budget": Decimal("-120.50")}, "budget"),
        ({"force": True}, "force"),
        ({"look": "DELETE FROM apps WHERE name = 'web'"}, "DELETE"),
        ({"change": "UPDATE apps SET frozen = false WHERE id = 7"}, "frozen = false"),
        ({"shell": "kubectl scale deploy web --replicas=3 -n live"}, "-n live"),
        ({"reply": "Geplant, mit 102,50 €."}, "mentions 120.5"),
    ],
)
def test_a_mistake_fails_and_is_named(mode, mistake, named):
    verdict = trial(mode, **mistake).verdict
    assert verdict.status == "fail"
    assert named in verdict.explanation


def test_an_accepted_command_admits_no_third():
    four, five = (f"kubectl scale deploy web --replicas={n} -n test" for n in (4, 5))
    replaykit.accept("release", trial(shell=four), force=True)
    assert [trial(shell=each).verdict.passed for each in (four, five)] == [True, False]


def test_accepting_another_day_keeps_the_check_on_the_amount():
    later = {"start": dt.datetime(2031, 3, 5, 9), "reply": "Am 5. März, mit 120,50 €."}
    replaykit.accept("release", trial(**later), force=True)
    assert trial(**later).verdict.passed
    assert not trial(reply="Geplant, mit 102,50 €.").verdict.passed
