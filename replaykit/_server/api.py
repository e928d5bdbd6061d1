"""The JSON routes, under `/api/agents`.

The page's buttons call these, and so can any program that has the token. Each route checks its
request, calls what the command line calls, and answers with data. A route's docstring is its
description in `/openapi.json`.
"""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, cast

from attrs import asdict
from fastapi import APIRouter, Body, Depends, Query, Response
from starlette.exceptions import HTTPException

from replaykit._assist.agents import name_agent
from replaykit._assist.edits import list_fixes, undo_fix
from replaykit._assist.effects import CONSEQUENCE, declare_effects, effects_in_code
from replaykit._authoring.accept import Loosening, apply_acceptance
from replaykit._authoring.cautions import cautions
from replaykit._authoring.draft import discard_draft
from replaykit._authoring.exchange import export_scenarios, import_scenarios
from replaykit._authoring.forms import Form, blank_forms, fill_scenario
from replaykit._authoring.importing import import_bytes
from replaykit._authoring.refine import refine_scenario
from replaykit._authoring.writing import add_scenario, input_cautions, promote_run, promote_thread
from replaykit._errors import RecordingError, UsageError
from replaykit._options import ReplayOptions
from replaykit._production.threads import list_threads
from replaykit._replay.options import Options
from replaykit._server import bodies
from replaykit._server.answers import (
    EVALS,
    EventStream,
    LastEventId,
    Limit,
    answer,
    events_of,
    new_router,
    noted_warnings,
    takes_files,
)
from replaykit._server.cases import Case, CriteriaView, criterion_id_of
from replaykit._server.evals import (
    CurrentEvals,
    CurrentProject,
    Evals,
    Window,
    editing,
    open_failures_of,
    proposal_for,
    require_spelling,
    save_edit,
)
from replaykit._server.jobs import ChatJob, Kind, RunJob
from replaykit._suite.editor import (
    edit_scenario,
    remove_scenario,
    restore_scenario,
)
from replaykit._suite.history import report_of_trial
from replaykit._suite.report import Comparison
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import SCENARIO_FILE, ScenarioFile, scenario_folders
from replaykit._views import data as views
from replaykit._views.data import Data, run_data, summary_data

_summary_routes = new_router("summary", prefix="")


@_summary_routes.get("")
def list_agents(view: CurrentProject) -> Response:
    """List the agents that the project names, or that have run in it: the valid `agent_id`s."""
    return answer([{"id": agent} for agent in view.agents])


@_summary_routes.post("", status_code=201)
def add_agent(view: CurrentProject, body: bodies.NewAgent) -> Response:
    """Name an agent in `pyproject.toml`. It must be one that the project's own files define."""
    with editing:
        return answer({"id": name_agent(view.project, body.id)}, 201)


@_summary_routes.get(f"{EVALS}/summary")
def get_summary(evals: CurrentEvals, window: Window = "24h", limit: Limit = 20) -> Response:
    """Get the accuracy of the last whole run, health in production, and recent reports."""
    whole, health = evals.reports(1, only_whole=True), evals.health(window)
    return answer(
        {
            "agent": evals.agent,
            "accuracy": whole[0].accuracy if whole else None,
            "is_outdated": bool(whole and whole[0].is_outdated),
            "window": window,
            "production": health and asdict(health),
            "reports": list(map(summary_data, evals.reports(limit))),
        }
    )


# Scenarios, which the routes call cases.

_cases_routes = new_router("cases")


@_cases_routes.get("/cases")
def list_cases(evals: CurrentEvals) -> Response:
    """List the agent's scenarios. One that cannot be read has a `problem`."""
    return answer([case.data() for case in evals.cases()])


@_cases_routes.post("/cases", status_code=201)
def add_case(evals: CurrentEvals, body: bodies.NewCase) -> Response:
    """Add a written scenario. A tool or a payload key that the agent lacks needs `force`."""
    vet = None if body.force else lambda scenario: require_spelling(evals, None, scenario)
    keys = body.model_dump(exclude={"force"})
    with editing:
        evals.require_free(body.name)
        add_scenario(evals.project, agent=evals.agent, vet=vet, **keys)
    return _case_answer(evals.case(body.name), 201)


@_cases_routes.get("/cases/{case_id}")
def get_case(evals: CurrentEvals, case_id: str) -> Response:
    """Get a scenario, with the `text` of its file and its `version`."""
    return _case_answer(evals.case(case_id))


@_cases_routes.put("/cases/{case_id}")
def edit_case(evals: CurrentEvals, case_id: str, body: bodies.CaseText) -> Response:
    """Replace a scenario's file. The answer is 409 if that has changed since `version`."""
    with editing:
        case = evals.case(case_id)
        case.require_version(body.version)
        case.require_no_secret()
        file = ScenarioFile.parse(body.text, Path(SCENARIO_FILE))
        return _case_answer(save_edit(evals, case, lambda e: e.replace_text(file.text), body.force))


@_cases_routes.patch("/cases/{case_id}")
def switch_case(evals: CurrentEvals, case_id: str, body: bodies.CaseSettings) -> Response:
    """Change some of a scenario's settings. The rest of its file stays as it is on disk."""
    with editing, edit_scenario(evals.case(case_id).folder) as editor:
        given, stated = body.model_dump(exclude_none=True), editor.file.keys
        editor.set_keys(**{k: value for k, value in given.items() if value != getattr(stated, k)})
    return _case_answer(evals.case(case_id))


@_cases_routes.get("/cases/{case_id}/form")
def get_form(evals: CurrentEvals, case_id: str) -> Response:
    """Get the text of each field of a scenario's form. A blank field may be left out."""
    return answer(evals.case(case_id).form_texts())


@_cases_routes.patch("/cases/{case_id}/form")
def save_form(evals: CurrentEvals, case_id: str, body: bodies.CaseForm) -> Response:
    """Change some of those fields. The answer is 409 if one is no longer as it was `seen`."""
    with editing:
        case = evals.case(case_id)
        case.require_no_secret()
        case.require_unchanged(body.values, body.seen)
        values = case.redactor.redact(body.values)
        return _case_answer(save_edit(evals, case, lambda e: fill_scenario(e, values), body.force))


@_cases_routes.delete("/cases/{case_id}")
def remove_case(evals: CurrentEvals, case_id: str, version: str) -> Response:
    """Move a scenario to `.replaykit/removed`, unless it has changed since `version` (409)."""
    with editing:
        case = evals.case(case_id)
        case.require_version(version)
        return answer({"name": case.name, "kept_in": remove_scenario(evals.project, case.name)})


@_cases_routes.get("/removed")
def list_removed(evals: CurrentEvals) -> Response:
    """List the scenarios that were deleted or replaced, the latest first."""
    return answer([case.data() for case in evals.removed_cases()])


@_cases_routes.post("/removed/{removed_id}/restore")
def restore_case(evals: CurrentEvals, removed_id: str) -> Response:
    """Bring one of them back. A scenario that has its name now is removed in its place."""
    with editing:
        kept = next((case for case in evals.removed_cases() if case.id == removed_id), None)
        if not kept:
            raise HTTPException(404, f"There is no deleted scenario {removed_id!r}.")
        if kept.name in scenario_folders(evals.project):
            evals.case(kept.name)  # It must not be another agent's.
        return _case_answer(evals.case(restore_scenario(evals.project, kept.folder)))


def _case_answer(case: Case, status: int = 200) -> Response:
    return answer({**case.data(), "text": case.shown_text}, status)


def _promotion_answer(evals: Evals, made: Scenario, notes: Sequence[str] = ()) -> Response:
    """Return a scenario that was just made of a conversation, with notes on its weaknesses."""
    weaknesses = cautions(made) if made.golden else input_cautions(made)
    return answer({**evals.case(made.name).data(), "notes": [*notes, *weaknesses]}, 201)


# Criteria. An edit needs no version, because a criterion's id is a digest of what it says. The
# edit finds it wherever it has moved in the file, and is refused if someone else has changed it.

_criteria_routes = new_router("criteria")


@_criteria_routes.get("/kinds")
def list_kinds(evals: CurrentEvals) -> Response:
    """List the kinds of criterion that can be added, each with the `values` that it takes."""
    return answer([{"help": form.help, **_form_data(form)} for form in blank_forms()])


@_criteria_routes.get("/cases/{case_id}/criteria")
def list_criteria(evals: CurrentEvals, case_id: str) -> Response:
    """List a scenario's criteria, whether the golden passes them, and what they leave unchecked."""
    return _criteria_answer(_editable(evals.case(case_id)))


@_criteria_routes.post("/cases/{case_id}/criteria", status_code=201)
def add_criterion(evals: CurrentEvals, case_id: str, body: bodies.NewCriterion) -> Response:
    with editing:
        case = _editable(evals.case(case_id))
        criterion = Form.blank(body.kind).filled(case.redactor.redact(body.values))
        saved = save_edit(evals, case, lambda e: e.add_criterion(criterion), body.force)
        return _criteria_answer(saved, 201)


@_criteria_routes.put("/cases/{case_id}/criteria/{criterion_id}")
def change_criterion(
    evals: CurrentEvals, case_id: str, criterion_id: str, body: bodies.CriterionValues
) -> Response:
    """Change some of a criterion's values. From then on it is yours, and is never rewritten."""
    with editing:
        case = _editable(evals.case(case_id))
        file = case.file()
        number = _index_of(criterion_id, file)
        criterion = Form.of(file.entries[number].criterion).filled(
            case.redactor.redact(body.values)
        )
        saved = save_edit(evals, case, lambda e: e.replace_criterion(number, criterion), body.force)
        return _criteria_answer(saved)


@_criteria_routes.patch("/cases/{case_id}/criteria/{criterion_id}")
def switch_criterion(
    evals: CurrentEvals, case_id: str, criterion_id: str, body: bodies.Switch
) -> Response:
    """Switch a criterion on or off. One that is off stays in the file."""
    with editing:
        case = _editable(evals.case(case_id))
        number = _index_of(criterion_id, case.file())
        saved = save_edit(evals, case, lambda e: e.switch_criterion(number, body.enabled), True)
        return _criteria_answer(saved)


@_criteria_routes.delete("/cases/{case_id}/criteria/{criterion_id}")
def remove_criterion(evals: CurrentEvals, case_id: str, criterion_id: str) -> Response:
    with editing:
        case = _editable(evals.case(case_id))
        number = _index_of(criterion_id, case.file())
        return _criteria_answer(save_edit(evals, case, lambda e: e.remove_criterion(number)))


@_criteria_routes.post("/cases/{case_id}/refine")
def refine_case(evals: CurrentEvals, case_id: str) -> Response:
    """Have the judge's model write the outcome's points, unless you have edited them."""
    case = _editable(evals.case(case_id))
    with noted_warnings() as notes:
        in_code = effects_in_code(evals.agent, evals.project)
    _, refined = refine_scenario(evals.project, case.name, in_code=in_code)
    facts = {
        "name": case.name,
        "refined": refined.is_answered,
        "removed": list(refined.removed),
        "added": list(refined.added),
    }
    if not refined.is_answered:
        outcome = f"{case.name} was not refined."
    else:
        outcome = (
            f"Refined {case.name}: {len(refined.added)} added, {len(refined.removed)} removed."
        )
    return answer(case.redactor.redact({**facts, "notes": [outcome, *notes, *refined.notes]}))


def _editable(case: Case) -> Case:
    """Return the scenario, or raise if it cannot be read or holds a secret."""
    case.require_no_secret()
    if case.problem:
        raise HTTPException(400, case.problem)
    return case


def _index_of(criterion_id: str, file: ScenarioFile) -> int:
    """Return the place of a criterion in its file, or raise a 409 if it is gone."""
    for number, entry in enumerate(file.entries):
        if criterion_id_of(entry) == criterion_id:
            return number
    raise HTTPException(409, "Someone else has changed or removed that check. Nothing was saved.")


def _criteria_answer(case: Case, status: int = 200) -> Response:
    tuning = CriteriaView.of(case)
    criteria = [
        {
            "id": each.id,
            "description": each.entry.criterion.describe(),
            "enabled": each.entry.enabled,
            "generated": each.entry.is_generated,
            **_form_data(each.form),
        }
        for each in tuning.sentences
    ]
    facts = {"name": case.name, "golden_passes": tuning.golden_passes, "problem": tuning.problem}
    return answer({**facts, "unchecked": tuning.unchecked, "criteria": criteria}, status)


def _form_data(form: Form) -> Data:
    """Return a criterion's kind, and the text of each of its form's fields."""
    values = {slot.pointer: slot.text for field in form.fields for slot in field.slots}
    return {"kind": form.kind, "values": values}


# Tools and their effects.

_tools_routes = new_router("tools")


@_tools_routes.get("/tools")
def list_tools(evals: CurrentEvals) -> Response:
    """List each known tool, with its effect and where that came from."""
    tools, _ = evals.tools()
    return answer(evals.view.redactor.redact(list(map(asdict, tools))))


@_tools_routes.patch("/tools")
def declare_tools(evals: CurrentEvals, body: bodies.Effects) -> Response:
    """Declare effects in `pyproject.toml`. A confirmed read will really execute in safe mode."""
    tools, _ = evals.tools()
    with editing:
        declare_effects(evals.project, body.effects, tools)
    notes = [CONSEQUENCE] if "read" in body.effects.values() else []
    return answer({"declared": list(body.effects), "notes": notes})


# Import and export.

_exchange_routes = new_router("import and export")


@_exchange_routes.get("/export")
def export_cases(evals: CurrentEvals) -> Response:
    """Export the agent's scenarios. Those that cannot be read are in `left_out`, with the cause."""
    names = [case.name for case in evals.cases() if case.scenario]
    left_out = {case.name: case.problem for case in evals.cases() if case.problem}
    if not names:
        causes = "".join(f"\n{problem}" for problem in left_out.values())
        raise UsageError(f"{evals.agent} has no scenarios to export.{causes}")
    document = export_scenarios(evals.project, names)
    return answer({**document, "left_out": left_out} if left_out else document)


@_exchange_routes.post("/import")
@takes_files
def import_cases(evals: CurrentEvals, body: Annotated[dict[str, Any], Body()]) -> Response:
    """Add an export's scenarios as this agent's, except those that it already has."""
    with editing:
        return answer(asdict(import_scenarios(evals.project, body, "The import", evals.agent)))


@_exchange_routes.post("/import/file")
@takes_files
def import_file(evals: CurrentEvals, body: bodies.File) -> Response:
    """Make scenarios of a log, a trace, a CSV of cases or an export. Nothing is executed."""
    content = base64.b64decode(body.content)
    with editing:
        return answer(asdict(import_bytes(evals.project, body.name, content, evals.agent)))


# Runs, and the fixes that they applied.

_runs_routes = new_router("runs")


def _current_job(evals: CurrentEvals, run_id: str) -> RunJob:
    return evals.job(run_id)


_CurrentJob = Annotated[RunJob, Depends(_current_job)]


@_runs_routes.get("/runs")
def list_runs(evals: CurrentEvals) -> Response:
    """List the latest runs that this server started, the newest first."""
    return answer([job.data() for job in evals.runs.of(evals.agent)])


@_runs_routes.post("/runs", status_code=202)
def start_run(evals: CurrentEvals, body: bodies.NewRun) -> Response:
    """Replay scenarios. With notices, such as of writing tools, it waits to be confirmed."""
    options = body.model_dump(exclude={"names", "confirmed", "suggest"})
    Options.checked(cast(ReplayOptions, {"root": evals.project.root, **options}))
    cases = evals.cases()
    if not cases and body.suggest and body.mode in ("dry", "offline"):
        raise UsageError(f"There are no scenarios, and suggested ones cannot run {body.mode}.")
    names = evals.names(body.names) or [case.name for case in cases if case.enabled]
    if not names and (cases or not body.suggest):
        raise UsageError(f"There is nothing to run: {evals.agent} has no enabled scenario.")
    return _start_run(evals, "replay", {**options, "names": names, "confirmed": body.confirmed})


@_runs_routes.post("/cases/{case_id}/record", status_code=202)
def record_case_again(evals: CurrentEvals, case_id: str, body: bodies.Renewal) -> Response:
    """Start a run whose result takes the place of a scenario's golden. See its `renewal`."""
    return _start_run(evals, "record", {**body.model_dump(), "name": evals.case(case_id).name})


@_runs_routes.post("/suggest", status_code=202)
def suggest_cases(evals: CurrentEvals, body: bodies.Suggestion) -> Response:
    """Start a run in which a model drafts scenarios."""
    return _start_run(evals, "suggest", body.model_dump())


@_runs_routes.post("/improve", status_code=202)
def improve_agent(evals: CurrentEvals, body: bodies.Fix) -> Response:
    """Start a run that executes code which a model wrote. Confirming it applies its patch."""
    return _start_run(evals, "improve", {**body.model_dump(), "names": evals.names(body.names)})


@_runs_routes.post("/improve/undo")
def undo_improvement(evals: CurrentEvals, body: bodies.Undo | None = None) -> Response:
    """Take back one of the fixes that were applied in the project."""
    with editing:
        return answer({"restored": undo_fix(evals.project, body.fix if body else None)})


@_runs_routes.get("/fixes")
def get_fixes(evals: CurrentEvals) -> Response:
    """List the fixes that were applied in the project, the newest first."""
    return answer(list(map(asdict, list_fixes(evals.project))))


@_runs_routes.get("/runs/{run_id}")
def get_run(job: _CurrentJob) -> Response:
    return answer(job.data())


@_runs_routes.get("/runs/{run_id}/events", response_class=EventStream)
def follow_run(job: _CurrentJob, last_event_id: LastEventId = 0) -> Response:
    """Stream a run's events, from the first or after `Last-Event-ID`. The last is `end`."""
    return EventStream(events_of(job, last_event_id))


@_runs_routes.post("/runs/{run_id}/confirm")
def confirm_run(job: _CurrentJob) -> Response:
    """Let a run that is `waiting` go ahead."""
    job.confirm()
    return answer(job.data())


@_runs_routes.post("/runs/{run_id}/stop")
def stop_run(job: _CurrentJob) -> Response:
    """End a run, and keep the trials that have finished.

    The answer comes once the worker has stopped its trials and gone. Its `cut_off` has the trials
    that were running, each with the writes that it had executed.
    """
    job.stop()
    job.ended.wait()
    return answer(job.data())


def _start_run(evals: Evals, kind: Kind, options: Data) -> Response:
    return answer(evals.runs.start(evals.project, evals.agent, kind, options).data(), 202)


# Reports, trials and accepting.

_NEEDS_FORCE = "This {}. To go ahead, send force and version."

_reports_routes = new_router("reports")


@_reports_routes.get("/reports/{report_id}")
def get_report(evals: CurrentEvals, report_id: int) -> Response:
    return answer(views.report_data(evals.report(report_id)))


@_reports_routes.get("/trials/{trial_id}")
def get_trial(evals: CurrentEvals, trial_id: int) -> Response:
    """Get a trial, with its run and how that differs from the golden."""
    trial = evals.trial(trial_id)
    detail = {"run": views.run_data(trial.run), "diff": views.diff_data(trial.diff)}
    report_id = report_of_trial(evals.project, trial_id)
    return answer({**views.trial_data(trial), "report": report_id, **detail})


@_reports_routes.post("/trials/{trial_id}/accept")
def accept_trial(evals: CurrentEvals, trial_id: int, body: bodies.Acceptance) -> Response:
    """Accept a failed trial as correct.

    If that loosens a write or drops a reply's last fact, the answer is 409, with the `version` to
    send with `force`.
    """
    with editing:
        trial = evals.trial(trial_id)
        case = evals.case(trial.scenario)
        # A trial brings the results of its Python checks along, so this imports nothing.
        loosening = Loosening.plan(evals.project, case.name, trial)
        changes = _changes_data(loosening)
        if loosening.risk and not (body.force and body.version):
            detail = _NEEDS_FORCE.format(loosening.risk)
            return answer({"detail": detail, "version": case.version, **changes}, 409)
        case.require_version(body.version or case.version)
        loosening.apply(body.force)
    return answer({"name": case.name, **changes})


@_reports_routes.get("/compare")
def compare_reports(evals: CurrentEvals, before: int, after: int) -> Response:
    """Say which scenarios broke or healed between two reports, and whether that is noise."""
    old, new = evals.report(before), evals.report(after)
    return answer(views.comparison_data(old, new, Comparison.of(old, new)))


@_reports_routes.get("/review")
def list_causes(evals: CurrentEvals) -> Response:
    """List the failures of each scenario's last run that are still open, grouped by cause."""
    return answer(views.groups_data(open_failures_of(evals), evals.project))


@_reports_routes.post("/review/{cause}/accept")
def accept_cause(evals: CurrentEvals, cause: str, body: bodies.Acceptance) -> Response:
    """Accept a group's trials. The answer is 409 if that needs `force`, as for one trial."""
    with editing:
        proposal = proposal_for(evals, cause)
        changes = {name: _changes_data(each) for name, each in proposal.plan.accepted.items()}
        asked = {"version": proposal.version, "changes": changes}
        if proposal.risk and not (body.force and body.version):
            return answer({"detail": _NEEDS_FORCE.format(proposal.risk), **asked}, 409)
        if body.version not in (None, proposal.version):
            detail = "The changes are no longer those that you saw, so nothing was accepted."
            return answer({"detail": detail, **asked}, 409)
        done = apply_acceptance(proposal.plan, body.force)
    refused = {name: error.for_page() for name, error in done.errors.items()}
    notes = [f"{name} was not accepted: {why}" for name, why in refused.items()]
    accepted = list(done.accepted)
    return answer({"accepted": accepted, "refused": refused, "notes": notes, **asked})


def _changes_data(loosening: Loosening) -> views.Data:
    return {"removed": list(map(str, loosening.removed)), "added": list(map(str, loosening.added))}


# Threads that production has captured.

_threads_routes = new_router("threads")


@_threads_routes.get("/threads")
def get_threads(
    evals: CurrentEvals,
    failed: bool = False,
    limit: Limit = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    search: Annotated[str, Query(description="A conversation's id, a thread's, or words.")] = "",
) -> Response:
    """List the agent's captured threads."""
    threads = list_threads(
        evals.project, agent=evals.agent, failed=failed, search=search, limit=limit, offset=offset
    )
    return answer(list(map(asdict, threads)))


@_threads_routes.get("/threads/{thread_id}")
def get_thread(evals: CurrentEvals, thread_id: str) -> Response:
    thread, run = evals.thread(thread_id)
    return answer({**asdict(thread), "run": run_data(run)})


@_threads_routes.post("/threads/{thread_id}/promote", status_code=201)
def make_case_of_thread(evals: CurrentEvals, thread_id: str, body: bodies.Promotion) -> Response:
    """Make a scenario of a captured thread."""
    thread, _ = evals.thread(thread_id)
    with editing, noted_warnings() as notes:
        evals.require_free(body.name)
        made = promote_thread(
            evals.project, body.name, thread.id, bad=body.is_bad, rubric=body.rubric
        )
    return _promotion_answer(evals, made, notes)


# Chats.

_chats_routes = new_router("chats")


def _current_chat(evals: CurrentEvals, chat_id: str) -> ChatJob:
    return evals.chat(chat_id)


_CurrentChat = Annotated[ChatJob, Depends(_current_chat)]


@_chats_routes.get("/chats")
def list_chats(evals: CurrentEvals) -> Response:
    """List the latest chats that this server started, the newest first."""
    return answer([chat.data() for chat in evals.chats.of(evals.agent)])


@_chats_routes.post("/chats", status_code=201)
def start_chat(evals: CurrentEvals) -> Response:
    """Start the agent in a fresh process. Its tools will really execute, as `notices` says."""
    return answer(evals.chats.start(evals.project, evals.agent).data(), 201)


@_chats_routes.get("/chats/{chat_id}")
def get_chat(chat: _CurrentChat) -> Response:
    return answer(chat.data())


@_chats_routes.delete("/chats/{chat_id}")
def end_chat(evals: CurrentEvals, chat: _CurrentChat) -> Response:
    """End a chat now, even in the middle of a turn."""
    chat.stop()
    chat.ended.wait()
    discard_draft(evals.project, chat.draft_name)
    return answer(chat.data())


@_chats_routes.post("/chats/{chat_id}/messages", status_code=202)
@takes_files
def send_message(chat: _CurrentChat, body: bodies.Message) -> Response:
    """Start a turn. A `turn` event ends it, or `refused` if the agent cannot take these inputs."""
    if body.message is None and body.payload is None and not body.inputs and not body.files:
        raise UsageError("There is nothing to send. Type a message, or give a payload or a file.")
    chat.say(body.model_dump())
    return answer(chat.data(), 202)


@_chats_routes.get("/chats/{chat_id}/events", response_class=EventStream)
def follow_chat(chat: _CurrentChat, last_event_id: LastEventId = 0) -> Response:
    """Stream a chat's events, from the first or after `Last-Event-ID`. The last is `end`."""
    return EventStream(events_of(chat, last_event_id))


@_chats_routes.post("/chats/{chat_id}/promote", status_code=201)
def make_case_of_chat(evals: CurrentEvals, chat: _CurrentChat, body: bodies.Promotion) -> Response:
    """End the chat, and make a scenario of it."""
    evals.require_free(body.name)
    if not chat.run.turns:
        raise UsageError("The agent has not answered yet, so there is nothing to save.")
    chat.finish()
    is_bad = body.is_bad or chat.went_wrong
    if chat.spoilt and not is_bad:
        raise RecordingError(f"{body.name} was not saved: {chat.spoilt}.")
    with editing:
        made = promote_run(evals.project, body.name, chat.run, bad=is_bad, rubric=body.rubric)
    chat.saved_as = made.name
    discard_draft(evals.project, chat.draft_name)
    return _promotion_answer(evals, made)


_PARTS = (
    _summary_routes,
    _cases_routes,
    _criteria_routes,
    _tools_routes,
    _exchange_routes,
    _runs_routes,
    _reports_routes,
    _threads_routes,
    _chats_routes,
)
router = APIRouter(routes=[route for part in _PARTS for route in part.routes])
