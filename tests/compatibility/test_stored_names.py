"""Recordings and the history name our classes' fields, so a renamed field would lose its data.

A record may gain a field that has a default. To rename one, add a step to `migrate.py`.
"""

import attrs
import pytest

import replaykit
from replaykit._run import model, traffic, tree, workspace
from replaykit._run.classes import find_class
from replaykit._suite import trial
from replaykit.criteria import _verdict

RECORDS = {
    "Run": "turns tools agent agent_name version history refreshed started instructions offered "
    "request_parts request_links unwrapped left_running prompts is_from_first_release folders "
    "contacts workspace",
    "Turn": "message arguments reply tool_calls inner_calls model_calls exchanges carried error "
    "partial seconds covers",
    "ToolCall": "name arguments outcome raised defaults delivery finished turn batch seconds "
    "within served",
    "ToolInfo": "effect description is_guess",
    "Workspace": "changes verification",
    "FileChange": "path before after is_opaque",
    "Verification": "command exit_code output fails_without_edits",
    "ModelCall": "model input_tokens output_tokens cache_read_tokens cache_write_tokens "
    "requested_model stop_reason text tool_requests error in_tool served seconds "
    "cache_write_1h_tokens given_cost",
    "Carry": "path source",
    "Typed": "kind cls data state",
    "Exchange": "endpoint request status content_type response texts cuts headers failure seconds",
    "OfferedTool": "name description schema hosted asked_for wrapped_as announced dispatcher",
    "ToolRequest": "name args",
    "Trial": "scenario number mode verdict requested_model throttled set message is_smoke_test "
    "is_further user user_tokens user_cost is_off_script from_turn",
    "Verdict": "checks notes remedies",
    "Remedy": "action names root",
    "Check": "description faults grade skipped unchecked doubts",
    "Fault": "headline mismatches position status subject tool turn kind values is_doubt quote",
    "Position": "calls stage turn",
    "Mismatch": "path expected got",
    "Grade": "reasoning rating tokens cost judge",
}
ERRORS = "CallRefused RecordingError ReplaykitError ScenarioError ToolError UsageError"


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_keeps_its_name_and_its_fields(name):
    classes = (
        vars(model) | vars(traffic) | vars(tree) | vars(workspace) | vars(trial) | vars(_verdict)
    )
    fields, pinned = attrs.fields_dict(classes[name]), set(RECORDS[name].split())

    assert pinned <= fields.keys()
    assert [new for new in fields.keys() - pinned if fields[new].default is attrs.NOTHING] == []


@pytest.mark.parametrize("name", ERRORS.split())
def test_an_error_that_a_tool_raised_is_found_under_its_stored_name(name):
    assert find_class(f"replaykit._errors:{name}") is getattr(replaykit, name)


def test_a_read_that_had_no_answer_is_found_under_its_stored_name():
    assert issubclass(find_class("replaykit._errors:AnswerNotAvailable"), replaykit.ToolError)
