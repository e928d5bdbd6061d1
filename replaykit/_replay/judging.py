"""Find the judge for a trial, and ask it.

The judge is the first of these that exists:

1. The one that the replay or the `judge` settings name.
2. The golden's model, at the address and with the credentials that the agent was seen to use. That
   takes no set-up, and no new party sees the conversation.
3. The golden's model, by its provider's usual environment variables.

Nobody chose the last two as a judge, so such a model must first get two easy questions right. Its
answers to those and to every other question are kept under `.replaykit/judge/`, so that the same
run always gets the same verdict, and is paid for once.
"""

import functools
import hashlib
import importlib
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from attrs import evolve

from replaykit._errors import ScenarioError, UsageError
from replaykit._llm.client import Model, NoAnswer, Spent, agents_model, goldens_model, open_model
from replaykit._llm.judge import Judge, ask_function, grade
from replaykit._llm.request_log import RequestLog
from replaykit._replay.options import Options
from replaykit._replay.targets import import_function
from replaykit._replay.throttle import Pace
from replaykit._run.model import Run, Turn
from replaykit._suite.files import write_files
from replaykit._suite.scenario import Scenario
from replaykit._suite.trial import total_cost
from replaykit.criteria import Outcome, Rubric
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._judged import STANDARD, NoJudge, Ruling
from replaykit.criteria._verdict import Check, Fault, Grade

_QUALIFYING_GOLDEN = "The parcel has shipped."
_QUALIFYING_REPLIES = {"Your parcel is on its way.": True, "The parcel has not shipped.": False}


class Judges:
    """What the trials of one replay share: the named judge, and the answers so far."""

    def __init__(self, options: Options) -> None:
        self._project = options.project
        self._function = options.judge or None
        self.is_off = not options.wants_judge
        self.is_named = options.names_judge
        self._unfit: dict[str, str] = {}
        """Why each model that failed its two questions is no judge."""
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @functools.cached_property
    def named(self) -> Judge:
        """The judge of the settings, or else Anthropic's. Raises UsageError if it has no key."""
        settings = self._project.settings
        if self._function or settings.judge.function:
            return self._function or import_function(str(settings.judge.function), self._project)
        return open_model(settings)

    def prepare(self, scenario: Scenario) -> None:
        """Import what a judge needs, and raise now if a scenario's rubrics would have no judge."""
        if not self.is_off and (self.is_named or scenario.basis.model_calls):
            # An SDK in another trial may look into `sys.modules`, and find httpx half imported.
            importlib.import_module("httpx")
        may_be_found = not self.is_named and scenario.basis.exchanges
        is_needed = self._project.settings.judge.function or (scenario.rubrics and not may_be_found)
        if is_needed and not self.is_off:
            _ = self.named

    def find(self, golden: Run, requests: Sequence[RequestLog], spent: Spent, pace: Pace) -> Judge:
        """Return the judge for a trial that made these *requests*, or raise NoJudge."""
        if self.is_named:
            return self.named
        why = "no judge was found"
        for model in self._candidates(golden, requests):
            with self._locks[model.identity]:
                if model.identity not in self._unfit:
                    self._qualify(model, spent, pace)
                if model.identity not in self._unfit:
                    return model
            why = self._unfit[model.identity]
        raise NoJudge(why)

    def ask(
        self, model: Model, prompt: str, schema: dict[str, Any], spent: Spent, pace: Pace
    ) -> Any:
        """Return a model's answer to a question about an outcome, from the cache if it is there."""
        key = hashlib.sha256(json.dumps([model.identity, prompt, schema]).encode()).hexdigest()
        name = f"judge/{key[:32]}.json"
        with self._locks[key]:  # Trials of one scenario often have the very same question.
            with suppress(OSError, ValueError):
                return _checked(json.loads(self._project.state(name).read_bytes()))
            answer = model.ask(prompt, schema, read=_checked, spent=spent, pace=pace)
            with suppress(ScenarioError, OSError):
                write_files({self._project.make_state(name): json.dumps(answer).encode()})
            return answer

    def _candidates(self, golden: Run, requests: Sequence[RequestLog]) -> Iterator[Model]:
        settings, main = self._project.settings, golden.main_call
        name = (main.requested_model or main.model) if main else None
        if model := agents_model(requests, name, settings):
            yield model
        if not any(log.is_scripted for log in requests) and (
            model := goldens_model(golden, settings)
        ):
            yield model

    def _qualify(self, model: Model, spent: Spent, pace: Pace) -> None:
        """Ask the two easy questions, and note the model as unfit if it gets one wrong."""

        def ask(prompt: str, schema: dict[str, Any]) -> Any:
            try:
                return self.ask(model, prompt, schema, spent, pace)
            except NoAnswer as error:
                if error.is_outage:
                    outages.append(error)
                raise

        outages: list[NoAnswer] = []
        golden = Run((Turn("Where is my parcel?", reply=_QUALIFYING_GOLDEN),))
        for reply, is_right in _QUALIFYING_REPLIES.items():
            run = Run((evolve(golden.turns[0], reply=reply),))
            verdict = evaluate(run, [Outcome()], golden=golden, ask=ask)
            if outages:
                raise outages[0]
            if verdict.status != ("pass" if is_right else "fail"):
                self._unfit[model.identity] = (
                    f"{model.name} failed the simple test question that a judge must get right"
                )
                return


class TrialJudge:
    """The judge as one trial uses it. It is found only if there is something to ask."""

    def __init__(
        self,
        judges: Judges,
        scenario: Scenario,
        run: Run,
        requests: Sequence[RequestLog],
        pace: Pace,
        on_question: Callable[[], None],
    ) -> None:
        self.grades: list[Grade] = []
        """What it has said so far, for the replay's budget."""
        self._judges = judges
        self._scenario = scenario
        self._run = run
        self._requests = requests
        self._pace = pace
        self._on_question = on_question
        self._spent = Spent()
        self._name = ""

    def ask(self, prompt: str, schema: dict[str, Any]) -> Any:
        """Answer the question about a run's outcome. Raises NoJudge or NoAnswer."""
        judge = self._find()
        if isinstance(judge, Model):
            return self._judges.ask(judge, prompt, schema, self._spent, self._pace)
        # The user's function knows only rubrics, so the outcome is put to it as one.
        points = [
            p for each in self._scenario.criteria if isinstance(each, Outcome) for p in each.points
        ]
        rubric = Rubric(text="\n- ".join([STANDARD, *points]), sees="transcript")
        ruling = ask_function(judge, rubric, self._run, self._scenario.golden)
        return {"explanation": ruling.explanation, "passed": ruling.passed}

    def with_cost(self, check: Check) -> Check:
        """Return a check with the judge's name, and what was spent since the last such check."""
        if check.grade is None:
            return check
        spent, self._spent = self._spent, Spent()
        cost = total_cost([spent.cost, check.grade.cost])
        given = evolve(
            check.grade, judge=self._name, tokens=spent.tokens + check.grade.tokens, cost=cost
        )
        self.grades.append(given)
        return evolve(check, grade=given)

    def grade(self, rubric: Rubric) -> Check:
        """Have a rubric judged. With no judge of the agent's own, Anthropic's does that."""
        try:
            try:
                judge = self._find()
            except NoJudge:
                judge = self._named(self._judges.named)
        except (NoAnswer, UsageError) as error:
            fault = Fault(f"the judge gave no verdict: {error}", status="error", kind="not judged")
            return Check(rubric.describe(), (fault,))
        return self.with_cost(grade(rubric, self._run, self._scenario.golden, judge, self._pace))

    def _find(self) -> Judge:
        self._on_question()
        golden = self._scenario.basis
        return self._named(self._judges.find(golden, self._requests, self._spent, self._pace))

    def _named(self, judge: Judge) -> Judge:
        """Remember what to call a judge in the report."""
        if isinstance(judge, Model):
            self._name = judge.identity
        else:
            self._name = getattr(judge, "__name__", "a function")
        return judge


def _checked(answer: Any) -> Any:
    Ruling.read(answer)
    return answer
