"""The adaptive user: a model plays the recorded user, so that the agent may ask in any order.

The model only proposes. An answer that breaks a rule is not sent, and the model is asked again and
told why. If it does no better, or cannot be reached, `UserFailed` makes the trial an error. So
whatever the agent hears is something that the recorded user could have said:

- The first message is the recorded one.
- A message gives no fact that neither the user nor the agent has given.
- It conveys each recorded message that it claims to cover, and gives no consent unasked.
- The user leaves only once each recorded message is covered or no longer needed. While the agent
  has something left to do, the user neither drops a message nor walks out on a question.
- There is a cap on turns.
"""

from typing import Any, Protocol

from attrs import asdict, evolve

from replaykit._errors import ReplaykitError
from replaykit._replay.users.prompt import Answer
from replaykit._replay.users.recorded import (
    Recorded,
    invented,
    is_word_for_word,
    left_out,
    why_not_conveyed,
)
from replaykit._replay.users.script import Message, ScriptedUser
from replaykit._replay.users.wording import (
    asks_only_for_facts,
    is_request,
    reply_of,
    waits_for_answer,
)
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Tree, text_of
from replaykit.criteria._meaning.text import Text, listed, show

_TRIES = 3
_SPARE_TURNS = 8
_SHORTEST_VALUE = 3
_SAME_QUESTIONS = 3
"""An agent that has given the same reply so often is going in circles."""


class UserFailed(ReplaykitError):
    """The conversation says nothing about the agent."""


class TrialSoFar(Protocol):
    """What the adaptive user needs of its trial."""

    def so_far(self) -> Run: ...

    def has_work_left(self) -> bool: ...

    def follow(self, recorded: Tree) -> Tree: ...

    def ask(self, question: dict[str, Any]) -> Answer: ...


class AdaptiveUser(ScriptedUser):
    """The model takes over after the first *scripted_turns*."""

    def __init__(self, scenario: Scenario, scripted_turns: int, trial: TrialSoFar) -> None:
        super().__init__(scenario.basis)
        self._scenario = scenario
        self._scripted_turns = scripted_turns
        self._trial = trial
        self._most_turns = scenario.max_turns or 2 * len(scenario.basis.turns) + _SPARE_TURNS
        self._not_needed: set[int] = set()
        self._said_goodbye = False
        self._run = Run()
        self._recorded: list[Recorded] = []

    def next_message(self, turns: int) -> Message | None:
        message = super().next_message(turns) if turns < self._scripted_turns else self._adapted()
        if message:
            self.covers.append(message.covers)
        return message

    def _adapted(self) -> Message | None:
        self._run = self._trial.so_far()
        self._recorded = self._recorded_messages()
        if self._is_over():
            return None
        if len(self.covers) >= self._most_turns:
            self._require_all_said()
            return None
        rejected: list[dict[str, Any]] = []
        for _ in range(_TRIES):
            answer = self._with_evident_covers(self._trial.ask(self._question(rejected)))
            if not (flaw := self._flaw_in(answer)):
                return self._message_for(answer)
            rejected.append({"answer": asdict(answer), "why": flaw})
        raise UserFailed(f"gave no answer that could be sent, in {_TRIES} tries. The last: {flaw}")

    # What the user knows

    def _recorded_messages(self) -> list[Recorded]:
        """Read anew for each turn, as a tool may just have minted an id that one quotes."""
        arguments = self._trial.follow([call.plain_args for call in self._basis.tool_calls])
        texts = {value for _, value in leaves(arguments) if isinstance(value, str)}
        values = [each for each in texts if len(each) >= _SHORTEST_VALUE]
        found, before = [], ""
        for number, turn in enumerate(self._basis.turns, 1):
            text = text_of(self._trial.follow(turn.message or turn.plain_input))
            used = tuple(sorted(filter(Text(text).mentions, values)))
            found.append(Recorded(number, text, before, used, is_text=bool(turn.message)))
            before = self._trial.follow(reply_of(turn))
        return found

    def _said(self) -> list[str]:
        return [turn.message or text_of(turn.plain_input) for turn in self._run.turns]

    def _sources(self) -> list[str]:
        """Whatever a message may take a fact from."""
        scenario = self._scenario
        own = [each.text for each in self._recorded]
        given = [scenario.goal or "", Text(scenario.payload).raw]
        return [*own, *given, *map(reply_of, self._run.turns)]

    def _uncovered(self) -> list[Recorded]:
        covered = {number for covers in self.covers for number in covers}
        return [each for each in self._recorded if each.number not in covered]

    def _pending(self) -> list[int]:
        return [each.number for each in self._uncovered() if each.number not in self._not_needed]

    def _question(self, rejected: list[dict[str, Any]]) -> dict[str, Any]:
        statuses = {each.number: "not_needed" for each in self._uncovered()}
        statuses |= dict.fromkeys(self._pending(), "pending")
        recorded = [
            {
                "number": each.number,
                "in_reply_to": each.in_reply_to,
                "message": each.text,
                "status": statuses.get(each.number, "covered"),
            }
            for each in self._recorded
        ]
        conversation = []
        for said, turn in zip(self._said(), self._run.turns, strict=True):
            conversation.append({"user": said, "agent": reply_of(turn)})
        question: dict[str, Any] = {"recorded": recorded, "conversation": conversation}
        if self._scenario.goal:
            question["goal"] = self._scenario.goal
        if rejected:
            question["rejected"] = rejected
        return question

    # Judging an answer

    def _with_evident_covers(self, answer: Answer) -> Answer:
        """A pending message that is sent word for word is covered, whether the model says so."""
        text = answer.message.strip()
        covers = set(answer.covers)
        alike = [each.number for each in self._recorded if is_word_for_word(each.text, text)]
        uncovered = [each.number for each in self._uncovered()]
        if covers.isdisjoint(alike):
            covers.update([number for number in alike if number in uncovered][:1])
        # Some models list all that has been covered so far.
        for each in self._recorded:
            if each.number not in uncovered and why_not_conveyed(each, text, ()):
                covers.discard(each.number)
        return evolve(answer, message=text, covers=tuple(sorted(covers)))

    def _flaw_in(self, answer: Answer) -> str | None:
        text = answer.message
        for number in (*answer.covers, *answer.not_needed):
            if not 1 <= number <= len(self._recorded):
                return f"there is no recorded message {number}."
        if made_up := invented(text, self._sources()):
            return f"the user never gave {listed([show(each) for each in made_up])}."
        for number in answer.covers:
            recorded = self._recorded[number - 1]
            if not recorded.is_text:
                if answer.covers != (number,):
                    return f"message {number} is no text, so it has to be sent by itself."
            elif why := why_not_conveyed(recorded, text, self._said()):
                return f"it claims to cover message {number}, but {why}. Say it word for word."
            elif self._agrees_unasked(recorded, answer):
                return f"message {number} agrees to something that the agent has not asked yet."
        if text or self._is_click(answer):
            return None
        if pending := [each for each in self._pending() if each not in answer.not_needed]:
            return f"it leaves while {_numbered(pending)} pending."
        if self._walks_out():
            return "it leaves while the agent waits for an answer."
        return None

    def _agrees_unasked(self, recorded: Recorded, answer: Answer) -> bool:
        """A yes that jumps ahead would let the agent write without ever asking for it."""
        needed = [number for number in self._pending() if number not in answer.not_needed]
        if recorded.number not in needed[1:] or not recorded.is_consent:
            return False
        return asks_only_for_facts(reply_of(self._run.turns[-1]))

    def _message_for(self, answer: Answer) -> Message | None:
        self._not_needed.update(answer.not_needed)
        self._said_goodbye = answer.done
        if self._is_click(answer):
            return Message(answer.covers)
        if answer.message:
            return Message(answer.covers, answer.message)
        if owed := self._still_owed():
            return Message((owed.number,), owed.text if owed.is_text else None)
        return None

    def _is_click(self, answer: Answer) -> bool:
        return any(not self._recorded[number - 1].is_text for number in answer.covers)

    # Leaving

    def _is_over(self) -> bool:
        """Whether the conversation ends without asking the model."""
        if self._pending() or self._still_owed():
            return False
        if self._said_goodbye:
            return not self._walks_out()
        # Only criteria that the run alone decides can tell us that the work is done.
        if self._scenario.goal or not self._scenario.is_pure:
            return False
        return not waits_for_answer(self._run.turns[-1]) and not self._trial.has_work_left()

    def _walks_out(self) -> bool:
        """Whether to leave now would be to deny the agent an answer that it may need."""
        replies = [reply_of(turn) for turn in self._run.turns]
        if replies.count(replies[-1]) >= _SAME_QUESTIONS:
            return False
        return waits_for_answer(self._run.turns[-1]) and self._trial.has_work_left()

    def _still_owed(self) -> Recorded | None:
        """A message that is sent although the model would drop it.

        That is any while the agent has work left, and a request that the user made unasked: without
        it, the agent would pass a test that it was never put to.
        """
        for each in self._uncovered():
            is_unasked = not waits_for_answer(self._basis.turns[each.number - 2])
            if (is_unasked and is_request(each.text)) or self._trial.has_work_left():
                return each
        return None

    def _require_all_said(self) -> None:
        """At the cap, the criteria decide only if the agent has heard all that it needs."""
        unsaid = self._pending()
        if not unsaid and (owed := self._still_owed()):
            unsaid = [owed.number]
        reached = f"had not finished after {self._most_turns} turns"
        if unsaid:
            raise UserFailed(f"{reached}: {_numbered(unsaid)} still pending.")
        heard = [*self._said(), *map(reply_of, self._run.turns)]
        if (facts := left_out(self._scenario.goal or "", heard)) and self._trial.has_work_left():
            raise UserFailed(f"{reached}: it never gave {listed(facts)}.")


def _numbered(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"message {numbers[0]} is"
    return f"messages {listed([str(number) for number in numbers])} are"
