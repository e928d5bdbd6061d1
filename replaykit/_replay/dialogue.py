"""The conversation of one trial: a user's messages go to the agent until the user has no more.

The dialogue chooses the user. If a model plays it, the dialogue also makes the requests, which are
ours: they are redacted, no run records them, and their time and cost are not the agent's.
"""

import json
from typing import Any

from attrs import evolve

from replaykit._errors import OutsideAgentError
from replaykit._llm.client import NoAnswer, Spent
from replaykit._replay.adaptive_user import (
    INSTRUCTIONS,
    SCHEMA,
    AdaptiveUser,
    Answer,
    UserFailed,
    has_left_undone,
    read_answer,
)
from replaykit._replay.conversation import Conversation, InputsDoNotFit
from replaykit._replay.fresh import FreshValues
from replaykit._replay.inputs import Inputs
from replaykit._replay.plan import Plan
from replaykit._replay.session import TrialSession
from replaykit._replay.users import Message, OfflineUser, ScriptedUser
from replaykit._run import clock
from replaykit._run.model import Run
from replaykit._run.tree import Tree


class Dialogue:
    """Plays the user's side of one trial."""

    def __init__(self, plan: Plan, session: TrialSession, fresh: FreshValues) -> None:
        self.spent = Spent()
        """By the model that plays the user."""
        self.is_asking = False
        """Whether it is that model's turn."""
        self.last_handover = 0.0
        """When that model was last asked, or answered. Each side then has the timeout anew."""
        self._plan = plan
        self._session = session
        self._fresh = fresh
        self._model = plan.users_model

    def play(self, conversation: Conversation) -> bool:
        """Send each message to the agent. Return whether every turn was answered."""
        session, user = self._session, self._user()
        inputs = Inputs(self._plan.scenario, conversation.target, self._fresh)
        turns, result = 0, None
        while message := self._next_message(user, turns):
            if turns:
                inputs.heard(result, self.so_far().turns[-1].output)
            if turns and user.covers and turns >= self._plan.policy.from_turn:
                arguments = inputs.for_adaptive_turn(message.text, message.covers)
            else:
                arguments = inputs.for_turn(message.covers[0])
            turns += 1
            try:
                result = conversation.take_turn(inputs.renamed(arguments))
            except (InputsDoNotFit, OutsideAgentError):
                raise
            except BaseException as error:
                if not session.unredacted().turns[-1].error:
                    session.stop(f"turn {turns}: the agent raised {type(error).__name__}", "fail")
                return False
            session.models.end_turn(turns)
            self._require_sight(message)
        return not session.stopped

    def _require_sight(self, message: Message) -> None:
        """Stop if an outside agent has answered without us, where its golden did not.

        It may be working with its real tools, so it must not get the next message.
        """
        session, recorded = self._session, self._plan.scenario.basis.turns
        if not session.outside or not session.guard.withholds_writes:
            return
        is_seen = session.outside.listed_tools or session.call_count or any(session.requests)
        turns = [recorded[number - 1] for number in message.covers]
        was_idle = turns and all(t.arguments and not (t.exchanges or t.tool_calls) for t in turns)
        if not is_seen and not was_idle:
            session.stop(
                "the agent answered without using the model gateway or the MCP proxy, so nothing "
                "could have been withheld. Check that it takes their URLs from its environment",
                "error",
            )

    def _user(self) -> ScriptedUser:
        plan, scenario = self._plan, self._plan.scenario
        if plan.policy.is_adaptive:
            return AdaptiveUser(scenario, plan.policy.from_turn, self)
        responder = self._session.models.responder
        if responder and any(run.is_adaptive for run in scenario.accepted):
            runs = [scenario.basis, *scenario.accepted]
            return OfflineUser(runs, self._session.run, lambda: responder.following)
        return ScriptedUser(scenario.basis)

    def _next_message(self, user: ScriptedUser, turns: int) -> Message | None:
        if self._session.stopped:
            return None
        try:
            message = user.next_message(turns)
        except UserFailed as error:
            self._session.stop(f"after turn {turns}, the adaptive user {error}", "error")
            return None
        self._session.covers = list(user.covers)
        return None if self._session.stopped else message

    # For the adaptive user

    def so_far(self) -> Run:
        """Return the run so far, and note the ids that its tools have created."""
        scenario = self._plan.scenario
        run = self._session.unredacted()
        if minted := self._plan.minted:
            self._fresh.learn_minted(minted, scenario.basis, run)
        return run

    def has_work_left(self) -> bool:
        return has_left_undone(self._plan.scenario, self._session.run())

    def follow(self, recorded: Tree) -> Tree:
        """Return a recorded value with this trial's ids in it."""
        return self._fresh.follow(recorded)

    def ask(self, question: dict[str, Any]) -> Answer:
        """Ask the model for the user's next move."""
        if self._model is None or self._session.stopped:
            raise UserFailed("was not asked")
        # So that a secret is known wherever a tool was given it.
        self._session.run()
        shown = self._session.redact(question)
        prompt = json.dumps(shown, ensure_ascii=False, indent=1)
        self.is_asking, self.last_handover = True, clock.now()
        try:
            answer: Answer = self._model.ask(
                prompt, SCHEMA, system=INSTRUCTIONS, read=read_answer, spent=self.spent
            )
        except NoAnswer as error:
            raise UserFailed(f"got no answer from its model: {error}") from error
        finally:
            self.is_asking, self.last_handover = False, clock.now()
        # A written message may hold a secret, which the agent is to get and the model is not.
        message = answer.message
        for redacted, whole in zip(shown["recorded"], question["recorded"], strict=True):
            message = message.replace(redacted["message"], whole["message"])
        return evolve(answer, message=message)
