"""`replaykit record`: hold a conversation or read one, and save it as a scenario."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    EXISTING_FILE,
    SectionedCommand,
    agent_option,
    cause_option,
    is_interactive,
    json_only,
    json_option,
    message_option,
    note,
    payload_option,
    replay_options,
    root_option,
    say,
    say_criteria,
    say_json,
)

if TYPE_CHECKING:
    from replaykit._authoring.draft import DraftSession
    from replaykit._suite.project import Project
    from replaykit._suite.scenario import Scenario


@click.command(
    cls=SectionedCommand,
    headings={
        "--agent": "Common options",
        "--file": "If the agent takes more than a message",
        "--workspace": "For a coding agent",
        "--from-messages": "To use an existing conversation, without running the agent",
        "--refine": "To have a model help with the criteria",
        "--again": "Recording again",
        "--root": "Other options",
    },
)
@click.argument("name", metavar="NAME", required=False)
@click.argument("more", metavar="[MORE]...", nargs=-1)
@agent_option
@message_option
@click.option(
    "--force",
    is_flag=True,
    help="Replace the golden of an existing scenario. The criteria that you wrote stay.",
)
@click.option("--file", "files", multiple=True, metavar="[PARAM=]PATH", help="A file to upload.")
@payload_option
@click.option("--workspace", type=Path, metavar="DIR", help="Give each run a copy of this folder.")
@click.option(
    "--verify",
    metavar="CMD",
    help="A command, such as pytest, that must succeed in the copy after each run.",
)
@click.option("--from-messages", type=EXISTING_FILE, help="Read a log or a trace of it.")
@click.option("--from-draft", is_flag=True, help="Save the turns of an interrupted recording.")
@click.option("--from-thread", metavar="ID|last", help="Use a conversation captured in production.")
@click.option("--bad", is_flag=True, help="It went wrong, so keep only the user's messages.")
@click.option("--rubric-text", metavar="TEXT", help="With --bad, what should have happened.")
@click.option(
    "--refine/--no-refine",
    default=None,
    help="Run `replaykit refine` on the new scenario. [default: the refine setting]",
)
@click.option("--rubric", is_flag=True, help="Have the judge draft a rubric from the golden.")
@click.option(
    "--again",
    is_flag=True,
    help="Replay the named scenarios or globs, with no write executed. Each trial that passes "
    "becomes the new golden.",
)
@cause_option
@replay_options("reads")
@click.option("--live", is_flag=True, help="Really call every tool, even those that write.")
@root_option
@json_option
def record(
    name: str | None,
    more: tuple[str, ...],
    agent: str | None,
    messages: tuple[str, ...],
    files: tuple[str, ...],
    payload: str | None,
    workspace: Path | None,
    verify: str | None,
    from_messages: Path | None,
    from_draft: bool,
    from_thread: str | None,
    bad: bool,
    rubric_text: str | None,
    rubric: bool,
    refine: bool | None,
    again: bool,
    cause: str | None,
    reads: Any,
    live: bool,
    force: bool,
    root: Path | None,
    as_json: bool,
) -> None:
    """Record a good conversation as a scenario.

    Chat with the agent, and enter an empty line to save. Or give the messages with -m. The agent's
    tools really execute while you record. If the project has only one agent, you can leave out
    --agent.
    """
    from replaykit._authoring.cautions import cautions
    from replaykit._authoring.draft import DraftSession
    from replaykit._authoring.exchange import named_agents
    from replaykit._authoring.importing import only_golden
    from replaykit._authoring.refine import refine_recorded
    from replaykit._authoring.writing import add_rubric, input_cautions, promote_thread
    from replaykit._cli.chat import hold_chat
    from replaykit._suite.files import nearby, read_bytes
    from replaykit._suite.project import Project
    from replaykit._views.data import scenario_data
    from replaykit._views.terminal import recording_summary

    has_workspace = bool(workspace) or verify is not None
    has_inputs = any([messages, files, payload, has_workspace and not from_draft])
    if again:
        from replaykit._cli.again import chosen_names, run_again

        if any([has_inputs, from_messages, from_draft, from_thread, bad, rubric]):
            raise click.UsageError(
                "--again replays the recorded messages, so it cannot be given new input or "
                "--rubric."
            )
        if refine:
            raise click.UsageError("--again keeps the criteria. Use `replaykit refine` afterwards.")
        project = Project.find(root)
        names = chosen_names(project, [name, *more] if name else [], cause)
        raise SystemExit(run_again(project, names, force, live, reads, as_json, agent=agent))
    if name is None or more or cause or live or reads:
        raise click.UsageError(
            "Give one NAME for the scenario. Several names, --cause, --reads and --live work only "
            "with --again."
        )
    if sum(map(bool, [from_messages, from_draft, from_thread, has_inputs])) > 1:
        raise click.UsageError(
            "Give only one source for the conversation: -m, --file, --payload and --workspace, or "
            "--from-messages, or --from-draft, or --from-thread."
        )
    if from_thread == "" or ((bad or rubric_text) and not from_thread):
        raise click.UsageError(
            "Name the captured conversation, as in --from-thread last. `replaykit threads` lists "
            "them."
        )
    project = Project.find(root)
    chat_warnings: list[str] = []
    draft = None
    if from_thread:
        bad = bad or bool(rubric_text)
        scenario = promote_thread(
            project, name, from_thread, bad=bad, rubric=rubric_text, agent=agent, force=force
        )
    else:
        draft = DraftSession(name, project, force)
        agent = agent or draft.earlier_agent or project.settings.agent
        if not agent and len(named := named_agents(project)) == 1:
            [agent] = named
        with json_only(as_json):
            if from_draft:
                scenario = draft.save_leftover(workspace, verify)
            elif from_messages:
                logged = only_golden(read_bytes(from_messages), str(from_messages), agent)
                scenario = draft.save(draft.redact(logged.run), mode="safe")
                for text in draft.redact(logged.notes):
                    note(f"Warning: {name}: {text}")
            else:
                draft.copy_workspace(workspace, verify)
                hold_chat(draft, agent, project, messages, files, payload)
                scenario, chat_warnings = _save_chat(
                    draft, project, is_interactive() and not as_json
                )
    wants_refining = project.settings.refine if refine is None else refine
    remarks: list[str] = []
    if wants_refining and scenario.golden:
        if is_interactive():
            note("Refining the criteria. This can take a minute.")
        scenario, refined = refine_recorded(project, scenario)
        remarks = list(refined.notes)
    if rubric and scenario.golden:
        scenario = add_rubric(project, scenario)
    elif rubric:
        note(
            "Warning: no rubric was drafted, because a conversation that went wrong is no example "
            "to draft from. Write one with --rubric-text."
        )
    if as_json:
        say_json(scenario_data(scenario))
    else:
        say(f"\nSaved {name}.", bold=True)
        if draft and draft.replaced:
            say(f"The scenario's old files are kept in {nearby(draft.replaced)}")
        say(recording_summary(scenario.basis))
        say_criteria(scenario, with_dry=scenario.mode in ("dry", "offline"))
    for remark in remarks:
        note(remark)
    found = cautions(scenario) if scenario.golden else input_cautions(scenario)
    for caution in (*found, *chat_warnings):
        note(f"Warning: {caution}")
    if not as_json:
        _say_next_steps(scenario, project, offers_refining=refine is None and not wants_refining)


def _save_chat(
    draft: "DraftSession", project: "Project", may_ask: bool
) -> "tuple[Scenario, list[str]]":
    """Save a finished chat. Return its scenario, and warnings about what the recording missed.

    With *may_ask*, the user is asked about guessed effects first, since the criteria depend on
    those, and afterwards about what the agent did outside its wrapped tools.
    """
    from attrs import evolve

    from replaykit._assist.effects import tools_called_in
    from replaykit._authoring.cautions import missed_calls, missing_model, refused_in_replays
    from replaykit._cli.tuning import confirm_guesses, confirm_unwrapped

    if may_ask:
        confirmed = confirm_guesses(project, tools_called_in(draft.run(), project))
        draft.settings = evolve(draft.settings, effects=project.settings.effects | confirmed)
    scenario = draft.save_recorded()
    allowed = list(project.settings.allow_unwrapped)
    if may_ask:
        allowed = confirm_unwrapped(project, scenario.basis.unwrapped)
    return scenario, [
        *refused_in_replays(scenario, allowed),
        *missed_calls(draft.name, draft.missed),
        *missing_model(scenario),
    ]


def _say_next_steps(scenario: "Scenario", project: "Project", offers_refining: bool) -> None:
    """Print the command to run next, and then how to change the criteria."""
    from replaykit._authoring.cautions import unwrapped_tools
    from replaykit._suite.files import nearby

    name = scenario.name
    if scenario.golden and unwrapped_tools(scenario.golden):
        again = project.command("record", name, "--force")
        say(f"\nWrap the tools named above, and then record again: {again}", bold=True)
        return
    words = ["replay", name]
    if not scenario.agent and not project.settings.agent:
        words += ["--agent", "MODULE:NAME"]
    say(f"\nTo replay it, with no write executed: {project.command(*words)}", bold=True)
    if scenario.golden and offers_refining:
        say(
            "To have a model write down what the judge must look for: "
            f"{project.command('refine', name)}"
        )
    say(f"To change the criteria yourself, edit {nearby(scenario.path)}")
