"""What the page's runs and chats do inside their worker process.

Each task calls what the command line calls, and sends events where the command line would print.
`jobs.py` receives them in the server. A notice that `is_ahead` says what a run is going to do, so
the page drops it once the run is over. Nothing here imports the web framework.
"""

import base64
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve

from replaykit._assist.improve import CAUTION, Improvement, auto_improve, improve
from replaykit._assist.suggest import suggest
from replaykit._authoring.again import plan_again, renew
from replaykit._authoring.draft import DraftSession
from replaykit._authoring.record import (
    AgentRaised,
    Chat,
    Upload,
    file_parameters,
    is_required,
    other_parameters,
    takes_file,
)
from replaykit._errors import ReplaykitError
from replaykit._intercept import guard
from replaykit._replay.runner import Replay
from replaykit._replay.targets import Target, find_target
from replaykit._suite.project import Project
from replaykit._suite.trial import Trial
from replaykit._worker import Channel, import_deadline


def run(channel: Channel, kind: str, **options: Any) -> None:
    """Do a run of the given kind. Each command that it waits for is a go-ahead."""
    guard.is_only_replaying = True
    tasks: dict[str, Any] = {
        "replay": _replay,
        "record": _record_again,
        "suggest": _suggest,
        "improve": _improve,
    }
    tasks[kind](channel, **options)


def _replay(channel: Channel, names: list[str], confirmed: bool, **options: Any) -> None:
    """Replay the scenarios or, with no *names*, a starter suite that a model suggests."""
    agent, root = options["agent"], options["root"]
    if not names:
        names = _suggest(channel, agent=agent, root=root)
        channel.tell(
            "notice",
            text=f"There were no scenarios, so a model suggested a starter suite of "
            f"{len(names)}. They fake every tool that is not declared to read.",
        )
    with import_deadline(Project.find(root)):
        replay = Replay(names, **options)
    with _announced(channel, replay, confirmed) as tell_trial:
        report = replay.run(tell_trial, keep=False)
    channel.tell("report", stopped=report.stopped)
    auto_improve(
        report,
        root=root,
        on_start=lambda _: channel.tell("notice", text=f"auto_improve is on. {CAUTION}"),
        on_round=lambda round_: channel.tell("round", text=str(round_)),
        on_end=lambda improvement: _tell_improvement(channel, improvement),
    )


def _record_again(channel: Channel, name: str, live: bool, force: bool, **options: Any) -> None:
    """Run a scenario once, and let that run take its golden's place."""
    project = Project.find(options["root"])
    with import_deadline(project):
        replay = plan_again(project, [name], live, None, force, agent=options["agent"])
    with _announced(channel, replay, confirmed=False) as tell_trial:
        renewals = renew(replay, force, tell_trial)
    for each in renewals:
        remedy = each.remedy and each.remedy.for_page()
        channel.tell("renewal", name=each.name, refusal=each.refusal, remedy=remedy)


@contextmanager
def _announced(
    channel: Channel, replay: Replay, confirmed: bool
) -> Iterator[Callable[[Trial], None]]:
    """Say what a replay will do, wait for a go-ahead if need be, and let the block run it.

    The block gets the function to give each trial to, and can be stopped by the server.
    """
    notices = list(replay.notices())
    for text in notices:
        channel.tell("notice", text=text, is_ahead=True)
    channel.tell("planned", total=replay.total, writes_for_real=replay.writes_for_real)
    if notices and not confirmed:
        _wait_for_go_ahead(channel)
    channel.on_stop = lambda: _cut_off(channel, replay)
    try:
        yield lambda trial: channel.tell("trial", trial=trial)
    finally:
        # Again, as a write that was under way may have ended. Or a budget has stopped it.
        if replay.cut_off():
            _cut_off(channel, replay)


def _suggest(channel: Channel, **options: Any) -> list[str]:
    names = [scenario.name for scenario in suggest(**options)]
    channel.tell("suggested", names=names)
    return names


def _improve(channel: Channel, names: list[str], run_code: bool, **options: Any) -> None:
    """Look for a fix, and apply it once the user has seen the patch and agreed."""
    channel.tell("notice", text=CAUTION, is_ahead=True)
    improvement = improve(
        *names,
        approve=lambda patch: run_code,
        on_round=lambda round_: channel.tell("round", text=str(round_)),
        **options,
    )
    _tell_improvement(channel, improvement)
    if improvement.patch and not improvement.applied:
        _wait_for_go_ahead(channel)
        _tell_improvement(channel, improvement.apply())


def _wait_for_go_ahead(channel: Channel) -> None:
    channel.tell("waiting")
    channel.next_command()


def _tell_improvement(channel: Channel, improvement: Improvement) -> None:
    channel.tell("improvement", **improvement.to_dict())


def _cut_off(channel: Channel, replay: Replay) -> None:
    """Stop the running trials, and only then acknowledge that, with what they had written."""
    replay.cancel()
    channel.tell("cut_off", trials=replay.cut_off())


def chat(channel: Channel, agent: str, root: str, draft_name: str) -> None:
    """Hold a chat with the agent. Each command is a message, or None for the end."""
    project = Project.find(root)
    draft = DraftSession(draft_name, project, force=False)
    draft.on_call = lambda call: channel.tell("call", call=evolve(call, turn=1, batch=1))
    with import_deadline(project):
        talk = Chat(draft, find_target(agent, project))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as uploads, talk.opened():
        channel.tell(
            "opened",
            parameters=other_parameters(talk.target),
            file_parameters=file_parameters(talk.target),
            inputs=[_input_data(name, talk.target) for name in other_parameters(talk.target)],
        )
        while (message := channel.next_command()) is not None:
            try:
                _take_turn(talk, Path(uploads), **message)
            except AgentRaised:
                break
            except ReplaykitError as error:
                channel.tell("refused", text=error.for_page())
            else:
                channel.tell("turn", run=draft.run(), spoilt=draft.spoilt)
    # Once more, because work that the agent left running has been waited for by now.
    channel.tell("closed", run=draft.run(), spoilt=draft.spoilt)


def _input_data(name: str, target: Target) -> dict[str, Any]:
    """Describe one of the agent's other parameters, for the page to ask for it."""
    return {
        "name": name,
        "is_required": is_required(name, target),
        "is_file": takes_file(name, target),
    }


def _take_turn(
    talk: Chat,
    uploads: Path,
    message: str | None,
    payload: Any,
    inputs: dict[str, str] | None,
    files: list[dict[str, str]],
) -> None:
    if payload is not None or inputs is not None:
        talk.set_payload(payload, inputs)
    talk.say(message, [_store_upload(uploads, **file) for file in files])


def _store_upload(uploads: Path, name: str, content: str, parameter: str | None) -> Upload:
    """Write a file that came in Base64 to a folder of its own, so that it can keep its name."""
    path = Path(tempfile.mkdtemp(dir=uploads), name)
    path.write_bytes(base64.b64decode(content))
    return Upload(path, parameter)
