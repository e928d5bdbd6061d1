"""The process of one run. After its task, each command is a go-ahead."""

from typing import Any

from attrs import asdict

from replaykit._assist.improve import CAUTION, Improvement, Round, auto_improve, improve
from replaykit._assist.suggest import suggest
from replaykit._intercept import guard
from replaykit._replay.attempt import CutOff
from replaykit._replay.runner import Replay
from replaykit._server.channel import Channel, import_limit
from replaykit._suite.history import trials_to_text
from replaykit._suite.project import Project
from replaykit._suite.trial import Trial


class _Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._tell = channel.tell

    def work(self, kind: str, **task: Any) -> None:
        if kind == "replay":
            self._replay(**task)
        elif kind == "suggest":
            self._suggest(**task)
        else:
            self._improve(**task)

    def _replay(self, names: list[str], confirmed: bool, **options: Any) -> None:
        agent, root = options["agent"], options["root"]
        if not names:
            names = self._suggest(agent=agent, root=root)
            self._tell(
                "notice",
                text=f"There were no scenarios, so a model suggested a starter suite of "
                f"{len(names)}. They fake every tool that is not declared to read.",
            )
        with import_limit(Project.find(root)):
            replay = Replay(names, **options)
        notices = list(replay.notices())
        for text in notices:
            self._tell("notice", text=text)
        self._tell("planned", total=replay.total, writes_for_real=replay.writes_for_real)
        if notices and not confirmed:
            self._wait()
        self._channel.on_stop = lambda: self._cut_off(replay)
        try:
            report = replay.run(self._tell_trial, keep=False)
        finally:
            # Again, as a write that was under way may have ended. Or a budget has stopped it.
            if replay.cut_off():
                self._cut_off(replay)
        self._tell("report", stopped=report.stopped)
        auto_improve(
            report,
            root=root,
            on_start=lambda _: self._tell("notice", text=f"auto_improve is on. {CAUTION}"),
            on_round=self._tell_round,
            on_end=self._tell_improvement,
        )

    def _suggest(self, **options: Any) -> list[str]:
        names = [scenario.name for scenario in suggest(**options)]
        self._tell("suggested", names=names)
        return names

    def _improve(self, names: list[str], run_code: bool, **options: Any) -> None:
        self._tell("notice", text=CAUTION)
        result = improve(
            *names, approve=lambda patch: run_code, on_round=self._tell_round, **options
        )
        self._tell_improvement(result)
        if result.patch and not result.applied:
            self._wait()
            self._tell_improvement(result.apply())

    def _cut_off(self, replay: Replay) -> None:
        """Stop the trials, and only then acknowledge that, with what they had written."""
        replay.cancel()
        self._tell("cut_off", trials=list(map(_cut_off_data, replay.cut_off())))

    def _tell_trial(self, trial: Trial) -> None:
        self._tell("trial", packed=trials_to_text([trial]))

    def _tell_round(self, round_: Round) -> None:
        self._tell("round", text=str(round_))

    def _tell_improvement(self, improvement: Improvement) -> None:
        self._tell("improvement", **improvement.to_dict())

    def _wait(self) -> None:
        self._tell("waiting")
        self._channel.next_command()


def _cut_off_data(trial: CutOff) -> dict[str, Any]:
    writes = [
        {"name": call.name, "args": call.plain_args, "finished": call.finished, "error": call.error}
        for call in trial.writes
    ]
    return {**asdict(trial, recurse=False), "writes": writes}


if __name__ == "__main__":
    guard.is_only_replaying = True
    _channel = Channel()
    _channel.serve(_Worker(_channel).work)
