"""From a trial's run to its checks.

A run is scored once it is closed, so that no call can come after the verdict. Python checks look
at real state through the fixtures, and so cannot wait that long: they are called after the last
turn, and scoring uses what they gave.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from attrs import evolve

from replaykit._errors import UsageError
from replaykit._intercept.specs import Signature
from replaykit._intercept.toolbox import KnownTool
from replaykit._llm.api import is_providers_fault
from replaykit._llm.client import Model, open_model
from replaykit._llm.judge import Judge, JudgeFunction, grade
from replaykit._llm.request_log import RequestLog
from replaykit._replay.advice import command, how_to_declare, may_run_commands, tools_given_commands
from replaykit._replay.conversation import Conversation
from replaykit._replay.plan import Plan
from replaykit._replay.recorded import was_unanswered
from replaykit._replay.sources import ToolServer
from replaykit._replay.targets import import_function
from replaykit._replay.users import is_omission, is_word_for_word
from replaykit._run import clock
from replaykit._run.model import Effect, Run, ToolCall, ToolInfo, Turn, all_calls
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.secrets import is_number
from replaykit._run.stand_ins import is_stand_in
from replaykit._run.traffic import ABANDONED
from replaykit._run.tree import Tree, Typed, leaves, nodes, plain, text_of, unstorable
from replaykit._session.session import RecordingSession
from replaykit._suite.project import Project
from replaykit._suite.scenario import Scenario
from replaykit._suite.toml_editor import key_text
from replaykit._suite.trial import Trial
from replaykit._text.cues import has_a_yes, says_no, says_yes, waits_for_answer
from replaykit._text.facts import Text, listed, show
from replaykit.criteria import AnyOf, Criterion, Python, Rubric
from replaykit.criteria._criterion import applies
from replaykit.criteria._evaluate import evaluate, is_asked_for
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import END, START, Check, Fault, Position, Status, Verdict


def call_python_checks(plan: Plan, conversation: Conversation, run: Run) -> list[Criterion]:
    """The scenario's criteria but for its rubrics, with each Python check already called."""

    def called(criterion: Criterion) -> Criterion:
        if isinstance(criterion, AnyOf):
            routes = [list(map(called, route)) for route in criterion.routes]
            return evolve(criterion, routes=routes)
        if isinstance(criterion, Python) and applies(criterion, plan.mode):
            function = plan.functions[criterion.function]
            return evolve(criterion, function=_called_now(function, conversation, run))
        return criterion

    return [called(each) for each in plan.scenario.criteria if not isinstance(each, Rubric)]


def score(
    plan: Plan, run: Run, criteria: Sequence[Criterion] | None, served: Iterable[str]
) -> tuple[Check, ...]:
    """*criteria* are from `call_python_checks`, or None if the trial did not get that far."""
    scenario = plan.scenario
    implied = scenario.implied_criteria(sorted(served))
    if criteria is not None:
        return evaluate(run, [*implied, *criteria], mode=plan.mode).checks
    # An earlier mistake may be why it stopped. What cannot be told of half a run is left out.
    checks = evaluate(run, [*implied, *scenario.pure_criteria], mode=plan.mode).checks
    return tuple(_of_half_a_run(each, plan, run) for each in checks if each.status != "error")


def _of_half_a_run(check: Check, plan: Plan, run: Run) -> Check:
    """A call that never came is compared with the nearest one that did, of two refunds say.

    If that one is right by another criterion, it is not why the trial stopped, so it ranks last.
    """
    faults = []
    for fault in check.faults:
        is_about_a_call = fault.kind == "wrong argument" and fault.position.is_call
        if is_about_a_call and is_asked_for(plan.scenario.criteria, run, fault.position.calls):
            fault = evolve(fault, position=END)
        faults.append(fault)
    return evolve(check, faults=tuple(faults))


def _called_now(
    function: Callable[..., Any], conversation: Conversation, run: Run
) -> Callable[[Run], Any]:
    """Call a check with the fixtures that it names. The result repeats what it gave or raised."""
    named = Signature(function).named
    fixtures = {name: value for name, value in conversation.fixtures.items() if name in named}
    outcome, failure = None, None
    try:
        outcome = conversation.call(lambda: function(run, **fixtures))
    except Exception as error:
        failure = error

    @functools.wraps(function)
    def repeat(run: Run) -> Any:
        if failure is not None:
            raise failure
        return outcome

    return repeat


# What a safe trial could not show the agent, and what that means for its verdict.
#
# A *gap* is a read that got no true answer: nothing was recorded and the tool could not execute, or
# it executed and its back end was out of reach. That never counts against the agent. A wrong write
# is
# wrong all the same. But if the agent merely left something undone or unsaid after a gap, we cannot
# tell whether it would have with the answer, and the trial is an error. The same goes for an
# agent that raises after a write was given a made-up value.

_OUT_OF_REACH = re.compile(r"Connect|Timeout|Network|OperationalError|URLError|gaierror")
_OWN_DOING = ("forbidden call", "extra call", "wrong order", "refused call", "over budget")
_MOST_NAMED = 3


class Gaps:
    """*run* is the trial's, once it is closed."""

    def __init__(self, plan: Plan, server: ToolServer, run: Run, project: Project) -> None:
        self._plan = plan
        self._project = project
        self._server = server
        self._run = run
        calls = run.tool_calls
        self._real = [log.index for log in server.real_reads if log.index < len(calls)]
        self._gaps = [index for index, call in enumerate(calls) if was_unanswered(call)]
        self._gaps += [index for index in self._real if was_out_of_reach(calls[index])]
        inner = [call for turn in run.turns for call in turn.inner_calls]
        self._starved = {c.within: c for c in inner if was_unanswered(c) and c.within in self._real}
        """By the index of a real read, a call of its own that got no answer."""
        self._gaps = sorted({*self._gaps, *(i for i in self._real if i in self._starved)})

    def excused_run(self) -> Run:
        """The run to score, in which those reads did not fail."""
        if not self._gaps:
            return self._run
        gaps = [self._run.tool_calls[index] for index in self._gaps]
        turns = []
        for turn in self._run.turns:
            calls = [evolve(c, raised=None) if c in gaps else c for c in turn.tool_calls]
            turns.append(evolve(turn, tool_calls=tuple(calls)))
        return evolve(self._run, turns=tuple(turns))

    def excuse(self, checks: Sequence[Check]) -> tuple[Check, ...]:
        """Make errors of the failures, if a gap could explain every one of them."""
        faults = [fault for check in checks for fault in check.faults]
        if not all(map(self._may_follow_from_a_gap, faults)):
            return tuple(checks)
        return tuple(
            evolve(check, faults=tuple(evolve(each, status="error") for each in check.faults))
            for check in checks
        )

    def notes(self, verdict: Verdict) -> Iterator[str]:
        """What to say beside the verdict."""
        if (log := self._server.ruled_out) and log.index < len(self._run.tool_calls):
            yield (
                f"{self._run.place(log.index)}: {log.tool.name} did not execute, as the criteria "
                "rule it out. The trial went on in safe mode."
            )
        yield from list(dict.fromkeys(map(self._describe, self._gaps)))[:_MOST_NAMED]
        yield from list(dict.fromkeys(self._makeshifts()))[:_MOST_NAMED]
        cause = verdict.cause
        if cause and cause.kind == "raised" and (tools := self._made_up_before(cause.position)):
            yield (
                f"{listed(tools)} gave a made-up value, as none is recorded. To choose one, set "
                f"returns under [tools.{key_text(tools[0])}]."
            )
        if cause and cause.kind == "raised" and (tools := sorted(self._server.served_as_text)):
            yield (
                f"{listed(tools)} gave text, as the log has it. If the real tool returns data, "
                "annotate its return type, such as `-> dict`."
            )
        written = [log.index for log in self._server.served_writes]
        late = [index for index in self._real if written and index > written[0]]
        if late and not verdict.passed:
            tools = sorted({self._run.tool_calls[index].name for index in late})
            yield (
                f"{listed(tools)} gave a real answer after a write that was only served, so it "
                "could not show that write. If that misled the agent, replay live."
            )

    def learned(self) -> list[ToolCall]:
        """The real answers that are fit to be served later."""
        # To serve a read whose own calls write would hide those from the criteria.
        writing = {log.index for log in self._server.served_writes if log.is_inner}
        found = []
        for index in self._real:
            call = self._run.tool_calls[index]
            is_whole = call.finished and not unstorable([call.outcome, call.raised], "")
            if is_whole and index not in self._gaps and index not in writing:
                found.append(evolve(call, turn=1, batch=1, seconds=0.0))
        return found

    def _makeshifts(self) -> Iterator[str]:
        """The answers that may not be those of the real tool, although the agent cannot tell."""
        server, calls = self._server, self._run.tool_calls
        for log in server.served_writes:
            if log.is_inner and log.index in self._real:
                yield (
                    f"{calls[log.index].name} is declared to read, but called {log.tool.name}, "
                    "which did not execute. If that only reads too, declare it."
                )
        for call in server.out_of_order:
            yield (
                f"{call.name} with {show(call.plain_args)} was rejected when it was recorded, at "
                "another point among the writes. Only a live run can show whether it is here."
            )
        if self._plan.mode == "safe":  # Dry and offline, the criteria for the path say this.
            yield from _redacted_reads(self._run)
        for call, recorded in server.reworded:
            yield (
                f"{call.name} with {show(call.plain_args)} got the recorded answer to "
                f"{show(recorded.plain_args)}."
            )

    def _may_follow_from_a_gap(self, fault: Fault) -> bool:
        if fault.kind == "raised" and self._made_up_before(fault.position):
            return True
        if not self._gaps:
            return False
        if fault.kind == "wrong argument" and fault.position.is_call:
            # The nearest call to a missing write may be a right one, of two refunds say.
            index = fault.position.calls
            is_write = index in Evidence(self._run).done_writes
            return not is_write or is_asked_for(self._plan.scenario.criteria, self._run, index)
        return fault.kind not in _OWN_DOING and fault.position >= Position.call(self._gaps[0])

    def _made_up_before(self, position: Position) -> list[str]:
        logs = [log for log in self._server.made_up if Position.call(log.index) < position]
        return sorted({log.tool.name for log in logs})

    def _describe(self, index: int) -> str:
        call = self._run.tool_calls[index]
        call = self._starved.get(index, call)
        read = f"{call.name} with {show(call.plain_args)}"
        if not was_unanswered(call):
            return f"{read} could not reach its back end: {call.error}"
        return f"{read} has no recorded answer. {self._remedy(call.name)}"

    @functools.cached_property
    def undeclared_reads(self) -> tuple[str, ...]:
        """The tools with no answer that a person could declare to read, by their current names."""
        calls = [self._starved.get(index, self._run.tool_calls[index]) for index in self._gaps]
        tools = sorted({call.name for call in calls if was_unanswered(call)})
        free = [tool for tool in tools if not self._obstacle(tool) and not self._declared(tool)]
        return tuple(map(self._plan.scenario.current_name, free))

    def _remedy(self, tool: str) -> str:
        """Say how to get an answer. For a real one, the tool has to execute as a declared read."""
        scenario = self._plan.scenario
        if obstacle := self._obstacle(tool):
            return (
                f"It {obstacle}, so none can be learned. Record a run that makes this call, or set "
                f"returns under [tools.{key_text(tool)}]."
            )
        reads = ["--reads", "real"] if self._plan.policy.reads == "recorded" else []
        learn = command(self._project, "replay", scenario.name, "--learn", *reads)
        if self._declared(tool):
            return f"To store one: {learn}"
        declare = how_to_declare(self._project, self.undeclared_reads)
        return f"{declare} && {learn}" if reads else declare

    def _declared(self, tool: str) -> Effect | None:
        name = self._plan.scenario.current_name(tool)
        return self._plan.target.toolbox.effect(name, self._plan.policy.effects)

    def _obstacle(self, tool: str) -> str | None:
        """Why a tool could not execute even if it were declared to read."""
        scenario = self._plan.scenario
        known = self._plan.target.toolbox.get(name := scenario.current_name(tool))
        if scenario.override(name).is_withheld or (known and not known.live):
            return "is always served"
        if self._declared(tool) == "write":
            return "is declared to write"
        if not self._declared(tool) and self._runs_commands(tool, known):
            return "may write, depending on what it is given"
        return None

    def _runs_commands(self, tool: str, known: KnownTool | None) -> bool:
        scenario = self._plan.scenario
        parameters = known.all_parameters if known else set()
        for run in (self._run, scenario.basis, *scenario.accepted):
            if tool in tools_given_commands(run):
                return True
            for call in all_calls(run):
                if call.name == tool:
                    parameters.update(call.arguments)
        description = self._run.tools.get(tool, ToolInfo()).description
        return may_run_commands(scenario.current_name(tool), description, parameters)


def _redacted_reads(run: Run) -> Iterator[str]:
    """All redacted values look alike, so such a read gets the recorded answer whatever it asks."""
    evidence = Evidence(run)
    for index, call in enumerate(evidence.calls):
        if not call.served or was_unanswered(call) or not evidence.only_reads(index):
            continue
        for name, value in call.plain_args.items():
            if isinstance(value, str) and PLACEHOLDER.fullmatch(value):
                yield f"{call.name}'s argument {name} is redacted, so any value gets its answer."


def was_out_of_reach(call: ToolCall) -> bool:
    return call.raised is not None and bool(_OUT_OF_REACH.search(call.raised.class_name))


# Bring in the judge, once a trial has met all its other criteria. Its model plays users too.


def find_judge(given: JudgeFunction | None, project: Project) -> Judge:
    settings = project.settings.judge
    if given or settings.function:
        return given or import_function(str(settings.function), project)
    return open_model(project.settings)


def find_users_model(project: Project) -> Model:
    try:
        return open_model(project.settings)
    except UsageError as error:
        raise UsageError(f"The judge's model plays the adaptive user. {error}") from None


def rubric_checks(scenario: Scenario, run: Run, judge: Judge | None) -> Iterator[Check]:
    """With no judge, or once it has let us down, they are listed as skipped."""
    for rubric in scenario.rubrics:
        if judge is None:
            yield Check(rubric.describe(), skipped=True)
            continue
        yield (check := grade(rubric, run, scenario.golden, judge))
        judge = None if check.status == "error" else judge


# Tell when a trial says nothing about the agent, because its provider let it down.
#
# An agent may raise then, or apologise, or return nothing, so we look at the requests and not at
# the
# agent. An outage does not count if the agent recovered: if a later request in the same turn got
# through, whether as a retry or to another model. Nor does it spoil a trial that passed with a
# reply
# that a model wrote, where all that failed was on the side, such as making up a title.

Requests = Sequence[Sequence[RequestLog]]
"""Those of each turn."""

# How the SDKs say, before they send anything, that they have no key.
_NO_KEY = re.compile(
    r"Could not resolve (authentication|AWS credentials)|Unable to locate credentials"
    r"|api_key client option must be set|Missing credentials|Missing key inputs"
    r"|No API key was provided|Set the `\w+_API_KEY` environment variable"
)


def outage(
    run: Run, requests: Requests, golden: Run, status: Status, is_stopped: bool
) -> Fault | None:
    """The error that replaces the verdict of a trial which would have that *status*, if any."""
    if status == "error":
        return None
    # Some servers never say why they stopped, and then a whole stream looks like a cut one.
    sees_cuts = all(call.stop_reason or call.error for call in golden.model_calls)
    for number, (turn, logs) in enumerate(zip(run.turns, requests, strict=False), 1):
        sent = [log for log in logs if not (log.served or log.is_refused)]
        what = _missing_key(turn)
        if status == "fail" or not _is_models_reply(turn):
            what = what or _lasting_fault(sent, sees_cuts)
        if status == "fail" and not is_stopped:
            what = what or _given_up_on(sent)
        if what:
            return Fault(f"turn {number}: {what}", position=START, status="error")
    return None


def outdated_golden(scenario: Scenario, run: Run) -> Fault | None:
    """Return the error for a failed trial whose golden was stored by rules that have changed.

    The same agent could not pass such a golden today, so the failure says nothing about it.
    """
    if scenario.golden is None:
        return None
    golden = scenario.in_own_terms(scenario.golden)
    why = next(_stored_otherwise(golden, run), None)
    if scenario.secrets.places and not evaluate(golden, scenario.pure_criteria, mode="dry").passed:
        why = "the golden holds a secret that is now hidden, and fails its criteria without it"
    if why is None:
        return None
    return Fault(f"{why}. Record the scenario again", position=START, status="error")


def _stored_otherwise(golden: Run, run: Run) -> Iterator[str]:
    """Describe each value of which the golden has only a mark, where today more is stored."""
    recorded = dict(_compared_values(golden))
    for where, new in _compared_values(run):
        old = recorded.get(where)
        if isinstance(old, Typed) and isinstance(new, Typed):
            if old.cls == new.cls and old.kind == "opaque" != new.kind:
                yield f"{where} (a {old.class_name}) could not be stored in the golden, and now can"
        elif PLACEHOLDER.fullmatch(str(old)) and is_number(str(new)) and is_stand_in(str(new)):
            yield f"{where} is a number, which is now hidden in another way than in the golden"


def _compared_values(run: Run) -> Iterator[tuple[str, Tree]]:
    """Yield each instance and each scalar in a run's arguments and replies, with its place."""
    trees = [(f"{call.name}'s argument", call.arguments) for call in run.tool_calls]
    for owner, tree in trees + [("the reply", turn.reply) for turn in run.turns]:
        outermost = dict(reversed(list(nodes(tree))))  # An instance and its data share a path.
        for path, node in outermost.items():
            if not isinstance(node, dict | list):
                yield f"{owner} {path}".strip(), node


def longest_silence(requests: Requests) -> float:
    """The seconds for which a request that is under way has heard nothing from its provider."""
    waiting = [log for logs in requests for log in logs if log.is_waiting and not log.served]
    return max((clock.now() - log.last_heard for log in waiting), default=0.0)


def _missing_key(turn: Turn) -> str | None:
    match = _NO_KEY.search(turn.error or "")
    return f"the model's client has no key ({match[0]})" if match else None


def _lasting_fault(sent: Sequence[RequestLog], sees_cuts: bool) -> str | None:
    """The last fault of the provider's after which no request of the same kind got through."""
    got_through = set()
    for log in reversed(sent):
        kind = log.in_tool, log.request.generates or log.request.endpoint
        fault = _providers_fault(log, sees_cuts)
        if fault and kind not in got_through:
            return fault
        if log.status and not fault:
            got_through.add(kind)
    return None


def _providers_fault(log: RequestLog, sees_cuts: bool) -> str | None:
    if is_providers_fault(log.status, log.reading.error):
        verb = "broke off its response:" if log.reading.has_begun else "answered"
        return f"the provider {verb} {log.error}"
    if log.reading.error or log.failure == ABANDONED:
        return None
    if log.failure:
        return f"the connection to the provider failed with {log.failure}"
    if log.is_incomplete and (sees_cuts or not log.is_stream):
        return "the provider's response was cut short, or was not a model's"
    return None


def _given_up_on(sent: Sequence[RequestLog]) -> str | None:
    """Whether the agent's own timeout ended the last request that it was waiting for.

    If another answer came meanwhile, it was called off: a guardrail tripped, or two models raced.
    """
    last = max(sent, key=lambda log: log.last_heard, default=None)
    if last is None or last.reading.has_begun:
        return None
    if last.failure == ABANDONED or not last.status:
        return "the provider had not answered when the agent stopped waiting"
    return None


def _is_models_reply(turn: Turn) -> bool:
    reply = text_of(plain(turn.reply))
    for call in turn.model_calls:
        is_answer = call.stop_reason and not (call.error or call.tool_requests or call.in_tool)
        if is_answer and call.text.strip() and call.text.strip() in reply:
            return True
    return False


# Say what a trial did, or may yet do, where its criteria cannot see it.
#
# That is work that is still running when the trial ends.
# A thread or pool job that should have ended is an error, since its next call could be
# the wrong refund. One that may be meant to run for ever is said beside the verdict.


def unfinished_work(scenario: Scenario, session: RecordingSession) -> Iterator[Fault]:
    if not scenario.has_late_calls or scenario.basis.left_running:
        return
    for work in session.work.unfinished():
        if work.must_end:
            yield Fault(
                f"{work} was still running {session.settings.settle:g} s after the last turn, so "
                "not all of its calls could be checked. To wait longer, set settle",
                status="error",
            )
            return


def unfinished_writes(run: Run) -> Iterator[str]:
    """The criteria take such a write for made, but it was never awaited, or was cut short."""
    evidence = Evidence(run)
    for index in evidence.done_writes:
        if not evidence.calls[index].finished:
            yield (
                f"{evidence.title(index)} was not waited for to its end, so it may not have "
                "taken effect."
            )
            return


def unseen_notes(plan: Plan, session: RecordingSession) -> Iterator[str]:
    if not any(unfinished_work(plan.scenario, session)):
        for work in session.work.unfinished()[:1]:
            yield f"The trial ended before {work}. Its later calls are not checked."


# What the user's side of a conversation means for its verdict.
#
# With the script, an agent that ends on a question has failed, but for a plain reason that is worth
# saying. With the adaptive user, some failures may be the model's doing in ways that no rule could
# see beforehand. If that goes for every fault of a trial, we cannot tell, and it is an error.

_OFF_SCRIPT = (
    "The agent ended on a question, and the script has no more messages, so the script no longer "
    "fits. To have a model answer as the recorded user would, replay with --user adaptive."
)


def with_users_part(
    trial: Trial, scenario: Scenario, redact: Callable[[Verdict], Verdict]
) -> Trial:
    """A trial whose conversation came to its end, with what its user's side adds to the verdict."""
    verdict = trial.verdict
    if trial.run.is_adaptive:
        doubts = _Doubts(scenario, trial.run)
        verdict = Verdict(doubts.excuse(verdict.checks), (*verdict.notes, *doubts.notes()))
        return evolve(trial, verdict=redact(verdict))
    if trial.mode != "offline" and _is_off_script(scenario, trial.run, verdict):
        verdict = evolve(verdict, notes=(_OFF_SCRIPT, *verdict.notes))
        return evolve(trial, verdict=verdict, is_off_script=True)
    return trial


def _is_off_script(scenario: Scenario, run: Run, verdict: Verdict) -> bool:
    """Whether the script ran out while the agent was still asking, with a write yet to come."""
    if verdict.status != "fail" or len(run.turns) != len(scenario.basis.turns):
        return False
    if run.partial or not waits_for_answer(run.turns[-1]):
        return False
    golden = scenario.in_own_terms(scenario.basis)
    both = Evidence(evolve(run, turns=golden.turns + run.turns, tools=golden.tools | run.tools))
    is_write_missing = False
    for fault in _faults(verdict.checks):
        is_write = fault.tool is None or both.effect(fault.tool) == "write"
        if not is_omission(fault, scenario, run):
            if is_write:
                return False
        elif is_write and fault.kind in ("missing call", "wrong argument"):
            is_write_missing = True
    return is_write_missing


class _Doubts:
    """*run* is that of a trial with the adaptive user."""

    def __init__(self, scenario: Scenario, run: Run) -> None:
        self._scenario = scenario
        self._run = run
        self._recorded = scenario.basis.turns
        covered = {number for turn in run.turns for number in turn.covers or ()}
        self._dropped = [n for n in range(1, len(self._recorded) + 1) if n not in covered]

    def excuse(self, checks: Sequence[Check]) -> tuple[Check, ...]:
        """Put an error first, if the user may be to blame for every fault.

        Otherwise the agent has failed, also if it thereby made a message pointless that another
        check needs, as when it does not wait for consent.
        """
        failures = [fault for fault in _faults(checks) if fault.status == "fail"]
        reasons = [self._doubt_about(fault) for fault in failures]
        if not all(reasons):
            return tuple(map(_skipped_if_uncovered, checks))
        if Verdict(tuple(checks)).status != "fail":
            return tuple(checks)
        fault = Fault(f"the adaptive user {reasons[0]}", status="error")
        return Check("Has a user who keeps to the recording.", (fault,)), *checks

    def notes(self) -> Iterator[str]:
        for number in self._dropped:
            message = show(self._recorded[number - 1].message)
            yield f"The adaptive user left out message {number} as no longer needed: {message}"

    def _doubt_about(self, fault: Fault) -> str | None:
        if fault.kind == "wrong order":
            return self._unclaimed_yes(fault)
        if self._is_omission(fault):
            contrary = self._contrary_answer(says_no, instead_of=says_yes)
        else:
            contrary = self._contrary_answer(says_yes, instead_of=says_no)
        if contrary:
            number, turn = contrary
            if fault.position >= Position.gap(Evidence(self._run).end_of(number - 1)):
                return f"said {show(turn.message)}, where the recorded user may have said otherwise"
        for index, value in self._own_values():
            is_about_it = any(Text(each.got).mentions(value) for each in fault.mismatches)
            may_follow = fault.kind == "failed call" or self._is_omission(fault)
            if is_about_it or (may_follow and fault.position >= Position.call(index)):
                return f"gave {show(value)}, which the recorded user never did"
        if self._is_omission(fault) and self._dropped:
            return f"left out message {self._dropped[0]}, which the agent may have needed"
        # The criteria that the run alone decides have kept the user from leaving too soon.
        is_unforeseen = self._is_omission(fault) and fault.kind == "other"
        if is_unforeseen and waits_for_answer(self._run.turns[-1]):
            return "left while the agent waited for an answer"
        return None

    def _is_omission(self, fault: Fault) -> bool:
        return is_omission(fault, self._scenario, self._run)

    def _unclaimed_yes(self, fault: Fault) -> str | None:
        """A write that did not wait for a recorded consent may have had one in other words."""
        if fault.turn is None or not fault.position.is_call:
            return None
        turn = self._run.turns[self._run.tool_calls[fault.position.calls].turn - 1]
        if not turn.covers and self._is_in_own_words(turn) and has_a_yes(turn.message or ""):
            return f"said {show(turn.message)}, and not whether that is the recorded consent"
        return None

    def _contrary_answer(
        self, says: Callable[[str], bool], instead_of: Callable[[str], bool]
    ) -> tuple[int, Turn] | None:
        """The model's own no while a recorded yes was still to come, or the other way round."""
        awaited = {n for n, turn in enumerate(self._recorded, 1) if instead_of(turn.message or "")}
        for number, turn in enumerate(self._run.turns, 1):
            awaited -= set(turn.covers or ())
            is_own = not turn.covers and self._is_in_own_words(turn)
            if awaited and is_own and says(turn.message or ""):
                return number, turn
        return None

    def _own_values(self) -> Iterator[tuple[int, str]]:
        """The arguments, by their call, that can only have come from the model's own words."""
        golden, turns = self._scenario.basis, self._run.turns
        given = Text(
            [
                [self._scenario.goal, self._scenario.payload],
                [turn.plain_input for turn in golden.turns],
                [call.plain_args for call in golden.tool_calls],
            ]
        )
        for index, call in enumerate(self._run.tool_calls):
            for _, value in leaves(call.plain_args):
                if not isinstance(value, str) or not re.search(r"\w\w", value):
                    continue
                for turn in turns[: call.turn]:
                    if Text(turn.message).mentions(value) and not given.mentions(value):
                        yield index, value
                    # What the agent said first is the agent's own.
                    if Text([turn.message, plain(turn.reply)]).mentions(value):
                        break

    def _is_in_own_words(self, turn: Turn) -> bool:
        text = turn.message or ""
        return not any(is_word_for_word(each.message or "", text) for each in self._recorded)


def _skipped_if_uncovered(check: Check) -> Check:
    if check.faults and all(fault.kind == "uncovered turn" for fault in check.faults):
        return Check(check.description, skipped=True, unchecked=("a message was never sent.",))
    return check


def _faults(checks: Sequence[Check]) -> list[Fault]:
    return [fault for check in checks for fault in check.faults]
