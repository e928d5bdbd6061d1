"""The steps that only some stored files need. `parcel/` has files of both releases."""

import io
import shutil
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import msgpack
import pytest
from cli.shell import run, run_json

import replaykit
from replaykit._run.model import Run, Turn
from replaykit._suite.history import read_trial
from replaykit._suite.project import Project
from replaykit._suite.recordings import pack_run, unpack_run

STORED = Path(__file__).with_name("parcel")


@pytest.fixture
def first_history():
    Path(".replaykit").mkdir()
    shutil.copy(STORED / "1/history.db", ".replaykit")


@pytest.mark.parametrize("release", ["1", "2"])
def test_a_result_whose_class_has_moved_is_served(release):
    shutil.copytree(STORED / release / "parcel", "recordings/parcel")

    [trial] = replaykit.replay(mode="dry").trials

    assert trial.verdict.passed, trial
    assert trial.run.tool_calls[0].result == "label.txt"


@pytest.mark.usefixtures("first_history")
def test_the_first_releases_faults_keep_their_place_though_many_open_the_history_at_once():
    with ThreadPoolExecutor(8) as pool:
        trials = list(pool.map(read_trial, [Project.find()] * 8, [1, 2] * 4))

    wrong, missing = (trial.verdict.cause for trial in trials[:2])
    assert (wrong.position.is_call, wrong.tool, wrong.argument) == (True, "ship", "parcel")
    assert (missing.position.is_call, missing.tool, missing.kind) == (False, "ship", "missing call")
    assert trials == trials[:2] * 4


@pytest.mark.usefixtures("first_history")
def test_a_failure_from_the_first_release_can_be_accepted_and_its_scenario_removed():
    shutil.copytree(STORED / "1/parcel", "recordings/parcel")

    assert run_json("accept parcel --force")["name"] == "parcel"
    run("replay --agent compatibility.courier:idle")
    run("remove parcel")


@pytest.mark.usefixtures("first_history")
def test_a_stored_trial_loses_a_field_that_no_longer_exists():
    before = read_trial(Project.find(), 1)
    with closing(sqlite3.connect(".replaykit/history.db")) as db, db:
        db.execute("UPDATE trials SET fields = json_set(fields, '$.a', 1, '$.verdict.b', 2)")

    assert read_trial(Project.find(), 1) == before


def with_fields(run, change):
    """Return a recording of the run in which *change* has edited the run's stored fields."""
    envelope = msgpack.unpackb(pack_run(run))
    texts, (mark, fields) = msgpack.Unpacker(io.BytesIO(zlib.decompress(envelope["run"])))
    change(fields)
    body = msgpack.packb(texts) + msgpack.packb([mark, fields])
    return msgpack.packb(envelope | {"run": zlib.compress(body)})


@pytest.mark.parametrize(
    "change", [lambda fields: fields.update(mood="good"), lambda fields: fields.pop("contacts")]
)
def test_a_recording_opens_with_a_field_more_or_less(change):
    golden = Run((Turn("Hi"),))

    assert unpack_run(with_fields(golden, change), "The golden") == golden


@pytest.mark.parametrize("wrong", [{"instructions": None}, {"left_running": "1"}, {"turns": [1]}])
def test_a_field_of_the_wrong_type_is_not_coerced(wrong):
    with pytest.raises(replaykit.ScenarioError, match="damaged"):
        unpack_run(with_fields(Run(), lambda fields: fields.update(wrong)), "The golden")
